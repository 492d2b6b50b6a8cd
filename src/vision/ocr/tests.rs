//! Compares the layers with their definition, and the networks with rten's evaluation of the whole models.

use image::Rgb;
use rten_tensor::NdTensor;
use rten_tensor::prelude::*;

use super::feature_map::FeatureMap;
use super::kernel::{Activation, PackedWeights};
use super::{ColorImage, OcrEngine, models};
use crate::vision::decode_png;

/// Generates an image of overlapping uniform rectangles.
fn generate_image(random: &mut fastrand::Rng) -> ColorImage {
    let mut image = ColorImage::new(random.u32(1..40), random.u32(1..20));
    for _ in 0..random.u32(..8) {
        let colour = Rgb([0; 3].map(|_| random.u8(..)));
        let rectangle = ColorImage::from_pixel(random.u32(1..30), random.u32(1..15), colour);
        image::imageops::replace(&mut image, &rectangle, random.i64(0..40), random.i64(0..20));
    }
    image
}

#[test]
fn matches_naive_convolution() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let image = generate_image(&mut random);
        let input = FeatureMap::from_image(&image, image.width() as usize + random.usize(..20));
        let (size, is_depthwise) = (3 + 2 * random.usize(..2), random.bool());
        let strides = [random.usize(1..3), random.usize(1..3)];
        let (output_count, depth) = if is_depthwise { (3, 1) } else { (random.usize(1..50), 3) };
        let values = NdTensor::from_simple_fn([output_count, depth, size * size], || random.f32() - 0.5);
        let bias: Vec<_> = (0..output_count).map(|_| random.f32()).collect();
        let weights = PackedWeights::new(
            bias.clone(),
            (!is_depthwise).then_some(depth),
            size * size,
            Activation::Identity,
            |output, input, tap| values[[output, input, tap]],
        );
        let windows = input.find_distinct_windows(size, strides);
        let mut rows = vec![0.0; windows.taps.len() / (size * size) * weights.get_row_length()];
        weights.convolve_rows(&input.rows, input.row_length, &windows.taps, &mut rows);
        for (pixel, window_index) in windows.window_indices.iter().enumerate() {
            let mut expected = bias.clone();
            for [output, channel, tap] in values.indices() {
                let x = (pixel % windows.width * strides[1] + tap % size).wrapping_sub(size / 2);
                let y = (pixel / windows.width * strides[0] + tap / size).wrapping_sub(size / 2);
                if x < input.width && y < input.height {
                    let value = input.get_pixel(x, y)[if is_depthwise { output } else { channel }];
                    expected[output] += value * values[[output, channel, tap]];
                }
            }
            let actual = &rows[(*window_index as usize - 1) * weights.get_row_length()..];
            assert!(compute_max_difference(actual, &expected) < 1e-4, "seed {seed}, pixel {pixel}");
        }
    }
}

#[test]
fn computes_uniform_area_once() {
    let input = FeatureMap::from_image(&ColorImage::from_pixel(64, 64, Rgb([200; 3])), 64);
    // The four corners, the four edges and the interior.
    assert_eq!(input.find_distinct_windows(3, [1, 1]).taps.len(), 9 * 9);
}

fn compute_max_difference(actual: &[f32], expected: &[f32]) -> f32 {
    actual.iter().zip(expected).map(|(actual, expected)| (actual - expected).abs()).max_by(f32::total_cmp).unwrap()
}

fn evaluate_whole_model(bytes: Vec<u8>, input: &FeatureMap) -> Vec<f32> {
    let planes = NdTensor::from_fn([1, 3, input.height, input.width], |[_, plane, y, x]| input.get_pixel(x, y)[plane]);
    let output = rten::Model::load(bytes).unwrap().run_one(planes.into(), None).unwrap();
    output.into_tensor::<f32>().unwrap().into_data()
}

#[test]
#[ignore = "needs the OCR models"]
fn matches_whole_models() {
    let directory = models::find_ocr_models("".as_ref()).expect("set FLOWSTEP_MODELS, or install openadapt-flow");
    let engine = OcrEngine::load_models(&directory).unwrap();
    let [detector, recogniser] = models::read_ocr_models(&directory).unwrap();
    let screenshot = decode_png(include_bytes!("../../../docs/screenshot.png")).unwrap();
    let crop_screenshot = |width, height| image::imageops::crop_imm(&screenshot, 0, 0, width, height).to_image();

    let image = crop_screenshot(352, 224);
    let expected = evaluate_whole_model(detector, &FeatureMap::from_image(&image, 352));
    assert!(expected.iter().any(|probability| *probability > 0.9));
    assert!(compute_max_difference(&engine.detector.compute_text_map(&image).into_data(), &expected) < 5e-3);

    let input = FeatureMap::from_image(&crop_screenshot(150, 48), 333);
    let expected = evaluate_whole_model(recogniser, &input);
    let actual = engine.recogniser.compute_probabilities(input).unwrap().into_data();
    assert_eq!(actual.len(), expected.len());
    assert!(compute_max_difference(&actual, &expected) < 5e-3);
}

#[test]
#[ignore = "needs the OCR models"]
fn matches_full_read_in_partial_reads() {
    let directory = models::find_ocr_models("".as_ref()).expect("set FLOWSTEP_MODELS, or install openadapt-flow");
    let screenshot = decode_png(include_bytes!("../../../docs/screenshot.png")).unwrap();
    let frame = image::imageops::crop_imm(&screenshot, 0, 0, 300, 200).to_image();
    let whole = OcrEngine::load_models(&directory).unwrap().read_frame(&frame).unwrap().lines;
    // A second engine has no cached line.
    let engine = OcrEngine::load_models(&directory).unwrap();
    let area = whole[2].region;
    let overlapping = whole.iter().filter(|line| line.region.find_intersection(area).is_some());
    let part = engine.read_area(&frame, area).unwrap().lines;
    assert!(part.len() < whole.len() && part.iter().eq(overlapping));
    let texts: Vec<_> = whole.iter().map(|line| line.text.clone()).collect();
    for pair in texts.windows(2) {
        let found = engine.find_lines(&frame, &pair.join(" ").to_uppercase()).unwrap().unwrap();
        assert!(found.concat().contains(&pair.concat()) && texts.windows(found.len()).any(|run| run == found));
    }
    assert_eq!(engine.find_lines(&frame, &format!("{} {}", texts[0], texts[2])).unwrap(), None);
}
