//! The moments around the cursor, and an overview of the whole fork.

use std::ops::Range;

use crate::analysis::{describe_moment, format_moment_status};
use crate::base::{Line, Name, Result, RowPath, TextRole};
use crate::debugger::arguments::Direction;
use crate::debugger::session::Debugger;
use crate::run::MomentFlags;

/// Enough rows on either side of the cursor to fill a tall pane.
const MAX_ROWS_PER_SIDE: usize = 60;
/// Enough buckets for one per column of a wide terminal.
const MAX_OVERVIEW_BUCKETS: usize = 512;

pub struct Timeline {
    pub rows: Vec<TimelineRow>,
    /// The fork divided into equal buckets.
    pub overview: Vec<OverviewBucket>,
    pub filter: Option<String>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct OverviewBucket {
    /// The union of its moments' flags.
    pub flags: MomentFlags,
    pub moment_count: usize,
    pub write_count: usize,
}

impl OverviewBucket {
    fn from_flags(flags: &[MomentFlags]) -> Self {
        let write_count = MomentFlags::WRITE.count_matches(flags);
        Self { flags: flags.iter().copied().collect(), moment_count: flags.len(), write_count }
    }

    pub fn merge_bucket(&mut self, other: Self) {
        self.flags = [self.flags, other.flags].into_iter().collect();
        self.moment_count += other.moment_count;
        self.write_count += other.write_count;
    }
}

pub struct TimelineRow {
    pub moment_id: u32,
    pub row_path: RowPath,
    pub state: Name,
    pub flags: MomentFlags,
    /// The moment's description, with its status as the aside.
    pub line: Line,
}

impl Debugger {
    pub fn build_timeline_row(&self, moment_id: u32) -> Result<TimelineRow> {
        let entry = self.run.load_entry(moment_id)?;
        let moment = &entry.moment;
        let setup = self.run.load_setup(entry.setup_id)?;
        let (role, status) = format_moment_status(moment);
        let checkpoints = self
            .run
            .get_checkpoints()
            .iter()
            .filter(|checkpoint| checkpoint.moment == moment_id && self.run.contains_checkpoint(checkpoint));
        let line = checkpoints.fold(Line::new(TextRole::Text, describe_moment(moment, &setup)), |line, checkpoint| {
            line.with_annotation(TextRole::Accent, format!("⚑ {}", checkpoint.name))
        });
        let duration_text =
            if moment.duration_seconds > 0.0 { format!("{:.2} s", moment.duration_seconds) } else { String::new() };
        let flags = self.cursor.get_moment_flags(&self.run, moment_id);
        Ok(TimelineRow {
            moment_id,
            row_path: moment.stack.get_row_path(),
            state: moment.state.clone().unwrap_or_default(),
            flags,
            line: line.with_annotation(TextRole::Muted, duration_text).with_annotation(role, status),
        })
    }
}

pub(super) fn build_timeline(debugger: &Debugger) -> Result<Timeline> {
    let iter_side = |direction| {
        debugger
            .cursor
            .iter_moments_from_cursor(&debugger.run, direction)
            .filter(|moment_id| debugger.cursor.matches_filter(&debugger.run, &debugger.renames, *moment_id))
            .take(MAX_ROWS_PER_SIDE)
    };
    let mut moment_ids: Vec<_> = iter_side(Direction::Backward)
        .chain([debugger.cursor.get_moment_id()])
        .chain(iter_side(Direction::Forward))
        .collect();
    moment_ids.sort_unstable();
    let flags = debugger.run.get_moment_flags();
    let bucket_count = flags.len().min(MAX_OVERVIEW_BUCKETS);
    let mut timeline = Timeline {
        rows: moment_ids.into_iter().map(|moment_id| debugger.build_timeline_row(moment_id)).collect::<Result<_>>()?,
        overview: (0..bucket_count)
            .map(|index| OverviewBucket::from_flags(&flags[compute_bucket_range(index, flags.len(), bucket_count)]))
            .collect(),
        filter: debugger.cursor.get_filter().map(ToString::to_string),
    };
    for &moment_id in &debugger.cursor.get_hazard_scan().hazard_moment_ids {
        let bucket = &mut timeline.overview[find_bucket_index(moment_id as usize, flags.len(), bucket_count)];
        bucket.merge_bucket(OverviewBucket { flags: MomentFlags::HAZARD, ..OverviewBucket::default() });
    }
    Ok(timeline)
}

/// Returns the ids of the moments in the bucket at `bucket_index`.
fn compute_bucket_range(bucket_index: usize, moment_count: usize, bucket_count: usize) -> Range<usize> {
    bucket_index * moment_count / bucket_count..(bucket_index + 1) * moment_count / bucket_count
}

/// Returns the index of the bucket whose range contains `moment_id`.
fn find_bucket_index(moment_id: usize, moment_count: usize, bucket_count: usize) -> usize {
    ((moment_id + 1) * bucket_count - 1) / moment_count
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_bucket_whose_range_contains_moment() {
        for moment_count in [1, 511, 512, 513, 700, 1025, 10_007] {
            let bucket_count = moment_count.min(super::MAX_OVERVIEW_BUCKETS);
            for moment_id in 0..moment_count {
                let bucket_index = super::find_bucket_index(moment_id, moment_count, bucket_count);
                assert!(super::compute_bucket_range(bucket_index, moment_count, bucket_count).contains(&moment_id));
            }
        }
    }
}
