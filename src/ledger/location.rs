//! The comparable part of an app's location: its non-empty fields, and its address or, on a desktop, its frame.

use serde::{Deserialize, Serialize};
use url::{Position, Url};

use crate::base::Name;
use crate::base::text::{quote_text, to_compact_lowercase};
use crate::engine::Screen;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AppLocation {
    /// Relative to the start page: a fragment of that page, a path on its origin, or an absolute URL. It therefore
    /// also applies to the same app on another origin.
    #[serde(rename = "place")]
    pub address: String,
    fields: Vec<(Name, Name)>,
    /// The file of a desktop's frame in the run that captured it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frame: Option<Name>,
}

impl AppLocation {
    /// Returns `None` if `screen` is not that of a live app.
    pub fn from_screen(screen: &Screen, start_url: Option<&Url>) -> Option<Self> {
        let snapshot = screen.get_ui_snapshot()?;
        let filled = snapshot.fields.iter().filter(|field| !["", "[ ]", "false"].contains(&&*field.value));
        let fields = filled.map(|field| (field.field.clone(), field.value.clone())).collect();
        if screen.get_desktop_snapshot().is_some() {
            return Some(Self { address: String::new(), fields, frame: screen.name.clone() });
        }
        let url = Url::parse(screen.url.as_ref()?).ok()?;
        let address = match start_url {
            Some(start) if start[..Position::AfterQuery] == url[..Position::AfterQuery] => &url[Position::AfterQuery..],
            Some(start) if start.origin() == url.origin() => &url[Position::BeforePath..],
            _ => url.as_str(),
        };
        Some(Self { address: address.to_owned(), fields, frame: None })
    }

    pub fn resolve_url(&self, start_url: &Url) -> String {
        match self.address.chars().next() {
            None | Some('#') => format!("{}{}", &start_url[..Position::AfterQuery], self.address),
            Some('/') => format!("{}{}", &start_url[..Position::BeforePath], self.address),
            _ => self.address.clone(),
        }
    }

    /// True for the page that a browser shows when a server does not respond, which has a scheme of its own.
    pub fn is_error_page(&self) -> bool {
        Url::parse(&self.address)
            .is_ok_and(|url| !["http", "https", "file", "about", "blob", "data"].contains(&url.scheme()))
    }

    /// Returns this location without the fields that contain any of `values`.
    pub fn without_values(&self, values: &[Name]) -> Self {
        let is_retained = |(_, content): &&(Name, Name)| {
            !values.iter().any(|value| to_compact_lowercase(content).contains(&to_compact_lowercase(value)))
        };
        Self { fields: self.fields.iter().filter(is_retained).cloned().collect(), ..self.clone() }
    }

    /// Describes the address or the first field of `self` that `current` does not have, if any.
    pub fn describe_missing_content(&self, current: &Self) -> Option<String> {
        let format_address =
            |address: &str| if address.is_empty() { "the start page".to_owned() } else { quote_text(address) };
        if self.address != current.address {
            return Some(format!(
                "it is at {}, not at {}",
                format_address(&current.address),
                format_address(&self.address)
            ));
        }
        let (field, value) = self.find_field_missing_from(current)?;
        Some(format!("the field {field} does not contain {}", quote_text(value)))
    }

    /// Describes how the address or the fields of `current` differ from these, if they do.
    pub fn describe_difference(&self, current: &Self) -> Option<String> {
        if let Some(difference) = self.describe_missing_content(current) {
            return Some(difference);
        }
        let (field, value) = current.find_field_missing_from(self)?;
        Some(format!("the field {field} contains {}, unlike at the checkpoint", quote_text(value)))
    }

    pub fn has_lost_content(&self, current: &Self) -> bool {
        self.address == current.address && self.find_field_missing_from(current).is_some()
    }

    fn find_field_missing_from(&self, other: &Self) -> Option<&(Name, Name)> {
        self.fields.iter().find(|field| !other.fields.contains(field))
    }
}
