//! Sealing programs, and exporting runs.

use serde_json::{Value, json};

use crate::corpus::get_corpus_directory;
use crate::demo_app::{DemoApp, assert_openadapt_loads, format_corpus_path};
use crate::support::{Sandbox, ScriptRunner, copy_directory};

#[test]
fn preserves_unknown_fields_and_drops_stale_certification_on_seal() {
    let sandbox = Sandbox::from_fixed_intake();
    assert_eq!(sandbox.run_flowstep(&["seal", "."]).exit_code, 2);
    assert_eq!(sandbox.run_flowstep(&["seal", ".", "--out", "bundle"]).exit_code, 0);
    let mut workflow: Value = serde_json::from_str(&sandbox.read_file("bundle/workflow.json")).unwrap();
    workflow["vendor_notes"] = json!([1]);
    workflow["manifest"]["provenance"] = json!({"certified": true, "by": "x"});
    sandbox.write_file("bundle/workflow.json", workflow.to_string());
    assert_eq!(sandbox.run_flowstep(&["seal", "bundle", "--json"]).parse_json()["changed"], false);
    assert_eq!(sandbox.read_file("bundle/workflow.json"), workflow.to_string());

    sandbox.edit_file("bundle/workflow.json", "Locked", "Closed");
    assert_eq!(sandbox.run_flowstep(&["check", "bundle"]).exit_code, 1);
    let result = sandbox.run_flowstep(&["seal", "bundle", "--json"]).parse_json();
    assert_eq!(
        [&result["certification_dropped"], &result["voided"][0]["kind"]],
        [&json!(true), &json!("certification")]
    );
    let sealed: Value = serde_json::from_str(&sandbox.read_file("bundle/workflow.json")).unwrap();
    let provenance = &sealed["manifest"]["provenance"];
    assert_eq!(
        [&sealed["vendor_notes"], &provenance["certified"], &provenance["by"]],
        [&json!([1]), &json!(false), &json!("x")]
    );
    assert_eq!(
        sandbox.run_flowstep(&["run", "bundle", "--app", "app.yaml"]).exit_code
            + sandbox.run_flowstep(&["check", "bundle"]).exit_code,
        0
    );

    sandbox.write_file("bundle/workflow.json.enc", "");
    assert!(
        ["bundle", "bundle/workflow.json"]
            .iter()
            .all(|name| sandbox.run_flowstep(&["seal", name]).stderr.contains("cannot decrypt"))
    );
}

#[test]
#[ignore = "needs openadapt-flow"]
fn seals_every_sample_into_bundle_that_openadapt_loads() {
    for sample in flowstep::debugger::samples::SAMPLES.iter() {
        let sandbox = Sandbox::from_sample(sample.name);
        assert_eq!(sandbox.run_flowstep(&["seal", ".", "--out", "bundle"]).exit_code, 0);
        assert_openadapt_loads(&sandbox.get_path("bundle"));
    }
}

#[test]
#[ignore = "needs the corpus, openadapt-flow, Chromium and the OCR models"]
fn fixes_confirms_resumes_and_seals_halted_run() {
    let app = DemoApp::start_server();
    let sandbox = Sandbox::with_ocr_models();
    copy_directory(&get_corpus_directory().join("bundles/note-guard-typo"), &sandbox.get_path("bundle"));
    let run_debug_script = |script| {
        app.run_flowstep(
            &sandbox,
            "?fault=ok#tasks",
            &["debug", &format_corpus_path("runs/note-guard-typo"), "--bundle", "bundle", "-x", script],
        )
    };
    assert!(run_debug_script("fix; redo; undo").stderr.contains("needs confirmation"));
    sandbox.edit_file("bundle/workflow.json", "\"Note\",\n          \"param\"", "\"Ntoe\",\n          \"param\"");
    assert_eq!((run_debug_script("fix; confirm; redo; seal").exit_code, app.fetch_notes().len()), (0, 1));
    assert_openadapt_loads(&sandbox.get_path("bundle"));
}

#[test]
fn resumes_export_with_all_forks_in_other_data_directory() {
    let source = Sandbox::from_sample("intake");
    let destination = Sandbox::new();
    source.open_program().run_script("continue; rewind 4; step");
    let export_path = destination.get_path("run.flowstep").display().to_string();
    assert_eq!(source.run_flowstep(&["runs", "export", "last", &export_path]).exit_code, 0);
    drop(source);
    let run_id = destination.run_flowstep(&["runs", "import", &export_path, "--json"]).parse_json()["run"].take();
    assert_eq!(destination.run_flowstep(&["runs", "import", &export_path, "--json"]).parse_json()["run"], run_id);
    let mut debugger = destination.try_open_target("run.flowstep", &[]).unwrap();
    assert_eq!(debugger.run_script("forks 1; fix; redo")["stopped"], "end");
    assert_eq!(debugger.list_field_values("chart").len(), 5);
}

#[test]
fn omits_values_from_no_values_export() {
    let sandbox = Sandbox::from_sample("intake");
    sandbox.write_file("rows.csv", "chart,note,urgent\nQ-777,Whisper,no\nQ-778,Murmur,yes\n");
    sandbox
        .try_open_target("program.yaml", &["--worklist", &sandbox.get_path("rows.csv").display().to_string()])
        .unwrap()
        .run_script("step 3; set note=Hushed; checkpoint here; continue");
    let export_and_search = |flags: &[&str]| {
        // There is no export before the first call.
        let _ = std::fs::remove_file(sandbox.get_path("run.zip"));
        assert_eq!(sandbox.run_flowstep(&[&["runs", "export", "last", "run.zip"], flags].concat()).exit_code, 0);
        let mut zip = zip::ZipArchive::new(std::fs::File::open(sandbox.get_path("run.zip")).unwrap()).unwrap();
        let mut content = Vec::new();
        (0..zip.len()).for_each(|index| drop(std::io::copy(&mut zip.by_index(index).unwrap(), &mut content)));
        let sandbox_directory = sandbox.get_path("").display().to_string();
        ["Q-77", "Murmur", "Hushed", "Recheck", &sandbox_directory]
            .map(|text| String::from_utf8_lossy(&content).contains(text))
    };
    assert_eq!(
        [export_and_search(&[]), export_and_search(&["--no-values"])],
        [[true, true, true, true, false], [false; 5]]
    );
    assert_eq!(
        sandbox.run_flowstep(&["why", "run.zip", "--json"]).parse_json()["halted_at"],
        json!({"step": "flag", "state": "flag", "row_index": 1})
    );
    assert!(sandbox.run_flowstep(&["resume", "run.zip"]).stderr.contains("without its values"));
}

#[test]
fn rejects_corrupt_or_malicious_export_and_writes_no_file() {
    let sandbox = Sandbox::from_sample("intake");
    let destination = Sandbox::new();
    sandbox.run_flowstep(&["run", "."]);
    sandbox.run_flowstep(&["runs", "export", "last", "run.zip"]);
    let intact_archive = std::fs::read(sandbox.get_path("run.zip")).unwrap();
    let append_entry = |name: &str| {
        let mut zip = zip::ZipWriter::new_append(std::io::Cursor::new(intact_archive.clone())).unwrap();
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.finish().unwrap().into_inner()
    };
    let mut corrupt_archive = intact_archive.clone();
    let data_start =
        zip::ZipArchive::new(std::io::Cursor::new(&intact_archive)).unwrap().by_index(1).unwrap().data_start();
    corrupt_archive[data_start.unwrap() as usize + 8] ^= 0xff;
    for bytes in [
        intact_archive[..intact_archive.len() / 2].to_vec(),
        corrupt_archive,
        append_entry("bundle/../../../out"),
        append_entry("/out"),
        append_entry("summary.json"),
    ] {
        destination.write_file("bad.zip", bytes);
        let output = destination.run_flowstep(&["runs", "import", "bad.zip"]);
        assert!(output.exit_code == 2 && output.stderr.contains("cannot import"), "{}", output.stderr);
        assert_eq!(
            walkdir::WalkDir::new(destination.get_path(""))
                .into_iter()
                .flatten()
                .filter(|entry| entry.path().is_file())
                .count(),
            1
        );
    }
}

#[test]
fn adds_default_region_to_label_anchor_on_seal() {
    let sandbox = Sandbox::new();
    sandbox.write_file("program.yaml", "steps: [{action: click, anchor: Save}]");
    assert_eq!(sandbox.run_flowstep(&["seal", ".", "--out", "bundle"]).exit_code, 0);
    let sealed: serde_json::Value = serde_json::from_str(&sandbox.read_file("bundle/workflow.json")).unwrap();
    assert_eq!(sealed["steps"][0]["anchor"]["region"], serde_json::json!([0, 0, 160, 64]));
}

#[test]
fn removes_byte_order_mark_on_seal() {
    let sandbox = Sandbox::from_sample("refunds");
    sandbox.run_flowstep(&["seal", ".", "--out", "bundle"]);
    let sealed = sandbox.read_file("bundle/workflow.json");
    sandbox.write_file("bundle/workflow.json", format!("\u{feff}{sealed}"));
    assert_eq!(
        (sandbox.run_flowstep(&["seal", "bundle"]).exit_code, sandbox.read_file("bundle/workflow.json")),
        (0, sealed)
    );
}
