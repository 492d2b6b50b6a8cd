# Plain steps: a secret, scrolling and dragging.
name: sign-in
params: {user: front-desk}
secret_params: [password]

steps:
  - {id: user, action: type, anchor: User, param: user, expect: [local_edit]}
  - {id: password, action: type, anchor: Password, param: password, secret: true}
  - {id: submit, action: key, key: Enter, expect: [url_changed, title_changed]}
  - {id: settle, action: wait, wait_until: text "Today" within 3s}
  - {id: scroll, action: scroll, scroll_dy: 400}
  - {id: move_card, action: drag, anchor: Card, drag_end_anchor: Finished}
  - {id: card_menu, action: right_click, anchor: Card, expect: [text "Rename"]}
  - {id: open_card, action: double_click, anchor: Card, expect: [text_absent "Rename"]}
