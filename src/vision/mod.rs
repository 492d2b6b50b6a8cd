//! Frame analysis that reproduces OpenAdapt's: OCR, template matching, perceptual hashes, the visual rungs and the
//! identity check. Does not depend on runs or browsers.

mod cached_frame_reader;
mod colour_comparison;
mod correlation;
mod frame_diff;
mod frame_layout;
mod frame_store;
mod heal;
mod identity;
mod image_ops;
pub mod models;
mod ocr;

mod region_comparison;

mod target_resolver;
mod vision_cache;

pub use cached_frame_reader::CachedFrameReader;
pub use frame_diff::FrameDiff;
pub use frame_store::FrameStore;
pub use heal::propose_heal;
pub use image_ops::encode_png;
pub use image_ops::{ColorImage, crop_image, decode_png, get_bounds};
pub use image_ops::{MAX_SIDE_LENGTH, to_greyscale};
pub use ocr::{OcrEngine, OcrPage, TextLine};

pub use identity::{
    FrameIdentity, IdentityParams, OcrIdentityCheck, check_hover_response, check_signal_text, compare_identifiers,
    is_recorded_key, is_recorded_row, is_volatile_line, normalize_signal,
};
pub use region_comparison::compute_perceptual_hash;
pub use target_resolver::MIN_TEXT_SIMILARITY;
pub use vision_cache::VisionCache;
