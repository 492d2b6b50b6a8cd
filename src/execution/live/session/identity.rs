//! Checks that a target is the recorded one: by the page's text and record ids, by its frame, or by hovering over it.

use super::app_session::AppSession;
use crate::base::Point;
use crate::base::text::{format_list, quote_json};
use crate::drivers::{DeviceInput, RowDescription};
use crate::engine::{FrameReadError, IdentityResult, IdentitySource, IdentityStatus, Rung, VisualMatch};
use crate::program::{
    Anchor, HoverEvidence, IdentitySignal, Locator, RowIdentity, SignalQuorum, SignalReference, SignalSource,
};
use crate::vision::{
    FrameIdentity, IdentityParams, check_hover_response, check_signal_text, is_recorded_key, is_recorded_row,
    normalize_signal,
};

/// Returns `None` if `row` has the recorded text, and the rows with equal text were not counted.
fn check_row(identity: &RowIdentity, row: RowDescription, params: &IdentityParams) -> Option<IdentityResult> {
    let build_result = |status, matching_row_count| {
        let row_text = row.text.as_str().into();
        Some(IdentityResult { status, row_text, source: IdentitySource::ElementTree, matching_row_count })
    };
    if !is_recorded_row(identity, &row.text, params) {
        return build_result(IdentityStatus::Mismatch, 0);
    }
    let has_recorded_key: Vec<_> =
        row.equal_rows.as_ref()?.iter().map(|other| is_recorded_key(identity, &other.record_key)).collect();
    match has_recorded_key.iter().filter(|is_match| **is_match).count() {
        0 | 1 if has_recorded_key.first() == Some(&false) => build_result(IdentityStatus::Mismatch, 0),
        match_count => build_result(IdentityStatus::Verified, match_count),
    }
}

impl AppSession {
    fn describe_row(&mut self, point: Point) -> RowDescription {
        self.driver.get_element_tree().map(|tree| tree.describe_row(point)).unwrap_or_default()
    }

    /// Among rows with equal text, a visual rung finds the one at the recorded position. This moves `visual_match` to
    /// the one that has the recorded ids, if that is on the screen.
    pub(super) fn move_to_recorded_row(&mut self, anchor: &Anchor, visual_match: &mut VisualMatch) {
        let identity = anchor.row_identity.as_ref().filter(|identity| identity.record_key.is_some());
        let (Some(identity), Some([x, y])) = (identity, visual_match.point) else { return };
        let mut rows = self.describe_row([x, y]).equal_rows.unwrap_or_default();
        rows.retain(|row| is_recorded_key(identity, &row.record_key));
        if let [row] = &rows[..]
            && let Some([dx, dy]) = row.offset
            && self.screen.get_ui_snapshot().is_some_and(|snapshot| snapshot.bounds.contains_point([x + dx, y + dy]))
        {
            visual_match.point = Some([x + dx, y + dy]);
            visual_match.best_region = visual_match.best_region.map(|region| region.with_offset([dx, dy]));
        }
    }

    /// Checks the row's text in the element tree if there is some and `anchor` recorded it, and else the frame.
    pub(super) fn check_identity(
        &mut self,
        anchor: &Anchor,
        point: Point,
        rung: &Rung,
        params: IdentityParams,
    ) -> Result<Option<IdentityResult>, FrameReadError> {
        if let Some(identity) = &anchor.row_identity
            && let row = self.describe_row(point)
            && !row.text.is_empty()
        {
            return Ok(check_row(identity, row, &params));
        }
        let healed = self.find_healed_anchor(anchor);
        let frame_reader = self.build_frame_reader(&self.screen)?;
        let anchor = healed.as_ref().unwrap_or(anchor);
        FrameIdentity { frame_reader: &frame_reader, anchor, params }.check_target(point, rung).map(Some)
    }

    /// Compares the page's only `meta` element named `name` with the value that `signal` expects.
    fn check_marker(&mut self, signal: &IdentitySignal, name: &str) -> IdentityStatus {
        let Some(SignalReference::Text(expected)) = &signal.reference else { return IdentityStatus::Unreadable };
        let mut count_markers = |filter: &str| {
            let selector = Some(format!("head > meta[name={name}]{filter}").into());
            Some(self.driver.get_element_tree()?.select_elements(&Locator { selector, ..Locator::default() })?.len())
        };
        let [exact, normalized] = [&**expected, &normalize_signal(signal, expected)].map(quote_json);
        match (count_markers(""), count_markers(&format!(":is([content={exact}], [content={normalized}])"))) {
            (Some(1), Some(1)) => IdentityStatus::Verified,
            (Some(1), Some(0)) => IdentityStatus::Mismatch,
            _ => IdentityStatus::Unreadable,
        }
    }

    pub(super) fn check_signals(
        &mut self,
        quorum: &SignalQuorum,
        anchor: &Anchor,
        point: Point,
        params: IdentityParams,
    ) -> Result<IdentityResult, FrameReadError> {
        let frame = FrameIdentity { frame_reader: &self.build_frame_reader(&self.screen)?, anchor, params };
        let (mut verified_count, mut conflicts) = (0, Vec::new());
        for signal in quorum.signals.iter().filter(|signal| signal.reference.is_some()) {
            let status = match signal.source {
                SignalSource::RowText => check_signal_text(signal, &self.describe_row(point).text, &frame.params),
                SignalSource::Context(region) => frame.check_context_signal(signal, region, point)?,
                SignalSource::Identifier(region) => frame.check_identifier_signal(signal, region, point)?,
                SignalSource::Marker(name) => self.check_marker(signal, name),
                SignalSource::Application => {
                    let url = self.screen.url.as_deref().and_then(|url| url::Url::parse(url).ok());
                    let origin = url.map(|url| url.origin()).filter(url::Origin::is_tuple);
                    let origin = origin.map(|origin| origin.ascii_serialization()).unwrap_or_default();
                    check_signal_text(signal, &origin, &frame.params)
                }
            };
            verified_count += usize::from(status == IdentityStatus::Verified);
            conflicts.extend((status == IdentityStatus::Mismatch).then_some(&signal.key));
        }
        let status = match conflicts.is_empty() {
            false => IdentityStatus::Mismatch,
            true if verified_count >= quorum.required_count => IdentityStatus::Verified,
            true => IdentityStatus::Unreadable,
        };
        let source = IdentitySource::Signals { verified_count, required_count: quorum.required_count };
        Ok(IdentityResult { status, row_text: format_list(conflicts).into(), source, matching_row_count: 0 })
    }

    pub(super) fn check_hover(
        &mut self,
        evidence: &HoverEvidence,
        point: Point,
    ) -> Result<IdentityResult, FrameReadError> {
        let (before, previous_point) = (self.build_frame_reader(&self.screen)?, self.device_pointer);
        self.send_device_input(DeviceInput::Move(point));
        std::thread::sleep(evidence.dwell_time);
        let hovered = self.capture_screen();
        self.send_device_input(DeviceInput::Move(previous_point));
        check_hover_response(evidence, &before, &self.build_frame_reader(&hovered)?, point)
    }
}
