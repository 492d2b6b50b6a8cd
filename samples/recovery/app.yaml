start: survey
compensate: true
screens:
  survey: {url: /, text: [Rate this app]}
  home: {url: /, text: [Documents], targets: [Archive]}
  busy: {url: /archive, text: [Error 503]}
  archive:
    url: /archive
    text: [{name: Loading, until: 2}, {name: Ready, after: 2}]
    targets: [{name: Title, after: 2}, {name: Upload, after: 2}]
rules:
  - {action: key, key: Escape, goto: home}
  - {action: click, target: Archive, goto: busy}
  - {action: key, key: F5, nth: 2, goto: archive}
  - {action: click, target: Upload, insert: [{title: "{Title}"}, {title: "{Title}"}]}
