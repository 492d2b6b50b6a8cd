//! The identity check, which tests whether a target belongs to the record that its step was recorded on. Its tiers are
//! the page's text, the identifier's pixels and OCR. A target without a record may have hover evidence instead.

mod alignment;
mod frame_check;
mod hover;
mod ocr_text;
mod page_text;
mod params;
mod pixels;
mod row_lines;
mod signals;
mod token_match;
mod tokens;
mod volatility;

pub use frame_check::FrameIdentity;
pub use hover::check_hover_response;
pub use ocr_text::OcrIdentityCheck;
pub use page_text::{is_recorded_key, is_recorded_row};
pub use params::IdentityParams;
pub use pixels::compare_identifiers;
pub(super) use row_lines::extract_row_text;
pub use signals::{check_signal_text, normalize_signal};
pub(super) use tokens::fold_glyphs;
pub use volatility::is_volatile_line;
