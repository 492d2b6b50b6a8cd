//! Finds what the app did that explains a step's failure, in the events and screens since the last inputs.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::MomentContext;
use super::finding::{Finding, RenameBasis};
use crate::base::Name;
use crate::base::text::{is_equivalent_text, to_compact_lowercase};
use crate::engine::{
    AppEvent, AppEventKind, AppRequest, AppResponse, Basis, CheckId, CheckSubject, Control, HaltKind, Input, Moment,
    ResourceKind, Screen, ScreenInspection, ScreenText, TextPresence,
};
use crate::program::{PostconditionKind, Predicate, State};

/// A label at least this similar to the target's may be a new wording of it.
const MIN_LABEL_SIMILARITY: f64 = 0.5;

fn compile_pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Matches the path of a page that asks for the user name alone, and so has no password field.
static SIGN_IN_PATH: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"(?i)^[^?#]*[^/]/(log|sign)[-_]?(in|on)(\.\w+)?/?($|[?#])"));
static SIGN_IN_LABEL: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r"(?i)^(log|sign) ?(in|on)$"));
static PASSWORD_LABEL: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r"(?i)^password ?[:*]?$"));
/// Recognizes an error among new lines of text, where no markup designates one.
static ERROR_WORDING: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"(?i)\b(error|invalid|failed|denied|forbidden|is required|must (be|not)|already exists|cannot|could not|unable to|not (allowed|valid|saved))\b",
    )
});

fn contains_text(lines: &[Name], text: &str) -> bool {
    to_compact_lowercase(&lines.concat()).contains(&to_compact_lowercase(text))
}

fn get_page_lines(screen: &Screen) -> &[Name] {
    screen.get_page_text().map_or(&[], |text| text.get_lines())
}

/// True if `moment` sent an input that may make the app act, as typing into a field does not.
fn has_triggered_app(moment: &Moment) -> bool {
    moment.iter_inputs().any(|input| !matches!(input, Input::Type { .. } | Input::Scroll { .. }))
}

/// Returns the request that best explains a failure: a write that failed or has no response, or else a read that failed.
fn find_failed_request<'e>(events: &[&'e AppEvent]) -> Option<&'e AppRequest> {
    let requests: Vec<_> = events
        .iter()
        .filter_map(|event| if let AppEventKind::Request(request) = &event.kind { Some(request) } else { None })
        .filter(|request| request.resource != ResourceKind::Asset)
        .collect();
    let is_latest = |index: usize| {
        let is_repetition =
            |later: &&AppRequest| (&later.method, &later.url) == (&requests[index].method, &requests[index].url);
        !requests[index + 1..].iter().any(is_repetition)
    };
    let failed_requests =
        (0..requests.len()).filter(|index| is_latest(*index)).map(|index| requests[index]).filter(|request| {
            let is_awaited = request.is_mutating() || request.resource == ResourceKind::Document;
            request.has_failed() || is_awaited && request.response == AppResponse::Pending
        });
    failed_requests
        .max_by_key(|request| (request.is_mutating(), request.has_failed(), request.resource == ResourceKind::Document))
}

impl MomentContext {
    /// Lists the findings that may explain the moment's failure, the best first.
    pub(super) fn list_findings(&self) -> &[Finding] {
        self.findings.get_or_init(|| self.compute_findings())
    }

    fn compute_findings(&self) -> Vec<Finding> {
        if let Some(finding) = self.find_desktop_finding() {
            return vec![Finding::Desktop(finding)];
        }
        if !self.is_failure_caused_by_app() {
            return Vec::new();
        }
        let moments = self.list_moments_since_trigger();
        let events: Vec<_> = moments
            .iter()
            .enumerate()
            .flat_map(|(index, moment)| {
                let is_trigger = index == 0 && has_triggered_app(moment);
                moment.iter_app_events().filter(move |event| !is_trigger || event.elapsed_seconds >= 0.0)
            })
            .collect();
        let find_latest = |convert: &dyn Fn(&AppEventKind) -> Option<Finding>| {
            events.iter().rev().find_map(|event| convert(&event.kind))
        };
        let empty_inspection = ScreenInspection::default();
        let inspection = self.get_moment().find_inspection().unwrap_or(&empty_inspection);
        let lines_before =
            if has_triggered_app(moments[0]) { get_page_lines(moments[0].get_screen_before_action()) } else { &[] };
        let vanished_texts = self.list_vanished_texts(&events);
        let has_other_window =
            self.get_moment().get_last_screen().tab_count > Some(1) && self.setup.program.surfaces.is_empty();
        let findings = [
            vanished_texts.iter().find(|text| self.is_expected_text(text)).cloned().map(Finding::ExpectedTextVanished),
            find_latest(&|kind| match kind {
                AppEventKind::Dialog { message, was_accepted: false } => {
                    Some(Finding::DialogDismissed(message.clone()))
                }
                _ => None,
            })
            .filter(|_| moments.iter().all(|moment| !self.declares_dialog(moment))),
            self.find_sign_in_page(inspection),
            self.find_form_errors(inspection, lines_before),
            find_failed_request(&events).cloned().map(Finding::RequestFailed),
            find_latest(&|kind| match kind {
                AppEventKind::WindowOpened { url } if has_other_window => {
                    Some(Finding::WindowOpened { url: url.clone() })
                }
                _ => None,
            }),
            find_latest(&|kind| match kind {
                AppEventKind::ScriptError(message) if has_triggered_app(moments[0]) => {
                    Some(Finding::ScriptError(message.clone()))
                }
                _ => None,
            }),
            inspection
                .modal_title
                .clone()
                .filter(|title| !self.is_target_dialog(title, lines_before))
                .map(|title| Finding::ModalOpen { title }),
            self.find_new_message(inspection, lines_before),
            vanished_texts
                .into_iter()
                .rfind(|text| !self.is_expected_text(text) && !text.ends_with('…') && !text.ends_with("..."))
                .map(Finding::TextVanished),
        ];
        let mut findings: Vec<_> = findings.into_iter().flatten().collect();
        // An app usually confirms a write, which does not explain why its record is wrong.
        if self.get_failure().is_some_and(|failure| failure.get_halt_kind() == HaltKind::EffectRefuted) {
            findings.retain(|finding| match finding {
                Finding::MessageAppeared(text) | Finding::TextVanished(text) => ERROR_WORDING.is_match(text),
                _ => true,
            });
        }
        // The target is missing from the wrong screen, whatever its controls are.
        let is_wrong_screen = |finding: &Finding| {
            !matches!(
                finding,
                Finding::RequestFailed(AppRequest { resource: ResourceKind::Fetch, .. }) | Finding::ScriptError(_)
            )
        };
        if !findings.iter().any(is_wrong_screen) {
            findings.extend(self.find_renamed_control(&inspection.controls));
        }
        findings
    }

    /// False if the failure has a cause in the program or its inputs, or if the user forced it.
    pub(super) fn is_failure_caused_by_app(&self) -> bool {
        let Some(failure) = self.get_failure() else { return false };
        let result = failure.check_id.and_then(|check_id| self.get_moment().find_check_result(check_id));
        let reads_screen = |check_id: &CheckId| {
            self.resolve_check(&self.setup, *check_id).is_some_and(|check| check.subject.reads_screen())
        };
        match failure.get_halt_kind() {
            _ if result.is_some_and(|result| result.basis == Basis::Forced) => false,
            HaltKind::Guard => failure.check_id.iter().any(reads_screen),
            HaltKind::NoTransition => self.list_false_edges(failure).iter().any(reads_screen),
            HaltKind::Postcondition
            | HaltKind::TargetNotFound
            | HaltKind::WeakRung
            | HaltKind::WaitTimeout
            | HaltKind::EffectRefuted => true,
            _ => false,
        }
    }

    /// Returns this moment, preceded by those since the last one that triggered the app, which is then the first.
    fn list_moments_since_trigger(&self) -> Vec<&Moment> {
        let mut moments: Vec<_> = self.preceding.iter().chain([self]).map(Self::get_moment).collect();
        moments.split_off(moments.iter().rposition(|moment| has_triggered_app(moment)).unwrap_or(0))
    }

    fn declares_dialog(&self, moment: &Moment) -> bool {
        let step = self.setup.program.find_step(&moment.state);
        step.and_then(|step| step.surface.as_ref()).is_some_and(|surface| surface.dialog.is_some())
    }

    /// True if the failed step acted within the dialog `title`, which was open already.
    fn is_target_dialog(&self, title: &str, lines_before: &[Name]) -> bool {
        has_triggered_app(self.get_moment()) && contains_text(lines_before, title)
    }

    /// Lists the texts that the page reported, or that a screen of this moment has, and that have gone since.
    fn list_vanished_texts(&self, events: &[&AppEvent]) -> Vec<Name> {
        let moment = self.get_moment();
        let lasting_lines =
            [moment.get_screen_before_action(), moment.get_last_screen()].map(|screen| get_page_lines(screen));
        let captured_texts = moment.screens.iter().skip(1).flat_map(|screen| get_page_lines(screen));
        let expected_texts = captured_texts
            .filter(|text| self.is_expected_text(text) && !lasting_lines.iter().any(|lines| lines.contains(text)));
        let reported_texts = events
            .iter()
            .filter_map(|event| if let AppEventKind::TransientText(text) = &event.kind { Some(text) } else { None });
        expected_texts.chain(reported_texts).cloned().collect()
    }

    /// True if `text` has the text that the failed check looks for.
    fn is_expected_text(&self, text: &Name) -> bool {
        let check = self.get_failure().and_then(|failure| self.resolve_check(&self.setup, failure.check_id?));
        let (Some(CheckSubject::Predicate(predicate)) | Some(CheckSubject::Check(PostconditionKind::Text(predicate)))) =
            check.map(|check| check.subject)
        else {
            return false;
        };
        let lines = ScreenText::new(vec![text.clone()]);
        predicate.list_leaves().into_iter().any(|leaf| matches!(leaf, Predicate::Text(expected) if lines.compute_presence(expected) != TextPresence::Absent))
    }

    fn find_sign_in_page(&self, inspection: &ScreenInspection) -> Option<Finding> {
        let screen = self.build_last_screen();
        let is_sign_in_page = match screen.get_page_text() {
            Some(_) => inspection.has_sign_in_form || screen.url.as_ref().is_some_and(|url| SIGN_IN_PATH.is_match(url)),
            None => {
                let text = screen.read_lines().ok()?;
                [&SIGN_IN_LABEL, &PASSWORD_LABEL]
                    .iter()
                    .all(|label| text.get_lines().iter().any(|line| label.is_match(line)))
            }
        };
        (is_sign_in_page && !self.is_signing_in()).then(|| Finding::SignInPage { url: screen.url.clone() })
    }

    /// True if this step, one of the two before it, or the one after it types a secret.
    fn is_signing_in(&self) -> bool {
        let successors = self
            .get_state()
            .into_iter()
            .flat_map(State::iter_targets)
            .filter_map(|id| self.setup.program.get_state(id));
        let recent_states = self.preceding.iter().chain([self]).rev().take(2).filter_map(Self::get_state);
        recent_states.chain(successors).filter_map(State::get_step).any(|step| step.get_secret_param().is_some())
    }

    /// Returns the errors of invalid fields, or else the new errors that the markup designates.
    fn find_form_errors(&self, inspection: &ScreenInspection, lines_before: &[Name]) -> Option<Finding> {
        let mut errors: Vec<_> =
            inspection.messages.iter().filter(|message| message.field.is_some()).cloned().collect();
        if errors.is_empty() {
            let new_errors = inspection
                .messages
                .iter()
                .filter(|message| message.is_error && !contains_text(lines_before, &message.text));
            errors.extend(new_errors.cloned());
        }
        (!errors.is_empty()).then_some(Finding::FormErrors(errors))
    }

    /// Returns a new alert, or else a new line of text that is worded like an error.
    fn find_new_message(&self, inspection: &ScreenInspection, lines_before: &[Name]) -> Option<Finding> {
        let is_new = |text: &&Name| !lines_before.is_empty() && !contains_text(lines_before, text);
        let is_marked = |line: &Name| inspection.messages.iter().any(|message| message.text.contains(&**line));
        let alerts =
            inspection.messages.iter().filter(|message| !message.is_error && has_triggered_app(self.get_moment()));
        let errors = get_page_lines(self.get_moment().get_last_screen())
            .iter()
            .filter(|line| ERROR_WORDING.is_match(line) && !is_marked(line));
        alerts.map(|message| &message.text).chain(errors).find(is_new).cloned().map(Finding::MessageAppeared)
    }

    fn find_renamed_control(&self, controls: &[Control]) -> Option<Finding> {
        let step = self.get_state()?.get_step().filter(|_| {
            self.get_failure()
                .is_some_and(|failure| failure.check_id == Some(CheckId::Target) && !failure.cause.is_about_locator())
        })?;
        let anchor = step.anchor.as_ref()?;
        let label = anchor.get_label();
        let role = anchor.locator.as_ref().and_then(|locator| locator.role.as_ref());
        let is_compatible = |control: &&Control| {
            !control.label.is_empty()
                && control.is_field != step.is_pointer_action()
                && role.is_none_or(|role| control.role.as_ref() == Some(role))
                && !is_equivalent_text(&control.label, &label)
        };
        let candidates: Vec<_> = controls.iter().filter(is_compatible).collect();
        let point = self.previous_target_point.or((anchor.point != [0, 0]).then_some(anchor.point));
        let compute_similarity =
            |control: &Control| strsim::sorensen_dice(&control.label.to_lowercase(), &label.to_lowercase());
        let at_position =
            candidates.iter().find(|control| point.is_some_and(|point| control.region.contains_point(point)));
        // A button before the last field is taken to belong to another form, such as a search box or a sign-out link.
        let after_fields = controls.rsplit(|control| control.is_field).next().unwrap_or_default();
        let first_submit = after_fields.iter().find(|control| control.submits && step.is_write());
        let default_button = candidates.iter().find(|control| Some(**control) == first_submit);
        let most_similar = candidates
            .iter()
            .filter(|control| compute_similarity(control) >= MIN_LABEL_SIMILARITY)
            .max_by(|a, b| compute_similarity(a).total_cmp(&compute_similarity(b)));
        [
            (at_position, RenameBasis::Position),
            (default_button, RenameBasis::DefaultButton),
            (most_similar, RenameBasis::SimilarLabel),
        ]
        .into_iter()
        .find_map(|(control, basis)| Some(Finding::RenamedControl { label: control?.label.clone(), basis }))
    }
}
