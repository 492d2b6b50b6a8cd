start: search
screens:
  search:
    text: [Referral desk]
    targets: [Referral]
  form:
    text: [New referral, "Number: {Referral}", "Patient: {Patient}", Send]
    targets: [Patient, Send]
  renamed_form:
    text: [Referral intake, "Number: {Referral}", "Patient: {Patient}", Send]
    targets: [Patient, Send]
  outage:
    text: [Service unavailable, Try again later]
rules:
  - {action: key, key: Enter, goto: form}
  - {action: click, target: Send, insert: {referral: "{Referral}", patient: "{Patient}"}, goto: search}
