//! Rebuilds an anchor from the frame in which its target was found.

use super::identity::extract_row_text;
use super::image_ops::get_bounds;
use super::{CachedFrameReader, IdentityParams, OcrIdentityCheck};
use crate::base::{Name, Region};
use crate::engine::{Heal, IdentityLoss, IdentityStatus, Rung, VisualMatch};
use crate::program::{Anchor, OcrIdentity};

pub struct HealProposal {
    /// Its anchor digest and template path are empty; the caller sets them.
    pub heal: Heal,
    pub template_png: Vec<u8>,
    /// How the heal would weaken the identity evidence, if the runtime refuses it for that reason.
    pub identity_loss: Option<IdentityLoss>,
}

/// Builds a heal of `anchor` at `visual_match`. Returns `None` if the frame is unreadable, the match has no point, or
/// the new region is empty.
pub fn propose_heal(
    frame_reader: &CachedFrameReader,
    anchor: &Anchor,
    visual_match: &VisualMatch,
) -> Option<HealProposal> {
    let frame = frame_reader.load_image().ok()?;
    let page = frame_reader.read_page().ok()?;
    let point = visual_match.point?;
    let frame_bounds = get_bounds(&frame);
    let Region { width, height, .. } = anchor.region;
    let compute_origin = |centre: i64, size: i64, limit: i64| (centre - size / 2).min(limit - size).max(0);
    let region = match visual_match.best_region.filter(|_| visual_match.rung == Some(Rung::TemplateGlobal)) {
        Some(matched) => matched,
        None => [
            compute_origin(point[0], width, frame_bounds.width),
            compute_origin(point[1], height, frame_bounds.height),
            width,
            height,
        ]
        .into(),
    };
    let (template_png, region) = frame_reader.crop_to_png(region)?;
    let label = page.get_text_in(Region { y: point[1] - 8, height: 16, ..region });
    let text = Some(Name::from(label)).filter(|label| !label.is_empty()).or(anchor.text.clone());
    let mut heal = Heal { anchor_digest: "".into(), region, point, text, context: None, template_file: "".into() };
    let row = extract_row_text(&page, &heal.apply_to_anchor(anchor), point);
    let retains_hashes =
        anchor.identifier_region.is_some() && matches!(anchor.identity.as_deref(), Some(OcrIdentity::Hashed { .. }));
    heal.context = (!retains_hashes && !row.is_empty()).then(|| row.into());
    let identity_loss = match (anchor.identity.as_deref(), &heal.context) {
        (None | Some(OcrIdentity::Hashed { .. }), None) => None,
        (None, Some(_)) => Some(IdentityLoss::Unreviewed),
        (Some(OcrIdentity::Plain(_)), None) => Some(IdentityLoss::Dropped),
        (Some(OcrIdentity::Plain(recorded)), Some(row)) if recorded == row => None,
        (Some(identity), Some(row)) => (OcrIdentityCheck::from_row(identity, row, &IdentityParams::default()).status
            != IdentityStatus::Verified)
            .then_some(IdentityLoss::OtherRow),
    };
    Some(HealProposal { heal, template_png, identity_loss })
}
