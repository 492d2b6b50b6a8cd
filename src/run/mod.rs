//! Runs as trees of moments, with their setups, storage, export and migration. Nothing here executes a state.

mod batch;
mod data_directory;
mod deployment;
mod fork_index;
mod fork_state;
mod input_validation;
mod migration;
mod moment_tree;
mod options;
mod registration;
mod relocate;
mod removal;
mod replay_position;
mod run_frames;
mod setup;
mod setup_store;
mod sim_script;
mod store;
mod write_list;
mod writes;

pub use batch::MomentEntry;
pub use data_directory::{DataDirectory, FORMAT_VERSION, RunSummary};
pub use deployment::{Deployment, LiveOptions};
pub use fork_index::MomentFlags;
pub use fork_state::ForkState;
pub use moment_tree::{Approval, ApprovalVerdict, ExportOptions, Fork, NamedCheckpoint, Run, is_export};
pub use options::{BackendOptions, RunOptions, WorklistFile};
pub use replay_position::ReplayPosition;
pub use run_frames::RunFrames;
pub use setup::{Setup, new_run_id};
pub use sim_script::{AppScript, RuleConditions, ScreenItem, ScreenScript, ScriptRule, ScriptedWrite};
pub use store::{build_corruption_error, encode_postcard};
pub use write_list::WriteList;
pub use writes::{combine_effect_verdicts, derive_imported_id};
