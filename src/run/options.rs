//! The files and flags that configure a run.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::LiveOptions;
use crate::base::Name;
use crate::engine::{HazardSet, Inputs, Policy};
use crate::services::DesktopKind;
use crate::services::recovery::RecoveryOptions;

/// The files and flags that the user specified for a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    /// `None` for an OpenAdapt run whose bundle is unavailable.
    pub program: Option<PathBuf>,
    pub backend: BackendOptions,
    pub params: IndexMap<Name, Name>,
    pub params_file: Option<PathBuf>,
    pub worklists: Vec<WorklistFile>,
    pub answers: Vec<Name>,
    pub allowed: HazardSet,
    pub step_budget: u32,
    pub durable: bool,
    /// True for an OpenAdapt run under a production profile, whose rules apply on every backend.
    #[serde(rename = "governed", skip_serializing_if = "std::ops::Not::not")]
    pub is_governed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recovery: Option<RecoveryOptions>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BackendOptions {
    #[default]
    Dry,
    Sim(PathBuf),
    /// Replays the evidence of the run's first fork.
    Recorded,
    #[serde(rename = "browser")]
    Live(Box<LiveOptions>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorklistFile {
    /// May be omitted if the program has only one relation.
    pub relation: Option<Name>,
    pub path: PathBuf,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            program: None,
            backend: BackendOptions::Dry,
            params: IndexMap::new(),
            params_file: None,
            worklists: Vec::new(),
            answers: Vec::new(),
            allowed: HazardSet::default(),
            step_budget: 100_000,
            durable: false,
            is_governed: false,
            recovery: None,
        }
    }
}

impl RunOptions {
    /// Returns `policy` with the rules that these options add.
    pub(super) fn extend_policy(&self, mut policy: Policy) -> Policy {
        policy.is_durable |= self.durable || self.is_governed;
        policy.is_governed |= self.is_governed;
        policy.requires_settled |= self.is_governed;
        policy
    }

    /// Returns the inputs that do not depend on any file.
    pub(super) fn build_base_inputs(&self) -> Inputs {
        let via = self.backend.get_live_options().map(|live_options| live_options.via).unwrap_or_default();
        Inputs {
            answers: self.answers.clone(),
            step_budget: self.step_budget,
            policy: self.extend_policy(Policy::default()),
            via,
            ..Inputs::default()
        }
    }

    /// True if these options name the file at `path`, and that file no longer exists.
    pub(super) fn is_file_missing(&self, path: &Path) -> bool {
        !path.exists() && self.iter_files().any(|file| file == path)
    }

    /// Returns every file that loading reads, except a bundle's templates.
    pub fn iter_files(&self) -> impl Iterator<Item = &PathBuf> {
        let app = match &self.backend {
            BackendOptions::Sim(app) => Some(app),
            BackendOptions::Live(live_options) => live_options.config.as_ref(),
            BackendOptions::Dry | BackendOptions::Recorded => None,
        };
        self.program.iter().chain(app).chain(&self.params_file).chain(self.worklists.iter().map(|file| &file.path))
    }
}

impl BackendOptions {
    pub fn get_name(&self) -> &'static str {
        match self {
            Self::Dry => "dry",
            Self::Sim(_) => "sim",
            Self::Recorded => "recorded",
            Self::Live(live_options) => live_options.desktop_kind.map_or("browser", DesktopKind::get_name),
        }
    }

    pub fn get_live_options(&self) -> Option<&LiveOptions> {
        if let Self::Live(live_options) = self { Some(live_options) } else { None }
    }

    pub fn is_live(&self) -> bool {
        self.get_live_options().is_some()
    }
}
