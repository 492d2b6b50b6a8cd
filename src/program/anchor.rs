//! The recorded evidence that identifies a target or a region on a later screen.

use sha2::{Digest, Sha256};

use crate::base::text::quote_text;
use crate::base::{Name, Point, Region};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Anchor {
    /// The target's names, in order of preference: its label, its locator, its template.
    pub names: Vec<Name>,
    /// The label as OCR read it, and the path of the template image in the bundle.
    pub text: Option<Name>,
    pub template: Name,
    pub region: Region,
    pub point: Point,
    /// The margin around `region`, in pixels, that the local search covers.
    pub search_padding: i64,
    pub landmarks: Vec<Landmark>,
    /// The region of the record's identifier at recording time.
    pub identifier_region: Option<Region>,
    /// The path of that region's image in the bundle.
    pub identifier_crop: Option<Name>,
    pub identity: Option<Box<OcrIdentity>>,
    pub locator: Option<Box<Locator>>,
    pub row_identity: Option<Box<RowIdentity>>,
}

/// Selects elements of a page by `selector`, or of a desktop by `automation_id`, or else by `role` and exact `name`.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize)]
pub struct Locator {
    pub selector: Option<Name>,
    pub role: Option<Name>,
    pub name: Option<Name>,
    /// The selectors of the enclosing frames, outermost first.
    pub frames: Vec<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub automation_id: Option<Name>,
    /// The title of the desktop window that contains the element.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window_name: Option<Name>,
}

/// The DOM text of the target's row, which identifies its record.
#[derive(Debug, Clone, PartialEq)]
pub struct RowIdentity {
    /// The row's text, or its hash if `salt` is set.
    pub text: Name,
    pub salt: Option<Name>,
    /// The parameters whose values were removed before hashing.
    pub params: Vec<Name>,
    /// The hash of the row's id attributes, which distinguishes rows with equal text.
    pub record_key: Option<Name>,
}

/// Text near the target.
#[derive(Debug, Clone, PartialEq)]
pub struct Landmark {
    pub text: Name,
    pub is_exact: bool,
    /// The offset from the landmark's centre to the target.
    pub offset: Point,
    /// True if `offset` was measured, and false if it was derived from a direction and a distance.
    pub is_measured: bool,
}

/// The OCR text of the target's row, which identifies its record.
#[derive(Debug, Clone, PartialEq)]
pub enum OcrIdentity {
    Plain(Name),
    Hashed {
        salt: Name,
        length: i64,
        tokens: Vec<IdentityToken>,
        /// Token sequences that OCR may read as one token: the start index, the token count and the joined token.
        joined_tokens: Vec<(usize, usize, IdentityToken)>,
        /// For each parameter, the indices of the tokens that were its example value.
        params: Vec<(Name, Vec<usize>)>,
    },
}

/// One token of a row: its hash, its hash with confusable glyphs folded, and its character classes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct IdentityToken {
    pub exact_hash: Name,
    pub folded_hash: Name,
    pub length: usize,
    pub mostly_letters: bool,
    pub could_be_name: bool,
    pub has_digit: bool,
    pub is_identifier: bool,
    /// An identifier in which OCR could confuse O with 0, or l with 1.
    pub is_confusable: bool,
    /// A generational suffix, such as Jr or III.
    pub is_suffix: bool,
}

/// The recorded appearance of a region, for `region_stable`.
#[derive(Debug, Clone, PartialEq)]
pub struct RegionSnapshot {
    pub region: Region,
    pub hash: Name,
    pub tolerance: i64,
    pub template: Option<Name>,
}

impl std::fmt::Display for Locator {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.frames.iter().try_for_each(|frame| write!(f, "{frame} › "))?;
        match (&self.selector, &self.automation_id) {
            (Some(selector), _) => f.write_str(selector),
            (None, Some(id)) => write!(f, "{}#{id}", self.role.as_deref().unwrap_or_default()),
            (None, None) => write!(
                f,
                "{} {}",
                self.role.as_deref().unwrap_or_default(),
                quote_text(self.name.as_deref().unwrap_or_default())
            ),
        }
    }
}

impl Anchor {
    /// Hashes the anchor's evidence. Equal anchors have equal digests, regardless of their position in the program.
    pub fn compute_digest(&self) -> Name {
        let evidence = (&self.names, &self.template, self.region, self.point, &self.locator);
        hex::encode(&Sha256::digest(serde_json::to_vec(&evidence).unwrap_or_default())[..12]).into()
    }

    pub fn get_window_name(&self) -> Option<&Name> {
        self.locator.as_ref()?.window_name.as_ref()
    }

    /// Whether the anchor has evidence that identifies the target's record.
    pub fn has_identity(&self) -> bool {
        self.identity.is_some() || self.row_identity.is_some() || self.identifier_crop.is_some()
    }

    /// Returns how far the target has moved since the recording, if it is now at `point`.
    pub fn compute_offset(&self, point: Point) -> Point {
        [point[0] - self.point[0], point[1] - self.point[1]]
    }

    pub fn get_label(&self) -> Name {
        self.names.first().cloned().unwrap_or_else(|| "target".into())
    }
}
