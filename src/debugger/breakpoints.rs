//! The breakpoints and watches of a session, with their hit counts and their stored form.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::breakpoint::{Breakpoint, BreakpointTrigger, HitCondition};
use crate::base::{Error, ErrorKind, Result};
use crate::engine::Secrets;
use crate::program::{Predicate, parse_predicate};
use crate::run::{Run, StateRenames};

#[derive(Default)]
pub struct Breakpoints {
    entries: Vec<BreakpointEntry>,
    watches: Vec<Predicate>,
    last_id: u32,
    /// The value of `last_id` when breakpoints were last checked before the run's first state.
    last_id_at_start: u32,
}

struct BreakpointEntry {
    id: u32,
    breakpoint: Breakpoint,
    /// The number of moments counted from the start, and the number of hits among them.
    hit_cache: (u32, u32),
}

impl BreakpointEntry {
    /// Returns the number of hits before `moment_id`, and updates `hit_cache`.
    fn count_hits_before(&mut self, run: &Run, renames: &StateRenames, moment_id: u32) -> Result<u32> {
        let (cached_moment_count, cached_hit_count) = self.hit_cache;
        let mut hits_between = 0;
        for other_id in cached_moment_count.min(moment_id)..cached_moment_count.max(moment_id) {
            hits_between += u32::from(self.breakpoint.is_hit(run, renames, other_id)?);
        }
        self.hit_cache = (
            moment_id,
            if cached_moment_count < moment_id {
                cached_hit_count + hits_between
            } else {
                cached_hit_count - hits_between
            },
        );
        Ok(self.hit_cache.1)
    }
}

impl Breakpoints {
    pub fn get_watches(&self) -> &[Predicate] {
        &self.watches
    }

    pub fn add_watch(&mut self, predicate: Predicate) {
        if !self.watches.contains(&predicate) {
            self.watches.push(predicate);
        }
    }

    /// Removes the watch with the 1-based `watch_number`, or all watches if it is `None`.
    pub fn remove_watches(&mut self, watch_number: Option<u32>) -> Result<()> {
        match watch_number.map(|watch_number| watch_number as usize) {
            None => self.watches.clear(),
            Some(watch_number) if (1..=self.watches.len()).contains(&watch_number) => {
                self.watches.remove(watch_number - 1);
            }
            Some(watch_number) => {
                return Err(Error::new(ErrorKind::NotFound, format!("there is no watch {watch_number}"))
                    .with_hint("they are numbered from 1, as `watch` lists them"));
            }
        }
        Ok(())
    }

    /// Returns the stored form of the breakpoints and watches that contain none of `secrets`.
    pub fn serialize_without_secrets(&self, secrets: &Secrets) -> Value {
        let is_safe =
            |predicate: &&Predicate| !predicate.list_literals().into_iter().any(|text| secrets.is_present_in(&text));
        let breakpoints =
            self.iter().filter(|(_, breakpoint)| breakpoint.condition.iter().all(|condition| is_safe(&condition)));
        json!(StoredBreakpoints {
            breakpoints: breakpoints
                .map(|(_, breakpoint)| (
                    breakpoint.trigger.clone(),
                    breakpoint.hit_condition,
                    breakpoint.condition.as_ref().map(ToString::to_string)
                ))
                .collect(),
            watches: self.watches.iter().filter(is_safe).map(ToString::to_string).collect(),
        })
    }

    /// Adds the breakpoints and watches that are stored with `run`.
    pub fn restore_from_run(&mut self, run: &Run) {
        let StoredBreakpoints { breakpoints, watches } =
            StoredBreakpoints::deserialize(run.get_breakpoints()).unwrap_or_default();
        for (trigger, hit_condition, condition) in breakpoints {
            self.add_breakpoint(Breakpoint {
                trigger,
                hit_condition,
                condition: condition.and_then(|line| parse_predicate(&line).ok()),
            });
        }
        self.watches.extend(watches.iter().filter_map(|line| parse_predicate(line).ok()));
    }

    pub fn add_breakpoint(&mut self, breakpoint: Breakpoint) -> u32 {
        self.remove_matching(|_, existing| *existing == breakpoint);
        self.last_id += 1;
        self.entries.push(BreakpointEntry { id: self.last_id, breakpoint, hit_cache: (0, 0) });
        self.last_id
    }

    /// Returns the number of breakpoints removed.
    pub fn remove_matching(&mut self, should_remove: impl Fn(u32, &Breakpoint) -> bool) -> usize {
        self.entries.extract_if(.., |entry| should_remove(entry.id, &entry.breakpoint)).count()
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &Breakpoint)> {
        self.entries.iter().map(|entry| (entry.id, &entry.breakpoint))
    }

    pub fn reset_hit_counts(&mut self) {
        self.entries.iter_mut().for_each(|entry| entry.hit_cache = (0, 0));
    }

    /// Moves each breakpoint on a renamed state to its new id. Returns true if there was one.
    pub fn apply_renames(&mut self, renames: &StateRenames) -> bool {
        let mut has_changed = false;
        for entry in &mut self.entries {
            if let BreakpointTrigger::State(id) = &mut entry.breakpoint.trigger {
                let new_id = renames.get_new_id(id).clone();
                has_changed |= std::mem::replace(id, new_id) != *id;
            }
        }
        has_changed
    }

    /// Finds a breakpoint that stops before the first state. Each does so only once, so that the run can start.
    pub fn find_stop_at_start(&mut self, run: &Run, renames: &StateRenames) -> Result<Option<(u32, Breakpoint)>> {
        let found =
            self.find_stop_after(run, renames, 0)?.filter(|(breakpoint_id, _)| *breakpoint_id > self.last_id_at_start);
        self.last_id_at_start = self.last_id;
        Ok(found)
    }

    /// Finds the first breakpoint that stops after `moment_id`, and returns it with its id.
    pub fn find_stop_after(
        &mut self,
        run: &Run,
        renames: &StateRenames,
        moment_id: u32,
    ) -> Result<Option<(u32, Breakpoint)>> {
        for entry in &mut self.entries {
            if !entry.breakpoint.is_hit(run, renames, moment_id)? {
                continue;
            }
            let should_stop = match entry.breakpoint.hit_condition {
                Some((target_hit, includes_later)) => {
                    entry.count_hits_before(run, renames, moment_id).map(|previous_hits| {
                        previous_hits + 1 == target_hit || includes_later && previous_hits >= target_hit
                    })?
                }
                None => true,
            };
            if should_stop {
                return Ok(Some((entry.id, entry.breakpoint.clone())));
            }
        }
        Ok(None)
    }
}

/// The stored form of breakpoints and watches, with predicates in the one-line syntax.
#[derive(Default, Serialize, Deserialize)]
struct StoredBreakpoints {
    breakpoints: Vec<(BreakpointTrigger, Option<HitCondition>, Option<String>)>,
    watches: Vec<String>,
}
