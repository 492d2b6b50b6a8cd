start: desk
screens:
  desk:
    text: [Refund desk, "Order {Order}", "Amount {Amount}"]
    targets: [Order, Amount, Refund]
  mail:
    text: [Summary sent]
    tabs: 2
records:
  - {kind: order, order: "7001", status: paid}
  - {kind: order, order: "7002", status: paid}
  - {kind: order, order: "7003", status: paid}
rules:
  - action: click
    target: Refund
    update: {where: {kind: order, order: "{Order}"}, set: {status: refunded}}
    insert: {kind: refund, order: "{Order}", amount: "{Amount}"}
    lag: 0.5
  - {action: key, key: Control+m, goto: mail}
