//! Exact inner products of i16 vectors.
//!
//! Every vector has a norm of at most [`MAX_NORM`], so no inner product or squared distance
//! overflows i32, and results are bitwise identical on every CPU.

use bytemuck::{Pod, Zeroable};

use crate::simd::*;

/// Just under the square root of 2^29.
pub(super) const MAX_NORM: f64 = 23_170.0;

/// Vectors per panel.
pub(super) const PANEL: usize = 16;
/// Queries per register tile, limited by the accumulators that fit in AVX2's registers.
pub(super) const TILE: usize = 4;
/// The maximum number of SIMD registers per panel column, for 128-bit registers.
const MAX_PARTS: usize = 4;

/// One cache line. A word is two i16 values or one i32.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Line(pub [i32; PANEL]);

/// Vectors in row-major order.
#[derive(Clone)]
pub(super) struct Vectors {
    /// Words per vector.
    pub word_count: usize,
    pub words: Vec<i32>,
}

impl Vectors {
    pub fn zeros(len: usize, word_count: usize) -> Self {
        Self { word_count, words: vec![0; len * word_count] }
    }

    pub fn len(&self) -> usize {
        self.words.len() / self.word_count
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &[i32] {
        &self.words[index * self.word_count..][..self.word_count]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[i32]> + Clone {
        self.words.chunks_exact(self.word_count)
    }

    pub fn select(&self, indices: &[u32]) -> Self {
        let mut words = Vec::with_capacity(indices.len() * self.word_count);
        indices.iter().for_each(|&index| words.extend_from_slice(self.get(index as usize)));
        Self { word_count: self.word_count, words }
    }
}

#[inline(always)]
pub(super) fn coordinates(vector: &[i32]) -> &[i16] {
    bytemuck::cast_slice(vector)
}

#[inline(always)]
pub(super) fn dot(a: &[i32], b: &[i32]) -> i32 {
    coordinates(a).iter().zip(coordinates(b)).map(|(&a, &b)| i32::from(a) * i32::from(b)).sum()
}

#[inline(always)]
pub(super) fn compute_squared_distance(a: &[i32], b: &[i32]) -> i32 {
    dot(a, a) + dot(b, b) - 2 * dot(a, b)
}

/// The *score* of `x` for a query `q`: `q.x - floor(|x|^2 / 2)`. The nearest `x` has the highest
/// score, since `|q - x|^2` is `|q|^2 - 2 score`, plus 0 or 1.
#[inline(always)]
pub(super) fn score(query: &[i32], x: &[i32]) -> i32 {
    dot(query, x) - dot(x, x) / 2
}

/// Vectors in column-major panels of [`PANEL`]. The last panel is padded with the last vector.
#[derive(Clone)]
pub(super) struct Panels {
    word_count: usize,
    len: usize,
    /// For each panel, one line of `-floor(|x|^2 / 2)`, followed by one line per word.
    lines: Vec<Line>,
}

impl Panels {
    pub fn new(vectors: &Vectors) -> Self {
        let mut panels = Self { word_count: vectors.word_count, len: 0, lines: Vec::new() };
        panels.extend(vectors);
        panels
    }

    pub fn extend(&mut self, vectors: &Vectors) {
        let Some(last) = vectors.len().checked_sub(1) else { return };
        let lines_per_panel = self.word_count + 1;
        let start = self.len;
        self.len += vectors.len();
        let count = self.len.div_ceil(PANEL);
        self.lines.reserve_exact(count * lines_per_panel - self.lines.len());
        self.lines.resize(count * lines_per_panel, Line::zeroed());
        vectorized!(_ => for slot in start..count * PANEL {
            let vector = vectors.get((slot - start).min(last));
            let panel = &mut self.lines[slot / PANEL * lines_per_panel..][..lines_per_panel];
            panel[0].0[slot % PANEL] = -(dot(vector, vector) / 2);
            panel[1..].iter_mut().zip(vector).for_each(|(line, &word)| line.0[slot % PANEL] = word);
        });
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn iter(&self) -> std::slice::ChunksExact<'_, Line> {
        self.lines.chunks_exact(self.word_count + 1)
    }

    /// The words of one vector.
    pub fn vector(&self, index: usize) -> impl Iterator<Item = i32> {
        let columns = &self.lines[index / PANEL * (self.word_count + 1) + 1..][..self.word_count];
        columns.iter().map(move |line| line.0[index % PANEL])
    }

    /// Writes the score of each vector for `query` to `out`, including the padding.
    #[inline(always)]
    pub fn compute_scores<S: Simd>(&self, simd: S, query: &[i32], out: &mut Vec<Line>) {
        out.clear();
        for panel in self.iter() {
            out.push(Line(score_panel(simd, [query], panel)[0].to_array()));
        }
    }

    /// The indices of the `count` vectors nearest to `query`, in ascending order of index.
    pub fn find_top_k(&self, query: &[i32], count: usize) -> Vec<u32> {
        let mut lines = Vec::new();
        vectorized!(simd => self.compute_scores(simd, query, &mut lines));
        let scores: &[i32] = &bytemuck::cast_slice(&lines)[..self.len];
        let mut ranked = scores.to_vec();
        let min_score = *ranked.select_nth_unstable(self.len.saturating_sub(count)).1;
        let mut indices: Vec<_> =
            (0..self.len as u32).filter(|&index| scores[index as usize] >= min_score).collect();
        if indices.len() > count {
            indices.sort_by_key(|&index| std::cmp::Reverse(scores[index as usize]));
            indices.truncate(count);
            indices.sort_unstable();
        }
        indices
    }

    /// The index of the nearest vector for each query. Ties go to the lowest index.
    pub fn find_nearest(&self, queries: &Vectors) -> Vec<u32> {
        let mut nearest = Vec::with_capacity(queries.len() + TILE);
        vectorized!(simd => for first in (0..queries.len()).step_by(TILE) {
            nearest.extend(self.find_nearest_in_tile(simd, load_tile(queries, first)));
        });
        nearest.truncate(queries.len());
        nearest
    }

    #[inline(always)]
    fn find_nearest_in_tile<S: Simd>(&self, simd: S, queries: [&[i32]; TILE]) -> [u32; TILE] {
        let mut best = [i32x16::splat(simd, i32::MIN); TILE];
        let mut indices = [i32x16::splat(simd, 0); TILE];
        let mut current = i32x16::from_fn(simd, |lane| lane as i32);
        for panel in self.iter() {
            let scores = score_panel(simd, queries, panel);
            for row in 0..TILE {
                indices[row] = scores[row].simd_gt(best[row]).select(current, indices[row]);
                best[row] = best[row].max(scores[row]);
            }
            current += PANEL as i32;
        }
        let mut nearest = [0; TILE];
        for row in 0..TILE {
            let is_best = best[row].simd_eq(best[row].reduce_max());
            let sentinel = i32x16::splat(simd, i32::MAX);
            nearest[row] = is_best.select(indices[row], sentinel).reduce_min() as u32;
        }
        nearest
    }
}

/// A value that at least `count` of `scores` reach, and not many more. It is the `count`-th highest
/// of the lane-wise maxima of a few groups of lines.
#[inline(always)]
pub(super) fn bound_kth_score<S: Simd>(
    simd: S,
    scores: &[Line],
    count: usize,
    maxima: &mut Vec<i32>,
) -> i32 {
    // With about 1.5 maxima per requested score, few of the highest scores share one.
    let group_count = count.div_ceil(PANEL * 3 / 4);
    if group_count > scores.len() {
        return i32::MIN;
    }
    maxima.clear();
    for group in scores.chunks(scores.len() / group_count) {
        let mut max = i32x16::splat(simd, i32::MIN);
        for line in group {
            max = max.max(i32x16::load_array_ref(simd, &line.0));
        }
        maxima.extend(max.to_array());
    }
    let rank = maxima.len() - count;
    *maxima.select_nth_unstable(rank).1
}

/// The [`TILE`] vectors from index `first`, padded with the last vector.
#[inline(always)]
pub(super) fn load_tile(vectors: &Vectors, first: usize) -> [&[i32]; TILE] {
    let last = vectors.len() - 1;
    let mut tile = [vectors.get(first); TILE];
    for (row, vector) in tile.iter_mut().enumerate() {
        *vector = vectors.get((first + row).min(last));
    }
    tile
}

/// The [`score`] of each vector of a panel, for each query.
#[inline(always)]
pub(super) fn score_panel<S: Simd, const ROWS: usize>(
    simd: S,
    mut queries: [&[i32]; ROWS],
    panel: &[Line],
) -> [i32x16<S>; ROWS] {
    let lanes = S::i32s::LEN;
    let parts = PANEL / lanes;
    let columns = &panel[1..];
    for query in &mut queries {
        *query = &query[..columns.len()];
    }
    let mut start = [S::i32s::splat(simd, 0); MAX_PARTS];
    for (sum, words) in start.iter_mut().zip(panel[0].0.chunks_exact(lanes)) {
        *sum = S::i32s::from_slice(simd, words);
    }
    let mut sums = [start; ROWS];
    for column in 0..columns.len() {
        for row in 0..ROWS {
            let x = S::i32s::splat(simd, queries[row][column]);
            for part in 0..parts {
                let y = S::i32s::from_slice(simd, &columns[column].0[part * lanes..][..lanes]);
                sums[row][part] = add_pair_products(simd, sums[row][part], x, y);
            }
        }
    }
    let mut scores = [i32x16::splat(simd, 0); ROWS];
    for (scores, sums) in scores.iter_mut().zip(sums) {
        let mut words = [0; PANEL];
        for (words, sum) in words.chunks_exact_mut(lanes).zip(sums) {
            sum.store_slice(words);
        }
        *scores = i32x16::load_array(simd, words);
    }
    scores
}
