//! A run as a list of actions, each with its screen and parameter values.

use std::collections::{BTreeMap, HashMap};
use std::mem::{Discriminant, discriminant};
use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value;

use crate::analysis::MomentContext;
use crate::base::text::MAX_DISPLAY_LENGTH;
use crate::base::{Error, ErrorKind, Name, Result};
use crate::document::get_value_at;
use crate::engine::{IdentityResult, Screen, StepStatus, Stop};
use crate::program::{BundleDraft, ProgramEditor, Step, StepAction};
use crate::run::{BackendOptions, Run};

const MAX_ACTIONS: usize = 20_000;

pub struct Demonstration {
    pub name: String,
    pub actions: Vec<DemonstratedAction>,
    pub last_screen: Arc<Screen>,
}

/// A program in the full schema, and its assets.
pub struct SourceBundle {
    pub workflow: Value,
    pub assets: BTreeMap<String, Vec<u8>>,
}

/// Identifies an action and its control, independently of the text that is typed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ActionKey {
    action: Discriminant<StepAction>,
    scroll_direction: [i64; 2],
    /// The control's selector or label, or the key that is pressed.
    control: Name,
    /// The number of typing steps without an anchor since the action that focused the control.
    typing_count: usize,
}

/// Whether both results are for the same row. Returns `None` if they cannot decide that: only one is from a report, or
/// they are equal and long enough for a format-1 run to have truncated the row's text.
pub fn is_same_row(result: &IdentityResult, other: &IdentityResult) -> Option<bool> {
    if result.is_reported() != other.is_reported() {
        return None;
    }
    let is_equal = result.row_text == other.row_text;
    let may_be_truncated = result.row_text.chars().count() > MAX_DISPLAY_LENGTH;
    if is_equal && may_be_truncated { None } else { Some(is_equal) }
}

pub struct DemonstratedAction {
    pub key: ActionKey,
    /// The label of the target control, or else of the focused control.
    pub label: Name,
    pub step: Value,
    pub bundle: Rc<SourceBundle>,
    pub typed_text: Option<Name>,
    /// The parameters that the step read, with their values.
    pub values: Vec<(Name, Name)>,
    /// `None` if the run did not check the target's row, or if a parameter selects the row.
    pub identity_result: Option<IdentityResult>,
    pub screen: Arc<Screen>,
    pub is_write: bool,
    /// The worklist of the innermost enclosing loop, if there is one.
    pub relation: Option<Name>,
}

impl ActionKey {
    /// Returns the key of a typing step that has no anchor and follows this action.
    pub fn derive_typing_key(&self) -> Self {
        Self { typing_count: self.typing_count + 1, ..self.clone() }
    }
}

/// `previous` is the key and label of the preceding action, whose control has the focus.
pub fn compute_key_and_label(step: &Step, previous: Option<(&ActionKey, &Name)>) -> (ActionKey, Name) {
    let target = step.anchor.as_ref().map(|anchor| {
        (
            anchor.locator.as_ref().and_then(|locator| locator.selector.clone()).unwrap_or_else(|| anchor.get_label()),
            anchor.get_label(),
        )
    });
    let (control, label) = match (&step.action, target, previous) {
        (_, Some(target), _) => target,
        (StepAction::Type { .. }, None, Some((key, label))) => return (key.derive_typing_key(), label.clone()),
        (StepAction::Key(Some(key)), ..) => (key.clone(), key.clone()),
        _ => ("".into(), "".into()),
    };
    let scroll_direction =
        if let StepAction::Scroll { dx, dy } = step.action { [dx.signum(), dy.signum()] } else { [0, 0] };
    (ActionKey { action: discriminant(&step.action), scroll_direction, control, typing_count: 0 }, label)
}

fn find_identity_result(context: &MomentContext, step: &Step) -> Option<IdentityResult> {
    context.get_moment().find_identity_result().filter(|_| step.target_param.is_none()).cloned()
}

fn build_rejection(name: &str, reason: &str, hint: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("{name} cannot be used for induction: {reason}")).with_hint(hint)
}

impl Demonstration {
    pub fn from_run(name: String, run: &Run) -> Result<Self> {
        run.check_not_redacted()?;
        if run.get_head().moment.stop != Some(Stop::Success) || run.get_fork().forced {
            return Err(build_rejection(&name, "it did not succeed unassisted", "name runs that did the whole task"));
        }
        let frames = run.get_frames();
        let mut actions = Vec::<DemonstratedAction>::new();
        let mut bundles = HashMap::new();
        for moment_id in 1..=run.get_head_id() {
            let context = MomentContext::from_run(run, moment_id)?;
            let moment = context.get_moment();
            let setup = &context.setup;
            let rejection = match setup.options.backend {
                _ if setup.is_program_inferred() => {
                    Some(("the bundle that it ran was not found", "put the bundle beside the run"))
                }
                BackendOptions::Dry => Some(("it was a dry run", "run it on an app")),
                _ if moment.find_answer().is_some() => Some((
                    "it passes a business decision, which a recovered program would leave out",
                    "write that program by hand",
                )),
                _ if moment.find_handled_failure().is_some() && moment.has_acted() => {
                    Some(("a step of it failed after acting", "name runs in which every step succeeded"))
                }
                _ if actions.len() >= MAX_ACTIONS => Some(("it has more than 20,000 steps", "a few rows are enough")),
                _ => None,
            };
            if let Some((reason, hint)) = rejection {
                return Err(build_rejection(&name, reason, hint));
            }
            let Some((state, step)) = context
                .get_state()
                .and_then(|state| Some((state, state.get_step()?)))
                .filter(|_| matches!(moment.status, Some(StepStatus::Ok | StepStatus::Deduplicated)))
            else {
                continue;
            };
            let (bundle, step_paths) = match bundles.entry(context.entry.setup_id) {
                std::collections::hash_map::Entry::Occupied(entry) => entry.into_mut(),
                std::collections::hash_map::Entry::Vacant(entry) => {
                    let draft = BundleDraft::from_source(&setup.program.source)?;
                    let edit = ProgramEditor::from_program(&setup.program)?;
                    let paths = setup
                        .program
                        .states
                        .keys()
                        .map(|id| Ok((id.clone(), edit.build_path(id, &["step"])?)))
                        .collect::<Result<HashMap<_, _>>>()?;
                    entry.insert((
                        Rc::new(SourceBundle { assets: draft.load_assets()?, workflow: draft.get_workflow().clone() }),
                        paths,
                    ))
                }
            };
            let (key, label) = compute_key_and_label(step, actions.last().map(|action| (&action.key, &action.label)));
            actions.push(DemonstratedAction {
                key,
                label,
                step: get_value_at(&bundle.workflow, &step_paths[&state.id]).clone(),
                bundle: bundle.clone(),
                typed_text: moment.find_typed_text().cloned(),
                values: step
                    .list_params()
                    .into_iter()
                    .filter_map(|name| Some((name.clone(), context.get_scope().get_value(name)?.into())))
                    .collect(),
                identity_result: find_identity_result(&context, step),
                screen: frames.attach_blocking_reader(moment.get_screen_before_action(), setup),
                is_write: context.entry.has_written || step.is_write(),
                relation: moment.stack.frames.iter().rev().find_map(|frame| Some(frame.row.as_ref()?.relation.clone())),
            });
        }
        let last_screen = frames.attach_blocking_reader(
            run.get_head().moment.get_last_screen(),
            &*run.load_setup(run.get_head().setup_id)?,
        );
        Ok(Self { name, actions, last_screen })
    }
}

impl DemonstratedAction {
    pub fn describe_action(&self) -> String {
        match self.step["action"].as_str().unwrap_or_default() {
            "type" => format!("typing into '{}'", self.label),
            "key" | "hotkey" => format!("the key {}", self.label),
            action if self.label.is_empty() => format!("the {action}"),
            action => format!("the {} on '{}'", action.replace('_', " "), self.label),
        }
    }
}
