//! The user who approves, answers or declines, and the checks of their role and evidence.

use clap::Args;

use super::flag_values::{convert_usage_error, parse_param_assignment};
use crate::base::text::{format_list, quote_text, split_arguments};
use crate::base::{Error, ErrorKind, Name, Result};
use crate::program::{Decision, DecisionOption};

/// The name, role and evidence of the user who approves, answers or declines.
#[derive(Debug, Clone, Default, PartialEq, Args)]
#[command(next_help_heading = "Who approves or answers", about = None, long_about = None)]
pub struct Approver {
    /// Your name, for the record [default: your login]
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
    /// The role that you answer in
    #[arg(long, value_name = "ROLE")]
    pub role: Option<String>,
    /// Evidence that an option requires: a reference, or a file to record the hash of; repeatable
    #[arg(long, value_name = "ID=TEXT|FILE", value_parser = parse_param_assignment)]
    pub evidence: Vec<(Name, Name)>,
    /// A remark, for the record
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

impl Approver {
    /// Parses `line` into the text before the first flag, and the flags.
    pub(super) fn parse_arguments(line: &str) -> Result<(String, Self)> {
        let flags_offset = if line.starts_with("--") { 0 } else { line.find(" --").unwrap_or(line.len()) };
        let arguments =
            split_arguments(&line[flags_offset..]).map_err(|cause| Error::new(ErrorKind::Usage, cause.to_string()))?;
        let matches =
            Self::augment_args(clap::Command::new("answer").no_binary_name(true)).try_get_matches_from(arguments);
        let approver = matches.and_then(|matches| clap::FromArgMatches::from_arg_matches(&matches));
        let approver = approver.map_err(|error| {
            convert_usage_error(&error).with_hint("the flags are --by, --role, --evidence and --note")
        })?;
        Ok((line[..flags_offset].trim().to_owned(), approver))
    }

    pub(super) fn check_role(&self, decision: &Decision) -> Result<()> {
        match &self.role {
            Some(role) if decision.roles.iter().any(|allowed_role| **allowed_role == **role) => Ok(()),
            Some(role) => {
                Err(Error::new(ErrorKind::Usage, format!("the role {} may not decide this", quote_text(role)))
                    .with_hint(format!("it is for: {}", format_list(&decision.roles))))
            }
            None => {
                Err(Error::new(ErrorKind::Usage, format!("this decision is for: {}", format_list(&decision.roles)))
                    .with_hint("specify your role with --role ROLE"))
            }
        }
    }

    pub(super) fn check_role_and_evidence(&self, decision: &Decision, option: &DecisionOption) -> Result<()> {
        self.check_role(decision)?;
        let has_evidence =
            |id: &Name| self.evidence.iter().any(|(evidence_id, value)| evidence_id == id && !value.trim().is_empty());
        match decision.evidence.iter().find(|(id, _)| option.evidence.contains(id) && !has_evidence(id)) {
            Some((id, label)) => {
                Err(Error::new(ErrorKind::Usage, format!("the option {} needs evidence: {label}", option.id))
                    .with_hint(format!("give it with --evidence {id}=TEXT, or name a file")))
            }
            None => Ok(()),
        }
    }
}
