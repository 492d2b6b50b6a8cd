//! OpenAdapt's bundles and run directories, executed live on its demo app.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::corpus::get_corpus_directory;
use crate::support::{Sandbox, copy_directory};

/// OpenAdapt's demo server. It runs on the `python3` in `PATH`, which must have openadapt-flow installed.
pub struct DemoApp {
    server: Child,
    pub url: String,
}

impl DemoApp {
    pub fn start_server() -> Self {
        let python_script = "import threading; from openadapt_flow.mockmed.fault_server import serve; print(serve(0)[0], flush=True); threading.Event().wait()";
        let mut server = Command::new("python3")
            .args(["-c", python_script])
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let url = BufReader::new(server.stdout.take().unwrap())
            .lines()
            .next()
            .expect("openadapt-flow is not installed")
            .unwrap();
        Self { server, url }
    }

    /// Runs flowstep with `arguments` on the page at `entry_path`, with the app as the record store.
    pub fn run_flowstep(
        &self,
        sandbox: &Sandbox,
        entry_path: &str,
        arguments: &[&str],
    ) -> crate::support::ProcessOutput {
        let live_flags = [
            "--url",
            &format!("{}{entry_path}", self.url),
            "--effects-kind",
            "rest",
            "--effects-base-url",
            &self.url,
            "--json",
        ];
        sandbox.run_flowstep(&[arguments, &live_flags].concat())
    }

    pub fn fetch_notes(&self) -> Vec<Value> {
        let database: Value =
            serde_json::from_reader(ureq::get(format!("{}api/db", self.url)).call().unwrap().into_body().into_reader())
                .unwrap();
        database["records"].as_array().unwrap().iter().map(|record| record["note"].clone()).collect()
    }
}

impl Drop for DemoApp {
    fn drop(&mut self) {
        self.server.kill().unwrap();
        self.server.wait().unwrap();
    }
}

pub fn format_corpus_path(relative_path: &str) -> String {
    get_corpus_directory().join(relative_path).display().to_string()
}

/// Asserts that OpenAdapt's loader accepts `bundle`, including its seal.
pub fn assert_openadapt_loads(bundle: &std::path::Path) {
    let python_script =
        "import sys; from openadapt_flow.ir import Workflow; assert Workflow.load(sys.argv[1]).manifest.content_digest";
    let output = Command::new("python3").args(["-c", python_script]).arg(bundle).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs the corpus, openadapt-flow, Chromium and the OCR models"]
fn matches_openadapt_outcome_for_drifts_and_faults() {
    let app = DemoApp::start_server();
    let sandbox = Sandbox::with_ocr_models();
    let cases = [
        ("triage", "", Value::Null),
        ("triage", "?drift=missing", json!("identity")),
        ("triage", "?drift=ambiguous", json!("target_ambiguous")),
        ("note-interstitial", "?drift=notice#tasks", Value::Null),
        ("note-guard-near-miss", "#tasks", json!("hazard")),
    ];
    for (bundle, entry_path, expected_halt_kind) in cases {
        let report = app
            .run_flowstep(&sandbox, entry_path, &["run", &format_corpus_path(&format!("bundles/{bundle}"))])
            .parse_json();
        assert_eq!(
            (&report["halt_kind"], report["outcome"] == "success"),
            (&expected_halt_kind, expected_halt_kind.is_null()),
            "{bundle} {entry_path}: {report}"
        );
    }
}

#[test]
#[ignore = "needs the corpus, openadapt-flow, Chromium and the OCR models"]
fn saves_healed_bundle_that_openadapt_loads_and_needs_no_further_heal() {
    let app = DemoApp::start_server();
    let sandbox = Sandbox::with_ocr_models();
    let run_and_save_healed = |bundle: &str, output_directory: &str| {
        app.run_flowstep(
            &sandbox,
            "?drift=theme#tasks",
            &["run", bundle, "--via", "visual", "--save-healed-to", output_directory],
        )
    };
    let first_output = run_and_save_healed(&format_corpus_path("bundles/note-guard-unsealed"), "once");
    assert!(
        first_output.exit_code == 0 && !first_output.stderr.contains(" 0 anchors"),
        "{}{}",
        first_output.stdout,
        first_output.stderr
    );
    assert_openadapt_loads(&sandbox.get_path("once"));
    assert!(run_and_save_healed("once", "twice").stderr.contains(" 0 anchors"));
    assert_eq!(run_and_save_healed("once", "twice").exit_code, 2);
}

#[test]
#[ignore = "needs the corpus, openadapt-flow, Chromium and the OCR models"]
fn resumes_run_directory_live_without_resending_writes() {
    let app = DemoApp::start_server();
    let sandbox = Sandbox::with_ocr_models();
    let entry_path = "?fault=ok#patient/p1";
    let bundle = format_corpus_path("bundles/note-loop");
    let run_directory = sandbox.get_path("run").display().to_string();
    copy_directory(&get_corpus_directory().join("runs/note-loop-ok"), run_directory.as_ref());
    assert_eq!(app.run_flowstep(&sandbox, entry_path, &["run", &bundle]).exit_code, 0);
    let stored_notes = app.fetch_notes();
    let resume_live = || {
        app.run_flowstep(
            &sandbox,
            entry_path,
            &["debug", &run_directory, "--bundle", &bundle, "-x", "rewind 8; continue"],
        )
    };
    let output = resume_live();
    assert!(
        output.exit_code == 0
            && output.stdout.contains(r#""writes_ahead":[2,3]"#)
            && output.stdout.contains(r#""stopped":"end""#),
        "{}{}",
        output.stdout,
        output.stderr
    );
    assert_eq!(app.fetch_notes(), stored_notes);
    assert_eq!((resume_live().exit_code, app.fetch_notes()), (0, stored_notes));
}
