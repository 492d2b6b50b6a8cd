//! Redacts a run for an export without values. Its path, its verdicts and the program's structure and identifiers are
//! retained, and all other text is removed.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Fork, Run, RunMetadata};
use crate::base::{ForkId, Name, RecordsVersion, Result};
use crate::document::SourceFile;
use crate::engine::{Basis, CheckResult, Fact, Input, Inputs, Moment, ResumePoint, Secrets, Stack, Stop};
use crate::program::{LoadedProgram, RedactedProgram, Worklist};
use crate::run::batch::MomentBatch;
use crate::run::fork_index::BatchOutline;
use crate::run::store::{StoreKey, build_corruption_error, encode_postcard};
use crate::run::{BackendOptions, MomentEntry, RunOptions, Setup};

/// Text that occurs in the program gets the program's placeholder, so comparisons with it have the same result.
fn mask_text(redacted: &RedactedProgram, text: &str) -> Name {
    match redacted.get_placeholder(text) {
        Some(placeholder) => placeholder.clone(),
        None if text.is_empty() => "".into(),
        None => Secrets::MASK.into(),
    }
}

pub(super) fn redact_setup(setup: &Setup) -> Result<Setup> {
    let redacted = RedactedProgram::from_source(&setup.program.source);
    // A name that the program does not use may be data, such as a cell of a row that was read as the header.
    let param_names = setup.program.list_param_names();
    let is_param = |name: &str| param_names.iter().any(|param| ***param == *name);
    let mut inputs = Inputs {
        params: Default::default(),
        worklists: Default::default(),
        answers: Vec::new(),
        ..setup.inputs.clone()
    };
    for (name, value) in setup.inputs.params.iter().filter(|(name, _)| is_param(name)) {
        inputs.params.insert(name.clone(), mask_text(&redacted, value));
    }
    for (relation, rows) in &setup.inputs.worklists {
        let mut masked_rows = Worklist::default();
        for row_index in 0..rows.len() {
            let cells = rows.iter_row(row_index).filter(|(column, _)| is_param(column));
            masked_rows.push_row(cells.map(|(column, value)| (column, mask_text(&redacted, value))));
        }
        inputs.worklists.insert(relation.clone(), Arc::new(masked_rows));
    }
    let source = SourceFile::new(&setup.program.source.path, format!("{:#}", redacted.workflow));
    let backend =
        if setup.options.backend == BackendOptions::Dry { BackendOptions::Dry } else { BackendOptions::Recorded };
    Ok(Setup {
        program: Arc::new(LoadedProgram::new(source, None).into_program_unchecked()),
        script: None,
        inputs,
        options: RunOptions { backend, answers: Vec::new(), ..setup.options.clone() },
        ..setup.clone()
    })
}

pub(super) fn redact_metadata(meta: &mut RunMetadata) {
    for fork in &mut meta.forks {
        *fork = Fork { position_override: None, imported: true, name: None, changes: Vec::new(), ..*fork };
    }
    for (checkpoint, checkpoint_number) in meta.checkpoints.iter_mut().zip(1..) {
        checkpoint.name = format!("checkpoint-{checkpoint_number}").into();
        checkpoint.position_override = None;
    }
    meta.openadapt_directory = None;
    meta.is_redacted = true;
    meta.approvals = Vec::new();
}

/// Returns the redacted form of the stored `bytes` under `key`, or `None` for records and writes, which are omitted.
pub(super) fn redact_value(run: &Run, key: &[u8], bytes: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut output = Vec::new();
    match key {
        _ if StoreKey::Outline(ForkId::FIRST, 0).is_same_variant(key) => encode_postcard(
            &postcard::from_bytes::<BatchOutline>(bytes).map_err(build_corruption_error)?.into_redacted(),
            &mut output,
        ),
        _ if StoreKey::Moments(ForkId::FIRST, 0).is_same_variant(key) => {
            let batch = MomentBatch::from_bytes(bytes)?;
            let mut redacted_batch = MomentBatch::default();
            let mut redacted_programs = HashMap::new();
            for entry in (0..batch.len()).map(|index| batch.decode_entry(index)) {
                let entry = entry?;
                let setup = run.load_setup(entry.setup_id)?;
                let redacted = redacted_programs
                    .entry(entry.setup_id)
                    .or_insert_with(|| RedactedProgram::from_source(&setup.program.source));
                let moment = mask_moment(entry.moment, redacted);
                redacted_batch.push_entry(&MomentEntry {
                    moment,
                    records_version: RecordsVersion::EMPTY,
                    backend_checkpoint: Vec::new(),
                    ..entry
                });
            }
            output = redacted_batch.to_bytes();
        }
        _ => return Ok(None),
    }
    Ok(Some(output))
}

fn mask_stack(stack: &mut Arc<Stack>, redacted: &RedactedProgram) {
    let Stack { assignments: assigned, frames } = Arc::make_mut(stack);
    for assignment in assigned.iter_mut().chain(frames.iter_mut().flat_map(|frame| &mut frame.assignments)) {
        assignment.value = mask_text(redacted, &assignment.value);
    }
}

fn mask_texts(texts: Vec<&mut Name>, redacted: &RedactedProgram) {
    for text in texts {
        *text = mask_text(redacted, text);
    }
}

fn mask_input(input: Input, redacted: &RedactedProgram) -> Input {
    let mask = |text: Name| mask_text(redacted, &text);
    match input {
        Input::Click(label) => Input::Click(mask(label)),
        Input::DoubleClick(label) => Input::DoubleClick(mask(label)),
        Input::RightClick(label) => Input::RightClick(mask(label)),
        Input::Drag { from, to } => Input::Drag { from: mask(from), to: mask(to) },
        Input::Type { text, secret } => Input::Type { text: mask(text), secret },
        Input::Key(key) => Input::Key(mask(key)),
        Input::Other(description) => Input::Other(mask(description)),
        Input::Request { request_line: line, status } => Input::Request { request_line: mask(line), status },
        Input::Scroll { .. } | Input::Switch(_) => input,
    }
}

fn mask_moment(mut moment: Moment, redacted: &RedactedProgram) -> Moment {
    let redact_fact = |fact| match fact {
        Fact::Checked(judgement) => {
            let basis = if judgement.basis == Basis::Evidence { Basis::Reported } else { judgement.basis };
            Some(Fact::Checked(CheckResult { basis, records_version: None, ..judgement }))
        }
        Fact::Sent { input: sent, failed } => Some(Fact::Sent { input: mask_input(sent, redacted), failed }),
        Fact::Handled(mut failure) => {
            mask_texts(failure.cause.list_texts_mut(), redacted);
            Some(Fact::Handled(failure))
        }
        Fact::RowRejected(mut rejection) => {
            mask_texts(rejection.list_texts_mut(), redacted);
            rejection.resume_point = ResumePoint::Start;
            Some(Fact::RowRejected(rejection))
        }
        Fact::Hazard(mut hazard) => {
            mask_texts(hazard.list_texts_mut(), redacted);
            Some(Fact::Hazard(hazard))
        }
        Fact::Transitioned { .. }
        | Fact::NextRow(_)
        | Fact::Answered(_)
        | Fact::Resolved { .. }
        | Fact::Deduplicated { .. }
        | Fact::RowDeduplicated
        | Fact::ReplacedByForm(_)
        | Fact::Compensated { .. } => Some(fact),
        Fact::ScreenChanged { .. }
        | Fact::Baseline(_)
        | Fact::EffectConfirmed(_)
        | Fact::Reported(_)
        | Fact::Note { .. }
        | Fact::WriteSent(_)
        | Fact::Healed(_)
        | Fact::Observed(_)
        | Fact::Verifier(_)
        | Fact::Inspected(_)
        | Fact::Read { .. }
        | Fact::ApiUnavailable(_)
        | Fact::Restored(_)
        | Fact::ModelCalled(_)
        | Fact::RungTried { .. }
        | Fact::IdentityChecked(_) => None,
    };
    mask_stack(&mut moment.stack, redacted);
    mask_stack(&mut moment.machine_after.stack, redacted);
    if let Some(Stop::Halt(failure)) = &mut moment.stop {
        mask_texts(failure.cause.list_texts_mut(), redacted);
    }
    Moment {
        screens: Vec::new(),
        facts: moment.facts.into_iter().filter_map(redact_fact).collect(),
        resume_point: ResumePoint::Start,
        ..moment
    }
}
