//! The selected moment, and the state that decides where it moves: filter, search query and scanned hazards.

use serde::Serialize;

use super::arguments::{Direction, TimelineFilter};
use crate::analysis::HazardScan;
use crate::base::{Error, ErrorKind, ForkId, Name, Result, RowPath};
use crate::program::Program;
use crate::run::{MomentFlags, Run, StateRenames};

/// The position of the cursor.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Position {
    pub moment: u32,
    pub fork: ForkId,
    pub state: Option<Name>,
    pub next: Option<Name>,
    #[serde(flatten, serialize_with = "RowPath::serialize_with_index")]
    pub row_path: RowPath,
}

#[derive(Default)]
pub(super) struct Cursor {
    /// The id of the selected moment. The cursor's position is immediately after that moment.
    moment_id: u32,
    filter: Option<TimelineFilter>,
    search_query: Option<String>,
    /// Hazards that are detected only from frames, and so have no stored moment flag.
    hazard_scan: HazardScan,
}

impl Cursor {
    pub fn from_head(run: &Run) -> Self {
        Self { moment_id: run.get_head_id(), ..Self::default() }
    }

    /// Moves to the head of `run`, and discards what was derived from the previously selected fork.
    pub fn reset_to_head(&mut self, run: &Run) {
        *self = Self { filter: self.filter.take(), search_query: self.search_query.take(), ..Self::from_head(run) };
    }

    pub fn get_moment_id(&self) -> u32 {
        self.moment_id
    }

    pub fn move_to(&mut self, moment_id: u32) {
        self.moment_id = moment_id;
    }

    pub fn get_hazard_scan(&self) -> &HazardScan {
        &self.hazard_scan
    }

    pub fn get_filter(&self) -> Option<&TimelineFilter> {
        self.filter.as_ref()
    }

    /// Sets `filter`, with a step id in it replaced by the id of its state in `program`.
    pub fn set_filter(&mut self, mut filter: Option<TimelineFilter>, program: &Program) -> Result<()> {
        if let Some(TimelineFilter::State(id)) = &mut filter {
            let add_hint = |error: Error| error.with_hint("filter by `writes`, `failures`, `hazards` or a state's id");
            *id = program.resolve_state(id).map_err(add_hint)?.id.clone();
        }
        self.filter = filter;
        Ok(())
    }

    /// Stores `text` as the search query, if given. Returns the current query in lower case.
    pub fn update_search_query(&mut self, text: Option<&str>) -> Result<String> {
        if let Some(text) = text {
            self.search_query = Some(text.to_lowercase());
        }
        self.search_query.clone().ok_or_else(|| {
            Error::new(ErrorKind::InvalidState, "nothing has been searched for yet").with_hint("write `search TEXT`")
        })
    }

    /// Makes a filter on a state follow `renames`.
    pub fn apply_renames(&mut self, renames: &StateRenames) {
        if let Some(TimelineFilter::State(id)) = &mut self.filter {
            *id = renames.get_new_id(id).clone();
        }
    }

    pub fn is_at_head(&self, run: &Run) -> bool {
        self.moment_id == run.get_head_id()
    }

    /// At the head, `next` has its id after `renames`, since it will run under the current program.
    pub fn get_position(&self, run: &Run, renames: &StateRenames) -> Result<Position> {
        let entry = run.load_entry(self.moment_id)?;
        let moment = &entry.moment;
        let next = if self.is_at_head(run) {
            run.get_position().1.next_state.as_ref().map(|id| renames.get_new_id(id))
        } else {
            moment.machine_after.next_state.as_ref()
        };
        Ok(Position {
            moment: self.moment_id,
            fork: run.get_fork_id(),
            state: moment.state.clone(),
            next: next.cloned(),
            row_path: moment.stack.get_row_path(),
        })
    }

    /// Updates `hazard_scan`, so that `get_moment_flags` includes the hazards detected from frames.
    pub fn scan_hazards(&mut self, run: &Run) -> Result<()> {
        self.hazard_scan.scan_moments(run, run.get_head_id(), self.moment_id)
    }

    pub fn get_moment_flags(&self, run: &Run, moment_id: u32) -> MomentFlags {
        let flags = run.get_moment_flags()[moment_id as usize];
        if !self.hazard_scan.hazard_moment_ids.contains(&moment_id) {
            return flags;
        }
        [flags, MomentFlags::HAZARD].into_iter().collect()
    }

    /// Returns true if the moment `moment_id` passes the timeline's filter.
    pub fn matches_filter(&self, run: &Run, renames: &StateRenames, moment_id: u32) -> bool {
        let flags = self.get_moment_flags(run, moment_id);
        match &self.filter {
            None => true,
            Some(TimelineFilter::Writes) => flags.contains_any(MomentFlags::WRITE),
            Some(TimelineFilter::Failures) => flags.contains_any(MomentFlags::FAILURE),
            Some(TimelineFilter::Hazards) => flags.contains_any(MomentFlags::HAZARD),
            Some(TimelineFilter::State(id)) => {
                let (names, states) = run.get_state_indices();
                renames.get_new_id(&names[states[moment_id as usize] as usize]) == id
            }
        }
    }

    /// Iterates over the moment ids in `direction` from the cursor, nearest first, excluding the cursor.
    pub fn iter_moments_from_cursor(&self, run: &Run, direction: Direction) -> impl Iterator<Item = u32> {
        let head_id = run.get_head_id();
        let find_adjacent = move |moment_id: &u32| match direction {
            Direction::Forward => (*moment_id < head_id).then_some(moment_id + 1),
            Direction::Backward => moment_id.checked_sub(1),
        };
        std::iter::successors(find_adjacent(&self.moment_id), find_adjacent)
    }

    pub fn move_cursor(
        &mut self,
        run: &Run,
        renames: &StateRenames,
        direction: Direction,
        moment_count: u32,
    ) -> Result<()> {
        if matches!(self.filter, Some(TimelineFilter::Hazards)) {
            self.scan_hazards(run)?;
        }
        self.moment_id = self
            .iter_moments_from_cursor(run, direction)
            .filter(|moment_id| self.matches_filter(run, renames, *moment_id))
            .take(moment_count as usize)
            .last()
            .unwrap_or(self.moment_id);
        Ok(())
    }

    /// Finds the moment after which the row at `row` starts. Of several loops that have such a row, it prefers the
    /// one that shares the most callers with the cursor's stack.
    pub fn find_moment_before_row(&self, run: &Run, row: &RowPath) -> Result<u32> {
        let cursor_entry = run.load_entry(self.moment_id)?;
        let cursor_frames = &cursor_entry.moment.stack.frames;
        let outer_index = row.get_indices().first().copied().unwrap_or(0) as usize;
        let mut best_match: Option<(usize, u32)> = None;
        let mut row_starts = run.iter_flagged_moments(MomentFlags::BEFORE_ROW, ..);
        // At least this many row starts precede the next match, so they are not decoded.
        let mut skip_count = outer_index;
        while let Some(moment_id) = row_starts.nth(skip_count) {
            let entry = run.load_entry(moment_id)?;
            let stack = &entry.moment.machine_after.stack;
            let started_row = stack.get_row_path();
            skip_count = match started_row.get_indices().first().map_or(0, |index| *index as usize) {
                index if index > outer_index => outer_index,
                index => (outer_index - index).saturating_sub(1),
            };
            if started_row != *row {
                continue;
            }
            let frame_pairs = stack.frames.iter().zip(cursor_frames);
            let shared_count = frame_pairs.take_while(|(frame, other)| frame.caller == other.caller).count();
            if shared_count == stack.frames.len().min(cursor_frames.len()) {
                return Ok(moment_id);
            }
            if best_match.is_none_or(|(best_count, _)| shared_count > best_count) {
                best_match = Some((shared_count, moment_id));
            }
        }
        best_match.map(|(_, moment_id)| moment_id).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("no row {row} has started on this fork"))
                .with_hint(format!("to run until it does: `break row {row}`, then `continue`"))
        })
    }

    pub fn go_to_failure(&mut self, run: &Run, direction: Direction) -> Result<()> {
        self.scan_hazards(run)?;
        let is_failure_or_hazard = |moment_id: &u32| {
            [MomentFlags::FAILURE, MomentFlags::HAZARD]
                .into_iter()
                .any(|flags| self.get_moment_flags(run, *moment_id).contains_any(flags))
        };
        let found = self.iter_moments_from_cursor(run, direction).find(is_failure_or_hazard);
        self.moment_id = found.ok_or_else(|| {
            Error::new(
                ErrorKind::NotFound,
                format!(
                    "there is no failure or hazard {} this moment",
                    if direction == Direction::Forward { "after" } else { "before" }
                ),
            )
        })?;
        Ok(())
    }
}
