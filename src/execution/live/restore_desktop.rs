//! Restores an app that has no address: by the program's own steps, or by the user's hand. Either way, its screen is
//! compared with the checkpoint.

use super::restore_checks::{RestoreResult, describe_missing_target, is_target_missing};
use super::restore_plan::{RestorePlan, RestoreStep};
use super::{AppConnection, LiveRunner};
use crate::base::Result;
use crate::base::text::format_count;
use crate::engine::Moment;
use crate::execution::moment_writer::MomentWriter;
use crate::ledger::AppLocation;
use crate::run::Run;

const BY_HAND_MESSAGE: &str = "its driver cannot load an address, so restore the app by hand";

pub(super) struct DesktopRestore<'a> {
    pub plan: &'a RestorePlan,
    pub current_moment: &'a Moment,
    /// `None` if the plan has no destination. Otherwise, how the app differs from it, if it does.
    pub mismatch: Option<Option<String>>,
    /// True if the user was prompted to restore the app.
    pub is_manual_restore: bool,
}

impl LiveRunner {
    pub(super) fn restore_desktop(
        &mut self,
        run: &mut Run,
        connection: &mut AppConnection,
        writer: &MomentWriter,
        DesktopRestore { plan, current_moment, mismatch, is_manual_restore }: DesktopRestore,
    ) -> Result<RestoreResult> {
        match (mismatch, connection.get_session()) {
            // Nothing is known of the screen at the start, where the first step finds its own target.
            (None, _) if plan.steps.is_empty() && plan.obstacle.is_none() => Ok(Ok(None)),
            (Some(None), _) if is_manual_restore || !plan.follows_rejection => Ok(Ok(None)),
            (None, Some(session)) if is_manual_restore => {
                Ok(describe_missing_target(session, writer, current_moment).map_or(Ok(None), Err))
            }
            (mismatch, _) => self.restore_by_steps(run, connection, writer, plan, current_moment, mismatch.flatten()),
        }
    }

    /// `mismatch` describes how the app differs from the plan's destination, if that is known.
    fn restore_by_steps(
        &mut self,
        run: &mut Run,
        connection: &mut AppConnection,
        writer: &MomentWriter,
        plan: &RestorePlan,
        current_moment: &Moment,
        mismatch: Option<String>,
    ) -> Result<RestoreResult> {
        let mismatch_prefix = mismatch.map(|text| text + "; ").unwrap_or_default();
        let build_failure = || Ok(Err(format!("{mismatch_prefix}{BY_HAND_MESSAGE}")));
        let get_entry =
            |step: &RestoreStep| if let RestoreStep::Repeat(entry) = step { Some(entry.clone()) } else { None };
        let mut entries: Vec<_> = plan.steps.iter().rev().map_while(get_entry).collect();
        entries.reverse();
        let (Some(session), Some(destination), Some(first_entry)) =
            (connection.get_session(), &plan.destination, entries.first())
        else {
            return build_failure();
        };
        // Steps are repeated from a screen that one of them started from. Failing that, they are repeated from the
        // start of the program or of the row, if no write lies between.
        let start_index = entries.iter().rposition(|entry| {
            let location = AppLocation::from_screen(entry.moment.get_screen(0), None);
            location.is_some_and(|location| self.describe_location_difference(session, &location).is_none())
        });
        let first_step = writer.setup.program.find_step(&first_entry.moment.state);
        let can_start_over = !matches!(plan.steps.iter().nth_back(entries.len()), Some(RestoreStep::LoadLocation(_)))
            && plan.obstacle.is_none()
            && first_step.is_some_and(|step| step.anchor.is_some())
            && !is_target_missing(session, writer, first_step);
        let Some(start_index) = start_index.or(can_start_over.then_some(0)) else { return build_failure() };
        let repeated_steps = &plan.steps[plan.steps.len() - entries.len() + start_index..];
        for restore_step in repeated_steps {
            if let Some(failure) = self.execute_restore_step(run, connection, writer, restore_step, None)? {
                return Ok(Err(failure));
            }
        }
        let Some(session) = connection.get_session() else { return build_failure() };
        let difference = self
            .wait_for_location(session, destination)
            .or_else(|| describe_missing_target(session, writer, current_moment));
        Ok(difference.map_or(Ok(Some(format!("repeated {}", format_count(repeated_steps.len(), "step")))), Err))
    }
}
