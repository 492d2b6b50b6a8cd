//! What the record store, the screen or a field shows of a write that failed its checks.

use super::MomentContext;
use super::describe::format_record;
use super::record_miss::{FieldDifference, RecordMiss, format_record_label, list_changed_rows};
use super::value_difference::ValueDifference;
use crate::base::text::{format_count, quote_text, truncate_text};
use crate::base::{Name, RecordsVersion};
use crate::engine::{
    BoundEffect, CheckId, EffectFault, EffectResult, Fact, FieldReading, Input, MoveFault, ReadbackFault, RecordRow,
    Records, Screen, Truth, ValueComparison, VerifierFact, bind_effect,
};
use crate::program::EffectKind;

/// Whether a write is in the record store, although its step failed before its effects were checked.
#[derive(Debug)]
pub(super) enum WriteLanding {
    /// Its effects are confirmed, by these records.
    Confirmed(Vec<RecordRow>),
    /// Its effects were true before it, and no record has changed.
    TrueBefore,
    /// Records changed, and an effect is refuted for this reason.
    Mismatched(String),
    /// It has no effects, and these records were added or changed.
    Changed(Vec<RecordRow>),
    Absent,
    Unreadable,
}

fn quote_record(row: &RecordRow) -> String {
    truncate_text(&format_record(&row.record))
}

impl WriteLanding {
    pub fn format_clause(&self) -> String {
        match self {
            Self::Confirmed(rows) if rows.is_empty() => {
                "the write did land: the records confirm its effects".to_owned()
            }
            Self::Confirmed(rows) => format!("the write did land: the record store has {}", quote_record(&rows[0])),
            Self::TrueBefore => "no record changed, but the records already satisfied the step's effects".to_owned(),
            Self::Mismatched(reason) => format!("the records changed, but not as the step declares: {reason}"),
            Self::Changed(rows) => format!(
                "the write seems to have landed: {} changed, such as {}",
                format_count(rows.len(), "record"),
                rows.first().map(quote_record).unwrap_or_default()
            ),
            Self::Absent => "the record store shows no write: no record changed".to_owned(),
            Self::Unreadable => "whether the write landed is unknown, since the records could not be read".to_owned(),
        }
    }

    pub fn get_advice(&self) -> Option<&'static str> {
        match self {
            Self::Confirmed(_) => Some("The data was saved, so sending this write again would duplicate it."),
            Self::Mismatched(_) | Self::Changed(_) => {
                Some("Something was written, so sending this write again would add to it.")
            }
            Self::Absent => {
                Some("Nothing had reached the record store at the halt, though a slow app may still save it.")
            }
            Self::TrueBefore | Self::Unreadable => None,
        }
    }
}

fn format_reading(reading: &FieldReading) -> String {
    let (observed, expected) = (quote_text(&reading.observed), quote_text(&reading.expected));
    let subject = reading.field.as_deref().unwrap_or("the region");
    match reading.comparison {
        ValueComparison::Equal | ValueComparison::MostlyEqual => format!("{subject} shows {observed}"),
        ValueComparison::Different => format!("{subject} shows {observed}, not {expected}"),
        ValueComparison::Ambiguous => format!("{subject} shows {observed}, which may or may not be {expected}"),
        ValueComparison::AmongOtherText => format!("{subject} shows {expected} among other text: {observed}"),
        ValueComparison::NoText => format!("{subject} shows no readable text, and should show {expected}"),
    }
}

fn format_readback_fault(fault: &ReadbackFault) -> String {
    match fault {
        ReadbackFault::NoExpectedValue => "the effect gives no value to look for on the screen".to_owned(),
        ReadbackFault::NoRegion => "neither the effect's readback nor readback_region gives a region".to_owned(),
        ReadbackFault::NotAdmitted => "no person has admitted this version of its demonstrated read-back".to_owned(),
        ReadbackFault::ReferenceCount(count) => {
            format!("the screen shows {} after the save, expected 1", format_count(*count, "reference number"))
        }
        ReadbackFault::Move(index, fault) => {
            let problem = match fault {
                MoveFault::Invalid => "is incomplete".to_owned(),
                MoveFault::WouldWrite(label) => format!("was not sent, since {} may write", quote_text(label)),
                MoveFault::NoLabel => "was not sent, since it would click where no label can be read".to_owned(),
                MoveFault::Failed => "reported an error".to_owned(),
            };
            format!("input {} of its renavigation {problem}", index + 1)
        }
        ReadbackFault::NotTiedToSave => {
            "no reference number ties the reopened record to this save, so it may be an older one".to_owned()
        }
    }
}

/// Describes the first fault of a refuted `effect` by the records that come nearest to satisfying it.
fn describe_miss(
    effect: &BoundEffect,
    result: &EffectResult,
    records: &Records,
    baseline: Option<RecordsVersion>,
) -> Option<String> {
    let is_short = |member_count: usize| member_count == 0 || (member_count as i64) < effect.count;
    let selector = result.faults.iter().find_map(|fault| match fault {
        EffectFault::Count if effect.kind != EffectKind::ExactNewSet && is_short(result.counted_rows.len()) => {
            Some(effect.build_keyed_selector())
        }
        EffectFault::Member { selector, actual_count: 0, .. } => Some([&effect.selector[..], selector].concat()),
        _ => None,
    });
    match (selector, result.faults.first()?) {
        (Some(selector), _) => Some(RecordMiss::from_records(&selector, records, baseline)?.format_clause()),
        (None, EffectFault::Field { actual }) => {
            let expected = effect.value.clone().unwrap_or_default();
            let difference = FieldDifference::from_values(effect.field.as_ref()?, &expected, actual)?;
            let label = format_record_label(&result.counted_rows.first()?.record);
            Some(format!("in the record {label}, {}", difference.format_difference()))
        }
        (None, _) => None,
    }
}

impl MomentContext {
    /// True if `check_id` is an effect that was read back from the screen.
    pub(super) fn is_screen_readback(&self, check_id: CheckId) -> bool {
        let mut facts = self.get_moment().iter_verifier_facts();
        facts.any(|fact| matches!(fact, VerifierFact::ScreenRead { check_id: id, .. } if *id == check_id))
    }

    /// Lists what the verifier observed for the effect `check_id`, besides the records.
    pub(super) fn list_verifier_notes(&self, check_id: CheckId) -> Vec<String> {
        let result = self.get_moment().find_check_result(check_id).filter(|_| matches!(check_id, CheckId::Effect(_)));
        let Some(truth) = result.map(|result| result.truth) else { return Vec::new() };
        let describe_fact = |fact: &VerifierFact| match fact {
            VerifierFact::UnreadPage(page) if truth == Truth::False => Some(page.format_message()),
            VerifierFact::InconclusivePage { check_id: id, partial_field } if *id == check_id => {
                Some(match partial_field {
                    Some(field) => format!("the record page shows {field} shortened or in another format"),
                    None => "the record page shows no record, which does not prove that none was saved".to_owned(),
                })
            }
            VerifierFact::StaleRecord { check_id: id, rule, time } if *id == check_id => Some(format!(
                "the record matches, but its {} is {}, which is not within {} s of the read",
                rule.field,
                time.as_deref().map_or("missing".to_owned(), quote_text),
                rule.window_seconds
            )),
            VerifierFact::ScreenRead { check_id: id, reloads_record, result } if *id == check_id => {
                let readings = match result {
                    Ok(readings) => readings.iter().filter(|reading| truth == Truth::True || !reading.is_match()),
                    Err(fault) => return Some(format_readback_fault(fault)),
                };
                let source = if *reloads_record { "in the reopened record" } else { "on the screen of the save" };
                Some(format!("{source}, {}", readings.map(format_reading).collect::<Vec<_>>().join(", and ")))
            }
            _ => None,
        };
        self.get_moment().iter_verifier_facts().filter_map(describe_fact).collect()
    }

    /// Lists why `effect`, the subject of `check_id`, is not confirmed: its faults, and the record that comes nearest.
    pub(super) fn list_effect_reasons(
        &self,
        check_id: CheckId,
        effect: &BoundEffect,
        result: &EffectResult,
    ) -> Vec<String> {
        let moment = self.get_moment();
        let version = moment.find_check_result(check_id).and_then(|result| result.records_version);
        let miss = version.and_then(|version| {
            describe_miss(effect, result, &self.records.to_version(version), moment.find_baseline_version())
        });
        // The description of a field's difference has both values already.
        let mut faults =
            result.faults.iter().filter(|fault| miss.is_none() || !matches!(fault, EffectFault::Field { .. }));
        let format_fault = |fault| super::clause::format_fault(effect, result, fault);
        let first_fault = faults.next().map(format_fault);
        let notes = self.list_verifier_notes(check_id);
        first_fault.into_iter().chain(notes).chain(miss.clone()).chain(faults.map(format_fault)).collect()
    }

    /// Returns `None` unless the records were queried because the step failed.
    pub(super) fn find_write_landing(&self) -> Option<WriteLanding> {
        let moment = self.get_moment();
        let versions = moment.iter_verifier_facts().find_map(|fact| match fact {
            VerifierFact::RecordsQueried { baseline, version } => Some(baseline.zip(*version)),
            _ => None,
        })?;
        let Some((baseline, version)) = versions else { return Some(WriteLanding::Unreadable) };
        let (before, current) = (self.records.to_version(baseline), self.records.to_version(version));
        let changed_rows = list_changed_rows(&current, baseline);
        let declared_effects = self.get_state()?.get_step()?.get_effects(moment.has_used_api()).iter();
        let effects = declared_effects
            .filter(|effect| !effect.placeholder)
            .flat_map(|effect| bind_effect(effect, &self.get_scope()));
        let results: Vec<_> = effects
            .map(|effect| (EffectResult::evaluate_effect(&effect, Some(&before), Some(&current)), effect))
            .collect();
        let refuted = results.iter().find(|(result, _)| result.get_truth() != Truth::True);
        let is_unchanged = current.list_differences(baseline).is_empty();
        Some(match (results.first(), refuted) {
            (Some(_), None) if is_unchanged => WriteLanding::TrueBefore,
            _ if is_unchanged => WriteLanding::Absent,
            (Some((result, _)), None) => WriteLanding::Confirmed(result.counted_rows.clone()),
            (_, Some((result, effect))) => WriteLanding::Mismatched(
                describe_miss(effect, result, &current, Some(baseline))
                    .or_else(|| Some(super::clause::format_fault(effect, result, result.faults.first()?)))?,
            ),
            (None, None) if changed_rows.is_empty() => WriteLanding::Mismatched("a record was deleted".to_owned()),
            (None, None) => WriteLanding::Changed(changed_rows),
        })
    }

    /// Returns the last text that was typed and is no secret, and the screen just before it.
    fn find_last_typing(&self) -> Option<(&Name, &Screen)> {
        let facts = &self.get_moment().facts;
        let index = facts.iter().rposition(|fact| matches!(fact, Fact::Sent { input: Input::Type { .. }, .. }))?;
        let Fact::Sent { input: Input::Type { text, secret: None }, .. } = &facts[index] else { return None };
        let screen_count = facts[..index].iter().filter(|fact| matches!(fact, Fact::ScreenChanged { .. })).count();
        Some((text, self.get_moment().get_screen(screen_count.checked_sub(1)? as u32)))
    }

    /// Describes how the field changed the text that was typed into it, if it has a recognizable form of that text.
    pub(super) fn describe_typing_difference(&self) -> Option<String> {
        let (text, screen_before) = self.find_last_typing()?;
        let (before, after) = screen_before.focus.as_ref().zip(self.get_moment().get_last_screen().focus.as_ref())?;
        let expected = format!("{}{text}", before.value);
        let is_comparable = before.field == after.field && !after.value.is_empty() && *after.value != expected;
        let difference = Some(ValueDifference::from_values(&expected, &after.value))
            .filter(|difference| is_comparable && *difference != ValueDifference::Content)?;
        let hint = match difference {
            ValueDifference::LineBreaks if text.contains("\r\n") => "; CR and LF are each typed as Enter",
            _ => "",
        };
        Some(format!("{} has {}{hint}", after.field, difference.format_comparison(&expected, &after.value)))
    }
}
