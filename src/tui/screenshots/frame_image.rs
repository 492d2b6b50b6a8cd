//! Draws a screenshot's marks on its frame, and opens frames in the system's viewer.

use image::Rgb;

use crate::analysis::{HighlightKind, Screenshot};
use crate::base::{Error, ErrorKind, FileHandle, Region, Result};
use crate::vision::{ColorImage, crop_image, decode_png, get_bounds};

/// These RGB colors are visible on both light and dark application pages, so they do not depend on the theme.
pub fn get_mark_color(kind: HighlightKind) -> [u8; 3] {
    match kind {
        HighlightKind::Changed => [0, 170, 190],
        HighlightKind::Expected => [170, 70, 220],
        HighlightKind::OtherCandidate | HighlightKind::Removed => [225, 45, 60],
        HighlightKind::Target => [30, 100, 240],
        HighlightKind::Line => [240, 150, 0],
        HighlightKind::Click | HighlightKind::Added => [20, 175, 70],
    }
}

/// Returns the frame with its marks outlined, in strokes that stay visible when it is scaled to `display_width`
/// pixels. Returns `None` if the frame cannot be read.
pub fn render_marked_frame(screenshot: &Screenshot, display_width: u32) -> Option<ColorImage> {
    let mut image = decode_png(&screenshot.file.as_ref()?.read_content().ok()?)?;
    let stroke_width = i64::from(image.width() / display_width.max(1) + 2);
    let image_bounds = get_bounds(&image);
    for mark in screenshot.highlights.iter().filter(|mark| mark.kind.is_visible(true)) {
        let Some(Region { x, y, width, height }) =
            mark.region.with_margin(stroke_width).find_intersection(image_bounds)
        else {
            continue;
        };
        let sides = [
            [x, y, width, stroke_width],
            [x, y + height - stroke_width, width, stroke_width],
            [x, y, stroke_width, height],
            [x + width - stroke_width, y, stroke_width, height],
        ];
        for side in sides.into_iter().filter_map(|side| image_bounds.find_intersection(side.into())) {
            let points = (side.y..side.y + side.height)
                .flat_map(|y| (side.x..side.x + side.width).map(move |x| (x as u32, y as u32)));
            points.for_each(|point| image[point] = Rgb(get_mark_color(mark.kind)));
        }
    }
    match screenshot.crop {
        Some(region) => crop_image(&image, region).map(|(cropped, _)| cropped),
        None => Some(image),
    }
}

/// Accepts only `.png` files: the system selects a program by extension, and a run directory is untrusted input.
pub fn open_in_viewer(frame: &FileHandle) -> Result<()> {
    if frame.is_encrypted() {
        return Err(Error::new(ErrorKind::Refused, "the frame is encrypted, and a viewer needs an unencrypted file")
            .with_hint("the Screen tab shows it"));
    }
    let file = frame.get_stored_path();
    if !file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png")) {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            format!("{} is not a PNG, so it is not opened", file.display()),
        ));
    }
    std::path::absolute(file).and_then(open::that_detached).map_err(|_| {
        Error::new(ErrorKind::Io, "no viewer opened the frame").with_hint(format!("it is {}", file.display()))
    })
}
