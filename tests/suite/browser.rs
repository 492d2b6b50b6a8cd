//! Steps in a real Chromium. A page reports each event that it receives by requesting `/got?…`.

use serde_json::Value;

use crate::mock_server::MockServer;
use crate::support::{ProcessOutput, Sandbox, ScriptRunner};

const REPORT_EVENT_SCRIPT: &str = "const got = (what) => fetch('/got?' + what)";

fn open_live_program(server: &MockServer, sandbox: &Sandbox, program: &str) -> flowstep::debugger::Debugger {
    sandbox.write_file("program.yaml", program);
    server.open_attended(sandbox, "program.yaml", &[])
}

/// Opens a program of `steps` after the YAML `header`. In a step, `@x` is an anchor with the selector `#x`.
pub fn open_steps(
    server: &MockServer,
    sandbox: &Sandbox,
    header: &str,
    steps: &[&str],
) -> flowstep::debugger::Debugger {
    let anchor_pattern = regex_lite::Regex::new(r"@(\w+)").unwrap();
    let steps: String = steps
        .iter()
        .map(|step| {
            format!("- {{timeout_s: 0.5, {}}}\n", anchor_pattern.replace_all(step, "{structural: {selector: '#$1'}}"))
        })
        .collect();
    open_live_program(server, sandbox, &format!("{header}\nsteps:\n{steps}"))
}

/// Returns the run's report.
fn run_steps(server: &MockServer, header: &str, steps: &[&str]) -> Value {
    open_steps(server, &Sandbox::with_ocr_models(), header, steps).run_script("continue; report")
}

pub fn list_page_events(server: &MockServer) -> Vec<String> {
    server.list_requests("GET /got?").iter().map(|request| request.line[9..].to_owned()).collect()
}

pub fn serve_page(body: &'static str) -> MockServer {
    MockServer::from_handler(move |request, _| {
        (request.line == "GET /").then(|| {
            (
                200,
                format!(
                    "<!doctype html><script>{REPORT_EVENT_SCRIPT}</script><body style='font: 20px sans-serif'>{body}"
                ),
            )
        })
    })
}

fn assert_outcome(report: &Value, expected_halt_kind: Option<&str>) {
    assert_eq!(
        (report["outcome"] == "success", report["halt_kind"].as_str()),
        (expected_halt_kind.is_none(), expected_halt_kind),
        "{}",
        report["reason"]
    );
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn delivers_every_action_to_page() {
    let server = serve_page(
        r#"<p id=a ondblclick="got('double')" oncontextmenu="got('right'); return false">Pad</p>
        <p id=b draggable=true>Card</p><p id=c ondragover="return false" ondrop="got('drop')">Tray</p>
        <textarea id=t onkeydown="event.ctrlKey && event.key == 'k' && got('chord')" onblur="got(encodeURI(value))"></textarea>
        <select id=s onchange="got(value)"><option>North<option>South</select>
        <p style="position: absolute; top: 400px; left: 10px; margin: 0">Total 1,250</p>
        <div style="height: 1200px"></div><button id=far onclick="got('far')">Far away</button>"#,
    );
    let steps = [
        "action: read, read: {schema_name: s, field: {name: total, pattern: 'total ?1,250'}, region: [0, 390, 300, 50]}",
        "action: double_click, anchor: @a, read_gate: {min_grade: unchecked}",
        "action: right_click, anchor: @a",
        "action: drag, anchor: @b, drag_end_anchor: @c",
        r#"action: type, anchor: @t, text: "Zoë <b>\n日本!", expect: [{kind: local_edit, field_selector: textarea}, text "日本"]"#,
        "action: hotkey, modifiers: [ctrl], key: k",
        "action: key, key: tab",
        "action: type, text: south",
        "action: scroll, scroll_dy: 700",
        "action: click, anchor: @far",
    ];
    assert_outcome(&run_steps(&server, "", &steps), None);
    assert_eq!(
        list_page_events(&server),
        ["double", "right", "drop", "chord", "Zo%C3%AB%20%3Cb%3E%0A%E6%97%A5%E6%9C%AC!", "South", "far"]
    );
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn finds_targets_and_text_in_cross_origin_iframes_and_shadow_roots() {
    let server = MockServer::from_pages(&[
        (
            "/",
            r#"<p id=host></p><iframe id=f style="margin: 60px; width: 600px; height: 400px"></iframe>
            <script>f.src = `http://localhost:${location.port}/outer`; host.attachShadow({mode: 'open'}).innerHTML = `<button id=in onclick="this.textContent = 'Shade'">Go</button>`</script>"#,
        ),
        ("/outer", r#"Outer<iframe id=g src=/inner style="margin: 40px"></iframe>"#),
        ("/inner", r#"<label>Code <input></label><button onclick="this.textContent = 'Pressed'">Press</button>"#),
    ]);
    let format_iframe_anchor =
        |locator: &str| format!("anchor: {{structural: {{{locator}, frame_path: ['#f', '#g']}}}}");
    let steps = [
        r#"action: click, anchor: @in, expect: [text "Shade"]"#,
        &format!(
            r#"action: type, text: X42, {}, expect: [text "X42"]"#,
            format_iframe_anchor("role: textbox, name: Code")
        ),
        &format!(r#"action: click, {}, expect: [text "Pressed"]"#, format_iframe_anchor("selector: button")),
    ];
    assert_outcome(&run_steps(&server, "", &steps), None);
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn uses_only_declared_tabs() {
    let server = MockServer::from_pages(&[
        ("/", r#"Main <button id=open onclick="window.open('/side')">Open</button><p id=said></p>"#),
        ("/side", r#"Side <button id=pick onclick="opener.said.textContent = 'Picked'; window.close()">Pick</button>"#),
    ]);
    let format_surfaces = |url_pattern: &str| {
        let side_surface = format!(
            "id: side, kind: web, opener: main, opener_link: window_opener, url_pattern: '{url_pattern}', origin: {:?}",
            server.url.trim_end_matches('/')
        );
        format!("surfaces: [{{id: main, kind: web}}, {{{side_surface}}}]")
    };
    let steps = [
        "action: click, anchor: @open, opens: [side], expect: [new_tab_opened]",
        r#"action: switch_surface, surface: side, expect: [text "Side"]"#,
        "action: click, anchor: @pick, surface: side, closes_surface: true",
        r#"action: switch_surface, surface: main, expect: [text "Picked"]"#,
    ];
    assert_outcome(&run_steps(&server, &format_surfaces(".*/side"), &steps), None);
    assert_outcome(&run_steps(&server, &format_surfaces(".*/other"), &steps), Some("surface"));
    let report = run_steps(&server, "surfaces: [{id: main, kind: web}]", &["action: click, anchor: @open"]);
    assert_outcome(&report, Some("surface"));
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn accepts_dialog_only_with_recorded_message() {
    let server = serve_page(r#"<button id=go onclick="got(confirm('Remove 3 rows?'))">Go</button>"#);
    let steps = [
        r"action: click, anchor: @go, dialog: {response: accept, message_pattern: 'Remove \d rows\?'}",
        "action: click, anchor: @go",
        "action: click, anchor: @go, dialog: {response: accept, message: 'Remove 1 row?'}",
    ];
    assert_outcome(&run_steps(&server, "", &steps), Some("dialog"));
    assert_eq!(list_page_events(&server), ["true", "false", "false"]);
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn verifies_field_value_after_typing() {
    let server = serve_page(
        r#"<form onsubmit="got('sent'); return false"><input id=short maxlength=3>
        <input id=shy readonly onclick="readOnly = !this.again; this.again = true" onkeyup="value == 'abc' && got(value)"></form>"#,
    );
    assert_outcome(
        &run_steps(&server, "", &["action: type, anchor: @shy, text: abc", "action: type, anchor: @short, text: abcd"]),
        Some("input_unverified"),
    );
    assert_outcome(
        &run_steps(&server, "", &[r#"action: type, anchor: @short, text: "a\nb""#]),
        Some("input_unverified"),
    );
    assert_eq!(list_page_events(&server), ["abc"]);
}

const PATIENT_TABLE: &str = r#"<table><tr><td>Ada Park<td><button id=ada onclick="got('ada')">Open</button>
    <tr><td>Bo Lind<td><button id=bo onclick="got('bo')">Open</button><tr><td>Bo Lind<td><button>Open</button>
    <tr><td>Cy Moss<td><a href="javascript:got('cy')">Cy Moss</a><tr><td>Di Ames<td><a href="javascript:void got('di')">Di Ames</a></table>"#;

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn does_not_click_wrong_or_ambiguous_record() {
    let server = serve_page(PATIENT_TABLE);
    let format_click = |selector: &str, identity: &str| {
        format!("action: click, anchor: {{structural: {{selector: '{selector}'}}, structured_identity: {identity}}}")
    };
    assert_outcome(
        &run_steps(&server, "", &[&format_click("#ada", "ada  PARK"), &format_click("#ada", "Bo Lind")]),
        Some("identity"),
    );
    assert_outcome(&run_steps(&server, "", &[&format_click("#bo", "Bo Lind")]), Some("identity"));
    assert_outcome(&run_steps(&server, "", &[&format_click("button", "Ada Park")]), Some("target_ambiguous"));
    assert_eq!(list_page_events(&server), ["ada"]);
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn selects_record_by_target_parameter() {
    let server = serve_page(PATIENT_TABLE);
    let sandbox = Sandbox::with_ocr_models();
    let salt = "00";
    let placeholder = "__openadapt_param_who__";
    let hash = <hmac::Hmac<sha2::Sha256> as hmac::KeyInit>::new_from_slice(&[0])
        .map(|mac| hmac::Mac::finalize(hmac::Mac::chain_update(mac, placeholder)));
    let template = format!(
        "{{salt: '{salt}', structured: '{}', structured_params: [who]}}",
        hex::encode(&hash.unwrap().into_bytes()[..8])
    );
    let anchor = format!("{{structural: {{role: link, name: Cy Moss}}, identity_template: {template}}}");
    let mut debugger = open_live_program(
        &server,
        &sandbox,
        &format!("params: {{who: Cy Moss}}\nsteps:\n- {{action: click, target_param: who, anchor: {anchor}}}\n"),
    );
    assert_outcome(&debugger.run_script("set who=Di Ames; continue; report"), None);
    assert_eq!(list_page_events(&server), ["di"]);
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn polls_page_for_postconditions() {
    let server = serve_page(
        r#"<ul><li class=row>Ada Park, 02/01/1980</ul><p hidden>Hidden words</p>
        <button id=go onclick="setTimeout(() => { document.title = 'Next'; location.hash = 'x'; textContent = 'All done' }, 600)">Go</button>"#,
    );
    let format_duplicate_check = |param_name: &str| {
        format!(
            "action: wait, expect: [{{kind: no_duplicate_candidate, text: none, candidate_rows: .row, candidate_params: [{param_name}], timeout_s: 0}}]"
        )
    };
    let params = "params: {new: Bo Lind, old: park ada, born: '1980-01-02'}";
    assert_outcome(
        &run_steps(
            &server,
            params,
            &[
                r#"action: click, anchor: @go, expect: [text "all done!", url_changed, title_changed]"#,
                &format_duplicate_check("new"),
            ],
        ),
        None,
    );
    for step in [
        &format_duplicate_check("old"),
        &format_duplicate_check("born"),
        r#"action: wait, expect: [text "Hidden words" within 0s]"#,
    ] {
        assert_outcome(&run_steps(&server, params, &[step]), Some("postcondition"));
    }
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn rejects_write_or_blind_click_resolved_only_by_landmarks() {
    let server = serve_page(r#"<h1>Discharge summary</h1><script>onclick = () => got('click')</script>"#);
    let step = "action: click, anchor: {ocr_text: Submit, landmarks: [{relation: above, ocr_text: Discharge summary, distance_px: 200}]}";
    assert_outcome(&run_steps(&server, "", &[&format!("{step}, risk: irreversible")]), Some("weak_rung"));
    let report = run_steps(&server, "", &[step]);
    assert_outcome(&report, Some("hazard"));
    assert_eq!((report["hazards"][0]["kind"].as_str(), list_page_events(&server).len()), (Some("blind_click"), 0));
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn evaluates_guard_by_ocr_and_reports_dom_text() {
    let server = serve_page("<h1>Welcome</h1><p style='color: white'>Account locked</p>");
    let sandbox = Sandbox::with_ocr_models();
    let explanation =
        open_live_program(&server, &sandbox, "steps:\n- {action: wait, guard: text \"Account locked\"}\n")
            .run_script("continue; why");
    assert_eq!(explanation["halt_kind"], "guard");
    assert!(explanation["evidence"]["judgements"].to_string().contains("the DOM text contains it"), "{explanation}");
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn ignores_handler_for_failed_postcondition_in_standard_profile() {
    let server = serve_page("Ready");
    let sandbox = Sandbox::with_ocr_models();
    sandbox.write_file("program.yaml", "program:\n  states:\n    a: {step: {action: wait, expect: [{kind: url_changed, timeout_s: 0}]}, on_exception: b}\n    b: {outcome: success}\n");
    let exit_codes = ["demo", "standard"].map(|profile| {
        let config = sandbox.write_file("deploy.yaml", format!("runtime: {{profile: {profile}}}"));
        sandbox.run_flowstep(&["run", "program.yaml", "--url", &server.url, "--config", &config]).exit_code
    });
    assert_eq!(exit_codes, [0, 1]);
    sandbox.edit_file("program.yaml", "action: wait,", "action: wait, timeout_s: 3,");
    assert_eq!(
        sandbox.run_flowstep(&["test", "program.yaml", "last", "--json"]).parse_json()["runs"][0]["verdict"],
        "same"
    );
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn omits_secret_from_frames_and_stored_data() {
    let server = serve_page(
        "<input id=pin style='font: inherit' oninput='echo.textContent = `Token ${value}`; location.hash = value'><p id=echo></p><h1>Heading</h1>",
    );
    let sandbox = Sandbox::with_ocr_models();
    sandbox.write_file("program.yaml", "steps:\n- {action: type, param: pin, secret: true, anchor: {structural: {selector: input}}}\n- {action: wait, guard: text \"Heading\"}\n");
    let output: ProcessOutput = sandbox
        .build_process(&["run", "program.yaml", "--url", &server.url, "--json"])
        .env("OPENADAPT_FLOW_SECRET_PIN", "Walrus 7431")
        .output()
        .unwrap()
        .into();
    assert_eq!(output.exit_code, 0, "{}{}", output.stdout, output.stderr);
    // The cache contains the frame's OCR text, so this also verifies that the secret is masked in the frame.
    assert!(
        sandbox.has_stored_text("Heading") && !sandbox.has_stored_text("Walrus") && !output.stdout.contains("Walrus")
    );
    let debugger = sandbox.try_open_target("last", &[]).unwrap();
    assert!(!format!("{:?}", debugger.get_run().load_entry(1).unwrap()).contains("Walrus"));
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn finishes_only_short_colour_transitions() {
    let server = serve_page(
        "<style>button { transition: color 290ms, margin-left 200ms, background-color 600ms; background-color: white }
        .on { color: red; margin-left: 50px; background-color: blue }</style><script>const ended = []</script>
        <button id=go onclick=\"className = 'on'\" ontransitionend='if (ended.push(event.propertyName) == 3) got(ended)'>Go</button>",
    );
    assert_outcome(&run_steps(&server, "", &["action: click, anchor: @go"]), None);
    assert_eq!(list_page_events(&server), ["color,margin-left,background-color"]);
}
