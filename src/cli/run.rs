//! `flowstep run`, `resume`, `approve`, `answer` and `decline`.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::ProgressBar;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::arguments::{HealFlags, ResumeArguments};
use super::output::{ExitStatus, Output, build_progress_style};
use crate::analysis::{Explanation, ListedHazard, RowCounts, RunReport, format_approval_line};
use crate::base::text::{format_count, to_printable};
use crate::base::{Error, ErrorKind, Line, Result, TextRole};
use crate::debugger::{ApprovalAction, Approver, DebugEvent, DebugTarget, Debugger, ResendPolicy, RunFlags};
use crate::engine::{Pause, StepOverrides, Stop};
use crate::program::check_directory_empty;
use crate::run::{BackendOptions, DataDirectory, Run};

pub fn execute_run_command(
    data_directory: &DataDirectory,
    program: &Path,
    flags: &RunFlags,
    resend_policy: ResendPolicy,
    heal_flags: &HealFlags,
    output: Output,
) -> Result<ExitStatus> {
    if crate::openadapt::is_run_directory(program) {
        return Err(Error::new(ErrorKind::Usage, format!("{} is a run, not a program", program.display()))
            .with_hint("`flowstep why` explains it, and `flowstep debug` opens it"));
    }
    let debugger = Debugger::start_unattended_run(data_directory, program, flags, resend_policy)?;
    if debugger.get_setup().options.backend == BackendOptions::Dry {
        return Err(Error::new(ErrorKind::Usage, if flags.dry {
            "a dry run needs the debugger, to force its guards' verdicts"
        } else {
            "there is no app to run this program on"
        })
        .with_hint("name a live one with --url URL or a scripted one with --app FILE, or step through a dry run with `flowstep debug`"));
    }
    run_and_report(debugger, None, heal_flags, output)
}

fn resolve_run_target(data_directory: &DataDirectory, run_name: &Path) -> Result<DebugTarget> {
    match DebugTarget::resolve_name(data_directory, run_name)? {
        DebugTarget::Program(path) => Err(Error::new(ErrorKind::Usage, format!("{} is not a run", path.display()))
            .with_hint("`flowstep run` starts one, and `flowstep runs` lists them")),
        target => Ok(target),
    }
}

pub fn execute_decline_command(
    data_directory: &DataDirectory,
    run_name: &Path,
    approver: &Approver,
    output: Output,
) -> Result<ExitStatus> {
    let mut debugger = Debugger::open_target(
        data_directory,
        &resolve_run_target(data_directory, run_name)?,
        None,
        &RunFlags::default(),
    )?;
    debugger.apply_approval_action(&ApprovalAction::Decline, approver)?;
    let approval = debugger.get_run().get_approvals().last();
    output
        .print_result(&approval, || approval.into_iter().map(format_approval_line).collect())
        .map(|()| ExitStatus::Success)
}

pub fn execute_resume_command(
    data_directory: &DataDirectory,
    arguments: &ResumeArguments,
    action: Option<ApprovalAction>,
    output: Output,
) -> Result<ExitStatus> {
    let target = resolve_run_target(data_directory, &arguments.run)?;
    let mut debugger = Debugger::open_target(data_directory, &target, arguments.bundle.as_deref(), &arguments.flags)?;
    if arguments.confirm_edit {
        debugger.confirm_edit();
    }
    let run = debugger.get_run();
    if run.get_head().moment.stop == Some(Stop::Success) {
        let build_finished_error = || {
            Error::new(ErrorKind::InvalidState, "the run has already succeeded, so nothing was recorded")
                .with_hint(format!("`flowstep {} -x approvals` shows who approved or answered", run.get_id()))
        };
        return if action.is_some() { Err(build_finished_error()) } else { print_run_report(&debugger, output) };
    }
    if let Some(load_error) = debugger.get_load_error() {
        return Err(load_error.clone());
    }
    if run.load_setup(run.get_head().setup_id)?.program.source.text != debugger.get_setup().program.source.text {
        output.print_note("The program was edited since; the run continues under the new version.");
    }
    if matches!(action, Some(ApprovalAction::Answer(_))) && !run.get_head().moment.is_awaiting_answer() {
        return Err(Error::new(ErrorKind::InvalidState, "the run is not waiting at a decision")
            .with_hint("`flowstep runs` shows what each run waits for"));
    }
    if let Some(reason) = &arguments.reject {
        if action.is_some() {
            return Err(Error::new(ErrorKind::Usage, "--reject cannot be combined with an approval or an answer")
                .with_hint("use `flowstep resume RUN --reject`"));
        }
        debugger.reject_row(reason.as_deref())?;
    }
    let first_overrides =
        action.map(|action| debugger.apply_approval_action(&action, &arguments.flags.signer)).transpose()?;
    run_and_report(debugger, first_overrides.flatten(), &arguments.healing, output)
}

/// Makes Ctrl-C and SIGTERM set the returned flag and `interrupt_flag`. A second signal ends the process immediately.
fn register_interrupt(interrupt_flag: &Arc<AtomicBool>) -> Result<Arc<AtomicBool>> {
    let is_interrupted = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, is_interrupted.clone())
            .and_then(|_| signal_hook::flag::register(signal, is_interrupted.clone()))
            .and_then(|_| signal_hook::flag::register(signal, interrupt_flag.clone()))
            .map_err(|cause| {
                Error::new(ErrorKind::Io, format!("cannot handle signal {signal}: {cause}")).with_source(cause)
            })?;
    }
    Ok(is_interrupted)
}

fn run_and_report(
    mut debugger: Debugger,
    first_overrides: Option<StepOverrides>,
    heal_flags: &HealFlags,
    output: Output,
) -> Result<ExitStatus> {
    if let Some(output_directory) = &heal_flags.save_healed_to {
        check_directory_empty(output_directory)?;
    }
    let setup = debugger.get_setup();
    setup
        .describe_unused_inputs()
        .into_iter()
        .chain(setup.list_input_warnings())
        .for_each(|note| output.print_note(&format!("Note that {note}.")));
    // The progress bar draws on stderr, and only if that is a terminal.
    let bar = ProgressBar::no_length();
    let row_style = build_progress_style("{bar:32.green} row {human_pos} of {human_len}, {eta} left  {wide_msg:.dim}");
    let spinner_style = build_progress_style("{spinner:.green} {wide_msg:.dim}");
    let interrupt_flag = debugger.get_interrupt_flag();
    let is_interrupted = register_interrupt(&interrupt_flag)?;
    let run_result = debugger.run_to_end(first_overrides, &mut |event| {
        // The debugger clears its interrupt flag whenever it starts to advance, so set it again.
        interrupt_flag.fetch_or(is_interrupted.load(Ordering::Relaxed), Ordering::Relaxed);
        let DebugEvent::Progress { head, .. } = event else { return };
        bar.set_style(if head.row.is_some() { row_style.clone() } else { spinner_style.clone() });
        if let Some((row_index, row_count)) = head.row {
            bar.set_length(row_count as u64);
            bar.set_position(u64::from(row_index) + 1);
        }
        bar.set_message(format!("#{} {}", head.moment_id, to_printable(head.state.as_deref().unwrap_or_default())));
    });
    bar.finish_and_clear();
    let run = debugger.get_run();
    if is_interrupted.load(Ordering::Relaxed) && run.get_head().moment.stop != Some(Stop::Success) {
        let report_result = run_result.and_then(|()| print_run_report(&debugger, output));
        output.print_note(&format!(
            "Interrupted at #{}. To continue: flowstep resume {}",
            run.get_head_id(),
            run.get_id()
        ));
        return report_result.map(|_| ExitStatus::Interrupted);
    }
    run_result?;
    let status = print_run_report(&debugger, output)?;
    if let Some(output_directory) = &heal_flags.save_healed_to {
        for line in debugger.save_healed_bundle(output_directory)?.format_lines() {
            output.print_note(&line.to_string());
        }
    }
    Ok(status)
}

fn print_run_report(debugger: &Debugger, output: Output) -> Result<ExitStatus> {
    let run = debugger.get_run();
    let has_succeeded = run.get_head().moment.stop == Some(Stop::Success);
    let allowed = debugger.get_setup().options.allowed;
    let count_unallowed =
        |hazards: &[ListedHazard]| hazards.iter().filter(|hazard| !allowed.contains_kind(hazard.kind)).count();
    let unallowed_count = if output.is_json {
        let report = RunReport::from_run(run)?;
        output.print_result(&report, Vec::new)?;
        count_unallowed(&report.hazards)
    } else {
        let mut explanation = Explanation::from_run(run, run.get_head_id(), None)?;
        let unallowed_count = count_unallowed(&explanation.hazards);
        if has_succeeded {
            explanation.evidence = Default::default();
        }
        output.print_lines(
            &[explanation.format_lines(), format_footer(run, if has_succeeded { unallowed_count } else { 0 })?]
                .concat(),
        )?;
        unallowed_count
    };
    Ok(match (has_succeeded, unallowed_count) {
        (false, _) => ExitStatus::Failed,
        (true, 0) => ExitStatus::Success,
        (true, _) => ExitStatus::Hazards,
    })
}

/// Returns the row counts and the user's next steps. `unallowed_count` counts the unallowed hazards of a success.
fn format_footer(run: &Run, unallowed_count: usize) -> Result<Vec<Line>> {
    let moment = &run.get_head().moment;
    let run_id = run.get_id();
    let hazard_line = (unallowed_count > 0).then(|| {
        Line::new(
            TextRole::Warning,
            format!(
                "The run succeeded with {} that --allow-hazard did not allow.",
                format_count(unallowed_count, "hazard")
            ),
        )
    });
    let command = if moment.is_awaiting_answer() {
        format!("answer {run_id} OPTION --role ROLE")
    } else {
        format!("approve {run_id}")
    };
    let question = run.format_pending_prompt()?.filter(|_| !matches!(moment.get_pause(), Some(Pause::PriorWrite(_))));
    let question = question.map(|question| {
        Line::new(TextRole::Warning, format!("{question} ")).with_span(TextRole::Text, format!("flowstep {command}"))
    });
    let debug_hint = run.is_persisted().then(|| {
        Line::new(TextRole::Muted, "Step through it: ").with_span(TextRole::Text, format!("flowstep {run_id}"))
    });
    let rows = RowCounts::from_run(run)?.map(|rows| Line::new(TextRole::Strong, rows.format_sentence()));
    Ok([Some(Line::default()), rows, hazard_line, question, debug_hint].into_iter().flatten().collect())
}
