//! Finds the previous write that makes an effect count one record too many.

use crate::base::RowPath;
use crate::engine::{CheckId, HaltKind, Moment, bind_effect};
use crate::run::{MomentFlags, Run, Setup};

/// The maximum number of the state's previous writes to compare.
const MAX_COMPARED_WRITES: usize = 1000;

#[derive(Clone)]
pub(super) struct DuplicateWrite {
    pub moment_id: u32,
    pub row_path: RowPath,
}

impl DuplicateWrite {
    /// Formats a clause such as `row 1 wrote the same values at #5`.
    pub fn format_clause(&self) -> String {
        let subject = if self.row_path.is_empty() { "it".to_owned() } else { self.row_path.format_label("", "") };
        format!("{subject} wrote the same values at #{}", self.moment_id)
    }
}

/// If an effect of the moment `moment_id` was refuted, returns the latest previous moment in which the same state
/// wrote a record with the same values.
pub(super) fn find_duplicate_write(
    run: &Run,
    moment_id: u32,
    moment: &Moment,
    setup: &Setup,
) -> Option<DuplicateWrite> {
    let failure = moment.find_failure().filter(|failure| failure.get_halt_kind() == HaltKind::EffectRefuted)?;
    let CheckId::Effect(effect_index) = failure.check_id? else { return None };
    let bind_selector = |moment: &Moment, setup: &Setup| {
        let effect = setup.program.find_step(&moment.state)?.effects.get(effect_index as usize)?;
        Some(bind_effect(effect, &setup.build_scope(&moment.stack)).ok()?.selector)
    };
    let selector = bind_selector(moment, setup).filter(|selector| !selector.is_empty())?;
    let (_, state_indices) = run.get_state_indices();
    run.iter_flagged_moments(MomentFlags::WRITE, ..moment_id)
        .rev()
        .filter(|other_id| state_indices[*other_id as usize] == state_indices[moment_id as usize])
        .take(MAX_COMPARED_WRITES)
        .find_map(|other_id| {
            let entry = run.load_entry(other_id).ok()?;
            let is_equal = bind_selector(&entry.moment, &*run.load_setup(entry.setup_id).ok()?)? == selector;
            is_equal.then(|| DuplicateWrite { moment_id: other_id, row_path: entry.moment.stack.get_row_path() })
        })
}
