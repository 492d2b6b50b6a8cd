//! Replaces a run that another process is writing with its latest state.

use std::sync::Arc;

use crate::base::Result;
use crate::debugger::edit_review::EditReview;
use crate::debugger::session::Debugger;
use crate::run::{Run, Setup};

impl Debugger {
    /// Does nothing once the user has continued the run. A cursor at the head stays at the head.
    pub(in crate::debugger) fn replace_run(&mut self, mut run: Run, setup: Arc<Setup>) -> Result<()> {
        if self.run.is_persisted() {
            return Ok(());
        }
        let moment_id =
            if self.is_at_head() { run.get_head_id() } else { self.cursor.get_moment_id().min(run.get_head_id()) };
        let recorded_setup = self.run.load_setup(self.run.get_head().setup_id)?;
        let is_edited = self.setup.program.source.text != recorded_setup.program.source.text;
        run.set_vision_cache(self.run.get_vision_cache().clone());
        self.setup = if is_edited { Arc::new(setup.with_program(&self.setup)) } else { setup };
        self.review = EditReview::from_run(&run, &self.setup);
        self.executor.discard_recorder();
        self.cursor.reset_to_head(&run);
        self.cursor.move_to(moment_id);
        self.run = run;
        self.refresh_renames()
    }
}
