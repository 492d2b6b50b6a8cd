//! `flowstep completions` and `flowstep man`, both generated from the clap definitions.

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::arguments::CliArguments;
use super::output::{ExitStatus, Output};
use crate::base::{Error, ErrorKind, Result};

pub fn print_completions(shell: Shell, output: Output) -> Result<ExitStatus> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CliArguments::command(), "flowstep", &mut script);
    output.print_text(&String::from_utf8_lossy(&script)).map(|()| ExitStatus::Success)
}

/// Prints one manual page, with a section for each command.
pub fn print_man_page(output: Output) -> Result<ExitStatus> {
    let mut command = CliArguments::command().disable_help_subcommand(true);
    command.build();
    let page = Man::new(command.clone());
    let mut roff = Vec::new();
    let render_result =
        [Man::render_title, Man::render_name_section, Man::render_synopsis_section, Man::render_options_section]
            .iter()
            .try_for_each(|render| render(&page, &mut roff))
            .and_then(|()| render_subcommand_sections(&command, &mut roff));
    render_result.map_err(|cause| {
        Error::new(ErrorKind::Io, format!("cannot generate the manual page: {cause}")).with_source(cause)
    })?;
    output.print_text(&String::from_utf8_lossy(&roff)).map(|()| ExitStatus::Success)
}

fn render_subcommand_sections(parent: &clap::Command, roff: &mut Vec<u8>) -> std::io::Result<()> {
    for command in parent.get_subcommands() {
        let page = Man::new(command.clone());
        let mut section = Vec::new();
        [Man::render_description_section, Man::render_synopsis_section, Man::render_options_section]
            .iter()
            .try_for_each(|render| render(&page, &mut section))?;
        let title = command.get_bin_name().unwrap_or_default().to_uppercase();
        roff.extend(
            format!(".SH \"{title}\"\n{}", String::from_utf8_lossy(&section).replace("\n.SH ", "\n.SS ")).bytes(),
        );
        render_subcommand_sections(command, roff)?;
    }
    Ok(())
}
