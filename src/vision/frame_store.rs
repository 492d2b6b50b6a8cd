//! Stores the frames of a live run as PNG files named by their content hash.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use sha2::{Digest, Sha256};

use super::image_ops::redact_regions;
use super::{CachedFrameReader, VisionCache};
use crate::base::files::create_private_directory;
use crate::base::{FileSource, Name, Region, Result};

/// A step evaluates only the frames that it captured itself, and the one before it.
const MAX_UNREDACTED_FRAMES: usize = 64;

type UnredactedFrames = VecDeque<(Name, Arc<[u8]>)>;

#[derive(Clone)]
pub struct FrameStore {
    pub vision_cache: Arc<VisionCache>,
    /// The directory that contains `frames/`.
    pub run_files: FileSource,
    /// The latest frames that show a secret, newest first, each under the name of its redacted file.
    unredacted_frames: Arc<Mutex<UnredactedFrames>>,
}

impl FrameStore {
    pub fn new(vision_cache: Arc<VisionCache>, run_files: FileSource) -> Self {
        Self { vision_cache, run_files, unredacted_frames: Arc::default() }
    }

    /// Stores `png` with `secret_regions` blanked, and returns the file's name. [`Self::build_frame_reader`] still
    /// reads the unredacted frame, so that redaction changes no verdict.
    pub fn store_frame(&self, png: Vec<u8>, secret_regions: &[Region]) -> Result<Name> {
        if secret_regions.is_empty() {
            return self.store_image(&png);
        }
        let name = self.store_image(&redact_regions(&png, secret_regions))?;
        let mut frames = self.unredacted_frames.lock().unwrap_or_else(PoisonError::into_inner);
        frames.truncate(MAX_UNREDACTED_FRAMES - 1);
        frames.push_front((name.clone(), png.into()));
        Ok(name)
    }

    /// Writes `png` unless it is already stored, and returns its name in `run_files`.
    pub fn store_image(&self, png: &[u8]) -> Result<Name> {
        let name = format!("frames/{}.png", hex::encode(&Sha256::digest(png)[..16]));
        if self.run_files.find_file(&name).is_none() {
            create_private_directory(&self.run_files.get_path().join("frames"))?;
            self.run_files.write_files([(name.clone(), png.to_vec())])?;
        }
        Ok(name.into())
    }

    /// Returns a blocking reader for the stored frame `frame_name`.
    pub fn build_frame_reader(&self, frame_name: &str, bundle_files: Option<&FileSource>) -> CachedFrameReader {
        let frames = self.unredacted_frames.lock().unwrap_or_else(PoisonError::into_inner);
        let unredacted_png = frames.iter().find(|(name, _)| **name == *frame_name).map(|(_, png)| png.clone());
        CachedFrameReader::new(&self.vision_cache, &self.run_files, frame_name, bundle_files)
            .into_blocking()
            .with_unredacted_png(unredacted_png)
    }
}
