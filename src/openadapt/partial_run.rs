//! Reconstructs a report from the files of a killed run: its checkpoints, if it was durable, and the frames before
//! and after each step.

use std::collections::{BTreeMap, HashSet};
use std::time::SystemTime;

use serde::Deserialize;

use super::report::{
    RawException, RawIteration, RawParams, RawReport, RawScopeFrame, RawStepResult, RawTransition, read_json,
};
use crate::base::{FileSource, Name};

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawCheckpoint {
    bundle_version: String,
    frames: Vec<RawStackFrame>,
    visited_states_delta: Vec<Name>,
    program_transition_evidence_delta: Vec<RawTransition>,
    program_exception_evidence_delta: Vec<RawException>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawStackFrame {
    graph_id: Name,
    #[serde(rename = "loop")]
    cursor: Option<RawLoopCursor>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawLoopCursor {
    loop_state_id: Name,
    relation: Name,
    row_index: u32,
    rows: Vec<RawParams>,
}

pub fn reconstruct_report(run_files: &FileSource) -> Option<RawReport> {
    let name = run_files.get_path().file_name().unwrap_or_default().to_string_lossy();
    let mut report = RawReport { is_partial: true, workflow_name: name.into(), ..RawReport::default() };
    let is_checkpoint =
        |name: &String| name.starts_with("checkpoints/step_") || name.starts_with("checkpoints/pstate_");
    let mut names: Vec<_> = run_files.list_files("checkpoints").into_iter().filter(is_checkpoint).collect();
    names.sort_by_key(|name| {
        name.split(['_', '.']).nth(1).and_then(|sequence_number| sequence_number.parse::<u64>().ok())
    });
    // One file has the fields of both types. `serde(flatten)` cannot read numbers of arbitrary precision.
    let read_checkpoint = |name: &String| read_json(run_files, name).ok().zip(read_json(run_files, name).ok());
    for (result, checkpoint) in names.iter().map_while(read_checkpoint) {
        add_checkpoint(&mut report, result, checkpoint);
    }
    // Frames do not identify the visited states, so they are used only if the report is a list of steps.
    if report.visited_states.is_empty() {
        let reported: HashSet<_> = report.results.iter().map(|result| result.step_id.clone()).collect();
        report.results.extend(
            infer_results_from_frames(run_files).into_iter().filter(|result| !reported.contains(&result.step_id)),
        );
    }
    let ids = report.results.iter().map(|result| result.step_id.clone());
    if report.visited_states.is_empty() && ids.clone().collect::<HashSet<_>>().len() < report.results.len() {
        report.visited_states = ids.collect();
    }
    (!report.results.is_empty() || run_files.find_file("checkpoints/_manifest.json").is_some()).then_some(report)
}

fn add_checkpoint(report: &mut RawReport, result: RawStepResult, checkpoint: RawCheckpoint) {
    let mut result = RawStepResult { ok: true, ..result };
    for RawStackFrame { graph_id, cursor } in checkpoint.frames {
        let Some(RawLoopCursor { loop_state_id, relation, row_index, rows }) = cursor else {
            result.program_scope.push(RawScopeFrame { graph_id, ..RawScopeFrame::default() });
            continue;
        };
        let last_iteration = report.loop_iterations.iter().rfind(|iteration| iteration.loop_state_id == loop_state_id);
        if last_iteration.is_none_or(|iteration| iteration.row_index != row_index) {
            let params = rows.into_iter().nth(row_index as usize).unwrap_or_default();
            report.loop_iterations.push(RawIteration { loop_state_id: loop_state_id.clone(), row_index, params });
        }
        result.program_scope.push(RawScopeFrame {
            graph_id,
            loop_state_id: Some(loop_state_id),
            relation: Some(relation),
            row_index: Some(row_index),
        });
    }
    report.bundle_version = checkpoint.bundle_version.strip_prefix("sha256:").map(str::to_owned);
    report.visited_states.extend(checkpoint.visited_states_delta);
    report.program_transition_evidence.extend(checkpoint.program_transition_evidence_delta);
    report.program_exception_evidence.extend(checkpoint.program_exception_evidence_delta);
    report.results.push(result);
}

/// The results are ordered by the frames' modification times or, if a copy has made those inconsistent, by name.
fn infer_results_from_frames(run_files: &FileSource) -> Vec<RawStepResult> {
    type ModificationTimes = [Option<SystemTime>; 2];
    let mut steps: BTreeMap<(u32, Name), (RawStepResult, ModificationTimes)> = BTreeMap::new();
    for name in run_files.list_files("steps") {
        let Some((key, suffix @ ("before.png" | "after.png"))) = name.trim_start_matches("steps/").rsplit_once('_')
        else {
            continue;
        };
        let (id, repetition) =
            key.rsplit_once("__").and_then(|(id, repetition)| Some((id, repetition.parse().ok()?))).unwrap_or((key, 1));
        let (result, times) = steps.entry((repetition, id.into())).or_default();
        result.step_id = id.into();
        result.intent = id.into();
        result.is_unreported = true;
        let is_after = suffix == "after.png";
        *(if is_after { &mut result.after_png } else { &mut result.before_png }) = Some(name.as_str().into());
        let metadata = run_files.find_file(&name).and_then(|file| file.get_stored_path().metadata().ok());
        times[usize::from(is_after)] = metadata.and_then(|metadata| metadata.modified().ok());
    }
    let mut steps: Vec<_> = steps.into_values().collect();
    if steps.iter().all(|(_, [before, after])| after.is_none() || before < after) {
        steps.sort_by_key(|(_, [before, _])| *before);
    }
    steps.into_iter().map(|(result, _)| result).collect()
}
