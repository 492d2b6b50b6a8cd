start: invoice
screens:
  invoice:
    text: [Invoice 10041, Due today]
    targets: [Approve, Pay, File]
records:
  - {kind: payment, month: last}
