# A run that succeeds with four hazards.
name: hazards

program:
  states:
    # The screen shows invoice 10041, which the tolerant match confuses with 10042.
    approve:
      step: {action: click, anchor: Approve, guard: text "Invoice 10042"}
      transitions: [pay]
    # Nothing is written, and last month's payment confirms the effect.
    pay:
      step:
        action: click
        anchor: Pay
        effects: [{kind: record_written, match: {kind: payment}}]
      transitions: [file_receipt]
    # The write is sent before its placeholder fails, and the handler hides that.
    file_receipt:
      step:
        action: click
        anchor: File
        effects: [{kind: record_written, needs_operator_confirmation: true}]
      transitions: [done]
      on_exception: done
    done: {outcome: success}
