//! All problems in a program and its input files.

use std::sync::Arc;

use super::lint_program;
use crate::base::Result;
use crate::document::{Problem, SourceFile};
use crate::program::{LoadedProgram, compatibility};
use crate::run::{RunOptions, Setup};

pub struct CheckReport {
    /// The program's problems in source order, followed by those of the other files.
    pub problems: Vec<(Arc<SourceFile>, Problem)>,
    /// True if the problem limit was reached, so `problems` may be incomplete.
    pub is_truncated: bool,
}

impl CheckReport {
    /// `options` specifies the parameters and worklists that a run would receive.
    pub fn from_loaded(mut loaded: LoadedProgram, options: RunOptions) -> Result<Self> {
        let mut file_problems = Vec::from_iter(
            compatibility::find_encoding_problem(&loaded.source).map(|problem| (loaded.source.clone(), problem)),
        );
        if let Some(program) = loaded.take_program() {
            let setup = Setup::from_program(program, options).load_input_files(None)?;
            file_problems.extend(list_portability_problems(&setup)?);
            lint_program(&setup.program, &setup.inputs, &mut loaded.problems);
            // Freeing a large program is slow, so do it on a background thread.
            std::thread::spawn(move || drop(setup));
        }
        let program_problems =
            loaded.problems.list_sorted().into_iter().map(|problem| (loaded.source.clone(), problem.clone()));
        Ok(Self { problems: program_problems.chain(file_problems).collect(), is_truncated: loaded.problems.is_full() })
    }
}

fn list_portability_problems(setup: &Setup) -> Result<Vec<(Arc<SourceFile>, Problem)>> {
    let list_param_names = || setup.program.list_param_names().into_iter().map(|name| &**name).collect::<Vec<_>>();
    let mut problems = Vec::new();
    if let Some(file) = &setup.options.params_file {
        let source = SourceFile::load_file(file)?;
        problems.extend(
            compatibility::find_params_problem(&source, &list_param_names())?.map(|problem| (source.into(), problem)),
        );
    }
    for file in &setup.options.worklists {
        let source = SourceFile::load_file(&file.path)?;
        let rows = &setup.inputs.worklists[&file.resolve_relation(&setup.program)?];
        problems.extend(
            compatibility::find_worklist_problem(&source, rows, &list_param_names())?
                .map(|problem| (source.into(), problem)),
        );
    }
    Ok(problems)
}
