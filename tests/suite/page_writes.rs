//! In a real Chromium: every write of a page is detected, no input is sent twice, and secrets change no verdict.

use serde_json::{Value, json};

use crate::mock_server::{FRONT_DESK_ROWS, MockServer, build_front_desk_sandbox, handle_default_request};
use crate::support::{ProcessOutput, Sandbox, ScriptRunner};

const POST_NOTE_SCRIPT: &str =
    "const post = (note) => fetch('/api/notes', {method: 'POST', body: JSON.stringify({chart: 'A', note})});";

/// Serves `body` at `/`, and `other_script` as a script at `/other.js` and inside a page at `/other`.
fn serve_page(body: &'static str, other_script: &'static str) -> MockServer {
    MockServer::from_handler(move |request, notes| match &*request.line {
        "GET /" => Some((
            200,
            format!("<!doctype html><script>{POST_NOTE_SCRIPT}</script><body style='font: 24px sans-serif'>{body}"),
        )),
        "GET /other.js" => Some((200, format!("{POST_NOTE_SCRIPT}{other_script}"))),
        "GET /other" => Some((200, format!("<script>{POST_NOTE_SCRIPT}{other_script}</script>"))),
        "GET /order" | "POST /order" => {
            notes.lock().unwrap().push(json!({"chart": "A", "note": "x"}));
            Some((200, "Ordered".to_owned()))
        }
        _ => None,
    })
}

/// Writes a program of `steps`, in which `@x` is an anchor with the selector `#x`.
fn write_steps(sandbox: &Sandbox, header: &str, steps: &[&str]) {
    let anchor_pattern = regex_lite::Regex::new(r"@(\w+)").unwrap();
    let format_step = |step: &&str| {
        format!("- {{timeout_s: 1, {}}}\n", anchor_pattern.replace_all(step, "{structural: {selector: '#$1'}}"))
    };
    sandbox
        .write_file("program.yaml", format!("{header}\nsteps:\n{}", steps.iter().map(format_step).collect::<String>()));
}

fn run_steps(server: &MockServer, steps: &[&str]) -> Value {
    let sandbox = Sandbox::with_ocr_models();
    write_steps(&sandbox, "", steps);
    server.open_attended(&sandbox, "program.yaml", &[]).run_script("continue; report")
}

#[test]
#[ignore = "needs Chromium"]
fn detects_writes_of_workers_popups_links_and_timers() {
    let cases = [
        ("<form method=post action=/order target=_blank><button id=go>Go</button></form>", ""),
        ("<button id=go onclick=\"window.open('/other')\">Go</button>", "post('x')"),
        ("<a id=go href=/other target=_blank rel=noopener>Go</a>", "post('x')"),
        ("<button id=go onclick=\"new Worker('/other.js')\">Go</button>", "post('x')"),
        (
            "<script>w = new SharedWorker('/other.js')</script><button id=go onclick=w.port.postMessage(1)>Go</button>",
            "onconnect = (event) => event.ports[0].onmessage = () => post('x')",
        ),
        (
            "<script>navigator.serviceWorker.register('/other.js')</script><button id=go onclick='navigator.serviceWorker.ready.then((r) => r.active.postMessage(1))'>Go</button>",
            "onmessage = () => post('x')",
        ),
        ("<a id=go href=/order>Go</a>", ""),
        ("<button id=go onclick=\"setTimeout(post, 700, 'x')\">Go</button>", ""),
    ];
    for (body, other_script) in cases {
        let server = serve_page(body, other_script);
        let sandbox = Sandbox::new();
        write_steps(&sandbox, "", &["action: click, anchor: @go"]);
        let mut debugger = server.open_attended(&sandbox, "program.yaml", &[]);
        debugger.run_script("continue");
        crate::support::wait_until(|| server.list_stored_notes().pop());
        assert_eq!(debugger.run_script("rewind 0; continue; report")["halt_kind"], "standing_write", "{body}");
        assert_eq!(server.list_stored_notes(), ["A x"], "{body}");
    }
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn types_once_into_field_that_clears_itself_or_moves_focus() {
    let cases = [
        (
            "<input id=f oninput=\"if (value.length == 4) { post(value); value = '' }\">",
            "f is empty, and the page sent POST /api/notes",
        ),
        (
            "<input id=f oninput=\"if (value.length == 4) { post(value); g.focus() }\"><input id=g>",
            "the focus moved from f to g",
        ),
    ];
    for (body, expected_reason) in cases {
        let server = serve_page(body, "");
        let report = run_steps(&server, &["action: type, anchor: @f, text: '4711'"]);
        assert!(report["reason"].as_str().unwrap().contains(expected_reason), "{report}");
        assert_eq!(server.list_stored_notes(), ["A 4711"]);
    }
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn commits_only_the_named_option_of_a_list() {
    let body = "<select id=s onchange=post(value)><option>Open<option>Cancelled<option>Completed late<option>Completed</select><input id=f>";
    let server = serve_page(body, "");
    let steps = [
        "action: type, anchor: @s, text: Completed",
        "action: key, key: Enter",
        "action: type, anchor: @f, text: done",
    ];
    assert_eq!(run_steps(&server, &steps)["outcome"], "success");
    assert_eq!(run_steps(&server, &["action: type, anchor: @s, text: Cancel"])["outcome"], "success");
    assert_eq!(run_steps(&server, &["action: type, anchor: @s, text: Closed"])["halt_kind"], "input_unverified");
    assert_eq!(server.list_stored_notes(), ["A Completed", "A Cancelled"]);
}

#[test]
#[ignore = "needs Chromium"]
fn requires_consent_at_retargeted_write_and_not_at_identical_step() {
    let server = serve_page(
        "<input id=a><input id=b onkeydown=\"event.key == 'Enter' && post(value)\"><button id=go onclick=post(b.value)>Go</button>",
        "",
    );
    let sandbox = Sandbox::new();
    let steps = [
        "action: type, anchor: @a, text: one",
        "action: key, key: Enter",
        "action: type, anchor: @b, text: two",
        "id: save, action: key, key: Enter",
    ];
    write_steps(&sandbox, "", &steps);
    let mut debugger = server.open_attended(&sandbox, "program.yaml", &[]);
    assert_eq!(debugger.run_script("continue; rewind 0; continue; report")["halted_at"], "save");
    write_steps(&sandbox, "", &[&["action: wait"], &steps[..3], &["id: submit, action: click, anchor: @go"]].concat());
    // Either Enter may be the one that was removed. Consent for the harmless one must not cover the button.
    assert_eq!(debugger.run_script("reload; confirm; rewind 0; continue; report")["halted_at"], "step_002");
    assert_eq!(debugger.run_script("consent again 1; continue; report")["halted_at"], "submit");
    assert_eq!(debugger.run_script("consent done 1")["stopped"], "end");
    assert_eq!(server.list_stored_notes(), ["A two"]);
}

#[test]
#[ignore = "needs Chromium"]
fn resumes_between_rows_with_api_tier() {
    let server = MockServer::start_default();
    let sandbox = build_front_desk_sandbox();
    server.open_attended(&sandbox, "program.yaml", &[]).run_script("break row 2; continue");
    assert_eq!(
        (sandbox.run_flowstep(&["resume", "last"]).exit_code, server.list_stored_notes()),
        (0, FRONT_DESK_ROWS.map(String::from).into())
    );
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn resumes_after_server_error_that_followed_the_write() {
    let form = "<form method=post action=/save><input id=chart name=chart><input id=note aria-label=Message><button id=save>Save</button></form>";
    let server = MockServer::from_handler(move |request, notes| match &*request.line {
        "GET /" => Some((200, "that is stored <a id=new href=/new>New</a>".to_owned())),
        "GET /new" => Some((200, format!("For the care team {form}"))),
        "POST /save" => {
            let (chart, note) = FRONT_DESK_ROWS
                .iter()
                .find_map(|row| row.split_once(' ').filter(|(chart, _)| request.body.contains(chart)))?;
            notes.lock().unwrap().push(json!({"chart": chart, "note": note}));
            Some(if chart == "A-104" { (500, String::new()) } else { (303, "/".to_owned()) })
        }
        _ => Some(handle_default_request(request, notes)),
    });
    let sandbox = build_front_desk_sandbox();
    sandbox.add_ocr_models();
    sandbox.edit_file("program.yaml", "action: click\n", "action: click\n          timeout_s: 0.3\n");
    assert_eq!(
        sandbox
            .run_flowstep(&["run", "program.yaml", "--config", &server.write_deployment(&sandbox), "--via", "dom"])
            .exit_code,
        1
    );
    let resumed = sandbox.run_flowstep(&["resume", "last"]);
    assert_eq!(
        (resumed.exit_code, server.list_stored_notes()),
        (0, FRONT_DESK_ROWS.map(String::from).into()),
        "{}",
        resumed.stdout
    );
}

fn run_with_secret(server: &MockServer, sandbox: &Sandbox, secret: &str, steps: &[&str]) -> ProcessOutput {
    write_steps(
        sandbox,
        "secret_params: [pin]",
        &[&["action: type, anchor: @pin, param: pin, secret: true"], steps].concat(),
    );
    let mut process =
        sandbox.build_process(&["run", "program.yaml", "--config", &server.write_deployment(sandbox), "--json"]);
    process.env("OPENADAPT_FLOW_SECRET_PIN", secret).output().unwrap().into()
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn evaluates_guard_on_unmasked_text_without_caching_secret() {
    let server = serve_page(
        "<input id=pin type=password><p>Chart is locked until 20271</p><button id=go onclick=post('x')>Go</button>",
        "",
    );
    for guard in ["is locked", "20271"] {
        let sandbox = Sandbox::with_ocr_models();
        let step = format!("action: click, anchor: @go, guard: not text \"{guard}\"");
        assert_eq!(run_with_secret(&server, &sandbox, "20271", &[&step]).parse_json()["halt_kind"], "guard");
        if guard == "is locked" {
            assert!(
                sandbox.run_flowstep(&["why", "last"]).stdout.to_lowercase().replace(' ', "").contains("chartislocked")
            );
            assert!(!sandbox.has_stored_text("until20271") && !sandbox.has_stored_text("until 20271"));
        }
    }
    assert!(server.list_stored_notes().is_empty());
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn confirms_effect_whose_record_contains_secret() {
    let server =
        serve_page("<input id=pin type=password><input id=f><button id=go onclick=post(f.value)>Go</button>", "");
    let sandbox = Sandbox::with_ocr_models();
    let steps = [
        "action: type, anchor: @f, text: Coronary bypass",
        "action: click, anchor: @go, effects: [{kind: record_written, match: {note: Coronary bypass}}]",
    ];
    assert_eq!(run_with_secret(&server, &sandbox, "pass", &steps).exit_code, 0);
    assert_eq!(
        sandbox.run_flowstep(&["test", "program.yaml", "last", "--json"]).parse_json()["runs"][0]["verdict"],
        "same"
    );
    let mut rewind_process = sandbox.build_process(&["debug", "last", "-x", "rewind 0; continue"]);
    assert!(rewind_process.env("OPENADAPT_FLOW_SECRET_PIN", "pass").output().unwrap().status.success());
    assert_eq!(server.list_stored_notes(), ["A Coronary bypass"]);
}
