name: orders
params: {mode: live}
data_sources:
  orders:
    rows:
      - {order: A, region: US}
      - {order: B, region: EU}
      - {order: C, region: US}
      - {order: D, region: "EU "}
      - {order: E, region: US}
  lines: {rows: [{sku: one}, {sku: two}, {sku: three}]}
program:
  states:
    audit_start: {subflow: write_audit, transitions: [each_order]}
    each_order: {loop: {relation: orders, body: enter_order}, transitions: [done]}
    done: {outcome: success}
subflows:
  enter_order:
    states:
      type_order: {step: {action: type, anchor: Order, param: order}, transitions: [each_line]}
      each_line: {loop: {relation: lines, body: enter_line}, transitions: [save_order]}
      save_order:
        step:
          action: click
          anchor: Save
          risk: irreversible
          guard: text "Order form" and mode == "live" and (region == "EU" or region == "US") and not text "Credit hold" and not text "Locked by another user"
        transitions: [audit_order]
      audit_order: {subflow: write_audit, transitions: [order_done]}
      order_done: {outcome: success}
  enter_line:
    states:
      type_sku: {step: {action: type, anchor: Sku, param: sku}, transitions: [line_done]}
      line_done: {outcome: success}
  write_audit:
    states:
      open_audit: {step: {action: click, anchor: Audit}, transitions: [close_audit]}
      close_audit: {step: {action: click, anchor: Close}, transitions: [audit_done]}
      audit_done: {outcome: success}
