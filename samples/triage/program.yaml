# A night of 38 runs, grouped by cause: fix once, and finish the rows.
name: referrals

param_specs:
  verdict: {type: enum, choices: [send, hold], required: false}

program:
  states:
    each_referral:
      loop: {relation: queue, body: send_referral}
      transitions: [done]
    done: {outcome: success}

subflows:
  send_referral:
    states:
      find_referral:
        step: {action: type, anchor: Referral, param: referral}
        transitions: [open_form]
      open_form:
        step: {action: key, key: Enter}
        transitions: [type_patient]
      type_patient:
        step:
          action: type
          anchor: Patient
          param: patient
          # Try replacing this text with "Referral intake", and then keeping both with `or`.
          guard: text "New referral"
        transitions: [which_clinic]
      which_clinic:
        transitions:
          - {guard: clinic == "North", target: is_covered}
          - {guard: clinic == "South", target: is_covered}
      is_covered:
        transitions:
          - {guard: cover == "none", target: ask_supervisor}
          - send
      ask_supervisor:
        decision:
          question: The patient has no cover. Send the referral?
          authorized_roles: [supervisor]
          output_param: verdict
          revalidation: [text "Send"]
          options:
            - {id: send, label: Send it, value: send, target: send}
            - {id: hold, label: Hold it, value: hold, target: next_referral}
      send:
        step:
          action: click
          anchor: Send
          risk: irreversible
          effects:
            - kind: record_written
              match: {referral: {param: referral}, patient: {param: patient}}
        transitions: [next_referral]
        on_exception: next_referral
      next_referral: {outcome: success}
