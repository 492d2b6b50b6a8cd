//! The verdict of each kind of verifier on a live app, and the explanation of a miss.

use serde_json::{Value, json};

use crate::mock_server::{MockServer, handle_default_request};
use crate::support::Sandbox;

/// Runs a program of `steps` with the deployment section `effects`, in which `URL` is the server's. Returns `why`.
fn run_and_explain(sandbox: &Sandbox, server: &MockServer, effects: &str, steps: Value) -> Value {
    let deployment = format!("backend: {{url: URL}}\nactuation: {{api: true, base_url: URL}}\neffects: {{{effects}}}");
    sandbox.write_file("deploy.yaml", deployment.replace("URL", &server.url));
    sandbox.write_file("program.yaml", json!({"steps": steps}).to_string());
    let output = sandbox.run_flowstep(&["run", "program.yaml", "--config", "deploy.yaml", "--again"]);
    assert_ne!(output.exit_code, 2, "{}", output.stderr);
    sandbox.run_flowstep(&["why", "last", "--json"]).parse_json()
}

/// Builds a step that posts `note`, and has `effect`.
fn build_api_step(note: Value, mut effect: Value) -> Value {
    effect["timeout_s"] = json!(0);
    json!({"action": "wait", "api_binding": {"url_template": "/api/notes", "body_template": note, "effects": [effect]}})
}

fn build_written_effect(selector: Value) -> Value {
    json!({"kind": "record_written", "match": selector})
}

#[track_caller]
fn assert_explanation(explanation: &Value, cause: &str, expected_text: &str) {
    let summary = explanation["summary"].as_str().unwrap();
    assert!(
        explanation["cause"].as_str().unwrap_or("none") == cause && summary.contains(expected_text),
        "{}: {summary}",
        explanation["cause"]
    );
}

const NOTES_STORE: &str = "kind: rest, base_url: URL, records_path: /api/notes";

#[test]
fn names_record_that_nearly_matches() {
    let field_equals = json!({"kind": "field_equals", "match": {"chart": "A"}, "field": "dose", "value": "2.50"});
    for (effect, cause, expected_text) in [
        (json!({"chart": "a"}), "record_missing", r#"chart is "A", not "a" (they differ only in letter case)"#),
        (
            json!({"chart": "A", "note": "x\r\ny"}),
            "record_missing",
            r#""x\ny", not "x\r\ny" (they differ only in line breaks)"#,
        ),
        (json!({"chart": "B", "note": "x\ny"}), "record_missing", r#"chart is "A", not "B"."#),
        (json!({"chrat": "A"}), "record_missing", "no record has the field chrat (did you mean `chart`?)"),
        (field_equals, "record_field_mismatch", r#"dose is "2.5", not "2.50" (they differ only in type"#),
    ] {
        let effect = if effect["kind"].is_null() { build_written_effect(effect) } else { effect };
        let steps = json!([build_api_step(json!({"chart": "A", "note": "x\ny", "dose": 2.5}), effect)]);
        let explanation = run_and_explain(&Sandbox::new(), &MockServer::start_default(), NOTES_STORE, steps);
        assert_explanation(&explanation, cause, expected_text);
    }
}

#[test]
fn stores_no_redacted_value_and_gives_same_verdicts() {
    for redaction in ["evidence_redact_fields: [chart, note]", "evidence_keep_fields: [dose]"] {
        for (stored_chart, cause, expected_text) in [("A", "none", "succeeded"), ("a", "record_missing", "[redacted ")]
        {
            let server = MockServer::from_handler(move |request, notes| {
                let note = json!({"id": 2, "chart": stored_chart, "note": "private-text"});
                (request.line == "POST /api/notes").then(|| (200, json!(notes.lock().unwrap().push(note)).to_string()))
            });
            server.notes.lock().unwrap().push(json!({"id": 1, "chart": "private-text", "dose": 3}));
            let sandbox = Sandbox::new();
            let effect = json!({"kind": "record_written", "match": {"chart": "A"}, "count_new_only": true});
            let steps = json!([build_api_step(json!({}), effect)]);
            let effects = format!("candidates: [{{{NOTES_STORE}}}], {redaction}");
            assert_explanation(&run_and_explain(&sandbox, &server, &effects, steps), cause, expected_text);
            let records = sandbox.try_open_target("last", &[]).unwrap().get_run().load_records().unwrap().list_rows();
            assert!(records.len() == 2 && !format!("{records:?}").contains("private-text"), "{records:?}");
            assert!(!sandbox.has_stored_text("private-text"));
        }
    }
}

#[test]
#[ignore = "needs Chromium"]
fn reads_record_page_in_second_read_only_session() {
    let store = "kind: ui_readback, ui_readback: {record_url: 'URLchart/{chart}', url_params: {chart: A 1}, \
        sign_in: {url: URLin, username_selector: '#user', password_selector: '#key', submit_selector: button, \
                  signed_in_selector: '#home', username_env: CARGO_PKG_NAME, password_env: CARGO_PKG_LICENSE}, \
        ready_selector: ul, row_selector: li, identity: {reader: {selector: h1}, value: A 1, field: chart}, \
        fields: {note: {selector: b, casefold: true}, day: {selector: i, date_format: '%b %d, %Y'}}}";
    let row = "<li><b>KNEE  pain</b> <i>Jan 5, 2027</i>";
    for (saved_html, cause, expected_text) in [
        (row.to_owned(), "none", "succeeded"),
        (row.replace("Jan", "Feb"), "record_missing", "2027-02-05"),
        (row.replace("pain", "p…"), "effect_indeterminate", "shows note shortened"),
        (row.to_owned() + "<script>fetch('/seen', {method: 'POST'})</script>", "effect_indeterminate", "POST /seen"),
    ] {
        let server = MockServer::from_handler(move |request, notes| {
            let is_signed_in = request.headers.iter().any(|(name, _)| name == "cookie");
            let rows = saved_html.repeat(notes.lock().unwrap().len());
            let page = match &*request.line {
                "GET /in" => "<form method=post><input id=user name=u><input id=key name=k><button>Go</button>".into(),
                "POST /in" if request.body == "u=flowstep&k=MIT" => {
                    "<script>document.cookie = 'in=1'</script><p id=home>".into()
                }
                "GET /chart/A%201" if is_signed_in => format!("<meta charset=utf-8><h1>A 1</h1><ul>{rows}</ul>"),
                _ => return None,
            };
            Some((200, page))
        });
        let effect = build_written_effect(json!({"chart": "A 1", "note": "Knee pain", "day": "2027-01-05"}));
        let explanation =
            run_and_explain(&Sandbox::new(), &server, store, json!([build_api_step(json!({"a": 1}), effect)]));
        assert_explanation(&explanation, cause, expected_text);
        assert_eq!(explanation["writes"][0]["tier"], 2);
        assert!(server.list_requests("POST /seen").is_empty());
    }
}

#[test]
fn names_no_unrelated_record_and_names_unread_page() {
    let server = MockServer::from_handler(|request, _| {
        let link = if request.line.ends_with("paged") { "/second" } else { "" };
        Some((200, json!({"records": [{"id": 1, "chart": "B", "note": "x"}], "@odata.nextLink": link}).to_string()))
    });
    for (path, expected_text) in
        [("/plain", "no record was added or changed."), ("/paged", "@odata.nextLink links to was not read")]
    {
        let steps = json!([build_api_step(json!({}), build_written_effect(json!({"chart": "A", "note": "x"})))]);
        let store = format!("kind: rest, base_url: URL, records_path: {path}, records_next_path: '@odata.nextLink'");
        assert_explanation(&run_and_explain(&Sandbox::new(), &server, &store, steps), "record_missing", expected_text);
    }
}

#[test]
fn sends_nothing_if_strongest_candidate_is_unreadable() {
    let server = MockServer::start_default();
    let effect = json!({"kind": "record_written", "match": {"chart": "A"}, "forbid_collateral_loss": false});
    let steps = json!([build_api_step(json!({"chart": "A"}), effect)]);
    let run_candidates = |first_store: &str| {
        let candidates = format!("candidates: [{{kind: onscreen}}, {{{first_store}}}, {{{NOTES_STORE}}}]");
        run_and_explain(&Sandbox::new(), &server, &candidates, steps.clone())
    };
    assert_explanation(&run_candidates("kind: rest, base_url: URL"), "store_unreachable", "404");
    assert!(server.list_requests("POST").is_empty());
    assert_eq!(run_candidates(NOTES_STORE)["outcome"], "success");
}

#[test]
fn trusts_graphql_data_only_if_fresh_and_without_errors() {
    let now = jiff::Timestamp::now().to_string();
    for (note, cause, expected_text) in [
        (json!({"chart": "A", "updated": now}), "none", "succeeded"),
        (json!({"chart": "A", "updated": "2020-01-01"}), "effect_indeterminate", r#"its updated is "2020-01-01""#),
        (json!({"chart": "A"}), "effect_indeterminate", "its updated is missing"),
        (
            json!({"chart": "A", "errors": [{"message": "lagging"}]}),
            "effect_indeterminate",
            r#"GraphQL error "lagging""#,
        ),
    ] {
        let server = MockServer::from_handler(|request, notes| {
            let notes = notes.lock().unwrap().clone();
            let reply = json!({"data": {"notes": notes}, "errors": notes.first().map(|note| &note["errors"])});
            let is_query = request.body == r#"{"query": "{ notes }", "variables": {"clinic": "north"}}"#;
            (request.line == "POST /graphql" && is_query).then(|| (200, reply.to_string()))
        });
        let store = "kind: graphql, base_url: URLgraphql, graphql_query: '{ notes }', graphql_variables: {clinic: north}, \
                     graphql_records_path: data.notes, graphql_freshness_field: updated, graphql_freshness_window_s: 600";
        let steps = json!([build_api_step(note, build_written_effect(json!({"chart": "A"})))]);
        assert_explanation(&run_and_explain(&Sandbox::new(), &server, store, steps), cause, expected_text);
    }
}

#[test]
fn sends_cookies_lengths_and_latin_1_headers_as_requests_does() {
    use std::io::{Read, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let base_url = format!("http://{}", listener.local_addr().unwrap());
    let server_thread = std::thread::spawn(move || {
        let serve_request = |stream: std::io::Result<std::net::TcpStream>| {
            let mut stream = stream.unwrap();
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                let mut byte = [0];
                stream.read_exact(&mut byte).unwrap();
                head.push(byte[0].into());
            }
            let cookies = "Set-Cookie: sid=1; Path=/\r\nSet-Cookie: other=2; Path=/other";
            write!(stream, "HTTP/1.1 200 OK\r\n{cookies}\r\nContent-Length: 0\r\n\r\n").unwrap();
            head
        };
        listener.incoming().take(2).map(serve_request).collect::<Vec<_>>()
    });
    let effects = json!([{"kind": "record_written", "expected_count": 0, "count_new_only": true}]);
    let steps = ["login", "approve"].map(|path| {
        let binding =
            json!({"url_template": format!("{base_url}/{path}"), "headers": {"X-Who": "Zoë"}, "effects": effects});
        json!({"action": "wait", "api_binding": binding})
    });
    let explanation = run_and_explain(&Sandbox::new(), &MockServer::start_default(), NOTES_STORE, json!(steps));
    assert_eq!(explanation["outcome"], "success", "{explanation}");
    let heads = server_thread.join().unwrap();
    for line in ["cookie: sid=1", "content-length: 0", "x-who: Zoë"] {
        assert!(heads[1].lines().any(|header| header == line), "{line} is not in {}", heads[1]);
    }
}

/// Serves a form whose Save button runs `on_save`, and whose Reload button shows the last stored note.
fn serve_form(on_save: &'static str) -> MockServer {
    MockServer::from_handler(move |request, notes| {
        if request.line != "GET /" {
            return Some(handle_default_request(request, notes));
        }
        let stored_note =
            notes.lock().unwrap().last().map_or(String::new(), |note| note["note"].as_str().unwrap().to_owned());
        let page = format!(
            "<!doctype html><style>* {{font: 24px sans-serif}} button, p {{position: absolute; left: 0; margin: 0}}</style>\
             <script>const post = (note) => fetch('/api/notes', {{method: 'POST', body: JSON.stringify({{note}})}})</script>\
             <textarea id=note maxlength=20></textarea><button id=save style='top: 100px' onclick=\"{on_save}\">Save</button>\
             <button style='top: 200px' onclick=location.reload()>Reload</button><p id=shown style='top: 300px'>{stored_note}</p>"
        );
        Some((200, page))
    })
}

fn build_save_step(effects: Value, expect: Value) -> Value {
    json!({"action": "click", "anchor": {"structural": {"selector": "#save"}}, "effects": effects, "expect": expect})
}

#[test]
#[ignore = "needs Chromium"]
fn reports_whether_write_landed_after_failed_screen_check() {
    let expect = json!([{"kind": "url_changed", "timeout_s": 0.3}]);
    let effects = json!([build_written_effect(json!({"note": "Recheck"}))]);
    for (on_save, effects, expected_text) in [
        ("post('Recheck')", &effects, "the write did land: the record store has note=\"Recheck\""),
        ("post('recheck')", &effects, "the records changed, but not as the step declares"),
        ("", &effects, "the record store shows no write"),
        ("post('Recheck')", &json!([]), "the write seems to have landed"),
    ] {
        let steps = json!([build_save_step(effects.clone(), expect.clone())]);
        let explanation = run_and_explain(&Sandbox::new(), &serve_form(on_save), NOTES_STORE, steps);
        assert_eq!(explanation["halt_kind"], "postcondition");
        assert!(explanation["summary"].as_str().unwrap().contains(expected_text), "{explanation}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn names_how_field_changed_typed_text() {
    for (text, expected_text) in
        [("a\r\nb", "differ only in line breaks"), ("Recheck blood pressure", "truncated to 20 characters")]
    {
        let steps = json!([{"action": "type", "text": text, "anchor": {"structural": {"selector": "#note"}}}]);
        assert_explanation(
            &run_and_explain(&Sandbox::new(), &serve_form(""), "", steps),
            "typing_mismatch",
            expected_text,
        );
    }
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn reads_saved_value_back_from_reopened_record() {
    let sandbox = Sandbox::with_ocr_models();
    for (on_save, click_y, store, cause, expected_text) in [
        ("post('Recheck pressure')", 215, "", "write_screen_only", "but it is unverified"),
        (
            "post('Order imaging'); shown.innerText = 'Recheck pressure'",
            215,
            "",
            "effect_refuted",
            r#"shows "Order imaging", not"#,
        ),
        (
            "post('Recheck pressure')",
            115,
            "kind: onscreen",
            "effect_indeterminate",
            r#"was not sent, since "Save" may write"#,
        ),
    ] {
        let readback = json!({
            "region": [0, 290, 500, 60], "different_path": true, "reset": {"kind": "reload", "at": 0},
            "renavigation": [{"action": "click", "point": [30, click_y]}],
        });
        let effects =
            json!([{"kind": "field_equals", "field": "note", "value": "Recheck pressure", "readback": readback}]);
        let server = serve_form(on_save);
        assert_explanation(
            &run_and_explain(&sandbox, &server, store, json!([build_save_step(effects, json!([]))])),
            cause,
            expected_text,
        );
        assert_eq!(server.list_requests("POST").len(), 1);
        let replay = sandbox.run_flowstep(&["test", "program.yaml", "last", "--json"]).parse_json();
        assert_eq!(replay["runs"][0]["verdict"], "same", "{replay}");
        sandbox.edit_file("program.yaml", "[0,290,500,60]", "[0,0,500,60]");
        let replay = sandbox.run_flowstep(&["test", "program.yaml", "last", "--json"]).parse_json();
        assert_eq!(replay["runs"][0]["verdict"], "unknown", "{replay}");
    }
}
