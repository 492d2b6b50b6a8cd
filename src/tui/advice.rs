//! Shows how to run the commands that messages and advice quote in backticks.

use super::settings::KeyBindings;
use crate::base::{Line, Span, TextRole};
use crate::debugger::view::View;
use crate::debugger::{COMMANDS, CommandSpec, ListItem};
use crate::program::Program;

#[derive(Clone, Copy)]
pub struct AdviceFormatter<'a> {
    key_bindings: &'a KeyBindings,
    /// Its ids are quoted in backticks too, and are not taken for commands.
    program: &'a Program,
}

/// Yields the parts of `span`, each with whether it is enclosed in backticks. A user's value is never split.
fn split_quotes(span: &Span) -> impl Iterator<Item = (&str, bool)> {
    let quote_count = if span.role == TextRole::Value { 0 } else { span.text.matches('`').count() / 2 };
    span.text.splitn(2 * quote_count + 1, '`').zip([false, true].into_iter().cycle())
}

impl<'a> AdviceFormatter<'a> {
    pub fn new(key_bindings: &'a KeyBindings, view: &'a View) -> Self {
        Self { key_bindings, program: &view.current_setup.program }
    }

    fn find_command(self, quote: &str) -> Option<&'static CommandSpec> {
        let is_id = self.program.get_state(quote).is_some() || self.program.params.contains_key(quote);
        COMMANDS.iter().find(|spec| !is_id && quote.split(' ').next() == Some(spec.name))
    }

    /// Adds its key after each quoted command that has one, and a colon before each that must be typed.
    pub fn add_keys(self, line: &Line) -> Line {
        let mut spans = Vec::new();
        for span in &line.spans {
            for (text, is_quoted) in split_quotes(span) {
                let spec = self.find_command(text).filter(|_| is_quoted);
                // The key of a command that needs arguments opens the prompt for them.
                let key = spec.filter(|spec| spec.name == text || spec.needs_arguments());
                let key = key.map(|spec| self.key_bindings.get_bound_key(spec)).filter(|key| !key.is_empty());
                let colon = if spec.is_some() && key.is_none() { ":" } else { "" };
                let text = if is_quoted { format!("`{colon}{text}`") } else { text.to_owned() };
                spans.push(Span { role: span.role, text });
                spans.extend(key.map(|key| Span::new(TextRole::Accent, format!(" ({key})"))));
            }
        }
        Line { spans, ..line.clone() }
    }

    pub fn add_item_keys(self, item: &ListItem) -> ListItem {
        ListItem { lines: item.lines.iter().map(|line| self.add_keys(line)).collect(), ..item.clone() }
    }

    /// Returns the distinct command lines that `lines` quote. Consent is omitted, since it must be typed.
    pub fn list_commands<'l>(self, lines: impl IntoIterator<Item = &'l Line>) -> Vec<String> {
        let parts = lines.into_iter().flat_map(|line| &line.spans).flat_map(split_quotes);
        let is_suggested = |text: &str| self.find_command(text).is_some_and(|spec| spec.name != "consent");
        let commands: indexmap::IndexSet<_> =
            parts.filter(|(text, is_quoted)| *is_quoted && is_suggested(text)).map(|(text, _)| text).collect();
        commands.into_iter().map(str::to_owned).collect()
    }
}
