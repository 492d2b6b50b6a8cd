//! Themes: a style for each role, from TOML.

use std::collections::BTreeMap;
use std::path::Path;

use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;

use super::settings::{parse_toml, prefix_error_with_path};
use crate::base::text::format_suggestion;
use crate::base::{Error, ErrorKind, Result, TextRole};
use crate::document::SourceFile;
use crate::run::DataDirectory;

pub const BUILT_IN_THEMES: [(&str, &str); 3] = [
    ("dark", include_str!("../../themes/dark.toml")),
    ("light", include_str!("../../themes/light.toml")),
    ("high-contrast", include_str!("../../themes/high-contrast.toml")),
];

macro_rules! roles {
    ($($role:ident),*) => {
        #[derive(Debug, Clone, Default, PartialEq)]
        pub struct Theme {
            pub name: String,
            $(pub $role: Style),*
        }

        impl Theme {
            const ROLES: &[&str] = &[$(stringify!($role)),*];

            fn find_style_mut(&mut self, name: &str) -> Option<&mut Style> {
                match name {
                    $(stringify!($role) => Some(&mut self.$role),)*
                    _ => None,
                }
            }
        }
    };
}

roles!(
    page,
    text,
    muted,
    strong,
    good,
    bad,
    unknown,
    warning,
    value,
    accent,
    border,
    focus,
    bar,
    cursor,
    popup,
    path,
    visited,
    unvisited,
    body,
    source_key,
    source_string,
    source_constant,
    source_comment,
    source_punctuation
);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ThemeFile {
    /// The built-in theme that supplies the roles that this file omits.
    inherits: Option<String>,
    #[serde(default)]
    roles: BTreeMap<String, String>,
}

fn read_env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Theme {
    /// Loads the theme given by `name`, else by `FLOWSTEP_THEME`; both override `NO_COLOR`. Otherwise uses the plain
    /// theme if `NO_COLOR` is set, else `configured_name`, else the default theme.
    pub fn resolve_theme(home: &DataDirectory, name: Option<&str>, configured_name: Option<&str>) -> Result<Self> {
        match name.map(str::to_owned).or_else(|| read_env_var("FLOWSTEP_THEME")) {
            None if read_env_var("NO_COLOR").is_some() => Ok(Self::build_plain()),
            name => Self::load_theme(home, name.as_deref().or(configured_name).unwrap_or(BUILT_IN_THEMES[0].0)),
        }
    }

    /// Builds the theme without colors, which uses only bold, dim and reverse video.
    pub fn build_plain() -> Self {
        let bold = Style::new().bold();
        Self {
            name: "plain".to_owned(),
            strong: bold,
            bad: bold,
            focus: bold,
            path: bold,
            cursor: Style::new().reversed(),
            unvisited: Style::new().dim(),
            ..Self::default()
        }
    }

    /// `name` is a `.toml` path or a theme name. `themes/NAME.toml` in the data directory overrides a built-in theme.
    pub fn load_theme(home: &DataDirectory, name: &str) -> Result<Self> {
        let theme_path = if name.ends_with(".toml") {
            Path::new(name).to_owned()
        } else {
            home.resolve_path("themes").join(format!("{name}.toml"))
        };
        let mut theme = if theme_path.exists() || name.ends_with(".toml") {
            let prefix_error = prefix_error_with_path(&theme_path);
            let file = parse_theme_file(&SourceFile::load_file(&theme_path)?.text).map_err(prefix_error)?;
            let base = file.inherits.as_deref().unwrap_or(
                if BUILT_IN_THEMES.iter().any(|(built_in_name, _)| *built_in_name == name) {
                    name
                } else {
                    BUILT_IN_THEMES[0].0
                },
            );
            Self::load_built_in(base).and_then(|base| base.with_overrides(&file)).map_err(prefix_error)?
        } else {
            Self::load_built_in(name)?
        };
        if !matches!(read_env_var("COLORTERM").as_deref(), Some("truecolor" | "24bit")) {
            theme.limit_to_256_colors();
        }
        Ok(Self { name: name.to_owned(), ..theme })
    }

    pub fn load_built_in(name: &str) -> Result<Self> {
        let found = BUILT_IN_THEMES.iter().find(|(built_in_name, _)| *built_in_name == name);
        let (_, text) = found.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("there is no theme `{name}`"))
                .with_hint(format_suggestion(name, BUILT_IN_THEMES.map(|(name, _)| name)))
        })?;
        Self { name: name.to_owned(), ..Self::default() }.with_overrides(&parse_theme_file(text)?)
    }

    /// Returns the name of the built-in theme after this one, cyclically; the first if this one is not built in.
    pub fn get_next_name(&self) -> &'static str {
        BUILT_IN_THEMES[BUILT_IN_THEMES
            .iter()
            .position(|(name, _)| *name == self.name)
            .map_or(0, |index| (index + 1) % BUILT_IN_THEMES.len())]
        .0
    }

    fn with_overrides(mut self, file: &ThemeFile) -> Result<Self> {
        for (role, text) in &file.roles {
            let build_unknown_role_error = || {
                Error::new(ErrorKind::NotFound, format!("there is no role `{role}`"))
                    .with_hint(format_suggestion(role, Self::ROLES.iter().copied()))
            };
            *self.find_style_mut(role).ok_or_else(build_unknown_role_error)? = parse_style(text).map_err(|token| {
                Error::new(ErrorKind::InvalidInput, format!("the role `{role}` has `{token}`, which is not a colour"))
                    .with_hint("write a name such as `red`, or `#rrggbb`")
            })?;
        }
        Ok(self)
    }

    fn limit_to_256_colors(&mut self) {
        let to_indexed_color = |color| {
            if let Color::Rgb(red, green, blue) = color {
                Color::Indexed(anstyle_lossy::rgb_to_xterm(anstyle::RgbColor(red, green, blue)).0)
            } else {
                color
            }
        };
        for name in Self::ROLES {
            if let Some(style) = self.find_style_mut(name) {
                style.fg = style.fg.map(to_indexed_color);
                style.bg = style.bg.map(to_indexed_color);
            }
        }
    }

    pub fn get_style(&self, role: TextRole) -> Style {
        match role {
            TextRole::Text => self.text,
            TextRole::Muted => self.muted,
            TextRole::Strong => self.strong,
            TextRole::Good => self.good,
            TextRole::Bad => self.bad,
            TextRole::Unknown => self.unknown,
            TextRole::Warning => self.warning,
            TextRole::Value => self.value,
            TextRole::Accent => self.accent,
        }
    }
}

fn parse_theme_file(text: &str) -> Result<ThemeFile> {
    parse_toml(text, "a theme has `inherits` and a table of `[roles]`")
}

/// Parses a style such as `bold red on black`. The error is the first token that cannot be parsed.
fn parse_style(text: &str) -> Result<Style, &str> {
    let mut style = Style::new();
    let mut tokens = text.split_whitespace();
    while let Some(token) = tokens.next() {
        style = match token {
            "bold" => style.add_modifier(Modifier::BOLD),
            "dim" => style.add_modifier(Modifier::DIM),
            "italic" => style.add_modifier(Modifier::ITALIC),
            "underline" => style.add_modifier(Modifier::UNDERLINED),
            "reverse" => style.add_modifier(Modifier::REVERSED),
            "on" => tokens
                .next()
                .ok_or(token)
                .and_then(|color| color.parse().map_err(|_| color))
                .map(|color| style.bg(color))?,
            color => style.fg(color.parse().map_err(|_| color)?),
        };
    }
    Ok(style)
}
