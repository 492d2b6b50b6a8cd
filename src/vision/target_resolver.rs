//! Resolves a target by the runtime's visual rungs, in order: local template match, global template match, OCR label,
//! landmarks. The first rung that finds or refuses ends the search, and each rung adds a note.

use std::sync::Arc;

use image::GrayImage;

use super::correlation::{DEFAULT_SCALES, MISSING_TEMPLATE_NOTE, ScoreMap, ScorePeak};
use super::identity::fold_glyphs;
use super::image_ops::get_bounds;
use super::{OcrPage, TextLine};
use crate::base::text::{format_count, quote_text};
use crate::base::{Point, Region, compute_distance};
use crate::engine::{FrameReadError, Rung, RungAttempt, VisualMatch, compute_similarity};
use crate::program::Anchor;

const MIN_TEMPLATE_SCORE: f32 = 0.985;
/// A second peak with at least this score makes a distant match ambiguous.
const MIN_COMPETING_SCORE: f32 = 0.7;
/// The minimum similarity at which an OCR line matches a label.
pub const MIN_TEXT_SIMILARITY: f64 = 0.9;
/// The maximum distance, in pixels, between two estimates that count as the same point.
const MAX_ESTIMATE_DISTANCE: f64 = 40.0;

/// The reason that resolution stops at a rung.
enum ResolverExit {
    Found(Point, String),
    /// The evidence is ambiguous, and no lower rung is tried.
    Refused(String),
    Unreadable(FrameReadError),
}

impl From<FrameReadError> for ResolverExit {
    fn from(error: FrameReadError) -> Self {
        Self::Unreadable(error)
    }
}

/// `Ok` has the reason that the rung found no match, and resolution continues with the next rung.
type RungResult = Result<String, ResolverExit>;

struct TargetResolver<'a> {
    anchor: &'a Anchor,
    frame: &'a GrayImage,
    template: Option<&'a GrayImage>,
    /// Called only when a rung needs text, since OCR is slow.
    read_page: &'a dyn Fn() -> Result<Arc<OcrPage>, FrameReadError>,
    result: VisualMatch,
}

pub fn resolve_target<'a>(
    anchor: &'a Anchor,
    frame: &'a GrayImage,
    template: Option<&'a GrayImage>,
    read_page: &'a dyn Fn() -> Result<Arc<OcrPage>, FrameReadError>,
) -> Result<VisualMatch, FrameReadError> {
    let mut resolver = TargetResolver { anchor, frame, template, read_page, result: VisualMatch::default() };
    for rung in [Rung::Template, Rung::TemplateGlobal, Rung::Ocr, Rung::Geometry] {
        let outcome = match rung {
            Rung::Ocr => resolver.resolve_by_label(),
            Rung::Geometry => resolver.resolve_by_landmarks(),
            _ => resolver.resolve_by_template(rung == Rung::Template),
        };
        let (attempt, point) = match outcome {
            Ok(note) => {
                resolver.result.attempts.push(RungAttempt::new(rung, note));
                continue;
            }
            Err(ResolverExit::Found(point, note)) => (RungAttempt::new(rung.clone(), note), Some(point)),
            Err(ResolverExit::Refused(note)) => (RungAttempt::from_ambiguity(rung.clone(), note), None),
            Err(ResolverExit::Unreadable(error)) => return Err(error),
        };
        resolver.result.attempts.push(attempt);
        return Ok(VisualMatch {
            is_match: point.is_some(),
            is_ambiguous: point.is_none(),
            rung: point.map(|_| rung),
            point,
            ..resolver.result
        });
    }
    Ok(resolver.result)
}

fn format_point([x, y]: Point) -> String {
    format!("at {x},{y}")
}

fn has_disagreement(points: &[Point]) -> bool {
    points.iter().any(|a| points.iter().any(|b| compute_distance(*a, *b) > MAX_ESTIMATE_DISTANCE))
}

/// The target positions that the landmarks imply.
#[derive(Default)]
struct LandmarkEstimates {
    points: Vec<Point>,
    /// The subset of `points` from landmarks with measured offsets.
    measured_points: Vec<Point>,
    /// The number of landmarks that match more than one line, and so give no estimate.
    repeated_count: usize,
}

impl TargetResolver<'_> {
    fn get_search_region(&self) -> Region {
        self.anchor.region.with_margin(self.anchor.search_padding)
    }

    fn resolve_by_template(&mut self, is_local: bool) -> RungResult {
        let Some(template) = self.template else {
            return Ok(MISSING_TEMPLATE_NOTE.to_owned());
        };
        let Some(scores) = ScoreMap::from_template(
            self.frame,
            if is_local { self.get_search_region() } else { get_bounds(self.frame) },
            template,
            &DEFAULT_SCALES,
        ) else {
            return Ok("its template does not fit there".to_owned());
        };
        let best = scores.find_best_peak();
        let format_peak = |peak: ScorePeak| {
            format!("{:.3} {}", (peak.score * 1000.0).floor() / 1000.0, format_point(peak.region.get_centre()))
        };
        if best.score < MIN_TEMPLATE_SCORE {
            return Ok(format!("best {}, needs {MIN_TEMPLATE_SCORE}", format_peak(best)));
        }
        let recorded_region = Region { x: self.anchor.region.x, y: self.anchor.region.y, ..best.region };
        let unmoved_peak = scores
            .find_best_near([recorded_region.x, recorded_region.y], 4)
            .filter(|peak| peak.score >= MIN_TEMPLATE_SCORE);
        let get_displacement =
            |peak: &ScorePeak| compute_distance(peak.region.get_centre(), recorded_region.get_centre());
        let close_peaks =
            scores.list_peaks(MIN_TEMPLATE_SCORE).into_iter().chain(unmoved_peak).filter(|peak| {
                get_displacement(peak) <= recorded_region.width.min(recorded_region.height).max(48) as f64
            });
        let peak = match close_peaks.min_by(|a, b| get_displacement(a).total_cmp(&get_displacement(b))) {
            Some(peak) => peak,
            None if is_local => {
                return Ok(format!("{}, but {:.0} px from where it was", format_peak(best), get_displacement(&best)));
            }
            None => {
                self.result.competing_regions =
                    scores.list_peaks(MIN_COMPETING_SCORE).iter().skip(1).map(|peak| peak.region).collect();
                if !self.result.competing_regions.is_empty() {
                    return Ok(format!(
                        "{}, but it has {}",
                        format_peak(best),
                        format_count(self.result.competing_regions.len(), "rival")
                    ));
                }
                best
            }
        };
        match self.confirm_click_point(peak.region, is_local)? {
            Some(point) => {
                self.result.best_region = Some(peak.region);
                self.result.confidence = peak.score;
                Err(ResolverExit::Found(point, format_peak(peak)))
            }
            None => Ok(format!("{}, but the landmarks point elsewhere", format_peak(peak))),
        }
    }

    /// Returns the click point for the template match `matched`, or `None` if the landmarks contradict it.
    fn confirm_click_point(&self, matched: Region, is_local: bool) -> Result<Option<Point>, ResolverExit> {
        let anchor = self.anchor;
        let region = self.anchor.region;
        let scale_offset = |offset: i64, matched_size: i64, recorded_size: i64| {
            offset as f64 * if recorded_size == 0 { 1.0 } else { matched_size as f64 / recorded_size as f64 }
        };
        let mut point = [
            (matched.x as f64 + scale_offset(anchor.point[0] - region.x, matched.width, region.width)).round_ties_even()
                as i64,
            (matched.y as f64 + scale_offset(anchor.point[1] - region.y, matched.height, region.height))
                .round_ties_even() as i64,
        ];
        if anchor.identifier_region.is_some() {
            let estimates = self.compute_estimates()?;
            if !estimates.points.is_empty() {
                let consensus = self.compute_consensus(&estimates.points)?;
                if compute_distance(consensus, point) > MAX_ESTIMATE_DISTANCE || !matched.contains_point(consensus) {
                    return Ok(None);
                }
                point = consensus;
            } else if estimates.repeated_count > 0 && point != anchor.point {
                return Err(ResolverExit::Refused("it has moved, and its landmarks appear more than once".to_owned()));
            }
        }
        let measured_points = if is_local { Vec::new() } else { self.compute_estimates()?.measured_points };
        let is_contradicted = has_disagreement(&measured_points)
            || !measured_points.is_empty()
                && measured_points.iter().all(|estimate| compute_distance(*estimate, point) > MAX_ESTIMATE_DISTANCE);
        Ok((!is_contradicted).then_some(point))
    }

    fn compute_estimates(&self) -> Result<LandmarkEstimates, FrameReadError> {
        let mut estimates = LandmarkEstimates::default();
        for landmark in &self.anchor.landmarks {
            let page = (self.read_page)()?;
            let min_similarity = if landmark.is_exact { 1.0 } else { MIN_TEXT_SIMILARITY };
            match page
                .lines
                .iter()
                .filter(|line| compute_similarity(&line.text, &landmark.text) >= min_similarity)
                .collect::<Vec<_>>()[..]
            {
                [] => {}
                [line] => {
                    let point = line.region.with_offset(landmark.offset).get_centre();
                    estimates.points.push(point);
                    estimates.measured_points.extend(landmark.is_measured.then_some(point));
                }
                _ => estimates.repeated_count += 1,
            }
        }
        Ok(estimates)
    }

    fn resolve_by_label(&mut self) -> RungResult {
        let Some(label) = self.anchor.text.as_ref().filter(|label| !label.trim().is_empty()) else {
            return Ok("it has no label".to_owned());
        };
        let page = (self.read_page)()?;
        let is_near = |line: &&TextLine| self.get_search_region().contains_point(line.region.get_centre());
        let matching = page.lines.iter().filter(|line| compute_similarity(&line.text, label) >= MIN_TEXT_SIMILARITY);
        let folded =
            page.lines.iter().filter(is_near).filter(|line| {
                compute_similarity(&fold_glyphs(&line.text), &fold_glyphs(label)) >= MIN_TEXT_SIMILARITY
            });
        let tiers: [Vec<_>; 3] = [matching.clone().filter(is_near).collect(), matching.collect(), folded.collect()];
        let Some((tier, candidates)) = tiers.into_iter().enumerate().find(|(_, lines)| !lines.is_empty()) else {
            let nearest = page
                .lines
                .iter()
                .map(|line| (compute_similarity(&line.text, label), line))
                .max_by(|a, b| a.0.total_cmp(&b.0));
            return Ok(nearest.map_or("the screen has no text".to_owned(), |(score, line)| {
                format!("nearest {} {score:.2} < {MIN_TEXT_SIMILARITY:.2}", quote_text(&line.text))
            }));
        };
        let chosen = match candidates[..] {
            [only] => Some(only),
            _ if tier == 2 => None,
            _ => self.choose_candidate(&candidates)?,
        };
        self.result.competing_regions =
            candidates.iter().filter(|line| Some(**line) != chosen).map(|line| line.region).collect();
        let line = chosen.ok_or_else(|| {
            ResolverExit::Refused(format!("{} read {}", format_count(candidates.len(), "line"), quote_text(label)))
        })?;
        self.result.best_region = Some(line.region);
        self.result.confidence = compute_similarity(&line.text, label) as f32;
        Err(ResolverExit::Found(
            line.region.get_centre(),
            format!("{} {}", quote_text(&line.text), format_point(line.region.get_centre())),
        ))
    }

    /// Returns the candidate that the recorded region or a landmark uniquely selects, if all such selections agree.
    fn choose_candidate<'l>(&self, candidates: &[&'l TextLine]) -> Result<Option<&'l TextLine>, FrameReadError> {
        let find_unique = |predicate: &dyn Fn(Point) -> bool| {
            let mut matching = candidates.iter().copied().filter(|line| predicate(line.region.get_centre()));
            matching.next().filter(|_| matching.next().is_none())
        };
        let landmark_votes =
            self.compute_estimates()?.measured_points.into_iter().filter_map(|estimate| {
                find_unique(&|centre| compute_distance(centre, estimate) <= MAX_ESTIMATE_DISTANCE)
            });
        let mut votes: Vec<_> =
            landmark_votes.chain(find_unique(&|centre| self.anchor.region.contains_point(centre))).collect();
        votes.dedup();
        Ok(votes.pop().filter(|_| votes.is_empty()))
    }

    fn resolve_by_landmarks(&mut self) -> RungResult {
        let estimates = self.compute_estimates()?;
        let landmark_count = self.anchor.landmarks.len();
        match (estimates.points.len(), estimates.repeated_count) {
            (0, 0) if landmark_count == 0 => Ok("it has no landmarks".to_owned()),
            (0, 0) => Ok(format!("none of its {} is on screen", format_count(landmark_count, "landmark"))),
            (0, _) => Err(ResolverExit::Refused("its landmarks appear more than once".to_owned())),
            (found_count, _) => {
                let point = self.compute_consensus(&estimates.points)?;
                self.result.best_region = Some(Region::from([point[0], point[1], 0, 0]).with_margin(12));
                self.result.confidence = 0.9 * found_count as f32 / landmark_count as f32;
                Err(ResolverExit::Found(
                    point,
                    format!(
                        "{found_count} of {} point {}",
                        format_count(landmark_count, "landmark"),
                        format_point(point)
                    ),
                ))
            }
        }
    }

    /// Returns the mean of `points`. If they disagree, returns the mean of the unique largest group that agrees, or
    /// else of the points inside the recorded region.
    fn compute_consensus(&self, points: &[Point]) -> Result<Point, ResolverExit> {
        let in_region: Vec<_> =
            points.iter().copied().filter(|point| self.anchor.region.contains_point(*point)).collect();
        let collect_cluster = |centre: &Point| {
            points
                .iter()
                .copied()
                .filter(|point| compute_distance(*point, *centre) <= MAX_ESTIMATE_DISTANCE)
                .collect::<Vec<_>>()
        };
        let mut groups: Vec<_> =
            points.iter().map(collect_cluster).filter(|group| group.len() > 1 && !has_disagreement(group)).collect();
        groups.sort();
        groups.dedup();
        let max_group_size = groups.iter().map(Vec::len).max().unwrap_or(0);
        groups.retain(|group| group.len() == max_group_size);
        let is_tie = groups.len() > 1;
        groups.retain(|group| in_region.iter().all(|point| group.contains(point)) && !(is_tie && in_region.is_empty()));
        let chosen = match &groups[..] {
            _ if !has_disagreement(points) => points,
            [group] => group,
            [] if max_group_size == 0 && !in_region.is_empty() && !has_disagreement(&in_region) => &in_region,
            _ => return Err(ResolverExit::Refused("its landmarks point to different positions".to_owned())),
        };
        Ok([0, 1].map(|axis| {
            (chosen.iter().map(|point| point[axis]).sum::<i64>() as f64 / chosen.len() as f64).round_ties_even() as i64
        }))
    }
}
