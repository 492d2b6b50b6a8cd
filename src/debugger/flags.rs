//! The flags that select a backend and inputs, on the command line and in the `backend` command.

use std::path::{Path, PathBuf};

use clap::Parser;

use super::approver::Approver;
use super::flag_values::{convert_usage_error, parse_param_assignment, resolve_absolute_path};
use super::live_flags::LiveFlags;
use crate::base::files::expand_home_directory;
use crate::base::text::{format_list, format_suggestion, split_arguments};
use crate::base::{Error, ErrorKind, Name, Result};
use crate::engine::HazardSet;
use crate::run::{BackendOptions, RunOptions, WorklistFile};
use crate::services::parse_web_url;
use crate::services::recovery::RecoveryOptions;

#[derive(Debug, Clone, Default, PartialEq, Parser)]
#[command(about = None, long_about = None)]
pub struct RunFlags {
    /// A scripted app to run on [default: app.yaml beside the program]
    #[arg(long, value_name = "FILE")]
    pub app: Option<PathBuf>,
    /// Send nothing, and assume that targets resolve and checks pass
    #[arg(long, conflicts_with = "app")]
    pub dry: bool,
    #[command(flatten)]
    pub values: InputFlags,
    /// The option for the next business decision; repeatable
    #[arg(long = "answer", value_name = "OPTION")]
    pub answers: Vec<String>,
    /// Do not stop for this kind of hazard; repeatable
    #[arg(long = "allow-hazard", value_name = "KIND|all", value_parser = parse_hazard_kinds)]
    pub allowed: Vec<HazardSet>,
    /// Halt before this many states have run [default: 100000]
    #[arg(long, value_name = "N")]
    pub step_budget: Option<u32>,
    /// Skip a write whose effects were confirmed earlier, as a durable run does
    #[arg(long)]
    pub durable: bool,
    /// Let a model pick a target that cannot be found: `local`, or an OpenAI-compatible URL
    #[arg(long, value_name = "local|URL", value_parser = |text: &str| if text == "local" { Ok(text.to_owned()) } else { parse_web_url(text).map(String::from) })]
    pub recover: Option<String>,
    /// The model to request at that URL
    #[arg(long, value_name = "NAME", requires = "recover")]
    pub recover_model: Option<String>,
    /// How many calls a run may make to the model [default: 3]
    #[arg(long, value_name = "N", requires = "recover")]
    pub recover_budget: Option<u32>,
    #[command(flatten)]
    pub live: LiveFlags,
    #[command(flatten)]
    pub signer: Approver,
}

#[derive(Debug, Clone, Default, PartialEq, clap::Args)]
#[command(about = None, long_about = None)]
pub struct InputFlags {
    /// A parameter's value; repeatable
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parse_param_assignment)]
    pub params: Vec<(Name, Name)>,
    /// A JSON or YAML file of parameter values
    #[arg(long, value_name = "FILE")]
    pub params_file: Option<PathBuf>,
    /// A loop's rows, as CSV or JSON; repeatable
    #[arg(long = "worklist", value_name = "[RELATION=]FILE")]
    pub worklists: Vec<String>,
}

fn parse_hazard_kinds(name: &str) -> Result<HazardSet, String> {
    HazardSet::from_name(name).ok_or_else(|| format_suggestion(name, HazardSet::iter_names()))
}

impl InputFlags {
    pub fn apply_to_options(&self, options: &mut RunOptions) -> Result<()> {
        options.params.extend(self.params.iter().cloned());
        options.params_file =
            self.params_file.as_deref().map(resolve_absolute_path).transpose()?.or(options.params_file.take());
        for text in &self.worklists {
            // The file name itself may contain an equals sign.
            let relation_and_path = text.split_once('=').filter(|_| !Path::new(text).exists());
            let file = WorklistFile {
                relation: relation_and_path.map(|(relation, _)| relation.into()),
                path: resolve_absolute_path(Path::new(relation_and_path.map_or(&**text, |(_, path)| path)))?,
            };
            options.worklists.retain(|existing| {
                existing.relation.is_some() && file.relation.is_some() && existing.relation != file.relation
            });
            options.worklists.push(file);
        }
        Ok(())
    }
}

impl RunFlags {
    pub(super) fn parse_line(line: &str) -> Result<Self> {
        let arguments = split_arguments(line).map_err(|cause| Error::new(ErrorKind::Usage, cause.to_string()))?;
        Self::try_parse_from(
            ["backend".to_owned()].into_iter().chain(arguments.iter().map(|argument| expand_home_directory(argument))),
        )
        .map_err(|error| {
            let flag_names = format_list(
                <Self as clap::CommandFactory>::command()
                    .get_arguments()
                    .filter_map(|flag| Some(format!("--{}", flag.get_long()?))),
            );
            convert_usage_error(&error).with_hint(format!("the flags are {flag_names}"))
        })
    }

    /// Returns `options` overridden by the flags. New answers replace all but the first `answers_used`.
    pub(super) fn apply_to_options(&self, mut options: RunOptions, answers_used: u32) -> Result<RunOptions> {
        let is_live = self.live != LiveFlags::default();
        // Unused answers that were listed for a backend that is not live do not apply to a live app.
        if is_live && !options.backend.is_live() {
            options.answers.truncate(answers_used as usize);
        }
        options.backend = match &self.app {
            _ if is_live && (self.dry || self.app.is_some()) => {
                return Err(Error::new(ErrorKind::Usage, "the flags name a live app, and also --app or --dry")
                    .with_hint("choose one backend"));
            }
            _ if is_live => {
                BackendOptions::Live(Box::new(self.live.apply_to_options(options.backend.get_live_options())?))
            }
            Some(app) => BackendOptions::Sim(resolve_absolute_path(app)?),
            None if self.dry => BackendOptions::Dry,
            None => options.backend,
        };
        self.values.apply_to_options(&mut options)?;
        if !self.answers.is_empty() {
            options.answers.truncate(answers_used as usize);
            options.answers.extend(self.answers.iter().map(|answer| answer.as_str().into()));
        }
        options.allowed = self.allowed.iter().fold(options.allowed, |combined, kinds| combined.with_kinds(*kinds));
        options.step_budget = self.step_budget.unwrap_or(options.step_budget);
        options.durable |= self.durable;
        if let Some(model_location) = &self.recover {
            let build_missing_model_error = || {
                Error::new(ErrorKind::Usage, "a recovery endpoint needs a model name")
                    .with_hint("add --recover-model NAME")
            };
            let endpoint = parse_web_url(model_location)
                .ok()
                .map(|url| self.recover_model.clone().map(|name| (url, name)).ok_or_else(build_missing_model_error));
            options.recovery =
                Some(RecoveryOptions { endpoint: endpoint.transpose()?, budget: self.recover_budget.unwrap_or(3) });
        }
        Ok(options)
    }
}
