# A pop-up, a retry, a handler and a duplicated write.
name: recovery
params: {title: Quarterly report}

interstitials:
  - name: survey
    detect: text "Rate this app"
    dismiss_key: Escape
    risk: reversible
    consequential: false
    clearance: text_absent "Rate this app"

program:
  states:
    accept_cookies:
      step:
        action: click
        anchor: Accept
        guard: {predicate: anchor "Accept", on_unmet: skip}
      transitions: [open_archive]
    open_archive:
      step: {action: click, anchor: Archive, expect: [url_changed]}
      transitions: [is_up]
    is_up:
      transitions:
        - {guard: text "Try again" or text "Error 503", target: retry, label: down}
        - type_title
    retry:
      step: {action: key, key: F5}
      transitions: [{guard: text_absent "Gone for good", target: is_up, label: again}, give_up]
    give_up: {outcome: halt, reason: the archive is gone}
    type_title:
      step:
        action: type
        anchor: Title
        param: title
        wait_until: text "Ready" within 5s
      transitions: [quick_upload]
    quick_upload:
      step: {action: click, anchor: Quick upload, timeout_s: 1}
      transitions: [done]
      on_exception: upload
    upload:
      step:
        action: click
        anchor: Upload
        risk: irreversible
        effects:
          - {kind: record_written, match: {title: {param: title}}, risk: irreversible}
      transitions: [done]
    done: {outcome: success}
