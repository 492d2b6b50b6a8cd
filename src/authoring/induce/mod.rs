//! Induces one program from several runs of a task. If the runs do not determine the program, the error's hint
//! describes the demonstration to record next.

mod demonstration;
mod report;
mod task_structure;
mod workflow_builder;

use std::sync::Arc;

pub use self::demonstration::Demonstration;
use self::demonstration::{ActionKey, compute_key_and_label};
use self::report::InductionReport;
use self::task_structure::{TaskStructure, TraceSlice};
use self::workflow_builder::WorkflowBuilder;
use crate::backends::run_state_on_screen;
use crate::base::text::format_list;
use crate::base::{Error, ErrorKind, Name, Result};
use crate::document::SourceFile;
use crate::engine::{Inputs, Machine, StepStatus, Stop};
use crate::program::{BundleDraft, LoadedProgram, Program, Worklist};

pub fn induce_program(demonstrations: &[Demonstration]) -> Result<(BundleDraft, InductionReport)> {
    let structure = TaskStructure::from_slices(
        demonstrations.iter().enumerate().map(TraceSlice::from_demonstration).collect(),
        false,
    )?;
    let first_action =
        demonstrations.iter().find_map(|demonstration| demonstration.actions.first()).ok_or_else(|| {
            Error::new(ErrorKind::InvalidInput, "the runs contain no actions").with_hint("name runs that have steps")
        })?;
    let mut builder = WorkflowBuilder::default();
    let main = builder.build_graph(&structure, None)?;
    let workflow = builder.build_workflow(main, &first_action.bundle);
    let (program, _) =
        LoadedProgram::new(SourceFile::new("workflow.json", workflow.to_string()), None).into_program()?;
    demonstrations.iter().enumerate().try_for_each(|(run_index, demonstration)| {
        check_reproduction(&program, &build_inputs(&builder, run_index), demonstration)
    })?;
    let format_row_counts = |run_indices: &Vec<usize>| {
        format_list(
            (0..demonstrations.len()).map(|run_index| run_indices.iter().filter(|other| **other == run_index).count()),
        )
    };
    builder.report.loops = builder
        .loops
        .iter()
        .map(|(name, run_indices)| {
            format!("over {name}, from --worklist; the runs had {} rows", format_row_counts(run_indices))
        })
        .collect();
    Ok((BundleDraft::new(workflow, builder.assets), builder.report))
}

/// Returns the parameters and worklists of the demonstration at `run_index`.
fn build_inputs(builder: &WorkflowBuilder, run_index: usize) -> Inputs {
    let params = builder.parameters.iter().filter(|(_, parameter)| parameter.relation.is_none()).filter_map(
        |(name, parameter)| {
            Some((
                Name::from(&**name),
                parameter
                    .run_indices
                    .iter()
                    .zip(&parameter.values)
                    .find_map(|(other, value)| value.clone().filter(|_| *other == run_index))?,
            ))
        },
    );
    let worklists = builder.loops.iter().map(|(relation, run_indices)| {
        let mut rows = Worklist::default();
        for row in (0..run_indices.len()).filter(|row| run_indices[*row] == run_index) {
            let row_parameters =
                builder.parameters.iter().filter(|(_, parameter)| parameter.relation.as_ref() == Some(relation));
            rows.push_row(
                row_parameters.filter_map(|(name, parameter)| Some((&**name, parameter.values[row].as_ref()?))),
            );
        }
        (Name::from(&**relation), Arc::new(rows))
    });
    Inputs { params: params.collect(), worklists: worklists.collect(), step_budget: u32::MAX, ..Inputs::default() }
}

/// Runs `program` on the screens of `demonstration`, and checks that it performs exactly the demonstrated actions.
fn check_reproduction(program: &Program, inputs: &Inputs, demonstration: &Demonstration) -> Result<()> {
    let build_error = |reason: String| {
        Error::new(
            ErrorKind::InvalidInput,
            format!(
                "the only program that matches the runs' structure does not reproduce {}: {reason}",
                demonstration.name
            ),
        )
        .with_hint("demonstrate the task again as that run does it, with other values, or leave that run out")
    };
    let mut remaining: std::collections::VecDeque<_> = demonstration.actions.iter().collect();
    let mut machine = Machine { next_state: program.main.entry.clone(), ..Machine::default() };
    let mut previous = None::<(ActionKey, Name)>;
    loop {
        let moment = run_state_on_screen(
            program,
            inputs,
            &machine,
            remaining.front().map_or(&demonstration.last_screen, |action| &action.screen).clone(),
        );
        let state = moment.state.as_ref().and_then(|id| program.get_state(id));
        if let Some(step) = state.and_then(|state| state.get_step()).filter(|_| moment.status == Some(StepStatus::Ok)) {
            let key_and_label = compute_key_and_label(step, previous.as_ref().map(|(key, label)| (key, label)));
            let (key, _) = previous.insert(key_and_label);
            let typed = moment.find_typed_text();
            let index = remaining
                .iter()
                .position(|action| action.key == *key)
                .filter(|index| remaining[*index].typed_text.as_ref() == typed);
            let Some(index) = index else { return Err(build_error(format!("it would also {}", step.intent))) };
            remaining.remove(index);
        }
        match (&moment.stop, remaining.front()) {
            (None, _) => machine = moment.machine_after,
            (Some(Stop::Success), None) => return Ok(()),
            (Some(Stop::Success), Some(action)) => {
                return Err(build_error(format!("it would leave out {}", action.describe_action())));
            }
            _ => return Err(build_error(format!("it would stop at {}", moment.state.as_deref().unwrap_or_default()))),
        }
    }
}
