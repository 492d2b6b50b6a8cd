//! The user's `config.toml`: a theme and custom key bindings.

use std::path::Path;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::base::text::quote_text;
use crate::base::{Error, ErrorKind, Result};
use crate::debugger::{COMMANDS, Command, CommandSpec};
use crate::document::SourceFile;
use crate::run::DataDirectory;

/// Keys that cannot be bound: the interface's built-in keys, and those that a terminal cannot distinguish from Tab,
/// Enter and Backspace.
const RESERVED_KEYS: &str = ": j k z 1 2 3 4 5 6 7 8 Ctrl-C Ctrl-Z Ctrl-L Ctrl-P Ctrl-H Ctrl-I Ctrl-J Ctrl-M";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UserSettings {
    pub theme: Option<String>,
    pub keys: KeyBindings,
}

/// Command lines by key name. They override the default bindings of the command table.
#[derive(Default, Clone, Deserialize)]
pub struct KeyBindings(IndexMap<String, String>);

/// Parses `text`. On failure, the error has the line number, and `schema_hint` as its hint.
pub(super) fn parse_toml<T: DeserializeOwned>(text: &str, schema_hint: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let line_number =
            error.span().map_or(1, |span| text[..text.floor_char_boundary(span.start)].matches('\n').count() + 1);
        Error::new(ErrorKind::InvalidInput, format!("line {line_number}: {}", error.message())).with_hint(schema_hint)
    })
}

pub(super) fn prefix_error_with_path(file: &Path) -> impl Fn(Error) -> Error + Copy {
    move |error| Error { message: format!("{}: {}", file.display(), error.message), ..error }
}

pub(super) fn format_key_name(key: KeyEvent) -> Option<String> {
    match key.code {
        KeyCode::Char(c) if key.modifiers.contains(KeyModifiers::CONTROL) => {
            Some(format!("Ctrl-{}", c.to_ascii_uppercase()))
        }
        KeyCode::Char(c) => Some(c.to_string()),
        KeyCode::F(number) => Some(format!("F{number}")),
        KeyCode::Left => Some("←".to_owned()),
        KeyCode::Right => Some("→".to_owned()),
        _ => None,
    }
}

/// Returns `key` in the spelling of [`format_key_name`]. Fails if `key` is invalid or reserved.
fn normalize_key_name(key: &str) -> Result<String> {
    let function_keys = (1..=12).map(|number| format!("F{number}"));
    let mut named_keys = function_keys.chain(('A'..='Z').map(|letter| format!("Ctrl-{letter}")));
    let name = match key.chars().count() {
        1 => Some(key.to_owned()).filter(|key| !key.trim().is_empty()),
        _ => named_keys.find(|name| name.eq_ignore_ascii_case(&key.replace('+', "-"))),
    };
    name.filter(|name| RESERVED_KEYS.split(' ').all(|reserved| reserved != name)).ok_or_else(|| {
        Error::new(ErrorKind::InvalidInput, format!("the key {} cannot be set", quote_text(key)))
            .with_hint(format!("a key is one character, F1 to F12, or Ctrl- and a letter; but not {RESERVED_KEYS}"))
    })
}

impl UserSettings {
    pub fn load_config(home: &DataDirectory) -> Result<Self> {
        let file = home.resolve_path("config.toml");
        if !file.exists() {
            return Ok(Self::default());
        }
        let check_binding = |(key, command_line): (String, String)| {
            let needs_parsing = CommandSpec::find_by_name(&command_line).is_none() && !command_line.is_empty();
            if needs_parsing {
                Command::parse_line(&command_line)?;
            }
            Ok((normalize_key_name(&key)?, command_line))
        };
        let Self { theme, keys } =
            parse_toml(&SourceFile::load_file(&file)?.text, "it may have `theme` and a table of `[keys]`")
                .map_err(prefix_error_with_path(&file))?;
        let keys =
            keys.0.into_iter().map(check_binding).collect::<Result<_>>().map_err(prefix_error_with_path(&file))?;
        Ok(Self { theme, keys: KeyBindings(keys) })
    }
}

impl KeyBindings {
    /// Returns the command line bound to `key`.
    pub(super) fn find_command_line(&self, key: &str) -> Option<&str> {
        let find_default = || COMMANDS.iter().find(|spec| spec.key == key).map(|spec| spec.name);
        self.0.get(key).map(String::as_str).or_else(find_default).filter(|command_line| !command_line.is_empty())
    }

    /// Returns the key bound to the command `name`, or `:name` if it has no key.
    pub(super) fn format_shortcut(&self, name: &str) -> String {
        let key = CommandSpec::find_by_name(name).map(|spec| self.get_bound_key(spec)).filter(|key| !key.is_empty());
        key.unwrap_or_else(|| format!(":{name}"))
    }

    /// Returns the name of the key bound to `spec`, or an empty string if there is none.
    pub(super) fn get_bound_key(&self, spec: &CommandSpec) -> String {
        let custom_key =
            self.0.iter().find(|(_, command_line)| *command_line == spec.name).map(|(key, _)| key.as_str());
        custom_key.or((!self.0.contains_key(spec.key)).then_some(spec.key)).unwrap_or_default().to_owned()
    }
}
