//! The methods that locate a target, and the result of trying one.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::Name;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rung {
    Structural,
    Template,
    TemplateGlobal,
    Ocr,
    Geometry,
    Model,
    /// A name in OpenAdapt's report that is none of the above.
    Other(Name),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RungAttempt {
    pub rung: Rung,
    /// True if the rung refused ambiguous evidence, so that no lower rung was tried.
    pub is_ambiguous: bool,
    /// What the rung measured, for display only.
    pub note: Name,
}

impl Rung {
    pub fn from_name(name: &str) -> Self {
        [Self::Structural, Self::Template, Self::TemplateGlobal, Self::Ocr, Self::Geometry, Self::Model]
            .into_iter()
            .find(|rung| rung.get_name() == name)
            .unwrap_or_else(|| Self::Other(name.into()))
    }

    pub fn get_name(&self) -> &str {
        match self {
            Self::Structural => "structural",
            Self::Template => "template",
            Self::TemplateGlobal => "template_global",
            Self::Ocr => "ocr",
            Self::Geometry => "geometry",
            Self::Model => "model",
            Self::Other(name) => name,
        }
    }
}

impl RungAttempt {
    pub fn new(rung: Rung, note: impl Into<Name>) -> Self {
        Self { rung, is_ambiguous: false, note: note.into() }
    }

    pub fn from_ambiguity(rung: Rung, note: impl Into<Name>) -> Self {
        Self { is_ambiguous: true, ..Self::new(rung, note) }
    }

    /// Formats the attempt without the name of its rung.
    pub fn format_result(&self) -> String {
        if self.is_ambiguous { format!("refuses, as {}", self.note) } else { self.note.to_string() }
    }
}

impl fmt::Display for Rung {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.get_name())
    }
}

impl fmt::Display for RungAttempt {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {}", self.rung, self.format_result())
    }
}
