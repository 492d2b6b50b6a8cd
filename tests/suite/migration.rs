//! The migration of stored format 1: its result, its repetition, and its interruption at each step.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Sandbox, copy_directory, get_project_path};

const SIM_RUN: &str = "format-1";
const API_RUN: &str = "format-1-live/api/runs/20270106-064513-e1de99";
const BROWSER_RUN: &str = "format-1-live/browser/runs/20270106-064552-0c93ee";

/// Returns a sandbox with a copy of the stored run `fixture`, and the copy's run directory.
fn copy_fixture(fixture: &str) -> (Sandbox, PathBuf) {
    let sandbox = Sandbox::new();
    let source = get_project_path("tests/data").join(fixture);
    let run_directory = sandbox.get_path("home/runs").join(source.file_name().unwrap());
    copy_directory(&source, &run_directory);
    (sandbox, run_directory)
}

fn explain_every_moment(sandbox: &Sandbox) -> String {
    let head_id = sandbox.get_data_directory().list_runs()[0].moments;
    let script: Vec<_> = (0..=head_id).map(|moment_id| format!("goto {moment_id}; why")).collect();
    // An openadapt-flow on the PATH would supply OCR models, and change the explanations.
    let mut process = sandbox.build_process(&["last", "-x", &script.join("; ")]);
    let output = crate::support::ProcessOutput::from(process.env("PATH", "").output().unwrap());
    assert_eq!(output.exit_code, 0, "{}", output.stderr);
    output.stdout
}

fn get_summary_format(sandbox: &Sandbox) -> u32 {
    sandbox.get_data_directory().list_runs()[0].format
}

fn list_store_directories(run_directory: &Path) -> Vec<&'static str> {
    ["store", "store.new", "store.old"].into_iter().filter(|name| run_directory.join(name).exists()).collect()
}

/// The first version of each snapshot equalled the output of a build that read format 1 without migrating it.
#[test]
fn explains_every_moment_as_before_on_first_and_second_open() {
    for (name, fixture) in [("sim", SIM_RUN), ("api", API_RUN), ("browser", BROWSER_RUN)] {
        let (sandbox, run_directory) = copy_fixture(fixture);
        let explanations = explain_every_moment(&sandbox);
        assert_eq!((get_summary_format(&sandbox), list_store_directories(&run_directory)), (2, vec!["store"]));
        assert_eq!(explain_every_moment(&sandbox), explanations);
        insta::assert_snapshot!(format!("why_{name}"), explanations);
    }
}

#[test]
fn recovers_from_interruption_after_each_step() {
    let (migrated, migrated_directory) = copy_fixture(API_RUN);
    let expected = explain_every_moment(&migrated);
    let old_store = get_project_path("tests/data").join(API_RUN).join("store");
    let new_store = migrated_directory.join("store");
    let partial_store = migrated.get_path("partial");
    migrated.write_file("partial/db", "partial");
    let layouts = [
        vec![("store", &old_store), ("store.new", &partial_store)],
        vec![("store", &old_store), ("store.new", &new_store)],
        vec![("store.old", &old_store), ("store.new", &new_store)],
        vec![("store.old", &old_store), ("store.new", &new_store), ("store", &partial_store)],
        vec![("store.old", &old_store), ("store", &new_store)],
        vec![("store.old", &partial_store), ("store", &new_store)],
        vec![("store", &new_store)],
    ];
    for layout in layouts {
        let (sandbox, run_directory) = copy_fixture(API_RUN);
        fs::remove_dir_all(run_directory.join("store")).unwrap();
        for (name, source) in &layout {
            copy_directory(source, &run_directory.join(name));
        }
        assert_eq!(explain_every_moment(&sandbox), expected, "{layout:?}");
        assert_eq!((get_summary_format(&sandbox), list_store_directories(&run_directory)), (2, vec!["store"]));
    }
}

#[test]
fn leaves_locked_store_unchanged() {
    let (sandbox, run_directory) = copy_fixture(SIM_RUN);
    let database = fs::File::open(run_directory.join("store/db")).unwrap();
    database.lock().unwrap();
    let output = sandbox.run_flowstep(&["why", "last"]);
    assert!(output.exit_code == 2 && output.stderr.contains("another flowstep"), "{}", output.stderr);
    assert_eq!((get_summary_format(&sandbox), list_store_directories(&run_directory)), (1, vec!["store"]));
    drop(database);
    explain_every_moment(&sandbox);
}

#[cfg(unix)]
#[test]
fn migrates_read_only_run_in_memory() {
    use std::os::unix::fs::PermissionsExt;
    let (sandbox, run_directory) = copy_fixture(API_RUN);
    let database_file = run_directory.join("store/db");
    let database_bytes = fs::read(&database_file).unwrap();
    fs::set_permissions(&database_file, fs::Permissions::from_mode(0o400)).unwrap();
    // Permissions do not restrict root.
    let is_read_only = fs::File::options().write(true).open(&database_file).is_err();
    assert_eq!(explain_every_moment(&sandbox), explain_every_moment(&copy_fixture(API_RUN).0));
    assert!(!is_read_only || get_summary_format(&sandbox) == 1 && fs::read(database_file).unwrap() == database_bytes);
}

#[test]
fn opens_truncated_store_up_to_its_last_commit() {
    let (sandbox, run_directory) = copy_fixture(API_RUN);
    let database_file = run_directory.join("store/db");
    let bytes = fs::read(&database_file).unwrap();
    fs::write(&database_file, &bytes[..bytes.iter().rposition(|byte| *byte > 4).unwrap() / 2]).unwrap();
    fs::remove_file(run_directory.join("store/snap.000000000000D351")).unwrap();
    for _ in 0..2 {
        let output = sandbox.run_flowstep(&["why", "last"]);
        assert!(output.stdout.contains("damaged and truncated"), "{}{}", output.stdout, output.stderr);
    }
}

#[test]
fn opens_run_with_damaged_batch() {
    let (sandbox, run_directory) = copy_fixture(API_RUN);
    let database = sled::open(run_directory.join("store")).unwrap();
    let (first_batch_key, _) = database.scan_prefix("m").next().unwrap().unwrap();
    database.insert(first_batch_key, &[4, 0, 0, 0, 255]).unwrap();
    database.flush().unwrap();
    drop(database);
    assert_eq!(sandbox.run_flowstep(&["last", "-x", "where"]).exit_code, 0);
    let output = sandbox.run_flowstep(&["last", "-x", "goto 0; why"]);
    assert!((output.stdout + &output.stderr).contains("damaged"));
}

#[test]
fn retains_unopened_run_with_writes_without_migrating_it() {
    let (sandbox, _) = copy_fixture(API_RUN);
    let (removed, retained) = sandbox
        .get_data_directory()
        .prune_runs(flowstep::run::PruneOptions { is_dry_run: true, ..Default::default() })
        .unwrap();
    assert_eq!((removed.len(), retained.len(), get_summary_format(&sandbox)), (0, 1, 1));
}
