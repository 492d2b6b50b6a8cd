//! Selects runs by words and by age.

use super::facts::TriagedRun;
use super::groups::{RunGroup, Triage};

/// The terms of a query, all of which a run must satisfy.
#[derive(Debug, Clone, Default)]
pub struct RunFilter {
    /// Each word in lower case, and whether a run must contain it or must not.
    words: Vec<(String, bool)>,
    /// Seconds since 1970.
    min_time: Option<i64>,
}

/// Parses a term such as `since:12h` or `since:2d`, and returns the time that long ago.
fn parse_min_time(term: &str) -> Option<i64> {
    let age: jiff::Span = term.strip_prefix("since:")?.parse().ok()?;
    Some(jiff::ZonedDateTime::now().checked_sub(age).ok()?.timestamp().as_second())
}

impl RunFilter {
    pub fn from_query(query: &str) -> Self {
        let mut filter = Self::default();
        for term in query.to_lowercase().split_whitespace().filter(|term| *term != "-") {
            match (parse_min_time(term), term.strip_prefix('-')) {
                (Some(min_time), _) => filter.min_time = Some(min_time),
                (None, excluded) => filter.words.push((excluded.unwrap_or(term).to_owned(), excluded.is_none())),
            }
        }
        filter
    }

    /// Returns the groups of `triage` with only their matching runs. A word in a group's title matches all its runs.
    pub fn apply_to_triage(&self, triage: &Triage) -> Triage {
        let filter_group = |group: &RunGroup| {
            let title = format!("{}\n{}\n{}", group.id, group.category.get_title(), group.example.facts.headline);
            let title = title.to_lowercase();
            let is_match = |run: &TriagedRun| {
                let contains_word = |word: &str| title.contains(word) || run.search_text.contains(word);
                self.min_time.is_none_or(|min_time| run.facts.time >= min_time)
                    && self.words.iter().all(|(word, is_required)| contains_word(word) == *is_required)
            };
            let runs: Vec<_> = group.runs.iter().filter(|run| is_match(run)).cloned().collect();
            (!runs.is_empty()).then(|| RunGroup {
                runs,
                id: group.id.clone(),
                example: group.example.clone(),
                ..*group
            })
        };
        let groups = triage.groups.iter().filter_map(filter_group).collect();
        let mut filtered =
            Triage { groups, roots: triage.roots.clone(), progress: triage.progress, ..Triage::default() };
        filtered.sort_groups();
        if self.min_time.is_none() {
            filtered.time_range = triage.time_range;
        }
        filtered
    }
}
