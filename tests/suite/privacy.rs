//! Secrets in encoded forms, and the data that remains in exports and after interrupted removals.

use std::io::Read;

use flowstep::engine::Secrets;
use serde_json::json;

use crate::api::build_api_sandbox;
use crate::mock_server::{MockServer, handle_default_request};
use crate::support::Sandbox;

#[test]
fn masks_secret_in_every_encoding() {
    let secrets = Secrets::new([("pin".into(), "Tr0ub4 dör&3/\"".into())]);
    let encodings = [
        "Tr0ub4 dör&3/\"",
        "Tr0ub4%20d%C3%B6r%263%2F%22",
        "Tr0ub4+d%c3%b6r%263/%22",
        "Tr0ub4%2520d%25C3%25B6r%25263%252F%2522",
        r#"Tr0ub4 d\u00f6r\u00263\/\""#,
        "Tr0ub4 d&ouml;r&amp;3&#x2F;&#34;",
        "VHIwdWI0IGTDtnImMy8i",
    ];
    for encoding in encodings {
        assert_eq!(&*secrets.mask_text(&format!("a={encoding};").into()), "a=***;");
    }
    // The base64 of "u:" and of "user:" with the secret, as in HTTP basic authentication.
    for (encoding, expected) in
        [("dTpUcjB1YjQgZMO2ciYzLyI=", "dTp***I="), ("dXNlcjpUcjB1YjQgZMO2ciYzLyI=", "dXNlcjp***I=")]
    {
        assert_eq!(&*secrets.mask_text(&encoding.into()), expected);
    }
    assert_eq!(&*secrets.mask_text(&"Tr0ub4 door".into()), "Tr0ub4 door");
}

#[test]
fn exports_only_records_that_run_affected() {
    let server = MockServer::from_handler(|request, notes| {
        if !request.body.contains("B-221") {
            return None;
        }
        notes.lock().unwrap().push(json!({"id": 2, "chart": "Y-2", "note": "Concurrent diagnosis"}));
        Some(handle_default_request(request, notes))
    });
    server.notes.lock().unwrap().push(json!({"id": 1, "chart": "X-1", "note": "Unrelated diagnosis"}));
    let sandbox = build_api_sandbox();
    assert_eq!(
        sandbox.run_flowstep(&["run", "program.yaml", "--config", &server.write_deployment(&sandbox)]).exit_code,
        0
    );
    sandbox.run_flowstep(&["runs", "export", "last", "run.flowstep"]);
    let mut archive = zip::ZipArchive::new(std::fs::File::open(sandbox.get_path("run.flowstep")).unwrap()).unwrap();
    let mut content = Vec::new();
    for index in 0..archive.len() {
        archive.by_index(index).unwrap().read_to_end(&mut content).unwrap();
    }
    assert!(!String::from_utf8_lossy(&content).contains("diagnosis"));
    let get_evidence =
        |run: &str| sandbox.run_flowstep(&["why", run, "--at", "4", "--json"]).parse_json()["evidence"].take();
    assert_eq!(get_evidence("last"), get_evidence("run.flowstep"));
}

#[test]
fn lists_and_prunes_partly_deleted_runs() {
    for deleted_file in ["summary.json", "store/db"] {
        let sandbox = Sandbox::from_sample("intake");
        let run_id = sandbox.run_flowstep(&["run", ".", "--json"]).parse_json()["run"].as_str().unwrap().to_owned();
        std::fs::remove_file(sandbox.get_path(&format!("home/runs/{run_id}/{deleted_file}"))).unwrap();
        assert!(sandbox.run_flowstep(&["runs"]).stdout.contains(&run_id));
        assert_eq!(
            sandbox.run_flowstep(&["runs", "prune", "--older-than", "0", "--json"]).parse_json()["removed"],
            json!([run_id])
        );
        assert_eq!(std::fs::read_dir(sandbox.get_path("home/runs")).unwrap().count(), 0);
    }
}

#[cfg(unix)]
#[test]
fn explains_run_on_read_only_disk() {
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::CommandExt;

    const NOBODY_ID: u32 = 65534;
    let sandbox = Sandbox::from_sample("intake");
    sandbox.run_flowstep(&["run", "."]);
    let binary = sandbox.write_file("flowstep", std::fs::read(crate::support::BINARY).unwrap());
    let set_mode = |mode: u32| {
        for entry in walkdir::WalkDir::new(sandbox.get_path("")).into_iter().flatten() {
            std::fs::set_permissions(entry.path(), PermissionsExt::from_mode(mode)).unwrap();
        }
    };
    let run_read_only = |arguments: &[&str]| {
        let mut process = std::process::Command::new(&binary);
        process.args(arguments).env("FLOWSTEP_HOME", sandbox.get_path("home")).current_dir(sandbox.get_path(""));
        // Root bypasses file permissions.
        if rustix::process::geteuid().is_root() {
            process.uid(NOBODY_ID).gid(NOBODY_ID);
        }
        crate::support::ProcessOutput::from(crate::support::wait_until(|| process.output().ok()))
    };
    set_mode(0o555);
    let explained = run_read_only(&["why", "last"]);
    let resumed = run_read_only(&["resume", "last"]);
    set_mode(0o755);
    assert!(explained.exit_code == 0 && explained.stdout.contains("Flga"), "{}", explained.stderr);
    assert!(resumed.exit_code == 2 && resumed.stderr.contains("permissions"), "{}", resumed.stderr);
}
