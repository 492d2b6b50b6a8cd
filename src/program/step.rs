//! One step: its action, the gates before it and the checks after it.

use std::fmt::{self, Display};

use super::{
    Anchor, ApiBinding, Effect, HoverEvidence, IdentityPolicy, Locator, Predicate, ReadGate, ReadSpec, ReadbackSpec,
    RegionSnapshot, StepSurface,
};
use crate::base::Name;
use crate::base::text::quote_json;
use crate::document::Offset;

#[derive(Debug)]
pub struct Step {
    pub id: Name,
    pub intent: Name,
    pub action: StepAction,
    pub anchor: Option<Anchor>,
    pub guard: Option<Guard>,
    pub wait: Option<Wait>,
    pub expect: Vec<Postcondition>,
    pub effects: Vec<Effect>,
    /// The read-back of each effect that has one, with that effect's offset.
    pub(super) readbacks: Vec<(Offset, ReadbackSpec)>,
    pub identity_policy: Option<Box<IdentityPolicy>>,
    pub irreversible: bool,
    pub needs_risk_review: bool,
    pub api: Option<Box<ApiBinding>>,
    /// The parameter whose value identifies the record to act on.
    pub target_param: Option<Name>,
    pub surface: Option<Box<StepSurface>>,
    pub read_gate: Option<Box<ReadGate>>,
    pub hover: Option<Box<HoverEvidence>>,
    pub selection: Option<Box<super::OptionSelection>>,
    /// The name and the required value of each property of an unlabelled submit control.
    pub submit_binding: Option<Box<[(&'static str, Name)]>>,
    /// Why the compiler could give an unlabelled submit control no binding.
    pub unbound_reason: Option<Name>,
    /// True if it has evidence of a record, and is a write by its declaration or by its words.
    pub needs_record_tie: bool,
    /// The id of the step, this one or a later one, whose `web_form` binding can replace this step.
    pub form_step_id: Option<Name>,
    /// The parameters that the API request references.
    pub(super) api_params: Vec<Name>,
    pub timeout: f64,
    /// The source offset of the anchor, or of the step if it has no anchor.
    pub anchor_offset: Offset,
}

#[derive(Debug, PartialEq)]
pub enum StepAction {
    Click,
    DoubleClick,
    RightClick,
    Drag {
        to: Option<Box<Anchor>>,
    },
    /// If `select` is true, the action is `select_option`.
    Type {
        text: Option<Name>,
        param: Option<Name>,
        secret: bool,
        select: bool,
    },
    /// A hotkey's modifiers are already joined to the key.
    Key(Option<Name>),
    Wait,
    Scroll {
        dx: i64,
        dy: i64,
    },
    Read(Box<ReadSpec>),
    SwitchSurface,
}

#[derive(Debug)]
pub struct Guard {
    pub predicate: Predicate,
    pub skip_if_unmet: bool,
    pub offset: Offset,
}

#[derive(Debug)]
pub struct Wait {
    pub predicate: Predicate,
    pub timeout: f64,
    pub offset: Offset,
}

#[derive(Debug)]
pub struct Postcondition {
    pub check: PostconditionKind,
    pub timeout: f64,
    pub offset: Offset,
}

#[derive(Debug, PartialEq)]
pub enum PostconditionKind {
    /// `text_present` or `text_absent`.
    Text(Predicate),
    /// `None`, for a postcondition without a region or a hash, is always true.
    RegionStable(Option<RegionSnapshot>),
    UrlChanged,
    TitleChanged,
    NewTab,
    /// The locator selects the field that must have the focus.
    LocalEdit(Option<Box<Locator>>),
    FieldValue(Option<Name>),
    /// If `rows` matches no element, `empty` must be true. `empty` is `None` if the check is incomplete.
    NoDuplicate {
        rows: Box<Locator>,
        params: Vec<Name>,
        empty: Option<Predicate>,
    },
}

impl Step {
    /// Yields the snapshot of each `region_stable` postcondition.
    pub fn iter_stable_regions(&self) -> impl Iterator<Item = &super::RegionSnapshot> {
        self.expect.iter().filter_map(|expected| match &expected.check {
            super::PostconditionKind::RegionStable(snapshot) => snapshot.as_ref(),
            _ => None,
        })
    }

    /// Whether the program declares that this step changes the system of record.
    pub fn is_write(&self) -> bool {
        self.irreversible || !self.effects.is_empty() || self.api.is_some()
    }

    pub fn get_api_effects(&self) -> &[Effect] {
        self.api.as_ref().map_or(&[], |binding| &binding.effects)
    }

    pub fn get_effects(&self, is_api_request: bool) -> &[Effect] {
        if is_api_request { self.get_api_effects() } else { &self.effects }
    }

    /// Iterates over the step's effects, then those of its API binding.
    pub fn iter_all_effects(&self) -> impl Iterator<Item = &Effect> {
        self.effects.iter().chain(self.get_api_effects())
    }

    pub fn find_readback(&self, effect: &Effect) -> Option<&ReadbackSpec> {
        self.readbacks.iter().find(|(offset, _)| *offset == effect.offset).map(|(_, spec)| spec)
    }

    /// True if the effects of both steps are read back from the screen in the same way.
    pub fn has_same_readbacks(&self, other: &Self) -> bool {
        self.readbacks.iter().map(|(_, spec)| spec).eq(other.readbacks.iter().map(|(_, spec)| spec))
    }

    /// Steps that perform the same input on the same target have equal fingerprints, regardless of their ids.
    pub fn compute_fingerprint(&self) -> Name {
        let action = match &self.action {
            StepAction::Click => "click".to_owned(),
            StepAction::DoubleClick => "double_click".to_owned(),
            StepAction::RightClick => "right_click".to_owned(),
            StepAction::Drag { to } => {
                format!("drag {}", to.as_ref().map(|anchor| anchor.compute_digest()).unwrap_or_default())
            }
            StepAction::Type { param: Some(param), .. } => format!("type {param}"),
            StepAction::Type { text, .. } => format!("type {}", quote_json(text.as_deref().unwrap_or_default())),
            StepAction::Key(key) => format!("key {}", key.as_deref().unwrap_or_default()),
            StepAction::Wait | StepAction::Scroll { .. } | StepAction::Read(_) | StepAction::SwitchSurface => {
                self.id.to_string()
            }
        };
        format!("{action} {}", self.anchor.as_ref().map(Anchor::compute_digest).unwrap_or_default()).into()
    }

    /// True if its action on the screen could commit a change in the app.
    pub fn can_commit(&self) -> bool {
        match self.action {
            StepAction::Wait | StepAction::Read(_) => false,
            StepAction::Scroll { .. } | StepAction::SwitchSurface => self.is_write(),
            _ => true,
        }
    }

    /// Returns the parameters whose values it sends, through its API binding or on the screen, without secrets.
    pub fn list_sent_params(&self, is_api_request: bool) -> impl Iterator<Item = &Name> {
        let typed =
            if let StepAction::Type { param, secret: false, .. } = &self.action { param.as_ref() } else { None };
        let on_screen = typed.into_iter().chain(&self.target_param).filter(move |_| !is_api_request);
        on_screen.chain(self.api_params.iter().filter(move |_| is_api_request))
    }

    pub fn is_pointer_action(&self) -> bool {
        matches!(
            self.action,
            StepAction::Click | StepAction::DoubleClick | StepAction::RightClick | StepAction::Drag { .. }
        )
    }

    pub fn get_secret_param(&self) -> Option<&Name> {
        if let StepAction::Type { param, secret: true, .. } = &self.action { param.as_ref() } else { None }
    }

    pub fn list_params(&self) -> Vec<&Name> {
        let typed =
            if let StepAction::Type { param, secret: false, .. } = &self.action { param.as_ref() } else { None };
        let gates = self.guard.iter().map(|guard| &guard.predicate).chain(self.wait.iter().map(|wait| &wait.predicate));
        let checks = self.expect.iter().flat_map(|postcondition| postcondition.check.get_params());
        let effects =
            self.iter_all_effects().flat_map(Effect::iter_params).chain(&self.api_params).chain(&self.target_param);
        typed.into_iter().chain(gates.flat_map(Predicate::list_params)).chain(checks).chain(effects).collect()
    }
}

impl PostconditionKind {
    /// Returns the locator of the elements that the check queries on a page.
    pub fn get_locator(&self) -> Option<&Locator> {
        match self {
            Self::LocalEdit(field) => field.as_deref(),
            Self::NoDuplicate { rows, .. } => Some(rows),
            _ => None,
        }
    }

    pub fn get_params(&self) -> &[Name] {
        match self {
            Self::FieldValue(param) => param.as_slice(),
            Self::NoDuplicate { params, .. } => params,
            _ => &[],
        }
    }
}

impl Display for PostconditionKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(predicate) => predicate.fmt(f),
            Self::RegionStable(Some(snapshot)) => write!(f, "region_stable {}", snapshot.region),
            Self::RegionStable(None) => f.write_str("region_stable"),
            Self::UrlChanged => f.write_str("url_changed"),
            Self::TitleChanged => f.write_str("title_changed"),
            Self::NewTab => f.write_str("new_tab_opened"),
            Self::LocalEdit(_) => f.write_str("local_edit"),
            Self::FieldValue(param) => write!(f, "field_value {}", param.as_deref().unwrap_or("")),
            Self::NoDuplicate { params, .. } => write!(f, "no_duplicate_candidate {}", params.join(", ")),
        }
    }
}
