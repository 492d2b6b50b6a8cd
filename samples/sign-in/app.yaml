start: sign_in
screens:
  sign_in: {url: /sign-in, title: Sign in, text: [Sign in, "User {User}"], targets: [User, Password]}
  board: {url: /board, title: Board, text: [{name: Today, after: 1}]}
  lower: {url: /board, title: Board, text: [Later], targets: [Card, Finished]}
  menu: {url: /board, title: Board, text: [Rename, Delete], targets: [Card]}
  card: {url: /card, title: Card, text: [Card details]}
rules:
  - {action: key, key: Enter, goto: board}
  - {action: scroll, goto: lower}
  - {action: right_click, target: Card, goto: menu}
  - {action: double_click, target: Card, goto: card}
