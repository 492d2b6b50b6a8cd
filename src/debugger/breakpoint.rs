//! Breakpoints. Whether one stops at a moment depends only on the moments up to it, so they stop at
//! the same moments forward and backward. They refer to states by id, so they remain valid after a reload.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::base::text::quote_text;
use crate::base::{Error, ErrorKind, Name, Result, RowPath};
use crate::engine::{Truth, Verdict};
use crate::program::{Predicate, Program, parse_leading_string, parse_predicate};
use crate::run::{MomentFlags, Run, StateRenames};

#[derive(Debug, Clone, PartialEq)]
pub struct Breakpoint {
    pub trigger: BreakpointTrigger,
    pub condition: Option<Predicate>,
    pub(super) hit_condition: Option<HitCondition>,
}

/// The 1-based number of the hit to stop at, and whether to stop at all later hits too.
pub(super) type HitCondition = (u32, bool);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum BreakpointTrigger {
    /// Before the state with this id.
    State(Name),
    /// Before this row.
    Row(#[serde(deserialize_with = "deserialize_row_path")] RowPath),
    /// Before any write.
    Write,
    /// After a step whose guard was false.
    Guard,
    /// After a failure that a handler caught.
    Handled,
}

/// Reads a path, or the 1-based number that runs of format 1 store.
fn deserialize_row_path<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<RowPath, D::Error> {
    match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::Number(number) => Ok(RowPath::parse_numbers(&number.to_string()).unwrap_or_default()),
        path => RowPath::deserialize(path).map_err(serde::de::Error::custom),
    }
}

impl BreakpointTrigger {
    /// `on write` never names a state. `write` alone does, if the program has a state with that id.
    pub fn parse_argument(text: &str) -> Result<Self> {
        if let Some((id, "")) = parse_leading_string(text) {
            return Ok(Self::State(id.into()));
        }
        let kind = text.strip_prefix("on ").map(str::trim);
        match (kind.unwrap_or(text).strip_prefix("row "), kind) {
            (Some(row), _) => RowPath::parse_numbers(row).map(Self::Row).ok_or_else(|| {
                Error::new(ErrorKind::Usage, format!("{} is not a row number", quote_text(row)))
                    .with_hint("rows are counted from 1, and `row 3.2` is row 2 of the loop inside row 3")
            }),
            (None, Some(kind)) => Self::from_keyword(kind).ok_or_else(|| {
                Error::new(ErrorKind::Usage, format!("cannot stop on {}", quote_text(kind)))
                    .with_hint("write `write`, `guard`, `handled` or `row N`")
            }),
            (None, None) => Ok(Self::State(text.into())),
        }
    }

    fn from_keyword(keyword: &str) -> Option<Self> {
        [Self::Write, Self::Guard, Self::Handled].into_iter().find(|kind| kind.to_string() == keyword)
    }

    /// Replaces a step id with the id of its state. An unknown id that is a trigger keyword becomes that trigger.
    pub fn resolve_state_id(self, program: &Program) -> Result<Self> {
        let Self::State(id) = &self else { return Ok(self) };
        program
            .resolve_state(id)
            .map(|state| Self::State(state.id.clone()))
            .or_else(|error| Self::from_keyword(id).ok_or(error))
    }
}

impl Breakpoint {
    pub fn from_trigger(trigger: BreakpointTrigger) -> Self {
        Self { trigger, condition: None, hit_condition: None }
    }

    /// For a breakpoint on a state, returns the state id and whether it has a condition or a hit count.
    pub fn get_state_marker(&self) -> Option<(Name, bool)> {
        let BreakpointTrigger::State(id) = &self.trigger else { return None };
        Some((id.clone(), self.condition.is_some() || self.hit_condition.is_some()))
    }

    pub fn parse_arguments<'t>(text: &'t str) -> Result<Self> {
        // A quoted id may contain the keywords `if` and `hit`.
        let id_end = parse_leading_string(text).map_or(0, |(_, rest)| text.len() - rest.len());
        let split_at_keyword = |text: &'t str, keyword: &str| match text[id_end..].split_once(keyword) {
            Some((before, after)) => (&text[..id_end + before.len()], Some(after.trim())),
            None => (text, None),
        };
        let (text, condition) = split_at_keyword(text, " if ");
        if text.ends_with(" if") || text.ends_with(" hit") {
            return Err(Error::new(ErrorKind::Usage, format!("{} is incomplete", quote_text(text)))
                .with_hint("write `break save hit 2 if mode == \"go\"`"));
        }
        let (text, hit_text) = split_at_keyword(text, " hit ");
        let parse_hit_condition = |hit_text: &str| {
            let hit_count = hit_text.trim_end_matches('+').parse().ok().filter(|hit_count| *hit_count > 0);
            hit_count.map(|hit_count| (hit_count, hit_text.ends_with('+'))).ok_or_else(|| {
                Error::new(ErrorKind::Usage, format!("{} is not a hit count", quote_text(hit_text)))
                    .with_hint("write `hit 3`, or `hit 3+` for all from the third")
            })
        };
        Ok(Self {
            trigger: BreakpointTrigger::parse_argument(text.trim())?,
            condition: condition.map(parse_predicate).transpose()?,
            hit_condition: hit_text.map(parse_hit_condition).transpose()?,
        })
    }

    /// Returns true if the position after `moment_id` is a hit. A condition with an unknown verdict counts as true.
    pub(super) fn is_hit(&self, run: &Run, renames: &StateRenames, moment_id: u32) -> Result<bool> {
        let (names, states) = run.get_state_indices();
        let flags = run.get_moment_flags()[moment_id as usize];
        let is_excluded = match &self.trigger {
            BreakpointTrigger::State(id) => {
                states.get(moment_id as usize + 1).is_some_and(|next| renames.get_new_id(&names[*next as usize]) != id)
            }
            BreakpointTrigger::Row(_) => !flags.contains_any(MomentFlags::BEFORE_ROW),
            BreakpointTrigger::Write => false,
            BreakpointTrigger::Guard => !flags.contains_any(MomentFlags::FALSE_GUARD),
            BreakpointTrigger::Handled => !flags.contains_any(MomentFlags::HANDLED),
        };
        if is_excluded {
            return Ok(false);
        }
        let entry = run.load_entry(moment_id)?;
        let moment = &entry.moment;
        let setup = run.load_setup(entry.setup_id)?;
        let next = moment.machine_after.next_state.as_ref().filter(|_| moment.stop.is_none());
        let (is_triggered, stack) = match &self.trigger {
            BreakpointTrigger::State(id) => {
                (next.map(|next| renames.get_new_id(next)) == Some(id), &moment.machine_after.stack)
            }
            BreakpointTrigger::Row(row) => {
                (moment.machine_after.stack.get_row_path() == *row, &moment.machine_after.stack)
            }
            BreakpointTrigger::Write => (
                next.and_then(|id| setup.program.get_state(id)?.get_step()).is_some_and(|step| step.is_write()),
                &moment.machine_after.stack,
            ),
            BreakpointTrigger::Guard | BreakpointTrigger::Handled => (true, &moment.stack),
        };

        Ok(is_triggered
            && self.condition.as_ref().is_none_or(|condition| {
                Verdict::from_predicate(
                    &condition.with_program_anchors(&setup.program),
                    &setup.build_scope(stack),
                    &run.get_frames().attach_blocking_reader(moment.get_last_screen(), &setup),
                )
                .truth
                    != Truth::False
            }))
    }
}

impl Display for BreakpointTrigger {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::State(id) => f.write_str(id),
            Self::Row(row) => write!(f, "row {row}"),
            Self::Write => f.write_str("write"),
            Self::Guard => f.write_str("guard"),
            Self::Handled => f.write_str("handled"),
        }
    }
}

impl Display for Breakpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.trigger.fmt(f)?;
        if let Some((target_hit, includes_later)) = self.hit_condition {
            write!(f, " hit {target_hit}{}", if includes_later { "+" } else { "" })?;
        }
        if let Some(condition) = &self.condition {
            write!(f, " if {condition}")?;
        }
        Ok(())
    }
}
