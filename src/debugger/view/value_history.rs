//! Finds the moment that set a parameter's value, and the value that it had before.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use crate::analysis::format_origin;
use crate::base::{Name, Result};
use crate::engine::{AssignmentSource, Scope, Stack, ValueOrigin};
use crate::run::{Run, Setup};

/// A parameter's value, with its source.
#[derive(Clone, PartialEq)]
pub(super) struct BoundValue {
    pub value: Name,
    pub origin: String,
    /// True if it was assigned during the first moment that has it, and not after the moment before.
    is_decided: bool,
}

/// A value, and the id of the moment that set it. That is `None` if the run started with it.
pub(super) type DatedValue = (BoundValue, Option<u32>);

impl BoundValue {
    pub fn from_scope(scope: &Scope, name: &str) -> Option<Self> {
        let (value, origin, _) = scope.trace_value(name)?;
        let is_decided = origin == ValueOrigin::Assigned(AssignmentSource::Decision);
        Some(Self { value: value.into(), origin: format_origin(scope, name), is_decided })
    }
}

/// Caches the decoded moments, since the parameters of one row share their searches.
pub(super) struct ValueHistory<'r> {
    run: &'r Run,
    scopes: HashMap<u32, (Arc<Setup>, Arc<Stack>)>,
}

impl<'r> ValueHistory<'r> {
    pub fn new(run: &'r Run) -> Self {
        Self { run, scopes: HashMap::new() }
    }

    fn find_value_at(&mut self, name: &str, moment_id: u32) -> Result<Option<BoundValue>> {
        let (setup, stack) = match self.scopes.entry(moment_id) {
            Entry::Occupied(cached) => cached.into_mut(),
            Entry::Vacant(slot) => {
                let entry = self.run.load_entry(moment_id)?;
                slot.insert((self.run.load_setup(entry.setup_id)?, entry.moment.stack.clone()))
            }
        };
        Ok(BoundValue::from_scope(&setup.build_scope(stack), name))
    }

    /// Returns the first of the consecutive moments up to `last_id` in which `name` has `value`. The search gallops
    /// backward and then bisects, so it decodes a logarithmic number of moments.
    fn find_first_moment(&mut self, name: &str, value: &BoundValue, last_id: u32) -> Result<u32> {
        let mut has_value = |moment_id| self.find_value_at(name, moment_id).map(|other| other.as_ref() == Some(value));
        if has_value(0)? {
            return Ok(0);
        }
        let (mut different_id, mut first_id, mut stride) = (0, last_id, 1u32);
        while first_id - different_id > 1 {
            let probe_id = first_id.saturating_sub(stride).max(different_id.midpoint(first_id));
            if has_value(probe_id)? {
                (first_id, stride) = (probe_id, stride.saturating_mul(2));
            } else {
                different_id = probe_id;
            }
        }
        Ok(first_id)
    }

    /// Dates `value`, which `name` has in the moment `moment_id`. Also returns the value before it, if that differs.
    pub fn trace_change(
        &mut self,
        name: &str,
        value: BoundValue,
        moment_id: u32,
    ) -> Result<(DatedValue, Option<DatedValue>)> {
        let date_value = |value: BoundValue, first_id: u32| {
            let setting_id = if value.is_decided { Some(first_id) } else { first_id.checked_sub(1) };
            (value, setting_id)
        };
        let first_id = self.find_first_moment(name, &value, moment_id)?;
        let Some(previous_id) = first_id.checked_sub(1) else { return Ok((date_value(value, first_id), None)) };
        let previous_value = self.find_value_at(name, previous_id)?;
        // `set` at the start of a row replaces a value that no moment has had.
        let entry = self.run.load_entry(previous_id)?;
        let setup = self.run.load_setup(entry.setup_id)?;
        let replaced_value = BoundValue::from_scope(&setup.build_scope(&entry.moment.machine_after.stack), name)
            .filter(|replaced| *replaced != value && Some(replaced) != previous_value.as_ref());
        let previous = match (replaced_value, previous_value) {
            (Some(replaced), _) if !value.is_decided => Some(date_value(replaced, first_id)),
            (_, Some(old_value)) => {
                let old_first_id = self.find_first_moment(name, &old_value, previous_id)?;
                Some(date_value(old_value, old_first_id))
            }
            (_, None) => None,
        };
        let previous = previous.filter(|(old_value, _)| old_value.value != value.value);
        Ok((date_value(value, first_id), previous))
    }
}
