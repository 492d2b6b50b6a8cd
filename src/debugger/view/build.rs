//! Builds the view. Only the moments near the cursor
//! are decoded; the counts and the timeline overview are computed from moment flags.

use super::data::View;
use super::guards_pane::build_guards_pane;
use super::network_pane::build_network_pane;
use super::problems_pane::list_problem_items;
use super::records::build_records_pane;
use super::state_pane::build_state_pane;
use super::timeline::build_timeline;
use super::visited_path::build_visited_path;
use crate::analysis::{MomentContext, format_moment_status};
use crate::base::{Line, Result, TextRole};
use crate::debugger::editor::find_source_line;
use crate::debugger::queries::{DebugProblem, find_current_guard};
use crate::debugger::session::Debugger;
use crate::debugger::teach_state::TeachState;
use crate::engine::{CheckId, CheckSubject, HaltKind, Pause};
use crate::program::{Decision, PostconditionKind, StateKind};

impl Debugger {
    pub fn build_view(&mut self) -> Result<View> {
        let context = MomentContext::from_run(&self.run, self.cursor.get_moment_id())?;
        let moment = context.get_moment();
        let position = self.get_position()?;
        let state_exists =
            moment.state.as_ref().is_none_or(|id| self.setup.program.get_state(self.renames.get_new_id(id)).is_some());
        let displayed_setup =
            if (self.is_at_head() || context.setup.is_program_inferred() || self.comparison.get_coverage().is_some())
                && state_exists
            {
                self.setup.clone()
            } else {
                context.setup.clone()
            };
        // Frames are read in reverse order of request, so the most important ones are requested last.
        self.cursor.scan_hazards(&self.run)?;
        let visited_path = build_visited_path(self, &context, &displayed_setup.program)?;
        let teach_state = self.teach_state.as_ref().filter(|_| self.is_at_head());
        let screenshots = match teach_state {
            Some(teach_state) => teach_state.build_context(&self.run, &self.setup)?.build_current_screenshot(),
            None => context.build_screenshots(),
        };
        let sections = context.build_sections(Some(&self.setup));
        let is_cause_fixed = sections.iter().any(|section| section.cause && section.is_fixed_by_edit());
        let problems = self.get_problems()?;
        let directory_name = self
            .run
            .get_openadapt_directory()
            .and_then(|directory| directory.file_name())
            .map(|name| name.to_string_lossy().into_owned());
        let (role, status) = format_moment_status(moment);
        Ok(View {
            last_moment_id: self.run.get_head_id(),
            is_forced: self.run.get_fork().forced,
            title: directory_name.unwrap_or_else(|| self.setup.program.name.to_string()),
            run_id: self.run.is_persisted().then(|| self.run.get_id().clone()),
            source_line: find_source_line(&context, &displayed_setup, &self.renames),
            stop: moment.stop.clone(),
            summary: Line::new(
                if moment.stop.is_some() || moment.find_handled_failure().is_some() { role } else { TextRole::Muted },
                context.format_summary(),
            ),
            halt_kind: moment
                .get_halt()
                .map(|failure| failure.get_halt_kind())
                .filter(|kind| *kind != HaltKind::Escalate),
            status: (role, status),
            row_label: context.format_row_position(),
            decision: find_waiting_decision(self).cloned(),
            is_cause_fixed,
            visited_path,
            breakpoints: self
                .breakpoints
                .iter()
                .filter_map(|(_, breakpoint)| breakpoint.get_state_marker())
                .map(|(id, is_conditional)| {
                    (self.renames.find_id_in(&id, &displayed_setup.program).clone(), is_conditional)
                })
                .collect(),
            fork_name: self.run.get_fork().name.clone(),
            fork_selectors: self
                .run
                .iter_forks()
                .map(|(id, fork)| fork.name.as_ref().map_or(id.to_string(), ToString::to_string))
                .collect(),
            checkpoints: self.run.get_checkpoints().iter().map(|checkpoint| checkpoint.name.clone()).collect(),
            state_lines: build_state_pane(self, &context)?,
            guard_lines: build_guards_pane(self, &context, &sections),
            timeline: build_timeline(self)?,
            record_lines: build_records_pane(self, &context)?,
            network_lines: build_network_pane(&context),
            screenshots,
            has_frames: self.run.get_openadapt_directory().is_some() || self.setup.options.backend.is_live(),
            live_host: self.executor.get_live_host(&self.setup),
            has_prior_writes: !self.executor.get_prior_writes().is_empty(),
            is_reading_frames: self.run.get_vision_cache().is_busy(),
            download_progress: None,
            problem_items: list_problem_items(&problems, &self.setup.program),
            is_position_lost: problems.problems.iter().any(|problem| matches!(problem, DebugProblem::PositionLost(_))),
            problem_count: problems.problems.len() + problems.omitted_hazard_count,
            has_load_error: self.edits.get_load_error().is_some(),
            review_status: self.review.build_report(&self.run).format_status(),
            has_divergence: self.review.get_divergence().is_some(),
            needs_confirmation: self.check_edit_confirmed().is_err(),
            can_fix: !is_cause_fixed && context.list_fixes().iter().any(|fix| fix.can_be_applied()),
            can_undo: self.edits.can_undo(),
            teach_session: teach_state.map(TeachState::build_progress),
            are_answers_binding: self.are_answers_binding(),
            guard_text: format_current_guard(self, &context).unwrap_or_default(),
            current_setup: self.setup.clone(),
            displayed_setup,
            position,
        })
    }
}

fn find_waiting_decision(debugger: &Debugger) -> Option<&Decision> {
    let is_waiting = debugger.is_at_head() && debugger.run.get_head().moment.get_pause() == Some(Pause::Decision);
    let next = debugger.run.get_position().1.next_state.as_ref().filter(|_| is_waiting)?;
    if let StateKind::Decision(decision) = &debugger.setup.program.get_state(debugger.renames.get_new_id(next))?.kind {
        Some(decision)
    } else {
        None
    }
}

fn format_current_guard(debugger: &Debugger, context: &MomentContext) -> Option<String> {
    let (id, slot) = find_current_guard(debugger, context)?;
    let program = &debugger.setup.program;
    match CheckId::from((slot, 0)).resolve_check(program, program.get_state(&id)?)?.subject {
        CheckSubject::Predicate(predicate) | CheckSubject::Check(PostconditionKind::Text(predicate)) => {
            Some(predicate.to_string())
        }
        _ => None,
    }
}
