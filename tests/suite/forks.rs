//! Adding, reusing, naming and deleting forks.

use serde_json::{Value, json};

use crate::support::{Sandbox, ScriptRunner};

fn list_fork_ids(debugger: &mut impl ScriptRunner) -> Vec<u64> {
    debugger.run_script("forks")["forks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|fork| fork["fork"].as_u64().unwrap())
        .collect()
}

#[test]
fn adds_no_fork_for_retry_that_cannot_differ() {
    let app = "{start: form, screens: {form: {text: [Form], targets: [Save]}}}";
    for state in [
        "{step: {action: click, anchor: Save, guard: text 'Other'}}",
        "{step: {action: click, anchor: Missing}}",
        "{step: {action: wait, wait_until: text 'Other' within 1s}}",
        "{step: {action: click, anchor: Save, expect: [text 'Saved']}}",
        "{step: {action: click, anchor: Save, effects: [{kind: record_written}]}}",
        "{step: {action: click, anchor: Save}, transitions: [{guard: text 'Other', target: only}]}",
        "{outcome: escalate}",
    ] {
        let sandbox = Sandbox::from_program_and_app(&format!("program: {{states: {{only: {state}}}}}"), app);
        let mut debugger = sandbox.open_program();
        let reply = debugger.run_script("continue; continue; step; rewind");
        assert!(reply["message"].as_str().is_some_and(|message| message.contains("no fork is added")), "{state}");
        drop(debugger);
        let mut reopened = sandbox.try_open_target("last", &[]).unwrap();
        reopened.run_script("continue");
        assert_eq!(list_fork_ids(&mut reopened), [1], "{state}");
    }
}

#[test]
fn retries_while_app_has_delayed_change_or_failure_was_forced() {
    let sandbox = Sandbox::from_program_and_app(
        "steps: [{action: click, anchor: Save, expect: [text 'Saved']}]",
        "{start: form, screens: {form: {text: [{name: Saved, after: 12}], targets: [Save]}}}",
    );
    assert_eq!(sandbox.open_program().run_script("continue; continue; continue; continue")["stopped"], "end");
    let sandbox = Sandbox::from_fixed_intake();
    assert_eq!(sandbox.open_program().run_script("assume fail; continue")["stopped"], "end");
}

#[test]
fn reuses_only_forks_that_nothing_refers_to() {
    for (script, expected_ids) in [
        ("rewind 30; rewind 20; rewind 0; rewind 0", &[1, 2][..]),
        ("rewind 0; forks 1; rewind 30; step", &[1, 2]),
        ("rewind 30; step; rewind 20", &[1, 2, 3]),
        ("rewind 30; set mode=test; rewind 20", &[1, 2, 3]),
        ("rewind 30; checkpoint here; rewind 20", &[1, 2, 3]),
        ("rewind 30; rename 2 mine; rewind 20", &[1, 2, 3]),
    ] {
        let sandbox = Sandbox::from_orders();
        let mut debugger = sandbox.open_program();
        debugger.run_script(&format!("continue; {script}"));
        assert_eq!(list_fork_ids(&mut debugger), expected_ids, "{script}");
    }
}

#[test]
fn lists_origin_changes_and_outcome_of_each_fork() {
    let sandbox = Sandbox::from_orders();
    let mut debugger = sandbox.open_program();
    debugger.run_script("continue; goto row 4; checkpoint before-d; rewind before-d; set region=EU; continue");
    debugger.run_script("rename 2 by hand; forks 1; assume true; forks 1");
    sandbox.edit_file("program.yaml", "\"US\")", "\"US\" or region == \"EU \")");
    debugger.run_script("reload; continue; goto row 5; checkpoint last row; rewind; step");
    let lines = debugger.try_command("forks").unwrap().lines;
    insta::assert_snapshot!(lines.iter().map(|line| format!("{line}\n")).collect::<String>());
    insta::assert_snapshot!(debugger.record_transcript(
        "drop 1; drop 4; drop 9; rename 3 before-d; rename 3 12; checkpoint by hand; rename \"last row\" end-e; drop 5; \
         drop 4; goto end-e; forks by hand; drop before-d; drop by hand; forks 2; goto 57@3"
    ));
}

/// Runs random commands that add, reuse and delete forks. Each fork must retain its moments, also after reopening.
#[test]
fn retains_moments_of_each_fork_under_random_commands() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let sandbox = Sandbox::from_orders();
        let mut debugger = sandbox.open_program();
        let mut reports = std::collections::BTreeMap::<u64, Value>::new();
        debugger.run_script("step");
        for _ in 0..40 {
            let head_id = debugger.get_run().get_head_id();
            let command = match random.u8(..7) {
                0 | 1 => format!("step {}", random.u32(1..9)),
                2 => format!("rewind {}", random.u32(..=head_id)),
                3 => format!("rewind {}", random.u32(..=head_id.min(1))),
                4 => format!("forks {}", random.u32(1..7)),
                5 => format!("drop {}", random.u32(1..7)),
                _ => format!("checkpoint c{}", random.u32(..3)),
            };
            // A command on a missing or protected fork is refused.
            let _ = debugger.try_command(&command);
            let report = debugger.run_script("report");
            reports.insert(report["fork"].as_u64().unwrap(), json!([report["visited"], report["records"]]));
        }
        drop(debugger);
        let mut reopened = sandbox.try_open_target("last", &[]).unwrap();
        for fork_id in list_fork_ids(&mut reopened) {
            let report = reopened.run_script(&format!("forks {fork_id}; report"));
            assert_eq!(json!([report["visited"], report["records"]]), reports[&fork_id], "seed {seed}");
        }
        assert_eq!(sandbox.run_flowstep(&["runs", "list"]).exit_code, 0);
    }
}

#[test]
fn prunes_run_with_checkpoint_only_on_request() {
    let sandbox = Sandbox::from_orders();
    sandbox.open_program().run_script("step; checkpoint first");
    let count_removed = |flags: &[&str]| {
        let output = sandbox.run_flowstep(&[&["runs", "prune", "--older-than", "0", "--json"], flags].concat());
        output.parse_json()["removed"].as_array().unwrap().len()
    };
    assert_eq!(count_removed(&[]), 0);
    let run_id = sandbox.get_data_directory().list_runs().remove(0).run;
    sandbox.edit_file(&format!("home/runs/{run_id}/summary.json"), "checkpoint_count", "unknown_field");
    assert_eq!((count_removed(&[]), count_removed(&["--include-checkpoints"])), (0, 1));
}

#[test]
fn omits_names_and_changes_of_forks_from_export_without_values() {
    let sandbox = Sandbox::from_orders();
    sandbox.open_program().run_script("continue; set region=Private; step; rename 2 Private; rewind 9; step; drop 3");
    assert_eq!(sandbox.run_flowstep(&["runs", "export", "last", "run.zip", "--no-values"]).exit_code, 0);
    let output = sandbox.run_flowstep(&["run.zip", "-x", "forks"]);
    assert!(
        output.stdout.contains("fork 2") && !output.stdout.contains("Private"),
        "{}{}",
        output.stdout,
        output.stderr
    );
}
