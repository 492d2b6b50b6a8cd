//! Reads a run's frames on demand. The frames of an imported OpenAdapt run stay in that run's directory.

use std::sync::Arc;

use super::Setup;
use crate::base::FileSource;
use crate::engine::{FrameReaderHandle, Screen, ScreenSource};
use crate::vision::{CachedFrameReader, FrameStore};

#[derive(Clone)]
pub struct RunFrames {
    pub(super) frame_store: FrameStore,
    pub(super) openadapt_files: Option<FileSource>,
}

impl RunFrames {
    /// Returns a reader for the frame of `screen`, which uses the templates of `setup`'s bundle.
    pub fn build_reader(&self, screen: &Screen, setup: &Setup) -> Option<CachedFrameReader> {
        let frame_files = match screen.source {
            ScreenSource::Frame | ScreenSource::HaltReport => self.openadapt_files.as_ref()?,
            ScreenSource::Live(_) | ScreenSource::Desktop(_) => &self.frame_store.run_files,
            ScreenSource::Unobserved | ScreenSource::Scripted => return None,
        };
        Some(CachedFrameReader::new(
            &self.frame_store.vision_cache,
            frame_files,
            screen.name.as_ref()?,
            setup.get_bundle_files(),
        ))
    }

    /// True if the OCR text of the frame of `screen` is cached.
    pub fn has_cached_text(&self, screen: &Screen, setup: &Setup) -> bool {
        self.build_reader(screen, setup).is_some_and(|reader| reader.has_cached_page())
    }

    /// Returns `screen` with a frame reader that blocks until each result has been computed.
    pub fn attach_blocking_reader(&self, screen: &Arc<Screen>, setup: &Setup) -> Arc<Screen> {
        Self::attach_reader(screen, self.build_reader(screen, setup).map(CachedFrameReader::into_blocking))
    }

    /// Returns `screen` with `reader` attached, so that checks can be evaluated on its frame.
    pub fn attach_reader(screen: &Arc<Screen>, reader: Option<CachedFrameReader>) -> Arc<Screen> {
        reader.map_or(screen.clone(), |reader| {
            Arc::new(Screen { frame_reader: FrameReaderHandle(Some(Arc::new(reader))), ..(**screen).clone() })
        })
    }
}
