//! The checks that decide whether a live app is at a fork's position.

use super::session::AppSession;
use crate::base::text::quote_text;
use crate::base::{Name, Result};
use crate::engine::{FrameReadError, FrameReader, LiveSurface, Moment};
use crate::execution::moment_writer::MomentWriter;
use crate::program::Step;
use crate::vision::{FrameStore, is_volatile_line};

pub(super) const MISSING_TARGET_MESSAGE: &str = "the next step's target is not there";

/// `Ok` has a description of the restore, if there is anything to report. `Err` has the reason why it failed.
pub(super) type RestoreResult = Result<Option<String>, String>;

/// Returns the step of `current_moment`, unless its input has been sent.
pub(super) fn get_next_step<'p>(writer: &'p MomentWriter, current_moment: &Moment) -> Option<&'p Step> {
    writer.setup.program.find_step(&current_moment.state).filter(|_| !current_moment.is_action_final())
}

/// True if `step` would act immediately, and its target is not found on the screen.
pub(super) fn is_target_missing(session: &mut AppSession, writer: &MomentWriter, step: Option<&Step>) -> bool {
    let unconditional_step =
        step.filter(|step| step.guard.is_none() && step.wait.is_none() && step.target_param.is_none());
    unconditional_step.and_then(|step| step.anchor.as_ref()).is_some_and(|anchor| {
        !session
            .resolve_target(anchor, writer.setup.inputs.via)
            .is_ok_and(|visual_match| visual_match.is_match && !visual_match.is_weak())
    })
}

/// Describes a line of text that only one of two stored frames has. Times and recent dates are ignored.
pub(super) fn describe_frame_difference(frame_store: &FrameStore, expected: &str, current: &str) -> Option<String> {
    if expected == current {
        return None;
    }
    let today = jiff::ZonedDateTime::now().date();
    let [expected, current] = [expected, current].map(|name| frame_store.build_frame_reader(name, None));
    let compare_frames = || -> Result<Option<String>, FrameReadError> {
        let [expected_lines, current_lines] = expected.read_changed_lines(&current)?;
        let find_absent = |lines: Vec<Name>, other: &dyn FrameReader| {
            let other_lines = other.read_lines(false)?;
            let is_present = |line: &Name| other_lines.find_nearest_line(line).is_some_and(|(_, score)| score == 1.0);
            let line = lines.into_iter().find(|line| !is_volatile_line(line, today) && !is_present(line));
            Ok::<_, FrameReadError>(line.map(|line| quote_text(&line)))
        };
        Ok(match (find_absent(expected_lines, &current)?, find_absent(current_lines, &expected)?) {
            (Some(line), _) => Some(format!("the screen does not show {line}, as it did at the checkpoint")),
            (None, line) => line.map(|line| format!("the screen shows {line}, unlike at the checkpoint")),
        })
    };
    compare_frames().unwrap_or_else(|error| Some(format!("the screens cannot be compared: {}", error.get_message())))
}

/// Returns a message if the app does not show the target of the step that follows `current_moment`.
pub(super) fn describe_missing_target(
    session: &mut AppSession,
    writer: &MomentWriter,
    current_moment: &Moment,
) -> Option<String> {
    is_target_missing(session, writer, get_next_step(writer, current_moment)).then(|| MISSING_TARGET_MESSAGE.to_owned())
}
