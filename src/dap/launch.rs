//! Opens the debugger that a `launch` request describes.

use std::path::PathBuf;

use clap::Parser;
use serde::Deserialize;

use crate::base::{Error, Result};
use crate::debugger::{DebugTarget, Debugger, RunFlags, convert_usage_error};
use crate::run::DataDirectory;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LaunchSettings {
    program: PathBuf,
    #[serde(default)]
    args: Vec<String>,
    cwd: Option<PathBuf>,
    #[serde(default)]
    stop_on_entry: bool,
}

#[derive(Parser)]
#[command(about = None, long_about = None)]
struct LaunchFlags {
    #[arg(long)]
    bundle: Option<PathBuf>,
    #[command(flatten)]
    run_flags: RunFlags,
}

impl LaunchSettings {
    /// Returns the debugger, and whether it starts to run once the client has set its breakpoints. A recorded run
    /// never does, since continuing at a halt is a retry.
    pub fn open_debugger(&self, data_directory: &DataDirectory) -> Result<(Debugger, bool)> {
        if let Some(directory) = &self.cwd {
            std::env::set_current_dir(directory).map_err(|cause| Error::from_file_error("enter", directory, cause))?;
        }
        let arguments = ["launch"].into_iter().chain(self.args.iter().map(String::as_str));
        let flags = LaunchFlags::try_parse_from(arguments).map_err(|error| convert_usage_error(&error))?;
        let target = DebugTarget::resolve_name(data_directory, &self.program)?.select_child()?;
        let debugger = Debugger::open_target(data_directory, &target, flags.bundle.as_deref(), &flags.run_flags)?;
        Ok((debugger, matches!(target, DebugTarget::Program(_)) && !self.stop_on_entry))
    }
}
