//! Compares two runs or forks, aligned by row and by state.

use serde::Serialize;

use super::describe::format_record;
use super::{MomentContext, Section, describe_moment, format_moment_status};
use crate::base::text::to_compact_lowercase;
use crate::base::{Line, Name, RecordsVersion, Result, RowPath, TextRole};
use crate::engine::{Input, Moment, Record, StepStatus};
use crate::run::{BackendOptions, Run};
use crate::vision::CachedFrameReader;

/// The ids of two aligned moments. `None` means that the side has no corresponding moment.
pub type MomentPair = [Option<u32>; 2];

/// Returns the indices of the items of `left` and `right`, with equal items paired wherever their order allows.
pub fn align_sequences<T: Eq + std::hash::Hash>(left: &[T], right: &[T]) -> Vec<[Option<usize>; 2]> {
    // The items are replaced by ids, so that the diff algorithm is compiled for one type only.
    let mut distinct_items = indexmap::IndexSet::new();
    let [left_ids, right_ids] =
        [left, right].map(|items| items.iter().map(|item| distinct_items.insert_full(item).0).collect::<Vec<_>>());
    align_ids(&left_ids, &right_ids)
}

fn align_ids(left: &[usize], right: &[usize]) -> Vec<[Option<usize>; 2]> {
    let mut pairs = Vec::new();
    for change in similar::capture_diff_slices(similar::Algorithm::Myers, left, right) {
        match change.as_tag_tuple() {
            (similar::DiffTag::Equal, left_range, right_range) => pairs.extend(
                left_range.zip(right_range).map(|(left_index, right_index)| [Some(left_index), Some(right_index)]),
            ),
            (_, left_range, right_range) => pairs.extend(
                left_range.map(|index| [Some(index), None]).chain(right_range.map(|index| [None, Some(index)])),
            ),
        }
    }
    pairs
}

#[derive(Debug, Clone, Serialize)]
pub struct Difference {
    /// The index in `RunDiff::pairs`.
    #[serde(skip)]
    pub pair_index: usize,
    /// A subset of `path`, `verdict`, `input`, `screen` and `records`.
    pub kinds: Vec<&'static str>,
    pub moments: MomentPair,
    pub state: Option<Name>,
    #[serde(flatten, serialize_with = "RowPath::serialize_with_index")]
    pub row_path: RowPath,
}

pub struct RunDiff<'h> {
    runs: [&'h Run; 2],
    pub pairs: Vec<MomentPair>,
}

/// Consecutive moments, grouped by the row of the outermost loop (`None` outside loops). The first vector has each
/// group's row, and the second its first moment id and its states.
type RowGroups = (Vec<Option<(Name, u32)>>, Vec<(u32, Vec<(Option<Name>, RowPath)>)>);

fn group_by_row(run: &Run) -> Result<RowGroups> {
    let (mut keys, mut groups): RowGroups = Default::default();
    for moment_id in 0..=run.get_head_id() {
        let entry = run.load_entry(moment_id)?;
        let key =
            entry.moment.stack.frames.iter().find_map(|frame| Some((frame.caller.clone(), frame.row.as_ref()?.index)));
        if keys.last() != Some(&key) {
            keys.push(key);
            groups.push((moment_id, Vec::new()));
        }
        if let Some((_, states)) = groups.last_mut() {
            states.push((entry.moment.state.clone(), entry.moment.stack.get_row_path()));
        }
    }
    Ok((keys, groups))
}

/// Formats a moment's changes to the records. Omits `id`, which the record store assigns differently in each run.
fn format_record_changes(run: &Run, context: &MomentContext) -> Result<Vec<String>> {
    let previous_version = context.moment_id.checked_sub(1).map_or(Ok(RecordsVersion::EMPTY), |previous_id| {
        run.load_entry(previous_id).map(|entry| entry.records_version)
    })?;
    let format_change = |sign: &str, record: &Record| {
        format!(
            "{sign} {}",
            format_record(&Record(record.0.iter().filter(|(field, _)| &**field != "id").cloned().collect()))
        )
    };
    let changed = context.records.list_differences(previous_version).into_iter();
    Ok(changed
        .flat_map(|(old, new)| {
            [old.map(|row| format_change("-", &row.record)), new.map(|row| format_change("+", &row.record))]
        })
        .flatten()
        .collect())
}

/// Returns the text of both sides' last screens, or `None` if either is unavailable or the frames are identical.
fn read_screen_texts(contexts: &[MomentContext; 2]) -> Option<[Vec<Name>; 2]> {
    let readers = contexts.each_ref().map(|context| context.build_reader_after().map(CachedFrameReader::into_blocking));
    let are_pages = contexts.iter().all(|context| context.get_moment().get_last_screen().get_page_text().is_some());
    if let [Some(left), Some(right)] = &readers
        && left.is_same_frame(right)
    {
        return None;
    }
    if let [Some(left), Some(right)] = &readers
        && !are_pages
        && let Ok(changed_lines) = left.read_changed_lines(right)
    {
        return Some(changed_lines);
    }
    let [left, right] = [0, 1].map(|side| {
        let screen =
            crate::run::RunFrames::attach_reader(contexts[side].get_moment().get_last_screen(), readers[side].clone());
        screen
            .get_page_text()
            .filter(|_| are_pages)
            .cloned()
            .or_else(|| screen.read_lines().ok())
            .map(|text| text.get_lines().to_vec())
    });
    left.zip(right).map(<[_; 2]>::from)
}

/// Formats, for each side, the lines that the other side does not have.
fn format_unique_lines([left, right]: &[Vec<Name>; 2]) -> [Vec<Line>; 2] {
    [(left, right), (right, left)].map(|(lines, other_lines)| {
        let other_lines: std::collections::HashSet<_> =
            other_lines.iter().map(|line| to_compact_lowercase(line)).collect();
        lines
            .iter()
            .filter(|line| !other_lines.contains(&to_compact_lowercase(line)))
            .map(|line| Line::new(TextRole::Value, line).with_tree_prefix("▏", "▏"))
            .collect()
    })
}

/// Returns what OpenAdapt's report would show of the inputs of `moment`: whether the step acted, the text that it typed,
/// and the status of its request. A report has no scroll counts, retries or target names.
fn summarize_inputs(moment: &Moment) -> (bool, Option<&Input>, Option<u16>) {
    let has_acted = moment.iter_inputs().any(|input| !matches!(input, Input::Scroll { .. }));
    let typed = moment.iter_inputs().find(|input| matches!(input, Input::Type { .. }));
    let get_status = |input: &Input| if let Input::Request { status, .. } = input { *status } else { None };
    // A report omits the status of a request that failed.
    let status = moment.iter_inputs().find_map(get_status).filter(|_| moment.status == Some(StepStatus::Ok));
    (has_acted, typed, status)
}

fn has_same_inputs(contexts: &[MomentContext; 2]) -> bool {
    let [left, right] = contexts.each_ref().map(MomentContext::get_moment);
    match contexts.each_ref().map(|context| matches!(context.setup.options.backend, BackendOptions::Recorded)) {
        [true, false] | [false, true] => summarize_inputs(left) == summarize_inputs(right),
        _ => left.iter_inputs().eq(right.iter_inputs()),
    }
}

fn has_same_verdicts(left: &Moment, right: &Moment) -> bool {
    let get_outcome = |moment: &Moment| {
        (
            moment.status,
            moment.stop.as_ref().map(|_| moment.get_outcome()),
            moment.find_handled_failure().map(|failure| failure.get_halt_kind()),
            moment.find_answer().cloned(),
        )
    };
    let has_same_truth = |check_id| {
        left.find_check_result(check_id)
            .zip(right.find_check_result(check_id))
            .is_none_or(|(left, right)| left.truth == right.truth)
    };
    get_outcome(left) == get_outcome(right)
        && left.iter_check_results().all(|judgement| has_same_truth(judgement.check_id))
}

impl<'h> RunDiff<'h> {
    pub fn from_runs(runs: [&'h Run; 2]) -> Result<Self> {
        let (left_rows, left) = group_by_row(runs[0])?;
        let (right_rows, right) = group_by_row(runs[1])?;
        let mut pairs = Vec::new();
        for [left_group, right_group] in align_sequences(&left_rows, &right_rows) {
            let [left_group, right_group] = [(left_group, &left), (right_group, &right)]
                .map(|(index, groups)| index.map_or((0, &[][..]), |index| (groups[index].0, &groups[index].1)));
            pairs.extend(
                align_sequences(left_group.1, right_group.1)
                    .into_iter()
                    .map(|[a, b]| [a.map(|a| left_group.0 + a as u32), b.map(|b| right_group.0 + b as u32)]),
            );
        }
        Ok(Self { runs, pairs })
    }

    fn load_contexts(&self, pair: MomentPair) -> Result<[Option<MomentContext>; 2]> {
        let [left, right] = [0, 1]
            .map(|side| pair[side].map(|moment_id| MomentContext::from_run(self.runs[side], moment_id)).transpose());
        Ok([left?, right?])
    }

    fn list_difference_kinds(&self, contexts: &[MomentContext; 2]) -> Result<Vec<&'static str>> {
        let [left, right] = contexts.each_ref().map(MomentContext::get_moment);
        let has_records = contexts.iter().all(|context| context.setup.has_records());
        let has_full_programs = contexts.iter().all(|context| !context.setup.is_program_inferred());
        let is_same_text =
            left.get_last_screen().text.is_some() && left.get_last_screen().text == right.get_last_screen().text;
        let candidates = [
            ("verdict", !has_same_verdicts(left, right)),
            ("input", has_full_programs && !has_same_inputs(contexts)),
            (
                "screen",
                !is_same_text
                    && read_screen_texts(contexts)
                        .is_some_and(|texts| format_unique_lines(&texts).iter().any(|lines| !lines.is_empty())),
            ),
            (
                "records",
                has_records
                    && format_record_changes(self.runs[0], &contexts[0])?
                        != format_record_changes(self.runs[1], &contexts[1])?,
            ),
        ];
        Ok(candidates.into_iter().filter_map(|(kind, differs)| differs.then_some(kind)).collect())
    }

    /// Returns the first difference at or after `start_index`. Consecutive unpaired moments count as one difference.
    pub fn find_next_difference(&self, start_index: usize) -> Result<Option<Difference>> {
        for (index, moments) in self.pairs.iter().copied().enumerate().skip(start_index) {
            let is_continuation = moments.contains(&None) && index > 0 && self.pairs[index - 1].contains(&None);
            let (kinds, context) = match self.load_contexts(if is_continuation { [None; 2] } else { moments })? {
                [Some(left), Some(right)] => {
                    let contexts = [left, right];
                    (self.list_difference_kinds(&contexts)?, contexts.into_iter().next())
                }
                [left, right] => (vec!["path"], left.or(right)),
            };
            if let Some(context) = context.filter(|_| !kinds.is_empty()) {
                let moment = context.get_moment();
                return Ok(Some(Difference {
                    pair_index: index,
                    kinds,
                    moments,
                    state: moment.state.clone(),
                    row_path: moment.stack.get_row_path(),
                }));
            }
        }
        Ok(None)
    }

    /// Formats the moments around `difference` in two columns, with the details below the differing pair.
    pub fn format_lines(&self, difference: &Difference, names: [&str; 2]) -> Result<Vec<Line>> {
        const CONTEXT_ROWS: usize = 3;
        let [left, right] = names.map(|name| [Line::new(TextRole::Accent, name)]);
        let mut lines = Line::zip_columns(left, right);
        for index in difference.pair_index.saturating_sub(CONTEXT_ROWS)
            ..self.pairs.len().min(difference.pair_index + CONTEXT_ROWS + 1)
        {
            let contexts = self.load_contexts(self.pairs[index])?;
            let is_difference = index == difference.pair_index;
            let [left, right] = contexts
                .each_ref()
                .map(|context| context.as_ref().map(|context| format_moment_line(context, is_difference)));
            lines.extend(Line::zip_columns(left, right));
            if let ([Some(left), Some(right)], true) = (contexts, is_difference) {
                lines.extend(self.format_details(&[left, right], &difference.kinds)?);
            }
        }
        Ok(lines)
    }

    fn format_details(&self, contexts: &[MomentContext; 2], kinds: &[&str]) -> Result<Vec<Line>> {
        let mut blocks: Vec<[Vec<Line>; 2]> = Vec::new();
        if kinds.contains(&"verdict") {
            let [left, right] = contexts.each_ref().map(|context| context.build_sections(None));
            let list_truths = |section: &Section| {
                (section.title.clone(), section.clauses.iter().map(|clause| clause.truth).collect::<Vec<_>>())
            };
            blocks.push([(&left, &right), (&right, &left)].map(|(sections, other_sections)| {
                let is_unique = |section: &&Section| {
                    section.clauses.iter().any(|clause| clause.truth.is_some())
                        && other_sections.iter().all(|other| list_truths(other) != list_truths(section))
                };
                sections.iter().filter(is_unique).flat_map(Section::format_lines).collect()
            }));
        }
        let add_title = |title: &str, sides: [Vec<Line>; 2]| {
            sides.map(|lines| [vec![Line::new(TextRole::Muted, title)], lines].concat())
        };
        blocks.extend(
            kinds
                .contains(&"screen")
                .then(|| read_screen_texts(contexts))
                .flatten()
                .map(|texts| add_title("only on this screen", format_unique_lines(&texts))),
        );
        if kinds.contains(&"records") {
            let sides = [
                format_record_changes(self.runs[0], &contexts[0])?,
                format_record_changes(self.runs[1], &contexts[1])?,
            ];
            blocks.push(add_title(
                "records",
                sides.map(|changes| changes.iter().take(20).map(|change| Line::new(TextRole::Value, change)).collect()),
            ));
        }
        let indent_lines = |lines: Vec<Line>| lines.into_iter().map(|line| line.with_prefix(TextRole::Text, "    "));
        Ok(blocks
            .into_iter()
            .flat_map(|[left, right]| Line::zip_columns(indent_lines(left), indent_lines(right)))
            .collect())
    }
}

fn format_moment_line(context: &MomentContext, is_marked: bool) -> Line {
    let moment = context.get_moment();
    let (role, label) = format_moment_status(context.get_moment());
    let row = moment.stack.get_row_path().format_label("", " ");
    Line::new(
        if is_marked { TextRole::Strong } else { TextRole::Muted },
        format!("#{} {row}{}  ", context.moment_id, moment.state.as_deref().unwrap_or_default()),
    )
    .with_span(if is_marked { TextRole::Text } else { TextRole::Muted }, describe_moment(moment, &context.setup))
    .with_annotation(role, label)
    .with_prefix(TextRole::Warning, if is_marked { "≠ " } else { "  " })
}

impl Difference {
    /// Formats a sentence such as `#12 and #14, row 3, save: verdict, screen`.
    pub fn format_sentence(&self) -> String {
        let moment_ids = match self.moments {
            [Some(left), Some(right)] if left != right => format!("#{left} and #{right}"),
            [Some(left), None] => format!("#{left} only on the left"),
            [None, Some(right)] => format!("#{right} only on the right"),
            [moment_id, _] => format!("#{}", moment_id.unwrap_or(0)),
        };
        let row = self.row_path.format_label(", ", "");
        format!("{moment_ids}{row}, {}: {}", self.state.as_deref().unwrap_or("the start"), self.kinds.join(", "))
    }
}
