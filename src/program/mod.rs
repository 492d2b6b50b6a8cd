//! Workflow programs: their types, and a loader that reports every problem with its position.
//! Independent of execution.

mod admission;
mod anchor;
mod attestations;
mod binding;
pub mod compatibility;
mod csv_quoting;
mod digest;
mod draft;
mod edit;
mod effect;
mod gate;
mod identity_policy;
mod inputs;
mod live_features;
mod load;
mod model;
mod parameter_names;
mod parse;
mod parse_live;
mod parse_values;
mod parse_web_form;
mod predicate;
mod python_regex;
mod readback;
mod redact;
mod rules;
mod schema;
mod shorthand;
mod spec_rules;
mod step;
mod structure;
mod surface_binding;
mod surface_rules;
mod syntax;
mod unknown_keys;
mod unsupported_features;
mod verification_tier;
mod web_form;
mod worklist;
mod worklist_csv;

pub use anchor::{Anchor, IdentityToken, Landmark, Locator, OcrIdentity, RegionSnapshot, RowIdentity};
pub use attestations::{AttestationKind, VoidedAttestation};
pub use binding::{ApiBinding, ApiRequest, ParamLookup, encode_url_component, fill_url, get_param_value};
pub use draft::{AnchorPatch, BundleDraft, CROP_SIZE, SealResult, check_directory_empty, collect_asset_paths};
pub use edit::{EditedProgram, ProgramEditor};
pub use effect::{Effect, EffectKind, Expression, Selector};
pub use gate::{BundlePolicy, ExecutionProfile, RunGate, list_consequential_steps};
pub use identity_policy::{
    IdentityPolicy, IdentitySignal, SignalNormalizer, SignalQuorum, SignalReference, SignalSource,
};
pub use inputs::{read_params, read_worklist};
pub use live_features::OptionSelection;
pub use live_features::{DateOrder, Dialog, HoverEvidence, ReadGate, ReadKind, ReadSpec, StepSurface, Surface};
pub use load::{LoadedProgram, build_standalone_state, is_bundle_file, parse_predicate, resolve_program_file};
pub use model::{
    Decision, DecisionOption, DismissAction, Edge, Graph, Interstitial, Loop, ParamSpec, Program, RecordLookup, State,
    StateKind, StateSlot, TerminalOutcome, UndoSpec,
};
pub use parse_values::parse_region;
pub use predicate::Predicate;
pub use python_regex::PythonRegex;
pub use readback::{ReadbackField, ReadbackMove, ReadbackSpec, ReadbackValueKind};
pub use redact::RedactedProgram;
pub use shorthand::build_json_schema;
pub use step::{Guard, Postcondition, PostconditionKind, Step, StepAction, Wait};
pub use surface_binding::SurfaceBinding;
pub use syntax::parse_leading_string;
pub use verification_tier::VerificationTier;
pub use web_form::{FormPrecheck, FormValue, WebForm};
pub use worklist::Worklist;
