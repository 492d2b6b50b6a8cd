//! Produces programs and patches: taught fixes, induction from runs, and healed bundles.

mod healed_bundle;
mod induce;
mod screen_marker;
mod teach;

pub use healed_bundle::save_healed_bundle;
pub use induce::{Demonstration, induce_program};
pub use teach::{PatchProposal, PatchProposer, TaughtAction};
