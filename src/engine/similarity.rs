//! The similarity of two strings, as Python's `difflib` computes it.

use std::collections::HashMap;
use std::ops::Range;

/// The minimum score at which text counts as present.
pub const SIMILARITY_THRESHOLD: f64 = 0.8;

/// A common substring of two strings, `a` and `b`.
#[derive(Debug, Clone, Copy)]
pub struct MatchingBlock {
    pub a_start: usize,
    pub b_start: usize,
    pub size: usize,
}

/// Returns twice the number of matched characters, divided by the sum of the lengths of `a` and `b`.
pub fn compute_ratio(a: &[char], b: &[char]) -> f64 {
    let matched_count: usize = list_matching_blocks(a, b, true).iter().map(|block| block.size).sum();
    2.0 * matched_count as f64 / (a.len() + b.len()).max(1) as f64
}

/// Returns the longest common block, and recursively those before and after it, in no particular order.
pub fn list_matching_blocks(a: &[char], b: &[char], autojunk: bool) -> Vec<MatchingBlock> {
    let positions = CharPositions::new(b, autojunk);
    let mut blocks = Vec::new();
    let mut pending = vec![(0..a.len(), 0..b.len())];
    while let Some((a_range, b_range)) = pending.pop() {
        let block = positions.find_longest_block(a, a_range.clone(), b_range.clone());
        if block.size > 0 {
            blocks.push(block);
            pending.push((a_range.start..block.a_start, b_range.start..block.b_start));
            pending.push((block.a_start + block.size..a_range.end, block.b_start + block.size..b_range.end));
        }
    }
    blocks
}

/// Returns the upper bound of [`compute_ratio`] for strings of these lengths.
pub fn compute_max_ratio(a_length: usize, b_length: usize) -> f64 {
    2.0 * a_length.min(b_length) as f64 / (a_length + b_length).max(1) as f64
}

pub fn find_longest_common_block(a: &[char], b: &[char]) -> MatchingBlock {
    CharPositions::new(b, false).find_longest_block(a, 0..a.len(), 0..b.len())
}

/// The indexes of each character in `b`.
struct CharPositions<'b> {
    b: &'b [char],
    sorted: Vec<(char, usize)>,
}

impl<'b> CharPositions<'b> {
    /// With `autojunk`, a character that makes up over 1% of a string of 200 or more characters starts no match.
    fn new(b: &'b [char], autojunk: bool) -> Self {
        let mut sorted: Vec<_> = b.iter().copied().zip(0..).collect();
        sorted.sort_unstable();
        if autojunk && b.len() >= 200 {
            let counts: HashMap<_, _> = sorted.chunk_by(|x, y| x.0 == y.0).map(|run| (run[0].0, run.len())).collect();
            sorted.retain(|(c, _)| counts[c] <= b.len() / 100 + 1);
        }
        Self { b, sorted }
    }

    fn get_positions_in_range(&self, c: char, range: &Range<usize>) -> &[(char, usize)] {
        let find_bound = |index| self.sorted.partition_point(|entry| *entry < (c, index));
        &self.sorted[find_bound(range.start)..find_bound(range.end)]
    }

    /// Finds the longest common block. Of equally long blocks, it returns the first in `a`, and then in `b`.
    fn find_longest_block(&self, a: &[char], a_range: Range<usize>, b_range: Range<usize>) -> MatchingBlock {
        let mut best = MatchingBlock { a_start: a_range.start, b_start: b_range.start, size: 0 };
        // For each index in `b_range`, the latest match that ends just before it: its end in `a`, and its length.
        let mut runs = vec![(usize::MAX, 0); b_range.len() + 1];
        for i in a_range.clone() {
            for &(_, j) in self.get_positions_in_range(a[i], &b_range).iter().rev() {
                let (end, length) = runs[j - b_range.start];
                let size = if end == i { length + 1 } else { 1 };
                runs[j - b_range.start + 1] = (i + 1, size);
                if size > best.size || size == best.size && i + 1 - size == best.a_start {
                    best = MatchingBlock { a_start: i + 1 - size, b_start: j + 1 - size, size };
                }
            }
        }
        let is_equal = |(x, y): &(&char, &char)| x == y;
        let prefix_length = a[a_range.start..best.a_start]
            .iter()
            .rev()
            .zip(self.b[b_range.start..best.b_start].iter().rev())
            .take_while(is_equal)
            .count();
        let suffix_length = a[best.a_start + best.size..a_range.end]
            .iter()
            .zip(&self.b[best.b_start + best.size..b_range.end])
            .take_while(is_equal)
            .count();
        MatchingBlock {
            a_start: best.a_start - prefix_length,
            b_start: best.b_start - prefix_length,
            size: best.size + prefix_length + suffix_length,
        }
    }
}
