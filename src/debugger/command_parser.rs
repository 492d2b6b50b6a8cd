//! Parses command lines and scripts.

use super::command::Command;
use super::command_table::{COMMANDS, CommandSpec, CompletionKind};
use crate::base::text::{find_closest_match, format_suggestion, quote_text};
use crate::base::{Error, ErrorKind, Result};
use crate::engine::HazardSet;

impl Command {
    pub fn parse_line(line: &str) -> Result<Self> {
        let (command_name, arguments) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
        let spec = CommandSpec::find_by_name(command_name).ok_or_else(|| {
            let suggestion = find_closest_match(command_name, COMMANDS.iter().map(|spec| spec.name));
            Error::new(ErrorKind::Usage, format!("there is no command {}", quote_text(command_name)))
                .with_hint(suggestion.map_or("`help` lists them".to_owned(), |name| format!("did you mean `{name}`?")))
        })?;
        let arguments = arguments.trim();
        let build_argument_error = || {
            Error::new(
                ErrorKind::Usage,
                if arguments.is_empty() {
                    format!("`{}` needs an argument", spec.name)
                } else {
                    format!("`{}` cannot use {}", spec.name, quote_text(arguments))
                },
            )
        };
        let parsed = if spec.arguments.is_empty() && !arguments.is_empty() { None } else { (spec.parse)(arguments)? };
        parsed.ok_or_else(|| {
            build_argument_error().with_hint(match spec.completion {
                CompletionKind::Keywords(keywords) if !arguments.is_empty() => {
                    format_suggestion(arguments, keywords.iter().copied())
                }
                CompletionKind::Hazards if !arguments.is_empty() => {
                    format_suggestion(arguments, HazardSet::iter_names())
                }
                _ => format!("write `{}`", spec.format_usage()),
            })
        })
    }
}

/// Splits `script` at semicolons and newlines that are not inside a quoted value.
pub fn split_script(script: &str) -> Vec<&str> {
    let mut commands = Vec::new();
    let mut start = 0;
    let mut offset = 0;
    while let Some(c) = script[offset..].chars().next() {
        // An apostrophe after an alphanumeric character does not open a quoted value.
        let can_open_quote = !script[..offset].ends_with(char::is_alphanumeric);
        match crate::program::parse_leading_string(&script[offset..]).filter(|_| can_open_quote) {
            Some((_, rest)) => offset = script.len() - rest.len(),
            None => {
                if matches!(c, ';' | '\n') {
                    commands.push(&script[start..offset]);
                    start = offset + 1;
                }
                offset += c.len_utf8();
            }
        }
    }
    commands.into_iter().chain([&script[start..]]).map(str::trim).filter(|command| !command.is_empty()).collect()
}
