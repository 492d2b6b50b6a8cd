//! The text of a screen as it is displayed, with the spaces that OCR omits.

use std::collections::HashMap;

use super::MomentContext;
use crate::base::Name;
use crate::base::text::to_compact_lowercase;
use crate::engine::{ScreenSource, ScreenText};

impl MomentContext {
    /// Returns the lines of `text`, which is of the moment's last screen. A line that was read from pixels, by
    /// flowstep or by OpenAdapt, has the spaces that flowstep finds in the frame.
    pub fn list_display_lines(&self, text: &ScreenText) -> Vec<Name> {
        let is_from_pixels = text.is_from_ocr || self.get_moment().get_last_screen().source == ScreenSource::HaltReport;
        let reader =
            self.build_reader_after().filter(|reader| text.is_from_ocr || is_from_pixels && reader.has_cached_page());
        let page = reader.and_then(|reader| reader.read_page().ok());
        let page_lines = page.iter().flat_map(|page| &page.lines);
        let spaced_lines: HashMap<_, _> =
            page_lines.map(|line| (to_compact_lowercase(&line.text), line.get_display_text())).collect();
        let add_spaces = |line: &Name| {
            let spaced_line = spaced_lines.get(&to_compact_lowercase(line)).copied();
            spaced_line
                .filter(|spaced_line| spaced_line.replace(' ', "") == line.replace(' ', ""))
                .unwrap_or(line)
                .clone()
        };
        text.get_lines().iter().map(add_spaces).collect()
    }
}
