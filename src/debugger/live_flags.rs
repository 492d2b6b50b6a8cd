//! The flags that configure a live app. Those shared with `openadapt-flow replay` have the same meaning.

use std::path::PathBuf;

use clap::Args;
use url::Url;

use super::flag_values::resolve_absolute_path;
use crate::base::text::format_suggestion;
use crate::base::{Error, ErrorKind, Result};
use crate::engine::Via;
use crate::run::LiveOptions;
use crate::services::{DesktopFlags, parse_web_url};

#[derive(Debug, Clone, Default, PartialEq, Args)]
#[command(next_help_heading = "A live app", about = None, long_about = None)]
pub struct LiveFlags {
    /// The app's start page, to run in a browser
    #[arg(long, value_name = "URL", value_parser = parse_web_url)]
    pub url: Option<Url>,
    /// Show the browser, to watch and to help by hand
    #[arg(long)]
    pub headed: bool,
    /// Attach to an open Chromium at this debugging address, and leave it open
    #[arg(long, value_name = "URL", value_parser = parse_web_url)]
    pub browser_cdp_endpoint: Option<Url>,
    /// The address of the tab to use there, if several are on the app
    #[arg(long, value_name = "URL", value_parser = parse_web_url)]
    pub browser_page_url: Option<Url>,
    /// OpenAdapt's deployment YAML; flags override it
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The kind of record store: none, rest, sql or file
    #[arg(long, value_name = "KIND")]
    pub effects_kind: Option<String>,
    /// The address of a rest store
    #[arg(long, value_name = "URL", value_parser = parse_web_url)]
    pub effects_base_url: Option<Url>,
    /// The directory of a file store
    #[arg(long, value_name = "DIR")]
    pub effects_root: Option<PathBuf>,
    /// Send API bindings in place of their steps
    #[arg(long)]
    pub api_actuator: bool,
    /// The address that API bindings go to; implies --api-actuator
    #[arg(long, value_name = "URL", value_parser = parse_web_url)]
    pub api_base_url: Option<Url>,
    /// The highest implementation allowed [default: api]
    #[arg(long, value_name = "api|dom|visual", value_parser = parse_via)]
    pub via: Option<Via>,
    /// The path that deletes a record, with {id} in it, for `consent compensate`
    #[arg(long, value_name = "PATH", value_parser = parse_delete_path)]
    pub delete_path: Option<String>,
    /// Serve the web app of the front-desk sample, and run on that
    #[arg(long, conflicts_with_all = ["url", "browser_cdp_endpoint", "config"])]
    pub sample_app: bool,
    #[command(flatten)]
    pub desktop: DesktopFlags,
}

fn parse_via(name: &str) -> Result<Via, String> {
    Via::from_name(&name.to_lowercase()).ok_or_else(|| format_suggestion(name, Via::NAMES))
}

fn parse_delete_path(path: &str) -> Result<String, &'static str> {
    path.contains("{id}").then(|| path.to_owned()).ok_or("it needs {id} where the record's id goes")
}

impl LiveFlags {
    /// Returns the `previous` options, overridden by the flags.
    pub(super) fn apply_to_options(&self, previous: Option<&LiveOptions>) -> Result<LiveOptions> {
        let flags = self.clone();
        let previous = previous.cloned().unwrap_or_default();
        let get_current_directory = || {
            std::env::current_dir().map_err(|cause| {
                Error::new(ErrorKind::Io, format!("there is no current directory: {cause}")).with_source(cause)
            })
        };
        Ok(LiveOptions {
            sample_app: flags.sample_app || previous.sample_app && flags.url.is_none(),
            url: flags.url.or(previous.url),
            headed: flags.headed || previous.headed,
            endpoint: flags.browser_cdp_endpoint.or(previous.endpoint),
            page_url: flags.browser_page_url.or(previous.page_url),
            base_directory: if flags.config.is_some() { get_current_directory()? } else { previous.base_directory },
            config: flags.config.as_deref().map(resolve_absolute_path).transpose()?.or(previous.config),
            effects_kind: flags.effects_kind.or(previous.effects_kind),
            effects_base_url: flags.effects_base_url.or(previous.effects_base_url),
            effects_root: flags
                .effects_root
                .as_deref()
                .map(resolve_absolute_path)
                .transpose()?
                .or(previous.effects_root),
            api: flags.api_actuator || previous.api,
            api_base_url: flags.api_base_url.or(previous.api_base_url),
            delete_path: flags.delete_path.or(previous.delete_path),
            desktop: flags.desktop.merge_with_previous(previous.desktop),
            desktop_kind: previous.desktop_kind,
            via: flags.via.unwrap_or(previous.via),
        })
    }
}
