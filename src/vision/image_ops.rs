//! In-memory images, and resampling that matches OpenCV's. The `image` crate's filters antialias when they
//! downscale, which changes the OCR results.

use std::io::Cursor;

use image::{GrayImage, ImageBuffer, ImageFormat, ImageReader, Limits, Pixel, RgbImage};

use crate::base::Region;

pub type ColorImage = RgbImage;
type PixelBuffer<P> = ImageBuffer<P, Vec<u8>>;

pub const MAX_SIDE_LENGTH: u32 = 8192;

/// Returns `None` if `png` is corrupt, or if a side exceeds `MAX_SIDE_LENGTH`.
pub fn decode_png(png: &[u8]) -> Option<ColorImage> {
    let mut reader = ImageReader::with_format(Cursor::new(png), ImageFormat::Png);
    let mut limits = Limits::default();
    limits.max_image_width = Some(MAX_SIDE_LENGTH);
    limits.max_image_height = Some(MAX_SIDE_LENGTH);
    reader.limits(limits);
    reader.decode().ok().map(image::DynamicImage::into_rgb8)
}

pub fn encode_png(frame: &ColorImage) -> Vec<u8> {
    let mut png = Cursor::new(Vec::new());
    // Writing to memory cannot fail.
    let _ = frame.write_to(&mut png, ImageFormat::Png);
    png.into_inner()
}

/// Returns `png` with `regions` filled with grey. If `png` cannot be decoded, the result is empty.
pub fn redact_regions(png: &[u8], regions: &[Region]) -> Vec<u8> {
    let mut frame = decode_png(png).unwrap_or_default();
    for clipped in regions
        .iter()
        .filter_map(|region| region.with_margin(1).find_intersection(get_bounds(&frame)))
        .collect::<Vec<_>>()
    {
        let fill = ColorImage::from_pixel(clipped.width as u32, clipped.height as u32, image::Rgb([128; 3]));
        image::imageops::replace(&mut frame, &fill, clipped.x, clipped.y);
    }
    encode_png(&frame)
}

pub fn to_greyscale(frame: &ColorImage) -> GrayImage {
    let mut greyscale = GrayImage::new(frame.width(), frame.height());
    for (value, pixel) in greyscale.iter_mut().zip(frame.as_chunks::<3>().0) {
        let [red, green, blue] = pixel.map(u32::from);
        *value = ((red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16) as u8;
    }
    greyscale
}

pub fn get_bounds<P: Pixel<Subpixel = u8>>(image: &PixelBuffer<P>) -> Region {
    [0, 0, image.width().into(), image.height().into()].into()
}

/// Returns the pixels of `region` clipped to `image`, and the clipped region. `None` if they do not overlap.
pub fn crop_image<P: Pixel<Subpixel = u8> + 'static>(
    image: &PixelBuffer<P>,
    region: Region,
) -> Option<(PixelBuffer<P>, Region)> {
    let clipped = region.find_intersection(get_bounds(image))?;
    Some((
        image::imageops::crop_imm(
            image,
            clipped.x as u32,
            clipped.y as u32,
            clipped.width as u32,
            clipped.height as u32,
        )
        .to_image(),
        clipped,
    ))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Interpolation {
    Linear,
    Cubic,
    /// Averages the source pixels that each output pixel covers.
    Area,
}

/// Returns the weights of the four pixels at offsets -1 to 2, for a sample at offset `fraction`.
pub fn compute_cubic_weights(fraction: f32) -> [f32; 4] {
    const A: f32 = -0.75;
    let compute_inner_weight = |t: f32| ((A + 2.0) * t - (A + 3.0)) * t * t + 1.0;
    let compute_outer_weight = |t: f32| ((A * t - 5.0 * A) * t + 8.0 * A) * t - 4.0 * A;
    [
        compute_outer_weight(fraction + 1.0),
        compute_inner_weight(fraction),
        compute_inner_weight(1.0 - fraction),
        compute_outer_weight(2.0 - fraction),
    ]
}

/// Returns, for each output index, the source indices that contribute to it and their weights.
fn compute_taps(source_size: u32, output_size: u32, interpolation: Interpolation) -> Vec<Vec<(usize, f32)>> {
    let scale = f64::from(source_size) / f64::from(output_size);
    let compute_taps_at = |index: u32| {
        let start = f64::from(index) * scale;
        let centre = (f64::from(index) + 0.5) * scale - 0.5;
        let fraction = (centre - centre.floor()) as f32;
        let (first, weights) = match interpolation {
            Interpolation::Linear => (centre.floor(), vec![1.0 - fraction, fraction]),
            Interpolation::Cubic => (centre.floor() - 1.0, compute_cubic_weights(fraction).to_vec()),
            Interpolation::Area => {
                let compute_coverage =
                    |cell: f64| (((cell + 1.0).min(start + scale) - cell.max(start)).max(0.0) / scale) as f32;
                (
                    start.floor(),
                    (0..=scale.ceil() as u32).map(|cell| compute_coverage(start.floor() + f64::from(cell))).collect(),
                )
            }
        };
        weights
            .into_iter()
            .zip(first as i64..)
            .map(|(weight, source_index)| (source_index.clamp(0, i64::from(source_size) - 1) as usize, weight))
            .collect()
    };
    (0..output_size).map(compute_taps_at).collect()
}

pub fn resize_image<P: Pixel<Subpixel = u8>>(
    image: &PixelBuffer<P>,
    width: u32,
    height: u32,
    interpolation: Interpolation,
) -> PixelBuffer<P> {
    if image.dimensions() == (width, height) {
        return image.clone();
    }
    let channels = usize::from(P::CHANNEL_COUNT);
    let column_taps = compute_taps(image.width(), width, interpolation);
    let stride = image.width() as usize * channels;
    let mut resized = PixelBuffer::<P>::new(width, height);
    let mut blended_row = vec![0.0f32; stride];
    for (row, row_taps) in resized.chunks_exact_mut((width as usize * channels).max(1)).zip(compute_taps(
        image.height(),
        height,
        interpolation,
    )) {
        blended_row.fill(0.0);
        for (source_y, weight) in row_taps {
            blended_row
                .iter_mut()
                .zip(&image.as_raw()[source_y * stride..])
                .for_each(|(sum, value)| *sum += f32::from(*value) * weight);
        }
        for (pixel, taps) in row.chunks_exact_mut(channels).zip(&column_taps) {
            for (channel, value) in pixel.iter_mut().enumerate() {
                *value = (taps
                    .iter()
                    .map(|(source_x, weight)| blended_row[source_x * channels + channel] * weight)
                    .sum::<f32>()
                    + 0.5) as u8;
            }
        }
    }
    resized
}
