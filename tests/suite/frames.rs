//! Runs that have frames: OCR, the HTML report, and agreement with OpenAdapt's reports.

use std::fs;

use flowstep::analysis::MomentContext;
use flowstep::engine::{CheckId, Evaluation, Fact, Rung, Truth};
use serde_json::json;

use crate::corpus::{get_corpus_directory, read_corpus_index};
use crate::support::{Sandbox, ScriptRunner, get_project_path};

/// Writes `runs/one`, a run that halted at a guard on `guard_text`. Its frame is the README's screenshot.
pub fn write_run_with_frame(sandbox: Sandbox, guard_text: &str) -> Sandbox {
    let error = format!(
        "Guard precondition for step 'save' (save) is unmet on the current screen (text_present('{guard_text}')) — refusing to act; run aborted"
    );
    let result = json!({"step_id": "save", "intent": "save", "ok": false, "error": error, "before_png": "steps/a.png"});
    sandbox.write_file("runs/one/report.json", json!({"workflow_name": "memo", "results": [result]}).to_string());
    sandbox.write_file("runs/one/steps/a.png", fs::read(get_project_path("docs/screenshot.png")).unwrap());
    sandbox
}

#[test]
fn prints_install_hint_when_ocr_models_are_missing() {
    let sandbox = write_run_with_frame(Sandbox::new(), "Memo");
    let run_with_empty_path = |arguments| {
        crate::support::ProcessOutput::from(sandbox.build_process(arguments).env("PATH", "").output().unwrap())
    };
    let why_output = run_with_empty_path(&["why", "runs/one"]);
    let models_output = run_with_empty_path(&["models", "--json"]);
    assert!(
        why_output.exit_code == 0 && why_output.stdout.contains("`flowstep models install`"),
        "{}",
        why_output.stdout
    );
    assert_eq!((models_output.exit_code, &models_output.parse_json()["installed"]), (1, &json!(false)));
}

#[test]
fn rejects_wheel_with_different_models() {
    let sandbox = Sandbox::new();
    let mut wheel = zip::ZipWriter::new(fs::File::create(sandbox.get_path("a.whl")).unwrap());
    wheel
        .start_file("rapidocr_onnxruntime/models/ch_PP-OCRv4_det_infer.onnx", zip::write::SimpleFileOptions::default())
        .unwrap();
    wheel.finish().unwrap();
    let output = sandbox.run_flowstep(&["models", "install", "--from", "a.whl"]);
    assert!(
        output.exit_code == 2 && output.stderr.contains("is not the model that OpenAdapt uses"),
        "{}",
        output.stderr
    );
    assert_eq!(fs::read_dir(sandbox.get_path("home/models")).unwrap().count(), 0);
}

#[test]
fn embeds_frames_and_escapes_text_in_html_report() {
    let sandbox = write_run_with_frame(Sandbox::new(), "<script>x</script>");
    assert_eq!(sandbox.run_flowstep(&["why", "runs/one", "--html", "why.html"]).exit_code, 0);
    let html = fs::read_to_string(sandbox.get_path("why.html")).unwrap();
    assert!(
        html.contains("src=\"data:image/png;base64,iVBOR")
            && html.contains("&lt;script&gt;")
            && !html.contains("<script")
    );
    assert_eq!(sandbox.run_flowstep(&["why", "runs/one", "--html", "runs/one/report.json"]).exit_code, 2);
    assert!(sandbox.get_data_directory().list_runs().is_empty());
}

#[test]
#[ignore = "needs the OCR models"]
fn evaluates_text_from_ocr_cache_without_models() {
    let sandbox = write_run_with_frame(Sandbox::with_ocr_models(), "Memo");
    let evaluate_predicates = || {
        ["text \"parameters\"", "text \"Insurance verified\""].map(|predicate| {
            sandbox.try_open_target("runs/one", &[]).unwrap().run_script(&format!("eval {predicate}"))["truth"].clone()
        })
    };
    assert_eq!(evaluate_predicates(), ["true", "false"]);
    fs::remove_dir_all(sandbox.get_path("home/models")).unwrap();
    assert_eq!(evaluate_predicates(), ["true", "false"]);
}

/// Prints its counts under `--nocapture`.
#[test]
#[ignore = "needs the corpus and the OCR models"]
fn reproduces_reported_verdicts_and_rungs_from_frames() {
    let sandbox = Sandbox::with_shared_ocr_cache();
    let mut verdict_count = 0;
    let mut rung_count = 0;
    let mut differences = Vec::new();
    for (name, _) in read_corpus_index("runs") {
        let debugger =
            sandbox.try_open_target(get_corpus_directory().join("runs").join(&name).to_str().unwrap(), &[]).unwrap();
        for moment_id in 1..=debugger.get_run().get_head_id() {
            let context = MomentContext::from_run(debugger.get_run(), moment_id).unwrap();
            let resolved = context.get_moment().facts.iter().find_map(|fact| match fact {
                Fact::Resolved { rung, point, .. } if *rung != Rung::Structural => {
                    Some((rung.clone(), point.map(i64::from)))
                }
                _ => None,
            });
            for judgement in context.get_moment().iter_check_results() {
                let Some(check) = context.resolve_check(&context.setup, judgement.check_id) else { continue };
                let matches_report = match (judgement.check_id, &resolved) {
                    // The interstitial was dismissed before the step's first frame was saved.
                    (CheckId::Detect(_) | CheckId::Dismiss(_), _) => continue,
                    (CheckId::Target, None) if judgement.truth == Truth::True => continue,
                    (CheckId::Target, resolved) => {
                        let Evaluation::Visual(Ok(visual_match)) = context.evaluate_check(&context.setup, &check)
                        else {
                            continue;
                        };
                        rung_count += 1;
                        let is_near = |(a, b)| flowstep::base::compute_distance(a, b) <= 4.0;
                        visual_match.rung.as_ref() == resolved.as_ref().map(|(rung, _)| rung)
                            && visual_match.point.zip(resolved.as_ref().map(|(_, point)| *point)).is_none_or(is_near)
                    }
                    _ => match context.evaluate_check(&context.setup, &check).get_truth() {
                        None | Some(Truth::Unknown) => continue,
                        Some(truth) => {
                            verdict_count += 1;
                            truth == judgement.truth
                        }
                    },
                };
                if !matches_report {
                    differences.push(format!("{name} #{moment_id} {:?}", judgement.check_id));
                }
            }
        }
    }
    println!("{verdict_count} verdicts, {rung_count} rungs");
    assert_eq!(differences, [""; 0]);
    assert!(verdict_count > 300 && rung_count > 30);
}

#[test]
#[ignore = "needs the corpus and the OCR models"]
fn stops_cursor_at_hazard_detected_in_frames() {
    let sandbox = Sandbox::with_shared_ocr_cache();
    let mut debugger = sandbox
        .try_open_target(get_corpus_directory().join("runs/note-guard-near-miss").to_str().unwrap(), &[])
        .unwrap();
    debugger.set_attended();
    debugger.run_script("goto start; failure");
    let hazard_moment_id = debugger.get_position().unwrap().moment;
    assert!(debugger.run_script("goto start; continue")["message"].as_str().unwrap().contains("loose_match"));
    assert_eq!(debugger.get_position().unwrap().moment, hazard_moment_id);
}
