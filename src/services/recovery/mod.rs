//! The recovery models, which choose a control for an unresolved target: a local model, and one at a user's endpoint.

mod local;
mod remote;
mod vocabulary;

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use url::Url;

pub use self::local::{DOWNLOAD_BYTES, find_recovery_model, install_recovery_model};
use crate::base::Result;
use crate::engine::RecoveryModel;

/// The recovery options that the user gave. They are stored with the run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RecoveryOptions {
    /// The URL of an OpenAI-compatible endpoint, and the model name to request. `None` selects the local model.
    pub endpoint: Option<(Url, String)>,
    pub budget: u32,
}

impl RecoveryOptions {
    /// `models_directory` is the directory in which flowstep installs models.
    pub fn build_model(&self, models_directory: &Path) -> Result<Arc<dyn RecoveryModel>> {
        Ok(match &self.endpoint {
            Some((url, name)) => Arc::new(remote::RemoteRecoveryModel { url: url.clone(), model_name: name.clone() }),
            None => Arc::new(local::LocalRecoveryModel::from_install_directory(models_directory)?),
        })
    }
}
