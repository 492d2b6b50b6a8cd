start: form
screens:
  form: {text: [Back office, Order form], targets: [Order, Sku, Save, Audit]}
  audit: {text: [Back office, Audit log], targets: [Close]}
rules:
  - {action: click, target: Audit, goto: audit}
  - {action: click, target: Close, goto: form}
  - {action: click, target: Save, insert: {order: "{Order}"}}
