//! Encrypted bundles and runs: reading them, their errors, and that nothing from them is written unencrypted.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use flowstep::base::encryption::KeyProvider;
use flowstep::base::{FileSource, Result};
use serde_json::{Value, json};

use crate::api::{build_api_sandbox, start_faulty_server};
use crate::mock_server::{FRONT_DESK_ROWS, MockServer, build_front_desk_sandbox, handle_default_request};
use crate::support::{ProcessOutput, Sandbox, copy_directory, get_project_path};

const KEY_VARIABLE: &str = "OPENADAPT_BUNDLE_KEY";
const PASSPHRASE: &str = "test-passphrase";

fn build_fixture_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    copy_directory(&get_project_path("tests/data/encrypted"), &sandbox.get_path(""));
    sandbox
}

fn run_with_passphrase(sandbox: &Sandbox, passphrase: &str, arguments: &[&str]) -> ProcessOutput {
    sandbox.build_process(arguments).env(KEY_VARIABLE, passphrase).output().unwrap().into()
}

#[track_caller]
fn run_with_key(sandbox: &Sandbox, arguments: &[&str], expected_exit_code: i32) -> ProcessOutput {
    let output = run_with_passphrase(sandbox, PASSPHRASE, arguments);
    assert_eq!(output.exit_code, expected_exit_code, "{arguments:?}: {}{}", output.stdout, output.stderr);
    output
}

fn read_tree(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = walkdir::WalkDir::new(directory).into_iter().filter_entry(|entry| entry.file_name() != "models");
    entries.flatten().filter_map(|entry| Some((entry.path().to_owned(), fs::read(entry.path()).ok()?))).collect()
}

/// Asserts that no file in `directory` is an image or contains any of `texts`, and that each archive and store is encrypted.
#[track_caller]
fn assert_no_plaintext(directory: &Path, texts: &[&str]) {
    for (path, bytes) in read_tree(directory) {
        if let Ok((archive, _)) = FileSource::open_archive(&path) {
            assert!(archive.is_encrypted(), "{}", path.display());
        }
        if path.ends_with("store/db") {
            let copy = Sandbox::new();
            copy_directory(path.parent().unwrap(), &copy.get_path("store"));
            let values = sled::open(copy.get_path("store")).unwrap().iter().values().collect::<Vec<_>>();
            assert!(values.iter().all(|value| value.as_ref().unwrap().starts_with(b"OAFLOW")), "{}", path.display());
        }
        let text = String::from_utf8_lossy(&bytes).to_lowercase();
        let leak =
            texts.iter().chain(&[PASSPHRASE, "png\r\n"]).find(|expected| text.contains(&expected.to_lowercase()));
        assert_eq!(leak, None, "{}", path.display());
    }
}

/// Seals the sandbox's `program.yaml` as the plain bundle `plain`, and encrypts that as `bundle` with a cheap key.
fn encrypt_program(sandbox: &Sandbox) -> Result<()> {
    assert_eq!(sandbox.run_flowstep(&["seal", "program.yaml", "--out", "plain"]).exit_code, 0);
    let derivation = serde_json::from_value(json!({"kdf_n": 16, "salt": "c2FsdA=="})).unwrap();
    let key = KeyProvider::new(Some(PASSPHRASE.to_owned())).derive_key(&derivation).unwrap();
    let plain = FileSource::from_directory(&sandbox.get_path("plain"));
    let files = plain.list_files("").into_iter().map(|name| (name.clone(), plain.read_file(&name).unwrap()));
    FileSource::create_bundle(&sandbox.get_path("bundle"), files, Some(&key))
}

#[test]
fn explains_encrypted_run_with_its_bundle() {
    let sandbox = build_fixture_sandbox();
    let explanation = run_with_key(&sandbox, &["why", "runs/halted", "--json"], 0).parse_json();
    assert_eq!((&explanation["cause"], &explanation["profile"]), (&json!("guard_false"), &json!("regulated")));
    assert!(explanation["summary"].as_str().unwrap().contains("\"Wrafarin\""), "{explanation}");
    assert!(!explanation["remarks"].to_string().contains("bundle"), "{explanation}");
}

#[test]
fn finds_bundle_of_killed_run_by_digest_of_its_ciphertext() {
    let sandbox = build_fixture_sandbox();
    let explanation = run_with_key(&sandbox, &["why", "runs/killed", "--json"], 0).parse_json();
    assert_eq!(
        (&explanation["cause"], &explanation["writes"][0]["status"]),
        (&json!("run_unfinished"), &json!("uncertain"))
    );
    assert!(!explanation["remarks"].to_string().contains("bundle"), "{explanation}");
}

#[test]
fn rejects_missing_or_wrong_key_and_changes_nothing() {
    let sandbox = build_fixture_sandbox();
    run_with_key(&sandbox, &["debug", "runs/halted", "-x", "rewind 1"], 0);
    let before = read_tree(&sandbox.get_path(""));
    for (passphrase, expected) in [("", "OPENADAPT_BUNDLE_KEY is not set"), ("other", "is wrong")] {
        for arguments in [
            ["why", "runs/halted"],
            ["why", "runs/killed"],
            ["why", "last"],
            ["seal", "bundles/sealed"],
            ["check", "bundles/envelopes"],
        ] {
            let output = run_with_passphrase(&sandbox, passphrase, &arguments);
            assert!(output.exit_code == 2 && output.stderr.contains(expected), "{arguments:?}: {}", output.stderr);
        }
    }
    assert!(before == read_tree(&sandbox.get_path("")));
}

#[test]
fn names_the_damage_of_an_encrypted_directory() {
    type Damage = fn(&Path);
    fn replace_text(path: &Path, old_text: &str, new_text: &str) {
        fs::write(path, fs::read_to_string(path).unwrap().replace(old_text, new_text)).unwrap();
    }
    let flip_byte: Damage = |path| {
        let mut bytes = fs::read(path).unwrap();
        bytes[40] ^= 1;
        fs::write(path, bytes).unwrap();
    };
    let header = ".openadapt-sealed.json";
    let cases: [(&str, &str, Damage, &str); 11] = [
        ("runs/halted", "report.json.enc", flip_byte, "report.json.enc: it is damaged"),
        ("runs/halted", "steps/open_after.png.enc", flip_byte, "open_after.png.enc: it is damaged"),
        ("runs/halted", "steps/open_after.png.enc", |path| fs::remove_file(path).unwrap(), "is missing"),
        ("runs/halted", header, |path| fs::remove_file(path).unwrap(), ".openadapt-sealed.json is missing"),
        ("runs/halted", header, |path| replace_text(path, "\"version\": 1", "\"version\": 2"), "unsupported version 2"),
        ("runs/halted", header, |path| replace_text(path, "32768", "1073741824"), "unsupported scrypt parameters"),
        ("runs/killed", "checkpoints/step_0000_open.json.enc", |path| fs::write(path, "{").unwrap(), "damaged"),
        ("bundles/sealed", "templates/open.png.enc", flip_byte, "changed after the bundle was encrypted"),
        ("bundles/sealed", "notes.txt", |path| fs::write(path, "").unwrap(), "notes.txt was added"),
        (
            "bundles/envelopes",
            "workflow.json.enc",
            |path| replace_text(path, "\"nonce\"", "\"x\""),
            "`nonce` is missing",
        ),
        (
            "bundles/envelopes",
            "workflow.json.enc",
            |path| replace_text(path, "AES-256", "AES-128"),
            "unsupported cipher",
        ),
    ];
    for (directory, file, damage, expected) in cases {
        let sandbox = build_fixture_sandbox();
        damage(&sandbox.get_path(directory).join(file));
        let output =
            run_with_key(&sandbox, &[if directory.starts_with("runs") { "why" } else { "check" }, directory], 2);
        assert!(output.stderr.contains(expected), "{file}: {}", output.stderr);
    }
}

#[test]
fn decrypts_only_unchanged_data_with_its_label() {
    let mut random = fastrand::Rng::with_seed(7);
    let provider = KeyProvider::new(Some("é".to_owned()));
    let key = provider.derive_key(&serde_json::from_value(json!({"kdf_n": 2, "salt": "AA=="})).unwrap()).unwrap();
    for _ in 0..200 {
        let plaintext: Vec<_> = (0..random.usize(..100)).map(|_| random.u8(..)).collect();
        let mut container = key.encrypt_container(&plaintext, b"a").unwrap();
        let envelope = key.encrypt_envelope(&plaintext, "a").unwrap();
        assert_eq!(key.decrypt_container(&container, b"a").unwrap(), plaintext);
        assert_eq!(provider.decrypt_envelope(envelope.as_bytes(), b"a").unwrap().0, plaintext);
        assert!(key.decrypt_container(&container, b"b").is_err());
        assert!(key.decrypt_container(&container[..random.usize(..container.len())], b"a").is_err());
        assert!(provider.decrypt_envelope(&envelope.as_bytes()[..random.usize(..envelope.len())], b"a").is_err());
        let index = random.usize(..container.len());
        container[index] ^= random.u8(1..);
        assert!(key.decrypt_container(&container, b"a").is_err());
    }
}

#[test]
fn writes_no_plaintext_for_forks_exports_and_reports() {
    let sandbox = build_fixture_sandbox();
    run_with_key(
        &sandbox,
        &["debug", "runs/halted", "-x", "checkpoint warfarin; rewind 1; repeatable open; continue"],
        0,
    );
    run_with_key(&sandbox, &["runs", "export", "last@1", "run.zip"], 0);
    run_with_key(&sandbox, &["runs", "export", "runs/halted", "bare.zip", "--no-values"], 0);
    run_with_key(&sandbox, &["debug", "bundles/sealed", "--dry", "-x", "guard of save not text 'Xylophone'"], 0);
    run_with_key(&sandbox, &["test", "bundles/sealed", "runs/halted", "--junit", "test.xml"], 1);
    assert!(run_with_key(&sandbox, &["why", "runs/halted", "--html", "why.html"], 2).stderr.contains("encrypted"));
    assert!(
        run_with_key(&sandbox, &["debug", "bundles/sealed", "--dry", "-x", "edit"], 1).stderr.contains("encrypted")
    );
    assert_no_plaintext(&sandbox.get_path(""), &["warfarin", "wrafarin"]);

    let destination = Sandbox::new();
    fs::copy(sandbox.get_path("run.zip"), destination.get_path("run.zip")).unwrap();
    assert!(run_with_passphrase(&destination, "other", &["runs", "import", "run.zip"]).stderr.contains("is wrong"));
    assert!(destination.get_data_directory().list_runs().is_empty());
    assert!(run_with_key(&destination, &["why", "run.zip"], 0).stdout.contains("Wrafarin"));
    run_with_key(&destination, &["runs", "export", "last", "again.zip"], 0);
    let entry_names = |path: PathBuf| FileSource::open_archive(&path).unwrap().0.list_files("openadapt");
    assert_eq!(entry_names(destination.get_path("again.zip")).len(), 3);
    assert_no_plaintext(&destination.get_path(""), &["warfarin", "wrafarin"]);
}

/// Edits and seals both forms of the bundle in place and into a new directory. Returns the four bundles.
fn edit_and_seal_bundles(sandbox: &Sandbox) -> Vec<String> {
    let edit_and_seal = |bundle: &str| {
        let copy = format!("{bundle}-copy");
        run_with_key(sandbox, &["debug", bundle, "--dry", "-x", "guard of save text 'Warfarin'"], 0);
        assert!(run_with_key(sandbox, &["check", bundle, "--json"], 1).stdout.contains("stale_digest"));
        let digest =
            run_with_key(sandbox, &["seal", bundle, "--out", &copy, "--json"], 0).parse_json()["digest"].take();
        assert_eq!(run_with_key(sandbox, &["seal", bundle, "--json"], 0).parse_json()["digest"], digest);
        [bundle.to_owned(), copy]
    };
    ["bundles/sealed", "bundles/envelopes"].into_iter().flat_map(edit_and_seal).collect()
}

#[test]
fn edits_and_seals_bundle_without_decrypting_it_on_disk() {
    let sandbox = build_fixture_sandbox();
    for bundle in edit_and_seal_bundles(&sandbox) {
        run_with_key(&sandbox, &["check", &bundle], 0);
        assert_eq!(
            serde_json::from_str::<Value>(&sandbox.read_file(&format!("{bundle}/manifest.json"))).unwrap()["encrypted"],
            true
        );
    }
    assert_no_plaintext(&sandbox.get_path(""), &["warfarin"]);
}

#[test]
#[ignore = "needs openadapt-flow"]
fn seals_encrypted_bundles_that_openadapt_loads() {
    let sandbox = build_fixture_sandbox();
    let script = "import sys; from openadapt_flow.ir import Workflow\nfor path in sys.argv[1:]: assert Workflow.load(path).steps[1].guard.predicate.text == 'Warfarin'";
    let bundles = edit_and_seal_bundles(&sandbox).into_iter().map(|bundle| sandbox.get_path(&bundle));
    let output = std::process::Command::new("python3")
        .args(["-c", script])
        .args(bundles)
        .env(KEY_VARIABLE, PASSPHRASE)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn resumes_encrypted_live_run_and_blocks_runs_without_its_key() {
    let server = start_faulty_server(2, |request, notes| (500, handle_default_request(request, notes).1));
    let sandbox = build_api_sandbox();
    encrypt_program(&sandbox).unwrap();
    let config = server.write_deployment(&sandbox);
    run_with_key(&sandbox, &["run", "bundle", "--config", &config], 1);
    assert!(run_with_key(&sandbox, &["run", "bundle", "--config", &config], 2).stderr.contains("A-104"));
    for passphrase in ["", PASSPHRASE] {
        let output = run_with_passphrase(&sandbox, passphrase, &["run", "plain", "--config", &config]);
        assert!(output.exit_code == 2 && output.stderr.contains("its values are encrypted"), "{}", output.stderr);
    }
    assert!(sandbox.run_flowstep(&["runs"]).stdout.contains("bundle"));
    run_with_key(&sandbox, &["resume", "last"], 0);
    assert_eq!(server.list_stored_notes(), FRONT_DESK_ROWS);
    let value_hash = flowstep::ledger::hash_value(&"A-104").to_string();
    assert_no_plaintext(&sandbox.get_path("home"), &["A-104", "knee", "front-desk", &value_hash]);
    assert_eq!(sandbox.run_flowstep(&["runs", "remove", "last"]).exit_code, 0);
}

#[test]
fn encrypts_plain_run_once_it_loads_an_encrypted_bundle() {
    let sandbox = Sandbox::from_sample("intake");
    assert_eq!(sandbox.run_flowstep(&["run", "program.yaml"]).exit_code, 1);
    sandbox.edit_file("program.yaml", "Flga", "Flag");
    encrypt_program(&sandbox).unwrap();
    run_with_key(&sandbox, &["resume", "last", "--bundle", "bundle", "--confirm-edit"], 0);
    assert!(sandbox.run_flowstep(&["why", "last"]).stderr.contains(KEY_VARIABLE));
    assert!(run_with_key(&sandbox, &["why", "last@1"], 0).stdout.contains("Flga"));
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn stores_frames_heals_and_ocr_results_of_encrypted_live_run_encrypted() {
    let server = MockServer::start_default();
    let sandbox = Sandbox::with_ocr_models();
    let program = build_front_desk_sandbox().read_file("program.yaml").replace("#new", "#gone");
    let rows_start = program.find("      - {chart: B-221").unwrap();
    sandbox
        .write_file("program.yaml", [&program[..rows_start], &program[program.find("\nprogram:").unwrap()..]].concat());
    encrypt_program(&sandbox).unwrap();
    let config = server.write_deployment(&sandbox);
    let output = run_with_key(
        &sandbox,
        &["run", "bundle", "--config", &config, "--via", "dom", "--save-healed-to", "out/healed"],
        0,
    );
    assert_eq!(server.list_stored_notes(), FRONT_DESK_ROWS[..1]);
    let healed = FileSource::from_directory(&sandbox.get_path("out/healed")).list_files("templates");
    assert!(healed.iter().any(|name| name.contains("healed_")), "{}", output.stderr);
    assert!(run_with_key(&sandbox, &["why", "last", "--at", "2"], 0).stdout.contains("ocr"));
    for directory in ["home", "out"] {
        assert_no_plaintext(&sandbox.get_path(directory), &["A-104", "entry\"", "care team"]);
    }
    assert!(!sandbox.get_path("home/cache").exists());
}
