//! Saves a copy of a run's bundle with its heals applied.

use std::path::Path;

use crate::base::{Error, ErrorKind, Result};
use crate::program::{AnchorPatch, BundleDraft};
use crate::run::ForkState;
use crate::run::{Run, Setup};

/// Returns the number of healed anchors. The bundle in `output_directory` is sealed, so that OpenAdapt loads it.
pub fn save_healed_bundle(run: &Run, setup: &Setup, output_directory: &Path) -> Result<usize> {
    let heals = ForkState::from_run(run)?.heals;
    let mut draft = BundleDraft::from_source(&setup.program.source)?.with_key(run.get_key());
    let mut healed_count = 0;
    for step in setup.program.states.values().filter_map(|state| state.get_step()) {
        let Some((anchor, heal)) =
            step.anchor.as_ref().and_then(|anchor| Some((anchor, heals.get(&anchor.compute_digest())?)))
        else {
            continue;
        };
        let template = run.get_frame_store().run_files.read_file(&heal.template_file)?;
        let patch = AnchorPatch {
            anchor: heal.apply_to_anchor(anchor),
            context_text: heal.context.clone(),
            template_png: template,
        };
        draft.replace_anchor(&step.id, patch).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("the step {} is not in the program's file", step.id))
        })?;
        healed_count += 1;
    }
    draft.seal_into_directory(output_directory).map(|_| healed_count)
}
