//! Stored runs: locks, formats, privacy.

use crate::support::{ProcessOutput, Sandbox, ScriptRunner, copy_directory, get_project_path};

#[test]
fn resumes_run_after_source_files_are_deleted() {
    let sandbox = Sandbox::from_fixed_intake();
    sandbox.open_program().run_script("step 9");
    ["program.yaml", "app.yaml"].iter().for_each(|file| std::fs::remove_file(sandbox.get_path(file)).unwrap());
    assert_eq!(
        sandbox.run_flowstep(&["resume", "last", "--json"]).parse_json()["records"].as_array().unwrap().len(),
        5
    );
}

#[test]
fn reports_locked_run_to_second_process() {
    let sandbox = Sandbox::from_sample("intake");
    let mut debugger = sandbox.open_program();
    debugger.run_script("step");
    for command in [&["why", "last"][..], &["runs", "remove", "last"]] {
        let output = sandbox.run_flowstep(command);
        assert!(output.exit_code == 2 && output.stderr.contains("another flowstep"), "{}", output.stderr);
    }
    assert!(sandbox.run_flowstep(&["runs"]).stdout.contains("unfinished at #1"));
}

#[test]
fn reports_corrupt_store_and_newer_format() {
    let sandbox = Sandbox::from_sample("intake");
    let run_id = sandbox.run_flowstep(&["run", ".", "--json"]).parse_json()["run"].as_str().unwrap().to_owned();
    sandbox.write_file(&format!("home/runs/{run_id}/store/db"), "");
    assert!(sandbox.run_flowstep(&["why", "last"]).stderr.contains("damaged"));
    sandbox.edit_file(&format!("home/runs/{run_id}/summary.json"), "\"format\":2", "\"format\":3");
    assert!(sandbox.run_flowstep(&["why", "last"]).stderr.contains("upgrade flowstep"));
}

#[test]
fn opens_and_resumes_format_1_run() {
    let sandbox = Sandbox::new();
    copy_directory(&get_project_path("tests/data/format-1"), &sandbox.get_path("home/runs/kept-run"));
    let mut debugger = sandbox.try_open_target("last", &[]).unwrap();
    insta::assert_snapshot!(
        debugger.record_transcript("where; goto second-row; forks 1; failure-back; forks 2; continue")
    );
    assert_eq!(debugger.list_field_values("note"), ["one", "two, changed", "three"]);
    assert!(debugger.run_script("forks 1; why")["summary"].as_str().unwrap().contains("0.75"));
}

#[test]
fn omits_secret_from_store_and_output_and_rebinds_it_on_resume() {
    const SECRET: &str = "qzx-71-wvk";
    let program = "
secret_params: [pin]
steps:
  - {action: type, anchor: Pin, param: pin, secret: true}
  - {action: click, anchor: Save, expect: [text 'Nothing like it']}
";
    let app = "{start: a, screens: {a: {text: ['Pin {Pin}'], targets: [Pin, Save]}}, rules: [{action: click, target: Save, insert: {pin: 'is {Pin}'}}]}";
    let sandbox = Sandbox::from_program_and_app(program, app);
    let run_with_secret = |arguments: &[&str]| {
        ProcessOutput::from(sandbox.build_process(arguments).env("OPENADAPT_FLOW_SECRET_PIN", SECRET).output().unwrap())
    };
    let output = run_with_secret(&[
        ".",
        "--param",
        &format!("pin={SECRET}"),
        "--json",
        "-x",
        "continue; why; where; eval text 'Pin'; report",
    ]);
    assert!(
        output.exit_code == 0
            && output.stdout.contains("is ***")
            && output.stdout.contains("Pin ***")
            && !output.stdout.contains(SECRET),
        "{}",
        output.stdout
    );
    assert!(run_with_secret(&["last", "-x", &format!("set pin2={SECRET}")]).stderr.contains("contains a secret"));
    assert_eq!(run_with_secret(&["decline", "last", "--note", SECRET]).exit_code, 0);
    let run_id = sandbox.get_data_directory().list_runs()[0].run.clone();
    for value in sled::open(sandbox.get_path(&format!("home/runs/{run_id}/store"))).unwrap().iter().values() {
        assert!(
            !String::from_utf8_lossy(&lz4_flex::block::decompress_size_prepended(&value.unwrap()).unwrap())
                .contains(SECRET)
        );
    }
    assert!(sandbox.run_flowstep(&["approve", "last"]).stderr.contains("export OPENADAPT_FLOW_SECRET_PIN"));
    sandbox.edit_file("program.yaml", "Nothing like it", &format!("Pin {}", &SECRET[..8]));
    assert_eq!(run_with_secret(&["resume", "last"]).exit_code, 0);
}

#[cfg(unix)]
#[test]
fn creates_private_run_directory_only_after_first_step() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = Sandbox::from_sample("intake");
    sandbox.open_program().run_script("why; where; break save");
    assert!(!sandbox.get_path("home").exists());
    sandbox.open_program().run_script("step");
    let run_directory = format!("home/runs/{}", sandbox.get_data_directory().list_runs()[0].run);
    assert_eq!(
        ["home", "home/runs", &run_directory].map(|directory| sandbox
            .get_path(directory)
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777),
        [0o700; 3]
    );
}
