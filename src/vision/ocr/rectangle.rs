//! The minimum-area rotated rectangle around a set of points. rten-imageproc's implementation omits points of a long,
//! thin contour, which drops a whole line of text.

type FloatPoint = [f64; 2];

/// Returns one half of the convex hull of the sorted `points` (monotone chain), without its last vertex.
fn compute_half_hull<'p>(points: impl Iterator<Item = &'p FloatPoint>) -> Vec<FloatPoint> {
    let mut vertices: Vec<FloatPoint> = Vec::new();
    for point in points {
        while let [.., a, b] = vertices[..]
            && (b[0] - a[0]) * (point[1] - a[1]) <= (b[1] - a[1]) * (point[0] - a[0])
        {
            vertices.pop();
        }
        vertices.push(*point);
    }
    vertices.pop();
    vertices
}

pub fn find_min_area_rectangle(mut points: Vec<FloatPoint>) -> Option<[FloatPoint; 4]> {
    points.sort_by(|a, b| a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1])));
    points.dedup();
    let hull = [compute_half_hull(points.iter()), compute_half_hull(points.iter().rev())].concat();
    let compute_extent = |[x, y]: FloatPoint| {
        let projections = hull.iter().map(|point| point[0] * x + point[1] * y);
        projections.fold((f64::MAX, f64::MIN), |(min, max), projection| (min.min(projection), max.max(projection)))
    };
    // One side of the minimal rectangle is collinear with an edge of the hull.
    let rectangles = hull.iter().zip(hull.iter().cycle().skip(1)).map(|(a, b)| {
        let [x, y] = [0, 1].map(|axis| (b[axis] - a[axis]) / (b[0] - a[0]).hypot(b[1] - a[1]));
        let (left, right) = compute_extent([x, y]);
        let (top, bottom) = compute_extent([-y, x]);
        let corners = [(left, top), (right, top), (right, bottom), (left, bottom)];
        ((right - left) * (bottom - top), corners.map(|(u, v)| [u * x - v * y, u * y + v * x]))
    });
    rectangles.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, corners)| corners)
}

#[test]
fn encloses_every_point_of_long_thin_contour() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let points: Vec<_> = (0..300).map(|_| [random.u16(..1500), random.u16(30..38)].map(f64::from)).collect();
        let corners = find_min_area_rectangle(points.clone()).unwrap();
        let compute_cross_product = |a: FloatPoint, b: FloatPoint, p: &FloatPoint| {
            (b[0] - a[0]) * (p[1] - a[1]) - (b[1] - a[1]) * (p[0] - a[0])
        };
        let is_enclosed =
            |point| (0..4).all(|side| compute_cross_product(corners[side], corners[(side + 1) % 4], point) > -1e-6);
        assert!(points.iter().all(is_enclosed), "seed {seed}");
        assert!(compute_cross_product(corners[0], corners[1], &corners[2]) <= 1500.0 * 7.0, "seed {seed}");
    }
}
