//! The types whose encoding changed after format 1, and their conversion. Postcard is positional, so never edit these
//! definitions. A type that they take from `engine` must be copied here before it changes, other than by gaining a
//! last variant.

use std::sync::Arc;

use serde::Deserialize;

use super::sentences::{parse_cause, parse_hazard, parse_note, parse_reported_text};
use crate::base::{ErrorKind, ForkId, Name, RecordsVersion, Result};
use crate::engine::{
    CheckId, CheckResult, EffectKey, Fact, Failure, HaltKind, HazardKind, Heal, Input, Machine, ModelCall, Moment,
    Pause, ResumePoint, Rung, Stack, StepStatus, Stop,
};
use crate::openadapt::cause::build_failure;
use crate::run::batch::MomentBatch;
use crate::run::store::{RunStore, StoreKey, encode_postcard};

#[derive(Deserialize)]
struct Format1Moment {
    state: Option<Name>,
    step: Option<Name>,
    stack: Arc<Stack>,
    facts: Vec<Format1Fact>,
    status: Option<StepStatus>,
    stop: Option<Format1Stop>,
    resume_point: ResumePoint,
    machine_after: Format1Machine,
    duration_seconds: f32,
}

#[derive(Deserialize)]
struct Format1Machine {
    stack: Arc<Stack>,
    next_state: Option<Name>,
    states_run: u32,
    answers_used: u32,
    has_compensated: bool,
}

#[derive(Deserialize)]
enum Format1Stop {
    Success,
    Halt(Format1Failure),
    Pause(Pause),
}

#[derive(Deserialize)]
struct Format1Failure {
    kind: HaltKind,
    check_id: Option<CheckId>,
    detail: Name,
}

#[derive(Deserialize)]
enum Format1Fact {
    ScreenChanged { elapsed_seconds: f32 },
    Checked(CheckResult),
    Sent { input: Input, failed: bool },
    Baseline(RecordsVersion),
    Compensated { deleted_count: u32 },
    EffectConfirmed(EffectKey),
    Answered(Name),
    Handled(Format1Failure),
    Hazard { kind: HazardKind, message: Name },
    Transitioned { from: Name, to: Name },
    NextRow(u32),
    Resolved { rung: Name, point: [i32; 2], confidence: f32, healed: bool },
    Reported { topic: Name, check_id: Option<CheckId>, text: Name },
    Note { check_id: Option<CheckId>, text: Name },
    WriteSent(u32),
    Deduplicated { write_number: u32, by_api: bool },
    RowDeduplicated,
    Healed(Box<Heal>),
    Read { field: Name, value: Name, needs_review: bool },
    ApiUnavailable(Name),
    Restored(Name),
    ModelCalled(Box<ModelCall>),
}

impl Format1Machine {
    fn into_machine(self) -> Machine {
        let Self { stack, next_state, states_run, answers_used, has_compensated } = self;
        Machine { stack, next_state, states_run, answers_used, has_compensated, ..Machine::default() }
    }
}

impl Format1Failure {
    /// `moment` has the facts that precede the failure.
    fn into_failure(self, moment: &Moment) -> Failure {
        let Self { kind, check_id, detail } = self;
        if detail.is_empty() {
            return build_failure(kind, check_id, moment);
        }
        Failure { cause: Box::new(parse_cause(kind, detail, moment)), check_id }
    }
}

impl Format1Fact {
    fn into_fact(self, moment: &Moment) -> Fact {
        match self {
            Self::Handled(failure) => Fact::Handled(failure.into_failure(moment)),
            Self::Hazard { kind, message } => parse_hazard(kind, message).into(),
            Self::Resolved { rung, point, confidence, healed } => {
                Fact::Resolved { rung: Rung::from_name(&rung), point, confidence, healed }
            }
            Self::Reported { topic, check_id, text } => parse_reported_text(&topic, check_id, &text),
            Self::Note { check_id, text } => parse_note(check_id, text),
            Self::ScreenChanged { elapsed_seconds } => Fact::ScreenChanged { elapsed_seconds },
            Self::Checked(result) => Fact::Checked(result),
            Self::Sent { input, failed } => Fact::Sent { input, failed },
            Self::Baseline(version) => Fact::Baseline(version),
            Self::Compensated { deleted_count } => Fact::Compensated { deleted_count },
            Self::EffectConfirmed(key) => Fact::EffectConfirmed(key),
            Self::Answered(option) => Fact::Answered(option),
            Self::Transitioned { from, to } => Fact::Transitioned { from, to },
            Self::NextRow(index) => Fact::NextRow(index),
            Self::WriteSent(write_number) => Fact::WriteSent(write_number),
            Self::Deduplicated { write_number, by_api } => Fact::Deduplicated { write_number, by_api },
            Self::RowDeduplicated => Fact::RowDeduplicated,
            Self::Healed(heal) => Fact::Healed(heal),
            Self::Read { field, value, needs_review } => Fact::Read { field, value, needs_review },
            Self::ApiUnavailable(reason) => Fact::ApiUnavailable(reason),
            Self::Restored(description) => Fact::Restored(description),
            Self::ModelCalled(model_call) => Fact::ModelCalled(model_call),
        }
    }
}

impl Format1Moment {
    /// Each fact becomes exactly one fact, since `resume_point` counts them.
    fn into_moment(self) -> Moment {
        let Self { state, step, stack, facts, status, stop, resume_point, machine_after, duration_seconds } = self;
        let machine_after = machine_after.into_machine();
        let mut moment =
            Moment { state, step, stack, status, resume_point, machine_after, duration_seconds, ..Moment::default() };
        for fact in facts {
            moment.facts.push(fact.into_fact(&moment));
        }
        moment.stop = stop.map(|stop| match stop {
            Format1Stop::Success => Stop::Success,
            Format1Stop::Halt(failure) => Stop::Halt(failure.into_failure(&moment)),
            Format1Stop::Pause(pause) => Stop::Pause(pause),
        });
        moment
    }
}

/// Appends nothing for a damaged `entry`, which is then still reported as damaged when it is read.
fn migrate_entry(entry: &[u8], buffer: &mut Vec<u8>) {
    if let Ok(((header, moment), screens_and_checkpoint)) =
        postcard::take_from_bytes::<((u32, u32, bool), Format1Moment)>(entry)
    {
        encode_postcard(&(header, moment.into_moment()), buffer);
        buffer.extend(screens_and_checkpoint);
    }
}

/// Shadows each batch of `store` with its format-2 encoding, in memory. Damage affects only the moments that it did
/// before: a batch that cannot be read becomes empty, and one without a readable outline is never used.
pub fn migrate_batches(store: &mut RunStore, fork_count: usize) -> Result<()> {
    let mut batch_keys = Vec::new();
    for fork_id in ForkId::iter_all().take(fork_count) {
        let add_key = |outline_key: &[u8], _: &[u8]| {
            batch_keys.extend(StoreKey::from_outline_key(outline_key));
            Ok(())
        };
        ignore_corruption(store.visit_keyed_range(
            StoreKey::Outline(fork_id, 0),
            StoreKey::Outline(fork_id, u32::MAX),
            add_key,
        ))?;
    }
    for key in batch_keys {
        let migrate_batch =
            || Ok(MomentBatch::from_bytes(&store.read_bytes(key)?)?.convert_entries(migrate_entry)?.to_bytes());
        let bytes = ignore_corruption(migrate_batch())?;
        store.buffer_value(key, &bytes);
    }
    Ok(())
}

fn ignore_corruption<T: Default>(result: Result<T>) -> Result<T> {
    match result {
        Err(error) if error.kind == ErrorKind::Corrupt => Ok(T::default()),
        result => result,
    }
}

#[test]
fn converts_sentences_and_appended_variants() {
    use crate::engine::{Cause, Hazard};
    // Each tuple is the format-1 encoding of a variant: its index, and then its fields.
    let decode_fact = |bytes: postcard::Result<Vec<u8>>, moment: &Moment| {
        postcard::from_bytes::<Format1Fact>(&bytes.unwrap()).unwrap().into_fact(moment)
    };
    let mut moment = Moment::default();
    let detail = "2 rows read \"␣A: 1\", and nothing tells them apart";
    let note = (13u8, Some(CheckId::Target), format!("identity by OCR: {detail}"));
    moment.facts.push(decode_fact(postcard::to_stdvec(&note), &moment));
    assert_eq!(&*moment.find_identity_result().unwrap().row_text, " A: 1");
    for (kind_index, detail, code, retained_fact) in [
        (35u8, detail, "identity_ambiguous", "A: 1"),
        (27, "ocr: refuses, as 2 lines read \"Open\"", "target_ambiguous", "Open"),
        (12, "came back after it was dismissed", "interstitial_reappeared", "dismissed"),
        (17, "the parameter note has no value to type", "missing_text", "note"),
        (38, "a dialog said \"Sure?\", not what was recorded, and was dismissed", "dialog_mismatch", "Sure?"),
        (43, "an unknown sentence", "approval_pending", "an unknown sentence"),
    ] {
        let fact = decode_fact(postcard::to_stdvec(&(7u8, kind_index, None::<CheckId>, detail)), &moment);
        let Fact::Handled(Failure { cause, .. }) = fact else { panic!("{fact:?}") };
        assert_eq!(cause.get_code(), code);
        assert!(cause.format_detail().contains(retained_fact), "{cause:?}");
        assert_eq!(matches!(*cause, Cause::Untyped { .. }), kind_index == 43);
    }
    let expected_hazard = Hazard::Untyped { kind: HazardKind::ExampleValue, message: "text".into() };
    assert_eq!(decode_fact(postcard::to_stdvec(&(8u8, 9u8, "text")), &moment), expected_hazard.into());
    assert!(matches!(postcard::from_bytes(&[2, 10]), Ok(Format1Stop::Pause(Pause::Unapproved))));
}
