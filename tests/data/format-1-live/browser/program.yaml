# A real browser and a real database. Run it, rewind, and see that nothing is written twice.
name: front-desk

data_sources:
  messages:
    rows:
      - {chart: A-104, note: Recheck blood pressure}
      - {chart: B-221, note: Order knee imaging}
      - {chart: C-317, note: Call about lab results}
      - {chart: D-408, note: Renew prescription}

program:
  states:
    each_message:
      loop: {relation: messages, body: file_message}
      transitions: [done]
    done: {outcome: success, reason: every message is on record}

param_specs: {verdict: {type: enum, choices: [file, drop], required: false}}
subflows:
  file_message:
    states:
      open_form:
        step:
          action: click
          anchor: {ocr_text: Start an entry, region: [220, 18, 160, 30], click_point: [300, 33]}
          expect: [text "For the care team"]
        transitions: [type_chart]
      type_chart:
        step:
          action: type
          param: chart
          anchor: {ocr_text: Chart number, structural: {selector: "#chart"}}
        transitions: [type_note]
      type_note:
        step:
          action: type
          param: note
          anchor: {ocr_text: Message, structural: {role: textbox, name: Message}}
        transitions: [{guard: chart == "B-221", target: ask}, save]
      ask:
        decision:
          question: File it?
          authorized_roles: [nurse]
          output_param: verdict
          revalidation: [text "Order knee imaging"]
          options: [{id: file, label: File, value: file, target: save}, {id: drop, label: Drop, value: drop, target: filed}]
      save:
        step:
          action: click
          anchor: {ocr_text: File it, structural: {selector: "#save"}}
          risk: irreversible
          expect: [text "that is stored"]
          effects: &stored
            - kind: record_written
              match: {chart: {param: chart}, note: {param: note}}
              count_new_only: true
              timeout_s: 0.5
          api_binding:
            url_template: /api/notes
            body_template: {chart: "{chart}", note: "{note}"}
            effects: *stored
        transitions: [filed]
      filed: {outcome: success}

undo_steps:
  - id: withdraw
    undoes: save
    intent: delete the message
    source: hand_written
    locate: {match: {chart: {param: chart}, note: {param: note}}}
    steps:
      - id: delete_message
        action: wait
        effects: &gone
          - kind: record_written
            match: {id: {param: undo_record_id}}
            expected_count: 0
        api_binding:
          method: DELETE
          url_template: /api/notes/{undo_record_id}
          on_unavailable: halt
          effects: *gone
