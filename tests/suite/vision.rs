//! Template and region matching on generated frames, which needs no models.

use flowstep::base::{FileSource, Region};
use flowstep::engine::{FrameReadError, FrameReader, Rung};
use flowstep::program::{Anchor, RegionSnapshot};
use flowstep::vision::{CachedFrameReader, ColorImage, VisionCache, compute_perceptual_hash};
use image::{Rgb, imageops};

use crate::support::Sandbox;

const RECORDED_REGION: Region = Region { x: 100, y: 90, width: 48, height: 24 };

/// Generates a 48 by 24 image of random grey blocks, which matches no image of another `seed`.
pub fn generate_pattern(seed: u64) -> ColorImage {
    let mut random = fastrand::Rng::with_seed(seed);
    imageops::resize(&ColorImage::from_fn(12, 6, |_, _| Rgb([random.u8(..); 3])), 48, 24, imageops::FilterType::Nearest)
}

pub fn generate_frame(seed: u64, positions: &[[i64; 2]]) -> ColorImage {
    let mut frame = ColorImage::from_pixel(400, 300, Rgb([250; 3]));
    positions.iter().for_each(|[x, y]| imageops::replace(&mut frame, &generate_pattern(seed), *x, *y));
    frame
}

fn build_frame_reader(sandbox: &Sandbox, seed: u64, frame: &ColorImage) -> CachedFrameReader {
    generate_pattern(seed).save(sandbox.get_path("template.png")).unwrap();
    frame.save(sandbox.get_path("frame.png")).unwrap();
    CachedFrameReader::new(
        &VisionCache::new(&sandbox.get_path("home")),
        &FileSource::from_directory(&sandbox.get_path("")),
        "frame.png",
        Some(&FileSource::from_directory(&sandbox.get_path(""))),
    )
}

fn build_anchor() -> Anchor {
    Anchor {
        template: "template.png".into(),
        region: RECORDED_REGION,
        point: RECORDED_REGION.get_centre(),
        search_padding: 40,
        ..Anchor::default()
    }
}

#[test]
fn finds_moved_template_locally_and_globally() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let sandbox = Sandbox::new();
        let (position, expected_rung) = match seed % 2 {
            0 => ([random.i64(80..120), random.i64(70..110)], "template"),
            _ => ([random.i64(200..=352), random.i64(0..=276)], "template_global"),
        };
        let visual_match = build_frame_reader(&sandbox, seed, &generate_frame(seed, &[position]))
            .resolve_anchor(&build_anchor())
            .unwrap();
        assert_eq!(
            (visual_match.rung.as_ref().map(Rung::get_name), visual_match.point),
            (Some(expected_rung), Some([position[0] + 24, position[1] + 12])),
            "{visual_match:?}"
        );
    }
}

#[test]
fn rejects_ambiguous_global_match() {
    let visual_match = build_frame_reader(&Sandbox::new(), 1, &generate_frame(1, &[[300, 20], [300, 220]]))
        .resolve_anchor(&build_anchor())
        .unwrap();
    assert_eq!((visual_match.is_match, visual_match.competing_regions.len()), (false, 1), "{visual_match:?}");
    assert!(visual_match.attempts[1].note.ends_with("but it has 1 rival"), "{visual_match:?}");
}

#[test]
fn matches_region_by_template_or_else_by_hash() {
    let hash = format!("{:016x}", compute_perceptual_hash(&imageops::grayscale(&generate_pattern(3))));
    let match_region = |template: Option<&str>, frame: ColorImage| {
        let snapshot = RegionSnapshot {
            region: RECORDED_REGION,
            template: template.map(Into::into),
            hash: hash.as_str().into(),
            tolerance: 8,
        };
        let visual_match = build_frame_reader(&Sandbox::new(), 3, &frame).compare_region(&snapshot, None).unwrap();
        (visual_match.is_match, visual_match.best_region.map(|region| region.y))
    };
    assert_eq!(match_region(Some("template.png"), generate_frame(3, &[[100, 130]])), (true, Some(130)));
    assert_eq!(match_region(Some("template.png"), generate_frame(4, &[[100, 90]])), (false, None));
    assert_eq!(match_region(None, generate_frame(3, &[[100, 90]])), (true, None));
    assert_eq!(match_region(None, generate_frame(3, &[[100, 130]])), (false, Some(130)));
}

#[test]
fn reports_no_frame_for_corrupt_missing_or_external_file() {
    let sandbox = Sandbox::new();
    build_frame_reader(&sandbox, 1, &generate_frame(1, &[[100, 90]]));
    sandbox.write_file("run/cut.png", &std::fs::read(sandbox.get_path("frame.png")).unwrap()[..100]);
    for file_name in ["cut.png", "gone.png", "../frame.png"] {
        let reader = CachedFrameReader::new(
            &VisionCache::new(&sandbox.get_path("home")),
            &FileSource::from_directory(&sandbox.get_path("run")),
            file_name,
            Some(&FileSource::from_directory(&sandbox.get_path(""))),
        );
        assert_eq!(reader.resolve_anchor(&build_anchor()).err(), Some(FrameReadError::NoFrame), "{file_name}");
    }
}
