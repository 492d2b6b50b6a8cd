//! Which rows are done, not done or unknown, and the worklist of those that remain.

use std::collections::BTreeSet;
use std::sync::Arc;

use flowstep::program::read_worklist;
use flowstep::triage::{RowInputs, RowList, RunReader, TriageIndex, write_remaining_rows};
use serde_json::{Value, json};

use crate::api::{build_api_sandbox, start_faulty_server};
use crate::ledger::run_worklist;
use crate::support::{Sandbox, copy_directory};
use crate::triage::{list_fields, run_triage};
use crate::triage_fixture::RowFate::{self, *};
use crate::triage_fixture::{
    RunPlan, build_memo_sandbox, build_night_sandbox, build_rows, write_memo_run, write_planned_run,
};

/// Values that a careless worklist would change.
const AWKWARD_NOTES: [&str; 10] = [
    " spaces around ",
    "007",
    "1e3",
    "a, \"b\"; c|d\te",
    "two\nlines, and\r\nthree",
    "Zoë 北京 🙂",
    "True",
    "\u{feff}mark",
    "\\n",
    "",
];

fn list_rows(sandbox: &Sandbox, arguments: &[&str]) -> Vec<String> {
    list_fields(
        &run_triage(sandbox, &[&["runs", "--rows"], arguments].concat())["rows"],
        &["values/note", "status", "reason"],
    )
}

fn read_notes(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let worklist = read_worklist(&sandbox.get_path(file), &["note", "clinic"], &[]).unwrap();
    (0..worklist.len()).map(|index| worklist.iter_row(index).next().unwrap().1.to_owned()).collect()
}

/// The model: a row may be sent again only if no run has sent its write, may have, or still may.
#[test]
fn never_puts_row_of_unknown_outcome_in_worklist() {
    const FATES: [RowFate; 8] =
        [Confirmed, GuardFalse, SaveMissing, RefutedAndHandled, DeliveryUncertain, Indeterminate, Unapproved, Killed];
    let sandbox = build_memo_sandbox();
    let reader = Arc::new(RunReader::new(&sandbox.get_data_directory(), None));
    let mut written_count = 0;
    for seed in 0..120 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut unsafe_notes, mut known_notes) = (BTreeSet::new(), BTreeSet::new());
        for run_index in 0..random.usize(1..5) {
            let notes: Vec<_> = (0..random.usize(1..6)).map(|_| format!("note {}", random.u8(..12))).collect();
            let fates: Vec<_> = notes
                .iter()
                .map(|_| if random.bool() { Confirmed } else { FATES[random.usize(..FATES.len())] })
                .collect();
            let is_durable = random.bool();
            let end_index = fates.iter().position(|fate| fate.ends_run()).unwrap_or(notes.len());
            let end_fate = fates.get(end_index).copied();
            for (index, note) in notes
                .iter()
                .enumerate()
                .filter(|(index, _)| *index <= end_index || is_durable || end_fate == Some(Killed))
            {
                let has_no_write = index > end_index || matches!(fates[index], GuardFalse | SaveMissing);
                known_notes.insert(note.clone());
                unsafe_notes
                    .extend((!has_no_write || matches!(end_fate, Some(Killed | Unapproved))).then(|| note.clone()));
            }
            let rows = build_rows(&notes.iter().map(|note| &**note).collect::<Vec<_>>());
            let plan = RunPlan { rows: &rows, fates: &fates, is_durable, start_minute: random.usize(..3) };
            write_planned_run(&sandbox, &format!("{seed}/{run_index}"), &plan);
        }
        let mut index = TriageIndex::new(reader.clone(), vec![sandbox.get_path(&seed.to_string())]);
        index.scan_directories();
        while index.read_next_batch() {}
        let triage = index.build_triage();
        // The rows of one group are judged by the runs of the others too.
        for (scope, is_complete) in
            [(&triage.groups[..], true), (&triage.groups[triage.groups.len() / 2..][..1], false)]
        {
            let file = format!("{seed}-{is_complete}.{}", if random.bool() { "csv" } else { "json" });
            let list = RowList::from_runs(&reader, &triage, scope, &RowInputs::default()).unwrap();
            let exports = write_remaining_rows(&list, &sandbox.get_path(&file)).unwrap();
            let written: BTreeSet<_> = exports.iter().flat_map(|_| read_notes(&sandbox, &file)).collect();
            assert!(written.is_disjoint(&unsafe_notes), "seed {seed}: {written:?}");
            assert!(!is_complete || written == &known_notes - &unsafe_notes, "seed {seed}: {written:?}");
            written_count += written.len();
        }
    }
    assert!(written_count > 100, "{written_count}");
}

#[test]
fn lists_rows_of_group_and_counts_a_later_retry() {
    let sandbox = build_night_sandbox();
    write_memo_run(&sandbox, "runs/retry", 200, &["last 1", "last 2"], &[Confirmed, Indeterminate]);
    write_memo_run(&sandbox, "runs/earlier", 1, &["last 3"], &[]);
    insta::assert_snapshot!(list_rows(&sandbox, &["--filter", "guard_false", "--remaining", "rest.csv"]).join("\n"), @"
    last 3 unknown conflict
    last 2 unknown write_uncertain
    west 1 not_done halted_before_write
    west 2 not_done halted_before_write
    west 3 not_done halted_before_write
    first 1 done confirmed
    last 1 done confirmed
    first 2 done confirmed
    first 3 done confirmed
    ");
    assert_eq!(read_notes(&sandbox, "rest.csv"), ["west 1", "west 2", "west 3"]);
    assert!(sandbox.run_flowstep(&["triage", "runs", "--remaining", "rest.csv"]).stderr.contains("rest.csv exists"));
}

#[test]
fn adds_unreached_rows_only_from_the_worklist_that_the_run_began() {
    let sandbox = build_memo_sandbox();
    let rows = build_rows(&["a", "west", "c"]);
    write_planned_run(
        &sandbox,
        "runs/one",
        &RunPlan { rows: &rows, fates: &[Confirmed, GuardFalse], is_durable: false, start_minute: 0 },
    );
    assert!(run_triage(&sandbox, &["runs", "--rows"])["notes"][0].as_str().unwrap().contains("--worklist"));
    sandbox.write_file("given.json", json!(rows).to_string());
    assert_eq!(
        list_rows(&sandbox, &["--worklist", "given.json"])[..2],
        ["west not_done halted_before_write", "c not_done not_reached"]
    );
    sandbox.write_file("other.json", json!(build_rows(&["a ", "west", "c"])).to_string());
    assert_eq!(sandbox.run_flowstep(&["triage", "runs", "--worklist", "other.json"]).exit_code, 2);
    sandbox.write_file("runs/starting/steps/type_note_before.png", "");
    assert_eq!(list_rows(&sandbox, &["--worklist", "given.json"])[..2], ["west unknown running", "c unknown running"]);
}

#[test]
fn decides_rows_by_the_system_of_record() {
    let sandbox = build_memo_sandbox();
    for (index, note) in ["landed", "lost", "Changed  Case", "doubled"].into_iter().enumerate() {
        write_memo_run(&sandbox, &format!("runs/{index}"), index, &[note], &[DeliveryUncertain]);
    }
    write_memo_run(
        &sandbox,
        "runs/4",
        4,
        &["stored", "deleted", "west", "by hand"],
        &[Confirmed, Confirmed, GuardFalse],
    );
    sandbox.write_file(
        "deploy.yaml",
        "effects: {kind: sql, sqlite_database: records.db, sql_query: SELECT note FROM notes}",
    );
    let database = rusqlite::Connection::open(sandbox.get_path("records.db")).unwrap();
    database.execute_batch("CREATE TABLE notes (note)").unwrap();
    assert!(list_rows(&sandbox, &["--config", "deploy.yaml"]).contains(&"lost unknown write_uncertain".to_owned()));
    database
        .execute_batch(
            "INSERT INTO notes VALUES ('landed'), ('changed case'), ('doubled'), ('doubled'), ('stored'), ('by hand')",
        )
        .unwrap();
    insta::assert_snapshot!(list_rows(&sandbox, &["--config", "deploy.yaml"]).join("\n"), @"
    Changed  Case unknown partly_in_records
    doubled unknown partly_in_records
    deleted unknown missing_from_records
    lost not_done not_in_records
    west not_done halted_before_write
    landed done in_records
    stored done in_records
    by hand done in_records
    ");
    database.execute_batch("DROP TABLE notes").unwrap();
    assert_eq!(
        sandbox.run_flowstep(&["triage", "runs", "--config", "deploy.yaml", "--remaining", "rest.json"]).exit_code,
        2
    );
    assert!(!sandbox.get_path("rest.json").exists());
}

#[test]
fn excludes_row_that_a_live_run_outside_the_directory_has_sent() {
    let server = start_faulty_server(2, |_, _| (500, String::new()));
    let sandbox = build_api_sandbox();
    run_worklist(&server, &sandbox, "chart,note\nA,one\nB,two\nC,three\nD,four\n", &[]);
    copy_directory(&sandbox.get_path("home/runs"), &sandbox.get_path("runs"));
    assert_eq!(run_worklist(&server, &sandbox, "chart,note\nD,four\n", &[]).exit_code, 0);
    assert_eq!(
        list_rows(&sandbox, &[]),
        [
            "two unknown write_refuted",
            "four unknown sent_by_flowstep",
            "three not_done not_reached",
            "one done confirmed"
        ]
    );
}

/// Writes `rest.csv` and `rest.json` with the rows of `AWKWARD_NOTES`.
fn export_awkward_rows() -> Sandbox {
    let sandbox = build_memo_sandbox();
    write_memo_run(&sandbox, "runs/one", 0, &AWKWARD_NOTES, &[GuardFalse]);
    for file in ["rest.csv", "rest.json"] {
        let result = run_triage(&sandbox, &["runs", "--remaining", file]);
        assert_eq!(result["worklists"][0]["flags"], json!(["--worklist", format!("notes={file}")]), "{result}");
    }
    sandbox
}

#[test]
fn writes_values_exactly_and_refuses_a_formula_in_csv() {
    let sandbox = export_awkward_rows();
    assert_eq!(["rest.csv", "rest.json"].map(|file| read_notes(&sandbox, file)), [AWKWARD_NOTES; 2]);
    write_memo_run(&sandbox, "formula/one", 0, &["=SUM(A1)"], &[GuardFalse]);
    assert!(sandbox.run_flowstep(&["triage", "formula", "--remaining", "formula.csv"]).stderr.contains(".json"));
    run_triage(&sandbox, &["formula", "--remaining", "formula.json"]);
    assert_eq!(read_notes(&sandbox, "formula.json"), ["=SUM(A1)"]);
}

#[test]
#[ignore = "needs a python3 with openadapt-flow"]
fn writes_worklists_that_openadapt_reads_unchanged() {
    let sandbox = export_awkward_rows();
    let script = "import json, sys; from openadapt_flow.__main__ import _load_worklist_file as load; print(json.dumps([load(file) for file in sys.argv[1:]]))";
    let output = std::process::Command::new("python3")
        .args(["-c", script, "rest.csv", "rest.json"])
        .current_dir(sandbox.get_path(""))
        .output()
        .unwrap();
    let worklists: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(worklists, json!([build_rows(&AWKWARD_NOTES), build_rows(&AWKWARD_NOTES)]));
}

#[test]
fn counts_no_row_as_not_done_beside_unreadable_run() {
    let sandbox = build_memo_sandbox();
    write_memo_run(&sandbox, "runs/halted", 0, &["a", "b"], &[Confirmed, GuardFalse]);
    assert_eq!(list_rows(&sandbox, &[]), ["b not_done halted_before_write", "a done confirmed"]);
    sandbox.write_file("runs/damaged/report.json", "{\"workflow_name\": ");
    let rows = list_rows(&sandbox, &["--remaining", "rest.csv"]);
    assert!(rows[0].starts_with("b unknown") && !sandbox.get_path("rest.csv").exists(), "{rows:?}");
}
