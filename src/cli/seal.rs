//! `flowstep seal`.

use std::path::Path;

use super::output::{ExitStatus, Output};
use crate::base::Result;
use crate::debugger::format_seal_result;
use crate::program::{BundleDraft, LoadedProgram};

pub fn execute_seal_command(program: &Path, output_directory: Option<&Path>, output: Output) -> Result<ExitStatus> {
    let (loaded, _) = LoadedProgram::load_path(program)?.into_program()?;
    let sealed = match output_directory {
        Some(directory) => BundleDraft::from_source(&loaded.source)?.seal_into_directory(directory)?,
        None => BundleDraft::seal_in_place(&loaded.source)?,
    };
    output
        .print_result(&sealed, || format_seal_result(&sealed, output_directory.unwrap_or(program)))
        .map(|()| ExitStatus::Success)
}
