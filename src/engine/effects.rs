//! Binds effects to parameter values, and evaluates them against the records.

use sha2::{Digest, Sha256};

use super::{Cause, Record, RecordRow, RecordValue, Records, Scope, Secrets, Truth};
use crate::base::{Name, RecordsVersion};

use crate::program::{Effect, EffectKind, Expression, Selector};

/// Identifies an effect by its bound content.
pub type EffectKey = [u8; 16];

/// An effect in which each parameter is replaced with its value.
pub type BoundEffect = Effect<Name>;

/// The result of evaluating one effect against the records.
#[derive(Debug, Default)]
pub struct EffectResult {
    /// The records that were counted.
    pub counted_rows: Vec<RecordRow>,
    /// Empty if the effect is confirmed.
    pub faults: Vec<EffectFault>,
}

#[derive(Debug, PartialEq)]
pub enum EffectFault {
    Unreadable,
    /// Without a baseline, new records cannot be distinguished from existing ones.
    NoBaseline,
    NoIdentity,
    Count,
    Field {
        actual: Name,
    },
    Lost(Vec<RecordRow>),
    Changed(Vec<RecordRow>),
    Member {
        selector: Selector<Name>,
        expected_count: usize,
        actual_count: usize,
    },
    Undeclared(Vec<RecordRow>),
}

pub fn evaluate_expression(expression: &Expression, scope: &Scope) -> Result<Name, Cause> {
    let (name, map) = match expression {
        Expression::Literal(text) => return Ok(text.clone()),
        Expression::Param { name, map } => (name, map),
    };
    let value = if &**name == "__run_id__" { Some(&*scope.inputs.run_id) } else { scope.get_value(name) };
    let value = value.ok_or_else(|| Cause::MissingEffectParam { param: name.clone() })?;
    let Some(map) = map else { return Ok(value.into()) };
    let mapped = map.iter().find(|(from, _)| **from == *value).map(|(_, to)| to.clone());
    mapped.ok_or_else(|| Cause::UnmappedEffectValue { param: name.clone(), value: value.into() })
}

/// Replaces each parameter in `effect` with its value in `scope`. The error names the missing value.
pub fn bind_effect(effect: &Effect, scope: &Scope) -> Result<BoundEffect, Cause> {
    effect.try_map_values(|expression| evaluate_expression(expression, scope))
}

pub fn bind_selector(selector: &Selector<Expression>, scope: &Scope) -> Result<Selector<Name>, Cause> {
    selector.iter().map(|(field, value)| Ok((field.clone(), evaluate_expression(value, scope)?))).collect()
}

/// Hashes `effect` without its risk and its timeout, which the runtime ignores when it compares effects.
pub fn compute_effect_key(effect: &BoundEffect) -> EffectKey {
    let sort_selector =
        |selector: &Selector<Name>| selector.iter().cloned().collect::<std::collections::BTreeMap<_, _>>();
    let new_set = (effect.kind == EffectKind::ExactNewSet)
        .then(|| (effect.new_records.iter().map(sort_selector).collect::<Vec<_>>(), &effect.identity_field));
    let flags = [effect.forbid_loss, effect.new_only, effect.forbid_change];
    let content = (
        effect.kind.get_keyword(),
        sort_selector(&effect.selector),
        &effect.field,
        &effect.value,
        effect.count,
        &effect.key,
        &effect.key_field,
        flags,
        new_set,
    );
    let hash = Sha256::digest(serde_json::to_vec(&content).unwrap_or_default());
    std::array::from_fn(|index| hash[index])
}

impl EffectResult {
    /// Evaluates `effect`. `before` or `current` is `None` if that version of the records could not be read.
    pub fn evaluate_effect(effect: &BoundEffect, before: Option<&Records>, current: Option<&Records>) -> Self {
        let build_failure = |fault| Self { counted_rows: Vec::new(), faults: vec![fault] };
        match (effect.kind, before, current) {
            (_, _, None) => build_failure(EffectFault::Unreadable),
            (EffectKind::FieldEquals, _, Some(current)) => evaluate_field_equals(effect, current),
            (EffectKind::ExactNewSet, Some(before), Some(current))
                if has_row_without_identity(effect, before) || has_row_without_identity(effect, current) =>
            {
                build_failure(EffectFault::NoIdentity)
            }
            (EffectKind::ExactNewSet, Some(before), Some(current)) => evaluate_exact_new_set(effect, before, current),
            (EffectKind::RecordWritten, _, Some(current)) if before.is_some() || !effect.new_only => {
                evaluate_record_written(effect, before, current)
            }
            _ => build_failure(EffectFault::NoBaseline),
        }
    }

    /// Returns `True` if the effect is confirmed, `False` if it is refuted, and `Unknown` if it is indeterminate.
    pub fn get_truth(&self) -> Truth {
        match self.faults.first() {
            None => Truth::True,
            Some(EffectFault::Unreadable | EffectFault::NoBaseline | EffectFault::NoIdentity) => Truth::Unknown,
            Some(_) => Truth::False,
        }
    }

    /// True if `effect` is a `record_written` that only records from version `baseline` or older confirm.
    pub fn is_stale(&self, effect: &Effect, baseline: RecordsVersion) -> bool {
        let is_confirmed = effect.kind == EffectKind::RecordWritten && self.faults.is_empty();
        is_confirmed
            && !self.counted_rows.is_empty()
            && self.counted_rows.iter().all(|row| row.since_version <= baseline)
    }

    fn from_counted_rows(counted_rows: Vec<RecordRow>, expected_count: i64) -> Self {
        let faults = if counted_rows.len() as i64 == expected_count { Vec::new() } else { vec![EffectFault::Count] };
        Self { counted_rows, faults }
    }

    fn add_fault(&mut self, build_fault: fn(Vec<RecordRow>) -> EffectFault, rows: impl Iterator<Item = RecordRow>) {
        let rows: Vec<_> = rows.collect();
        if !rows.is_empty() {
            self.faults.push(build_fault(rows));
        }
    }
}

/// True if `records` already contain the result of a write that has `effects` and sends `sent_values`. An effect
/// that counts only new records is evidence only if the effects name every sent value.
pub fn are_effects_satisfied(effects: &[BoundEffect], sent_values: &[Name], records: &Records) -> bool {
    let is_named = |value: &Name| {
        effects.iter().any(|effect| {
            let selected = effect.selector.iter().chain(effect.new_records.iter().flatten()).map(|(_, value)| value);
            selected.chain(&effect.value).chain(&effect.key).any(|named| named == value)
        })
    };
    let covers_sent_values = sent_values.iter().all(is_named);
    let is_satisfied = |effect: &BoundEffect| {
        let has_enough = || {
            effect.count > 0 && records.list_matching_rows(&effect.build_keyed_selector()).len() as i64 >= effect.count
        };
        match effect.kind {
            _ if effect.placeholder => false,
            EffectKind::ExactNewSet => {
                let has_member = |member: &Selector<Name>| {
                    !records.list_matching_rows(&[&effect.selector[..], member].concat()).is_empty()
                };
                covers_sent_values && has_enough() && effect.new_records.iter().all(has_member)
            }
            EffectKind::RecordWritten if effect.new_only => covers_sent_values && has_enough(),
            EffectKind::RecordWritten if effect.count > 0 => has_enough(),
            _ => EffectResult::evaluate_effect(effect, Some(records), Some(records)).get_truth() == Truth::True,
        }
    };
    // An effect that forbids new records is no evidence about the existing ones.
    let mut evidence = effects.iter().filter(|effect| effect.count > 0 || !effect.new_only).peekable();
    evidence.peek().is_some() && evidence.all(is_satisfied)
}

/// Lists the records that match `selector` and are not in `before`. Only changed slots need to be examined.
fn list_added_rows(
    selector: &[(Name, Name)],
    identity_field: &str,
    before: &Records,
    current: &Records,
) -> Vec<RecordRow> {
    let changed = current.list_differences(before.get_version()).into_iter().filter_map(|(_, row)| row);
    changed
        .filter(|row| {
            row.record.matches_selector(selector) && before.find_by_identity(&row.record, identity_field).is_none()
        })
        .collect()
}

fn iter_replaced_rows(before: &Records, current: &Records) -> impl Iterator<Item = RecordRow> + Clone + use<> {
    current.list_differences(before.get_version()).into_iter().filter_map(|(row, _)| row)
}

fn evaluate_record_written(effect: &BoundEffect, before: Option<&Records>, current: &Records) -> EffectResult {
    let selector = effect.build_keyed_selector();
    let counted_rows = before.filter(|_| effect.new_only).map_or_else(
        || current.list_matching_rows(&selector),
        |before| list_added_rows(&selector, "id", before, current),
    );
    let mut result = EffectResult::from_counted_rows(counted_rows, effect.count);
    let Some(before) = before else { return result };
    let unrelated_rows =
        iter_replaced_rows(before, current).filter(|row| !row.record.matches_selector(&effect.selector));
    if effect.forbid_loss {
        result.add_fault(
            EffectFault::Lost,
            unrelated_rows.clone().filter(|row| current.find_same_record(&row.record).is_none()),
        );
    }
    if effect.forbid_change {
        result.add_fault(
            EffectFault::Changed,
            unrelated_rows.filter(|row| {
                current
                    .find_same_record(&row.record)
                    .is_some_and(|updated| has_different_fields(&row.record, &updated.record))
            }),
        );
    }
    result
}

fn has_different_fields(previous: &Record, updated: &Record) -> bool {
    let is_equal =
        |a: &RecordValue, b: &RecordValue| match (a, b) {
            (RecordValue::Int(number), RecordValue::Text(text))
            | (RecordValue::Text(text), RecordValue::Int(number)) => text.trim().parse() == Ok(*number as f64),
            (RecordValue::Int(number), RecordValue::Bool(truth))
            | (RecordValue::Bool(truth), RecordValue::Int(number)) => *number == i64::from(*truth),
            _ => a == b,
        };
    previous.0.iter().chain(&updated.0).any(|(field, _)| !is_equal(previous.get_field(field), updated.get_field(field)))
}

fn evaluate_field_equals(effect: &BoundEffect, current: &Records) -> EffectResult {
    let mut result = EffectResult::from_counted_rows(current.list_matching_rows(&effect.build_keyed_selector()), 1);
    if let [row] = &result.counted_rows[..] {
        let value =
            effect.field.as_ref().map(|field| row.record.get_field(field)).filter(|value| **value != RecordValue::Null);
        let actual = value.map(RecordValue::to_text).unwrap_or_default();
        if !Secrets::could_equal(&actual, effect.value.as_deref().unwrap_or("")) {
            result.faults.push(EffectFault::Field { actual: actual.into() });
        }
    }
    result
}

fn has_row_without_identity(effect: &BoundEffect, records: &Records) -> bool {
    let candidates = records.list_matching_rows(&[(effect.identity_field.clone(), RecordValue::Null.to_text().into())]);
    candidates.iter().any(|row| *row.record.get_field(&effect.identity_field) == RecordValue::Null)
}

fn evaluate_exact_new_set(effect: &BoundEffect, before: &Records, current: &Records) -> EffectResult {
    let new_rows = list_added_rows(&effect.selector, &effect.identity_field, before, current);
    let mut result = EffectResult::from_counted_rows(new_rows.clone(), effect.count);
    let is_same_selector =
        |a: &Selector<Name>, b: &Selector<Name>| a.len() == b.len() && a.iter().all(|pair| b.contains(pair));
    for (index, member) in effect.new_records.iter().enumerate() {
        let expected_count = effect.new_records.iter().filter(|other| is_same_selector(member, other)).count();
        let actual_count = new_rows.iter().filter(|row| row.record.matches_selector(member)).count();
        if actual_count != expected_count
            && !effect.new_records[..index].iter().any(|other| is_same_selector(member, other))
        {
            result.faults.push(EffectFault::Member { selector: member.clone(), expected_count, actual_count });
        }
    }
    result.add_fault(
        EffectFault::Undeclared,
        new_rows.into_iter().filter(|row| !effect.new_records.iter().any(|member| row.record.matches_selector(member))),
    );
    if effect.forbid_loss {
        let selected_rows =
            iter_replaced_rows(before, current).filter(|row| row.record.matches_selector(&effect.selector));
        result.add_fault(
            EffectFault::Lost,
            selected_rows.filter(|row| current.find_by_identity(&row.record, &effect.identity_field).is_none()),
        );
    }
    result
}
