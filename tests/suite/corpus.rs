//! Real bundles and run directories. They are not in the repository, so these tests are ignored by default.

use std::fs;
use std::path::PathBuf;

use flowstep::document::Severity;
use flowstep::program::LoadedProgram;
use flowstep::vision::{OcrEngine, decode_png};
use serde_json::Value;

use crate::support::{Sandbox, ScriptRunner, copy_directory, get_project_path};

pub fn get_corpus_directory() -> PathBuf {
    std::env::var_os("FLOWSTEP_CORPUS").map_or(get_project_path("../shared/corpus"), PathBuf::from)
}

pub fn read_corpus_index(section: &str) -> serde_json::Map<String, Value> {
    serde_json::from_slice::<Value>(&fs::read(get_corpus_directory().join("index.json")).unwrap()).unwrap()[section]
        .as_object()
        .unwrap()
        .clone()
}

fn assert_halt(name: &str, expected: &Value, explanation: &Value) {
    let kind_aliases = [
        ("guard_unmet", "guard"),
        ("dead_end_branch", "no_transition"),
        ("irreversible_weak_rung", "weak_rung"),
        ("effect_preflight", "store_unreachable"),
    ];
    let kind = expected["kind"].as_str().map(|kind| {
        kind_aliases
            .iter()
            .find(|(corpus_kind, _)| *corpus_kind == kind)
            .map_or(kind, |(_, flowstep_kind)| flowstep_kind)
    });
    assert_eq!(
        (explanation["halt_kind"].as_str(), &explanation["halted_at"]),
        (kind.filter(|_| expected["success"] == false), &expected["halted_at"]),
        "{name}"
    );
}

#[test]
#[ignore = "needs the corpus"]
fn reports_errors_only_for_bundles_that_openadapt_rejects() {
    for (name, metadata) in read_corpus_index("bundles") {
        let loaded = LoadedProgram::load_path(&get_corpus_directory().join("bundles").join(&name)).unwrap();
        assert_eq!(
            !loaded.problems.has_severity(Severity::NonFatalError),
            metadata["loads_in_2_4_0"] == true,
            "{name}: {:?}",
            loaded.problems
        );
        loaded.into_program().unwrap();
    }
}

#[test]
#[ignore = "needs the corpus and the OCR models"]
fn opens_every_run_at_expected_halt_with_and_without_bundle() {
    for (name, run) in read_corpus_index("runs") {
        let sandbox = Sandbox::with_shared_ocr_cache();
        let run_directory = get_corpus_directory().join("runs").join(&name);
        sandbox.write_file("a/b/run/report.json", fs::read(run_directory.join("report.json")).unwrap());
        let [with_bundle, without_bundle] = [run_directory.to_str().unwrap(), "a/b/run"].map(|target| {
            let mut debugger = sandbox.try_open_target(target, &[]).unwrap();
            assert_eq!(debugger.get_setup().is_program_inferred(), target == "a/b/run", "{name}");
            assert_halt(&name, &run["truth"], &debugger.run_script("why"));
            let mut positions = Vec::new();
            for moment in 0..=debugger.get_run().get_head_id() {
                debugger.run_script(&format!("goto {moment}; why"));
                positions.push(debugger.build_view().unwrap().position);
            }
            (debugger.run_script("report")["steps"].clone(), positions)
        });
        assert_eq!(with_bundle.0.as_array().unwrap().len(), run["truth"]["steps"], "{name}");
        assert_eq!(with_bundle, without_bundle, "{name}");
    }
}

#[test]
#[ignore = "needs the corpus and the OCR models"]
fn reproduces_recorded_run_with_unchanged_program() {
    let mut reproduced_count = 0;
    for (name, _) in read_corpus_index("runs").into_iter().rev() {
        let sandbox = Sandbox::with_shared_ocr_cache();
        let mut debugger = sandbox
            .try_open_target(get_corpus_directory().join("runs").join(&name).to_str().unwrap(), &["--allow-hazard=all"])
            .unwrap();
        let recorded = debugger.run_script("report");
        let replayed = debugger.run_script("rewind 0; continue; report");
        if replayed["outcome"] != "unfinished" {
            ["outcome", "halt_kind", "visited", "steps"]
                .iter()
                .for_each(|key| assert_eq!(replayed[key], recorded[key], "{key} of {name}"));
            reproduced_count += 1;
        }
    }
    assert!(reproduced_count >= 28, "{reproduced_count}");
}

#[test]
#[ignore = "needs the corpus"]
fn loads_rows_of_durable_run_without_report() {
    let sandbox = Sandbox::new();
    copy_directory(
        &get_corpus_directory().join("runs/note-loop-repeated-row/checkpoints"),
        &sandbox.get_path("runs/cut/checkpoints"),
    );
    copy_directory(&get_corpus_directory().join("bundles/note-loop"), &sandbox.get_path("bundles/loop"));
    let mut debugger = sandbox.try_open_target("runs/cut", &[]).unwrap();
    assert_eq!(debugger.record_transcript("where"), "where: 1#19 row 4 s::step_009 -> s::step_010\n");
    assert_eq!(debugger.run_script("where")["params"]["note"], "Call about lab results");
}

#[test]
#[ignore = "needs the corpus"]
fn explains_text_absent_guard_on_open() {
    let mut debugger = Sandbox::new()
        .try_open_target(get_corpus_directory().join("runs/note-guard-absent").to_str().unwrap(), &[])
        .unwrap();
    let guards: String = debugger.build_view().unwrap().guard_lines.iter().map(|line| format!("{line}\n")).collect();
    assert!(
        guards
            .contains("✗ text_absent \"Encounter saved\"   ◀ decides\n│   loosely matches \"Encounters\" 0.80 ≥ 0.80"),
        "{guards}"
    );
}

#[test]
#[ignore = "needs the corpus"]
fn evaluates_anchor_name_with_recorded_anchor() {
    let sandbox = Sandbox::new();
    let mut debugger =
        sandbox.try_open_target(get_corpus_directory().join("runs/triage-ok").to_str().unwrap(), &[]).unwrap();
    assert_eq!(debugger.run_script("goto 5; eval anchor 'Open'")["truth"], "true");
}

#[test]
#[ignore = "needs the corpus and the OCR models"]
fn navigates_to_hazards_detected_only_in_frames() {
    let sandbox = Sandbox::with_shared_ocr_cache();
    let mut debugger = sandbox
        .try_open_target(get_corpus_directory().join("runs/note-guard-near-miss").to_str().unwrap(), &[])
        .unwrap();
    let moment_ids = ["filter hazards; back", "filter; goto 0; failure", "failure"].map(|script| {
        debugger.run_script(script);
        debugger.get_position().unwrap().moment
    });
    assert_eq!(moment_ids, [3, 2, 3]);
}

#[test]
#[ignore = "needs the corpus and the OCR models"]
fn reads_consecutive_frames_like_cold_frames() {
    let sandbox = Sandbox::with_ocr_models();
    let load_engine = || OcrEngine::load_models(&sandbox.get_path("home/models")).unwrap();
    let run_name = read_corpus_index("runs").keys().next().unwrap().clone();
    let pattern = get_corpus_directory().join("runs").join(run_name).join("steps/*_after.png");
    let paths: Vec<_> = glob::glob(pattern.to_str().unwrap()).unwrap().flatten().take(4).collect();
    assert!(paths.len() > 1, "{pattern:?} matches too few frames");
    let warm_engine = load_engine();
    for path in paths {
        let frame = decode_png(&fs::read(&path).unwrap()).unwrap();
        let page = warm_engine.read_frame(&frame).unwrap();
        assert!(!page.lines.is_empty() && page == load_engine().read_frame(&frame).unwrap(), "{path:?}");
    }
}
