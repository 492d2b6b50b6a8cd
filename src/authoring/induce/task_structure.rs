//! The structure that several demonstrations share: their loops, step order and optional parts.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

use super::demonstration::{ActionKey, DemonstratedAction, Demonstration};
use crate::authoring::screen_marker::find_screen_marker;
use crate::base::text::format_count;
use crate::base::{Error, ErrorKind, Name, Result};
use crate::engine::Screen;

const MAX_STEPS: usize = 1000;

/// A range of one demonstration's actions: all of them, one row, or those before or after a loop.
#[derive(Clone, Copy)]
pub struct TraceSlice<'d> {
    pub demonstration: &'d Demonstration,
    pub run_index: usize,
    start: usize,
    end: usize,
}

/// One step of the program, as its corresponding action in each slice.
pub type AlignedStep<'d> = Vec<Option<&'d DemonstratedAction>>;

pub enum TaskPart<'d> {
    /// Steps that are always performed together, and the screen text that triggers them if they are conditional.
    Steps(Vec<AlignedStep<'d>>, Option<Name>),
    Loop(TaskStructure<'d>),
}

pub struct TaskStructure<'d> {
    pub slices: Vec<TraceSlice<'d>>,
    pub parts: Vec<TaskPart<'d>>,
    /// Pairs of steps that were observed in both orders.
    pub unordered_pairs: Vec<[&'d DemonstratedAction; 2]>,
}

pub fn get_first_action<'d>(step: &AlignedStep<'d>) -> &'d DemonstratedAction {
    step.iter().flatten().next().expect("an aligned step has at least one action")
}

fn is_optional(step: &AlignedStep) -> bool {
    step.iter().any(Option::is_none)
}

impl<'d> TraceSlice<'d> {
    pub fn from_demonstration((run_index, demonstration): (usize, &'d Demonstration)) -> Self {
        Self { demonstration, run_index, start: 0, end: demonstration.actions.len() }
    }

    pub fn get_actions(&self) -> &'d [DemonstratedAction] {
        &self.demonstration.actions[self.start..self.end]
    }

    fn get_subslice(&self, start: usize, end: usize) -> Self {
        Self { start: self.start + start, end: self.start + end, ..*self }
    }

    fn get_screen_after(&self) -> &'d Arc<Screen> {
        self.demonstration.actions.get(self.end).map_or(&self.demonstration.last_screen, |action| &action.screen)
    }
}

/// Finds the actions that occur once per row: those with the same count, in every slice, as one whose values vary.
fn find_row_keys<'d>(slices: &[TraceSlice<'d>]) -> Result<Option<HashSet<&'d ActionKey>>> {
    let mut statistics = IndexMap::<&ActionKey, (Vec<usize>, HashSet<_>, bool)>::new();
    for (index, action) in slices
        .iter()
        .enumerate()
        .flat_map(|(index, slice)| slice.get_actions().iter().map(move |action| (index, action)))
    {
        let (counts, values, is_write) =
            statistics.entry(&action.key).or_insert_with(|| (vec![0; slices.len()], HashSet::new(), false));
        counts[index] += 1;
        values.insert((index, &action.typed_text, &action.values, &action.identity_result));
        *is_write |= action.is_write;
    }
    let list_keys_with_counts = |counts: &Vec<usize>| {
        statistics.iter().filter(|(_, (others, ..))| others == counts).map(|(key, _)| *key).collect::<HashSet<_>>()
    };
    let varying = statistics.values().filter(|(counts, values, _)| !counts.contains(&0) && values.len() > slices.len());
    let Some((counts, keys)) =
        varying.map(|(counts, ..)| (counts, list_keys_with_counts(counts))).rev().max_by_key(|(_, keys)| keys.len())
    else {
        return Ok(None);
    };
    match counts.iter().all(|times| *times == counts[0]) {
        true if keys.iter().any(|key| statistics[*key].2) => Err(Error::new(
            ErrorKind::InvalidInput,
            format!(
                "every run writes {}, so it is unknown whether that count is fixed",
                format_count(counts[0], "time")
            ),
        )
        .with_hint(format!(
            "demonstrate the task with {} instead of {}",
            format_count(counts[0] + 1, "row"),
            counts[0]
        ))),
        is_fixed => Ok((!is_fixed).then_some(keys)),
    }
}

/// Splits `slices` into the parts before the rows, the rows, and the parts after the rows.
fn split_at_rows<'d>(slices: &[TraceSlice<'d>], keys: &HashSet<&ActionKey>) -> [Vec<TraceSlice<'d>>; 3] {
    let find_row_starts = |slice: &TraceSlice| {
        let mut starts = Vec::new();
        let mut seen = HashSet::new();
        for (index, action) in slice.get_actions().iter().enumerate().filter(|(_, action)| keys.contains(&action.key)) {
            if starts.is_empty() || seen.contains(&action.key) {
                starts.push(index);
                seen.clear();
            }
            seen.insert(action.key.clone());
        }
        starts
    };
    let starts: Vec<_> = slices.iter().map(find_row_starts).collect();
    let inner = slices
        .iter()
        .zip(&starts)
        .flat_map(|(slice, starts)| &slice.get_actions()[starts[0]..starts[starts.len() - 1]]);
    let row_action_keys: HashSet<_> = inner.map(|action| &action.key).collect();
    let [mut before, mut rows, mut after]: [Vec<_>; 3] = Default::default();
    for (slice, mut bounds) in slices.iter().zip(starts) {
        let actions = slice.get_actions();
        let last = actions.iter().rposition(|action| keys.contains(&action.key)).map_or(0, |index| index + 1);
        bounds.push(last + actions[last..].iter().take_while(|action| row_action_keys.contains(&action.key)).count());
        before.push(slice.get_subslice(0, bounds[0]));
        rows.extend(bounds.windows(2).map(|pair| slice.get_subslice(pair[0], pair[1])));
        after.push(slice.get_subslice(bounds[bounds.len() - 1], actions.len()));
    }
    [before, rows, after]
}

/// Merges the actions of `slices` in the first slice's order, inserting each other action after its predecessor.
fn align_actions<'d>(slices: &[TraceSlice<'d>]) -> Result<Vec<AlignedStep<'d>>> {
    let mut merged = IndexMap::<(&ActionKey, usize), AlignedStep>::new();
    for (index, slice) in slices.iter().enumerate() {
        let mut occurrence_counts = HashMap::<_, usize>::new();
        let mut insert_index = 0;
        for action in slice.get_actions() {
            let occurrence =
                occurrence_counts.entry(&action.key).and_modify(|occurrence| *occurrence += 1).or_default();
            let step_index = merged.get_index_of(&(&action.key, *occurrence)).unwrap_or_else(|| {
                merged.insert_before(insert_index, (&action.key, *occurrence), vec![None; slices.len()]).0
            });
            merged[step_index][index] = Some(action);
            insert_index = step_index + 1;
            if merged.len() > MAX_STEPS {
                return Err(Error::new(ErrorKind::InvalidInput, "the runs share no structure of under 1,000 steps")
                    .with_hint("demonstrate one task, with a few rows"));
            }
        }
    }
    Ok(merged.into_values().collect())
}

impl<'d> TaskStructure<'d> {
    pub fn from_slices(slices: Vec<TraceSlice<'d>>, is_row: bool) -> Result<Self> {
        let mut structure = Self { slices: slices.clone(), parts: Vec::new(), unordered_pairs: Vec::new() };
        structure.add_slices(&slices, is_row)?;
        Ok(structure)
    }

    fn add_slices(&mut self, slices: &[TraceSlice<'d>], is_row: bool) -> Result<()> {
        match find_row_keys(slices)? {
            Some(_) if is_row => Err(Error::new(
                ErrorKind::InvalidInput,
                "the rows contain nested loops, and a worklist row cannot contain a list",
            )
            .with_hint("demonstrate it with one such step in each row")),
            Some(keys) => {
                let [before, rows, after] = split_at_rows(slices, &keys);
                self.add_slices(&before, false)?;
                self.parts.push(TaskPart::Loop(Self::from_slices(rows, true)?));
                self.add_slices(&after, false)
            }
            None => self.add_sequence(slices),
        }
    }

    fn add_sequence(&mut self, slices: &[TraceSlice<'d>]) -> Result<()> {
        let steps = align_actions(slices)?;
        for (index, first_step) in steps.iter().enumerate() {
            steps[index + 1..].iter().try_for_each(|second_step| self.check_order(slices, first_step, second_step))?;
        }
        let mut end_index = 0;
        for group in steps.chunk_by(|a, b| a.iter().map(Option::is_some).eq(b.iter().map(Option::is_some))) {
            end_index += group.len();
            let is_guarded = |step: &AlignedStep| get_first_action(step).step["guard"]["on_unmet"] == "skip";
            let needs_branch = is_optional(&group[0]) && !group.iter().all(is_guarded);
            let marker = needs_branch.then(|| find_branch_marker(slices, group, &steps[end_index..])).transpose()?;
            self.parts.push(TaskPart::Steps(group.to_vec(), marker));
        }
        Ok(())
    }

    fn check_order(
        &mut self,
        slices: &[TraceSlice<'d>],
        first_step: &AlignedStep<'d>,
        second_step: &AlignedStep<'d>,
    ) -> Result<()> {
        let is_swapped = |(first_step, second_step): (&Option<&DemonstratedAction>, &Option<&DemonstratedAction>)| {
            first_step.zip(*second_step).is_some_and(|(first_step, second_step)| {
                std::ptr::from_ref(first_step) > std::ptr::from_ref(second_step)
            })
        };
        let Some(index) = first_step.iter().zip(second_step).position(is_swapped) else { return Ok(()) };
        let [a, b] = [first_step, second_step].map(get_first_action);
        let description = format!(
            "{} comes before {} in {}, and after it elsewhere",
            b.describe_action(),
            a.describe_action(),
            slices[index].demonstration.name
        );
        if [first_step, second_step].into_iter().flatten().flatten().any(|action| action.is_write) {
            return Err(Error::new(ErrorKind::InvalidInput, format!("{description}; around a write, order matters"))
                .with_hint("demonstrate it again with the write where it belongs, and leave the other run out"));
        }
        if is_optional(first_step) || is_optional(second_step) {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!("{description}; and one of them is not always done"),
            )
            .with_hint("demonstrate that step only at the position where it is needed"));
        }
        self.unordered_pairs.push([a, b]);
        Ok(())
    }
}

/// Finds text that was on the screen whenever the steps in `group` were performed, and never when they were omitted.
fn find_branch_marker(slices: &[TraceSlice], group: &[AlignedStep], later_steps: &[AlignedStep]) -> Result<Name> {
    let positive_screens: Vec<_> = group[0].iter().flatten().map(|action| action.screen.clone()).collect();
    let skipping_slices = slices.iter().enumerate().filter(|(index, _)| group[0][*index].is_none());
    let get_next_screen = |(index, slice): (usize, &TraceSlice)| {
        let next = later_steps.iter().filter_map(|step| step[index]).min_by_key(|action| std::ptr::from_ref(*action));
        next.map_or(slice.get_screen_after(), |action| &action.screen).clone()
    };
    let negative_screens: Vec<_> = skipping_slices.map(get_next_screen).collect();
    let values: Vec<_> =
        slices.iter().flat_map(TraceSlice::get_actions).filter_map(|action| action.typed_text.clone()).collect();
    let describe_counts = |action: &DemonstratedAction| {
        format!(
            "{} is done {} and left out {}",
            action.describe_action(),
            format_count(positive_screens.len(), "time"),
            format_count(negative_screens.len(), "time")
        )
    };
    if let Some(write) = group
        .iter()
        .flatten()
        .flatten()
        .find(|action| action.is_write)
        .filter(|_| positive_screens.len().min(negative_screens.len()) < 2)
    {
        let rare_case = if positive_screens.len() < 2 { "done" } else { "left out" };
        return Err(Error::new(
            ErrorKind::InvalidInput,
            format!("{}, which is too little evidence to guard a write", describe_counts(write)),
        )
        .with_hint(format!("demonstrate another case in which it is {rare_case}")));
    }
    find_screen_marker(&positive_screens, &negative_screens, &values).ok_or_else(|| {
        Error::new(
            ErrorKind::InvalidInput,
            format!(
                "{}, and no text on the screen distinguishes those cases",
                describe_counts(get_first_action(&group[0]))
            ),
        )
        .with_hint("demonstrate it again, doing that step only where the screen requires it")
    })
}
