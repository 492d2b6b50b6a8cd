//! One version of a run's configuration: its program, its app and its inputs.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;

use super::input_validation::{self, PreviousInputs};
use super::{AppScript, BackendOptions, Deployment, LiveOptions, RunOptions};
use crate::base::text::quote_text;
use crate::base::{Error, ErrorKind, FileSource, Name, Result, RunId};
use crate::document::{Format, Problems, SourceFile};
use crate::engine::{CheckId, Inputs, Moment, Policy, ResolvedCheck, Scope, Secrets, Stack};
use crate::program::{LoadedProgram, Program, Worklist, resolve_program_file};

/// A run's options, with the content that their files had when they were loaded.
#[derive(Debug, Clone)]
pub struct Setup {
    pub options: RunOptions,
    pub program: Arc<Program>,
    pub problems: Arc<Problems>,
    pub script: Option<Arc<AppScript>>,
    /// The deployment of a live backend. `None` in a setup that was loaded from the store.
    pub deployment: Option<Arc<Deployment>>,
    pub inputs: Inputs,
    /// True if the bundle no longer matches its seal.
    pub is_edited: bool,
}

impl Setup {
    /// Reads the files that `options` names. If a file of `previous` no longer exists, its content is taken from there.
    pub fn load_options(options: RunOptions, previous: Option<&Self>) -> Result<Self> {
        match (
            &options.program,
            options.program.as_deref().map_or(previous, |path| find_fallback_setup(previous, path)),
        ) {
            (_, Some(fallback)) => Self { options, ..fallback.clone() }.load_input_files(previous),
            (Some(path), None) => {
                let loaded = LoadedProgram::load_path(path)?;
                let is_edited = loaded.sealed_digest.is_some() && loaded.sealed_digest != loaded.digest;
                let (program, problems) = loaded.into_program()?;
                Self { problems: Arc::new(problems), is_edited, ..Self::from_program(program, options) }
                    .load_input_files(previous)
            }
            (None, None) => Err(Error::new(ErrorKind::NotFound, "there is no program to load")),
        }
    }

    /// Builds a setup that has no run id, without reading the other files that `options` names.
    pub fn from_program(program: impl Into<Arc<Program>>, options: RunOptions) -> Self {
        let inputs = Inputs { params: options.params.clone(), ..options.build_base_inputs() };
        Self {
            program: program.into(),
            problems: Arc::default(),
            script: None,
            deployment: None,
            inputs,
            is_edited: false,
            options,
        }
    }

    /// Reads all files that the options name, except the program.
    pub fn load_input_files(mut self, previous: Option<&Self>) -> Result<Self> {
        let options = &mut self.options;
        let program = &self.program;
        self.script = match &options.backend {
            BackendOptions::Sim(path)
                if let Some(script) =
                    find_fallback_setup(previous, path).and_then(|fallback| fallback.script.clone()) =>
            {
                Some(script)
            }
            BackendOptions::Sim(path) => Some(Arc::new(AppScript::new(SourceFile::load_file(path)?)?)),
            _ => None,
        };
        self.deployment = None;
        if let BackendOptions::Live(live_options) = &mut options.backend {
            let deployment = Deployment::load_for_surface(live_options, &program.surface_binding)?;
            live_options.desktop_kind = deployment.desktop.as_ref().map(|desktop| desktop.get_kind());
            self.deployment = Some(Arc::new(deployment));
            program.check_live_support()?;
        }
        let previous_inputs = previous.map(|setup| PreviousInputs { options: &setup.options, inputs: &setup.inputs });
        let params = input_validation::load_params(options, program, previous_inputs)?;
        let policy = self.deployment.as_ref().map(|deployment| deployment.policy).unwrap_or_default();
        self.inputs = Inputs {
            worklists: input_validation::load_worklists(options, program, &params, previous_inputs)?,
            params,
            policy: options.extend_policy(Policy { is_durable: policy.is_durable || program.has_decision(), ..policy }),
            run_id: previous.map_or_else(new_run_id, |previous| previous.inputs.run_id.clone()),
            ..options.build_base_inputs()
        };
        self.deployment.iter().try_for_each(|deployment| deployment.check_run_allowed(program, &self.inputs))?;
        Ok(self)
    }

    /// Loads the program at `path`, without an app or inputs.
    pub fn load_program(path: &Path) -> Result<Self> {
        Self::load_options(RunOptions { program: Some(resolve_program_file(path)?), ..RunOptions::default() }, None)
    }

    /// Returns a warning for each input that the runtime accepts silently, and that is probably a mistake.
    pub fn list_input_warnings(&self) -> Vec<String> {
        let params = self.inputs.params.iter().filter(|(name, _)| !self.program.secrets.contains(*name));
        let type_warnings = params.filter_map(|(name, value)| {
            Some(format!(
                "`{name}` should be {}, and is {}",
                self.program.param_specs.get(name)?.describe_mismatch(value)?,
                quote_text(value)
            ))
        });
        let empty_loops = self
            .program
            .iter_loops()
            .filter(|spec| self.get_worklist(&spec.relation).is_some_and(|rows| rows.is_empty()));
        let admission_warning = self.inputs.policy.is_governed.then(|| {
            "this run has no vendor admission; under this profile, `openadapt-flow run` also demands a signed one"
                .to_owned()
        });
        type_warnings
            .chain(admission_warning)
            .chain(
                empty_loops.map(|spec| format!("the loop over `{}` has no rows; --worklist gives them", spec.relation)),
            )
            .collect()
    }

    pub fn build_scope<'a>(&'a self, stack: &'a Stack) -> Scope<'a> {
        Scope::new(&self.program, &self.inputs, stack)
    }

    /// Resolves the check `check_id` of `moment` in this setup's program, and returns it with its evaluation scope.
    pub fn resolve_check<'a>(
        &'a self,
        moment: &'a Moment,
        check_id: CheckId,
    ) -> Option<(ResolvedCheck<'a>, Scope<'a>)> {
        let check =
            check_id.resolve_check(&self.program, self.program.get_state(moment.get_check_owner(check_id)?)?)?;
        Some((check, check_id.narrow_scope(self.build_scope(&moment.stack))))
    }

    /// Returns this setup with its files in `directory`, and without any reference to another path or to an app.
    /// The files' names end in `suffix`.
    pub(super) fn relocate_to_directory(&self, directory: &Path, suffix: &str) -> Result<Self> {
        let relocate_source = |source: &SourceFile, [json, yaml]: [&str; 2]| {
            let name = if source.format == Format::Json { json } else { yaml };
            SourceFile::new(directory.join(format!("{name}{suffix}")), &source.text)
        };
        let program = Arc::new(
            LoadedProgram::new(relocate_source(&self.program.source, ["workflow.json", "program.yaml"]), None)
                .into_program_unchecked(),
        );
        let script = self
            .script
            .as_ref()
            .map(|script| AppScript::new(relocate_source(&script.source, ["app.json", "app.yaml"])).map(Arc::new))
            .transpose()?;
        let backend = match (&self.options.backend, &script) {
            (BackendOptions::Sim(_), Some(script)) => BackendOptions::Sim(script.source.path.clone()),
            (BackendOptions::Live(live_options), _) => BackendOptions::Live(Box::new(LiveOptions {
                via: live_options.via,
                desktop_kind: live_options.desktop_kind,
                ..LiveOptions::default()
            })),
            (BackendOptions::Recorded, _) => BackendOptions::Recorded,
            _ => BackendOptions::Dry,
        };
        let options = RunOptions {
            program: self.options.program.as_ref().map(|_| program.source.path.clone()),
            backend,
            params: self.inputs.params.clone(),
            params_file: None,
            worklists: Vec::new(),
            recovery: None,
            ..self.options.clone()
        };
        Ok(Self { options, program, script, deployment: None, ..self.clone() })
    }

    /// Returns this setup with the program of `other`.
    pub fn with_program(&self, other: &Self) -> Self {
        Self {
            options: RunOptions { program: other.options.program.clone(), ..self.options.clone() },
            inputs: self.inputs.clone().with_durability(self.inputs.policy.is_durable || other.program.has_decision()),
            program: other.program.clone(),
            problems: other.problems.clone(),
            is_edited: other.is_edited,
            ..self.clone()
        }
    }

    /// True if the program, the parameters or the worklists differ. The app and the flags are not compared.
    pub fn is_edit_of(&self, other: &Self) -> bool {
        self.program.source.text != other.program.source.text || !self.has_same_inputs(other)
    }

    pub fn has_same_inputs(&self, other: &Self) -> bool {
        (&self.inputs.params, &self.inputs.worklists) == (&other.inputs.params, &other.inputs.worklists)
    }

    /// Returns the source that contains the templates.
    pub fn get_bundle_files(&self) -> Option<&FileSource> {
        self.options.program.as_ref().map(|_| self.program.source.get_directory())
    }

    /// Returns the program's name or, if that is encrypted, the name of its directory.
    pub fn get_public_name(&self) -> Name {
        let source = &self.program.source;
        if !source.is_encrypted() {
            return self.program.name.clone();
        }
        source.get_directory().get_path().file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// True if runs under this setup read the records directly.
    pub fn has_records(&self) -> bool {
        self.script.is_some() || self.options.backend.is_live()
    }

    /// True if the program was inferred from a report, and therefore cannot be run.
    pub fn is_program_inferred(&self) -> bool {
        self.options.program.is_none()
    }

    pub fn get_worklist(&self, relation: &str) -> Option<&Arc<Worklist>> {
        self.inputs.find_worklist(&self.program, relation)
    }

    /// Returns a warning for each given parameter or worklist that the program does not read.
    pub fn describe_unused_inputs(&self) -> Vec<String> {
        let used_names = if self.options.backend == BackendOptions::Recorded || self.inputs.params.is_empty() {
            None
        } else {
            let store = self.deployment.iter().flat_map(|deployment| &deployment.record_store);
            Some(
                self.program
                    .list_param_names()
                    .into_iter()
                    .chain(store.flat_map(|store| store.iter_param_names()))
                    .collect::<IndexSet<_>>(),
            )
        };
        let params = self
            .inputs
            .params
            .keys()
            .filter(|name| used_names.as_ref().is_some_and(|used_names| !used_names.contains(name)));
        let relations = self
            .inputs
            .worklists
            .keys()
            .filter(|relation| self.program.iter_loops().all(|spec| spec.relation != **relation));
        let params = params.map(|name| match self.program.secrets.contains(name) {
            true => format!("`{name}` is a secret, which only {} gives", Secrets::format_variable_name(name)),
            false => format!("the program does not use the parameter `{name}`"),
        });
        params.chain(relations.map(|relation| format!("no loop runs over the worklist `{relation}`"))).collect()
    }

    pub fn has_same_content(&self, other: &Self) -> bool {
        let scripts = [self, other].map(|setup| setup.script.as_ref().map(|script| &script.source.text));

        self.options == other.options
            && !self.is_edit_of(other)
            && self.deployment == other.deployment
            && scripts[0] == scripts[1]
    }
}

pub fn new_run_id() -> RunId {
    RunId(format!("{}-{:06x}", jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S"), fastrand::u32(..1 << 24)).into())
}

/// Returns `previous` if it read the file at `path`, and that file no longer exists.
fn find_fallback_setup<'s>(previous: Option<&'s Setup>, path: &Path) -> Option<&'s Setup> {
    previous.filter(|previous| previous.options.is_file_missing(path))
}
