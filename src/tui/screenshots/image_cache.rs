//! A cache of images encoded for the terminal's graphics protocol. Encoding runs on background threads.

use std::sync::{Arc, OnceLock};

use image::DynamicImage;
use image::imageops::FilterType;
use ratatui::buffer::Buffer;
use ratatui::layout::{Rect, Size};
use ratatui::widgets::Widget;
use ratatui_image::picker::{Picker, ProtocolType};
use ratatui_image::protocol::Protocol;
use ratatui_image::{Image, Resize};
use tokio::sync::Notify;

use super::frame_image::render_marked_frame;
use crate::analysis::Screenshot;

const MAX_CACHED_IMAGES: usize = 16;
/// Equals the maximum number of images that one moment shows.
const MAX_PENDING_IMAGES: usize = 4;

/// Unset while the image is being encoded; set to `None` if encoding failed.
type CachedImage = Arc<OnceLock<Option<Protocol>>>;

#[derive(Default)]
pub struct ImageCache {
    /// The graphics protocol that the terminal reported. If `None`, half blocks are used, which need no query.
    pub picker: Option<Picker>,
    /// Notified when an image has finished encoding.
    pub image_ready: Arc<Notify>,
    entries: Vec<(Screenshot, Size, CachedImage)>,
}

fn encode_image(screenshot: &Screenshot, size: Size, picker: &Picker) -> Option<Protocol> {
    let uses_half_blocks = picker.protocol_type() == ProtocolType::Halfblocks;
    let display_width = u32::from(size.width) * if uses_half_blocks { 1 } else { u32::from(picker.font_size().width) };
    let mut image = DynamicImage::from(render_marked_frame(screenshot, display_width)?);
    let font_size = picker.font_size();
    if uses_half_blocks {
        // Resize to whole cells; otherwise the last row and column are blended with black.
        let cells = Resize::Scale(None).size_for(&image, font_size, size);
        let [width, height] = [(cells.width, font_size.width), (cells.height, font_size.height)]
            .map(|(cell_count, cell_pixels)| u32::from(cell_count) * u32::from(cell_pixels));
        image = image.resize_exact(width, height, FilterType::Triangle);
    }
    picker.new_protocol(image, size, Resize::Fit(Some(FilterType::Triangle))).ok()
}

impl ImageCache {
    /// Returns true if the terminal supports a pixel graphics protocol, not only half blocks.
    pub fn has_pixel_graphics(&self) -> bool {
        self.picker.as_ref().is_some_and(|picker| picker.protocol_type() != ProtocolType::Halfblocks)
    }

    /// Draws `screenshot`, or nothing while it is being encoded. Returns false if encoding failed.
    pub fn draw_image(&mut self, screenshot: &Screenshot, area: Rect, buffer: &mut Buffer) -> bool {
        let screenshot = Screenshot { page: None, plain_text: Vec::new(), read_error: None, ..screenshot.clone() };
        let size = area.as_size();
        let entry = self
            .entries
            .iter()
            .find(|(cached_screenshot, cached_size, _)| *cached_screenshot == screenshot && *cached_size == size);
        match entry.map(|(.., cached_image)| cached_image.get()) {
            Some(Some(Some(protocol))) => Image::new(protocol).render(area, buffer),
            Some(Some(None)) => return false,
            None if !area.is_empty() => self.start_encoding(screenshot, size),
            _ => {}
        }
        true
    }

    fn start_encoding(&mut self, screenshot: Screenshot, size: Size) {
        if self.entries.iter().filter(|(.., cached_image)| cached_image.get().is_none()).count() >= MAX_PENDING_IMAGES {
            return;
        }
        let cached_image = CachedImage::default();
        let image_ready = self.image_ready.clone();
        let picker = self.picker.get_or_insert_with(Picker::halfblocks).clone();
        self.entries.insert(0, (screenshot.clone(), size, cached_image.clone()));
        self.entries.truncate(MAX_CACHED_IMAGES);
        std::thread::spawn(move || {
            cached_image.get_or_init(|| encode_image(&screenshot, size, &picker));
            image_ready.notify_one();
        });
    }
}
