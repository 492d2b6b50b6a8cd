//! Writes run directories as OpenAdapt does, for a program that saves one note for each row.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::support::Sandbox;

const PROGRAM: &str = r#"
name: memo
program:
  states:
    each: {loop: {relation: notes, body: file}, transitions: [done]}
    done: {outcome: success}
subflows:
  file:
    states:
      type_note:
        step: {action: type, anchor: Note, param: note, intent: type_note, guard: not clinic == "West"}
        transitions: [save]
      save:
        step:
          action: click
          anchor: Save
          intent: save
          risk: irreversible
          effects: [{kind: record_written, match: {note: {param: note}}}]
        transitions: [filed]
        on_exception: filed
      filed: {outcome: success}
"#;

/// What a run does with one row.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RowFate {
    Confirmed,
    /// The guard of `type_note` halts the run.
    GuardFalse,
    /// The target of `save` is missing, and the handler continues with the next row.
    SaveMissing,
    /// `save` is sent and refuted, and the handler continues with the next row.
    RefutedAndHandled,
    /// `save` reports an error, and halts the run.
    DeliveryUncertain,
    /// `save` is sent, and the run halts since the records cannot be read.
    Indeterminate,
    /// `save` waits for an approval.
    Unapproved,
    /// The process ends without a report.
    Killed,
}

pub struct RunPlan<'p> {
    pub rows: &'p [Value],
    /// One for each row that the run starts. Missing ones are `Confirmed`.
    pub fates: &'p [RowFate],
    pub is_durable: bool,
    pub start_minute: usize,
}

impl RowFate {
    pub fn ends_run(self) -> bool {
        !matches!(self, Self::Confirmed | Self::SaveMissing | Self::RefutedAndHandled)
    }

    fn build_results(self) -> Vec<Value> {
        let build_result = |step_id: &str, fields: Value| {
            let mut result =
                json!({"step_id": step_id, "intent": step_id, "ok": true, "delivery_attempted": true, "elapsed_ms": 5});
            result.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            result
        };
        let build_evidence = |verdict| json!([{"substrate": "rest", "verification_tier": 1, "final_verdict": verdict}]);
        let save = match self {
            Self::GuardFalse | Self::Killed => {
                let error =
                    "Guard precondition for step 'type_note' (type_note) is unmet on the current screen (x) — refusing";
                return vec![build_result(
                    "type_note",
                    json!({"ok": false, "delivery_attempted": false, "error": error}),
                )];
            }
            Self::Confirmed => json!({"effect_evidence": build_evidence("confirmed")}),
            Self::SaveMissing => {
                json!({"ok": false, "exception_handled": true, "delivery_attempted": false, "error": "Could not resolve target"})
            }
            Self::RefutedAndHandled => {
                json!({"ok": false, "exception_handled": true, "effect_evidence": build_evidence("refuted"), "error": "effect refuted against"})
            }
            Self::DeliveryUncertain => {
                json!({"ok": false, "delivery_uncertainty": {"cause_type": "TimeoutError"}, "error": "Action delivery was uncertain"})
            }
            Self::Indeterminate => {
                json!({"ok": false, "effect_evidence": build_evidence("indeterminate"), "error": "effect indeterminate against"})
            }
            Self::Unapproved => json!({"ok": false, "delivery_attempted": false, "error": "approval required"}),
        };
        vec![build_result("type_note", json!({})), build_result("save", save)]
    }
}

/// Creates a sandbox with the program as `program.yaml`, and sealed as `bundles/memo`.
pub fn build_memo_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_file("program.yaml", PROGRAM);
    let output = sandbox.run_flowstep(&["seal", "program.yaml", "--out", "bundles/memo"]);
    assert_eq!(output.exit_code, 0, "{}", output.stderr);
    sandbox
}

pub fn build_rows(notes: &[&str]) -> Vec<Value> {
    notes
        .iter()
        .map(|note| json!({"note": note, "clinic": if note.starts_with('w') { "West" } else { "North" }}))
        .collect()
}

/// Makes the files in `directory` an hour old, so that its run does not count as running.
pub fn backdate_directory(sandbox: &Sandbox, directory: &str) {
    let mut options = std::fs::File::options();
    options.read(true);
    #[cfg(windows)]
    {
        use std::os::windows::fs::OpenOptionsExt;

        const FILE_WRITE_ATTRIBUTES: u32 = 0x100;
        /// Allows a directory to be opened.
        const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
        options.access_mode(FILE_WRITE_ATTRIBUTES).custom_flags(FILE_FLAG_BACKUP_SEMANTICS);
    }
    for entry in walkdir::WalkDir::new(sandbox.get_path(directory)) {
        options
            .open(entry.unwrap().path())
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(3600))
            .unwrap();
    }
}

pub fn write_planned_run(sandbox: &Sandbox, directory: &str, plan: &RunPlan) {
    let started_at = format!("2020-03-04T{:02}:{:02}:00+00:00", plan.start_minute / 60, plan.start_minute % 60);
    let mut report = json!({"workflow_name": "memo", "started_at": started_at, "success": true});
    let (mut states, mut results, mut iterations) = (vec![json!("each")], Vec::new(), Vec::new());
    let mut last_fate = RowFate::Confirmed;
    for (row_index, row) in plan.rows.iter().enumerate() {
        last_fate = plan.fates.get(row_index).copied().unwrap_or(RowFate::Confirmed);
        let row_results = last_fate.build_results();
        iterations.push(json!({"loop_state_id": "each", "row_index": row_index, "params": row}));
        states.extend(row_results.iter().map(|result| result["step_id"].clone()));
        results.extend(row_results);
        if last_fate.ends_run() {
            report["success"] = json!(false);
            break;
        }
        states.push(json!("filed"));
    }
    states.extend((!last_fate.ends_run()).then(|| json!("done")));
    (report["visited_states"], report["results"], report["loop_iterations"]) =
        (json!(states), json!(results), json!(iterations));
    if last_fate == RowFate::Unapproved {
        report["approval"] = json!({"mode": "each_item", "decision": "approval_required", "gated_step_id": "save"});
    }
    if plan.is_durable || last_fate == RowFate::Killed {
        let manifest = json!({
            "workflow_name": "memo", "created_at": started_at, "worklists": {"notes": plan.rows},
            "bundle_dir": sandbox.get_path("bundles/memo"),
            "governed_authorization": {"bundle_content_digest": read_bundle_digest(sandbox)},
        });
        sandbox.write_file(&format!("{directory}/checkpoints/_manifest.json"), manifest.to_string());
    }
    if last_fate != RowFate::Killed {
        sandbox.write_file(&format!("{directory}/report.json"), report.to_string());
    }
    backdate_directory(sandbox, directory);
}

fn read_bundle_digest(sandbox: &Sandbox) -> Value {
    serde_json::from_str::<Value>(&sandbox.read_file("bundles/memo/workflow.json")).unwrap()["manifest"]["content_digest"].take()
}

/// Writes a durable run of the rows `notes`.
pub fn write_memo_run(sandbox: &Sandbox, directory: &str, start_minute: usize, notes: &[&str], fates: &[RowFate]) {
    write_planned_run(sandbox, directory, &RunPlan { rows: &build_rows(notes), fates, is_durable: true, start_minute });
}

/// Writes ten runs: three with a false guard in a row of the clinic West, four successes, and one each of a write of
/// unknown outcome, a success in doubt and a waiting approval.
pub fn build_night_sandbox() -> Sandbox {
    use RowFate::*;
    let sandbox = build_memo_sandbox();
    for number in 1..=4 {
        write_memo_run(&sandbox, &format!("runs/good-{number}"), number * 10, &[&format!("good {number}")], &[]);
    }
    for number in 1..=3 {
        let notes = ["first", "west", "last"].map(|note| format!("{note} {number}"));
        write_memo_run(
            &sandbox,
            &format!("runs/late/guard-{number}"),
            100 + number,
            &notes.each_ref().map(|note| &**note),
            &[Confirmed, GuardFalse],
        );
    }
    write_memo_run(&sandbox, "runs/uncertain", 5, &["maybe", "after maybe"], &[DeliveryUncertain]);
    write_memo_run(&sandbox, "runs/masked", 6, &["masked"], &[RefutedAndHandled]);
    write_memo_run(&sandbox, "runs/waiting", 7, &["asked", "after asked"], &[Unapproved]);
    sandbox
}
