# A loop of notes, with a typo in one guard.
name: intake

param_specs:
  clinic: {type: enum, choices: [North, South], example: North}

data_sources:
  tasks:
    rows:
      - {chart: A-104, note: Recheck blood pressure, urgent: "no"}
      - {chart: B-221, note: Order knee imaging, urgent: "no"}
      - {chart: C-317, note: Call about lab results, urgent: "yes"}
      - {chart: D-452, note: Renew prescription, urgent: "no"}
      - {chart: E-590, note: Book a follow-up, urgent: "yes"}

program:
  states:
    open_tasks:
      step: {action: click, anchor: Tasks, expect: [text "Open tasks"]}
      transitions: [each_task]
    each_task:
      loop: {relation: tasks, body: file_note}
      transitions: [done]
    done: {outcome: success, reason: every task has its note}

subflows:
  file_note:
    states:
      find_chart:
        step: {action: type, anchor: Chart, param: chart}
        transitions: [open_form]
      open_form:
        step: {action: key, key: Enter, expect: [text "New note"]}
        transitions: [type_note]
      type_note:
        step: {action: type, anchor: Note, param: note}
        transitions: [is_urgent]
      is_urgent:
        transitions:
          - {guard: urgent == "yes", target: flag, label: urgent}
          - save
      flag:
        step:
          action: click
          anchor: Flag
          guard: text "New note" and text "Flga" and not text "Locked"
        transitions: [save]
      save:
        step:
          action: click
          anchor: Save
          risk: irreversible
          effects:
            - kind: record_written
              match: {chart: {param: chart}, note: {param: note}}
        transitions: [filed]
        on_exception: ask_staff
      ask_staff: {outcome: escalate, reason: the note was not stored}
      filed: {outcome: success}
