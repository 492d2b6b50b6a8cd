# Typed parameters, a subflow and a human decision.
name: refunds

param_specs:
  booked_on: {type: date, example: 2027-01-04}
  limit: {type: number, example: 100}
  notify: {type: boolean, example: true}
  verdict: {type: enum, choices: [approved, declined], required: false}

data_sources:
  requests:
    rows:
      - {order: "7001", amount: "18.50", size: small}
      - {order: "7002", amount: "940.00", size: large}
      - {order: "7003", amount: "42.00", size: small}

program:
  states:
    each_request:
      loop: {relation: requests, body: handle, max_iterations: 50}
      transitions:
        - {guard: notify == "true", target: send_summary}
        - done
    send_summary:
      step: {action: hotkey, modifiers: [Control], key: m, expect: [new_tab_opened]}
      transitions: [done]
    done: {outcome: success}

subflows:
  handle:
    states:
      look_up:
        step: {action: type, anchor: Order, param: order}
        transitions:
          - {guard: size == "large", target: review, label: large}
          - pay_small
      pay_small: {subflow: pay, transitions: [handled]}
      review:
        decision:
          question: This refund is over the limit. Pay it?
          authorized_roles: [supervisor]
          output_param: verdict
          revalidation: [text "Refund desk"]
          options:
            - {id: approve, label: Pay it, value: approved, target: pay_large}
            - {id: decline, label: Decline, value: declined, target: declined}
      pay_large: {subflow: pay, transitions: [handled]}
      declined: {outcome: escalate, reason: a declined refund needs a letter}
      handled: {outcome: success}

  pay:
    states:
      enter_amount:
        step:
          action: type
          anchor: Amount
          param: amount
          expect: [{kind: field_value, param: amount}]
        transitions: [refund]
      refund:
        step:
          action: click
          anchor: Refund
          risk: irreversible
          effects:
            - kind: exact_new_set
              match: {kind: refund}
              new_records: [{order: {param: order}, amount: {param: amount}}]
            - kind: field_equals
              match: {kind: order, order: {param: order}}
              field: status
              value: refunded
