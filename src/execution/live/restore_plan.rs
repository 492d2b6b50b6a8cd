//! Plans the steps that lead from the start page to a fork's position without repeating a write.

use std::sync::Arc;

use super::LiveRunner;
use super::connection::LiveCheckpoint;
use crate::base::{Name, Result};
use crate::engine::{Fact, Input, Moment, Screen, Stack};
use crate::ledger::{AppLocation, Write};
use crate::run::{MomentEntry, Run};

pub(super) enum RestoreStep {
    /// Send this moment's input again.
    Repeat(Arc<MomentEntry>),
    /// Load the location that a write of the current rows led to.
    LoadLocation(AppLocation),
    /// Load the location that the finished rows led to.
    SkipRows(RowExit),
}

/// The locations that a row may start from.
pub(super) struct RowExit {
    /// The location after the previous row, without the values that that row typed; `None` if it is unknown.
    pub location: Option<AppLocation>,
    /// The location that the first row started from. It is given only if the previous row did not end normally, since
    /// a row may depend on where the previous one ended.
    pub fallback: Option<AppLocation>,
}

#[derive(Default)]
pub(super) struct RestorePlan {
    pub steps: Vec<RestoreStep>,
    /// The expected location at the end of the plan, and the screen at that location, if they were recorded.
    pub destination: Option<AppLocation>,
    pub screen: Option<Arc<Screen>>,
    /// Why the plan cannot be executed, if it cannot.
    pub obstacle: Option<String>,
    /// The steps that are omitted because they are possible writes.
    pub possible_writes: Vec<Name>,
    /// True if the last row was rejected, so that the app must discard what it left.
    pub follows_rejection: bool,
    /// The moments that were omitted since the last element of `steps`.
    omitted_span: Option<OmittedSpan>,
    /// True if loading `destination` could repeat a write.
    is_destination_unsafe: bool,
}

enum OmittedSpan {
    /// The span ends with this state, which is a write of the current rows.
    Write(Option<Name>),
    Rows {
        first_location: Option<AppLocation>,
        /// The texts that the latest row typed, and whether that row has ended.
        typed_values: Vec<Name>,
        has_row_ended: bool,
    },
}

impl RestorePlan {
    /// After a rejected row, a reset would lose the session of an omitted sign-in. Returns the index of the step that
    /// the plan can start from without one.
    pub fn find_reentry_index(&self) -> Option<usize> {
        let index = self.steps.iter().rposition(|step| !matches!(step, RestoreStep::Repeat(_)))?;
        (self.follows_rejection && !self.possible_writes.is_empty()).then_some(index)
    }

    fn close_omitted_span(&mut self) {
        match (self.omitted_span.take(), &self.destination) {
            (Some(OmittedSpan::Write(_)), Some(destination)) => {
                self.steps.push(RestoreStep::LoadLocation(destination.clone()))
            }
            (Some(OmittedSpan::Write(Some(step))), None) => {
                self.obstacle.get_or_insert(format!(
                    "{step} may not be sent again, and the app's address after it was not recorded"
                ));
            }
            (Some(OmittedSpan::Rows { first_location, typed_values, .. }), destination) => {
                let location = destination.as_ref().filter(|destination| !destination.is_error_page());
                let has_ended_normally = location.is_some() && self.screen.is_some() && !self.is_destination_unsafe;
                self.steps.push(RestoreStep::SkipRows(RowExit {
                    location: location.map(|location| location.without_values(&typed_values)),
                    fallback: first_location.filter(|_| !has_ended_normally),
                }));
            }
            _ => {}
        }
    }

    /// Omits `moment`, which belongs to a finished row.
    fn skip_moment(&mut self, moment: &Moment, has_changed_screen: bool) {
        if has_changed_screen && !matches!(self.omitted_span, Some(OmittedSpan::Rows { .. })) {
            self.omitted_span = Some(OmittedSpan::Rows {
                first_location: self.destination.clone(),
                typed_values: Vec::new(),
                has_row_ended: false,
            });
        }
        if let Some(OmittedSpan::Rows { typed_values, has_row_ended, .. }) = &mut self.omitted_span {
            let mut texts = moment
                .iter_inputs()
                .filter_map(|input| if let Input::Type { text, .. } = input { Some(text.clone()) } else { None })
                .peekable();
            if texts.peek().is_some() && std::mem::take(has_row_ended) {
                typed_values.clear();
            }
            typed_values.extend(texts);
            *has_row_ended |= moment.ends_row() && moment.count_continuing_rows() == 0;
        }
    }
}

/// Returns each moment of the fork with its id, and whether all its rows are still unfinished.
fn list_entries(run: &Run) -> Result<Vec<(u32, Arc<MomentEntry>, bool)>> {
    let mut entries = Vec::new();
    let mut open_row_count = usize::MAX;
    for moment_id in (1..=run.get_head_id()).rev() {
        let entry = run.load_entry(moment_id)?;
        if entry.moment.ends_row() {
            open_row_count = open_row_count.min(entry.moment.count_continuing_rows());
        }
        let is_open = entry.moment.stack.count_rows() <= open_row_count;
        entries.push((moment_id, entry, is_open));
    }
    entries.reverse();
    Ok(entries)
}

/// Removes the moments of each rejected row, so that the row after it starts where it did.
fn remove_rejected_rows(entries: &mut Vec<(u32, Arc<MomentEntry>, bool)>) {
    let mut rejected_row: Option<(Arc<Stack>, usize)> = None;
    entries.reverse();
    entries.retain(|(_, entry, _)| {
        let stack = &entry.moment.stack;
        if entry.moment.find_rejection().is_some() {
            rejected_row = stack.find_outermost_row_index().map(|index| (stack.clone(), index + 1));
        }
        rejected_row.take_if(|(rejected_stack, depth)| !rejected_stack.shares_frames(stack, *depth));
        rejected_row.is_none()
    });
    entries.reverse();
}

/// Returns the moments outside loops and those of the current rows, with their ids.
pub(super) fn list_open_entries(run: &Run) -> Result<impl Iterator<Item = (u32, Arc<MomentEntry>)>> {
    Ok(list_entries(run)?.into_iter().filter(|(.., is_open)| *is_open).map(|(moment_id, entry, _)| (moment_id, entry)))
}

impl LiveRunner {
    /// Plans the steps outside loops and those of the current rows. `current_moment` is the unfinished moment that
    /// needs the screen.
    pub(super) fn build_restore_plan(&self, run: &Run, current_moment: &Moment) -> Result<RestorePlan> {
        let mut plan = RestorePlan::default();
        let late_writes: Vec<_> = run.get_writes().iter().filter(|write| write.is_late).collect();
        let current_entry = Arc::new(MomentEntry { moment: current_moment.clone(), ..(**run.get_head()).clone() });
        let mut entries = list_entries(run)?;
        entries.push((run.get_head_id() + 1, current_entry, true));
        let last_active_entry =
            entries.iter().rfind(|(_, entry, _)| entry.moment.has_acted() || entry.moment.find_rejection().is_some());
        plan.follows_rejection = last_active_entry.is_some_and(|(_, entry, _)| entry.moment.find_rejection().is_some());
        remove_rejected_rows(&mut entries);
        for (moment_id, entry, is_open) in entries {
            let moment = &entry.moment;
            if moment.is_action_final() {
                let belongs_to_moment =
                    |write: &&Write| write.moment == moment_id && moment.step.as_ref() == Some(&write.step);
                let referenced = moment.iter_write_numbers().filter_map(|write_number| run.get_write(write_number));
                let writes: Vec<_> = referenced.chain(late_writes.iter().copied().filter(belongs_to_moment)).collect();
                self.extend_plan(&mut plan, &writes, &entry, is_open);
            }
        }
        plan.close_omitted_span();
        Ok(plan)
    }

    /// `writes` are those that `entry` sent or skipped.
    fn extend_plan(&self, plan: &mut RestorePlan, writes: &[&Write], entry: &Arc<MomentEntry>, is_open: bool) {
        let moment = &entry.moment;
        let is_skipped = moment.facts.iter().any(|fact| matches!(fact, Fact::Deduplicated { .. }));
        let has_changed_screen = (moment.has_acted() || is_skipped) && !moment.has_used_api();
        let is_write = if writes.is_empty() {
            entry.has_written
        } else {
            !writes.iter().all(|write| self.guard.index.repeatable.covers_write(write))
        };
        if !is_open {
            plan.skip_moment(moment, has_changed_screen);
        } else if has_changed_screen && !is_write && !is_skipped {
            plan.close_omitted_span();
            plan.steps.push(RestoreStep::Repeat(entry.clone()));
        } else if has_changed_screen {
            plan.omitted_span = Some(OmittedSpan::Write(moment.state.clone()));
            plan.possible_writes
                .extend(writes.iter().filter(|write| write.is_only_possible()).map(|write| write.step.clone()));
        }
        let screen = moment.get_last_screen();
        let result = writes.last().and_then(|write| write.result.as_ref());
        if has_changed_screen {
            plan.is_destination_unsafe = result.is_some_and(|result| result.is_location_unsafe);
        }
        if screen.get_ui_snapshot().is_some() {
            plan.destination = AppLocation::from_screen(
                screen,
                LiveCheckpoint::from_entry(entry).start.as_ref().or(self.get_start_url()),
            );
            plan.screen = Some(screen.clone());
        } else if has_changed_screen {
            let is_single_write = is_skipped && !moment.facts.contains(&Fact::RowDeduplicated);
            plan.destination = result.filter(|_| is_single_write).and_then(|result| result.location.clone());
            plan.screen = None;
        }
    }
}
