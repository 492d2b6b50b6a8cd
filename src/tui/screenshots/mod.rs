//! The Screen pane: a moment's screenshots side by side, as images or as text.

pub mod frame_image;
mod image_cache;
mod pane;
pub mod teach_view;
mod text;

pub use self::pane::{ScreenshotPane, list_mark_kinds};
