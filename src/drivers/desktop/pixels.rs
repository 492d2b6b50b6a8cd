//! Exact comparisons of a desktop's frames.

use crate::base::Region;
use crate::vision::{ColorImage, get_bounds};

/// Returns the position of each pixel that differs between two frames of one size.
fn iter_changed_pixels<'a>(before: &'a ColorImage, after: &'a ColorImage) -> impl Iterator<Item = [u32; 2]> + 'a {
    let row_length = (after.width() as usize * 3).max(1);
    let rows = before.chunks_exact(row_length).zip(after.chunks_exact(row_length)).zip(0..);
    rows.filter(|((old, new), _)| old != new).flat_map(|((old, new), y)| {
        let pixels = old.chunks_exact(3).zip(new.chunks_exact(3)).zip(0..);
        pixels.filter(|((old, new), _)| old != new).map(move |(_, x)| [x, y])
    })
}

fn to_pixel_region([x, y]: [u32; 2]) -> Region {
    [x.into(), y.into(), 1, 1].into()
}

/// Returns the bounding box of the pixels that differ outside `ignored_regions`.
pub(super) fn find_changed_region(
    before: &ColorImage,
    after: &ColorImage,
    ignored_regions: &[Region],
) -> Option<Region> {
    if before.dimensions() != after.dimensions() {
        return Some(get_bounds(after));
    }
    let is_compared = |pixel: &Region| ignored_regions.iter().all(|region| region.find_intersection(*pixel).is_none());
    iter_changed_pixels(before, after).map(to_pixel_region).filter(is_compared).reduce(Region::compute_union)
}

/// The pixels that typing a secret has changed. Without an accessibility tree, only they reveal where it is shown.
pub(super) struct SecretEcho {
    pixels: Vec<([u32; 2], image::Rgb<u8>)>,
}

impl SecretEcho {
    pub fn from_frames(before: &ColorImage, after: &ColorImage) -> Self {
        let is_comparable = before.dimensions() == after.dimensions();
        let positions = iter_changed_pixels(before, after).take_while(|_| is_comparable);
        Self { pixels: positions.map(|[x, y]| ([x, y], *after.get_pixel(x, y))).collect() }
    }

    /// Returns the region of the echo, if `frame` still has at least half of its pixels.
    pub fn find_region(&self, frame: &ColorImage) -> Option<Region> {
        let is_retained = |([x, y], colour): &&([u32; 2], _)| frame.get_pixel_checked(*x, *y) == Some(colour);
        let is_shown = self.pixels.iter().filter(is_retained).count() * 2 >= self.pixels.len();
        let regions = self.pixels.iter().map(|(position, _)| to_pixel_region(*position));
        is_shown.then(|| regions.reduce(Region::compute_union)).flatten()
    }
}
