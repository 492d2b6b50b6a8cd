start: home
screens:
  home:
    text: [Clinic desk]
    targets: [Tasks]
  tasks:
    text: [Open tasks, "Chart: {Chart}"]
    targets: [Chart]
  form:
    text: [New note, "Chart {Chart}", "Note: {Note}", Flag, Save]
    targets: [Note, Flag, Save]
  flagged:
    text: [New note, "Chart {Chart}", "Note: {Note}", Marked urgent, Save]
    targets: [Note, Save]
rules:
  - {action: click, target: Tasks, goto: tasks}
  - {action: key, key: Enter, screen: tasks, goto: form}
  - {action: click, target: Flag, goto: flagged}
  - {action: click, target: Save, screen: form, insert: {chart: "{Chart}", note: "{Note}", urgent: false}, goto: tasks}
  - {action: click, target: Save, insert: {chart: "{Chart}", note: "{Note}", urgent: true}, goto: tasks}
