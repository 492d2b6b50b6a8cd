//! Cached queries on one stored frame: OCR, target resolution and region comparison.

use std::sync::Arc;

use image::GrayImage;
use sha2::{Digest, Sha256};

use super::image_ops::{ColorImage, crop_image, decode_png, encode_png, to_greyscale};

use super::vision_cache::CacheScope;
use super::{FrameDiff, OcrEngine, OcrPage, VisionCache, region_comparison, target_resolver};
use crate::base::{FileHandle, FileSource, Name, Region};
use crate::engine::{FrameReadError, FrameReader, ScreenText, VisualMatch};
use crate::program::{Anchor, RegionSnapshot};

#[derive(Clone)]
pub struct CachedFrameReader {
    cache: Arc<VisionCache>,
    run_files: FileSource,
    /// `None` if the frame's file is missing.
    file: Option<FileHandle>,
    /// The source that template paths are relative to.
    bundle_files: Option<FileSource>,
    cache_scope: CacheScope,
    /// If false, a cache miss returns `Err(Pending)` and does not block.
    is_blocking: bool,
    /// Whether to repeat OCR at twice the size when text is not found.
    pub retries_enlarged: bool,
    /// The frame before its secrets were blanked, which is read instead of `file`. Neither it nor any result from it
    /// is written to disk.
    unredacted_png: Option<Arc<[u8]>>,
}

type FrameReadResult<T> = Result<Arc<T>, FrameReadError>;

impl CachedFrameReader {
    pub fn new(
        cache: &Arc<VisionCache>,
        run_files: &FileSource,
        frame_name: &str,
        bundle_files: Option<&FileSource>,
    ) -> Self {
        let is_encrypted = run_files.is_encrypted() || bundle_files.is_some_and(FileSource::is_encrypted);
        Self {
            cache: cache.clone(),
            run_files: run_files.clone(),
            file: run_files.find_file(frame_name),
            bundle_files: bundle_files.cloned(),
            cache_scope: if is_encrypted { CacheScope::Memory } else { CacheScope::Disk },
            is_blocking: !cache.is_background_mode(),
            retries_enlarged: true,
            unredacted_png: None,
        }
    }

    pub(super) fn with_unredacted_png(self, unredacted_png: Option<Arc<[u8]>>) -> Self {
        Self { unredacted_png, ..self }
    }

    /// Returns the result of `compute`, cached under `cache_key`: in memory only if the frame shows a secret, or if
    /// the run or its bundle is encrypted.
    fn compute_cached_result<T>(
        &self,
        cache_key: &str,
        compute: impl FnOnce() -> Result<T, FrameReadError> + Send + 'static,
    ) -> FrameReadResult<T>
    where
        T: serde::Serialize + serde::de::DeserializeOwned + Send + Sync + 'static,
    {
        match self.unredacted_png {
            Some(_) => self.cache.compute_memoized_result(cache_key, compute),
            None => self.cache.compute_cached_result(cache_key, self.cache_scope, self.is_blocking, compute),
        }
    }

    pub fn get_file(&self) -> Option<&FileHandle> {
        self.file.as_ref()
    }

    /// Returns a reader for the bundle's template at `template_path`.
    pub fn build_template_reader(&self, template_path: &str) -> Self {
        let file = self.bundle_files.as_ref().and_then(|bundle_files| bundle_files.find_file(template_path));
        Self { file, unredacted_png: None, ..self.clone() }
    }

    /// Resolves template paths in the run directory, which stores the templates of heals.
    pub fn with_run_templates(self) -> Self {
        Self { bundle_files: Some(self.run_files.clone()), ..self }
    }

    pub fn into_blocking(self) -> Self {
        Self { is_blocking: true, ..self }
    }

    fn read_png(&self) -> Result<Vec<u8>, FrameReadError> {
        match &self.unredacted_png {
            Some(png) => Ok(png.to_vec()),
            None => self.file.as_ref().and_then(|file| file.read_content().ok()).ok_or(FrameReadError::NoFrame),
        }
    }

    /// Returns the SHA-256 of the PNG. A file's hash is cached until its size or modification time changes.
    fn compute_hash(&self) -> FrameReadResult<String> {
        if let Some(png) = &self.unredacted_png {
            return Ok(Arc::new(hex::encode(Sha256::digest(png))));
        }
        let path = self.file.as_ref().ok_or(FrameReadError::NoFrame)?.get_stored_path();
        let metadata = path.metadata().map_err(|_| FrameReadError::NoFrame)?;
        self.cache
            .compute_memoized_result(&format!("{path:?} {} {:?}", metadata.len(), metadata.modified().ok()), || {
                Ok(hex::encode(Sha256::digest(self.read_png()?)))
            })
    }

    /// Returns `region` of the stored (redacted) frame as a PNG, and `region` clipped to the frame.
    pub fn crop_to_png(&self, region: Region) -> Option<(Vec<u8>, Region)> {
        crop_image(&self.clone().with_unredacted_png(None).load_image().ok()?, region)
            .map(|(cropped, region)| (encode_png(&cropped), region))
    }

    pub fn is_same_frame(&self, other: &Self) -> bool {
        self.compute_hash().is_ok_and(|hash| other.compute_hash() == Ok(hash))
    }

    /// True if the pixels of `region` differ from those of `before` by more than noise.
    pub fn has_region_changed(&self, before: &Self, region: Region) -> Result<bool, FrameReadError> {
        let [before, after] =
            [before.load_greyscale()?, self.load_greyscale()?].map(|frame| crop_image(&frame, region));
        Ok(before
            .zip(after)
            .is_some_and(|((before, _), (after, _))| FrameDiff::from_frames(&before, &after).region.is_some()))
    }

    /// Returns, for this frame and for `other`, the lines of text in whose regions the two frames differ. OCR may read
    /// equal pixels differently if the rest of the frame differs.
    pub fn read_changed_lines(&self, other: &Self) -> Result<[Vec<Name>; 2], FrameReadError> {
        let [frame, other_frame] = [self.load_image()?, other.load_image()?];
        if frame == other_frame {
            return Ok(Default::default());
        }
        let read_lines = |reader: &Self| {
            let page = reader.read_page()?;
            let lines = page.lines.iter();
            let changed = lines.filter(|line| crop_image(&frame, line.region) != crop_image(&other_frame, line.region));
            Ok(changed.map(|line| line.text.clone()).collect())
        };
        Ok([read_lines(self)?, read_lines(other)?])
    }

    pub(super) fn load_image(&self) -> Result<ColorImage, FrameReadError> {
        decode_png(&self.read_png()?).ok_or(FrameReadError::NoFrame)
    }

    pub(super) fn load_greyscale(&self) -> Result<GrayImage, FrameReadError> {
        self.load_image().map(|frame| to_greyscale(&frame))
    }

    fn run_ocr<T: serde::Serialize + serde::de::DeserializeOwned + Send + Sync + 'static>(
        &self,
        mode: &str,
        recognise: impl FnOnce(&OcrEngine, &ColorImage) -> crate::base::Result<T> + Send + 'static,
    ) -> FrameReadResult<T> {
        let frame_reader = self.clone();
        self.compute_cached_result(&format!("{mode} {}", self.compute_hash()?), move || {
            frame_reader
                .load_image()
                .and_then(|frame| frame_reader.cache.with_ocr_engine(|ocr_engine| recognise(ocr_engine, &frame)))
        })
    }

    pub fn read_page(&self) -> FrameReadResult<OcrPage> {
        self.run_ocr("text", OcrEngine::read_frame)
    }

    /// Returns at least those lines of `read_page` that overlap `area`.
    pub fn read_area(&self, area: Region) -> FrameReadResult<OcrPage> {
        if self.has_cached_page() {
            return self.read_page();
        }
        self.run_ocr(&format!("area {area}"), move |ocr_engine, frame| ocr_engine.read_area(frame, area))
    }

    /// Detects the frame's lines, for a caller that is about to read some of them.
    pub fn prepare_ocr(&self) -> Result<(), FrameReadError> {
        if self.has_cached_page() {
            return Ok(());
        }
        let frame = self.load_image()?;
        self.cache.with_ocr_engine(|ocr_engine| {
            ocr_engine.prepare_frame(&frame);
            Ok(())
        })
    }

    /// Runs OCR on `region` alone, at `scale` times its size. The lines are in the frame's coordinates.
    pub fn read_region(&self, region: Region, scale: u32) -> FrameReadResult<OcrPage> {
        self.run_ocr(&format!("region {region} {scale}"), move |ocr_engine, frame| {
            let Some((crop, bounds)) = crop_image(frame, region) else { return Ok(OcrPage::default()) };
            let mut lines = ocr_engine.read_enlarged(&crop, scale)?.lines;
            lines.iter_mut().for_each(|line| line.region = line.region.with_offset([bounds.x, bounds.y]));
            Ok(OcrPage { bounds, lines })
        })
    }

    /// Returns the error that OCR would give, if it can be detected without running OCR.
    pub fn find_read_error(&self) -> Option<FrameReadError> {
        self.compute_hash().err().or_else(|| {
            super::models::find_ocr_models(self.cache.get_models_directory())
                .is_none()
                .then_some(FrameReadError::NoModels)
        })
    }

    pub fn has_cached_page(&self) -> bool {
        self.compute_hash().is_ok_and(|hash| self.cache.is_cached(&format!("text {hash}")))
    }

    /// Runs OCR without enlarging the image, for a template.
    pub fn read_template_page(&self) -> FrameReadResult<OcrPage> {
        self.run_ocr("crop", OcrEngine::read_crop)
    }

    pub fn compute_diff_from(&self, before: &Self) -> FrameReadResult<FrameDiff> {
        let cache_key = format!("change {} {}", before.compute_hash()?, self.compute_hash()?);
        let is_before_confidential = before.unredacted_png.is_some() || before.cache_scope == CacheScope::Memory;
        let caching_reader = if is_before_confidential { before } else { self };
        let before = before.clone();
        let after = self.clone();
        caching_reader.compute_cached_result(&cache_key, move || {
            Ok(FrameDiff::from_frames(&before.load_greyscale()?, &after.load_greyscale()?))
        })
    }

    /// Returns the cached result of `compute`, which also receives the template at `template_path` if it is readable.
    fn compute_with_template(
        &self,
        query_key: String,
        template_path: &str,
        compute: impl FnOnce(&Self, Option<&GrayImage>) -> Result<VisualMatch, FrameReadError> + Send + 'static,
    ) -> FrameReadResult<VisualMatch> {
        let frame_reader = self.clone().into_blocking();
        let template = self.build_template_reader(template_path);
        self.bundle_files.as_ref().ok_or(FrameReadError::NotRecorded)?;
        let cache_key = format!("{query_key} {} {:?}", self.compute_hash()?, template.compute_hash());
        self.compute_cached_result(&cache_key, move || compute(&frame_reader, template.load_greyscale().ok().as_ref()))
    }
}

impl FrameReader for CachedFrameReader {
    fn read_lines(&self, enlarged: bool) -> FrameReadResult<ScreenText> {
        let page = if enlarged && self.retries_enlarged {
            self.run_ocr("enlarged", |ocr_engine, frame| ocr_engine.read_enlarged(frame, 2))
        } else {
            self.read_page()
        }?;
        Ok(Arc::new(ScreenText::from_ocr(page.lines.iter().map(|line| line.text.clone()).collect())))
    }

    fn search_lines(&self, text: &Name) -> FrameReadResult<ScreenText> {
        if !self.has_cached_page() {
            let owned_text = text.clone();
            let found = self.run_ocr(&format!("find {text:?}"), move |ocr_engine, frame| {
                ocr_engine.find_lines(frame, &owned_text)
            })?;
            if let Some(lines) = &*found {
                return Ok(Arc::new(ScreenText::from_ocr(lines.clone())));
            }
        }
        self.read_lines(false)
    }

    fn resolve_anchor(&self, anchor: &Anchor) -> FrameReadResult<VisualMatch> {
        let owned_anchor = anchor.clone();
        self.compute_with_template(format!("{anchor:?}"), &anchor.template, move |frame_reader, template| {
            target_resolver::resolve_target(&owned_anchor, &frame_reader.load_greyscale()?, template, &|| {
                frame_reader.read_page()
            })
        })
    }

    fn compare_colours(&self, anchor: &Anchor, regions: &[Region]) -> Result<Vec<f32>, FrameReadError> {
        let template = self.build_template_reader(&anchor.template).load_image()?;
        let point = [anchor.point[0] - anchor.region.x, anchor.point[1] - anchor.region.y];
        super::colour_comparison::compare_colours(&template, point, &self.load_image()?, regions)
            .ok_or(FrameReadError::NotRecorded)
    }

    fn compare_region(&self, snapshot: &RegionSnapshot, page_zoom: Option<f64>) -> FrameReadResult<VisualMatch> {
        let owned_snapshot = snapshot.clone();
        self.compute_with_template(
            format!("{snapshot:?} {page_zoom:?}"),
            snapshot.template.as_deref().unwrap_or_default(),
            move |frame_reader, template| {
                Ok(region_comparison::compare_region(
                    &owned_snapshot,
                    &frame_reader.load_greyscale()?,
                    template,
                    page_zoom,
                ))
            },
        )
    }
}
