//! Decides whether a write that is about to be sent may be one that was already sent. If an edit makes that
//! undecidable, the two match.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::identity::{ValueHash, hash_effects, hash_row, hash_values, iter_step_actions};
use super::input_trace::{bind_effects, list_request_values};
use super::{Write, WriteIdentity};
use crate::base::Name;
use crate::engine::{RowCursor, Scope};
use crate::program::{State, Step, Worklist};

/// How closely a sent write matches the pending one, closest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WriteMatch {
    Identical,
    /// The same data, through an edited step or with edited effects.
    EditedStep,
    /// The same row and parameters, but a literal value has changed.
    EditedLiteral,
    /// Other data, which may be an edit of the sent write's row or parameters.
    EditedData,
}

/// How a sent write relates to the fork that is running.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WriteOrigin {
    /// This run or a copy of it sent the write, and the fork has not reached it.
    Prior,
    /// The user marked the write as done at a previous step of the current row, which may not have been its step.
    MarkedInRow,
    /// A moment of the fork sent or skipped the write.
    Reached,
    OtherRun,
}

/// A write that has not been sent, with the step and the scope that it was built from.
pub struct PendingWrite<'a> {
    pub write: Write,
    pub step: &'a Step,
    pub scope: Scope<'a>,
    /// For a write that is only predicted: the hashes of all values that the steps before it could type.
    pub(super) possible_values: Option<Vec<u64>>,
}

type Worklists = Vec<Arc<Worklist>>;

/// Matches writes under one version of a program and of its worklists.
pub struct WriteMatcher {
    program_actions: Vec<u32>,
    worklists: Worklists,
    /// The worklists of each previous version of the run.
    previous_worklists: Vec<Worklists>,
    row_hashes: OnceCell<HashSet<u64>>,
    previous_row_hashes: OnceCell<Vec<HashSet<u64>>>,
    /// How many rows of `worklists` have each value in each column.
    value_counts: OnceCell<HashMap<(Name, Name), u32>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum InputComparison {
    Equal,
    EqualIfNormalized,
    Different,
}

impl<'a> PendingWrite<'a> {
    pub fn new(write: Write, step: &'a Step, scope: Scope<'a>) -> Self {
        Self { write, step, scope, possible_values: None }
    }

    /// Returns `None` if the values cannot be compared: not recorded, or sent through another implementation.
    fn has_same_values(&self, sent: &WriteIdentity) -> Option<bool> {
        let pending = &self.write.identity;
        let sent_values = sent.values.as_ref().filter(|_| sent.is_api_request == pending.is_api_request)?;
        Some(match &self.possible_values {
            Some(possible_values) => sent_values.iter().all(|value| possible_values.binary_search(value).is_ok()),
            None => pending.values.as_ref() == Some(sent_values),
        })
    }

    /// Compares the values that reached `sent` with those in scope. A renamed parameter is found by its value.
    fn compare_inputs(&self, sent: &WriteIdentity) -> InputComparison {
        let compare_input = |(name, sent_hash): &(Name, ValueHash)| {
            let compare_value = |value: &str| match ValueHash::new(value) {
                hash if hash == *sent_hash => InputComparison::Equal,
                hash if hash.normalized == sent_hash.normalized => InputComparison::EqualIfNormalized,
                _ => InputComparison::Different,
            };
            match self.scope.get_value(name) {
                Some(value) => compare_value(value),
                None => {
                    let values = self.scope.list_names().into_iter().filter_map(|name| self.scope.get_value(name));
                    values.map(compare_value).min().unwrap_or(InputComparison::Different)
                }
            }
        };
        sent.inputs.iter().map(compare_input).max().unwrap_or(InputComparison::Equal)
    }

    /// True if `step` has the bound effects or the API request of `sent`.
    fn has_same_content(&self, step: &Step, sent: &WriteIdentity) -> bool {
        let has_same_effects = |is_api_request| {
            !sent.effects.is_empty() && sent.effects == hash_effects(&bind_effects(step, is_api_request, &self.scope))
        };
        let has_same_request = || {
            let values = hash_values(list_request_values(step, &self.scope).iter().map(|value| &**value));
            iter_step_actions(step).any(|action| action == sent.action) && sent.values == Some(values)
        };
        has_same_effects(false) || has_same_effects(true) || sent.is_api_request && has_same_request()
    }
}

fn count_action(actions: &[u32], action: u32) -> usize {
    actions.partition_point(|other| *other <= action) - actions.partition_point(|other| *other < action)
}

pub(super) fn hash_worklist_row(worklist: &Worklist, index: usize) -> u64 {
    let cells = worklist.iter_row(index).map(|(column, value)| (column.into(), value.into())).collect();
    hash_row(&(Name::default(), cells))
}

fn hash_worklist_rows(worklists: &Worklists) -> HashSet<u64> {
    worklists.iter().flat_map(|worklist| (0..worklist.len()).map(|index| hash_worklist_row(worklist, index))).collect()
}

impl WriteMatcher {
    pub fn new(program_actions: Vec<u32>, worklists: Worklists, previous_worklists: Vec<Worklists>) -> Self {
        Self {
            program_actions,
            worklists,
            previous_worklists,
            row_hashes: OnceCell::new(),
            previous_row_hashes: OnceCell::new(),
            value_counts: OnceCell::new(),
        }
    }

    pub fn get_program_actions(&self) -> &[u32] {
        &self.program_actions
    }

    /// True if every row of `write` is still in a worklist.
    fn has_rows_of(&self, write: &Write) -> bool {
        write.identity.rows.iter().all(|row| self.has_row(*row))
    }

    fn has_row(&self, row_hash: u64) -> bool {
        self.row_hashes.get_or_init(|| hash_worklist_rows(&self.worklists)).contains(&row_hash)
    }

    /// True if one version of the run's worklists had both rows, so that neither is an edit of the other.
    fn were_listed_together(&self, rows: [u64; 2]) -> bool {
        let versions =
            self.previous_row_hashes.get_or_init(|| self.previous_worklists.iter().map(hash_worklist_rows).collect());
        versions.iter().any(|version| rows.iter().all(|row| version.contains(row)))
    }

    pub fn match_write(&self, sent: &Write, origin: WriteOrigin, pending: &PendingWrite) -> Option<WriteMatch> {
        if !self.could_be_same_step(sent, origin, pending.step) {
            return None;
        }
        let has_same_data = self.match_data(sent, origin, pending)?;
        if !self.is_same_step(sent, origin, pending) {
            return None;
        }
        let sent = &sent.identity;
        let identity = &pending.write.identity;
        let has_same_action = iter_step_actions(pending.step).any(|action| action == sent.action);
        Some(match pending.has_same_values(sent) {
            _ if !has_same_data => WriteMatch::EditedData,
            Some(false) => WriteMatch::EditedLiteral,
            _ if sent.has_same_effects(identity) => WriteMatch::Identical,
            _ if has_same_action && sent.effects.is_empty() && identity.effects.is_empty() => WriteMatch::Identical,
            _ => WriteMatch::EditedStep,
        })
    }

    /// True if the program of `sent` had fewer steps with one of the actions of `step`.
    fn is_new_step(&self, sent: &WriteIdentity, step: &Step) -> bool {
        iter_step_actions(step)
            .any(|action| count_action(&self.program_actions, action) > count_action(&sent.program_actions, action))
    }

    /// True if the step of `sent` may have been edited or removed.
    fn is_step_missing(&self, sent: &WriteIdentity) -> bool {
        count_action(&self.program_actions, sent.action) < count_action(&sent.program_actions, sent.action).max(1)
    }

    /// The part of the comparison of steps that needs no scope.
    pub(super) fn could_be_same_step(&self, sent: &Write, origin: WriteOrigin, step: &Step) -> bool {
        let is_candidate = origin != WriteOrigin::Reached || !self.has_rows_of(sent);
        is_candidate
            && (iter_step_actions(step).any(|action| action == sent.identity.action)
                || self.is_new_step(&sent.identity, step)
                || self.is_step_missing(&sent.identity) && step.is_write())
    }

    fn is_same_step(&self, sent_write: &Write, origin: WriteOrigin, pending: &PendingWrite) -> bool {
        let sent = &sent_write.identity;
        let identity = &pending.write.identity;
        let has_same_content = pending.has_same_content(pending.step, sent);
        let mut steps = pending.scope.program.states.values().filter_map(State::get_step);
        let has_better_step = |step: &Step| {
            iter_step_actions(step).next().is_some() && step.is_write() && pending.has_same_content(step, sent)
        };
        if !has_same_content && steps.any(has_better_step) {
            return false;
        }
        if iter_step_actions(pending.step).any(|action| action == sent.action) {
            return match origin {
                WriteOrigin::MarkedInRow => identity.occurrence == sent.occurrence,
                _ => has_same_content || !self.is_previous_occurrence(sent_write, pending),
            };
        }
        if has_same_content {
            return true;
        }
        let has_same_label = sent.target_label.is_some() && sent.target_label == identity.target_label;
        match (self.is_new_step(sent, pending.step), self.is_step_missing(sent)) {
            (false, _) => false,
            (true, false) => has_same_label && sent_write.is_declared && origin != WriteOrigin::MarkedInRow,
            (true, true) => {
                origin != WriteOrigin::OtherRun || has_same_label || self.is_edit_of_program(sent, identity)
            }
        }
    }

    /// True if the pending step is a different step that has the same action as `sent` and precedes it, such as the
    /// first of two presses of Enter.
    fn is_previous_occurrence(&self, sent: &Write, pending: &PendingWrite) -> bool {
        pending.possible_values.is_none()
            && pending.write.identity.occurrence < sent.identity.occurrence
            && pending.step.id != sent.step
            && !pending.step.is_write()
            && !self.is_step_missing(&sent.identity)
    }

    /// True if the current program has the name, or more than half of the actions, of the program of `sent`.
    fn is_edit_of_program(&self, sent: &WriteIdentity, pending: &WriteIdentity) -> bool {
        let retained_actions =
            sent.program_actions.iter().filter(|action| count_action(&self.program_actions, **action) > 0);
        sent.program_name == pending.program_name || retained_actions.count() * 2 > sent.program_actions.len()
    }

    /// Returns `Some(true)` if both writes are for the same data, `Some(false)` if the pending write's data may be
    /// an edit of the sent write's, and `None` if they are for different data.
    fn match_data(&self, sent_write: &Write, origin: WriteOrigin, pending: &PendingWrite) -> Option<bool> {
        if sent_write.is_encrypted() {
            return Some(false);
        }
        let sent = &sent_write.identity;
        let identity = &pending.write.identity;
        let is_other_run = origin == WriteOrigin::OtherRun;
        let mut changed_rows = sent.rows.iter().zip(&identity.rows).filter(|(sent, pending)| sent != pending);
        let has_same_depth = sent.rows.len() == identity.rows.len();
        let is_other_row = |(sent, pending): (&u64, &u64)| {
            self.has_row(*sent) || !is_other_run && self.were_listed_together([*sent, *pending])
        };
        if has_same_depth && changed_rows.any(is_other_row) {
            return None;
        }
        if is_other_run && sent.rows.is_empty() && sent.inputs.is_empty() {
            // Only literal values reach the write, so only they and the effects can distinguish two jobs.
            let is_same_job = sent.has_same_effects(identity) || pending.has_same_values(sent) != Some(false);
            return (has_same_depth && is_same_job).then_some(true);
        }
        let has_same_rows = sent.rows == identity.rows;
        let inputs = pending.compare_inputs(sent);
        let has_evidence = has_same_rows || !sent.inputs.is_empty();
        if inputs == InputComparison::Equal && has_evidence {
            return Some(origin != WriteOrigin::Reached);
        }
        let is_similar = inputs == InputComparison::EqualIfNormalized
            || sent.has_parameterized_effects && sent.has_same_effects(identity)
            || has_same_depth && !has_same_rows && self.has_same_key(sent, &pending.scope);
        let may_be_edit = match origin {
            WriteOrigin::Prior => has_same_depth || is_similar,
            WriteOrigin::MarkedInRow => false,
            WriteOrigin::Reached => is_similar,
            WriteOrigin::OtherRun => is_similar && !sent_write.requires_equal_values,
        };
        may_be_edit.then_some(false)
    }

    /// True if each row in `scope` that differs from that of `sent` has its key. A row's key is the first column
    /// that reaches the write, and whose value no other row has.
    fn has_same_key(&self, sent: &WriteIdentity, scope: &Scope) -> bool {
        let value_counts = self.value_counts.get_or_init(|| {
            let mut counts = HashMap::new();
            for worklist in &self.worklists {
                for (column, value) in (0..worklist.len()).flat_map(|index| worklist.iter_row(index)) {
                    *counts.entry((column.into(), value.into())).or_default() += 1;
                }
            }
            counts
        });
        let has_key = |row: &RowCursor| {
            let mut keys = scope.iter_cells(row).filter_map(|(column, value)| {
                let (_, sent_hash) = sent.inputs.iter().find(|(name, _)| **name == *column)?;
                let is_unique = value_counts.get(&(column.into(), value.into())) == Some(&1);
                is_unique.then(|| ValueHash::new(value).normalized == sent_hash.normalized)
            });
            keys.next() == Some(true)
        };
        scope
            .iter_rows()
            .zip(&sent.rows)
            .all(|(row, sent_row)| hash_row(&scope.build_row_content(row)) == *sent_row || has_key(row))
    }
}
