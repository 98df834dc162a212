//! The unweighted boolean metrics, by population counts of packed bits.
//!
//! A panel stores byte k of all its rows contiguously. A query visits only its own nonzero bytes,
//! which are few in a molecular fingerprint, and intersects each with a whole panel at once.

use fearless_simd::u8x32;

use super::microkernel::{Block, load};
use super::{EPSILON, PANEL, PackedRow, Panel, PanelKernel, round_sum_up};
use crate::metric::accumulated::{Accumulator, Boolean, ContingencyTable, Formula, Kind};
use crate::rows::{Row, Rows, with_slice};
use crate::simd::*;

/// The bytes whose population counts can be summed in a `u8` lane.
const BYTES_PER_COUNT: usize = 31;

pub(crate) struct BitsKernel {
    metric: Boolean,
    column_count: usize,
    /// Whether the metric is Hamming, which equals [`Boolean::Matching`] on rows of 0 and 1, and is
    /// at least as large on other rows.
    is_hamming: bool,
}

/// The row-major part of a panel. `Panel::length` holds each row's number of set bits.
#[derive(Clone, Default)]
pub(super) struct BitRows {
    words: Vec<u64>,
    /// Row after row, `byte_index << 8 | byte` for each nonzero byte.
    nonzero_bytes: Vec<u32>,
    /// The offset of each row in `nonzero_bytes`, and the end.
    starts: Vec<usize>,
    /// Whether the metric reads nothing of these rows but their bits.
    is_lossless: bool,
}

fn is_binary<T: Copy + Into<f64>>(values: &[T]) -> bool {
    let is_bit = |all, &value: &T| all & ((value.into() == 0.0) | (value.into() == 1.0));
    values.chunks(4096).all(|chunk| chunk.iter().fold(true, is_bit))
}

impl BitsKernel {
    /// `None` if `formula` reads more of `rows` than their bits.
    pub fn new(formula: &Formula, rows: &Rows<'_>) -> Option<Self> {
        let (metric, is_hamming) = match formula.kind {
            _ if formula.has_weights() => return None,
            Kind::Boolean(metric) => (metric, false),
            Kind::Hamming(_) if with_slice!(rows.stored(), values => is_binary(values)) => {
                (Boolean::Matching, true)
            }
            _ => return None,
        };
        Some(Self { metric, column_count: rows.width(), is_hamming })
    }

    fn words_per_row(&self) -> usize {
        self.column_count.div_ceil(64)
    }

    /// Counts below 2^24 are exact in `f32`, so a ratio of 0 or 1 is exact too. Very many pairs tie
    /// at these values. Yule's products are rounded.
    fn is_exact_at(&self, distance: f64) -> bool {
        distance == 0.0 || (distance == 1.0 && self.metric != Boolean::Yule)
    }

    #[inline(always)]
    fn fill_with<S: Simd>(&self, simd: S, block: Block<'_>) {
        // Equal rows are at distance 0, but under Russell-Rao equal bits do not imply equal rows.
        let equal_bits_estimate = if self.metric == Boolean::RussellRao { f32::NAN } else { 0.0 };
        let [zero, one, column_count, equal_bits_estimate] = [
            S::f32s::splat(simd, 0.0),
            S::f32s::splat(simd, 1.0),
            S::f32s::splat(simd, self.column_count as f32),
            S::f32s::splat(simd, equal_bits_estimate),
        ];
        for (panel_number, candidates) in block.candidates.iter().enumerate() {
            let bytes: &[[u8; PANEL]] = bytemuck::cast_slice(&candidates.columns);
            for query in 0..block.query_count {
                let (Panel { bits, length, .. }, slot) =
                    (&block.queries[query / PANEL], query % PANEL);
                let mut intersections = [0i32; PANEL];
                for entries in bits.nonzero_bytes[bits.starts[slot]..bits.starts[slot + 1]]
                    .chunks(BYTES_PER_COUNT)
                {
                    let mut counts = u8x32::splat(simd, 0);
                    for &entry in entries {
                        counts += (u8x32::load_array_ref(simd, &bytes[(entry >> 8) as usize])
                            & entry as u8)
                            .count_ones();
                    }
                    for (intersection, &count) in intersections.iter_mut().zip(counts.as_slice()) {
                        *intersection += i32::from(count);
                    }
                }
                let query_size = S::f32s::splat(simd, length.0[slot]);
                let out = &mut block.out[query * block.candidates.len() + panel_number];
                for start in (0..PANEL).step_by(S::f32s::LEN) {
                    let lanes = start..start + S::f32s::LEN;
                    let both: S::f32s =
                        S::i32s::from_slice(simd, &intersections[lanes.clone()]).to_float();
                    let only_lhs = query_size - both;
                    let only_rhs = load(simd, &candidates.length, start) - both;
                    let neither = column_count - query_size - only_rhs;
                    let (numerator, denominator) =
                        self.metric.ratio(ContingencyTable { both, only_lhs, only_rhs, neither });
                    let has_equal_bits = (only_lhs + only_rhs).simd_eq(zero);
                    let ratio = numerator / denominator.max(one);
                    has_equal_bits
                        .select(equal_bits_estimate, ratio)
                        .store_slice(&mut out.0[lanes]);
                }
            }
        }
    }
}

/// Sets the bit of each nonzero value.
#[inline(always)]
fn set_bits(row: Row<'_>, words: &mut [u64]) {
    if row.columns.is_some() {
        row.entries().for_each(|(c, value)| words[c / 64] |= u64::from(value != 0.0) << (c % 64));
        return;
    }
    for (word, values) in words.iter_mut().zip(row.values.chunks(64)) {
        let bits = values.iter().enumerate().map(|(bit, &value)| u64::from(value != 0.0) << bit);
        *word = bits.fold(0, |word, bit| word | bit);
    }
}

impl PanelKernel for BitsKernel {
    /// Per word of a row: 2 for the transposed bytes, 2 for the words and up to 8 for the byte
    /// list.
    fn column_count(&self) -> usize {
        12 * self.words_per_row()
    }

    fn pack(&self, rows: &Rows<'_>, indices: &[u32]) -> Panel {
        let mut panel = Panel::zeroed(2 * self.words_per_row());
        let words = vec![0; indices.len() * self.words_per_row()];
        let mut bits =
            BitRows { words, nonzero_bytes: Vec::new(), starts: vec![0], is_lossless: true };
        let bytes: &mut [[u8; PANEL]] = bytemuck::cast_slice_mut(&mut panel.columns);
        let mut buffer = Vec::new();
        for (slot, words) in bits.words.chunks_mut(self.words_per_row()).enumerate() {
            let row = rows.read(indices[slot] as usize, &mut buffer);
            vectorized!(_ => set_bits(row, words));
            bits.is_lossless &= !self.is_hamming || is_binary(row.values);
            for (byte_index, byte) in words.iter().flat_map(|word| word.to_le_bytes()).enumerate() {
                if byte != 0 {
                    bytes[byte_index][slot] = byte;
                    bits.nonzero_bytes.push((byte_index as u32) << 8 | u32::from(byte));
                    panel.length.0[slot] += byte.count_ones() as f32;
                }
            }
            bits.starts.push(bits.nonzero_bytes.len());
        }
        Panel { bits, ..panel }
    }

    fn fill(&self, block: Block<'_>) {
        vectorized!(simd => self.fill_with(simd, block));
    }

    fn max_estimate(&self, distance: f64) -> f64 {
        if self.is_exact_at(distance) { distance } else { round_sum_up(distance, 0) }
    }

    fn min_estimate(&self, distance: f64) -> f64 {
        if self.is_exact_at(distance) { distance } else { distance * (1.0 - 16.0 * EPSILON) }
    }

    fn distance(&self, query: PackedRow<'_>, candidate: PackedRow<'_>) -> Option<f64> {
        let word_count = self.words_per_row();
        let [lhs, rhs] = [query, candidate]
            .map(|(panel, slot)| &panel.bits.words[slot * word_count..][..word_count]);
        let both: u32 =
            vectorized!(_ => lhs.iter().zip(rhs).map(|(a, b)| (a & b).count_ones()).sum());
        let both = f64::from(both);
        let [only_lhs, only_rhs] =
            [query, candidate].map(|(panel, slot)| f64::from(panel.length.0[slot]) - both);
        let needs_values = self.metric == Boolean::RussellRao && only_lhs + only_rhs == 0.0;
        let is_exact = query.0.bits.is_lossless && candidate.0.bits.is_lossless && !needs_values;
        is_exact.then(|| self.metric.finish([both, only_lhs, only_rhs], self.column_count as f64))
    }
}
