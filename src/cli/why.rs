//! `flowstep why`.

use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish};
use serde_json::{Value, json};

use super::arguments::WhyArguments;
use super::output::{ExitStatus, Output, build_progress_style};
use super::run_batch::{BatchErrors, NamedRun, RunOpener, expand_directories};
use crate::analysis::{Explanation, MomentContext, ParentExplanation};
use crate::base::files::{check_extension, write_file_atomically};
use crate::base::text::{to_printable, truncate_text};
use crate::base::{Error, ErrorKind, Line, Result, TextRole};
use crate::debugger::{Command, Debugger, MomentSelector};
use crate::openadapt::{ParentRun, is_parent_directory};
use crate::run::DataDirectory;

fn explain_parent(opener: &RunOpener, directory: &Path) -> Result<ParentExplanation> {
    let parent = ParentRun::load_directory(directory)?;
    let explain_child = |name| {
        let (run, setup) = opener.open_named_run(&NamedRun { name, is_discovered: false })?;
        Explanation::from_run(&run, run.get_head_id(), Some(&setup))
    };
    let failed_child =
        parent.find_failed_child().and_then(|child| child.path.clone()).map(explain_child).transpose()?;
    Ok(ParentExplanation::new(parent, failed_child))
}

/// Shows on a terminal, until the result is dropped, what is known of the moment without reading its frames.
fn show_reported_result(context: &MomentContext) -> ProgressBar {
    let reported_error = context.get_moment().find_reported_error().map(|error| &*error.text);
    let spinner = ProgressBar::new_spinner()
        .with_style(build_progress_style("{wide_msg}\n{prefix:.dim}\n{spinner:.green} Reading the evidence"))
        .with_message(to_printable(&context.format_heading().to_string()).into_owned())
        .with_prefix(to_printable(&truncate_text(reported_error.unwrap_or_default())).into_owned())
        .with_finish(ProgressFinish::AndClear);
    spinner.tick();
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

/// Returns the explanation of `named_run`, as JSON and as lines.
fn explain_run(
    opener: &RunOpener,
    named_run: &NamedRun,
    arguments: &WhyArguments,
    output: Output,
) -> Result<(Value, Vec<Line>)> {
    // `--at` and `--html` need one run, so with them a parent is an error that names its child.
    if arguments.at.is_none() && arguments.html.is_none() && is_parent_directory(&named_run.name) {
        let explanation = explain_parent(opener, &named_run.name)?;
        return Ok((explanation.build_json(), explanation.format_lines()));
    }
    let (run, setup) = opener.open_named_run(named_run)?;
    let moment_id = run.check_moment_id(arguments.at.unwrap_or(run.get_head_id()))?;
    let spinner = show_reported_result(&MomentContext::from_run(&run, moment_id)?);
    let explanation = Explanation::from_run(&run, moment_id, Some(&setup))?;
    drop(spinner);
    if let Some(file) = &arguments.html {
        check_extension(file, &["html", "htm"])?;
        if run.is_encrypted() || setup.program.source.is_encrypted() {
            return Err(Error::new(ErrorKind::Refused, "the run is encrypted, and an HTML report would not be")
                .with_hint("`flowstep runs export` writes an encrypted file that flowstep opens"));
        }
        let mut debugger = Debugger::from_run(run, setup);
        debugger.execute_command(&Command::Goto(MomentSelector::Moment(moment_id)), &mut |_| {})?;
        write_file_atomically(file, crate::tui::render_html_report(&debugger.build_view()?, &explanation)?.as_bytes())?;
        output.print_note(&format!("Wrote {}. It shows what was on the screens, and what was typed.", file.display()));
    }
    Ok((json!(explanation), explanation.format_lines()))
}

pub fn execute_why_command(
    data_directory: &DataDirectory,
    arguments: &WhyArguments,
    output: Output,
) -> Result<ExitStatus> {
    let opener = RunOpener::new(data_directory, arguments.bundle.as_deref());
    let mut errors = BatchErrors::default();
    let runs = expand_directories(&arguments.runs, &mut errors);
    if let [run @ NamedRun { is_discovered: false, .. }] = &runs[..] {
        let (json, lines) = explain_run(&opener, run, arguments, output)?;
        return output.print_result(&json, || lines).map(|()| errors.report_errors(ExitStatus::Success, output));
    }
    if arguments.html.is_some() {
        return Err(
            Error::new(ErrorKind::Usage, "--html takes one run").with_hint("`flowstep triage --html` takes many")
        );
    }
    let mut explanations = Vec::new();
    for run in &runs {
        let Some((mut json, lines)) = errors.record_result(&run.name, explain_run(&opener, run, arguments, output))
        else {
            continue;
        };
        if output.is_json {
            json["path"] = json!(run.name.to_string_lossy());
            explanations.push(json);
        } else {
            let heading = Line::new(TextRole::Accent, run.name.display()).with_prefix(TextRole::Muted, "── ");
            output.print_lines(&[vec![heading], lines, vec![Line::default()]].concat())?;
        }
    }
    output.print_result(&json!({"runs": explanations, "unreadable": errors.build_json()}), Vec::new)?;
    Ok(errors.report_errors(ExitStatus::Success, output))
}
