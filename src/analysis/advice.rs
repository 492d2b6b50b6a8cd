//! Advice for the user after a moment halts or pauses.

use super::finding::Finding;
use super::{MomentContext, format_fix_advice};
use crate::base::text::format_list;
use crate::engine::InputRefusal;
use crate::engine::{Cause, CheckId, Evaluation, Failure, HaltKind, Obstruction, Pause, TypingFault};
use crate::program::StateKind;

impl MomentContext {
    pub fn list_advice(&self) -> Vec<String> {
        if let Some(advice) = self.find_reported_advice() {
            return vec![advice.to_owned()];
        }
        match (self.get_failure(), self.get_moment().get_pause(), self.get_state().map(|state| &state.kind)) {
            (_, Some(Pause::Decision), Some(StateKind::Decision(decision))) => {
                vec![format!("Answer with one of: {}.", format_list(decision.options.iter().map(|option| &option.id)))]
            }
            (_, Some(Pause::PriorWrite(write_id)), _) => self.list_consent_advice(write_id),
            (_, Some(Pause::OutOfSync), _) => [
                match self.setup.options.backend.get_live_options().and_then(|options| options.desktop_kind) {
                    Some(_) => "Restore the app by hand to the screen of the previous moment, and continue.",
                    None => "Restore the app by hand in a visible browser (`backend --headed`), and continue.",
                },
                "If an omitted step is safe to send again, such as a sign-in: `repeatable ID`.",
                "To continue from the current screen: `consent here`.",
            ]
            .map(str::to_owned)
            .into(),
            (_, Some(Pause::TargetProposed), _) => [
                vec!["If that is the right control, `approve`; if not, `decline`.".to_owned()],
                format_fix_advice(&self.list_fixes()),
            ]
            .concat(),
            (_, Some(Pause::Unapproved), _) => {
                vec![
                    "Check the values. If they are right, `approve` sends this one write; if not, `decline`."
                        .to_owned(),
                ]
            }
            (_, Some(Pause::BeforeInput), _) => {
                vec!["Step or continue to send it. The screen is checked again first.".to_owned()]
            }
            (_, Some(Pause::Undecided(_)), _) if self.setup.options.backend.is_live() => Vec::new(),
            (_, Some(Pause::Undecided(_)), _) => {
                vec![
                    "Force the verdict with `assume true` or `assume false`, or continue with `backend --url URL`."
                        .to_owned(),
                ]
            }
            (_, Some(Pause::PastRecording), _) => {
                vec!["Continue with `backend --url URL`, `backend --app FILE` or `backend --dry`.".to_owned()]
            }
            (_, Some(Pause::Hazard), _) => {
                vec![
                    "Fix the program and rewind, or continue to send the input anyway (`resume` needs --allow-hazard)."
                        .to_owned(),
                ]
            }
            (Some(failure), ..) => self
                .describe_write_outcome(failure)
                .into_iter()
                .chain(format_fix_advice(&self.list_fixes()))
                .chain(self.list_failure_advice(failure).into_iter().map(str::to_owned))
                .collect(),
            _ => format_fix_advice(&self.list_fixes()),
        }
    }

    fn list_failure_advice(&self, failure: &Failure) -> Vec<&'static str> {
        let kind = failure.get_halt_kind();
        let finding_advice = self.list_findings().first().and_then(Finding::get_advice);
        let general_advice = get_cause_advice(&failure.cause)
            .or(get_default_advice(kind))
            .filter(|_| finding_advice.is_none() || kind == HaltKind::EffectRefuted);
        let can_reject = self.get_moment().can_reject_row() && self.get_moment().get_halt().is_some();
        let reject_advice = can_reject.then_some("To leave this row out and start the next: `reject`.");
        [finding_advice, general_advice, reject_advice].into_iter().flatten().collect()
    }

    fn list_consent_advice(&self, write_id: u32) -> Vec<String> {
        let Some(step) = self.get_state().and_then(|state| state.get_step()) else { return Vec::new() };
        let undo = self
            .setup
            .program
            .find_undo(&step.id)
            .map(|undo| format!("To {} first, as the program declares: `consent undo {write_id}`.", undo.intent));
        let compensate = (!step.effects.is_empty())
            .then(|| format!("If it left too many records: `consent compensate {write_id}`."));
        let repeatable =
            (!step.is_write()).then(|| format!("If it is always safe to send again: `repeatable {}`.", step.id));
        let done_or_again = format!(
            "Check the system of record. If the write is there, `consent done {write_id}`; if not, `consent again {write_id}`."
        );
        let has_row = self.get_moment().stack.get_innermost_row().is_some();
        let skip = format!(
            "`consent done` never skips {} with other values. If write {write_id} covers those values too: `consent skip {write_id}`.",
            if has_row { "a row" } else { "a step" }
        );
        [Some(done_or_again), Some(skip), undo, compensate, repeatable].into_iter().flatten().collect()
    }

    /// Describes whether a write that failed its checks may nevertheless be in the system of record.
    fn describe_write_outcome(&self, failure: &Failure) -> Option<String> {
        let has_matching_records = |check_id| match self
            .resolve_check(&self.setup, check_id)
            .map(|check| self.evaluate_check(&self.setup, &check))
        {
            Some(Evaluation::Effect(_, finding)) => Some(!finding.counted_rows.is_empty()),
            _ => self.find_reported_finding(check_id).map(|(_, has_matching_records)| has_matching_records),
        };
        let is_later_effect = matches!(failure.check_id, Some(CheckId::Effect(1..)));
        let message = match failure
            .check_id
            .filter(|_| failure.get_halt_kind() == HaltKind::EffectRefuted)
            .and_then(has_matching_records)
        {
            _ if !self.entry.has_written || self.is_input_unreceivable() => return None,
            _ if self.find_reported_delivery_error().is_some_and(|(_, is_missing_package)| is_missing_package) => {
                "A package is missing from OpenAdapt's Python, so most likely nothing was sent. The report does not name it; API bindings need `requests`."
            }
            _ if let Some(advice) = self.find_write_landing().and_then(|landing| landing.get_advice()) => advice,
            Some(has_records) if has_records || is_later_effect => {
                "Something was written, so sending this write again would add to it."
            }
            Some(_) => "No matching record was found; the data may have been saved late, or with other values.",
            None => "The data may have been saved: nothing verified the write.",
        };
        Some(message.to_owned())
    }
}

fn get_cause_advice(cause: &Cause) -> Option<&'static str> {
    Some(match cause {
        Cause::TargetObstructed { obstruction, .. } => match obstruction {
            Obstruction::Covered(_) => "Dismiss the cover with a step or an interstitial, or wait until it has gone.",
            Obstruction::OutOfView => "A step does not scroll to its target. Add a `scroll` step before it.",
            Obstruction::Disabled => {
                "Check what the form still needs. If it is only slow, give the step a `wait_until`."
            }
            Obstruction::Transparent | Obstruction::Unresponsive => {
                "Give the anchor a locator for the visible element around it, such as its label."
            }
            Obstruction::DistortedFrame => "Give the anchor a template or a label, for the visual rungs.",
            Obstruction::Hidden | Obstruction::Moving => return None,
        },
        Cause::ForeignWindow(window) if window.is_dialog => {
            "Close the dialog by hand and continue, or `teach` the program to handle it."
        }
        Cause::ForeignWindow(_) => "If that title is expected, give it as `window_name` in the next step's locator.",
        Cause::InputRefused(InputRefusal::FrameChanged { .. }) => {
            "If that is a clock on a remote desktop, list it in backend.remote_frame_contract.volatile_regions."
        }
        Cause::InputRefused(InputRefusal::OtherWindow { .. } | InputRefusal::FocusChanged) => {
            "Bring the app's window to the front, and continue."
        }
        Cause::InputRefused(InputRefusal::MarkerMissing { .. }) => "Check that the session is unlocked, and continue.",
        Cause::LocatorInvalid { .. } => "Correct the selector. It may be CSS, XPath or one of Playwright's.",
        Cause::ClickIntercepted(_) => "Give the step a `wait_until` that is true once the page has stopped changing.",
        Cause::TargetAmbiguous { candidates, .. } if !candidates.is_empty() => {
            "Give the anchor the intended candidate's locator, as its `structural`."
        }
        Cause::Typing(TypingFault::FocusElsewhere { focused_field: Some(_), .. }) => {
            "Check the value of the field that has the focus; its validation may have taken the focus back."
        }
        Cause::Typing(TypingFault::SegmentedField { .. }) => {
            "Move into the field with Tab, and send each digit with a `key` step, in the order of its segments."
        }
        Cause::Typing(TypingFault::NotAppended { .. }) => {
            "Clear the field first, with the keys Control+a and Backspace."
        }
        _ => return None,
    })
}

fn get_default_advice(kind: HaltKind) -> Option<&'static str> {
    Some(match kind {
        HaltKind::MissingParam | HaltKind::InvalidParam => "Give it with --param NAME=VALUE, or with `set`.",
        HaltKind::NoWorklist => "Give the rows with --worklist FILE, or under data_sources.",
        HaltKind::LoopBound => "If max_iterations is intentional, split the worklist.",
        HaltKind::StepBudget => "Check for an infinite cycle; if there is none, raise --step-budget.",
        HaltKind::DepthLimit => "Check for unbounded recursion in a subflow.",
        HaltKind::NoTransition => "Add an edge for this case, or a last one without a guard.",
        HaltKind::WaitTimeout => "If the app is only slow, raise the wait's timeout.",
        HaltKind::TargetNotFound => "Check that the steps before it led to the right screen.",
        HaltKind::Postcondition => {
            "If the screen is right, fix the postcondition; it is evaluated again without resending the input."
        }
        HaltKind::EffectRefuted | HaltKind::EffectIndeterminate | HaltKind::DeliveryUncertain => {
            "Check the system of record before this write is sent again."
        }
        HaltKind::EffectPlaceholder => "Bind the effect to real records, and remove needs_operator_confirmation.",
        HaltKind::StoreUnreachable => "Check that the system of record is up, and that its address is right.",
        HaltKind::Identity => "Check that the step's expected record is on this screen.",
        HaltKind::TargetAmbiguous => "Give the anchor a locator that matches only one element.",
        HaltKind::WeakRung => "The control has probably been renamed or moved; record its anchor again.",
        HaltKind::IdentityAmbiguous => "Give the anchor evidence that distinguishes the records.",
        HaltKind::DriverLost => "Continue, or `flowstep resume`: flowstep connects again, and first restores the app.",
        HaltKind::InputUnverified => {
            "Check that the step before it focuses the field, and that the field accepts this text."
        }
        HaltKind::RowsRejected => "Correct those rows, and `rewind row N`; or run a worklist with only those.",
        HaltKind::RolledBack => "Find the duplicated write: `filter writes` lists them.",
        _ => return None,
    })
}
