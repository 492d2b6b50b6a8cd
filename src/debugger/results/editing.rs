//! The results of the commands that reload, review, teach and seal.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::base::text::{format_count, format_list};
use crate::base::{Error, Line, TextRole};
use crate::engine::Control;
use crate::program::SealResult;
use crate::run::StateRenames;
use crate::verification::{Divergence, SafetyWarning};

/// How the recorded moments of the selected fork would go under the edited program.
pub enum ReviewVerdict {
    NotReplayed,
    /// The review is still running, and the first `moment_count` moments are unchanged.
    Pending {
        moment_count: u32,
    },
    Same {
        moment_count: u32,
    },
    Diverged(Box<Divergence>),
}

/// The review of the last edit.
pub struct ReviewReport {
    pub verdict: ReviewVerdict,
    pub safety_warnings: Vec<SafetyWarning>,
}

impl ReviewReport {
    pub fn get_divergence(&self) -> Option<&Divergence> {
        if let ReviewVerdict::Diverged(divergence) = &self.verdict { Some(divergence) } else { None }
    }

    /// Appends the verdict and the number of safety warnings to `prefix`.
    pub fn append_summary(&self, prefix: Line) -> Line {
        let line = match &self.verdict {
            ReviewVerdict::Diverged(divergence) => {
                let verb = if divergence.is_certain { "" } else { "is " };
                prefix.with_span(
                    divergence.get_verdict_label().0,
                    format!("The run {verb}{}.", divergence.format_sentence()),
                )
            }
            ReviewVerdict::Same { moment_count } => {
                prefix.with_span(TextRole::Good, format!("No change in {}.", format_count(*moment_count, "moment")))
            }
            ReviewVerdict::Pending { .. } => prefix.with_span(TextRole::Muted, "Replaying…"),
            ReviewVerdict::NotReplayed => prefix,
        };
        let warning = match self.safety_warnings.len() {
            0 => String::new(),
            warning_count => format!(" The safety gate has {}.", format_count(warning_count, "concern")),
        };
        line.with_span(TextRole::Bad, warning)
    }

    /// Returns a short label for the divergence, or for the progress of a running review.
    pub fn format_status(&self) -> Option<(TextRole, String)> {
        match &self.verdict {
            ReviewVerdict::Diverged(divergence) => {
                let (role, label) = divergence.get_verdict_label();
                Some((role, format!("{label} at #{}", divergence.moment)))
            }
            ReviewVerdict::Pending { moment_count } => {
                Some((TextRole::Unknown, format!("replay #{}", moment_count + 1)))
            }
            ReviewVerdict::NotReplayed | ReviewVerdict::Same { .. } => None,
        }
    }

    pub fn format_lines(&self) -> Vec<Line> {
        let mut lines = vec![self.append_summary(Line::default())];
        if let Some(divergence) = self.get_divergence()
            && !divergence.lines.is_empty()
        {
            lines.push(Line::default());
            lines.extend_from_slice(&divergence.lines);
        }
        if !self.safety_warnings.is_empty() {
            lines.push(Line::default());
            lines.extend(self.safety_warnings.iter().map(SafetyWarning::format_line));
        }
        lines
    }

    pub fn build_json(&self) -> Value {
        let verdict = match &self.verdict {
            ReviewVerdict::Diverged(divergence) => Some(divergence.get_verdict_label().1),
            ReviewVerdict::Same { .. } => Some("same"),
            ReviewVerdict::NotReplayed | ReviewVerdict::Pending { .. } => None,
        };
        json!({"verdict": verdict, "at": self.get_divergence(), "concerns": self.safety_warnings})
    }
}

/// The outcome of loading the files again.
pub enum ReloadResult {
    Unchanged,
    /// The files load again after an error, with the content that they had before it.
    Recovered,
    /// These files no longer exist, and their last content stays in use.
    FilesMissing(Vec<PathBuf>),
    Changed {
        description: String,
        /// The error from mapping the head's position to the new program.
        position_error: Option<Error>,
        renames: StateRenames,
        review: Option<ReviewReport>,
    },
}

impl ReloadResult {
    pub fn format_lines(&self) -> Vec<Line> {
        match self {
            Self::Unchanged => vec![Line::new(TextRole::Muted, "Nothing has changed.")],
            Self::Recovered => vec![Line::new(TextRole::Good, "The files load again, unchanged.")],
            Self::FilesMissing(files) => {
                let file_list = format_list(files.iter().map(|file| file.display()));
                vec![Line::new(
                    TextRole::Warning,
                    format!("{file_list} is missing; its last valid content stays in use."),
                )]
            }
            Self::Changed { description, position_error, renames, review } => {
                let rename_list = format_list(renames.iter().map(|(old, new)| format!("{old} is now {new}")));
                let description =
                    if rename_list.is_empty() { description.clone() } else { format!("{description}: {rename_list}") };
                let line = match position_error {
                    Some(error) => Line::new(TextRole::Warning, format!("{description}, but {}.", error.format_line())),
                    None => Line::new(TextRole::Good, format!("{description}.")),
                };
                let Some(review) = review else { return vec![line] };
                let mut lines = vec![review.append_summary(line.with_span(TextRole::Text, " "))];
                lines.extend(review.safety_warnings.iter().map(SafetyWarning::format_line));
                lines
            }
        }
    }

    pub fn build_json(&self) -> Value {
        match self {
            Self::Unchanged => json!({"changed": false}),
            Self::Recovered | Self::FilesMissing(_) => json!({}),
            Self::Changed { position_error, renames, review, .. } => {
                let renamed: Value = renames.iter().map(|(old, new)| (old.to_string(), json!(new))).collect();
                let mut data = json!({"changed": true, "position_lost": position_error.is_some(), "renamed": renamed});
                if let Some(Value::Object(fields)) = review.as_ref().map(ReviewReport::build_json) {
                    for (key, value) in fields {
                        data[key] = value;
                    }
                }
                data
            }
        }
    }
}

/// The controls on the app's screen during a teach session, and descriptions of the demonstrated actions.
#[derive(PartialEq)]
pub struct TeachProgress {
    pub controls: Vec<Control>,
    pub actions: Vec<String>,
}

impl TeachProgress {
    pub fn format_lines(&self) -> Vec<Line> {
        let message = match self.actions.last() {
            Some(action) => format!("Done: {action}. Demonstrate more, or `propose` a patch."),
            None => {
                "Demonstrate the fix on the app: `pick` a control (Enter does, in the Screen pane), `type` or `press`."
                    .to_owned()
            }
        };
        vec![Line::new(TextRole::Accent, message)]
    }

    pub fn build_json(&self) -> Value {
        json!({"controls": self.controls, "deeds": self.actions})
    }
}

/// Returns the lines that report a bundle sealed in `directory`.
pub fn format_seal_result(sealed: &SealResult, directory: &Path) -> Vec<Line> {
    let heading = if sealed.is_changed { "Sealed" } else { "Sealed, with an unchanged digest:" };
    let warnings = sealed.format_warnings().into_iter().map(|warning| Line::new(TextRole::Warning, warning));
    [Line::new(TextRole::Good, format!("{heading} {}", directory.display()))
        .with_span(TextRole::Muted, format!("  {}", &sealed.digest[..12]))]
    .into_iter()
    .chain(warnings)
    .collect()
}
