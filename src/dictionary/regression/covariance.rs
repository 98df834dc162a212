//! A symmetric matrix, stored as its diagonal and its strict lower triangle, so rounding cannot
//! make it asymmetric. Each operation takes O(m²) time for m rows.

// Indices, unlike iterators, unroll reliably.
#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use ndarray::Array2;

use crate::simd::lanes::*;
use crate::simd::*;

/// Rows rotated together. Each row's rotations form a dependency chain, so interleaving hides the
/// latency.
const INTERLEAVED_ROWS: usize = 4;

/// `PREFIX_MASKS[n]` is 1 in the first n lanes, and 0 in the others.
const PREFIX_MASKS: [Lanes; LANES] = {
    let mut masks = [Lanes::ZERO; LANES];
    let mut index = 0;
    while index < LANES * LANES {
        masks[index / LANES].0[index % LANES] = (index % LANES < index / LANES) as u8 as f64;
        index += 1;
    }
    masks
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Covariance {
    pub diagonal: Vec<f64>,
    /// Row r has r entries, and then zeros to fill its last vector.
    rows: Vec<Vec<Lanes>>,
}

/// A Givens rotation, which maps (carried, next) to (output, carried).
#[derive(Clone, Copy)]
pub(super) struct Rotation {
    cos: f64,
    sin: f64,
}

impl Rotation {
    /// The rotations that move all of `direction` into its last coordinate. Its first entry must be
    /// positive.
    pub fn eliminating(direction: &[f64]) -> Vec<Self> {
        let mut square = 1.0;
        let mut norm = 1.0;
        let eliminate = |entry: &f64| {
            let entry = entry / direction[0];
            let before = norm;
            square += entry * entry;
            norm = f64::sqrt(square);
            Self { cos: before / norm, sin: entry / norm }
        };
        direction[1..].iter().map(eliminate).collect()
    }

    /// Rotates `carried` in place, and returns the output.
    #[inline(always)]
    pub fn apply(self, carried: &mut f64, next: f64) -> f64 {
        let output = self.cos * next - self.sin * *carried;
        *carried = self.cos * *carried + self.sin * next;
        output
    }
}

impl Covariance {
    pub fn len(&self) -> usize {
        self.diagonal.len()
    }

    /// The entries of `row`, up to and including the diagonal.
    pub fn row(&self, row: usize) -> impl Iterator<Item = f64> {
        flat(&self.rows[row])[..row].iter().copied().chain([self.diagonal[row]])
    }

    pub fn push(&mut self, entries: impl IntoIterator<Item = f64>, diagonal: f64) {
        let size = self.len();
        let mut row = zeros(size);
        flat_mut(&mut row)[..size].iter_mut().zip(entries).for_each(|(to, from)| *to = from);
        self.rows.push(row);
        self.diagonal.push(diagonal);
    }

    pub fn to_array(&self) -> Array2<f64> {
        Array2::from_shape_fn((self.len(), self.len()), |(i, j)| {
            if i == j { self.diagonal[i] } else { flat(&self.rows[i.max(j)])[i.min(j)] }
        })
    }

    /// Writes S v to `out`.
    pub(super) fn multiply(&self, v: &[Lanes], out: &mut [Lanes]) {
        out.fill(Lanes::ZERO);
        vectorized!(simd => {
            // In descending row order, `out[r]` is final after row r, and is not read again.
            for (r, row) in self.rows.iter().enumerate().rev() {
                let component = flat(v)[r];
                let mut sum = f64x8::splat(simd, 0.0);
                for ((entries, v), out) in row.iter().zip(v).zip(out.iter_mut()) {
                    let entries = entries.load(simd);
                    sum = entries.mul_add(v.load(simd), sum);
                    out.store(entries.mul_add(component, out.load(simd)));
                }
                let total = sum.reduce_sum() + self.diagonal[r] * component;
                let lane = r % LANES;
                let mask = UNIT_MASKS[lane].load(simd);
                out[r / LANES].store(mask.mul_add(total, out[r / LANES].load(simd)));
            }
        });
    }

    /// Replaces S by G S G - h h' / divisor, with G the diagonal matrix of `scales`.
    pub(super) fn scale_and_subtract(&mut self, scales: &[Lanes], h: &[Lanes], divisor: f64) {
        let reciprocal = 1.0 / divisor;
        vectorized!(simd => {
            for (r, row) in self.rows.iter_mut().enumerate() {
                let scale = flat(scales)[r];
                let gain = -flat(h)[r] * reciprocal;
                let full_vectors = r / LANES;
                for ((entries, scales), h) in row[..full_vectors].iter_mut().zip(scales).zip(h) {
                    let scaled = entries.load(simd) * (scales.load(simd) * scale);
                    entries.store(h.load(simd).mul_add(gain, scaled));
                }
                if let Some(entries) = row.get_mut(full_vectors) {
                    let scaled = entries.load(simd) * (scales[full_vectors].load(simd) * scale);
                    let h = h[full_vectors].load(simd) * PREFIX_MASKS[r % LANES].load(simd);
                    entries.store(h.mul_add(gain, scaled));
                }
                self.diagonal[r] = self.diagonal[r] * (scale * scale) + gain * flat(h)[r];
            }
        });
    }

    /// Applies `rotations` to the coordinates from `first` on, and drops the last carried
    /// coordinate.
    pub(super) fn rotate_out(&mut self, first: usize, rotations: &[Rotation]) {
        let mut carried_row = self.rows.remove(first);
        let mut carried_variance = self.diagonal.remove(first);
        carried_row.resize(vectors(self.len()), Lanes::ZERO);
        let groups = self.rows[first..].chunks_mut(INTERLEAVED_ROWS);
        vectorized!(simd => for (group_start, group) in (0..).step_by(INTERLEAVED_ROWS).zip(groups) {
            // Each row's covariance with the carried coordinate.
            let mut cross_covariance = [0.0; INTERLEAVED_ROWS];
            for (cross_covariance, row) in cross_covariance.iter_mut().zip(&*group) {
                *cross_covariance = flat(row)[first];
            }
            let mut common = 0;
            if let Some(rows) = group.first_chunk_mut::<INTERLEAVED_ROWS>() {
                rotate_columns(rows, &mut cross_covariance, first, rotations, 0..group_start);
                common = group_start;
            }
            for (offset, row) in group.iter_mut().enumerate() {
                let step = group_start + offset;
                let index = first + step;
                let mut cross_covariance = [cross_covariance[offset]];
                rotate_columns(std::array::from_mut(row), &mut cross_covariance, first, rotations, common..step);
                flat_mut(row)[index] = 0.0;
                row.truncate(vectors(index));

                let Rotation { cos, sin } = rotations[step];
                for (entries, carried) in row.iter_mut().zip(&mut carried_row) {
                    let next = entries.load(simd);
                    let old = carried.load(simd);
                    entries.store(next.mul_add(cos, old * -sin));
                    carried.store(old.mul_add(cos, next * sin));
                }
                let variance = self.diagonal[index];
                let mixed = 2.0 * cos * sin * cross_covariance[0];
                let difference = variance - carried_variance;
                flat_mut(&mut carried_row)[index] =
                    cos * sin * difference + (cos * cos - sin * sin) * cross_covariance[0];
                self.diagonal[index] = cos * cos * variance - mixed + sin * sin * carried_variance;
                carried_variance = cos * cos * carried_variance + mixed + sin * sin * variance;
            }
        });
    }
}

/// `UNIT_MASKS[n]` is 1 in lane n, and 0 in the others.
const UNIT_MASKS: [Lanes; LANES] = {
    let mut masks = [Lanes::ZERO; LANES];
    let mut index = 0;
    while index < LANES {
        masks[index].0[index] = 1.0;
        index += 1;
    }
    masks
};

/// Applies `rotations[steps]` along each of `rows`. Each output is stored one column to the left.
#[inline(always)]
fn rotate_columns<const N: usize>(
    rows: &mut [Vec<Lanes>; N],
    carried: &mut [f64; N],
    first: usize,
    rotations: &[Rotation],
    steps: Range<usize>,
) {
    let start = first + steps.start;
    let rotations = &rotations[steps];
    let rows = rows.each_mut().map(|row| &mut flat_mut(row)[start..][..rotations.len() + 1]);
    for (index, rotation) in rotations.iter().enumerate() {
        for r in 0..N {
            rows[r][index] = rotation.apply(&mut carried[r], rows[r][index + 1]);
        }
    }
}
