name: stock-note
params: {note: Reorder soon}
program:
  states:
    open:
      step:
        action: click
        anchor:
          structural: {automation_id: open-1, role: button, window_name: Stockroom}
          structured_identity: Brass hinges Aisle north
      transitions: [type]
    type:
      step:
        action: type
        param: note
        anchor:
          structural: {automation_id: note, window_name: Stockroom}
      transitions: [save]
    save:
      step:
        action: click
        anchor:
          structural: {automation_id: save, window_name: Stockroom}
        risk: irreversible
        effects:
          - {kind: record_written, match: {item: Brass hinges, note: {param: note}}}
      transitions: [done]
    done: {outcome: success}
