//! `why` on OpenAdapt runs of desktop apps, whose reports and frames these tests write.

use flowstep::drivers::browser::find_browser_executable;
use flowstep::vision::{crop_image, decode_png, encode_png};
use serde_json::{Value, json};

use crate::support::Sandbox;

const PROGRAM: &str = "name: post\nsteps:\n- id: post\n  action: click\n  risk: irreversible
  anchor: {ocr_text: Post, template: templates/post.png, region: [20, 320, 160, 60], click_point: [100, 350], structural: {role: button, name: Post}}
  expect: [{kind: text_present, text: Entry posted}]";
const REFUSAL: &str = "Structural safety refusal for step 'post' (click 'Post'): UIA actuation refused";
const UNMET: &str = "Postconditions failed for step 'post' — failed: text_present 'Entry posted' — run aborted";

/// Seals `PROGRAM` with `template`, and returns its digest.
fn seal_bundle(sandbox: &Sandbox, template: &[u8]) -> Value {
    sandbox.write_file("source/program.yaml", PROGRAM);
    sandbox.write_file("source/templates/post.png", template);
    sandbox.run_flowstep(&["seal", "source/program.yaml", "--out", "bundle", "--json"]).parse_json()["digest"].take()
}

/// Returns `why` for a run on `surface` whose only result has `fields`.
fn explain_run(sandbox: &Sandbox, digest: &Value, surface: &str, fields: Value) -> Value {
    let resolution =
        json!({"rung": "structural", "point": [100, 350], "structural_handle": {"supported_operations": []}});
    let mut result = json!({"step_id": "post", "ok": false, "delivery_attempted": false, "resolution": resolution});
    result.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let report = json!({
        "workflow_name": "post", "bundle_content_digest": digest, "execution_target_kind": surface, "success": result["ok"], "results": [result],
    });
    sandbox.write_file("run/report.json", report.to_string());
    sandbox.run_flowstep(&["why", "run", "--json"]).parse_json()
}

#[track_caller]
fn assert_cause(explanation: &Value, cause: &str, expected_text: &str) {
    let summary = explanation["summary"].as_str().unwrap();
    assert!(explanation["cause"] == cause && summary.contains(expected_text), "{}: {summary}", explanation["cause"]);
}

#[test]
fn gives_each_reported_desktop_fault_its_cause() {
    let sandbox = Sandbox::new();
    let digest = seal_bundle(&sandbox, &encode_png(&flowstep::vision::ColorImage::new(160, 60)));
    let build_refusal = |code: &str| json!({"error": format!("{REFUSAL} ({code}): refused")});
    let build_raised = |message: &str| json!({"delivery_attempted": true, "error": format!("Step 'post' raised LinuxBackendError: {message}")});
    let build_uncertain = |operation: &str, cause_type: &str| {
        let details = json!({"operation": operation, "cause_type": cause_type});
        json!({"delivery_attempted": true, "delivery_uncertainty": details, "error": "Action delivery was uncertain"})
    };
    let changes = json!([{"changed_bbox": [600, 10, 20, 12], "retried": true}, {"changed_bbox": [590, 10, 8, 14]}]);
    let by_pixels = json!({
        "ok": true, "delivery_attempted": true, "resolution": {"rung": "template"}, "effect_verified": true,
        "effect_evidence": [{"final_verdict": "confirmed", "verification_tier": 1}],
    });
    for (surface, fields, cause, expected_text) in [
        (
            "windows",
            build_refusal("stale_target"),
            "target_stale",
            "\"Post\", so nothing was sent: the target was stale",
        ),
        ("windows", build_refusal("native_action_failed"), "native_action_failed", "disabled or behind a dialog"),
        ("windows", build_refusal("ambiguous_target"), "target_ambiguous", "is ambiguous"),
        ("windows", build_uncertain("win_agent_action", "HTTP503"), "receipt_missing", "HTTP 503"),
        ("windows", by_pixels, "locators_unanswered", "fell back to pixels for its 1 target"),
        ("linux", build_uncertain("click", "LinuxBackendError"), "native_action_unavailable", "as if it is disabled"),
        ("linux", build_uncertain("type", "LinuxBackendError"), "field_read_only", "it is read-only"),
        ("linux", build_raised("the target window is not active"), "window_inactive", "the write may have landed"),
        ("linux", build_raised("no Linux window with exact app/title"), "window_closed", "the write may have landed"),
        ("rdp", json!({"error": "limit", "fresh_actuation_events": changes}), "frame_changed", "30×14 at 590,10, away"),
        ("rdp", json!({"error": "RDP readiness probe rejected the frame"}), "session_not_ready", "nothing was sent"),
        ("web", build_refusal("stale_target"), "target_ambiguous", "is ambiguous"),
    ] {
        let explanation = explain_run(&sandbox, &digest, surface, fields);
        assert_cause(&explanation, cause, expected_text);
        assert_eq!(explanation["evidence"]["screen_is_before_input"] == true, cause.starts_with("window_"));
    }
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn finds_dialog_greyed_label_and_closed_window_in_frames() {
    let build_form = |color: &str, cover: &str| {
        format!(
            "<section><p>Ledger entry<p>Account 4100<p>Amount payable<p>Cost centre\
             <div style='left: 20px; top: 330px; width: 160px; line-height: 40px; color: {color}'>Post</div>{cover}</section>"
        )
    };
    let dialog = "<div style='left: 200px; top: 90px; width: 360px; height: 190px'><h3>Period closed</h3>\
                  Choose a later date.<p><button style='font: inherit'>Cancel</button></div>";
    let frames = [build_form("#000", ""), build_form("#000", dialog), build_form("#aaa", ""), String::new()];
    let style = "<style>* {font-family: sans-serif} body {margin: 0; font-size: 20px} section {position: relative; \
                 height: 380px; padding: 10px} div {position: absolute; text-align: center; background: #eee; outline: 1px solid}</style>";
    let sandbox = Sandbox::with_ocr_models();
    let page = sandbox.write_file("frames.html", format!("<!doctype html>{style}{}", frames.concat()));
    let flags = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--window-size=640,1800",
        "--screenshot=frames.png",
    ];
    let mut browser = std::process::Command::new(find_browser_executable().unwrap());
    let profile_flag = format!("--user-data-dir={}", sandbox.get_path("profile").display());
    browser.args(flags).args([profile_flag, page]).current_dir(sandbox.get_path("")).output().unwrap();
    let image = decode_png(&std::fs::read(sandbox.get_path("frames.png")).unwrap()).unwrap();
    let crop_png = |region: [i64; 4]| encode_png(&crop_image(&image, region.into()).unwrap().0);
    for (name, index) in ["form", "dialog", "greyed", "empty"].into_iter().zip(0..) {
        sandbox.write_file(&format!("run/{name}.png"), crop_png([0, 400 * index, 640, 400]));
    }
    let digest = seal_bundle(&sandbox, &crop_png([20, 320, 160, 60]));
    let declined = format!("{REFUSAL} (native_action_failed): failed");
    for (before, after, error, cause, expected_text) in [
        ("form", "dialog", UNMET, "dialog_open", r#""Period closed" appeared, reading "Choose a later date.""#),
        ("dialog", "dialog", &declined, "dialog_open", "was already open"),
        ("greyed", "greyed", &declined, "target_disabled", "nothing was sent: the control is disabled"),
        ("greyed", "greyed", UNMET, "target_disabled", "greyed out"),
        ("form", "empty", UNMET, "window_closed", "the write may have landed"),
        ("form", "form", UNMET, "expected_text_missing", "is not on screen"),
    ] {
        let [before, after] = [before, after].map(|name| format!("{name}.png"));
        let fields =
            json!({"before_png": before, "after_png": after, "error": error, "delivery_attempted": error == UNMET});
        assert_cause(&explain_run(&sandbox, &digest, "windows", fields), cause, expected_text);
    }
}
