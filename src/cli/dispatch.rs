//! Parses the arguments, and calls the function of the subcommand.

use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use super::arguments::{CliArguments, CliCommand, DebugArguments, SessionFlags, TriageArguments};
use super::output::{ExitStatus, Output, has_terminal};
use super::{check, diff, graph, induce, manuals, models, run, runs, script, seal, test, triage, why};
use crate::base::text::{find_closest_match, to_printable};
use crate::base::{Error, ErrorKind, Result};
use crate::debugger::samples::{SAMPLES, Sample};
use crate::debugger::{ApprovalAction, DebugTarget, Debugger, ResendPolicy, RunFlags, convert_usage_error};
use crate::program::resolve_program_file;
use crate::run::DataDirectory;
use crate::triage::{TRIAGE_SAMPLE, create_sample_runs};
use crate::tui::{self, TriageSession, TuiSession, TuiTarget};
use crate::verification::ChartFormat;

pub fn main() -> ExitCode {
    let arguments = match CliArguments::try_parse() {
        Ok(arguments) if arguments.debug.targets.len() > 1 => detect_misspelled_command().map_or(Ok(arguments), Err),
        Err(error) if error.use_stderr() => Err(detect_misspelled_command().unwrap_or(error)),
        result => result,
    };
    let arguments = arguments.unwrap_or_else(|error| {
        if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
            Output { is_json: true }
                .print_json_error(&convert_usage_error(&error).with_hint("--help lists the commands and flags"));
        }
        error.exit()
    });
    let output = Output { is_json: arguments.json };
    let status = dispatch_command(arguments, output).unwrap_or_else(|error| {
        output.report_error(&error);
        ExitStatus::InvalidInput
    });
    ExitCode::from(status as u8)
}

/// clap parses a misspelled command as a target, and so would report an error about the second argument instead.
fn detect_misspelled_command() -> Option<clap::Error> {
    let first_argument =
        std::env::args_os().nth(1)?.into_string().ok().filter(|first_argument| !Path::new(first_argument).exists())?;
    let mut command = CliArguments::command();
    let suggestion = find_closest_match(&first_argument, command.get_subcommands().map(clap::Command::get_name))
        .filter(|suggestion| **suggestion != first_argument)?;
    let message = format!("there is no command `{}`; did you mean `{suggestion}`?", to_printable(&first_argument));
    Some(command.error(clap::error::ErrorKind::InvalidSubcommand, message))
}

fn dispatch_command(arguments: CliArguments, output: Output) -> Result<ExitStatus> {
    let data_directory = DataDirectory::from_environment()?;
    match arguments.action.unwrap_or(CliCommand::Debug(arguments.debug)) {
        CliCommand::Debug(debug_arguments) => execute_debug_command(&data_directory, debug_arguments, output),
        CliCommand::Demo { name, showing: session_flags } => {
            let sample = name.map_or(Ok(&SAMPLES[0]), |name| Sample::from_name(&name))?;
            match &session_flags.script {
                None if sample.name == TRIAGE_SAMPLE && (output.is_json || !has_terminal()) => {
                    let directories = vec![create_sample_runs(&data_directory)?];
                    triage::execute_triage_command(
                        &data_directory,
                        TriageArguments { directories, ..Default::default() },
                        output,
                    )
                }
                Some(script) => {
                    script::execute_script(TuiSession::from_sample(&data_directory, sample)?.debugger, script, output)
                }
                None => start_interface(
                    &data_directory,
                    Some(TuiTarget::from_sample(&data_directory, sample)?),
                    &session_flags,
                    output,
                ),
            }
        }
        CliCommand::Triage(triage_arguments) => {
            triage::execute_triage_command(&data_directory, triage_arguments, output)
        }
        CliCommand::Run { program, again, flags, healing: heal_flags } => {
            let resend_policy = if again { ResendPolicy::Allow } else { ResendPolicy::Refuse };
            run::execute_run_command(&data_directory, &program, &flags, resend_policy, &heal_flags, output)
        }
        CliCommand::Resume(resume_arguments) => {
            run::execute_resume_command(&data_directory, &resume_arguments, None, output)
        }
        CliCommand::Approve(resume_arguments) => {
            run::execute_resume_command(&data_directory, &resume_arguments, Some(ApprovalAction::Approve), output)
        }
        CliCommand::Answer { resume: resume_arguments, option } => run::execute_resume_command(
            &data_directory,
            &resume_arguments,
            Some(ApprovalAction::Answer(option.into())),
            output,
        ),
        CliCommand::Decline { run, signer: approver } => {
            run::execute_decline_command(&data_directory, &run, &approver, output)
        }
        CliCommand::Induce { runs, out: output_directory } => {
            induce::execute_induce_command(&data_directory, &runs, &output_directory, output)
        }
        CliCommand::Why(why_arguments) => why::execute_why_command(&data_directory, &why_arguments, output),
        CliCommand::Models { action } => models::execute_models_command(&data_directory, action, output),
        CliCommand::Check { program, values } => check::execute_check_command(&program, &values, output),
        CliCommand::Seal { program, out: output_directory } => {
            seal::execute_seal_command(&program, output_directory.as_deref(), output)
        }
        CliCommand::Test(test_arguments) => test::execute_test_command(&data_directory, &test_arguments, output),
        CliCommand::Diff { left, right, bundle } => {
            diff::execute_diff_command(&data_directory, [&left, &right], bundle.as_deref(), output)
        }
        CliCommand::Graph { targets, format } => graph::execute_graph_command(
            &data_directory,
            &targets,
            if format.eq_ignore_ascii_case("dot") { ChartFormat::Dot } else { ChartFormat::Mermaid },
            output,
        ),
        CliCommand::Dap => crate::dap::serve_client(&data_directory, std::io::stdin().lock(), std::io::stdout())
            .map(|()| ExitStatus::Success),
        CliCommand::Schema => {
            output.print_text(&format!("{:#}\n", crate::program::build_json_schema())).map(|()| ExitStatus::Success)
        }
        CliCommand::Completions { shell } => manuals::print_completions(shell, output),
        CliCommand::Man => manuals::print_man_page(output),
        CliCommand::Runs { action } => runs::execute_runs_command(&data_directory, action, output),
    }
}

/// Returns the runs to list, unless the arguments name one program or one run.
fn find_triage_session(data_directory: &DataDirectory, arguments: &DebugArguments) -> Result<Option<TriageSession>> {
    match &arguments.targets[..] {
        [] => return Ok(None),
        [target] if !target.is_dir() || resolve_program_file(target).is_ok() => return Ok(None),
        [target] if !matches!(DebugTarget::resolve_name(data_directory, target)?, DebugTarget::Program(_)) => {
            return Ok(None);
        }
        roots => triage::check_roots(roots)?,
    }
    let mut other_flags = arguments.flags.clone();
    let (config, worklists) = (other_flags.live.config.take(), std::mem::take(&mut other_flags.values.worklists));
    if other_flags != RunFlags::default() || arguments.showing.script.is_some() {
        let message =
            format!("{} contains no workflow.json or program.yaml, and is not one run", arguments.targets[0].display());
        return Err(Error::new(ErrorKind::Usage, message)
            .with_hint("directories of runs take only --bundle, --config and --worklist"));
    }
    let row_inputs = triage::load_row_inputs(config.as_deref(), &worklists)?;
    Ok(Some(TriageSession { roots: arguments.targets.clone(), bundle_path: arguments.bundle.clone(), row_inputs }))
}

fn execute_debug_command(
    data_directory: &DataDirectory,
    arguments: DebugArguments,
    output: Output,
) -> Result<ExitStatus> {
    if let Some(session) = find_triage_session(data_directory, &arguments)? {
        return start_interface(data_directory, Some(TuiTarget::Triage(Box::new(session))), &arguments.showing, output);
    }
    let DebugArguments { targets, bundle: bundle_path, showing: session_flags, flags } = arguments;
    let Some(name) = targets.first() else {
        if flags != RunFlags::default() || bundle_path.is_some() || session_flags.script.is_some() {
            return Err(Error::new(ErrorKind::Usage, "there is nothing to debug")
                .with_hint("name a program, a run directory or a run"));
        }
        return start_interface(data_directory, None, &session_flags, output);
    };
    let target = DebugTarget::resolve_name(data_directory, name)?.select_child()?;
    if let Some(script) = &session_flags.script {
        return script::execute_script(
            Debugger::open_target(data_directory, &target, bundle_path.as_deref(), &flags)?,
            script,
            output,
        );
    }
    let session = TuiSession::from_target(data_directory, &target, bundle_path, &flags)?;
    start_interface(data_directory, Some(TuiTarget::Debugger(Box::new(session))), &session_flags, output)
}

fn start_interface(
    data_directory: &DataDirectory,
    target: Option<TuiTarget>,
    session_flags: &SessionFlags,
    output: Output,
) -> Result<ExitStatus> {
    if output.is_json || !has_terminal() {
        let hint = match &target {
            Some(TuiTarget::Triage(session)) => {
                let paths = session.roots.iter().map(|root| root.to_string_lossy());
                format!("use `flowstep triage {}`", shell_words::join(paths))
            }
            _ => "use -x 'COMMANDS', `flowstep run` or `flowstep why`; see --help".to_owned(),
        };
        return Err(Error::new(ErrorKind::Usage, "the interface needs a terminal, and gives no JSON").with_hint(hint));
    }
    if let Some(run_id) = tui::run_tui(data_directory, target, session_flags.theme.as_deref())? {
        output.print_note(&format!("The run is saved: flowstep {run_id}"));
    }
    Ok(ExitStatus::Success)
}
