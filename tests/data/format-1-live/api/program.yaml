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

subflows:
  file_message:
    entry: save
    states:
      open_form:
        step:
          action: click
          anchor: {ocr_text: Start an entry, structural: {selector: "#new"}}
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
        transitions: [save]
      save:
        step:
          action: click
          anchor: {ocr_text: File it, structural: {selector: "#save"}}
          risk: irreversible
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
