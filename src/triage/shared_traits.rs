//! What the runs of a group have in common, and the good runs of the same program do not.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::facts::TriagedRun;
use crate::base::text::{quote_text, to_compact_lowercase};
use crate::base::{Line, Name, TextRole};
use crate::engine::{ScreenText, TextPresence};

const MAX_TRAITS_PER_KIND: usize = 3;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum TraitSubject {
    Parameter { name: Name, value: Name },
    Version { version: Name },
    ScreenLine { text: Name },
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SharedTrait {
    #[serde(flatten)]
    pub subject: TraitSubject,
    /// How many of the group's runs have it, and how many were examined.
    pub runs: (usize, usize),
    /// The same for the good runs.
    pub good_runs: (usize, usize),
}

impl SharedTrait {
    /// True if at least four fifths of the group have it, and at most a tenth of the good runs.
    fn is_distinctive(&self) -> bool {
        self.runs.0 * 5 >= self.runs.1 * 4 && self.good_runs.1 > 0 && self.good_runs.0 * 10 <= self.good_runs.1
    }

    pub fn format_line(&self) -> Line {
        let (label, value) = match &self.subject {
            TraitSubject::Parameter { name, value } => (&**name, quote_text(value)),
            TraitSubject::Version { version } => ("program version", version.to_string()),
            TraitSubject::ScreenLine { text } => ("on screen", quote_text(text)),
        };
        let ((run_count, total_count), (good_count, good_total)) = (self.runs, self.good_runs);
        let sampled = if matches!(self.subject, TraitSubject::ScreenLine { .. }) { " read" } else { "" };
        Line::new(TextRole::Text, format!("{label} ")).with_span(TextRole::Value, value).with_span(
            TextRole::Muted,
            format!("  {run_count} of {total_count}{sampled} · good runs: {good_count} of {good_total}"),
        )
    }
}

/// Lists the parameter values and the program version that distinguish `runs` from `good_runs`. All the values of a
/// single run would, so that has none.
pub fn list_shared_values(runs: &[Arc<TriagedRun>], good_runs: &[Arc<TriagedRun>]) -> Vec<SharedTrait> {
    let mut value_counts = IndexMap::<_, usize>::new();
    let mut version_counts = IndexMap::<_, usize>::new();
    for facts in runs.iter().map(|run| &run.facts) {
        facts.values.iter().for_each(|value| *value_counts.entry(value).or_default() += 1);
        facts.version.iter().for_each(|version| *version_counts.entry(version).or_default() += 1);
    }
    value_counts.retain(|_, run_count| *run_count > 1.max(runs.len() / 2));
    let build_trait = |subject, run_count, has_trait: &dyn Fn(&TriagedRun) -> bool| {
        let good_count = good_runs.iter().filter(|run| has_trait(run)).count();
        Some(SharedTrait { subject, runs: (run_count, runs.len()), good_runs: (good_count, good_runs.len()) })
            .filter(SharedTrait::is_distinctive)
    };
    let values = value_counts.into_iter().filter_map(|((name, value), run_count)| {
        let subject = TraitSubject::Parameter { name: name.clone(), value: value.clone() };
        build_trait(subject, run_count, &|run| run.facts.may_have_value(name, value))
    });
    let versions = version_counts.into_iter().filter(|(_, run_count)| *run_count > runs.len() / 2);
    let versions = versions.filter_map(|(version, run_count)| {
        let subject = TraitSubject::Version { version: version.clone() };
        build_trait(subject, run_count, &|run| run.facts.version.as_ref().is_none_or(|other| other == version))
    });
    values.take(MAX_TRAITS_PER_KIND).chain(versions).collect()
}

/// Lists the lines that distinguish `screens` from `good_screens`. A line that shows one of `values` is omitted.
pub(super) fn list_shared_lines(
    screens: &[Arc<ScreenText>],
    good_screens: &[Arc<ScreenText>],
    values: &[(Name, Name)],
) -> Vec<SharedTrait> {
    let is_candidate = |line: &&Name| {
        let shows_value = |(_, value): &(Name, Name)| {
            value.len() > 2 && to_compact_lowercase(line).contains(&to_compact_lowercase(value))
        };
        line.chars().filter(|c| c.is_alphabetic()).count() > 2 && !values.iter().any(shows_value)
    };
    let lines: IndexSet<_> = screens.iter().take(1).flat_map(|text| text.get_lines()).filter(is_candidate).collect();
    let build_trait = |line: &Name| {
        let count_screens = |screens: &[Arc<ScreenText>]| {
            (screens.iter().filter(|text| text.compute_presence(line) != TextPresence::Absent).count(), screens.len())
        };
        let subject = TraitSubject::ScreenLine { text: line.clone() };
        SharedTrait { subject, runs: count_screens(screens), good_runs: count_screens(good_screens) }
    };
    lines.into_iter().map(build_trait).filter(SharedTrait::is_distinctive).take(MAX_TRAITS_PER_KIND).collect()
}
