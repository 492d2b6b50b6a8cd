//! Splits a recorded moment into segments at its inputs, and assigns a time to each screen and answer.

use crate::engine::{Basis, CheckResult, Fact, Input, Moment, Truth};
use crate::run::Setup;

/// The screens and answers between two inputs. Times are in seconds since the start of the moment.
#[derive(Default)]
pub(super) struct Segment<'m> {
    /// For each screen: the time at which it appeared, and its index in the moment.
    pub screens: Vec<(f64, u32)>,
    pub answers: Vec<TimedAnswer<'m>>,
    pub end_time: f64,
    pub next_input: Option<(&'m Input, bool)>,
}

pub(super) struct TimedAnswer<'m> {
    pub judgement: &'m CheckResult,
    pub start_time: f64,
    pub end_time: f64,
    pub is_used: bool,
}

pub(super) fn is_same_time(a: f64, b: f64) -> bool {
    (a - b).abs() < 1e-3
}

/// Returns the seconds that `judgement` waited. A report has no durations, but a failed check used its whole timeout.
fn estimate_wait_time(judgement: &CheckResult, moment: &Moment, setup: &Setup) -> f64 {
    match judgement.basis {
        Basis::Reported | Basis::Recalled if judgement.truth != Truth::True => {
            setup.resolve_check(moment, judgement.check_id).map_or(0.0, |(check, _)| check.timeout)
        }
        _ if judgement.poll_count > 1 => f64::from(judgement.wait_seconds),
        _ => 0.0,
    }
}

/// A scripted app's clock advances only during waits. A live app's clock also advances while frames are read, so its
/// screens are timed by the wait during which they appeared.
pub(super) fn split_into_segments<'m>(moment: &'m Moment, setup: &Setup) -> Vec<Segment<'m>> {
    let mut segments = Vec::new();
    let mut segment = Segment::default();
    let mut screen_indices = 0..;
    for fact in &moment.facts {
        match fact {
            Fact::ScreenChanged { elapsed_seconds: after } => {
                let time = if setup.script.is_some() { f64::from(*after) } else { segment.end_time };
                segment.screens.extend(screen_indices.next().map(|screen_index| (time, screen_index)));
            }
            Fact::Checked(judgement) => {
                let start_time = segment.end_time;
                segment.end_time += estimate_wait_time(judgement, moment, setup);
                if setup.script.is_none() && judgement.poll_count > 1 {
                    let judged_screen =
                        segment.screens.iter_mut().skip(1).find(|(time, screen_index)| {
                            *screen_index == judgement.screen_index && *time == start_time
                        });
                    if let Some((time, _)) = judged_screen {
                        *time = segment.end_time;
                    }
                }
                segment.answers.push(TimedAnswer { judgement, start_time, end_time: segment.end_time, is_used: false });
            }
            Fact::Sent { input, failed } => {
                let next_segment = Segment { end_time: segment.end_time, ..Segment::default() };
                segments.push(Segment {
                    next_input: Some((input, *failed)),
                    ..std::mem::replace(&mut segment, next_segment)
                });
            }
            _ => {}
        }
    }
    segments.push(segment);
    segments
}
