//! 8-bit codes relative to a list's centroid, whose products take half the time of 16-bit ones.
//!
//! A code's residual from the centroid is scaled, clamped to a box, and rounded. Clamping is
//! 1-Lipschitz, and rounding changes each of `d` coordinates by at most 1/2. So the 8-bit distance
//! is at most `sqrt(d)` more than the scaled distance of the codes.
//!
//! Half the squared distance is accumulated modulo 2^16. Wrapping only lowers it, so it remains a
//! lower bound: a distant vector may pass the filter, but a near one never fails it.

use bytemuck::Zeroable;

use super::dot_i16::{Line, PANEL, Panels, TILE, compute_squared_distance};
use crate::pairwise::sample::quantile;
use crate::simd::*;

/// Vectors per panel: a line holds two bytes of each.
pub(super) const BYTE_PANEL: usize = 2 * PANEL;
/// The largest magnitude of a coordinate. A stored byte is `MAX_VALUE - x`, and two of its
/// products, `2 * 180 * 90`, must fit i16.
const MAX_VALUE: i32 = 90;
/// The norm to which a list's median residual is scaled. More would shrink the rounding error, but
/// let more distances wrap, which they do from 362: at 120, over twice as many pairs pass.
const MEDIAN_NORM: f64 = 85.0;
/// The scale is a fixed-point number below 1, whose product with a residual fits i32.
const SCALE_BITS: u32 = 15;
/// The longest rows that get 8-bit codes. With 192 columns, refining the additional pairs that pass
/// takes longer than the scan saves.
pub(super) const MAX_RESIDUAL_COLUMNS: usize = 64;
const MAX_RESIDUAL_WORDS: usize = MAX_RESIDUAL_COLUMNS / 2;
/// The filter is used if the rounding error is at most this fraction of the query's radius.
const MAX_RELATIVE_ERROR: f32 = 0.25;

/// The 8-bit codes of one inverted list.
#[derive(Clone)]
pub(super) struct ResidualCodes {
    word_count: usize,
    centroid: Vec<Line>,
    /// 8-bit units per code unit, times `2^SCALE_BITS`.
    scale: i32,
    /// For each panel, one line of `floor(|x|^2 / 2)`, followed by one line per pair of columns.
    lines: Vec<Line>,
}

/// A query that is encoded for one list.
#[derive(Clone, Copy, Zeroable)]
pub(super) struct ResidualQuery {
    /// Each word holds a pair of coordinates twice, so that it is broadcast with a plain load.
    words: [Line; MAX_RESIDUAL_WORDS / PANEL],
    /// The query's terms of the distance, shifted so that a signed comparison orders u16 values.
    bias: i16,
    /// The largest accumulated value that passes, with the same shift.
    threshold: i16,
}

impl ResidualCodes {
    /// Requires at least one code.
    pub fn new(centroid: &[i32], codes: &Panels) -> Self {
        let word_count = centroid.len();
        let mut code = pad_to_lines(centroid);
        let mut residuals =
            Self { word_count, centroid: code.clone(), scale: 0, lines: Vec::new() };
        let mut words = code.clone();
        let lines_per_panel = word_count + 1;
        let mut lines = vec![Line::zeroed(); codes.len().div_ceil(BYTE_PANEL) * lines_per_panel];
        let lanes: &mut [i16] = bytemuck::cast_slice_mut(&mut lines);
        vectorized!(simd => {
            let mut squares = Vec::with_capacity(codes.len());
            for slot in (0..codes.len()).step_by(codes.len().div_ceil(BYTE_PANEL)) {
                let code: Vec<_> = codes.vector(slot).collect();
                squares.push(f64::from(compute_squared_distance(centroid, &code)));
            }
            let scale = MEDIAN_NORM / quantile(&mut squares, 0.5).sqrt() * f64::from(1 << SCALE_BITS);
            residuals.scale = (scale as i32).min(i16::MAX.into());
            for slot in 0..codes.len() {
                let code_words: &mut [i32] = bytemuck::cast_slice_mut(&mut code);
                code_words.iter_mut().zip(codes.vector(slot)).for_each(|(out, word)| *out = word);
                let square = residuals.quantize::<_, false>(simd, &code, &mut words);
                let first = slot / BYTE_PANEL * lines_per_panel * BYTE_PANEL + slot % BYTE_PANEL;
                lanes[first] = (square >> 1) as i16;
                let words: &[i32] = bytemuck::cast_slice(&words);
                for (column, &word) in words[..word_count].iter().enumerate() {
                    lanes[first + (column + 1) * BYTE_PANEL] = word as i16;
                }
            }
        });
        Self { lines, ..residuals }
    }

    /// Packs the quantized residual `x` of `code` into `out`, and returns its terms of a squared
    /// distance. A query has the bytes `x`, and a vertex has `MAX_VALUE - x`. Their inner product
    /// therefore includes `MAX_VALUE * sum(query)`, which the query's terms cancel.
    #[inline(always)]
    fn quantize<S: Simd, const IS_QUERY: bool>(
        &self,
        simd: S,
        code: &[Line],
        out: &mut [Line],
    ) -> i32 {
        let mut terms = i32x16::splat(simd, 0);
        for ((code, centroid), out) in code.iter().zip(&self.centroid).zip(out) {
            let code = i32x16::load_array_ref(simd, &code.0);
            let centroid = i32x16::load_array_ref(simd, &centroid.0);
            let low = ((code << 16) >> 16) - ((centroid << 16) >> 16);
            let high = (code >> 16) - (centroid >> 16);
            let mut bytes = [low, high];
            for byte in &mut bytes {
                let rounded = (*byte * self.scale + (1 << (SCALE_BITS - 1))) >> SCALE_BITS;
                let x = rounded.max(-MAX_VALUE).min(MAX_VALUE);
                terms += x * if IS_QUERY { x - 2 * MAX_VALUE } else { x };
                *byte = if IS_QUERY { x & 0xff } else { i32x16::splat(simd, MAX_VALUE) - x };
            }
            let pair = bytes[0] | (bytes[1] << 8);
            out.0 = (pair | (pair << 16)).to_array();
        }
        terms.reduce_sum()
    }

    /// The bound on `|x|^2 / 2` for a `radius` in code units, or `None` if 8 bits are
    /// too coarse for that radius or 16 bits too few.
    #[inline(always)]
    pub fn convert_radius(&self, radius: f32) -> Option<u16> {
        let radius = radius * (self.scale as f32 / (1 << SCALE_BITS) as f32);
        let error_bound = (2.0 * self.word_count as f32).sqrt();
        // One unit covers the rounding of f32, and one the offset in `bias`.
        let threshold = 0.5 * (radius + error_bound).powi(2) + 2.0;
        let is_useful = error_bound <= MAX_RELATIVE_ERROR * radius && threshold < u16::MAX.into();
        is_useful.then_some(threshold as u16)
    }

    /// Encodes a `code` that is padded to whole lines, with a threshold from
    /// [`Self::convert_radius`].
    #[inline(always)]
    pub fn encode_query<S: Simd>(
        &self,
        simd: S,
        code: &[Line],
        threshold: u16,
        query: &mut ResidualQuery,
    ) {
        let terms = self.quantize::<_, true>(simd, code, &mut query.words);
        // Two halves are rounded down, so adding 1 keeps their sum nonnegative.
        query.bias = ((terms >> 1) + 1) as i16 ^ i16::MIN;
        query.threshold = threshold as i16 ^ i16::MIN;
    }

    #[inline(always)]
    pub fn panels(&self) -> std::slice::ChunksExact<'_, Line> {
        self.lines.chunks_exact(self.word_count + 1)
    }
}

/// Copies `words` into whole lines, padded with zeros.
pub(super) fn pad_to_lines(words: &[i32]) -> Vec<Line> {
    let mut lines = vec![Line::zeroed(); words.len().div_ceil(PANEL)];
    bytemuck::cast_slice_mut(&mut lines)[..words.len()].copy_from_slice(words);
    lines
}

/// Returns a mask for each two consecutive queries. Bit `2 * vector + query % 2` is set if that
/// vector of `panel` is within the query's threshold.
#[inline(always)]
pub(super) fn filter_byte_panel<S: Simd>(
    simd: S,
    queries: &[ResidualQuery; TILE],
    panel: &[Line],
) -> [u64; TILE / 2] {
    let lanes = S::i32s::LEN;
    let parts = PANEL / lanes;
    let columns = &panel[1..];
    let mut sums = [[S::i16s::splat(simd, 0); 4]; TILE];
    for row in 0..TILE {
        for part in 0..parts {
            let squares = S::i32s::from_slice(simd, &panel[0].0[part * lanes..][..lanes]);
            sums[row][part] = squares.bitcast::<S::i16s>() + queries[row].bias;
        }
    }
    // The constant bound lets the compiler unroll the loop, with no index checks.
    for column in 0..MAX_RESIDUAL_WORDS {
        let Some(line) = columns.get(column) else { break };
        for row in 0..TILE {
            let words: &[i32; MAX_RESIDUAL_WORDS] = bytemuck::cast_ref(&queries[row].words);
            let query = S::i32s::splat(simd, words[column]).bitcast();
            for part in 0..parts {
                let bytes = S::i32s::from_slice(simd, &line.0[part * lanes..][..lanes]);
                sums[row][part] += multiply_byte_pairs(simd, bytes.bitcast(), query);
            }
        }
    }
    // Each query gets one byte of a lane, because x86 has no bit mask of 16-bit lanes.
    let zero = i16x32::splat(simd, 0);
    let mut flags = [zero; TILE / 2];
    for row in 0..TILE {
        let mut values = [0; BYTE_PANEL];
        for part in 0..parts {
            sums[row][part].store_slice(&mut values[2 * part * lanes..][..2 * lanes]);
        }
        let is_beyond = i16x32::load_array(simd, values).simd_gt(queries[row].threshold);
        let byte = i16x32::splat(simd, i16::from_ne_bytes([[0xff, 0], [0, 0xff]][row % 2]));
        flags[row / 2] |= is_beyond.select(zero, byte);
    }
    let mut masks = [0; TILE / 2];
    for (mask, flags) in masks.iter_mut().zip(flags) {
        *mask = flags.bitcast::<i8x64<S>>().simd_lt(0).to_bitmask();
    }
    masks
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::neighbors::ivf::dot_i16::Vectors;

    /// Every fifth code is an outlier, so coordinates are clamped and sums wrap.
    #[test]
    fn filter_passes_every_pair_within_the_radius_and_few_others() {
        let mut random = rand_pcg::Pcg32::seed_from_u64(0);
        for (word_count, range) in [(1, 1000), (9, 3), (25, 300), (MAX_RESIDUAL_WORDS, 100)] {
            let mut codes = Vectors::zeros(71, word_count);
            let values: &mut [i16] = bytemuck::cast_slice_mut(&mut codes.words);
            for (index, code) in values.chunks_mut(2 * word_count).enumerate() {
                let range = if index % 5 == 4 { 9 * range } else { range };
                code.fill_with(|| random.random_range(-range..=range));
            }
            at_each_level(|| {
                let residuals = ResidualCodes::new(codes.get(0), &Panels::new(&codes));
                let mut tile = [ResidualQuery::zeroed(); TILE];
                let (mut passed_count, mut tested_count) = (0, 0);
                for (row, query) in codes.iter().enumerate() {
                    for (slot, code) in codes.iter().enumerate() {
                        let radius = (compute_squared_distance(query, code) as f32).sqrt();
                        let mut passes = |radius: f32| {
                            let threshold = residuals.convert_radius(radius)?;
                            let panel = residuals.panels().nth(slot / BYTE_PANEL)?;
                            let query = pad_to_lines(query);
                            let masks = vectorized!(simd => {
                                for encoded in &mut tile {
                                    residuals.encode_query(simd, &query, threshold, encoded);
                                }
                                filter_byte_panel(simd, &tile, panel)
                            });
                            Some(masks[row / 2 % 2] >> (2 * (slot % BYTE_PANEL) + row % 2) & 1 == 1)
                        };
                        assert_ne!(
                            passes(radius),
                            Some(false),
                            "{word_count} words: {row}, {slot}"
                        );
                        if let Some(passed) =
                            passes(0.7 * radius).filter(|_| row % 5 < 4 && slot % 5 < 4)
                        {
                            passed_count += usize::from(passed);
                            tested_count += 1;
                        }
                    }
                }
                assert!(5 * passed_count <= tested_count, "{passed_count} of {tested_count}");
                assert!(tested_count > 0 || range == 3);
            });
        }
    }
}
