//! Detects an edit that sends a step's input to another window or another kind of app.

use super::protection_losses::{ProtectionLosses, collect_losses};
use super::warning_kind::SafetyWarningKind;
use crate::base::Name;
use crate::program::{Program, Step};
use crate::verification::Pairing;

/// Returns the origin that `step` demands, and the origin, URL and title by which its surface is recognized.
fn describe_surface<'p>(program: &'p Program, step: &'p Step) -> [Option<&'p Name>; 4] {
    let declared = match step.surface.as_ref().and_then(|surface| surface.surface_id.as_ref()) {
        Some(id) => program.surfaces.iter().find(|surface| surface.id == *id),
        None => program.surfaces.first(),
    };
    let [origin, url, title] = declared.map_or([&None; 3], |surface| [&surface.origin, &surface.url, &surface.title]);
    [step.surface.as_ref().and_then(|surface| surface.origin.as_ref()), origin.as_ref(), url.as_ref(), title.as_ref()]
}

fn find_surface_index(program: &Program, step: &Step) -> usize {
    let id = step.surface.as_ref().and_then(|surface| surface.surface_id.as_ref());
    program.surfaces.iter().position(|surface| Some(&surface.id) == id).unwrap_or(0)
}

/// Compares where the paired steps `old` and `new` act.
pub(super) fn list_step_surface_changes(pairing: &Pairing, old: &Step, new: &Step) -> ProtectionLosses {
    let [old_window, new_window] =
        [old, new].map(|step| step.anchor.as_ref().and_then(|anchor| anchor.get_window_name()));
    let [old_dialog, new_dialog] =
        [old, new].map(|step| step.surface.as_ref().and_then(|surface| surface.dialog.as_ref()));
    let mut patterns = describe_surface(&pairing.old, old).into_iter().zip(describe_surface(&pairing.new, new));
    let is_other_surface = find_surface_index(&pairing.old, old) != find_surface_index(&pairing.new, new)
        || patterns.any(|(old, new)| old.is_some() && old != new);
    collect_losses(
        SafetyWarningKind::Target,
        [
            (old_window.is_some() && old_window != new_window, "acts in another window, or in any"),
            (is_other_surface, "acts on another surface, or recognizes its surface by other evidence"),
            (new_dialog.is_some_and(|dialog| dialog.accept) && old_dialog != new_dialog, "accepts another dialog"),
        ],
    )
}

/// Compares the kinds of app that the two programs are bound to.
pub(super) fn list_program_surface_changes(pairing: &Pairing) -> ProtectionLosses {
    let [old, new] = [&pairing.old, &pairing.new].map(|program| {
        let binding = &program.surface_binding;
        [
            binding.recorded_kind.as_ref().map(|(kind, _)| kind),
            binding.hinted_kind.as_ref(),
            binding.readiness_text.as_ref(),
        ]
    });
    let is_changed = |index: usize| old[index].is_some() && old[index] != new[index];
    collect_losses(
        SafetyWarningKind::Target,
        [
            (is_changed(0) || is_changed(1), "may now be sent to another kind of app"),
            (is_changed(2), "no longer waits for the same readiness text"),
        ],
    )
}
