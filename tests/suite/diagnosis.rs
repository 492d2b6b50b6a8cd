//! The causes that `why` names for a halt in a real Chromium, and the app's events that it lists.

use std::time::Duration;

use serde_json::{Value, json};

use crate::mock_server::MockServer;
use crate::support::{Sandbox, ScriptRunner};

const CLICK_SAVE: &str = "{action: click, timeout_s: 0.2, anchor: {ocr_text: Save, structural: {selector: '#save'}}";
const EXPECT_STORED: &str = "expect: [{kind: text_present, text: Entry is stored, timeout_s: 1}]";
/// No page here has a title. Unlike a check of text, this fails without OCR.
const EXPECT_TITLE: &str = "expect: [{kind: title_changed, timeout_s: 1.5}]";

/// Serves `body` at `/`. In it, `say(text)` shows a line of text, and `post(path)` sends a request.
fn serve_page(body: &'static str) -> MockServer {
    const SCRIPT: &str = "const say = (text) => out.textContent = text, post = (path) => fetch(path, {method: 'POST'})";
    MockServer::from_handler(move |request, _| match request.line.split('?').next().unwrap() {
        "GET /" => Some((200, format!("<!doctype html><script>{SCRIPT}</script>{body}<p id=out></p>"))),
        "GET /session" => Some((200, "<form><input><input type=password><button>Enter</button></form>".to_owned())),
        "POST /broken" => Some((500, "stack trace".to_owned())),
        "POST /expired" => Some((302, "/session?next=/".to_owned())),
        "GET /poll" => {
            std::thread::sleep(Duration::from_secs(30));
            None
        }
        _ => None,
    })
}

fn explain_run(sandbox: &Sandbox, body: &'static str, steps: &str) -> Value {
    sandbox.write_file("program.yaml", format!("steps: [{steps}]"));
    serve_page(body).open_attended(sandbox, "program.yaml", &[]).run_script("continue; why")
}

fn assert_cause(explanation: &Value, expected_code: &str, expected_text: &str) {
    let summary = explanation["summary"].as_str().unwrap();
    assert!(
        explanation["cause"] == expected_code && summary.contains(expected_text),
        "expected {expected_code}: {explanation}"
    );
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn names_cause_of_unmet_postcondition() {
    let sandbox = Sandbox::with_shared_ocr_cache();
    for (body, code, text) in [
        ("<button id=save onclick=\"confirm('Really?')\">Save</button>", "dialog_dismissed", "\"Really?\""),
        (
            "<button id=save onclick=\"post('/broken')\">Save</button>",
            "request_failed",
            "POST /broken got the status 500",
        ),
        ("<button id=save onclick=\"window.open('/session')\">Save</button>", "window_opened", "/session"),
        ("<form method=post action=/expired><button id=save>Save</button></form>", "sign_in_page", "/session"),
        (
            "<form><label>Due <input required></label><button id=save>Save</button></form>",
            "validation_error",
            "at \"Due\"",
        ),
        (
            "<button id=save onclick=\"out.className = 'field-error'; say('Too long')\">Save</button>",
            "validation_error",
            "\"Too long\"",
        ),
        ("<button id=save onclick=\"missing()\">Save</button>", "script_error", "missing is not defined"),
        (
            "<button id=save onclick=\"say('Quota reached'); setTimeout(say, 200, '')\">Save</button>",
            "message_appeared",
            "\"Quota reached\" appeared and then vanished",
        ),
        (
            "<dialog id=box><h2>Survey</h2></dialog><button id=save onclick=\"box.showModal()\">Save</button>",
            "dialog_appeared",
            "\"Survey\"",
        ),
        // What was there before the click explains nothing.
        (
            "<p class=error>Backups are late<script>post('/broken')</script><p><button id=save>Save</button>",
            "postcondition",
            "not as expected",
        ),
    ] {
        assert_cause(&explain_run(&sandbox, body, &format!("{CLICK_SAVE}, {EXPECT_TITLE}}}")), code, text);
    }
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn names_cause_of_missing_target() {
    let sandbox = Sandbox::with_shared_ocr_cache();
    let click_next = "{action: click, timeout_s: 0.2, anchor: {ocr_text: Proceed, structural: {selector: '#next'}}}";
    let body = "<button id=save onclick=\"post('/broken')\">Save</button>";
    assert_cause(&explain_run(&sandbox, body, &format!("{CLICK_SAVE}}}, {click_next}")), "request_failed", "500");
    let body =
        "<form><button>Find</button></form><form><input><button>Submit order</button><button>Reset</button></form>";
    let explanation = explain_run(&sandbox, body, &format!("{CLICK_SAVE}, risk: irreversible}}"));
    assert_cause(&explanation, "control_renamed", "\"Submit order\"");
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn sees_toast_on_page_that_long_polls() {
    let body = "<script>(async () => { for (;;) await fetch('/poll') })()</script>
        <button id=save onclick=\"say('Entry is stored'); setTimeout(say, 2500, '')\">Save</button>";
    let explanation = explain_run(&Sandbox::with_shared_ocr_cache(), body, &format!("{CLICK_SAVE}, {EXPECT_STORED}}}"));
    assert_eq!(explanation["outcome"], "success", "{}", explanation["summary"]);
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn lists_events_without_credentials() {
    let sandbox = Sandbox::with_shared_ocr_cache();
    let body = "<button id=save onclick=\"console.error('Bearer Zanzibar-1', {id: 'Zanzibar'});
        fetch('/broken?token=Zanzibar', {method: 'POST', body: 'Zanzibar', headers: {Authorization: 'Zanzibar'}})\">Save</button>";
    let explanation = explain_run(&sandbox, body, &format!("{CLICK_SAVE}, {EXPECT_TITLE}}}"));
    let events = explanation["evidence"]["events"].as_array().unwrap();
    let request = events.iter().find(|event| event["method"] == "POST").unwrap();
    assert!(
        request["url"].as_str().unwrap().ends_with("/broken?token=***") && request["duration_ms"].is_u64(),
        "{request}"
    );
    assert_eq!(request["status"], 500);
    assert_eq!(events.iter().find(|event| event["kind"] == "console_error").unwrap()["text"], json!("*** Object"));
    assert!(!explanation.to_string().contains("Zanzibar") && !sandbox.has_stored_text("Zanzibar"));
    #[cfg(unix)]
    crate::pty::PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &["last"], &[])
        .wait_for_text("Network")
        .send_keys("9")
        .wait_for_text("500     POST /broken?token=***");
}

#[test]
fn names_value_that_chose_edge_to_halt() {
    let program = r#"
data_sources: {orders: {rows: [{region: US}, {region: "EU "}]}}
program: {states: {each: {loop: {relation: orders, body: order}}}}
subflows:
  order:
    states:
      route: {transitions: [{target: ship, guard: region == "US" or region == "EU"}, refuse]}
      ship: {outcome: success}
      refuse: {outcome: halt, reason: no carrier}
"#;
    let sandbox = Sandbox::from_program_and_app(program, "{start: a, screens: {a: {text: [Ready]}}}");
    let explanation = sandbox.open_program().run_script("continue; why");
    assert_cause(&explanation, "terminal_halt", "no carrier; route chose refuse at #4: region is \"EU␣\"");
}
