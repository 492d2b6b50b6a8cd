//! Points and rectangles on a screenshot, in pixels.

use serde::{Deserialize, Serialize};

pub type Point = [i64; 2];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    pub x: i64,
    pub y: i64,
    pub width: i64,
    pub height: i64,
}

/// The limit on a coordinate's magnitude. It exceeds any screen size, and sums of coordinates cannot overflow.
pub const MAX_COORDINATE: i64 = 1 << 24;

pub fn compute_distance([ax, ay]: Point, [bx, by]: Point) -> f64 {
    ((ax - bx) as f64).hypot((ay - by) as f64)
}

impl From<[i64; 4]> for Region {
    fn from([x, y, width, height]: [i64; 4]) -> Self {
        Self { x, y, width, height }
    }
}

impl Region {
    pub fn get_centre(self) -> Point {
        [self.x + self.width / 2, self.y + self.height / 2]
    }

    /// A point on an edge counts as inside.
    pub fn contains_point(self, [x, y]: Point) -> bool {
        (self.x..=self.x + self.width).contains(&x) && (self.y..=self.y + self.height).contains(&y)
    }

    pub fn with_margin(self, margin: i64) -> Self {
        [self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin].into()
    }

    pub fn with_offset(self, [dx, dy]: Point) -> Self {
        Self { x: self.x + dx, y: self.y + dy, ..self }
    }

    /// Returns the smallest region that contains both.
    pub fn compute_union(self, other: Self) -> Self {
        let (x, y) = (self.x.min(other.x), self.y.min(other.y));
        let right = (self.x + self.width).max(other.x + other.width);
        let bottom = (self.y + self.height).max(other.y + other.height);
        [x, y, right - x, bottom - y].into()
    }

    pub fn find_intersection(self, other: Self) -> Option<Self> {
        let x = self.x.max(other.x);
        let y = self.y.max(other.y);
        let right = (self.x + self.width).min(other.x + other.width);
        let bottom = (self.y + self.height).min(other.y + other.height);
        (x < right && y < bottom).then(|| [x, y, right - x, bottom - y].into())
    }
}

impl std::fmt::Display for Region {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}×{} at {},{}", self.width, self.height, self.x, self.y)
    }
}
