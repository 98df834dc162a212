//! Packed matrix panels, and the register-tiled product shared by kernel evaluation and triangular
//! solves.
//!
//! Dictionary members lie across the SIMD lanes, and sample values are broadcast. Each sum
//! therefore has the same order for any tile shape, and a sample's result is bitwise identical
//! alone and in a block.

use std::ops::Range;

pub(crate) use super::lanes::*;
use super::*;

/// The row count of the smallest multi-row tile.
pub const SHORT_TILE_ROWS: usize = 4;

/// Eight rows of a matrix, with a vector for each column.
pub type Panel = Vec<Lanes>;

/// The entries of one row of a matrix of panels.
pub fn row_of(panels: &[Panel], row: usize) -> impl ExactSizeIterator<Item = f64> + '_ {
    panels[row / LANES].iter().map(move |column| column.0[row % LANES])
}

/// Deletes row `row` of a matrix of `len` rows, and shifts the later rows up. No panel may have
/// more columns than the next.
pub fn remove_row(panels: &mut Vec<Panel>, len: usize, row: usize) {
    vectorized!(simd => {
        let lane_indices = Lanes([0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]).load(simd);
        for index in row / LANES..panels.len() {
            let moves = lane_indices.simd_ge(row.saturating_sub(index * LANES) as f64);
            let (panel, later) = panels[index..].split_at_mut(1);
            let next = later.first().map_or(&[][..], Vec::as_slice);
            for (offset, column) in panel[0].iter_mut().enumerate() {
                let (old, below) = (column.load(simd), next.get(offset).unwrap_or(&Lanes::ZERO));
                column.store(moves.select(old.slide::<1>(below.load(simd)), old));
            }
        }
    });
    panels.truncate(vectors(len - 1));
}

/// A row of values for each of several samples, padded to whole vectors.
#[derive(Clone, Debug, Default)]
pub struct Block {
    lanes: Vec<Lanes>,
    stride: usize,
}

impl Block {
    /// Resizes the block to `rows` by `columns`. Its values are then unspecified.
    #[inline]
    pub fn reshape(&mut self, rows: usize, columns: usize) {
        self.stride = vectors(columns);
        if self.lanes.len() < rows * self.stride {
            self.lanes.resize(rows * self.stride, Lanes::ZERO);
        }
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[Lanes] {
        &self.lanes[row * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [Lanes] {
        &mut self.lanes[row * self.stride..][..self.stride]
    }

    /// The first `rows` rows, and the row stride in vectors.
    #[inline]
    pub fn rows_mut(&mut self, rows: usize) -> (&mut [Lanes], usize) {
        (&mut self.lanes[..rows * self.stride], self.stride)
    }

    /// Copies the first `columns` values of row `from` to row `to`.
    pub fn copy_row(&mut self, from: usize, to: usize, columns: usize) {
        let start = from * self.stride;
        self.lanes.copy_within(start..start + vectors(columns), to * self.stride);
    }
}

/// The per-column term of a sum over two rows, such as `a * b` or `(a - b)^2`.
pub trait Term {
    /// Whether the term is zero when either value is zero.
    const IS_ZERO_ALONE: bool = false;

    fn add<S: Simd>(sum: f64x8<S>, a: f64x8<S>, b: f64x8<S>) -> f64x8<S>;
    fn of(a: f64, b: f64) -> f64;
    /// The sparse correction for a column stored in both rows: `term(a, b) - term(a, 0) - term(0,
    /// b)`.
    #[inline(always)]
    fn shared(a: f64, b: f64) -> f64 {
        Self::of(a, b) - (Self::of(a, 0.0) + Self::of(0.0, b))
    }
}

/// The term of an inner product.
pub struct Product;

impl Term for Product {
    const IS_ZERO_ALONE: bool = true;

    #[inline(always)]
    fn add<S: Simd>(sum: f64x8<S>, a: f64x8<S>, b: f64x8<S>) -> f64x8<S> {
        a.mul_add(b, sum)
    }

    #[inline(always)]
    fn of(a: f64, b: f64) -> f64 {
        a * b
    }

    #[inline(always)]
    fn shared(a: f64, b: f64) -> f64 {
        a * b
    }
}

/// Accumulators held in registers, for `R` samples and `P` panels.
pub struct Tile<S: Simd, const R: usize, const P: usize>(pub [[f64x8<S>; P]; R]);

// Indices, unlike iterators, unroll reliably, which is what keeps a tile in registers.
#[allow(clippy::needless_range_loop)]
impl<S: Simd, const R: usize, const P: usize> Tile<S, R, P> {
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self([[f64x8::splat(simd, 0.0); P]; R])
    }

    #[inline(always)]
    pub fn load(simd: S, block: &Block, row: usize, panel: usize) -> Self {
        let mut tile = Self::zero(simd);
        for r in 0..R {
            let source = &block.row(row + r)[panel..panel + P];
            for p in 0..P {
                tile.0[r][p] = source[p].load(simd);
            }
        }
        tile
    }

    #[inline(always)]
    pub fn store(&self, block: &mut Block, row: usize, panel: usize) {
        for r in 0..R {
            let target = &mut block.row_mut(row + r)[panel..panel + P];
            for p in 0..P {
                target[p].store(self.0[r][p]);
            }
        }
    }

    /// Adds the terms of `columns`, in order, for the first `P` panels and `sample(0..R)`.
    #[inline(always)]
    pub fn accumulate<'a, T: Term>(
        &mut self,
        simd: S,
        panels: &[Panel],
        sample: impl Fn(usize) -> &'a [f64],
        columns: Range<usize>,
    ) {
        self.accumulate_weighted::<T, false>(simd, panels, sample, columns, &[]);
    }

    /// Like [`accumulate`](Self::accumulate). If `WEIGHTED`, each column's term has its weight.
    #[inline(always)]
    pub fn accumulate_weighted<'a, T: Term, const WEIGHTED: bool>(
        &mut self,
        simd: S,
        panels: &[Panel],
        sample: impl Fn(usize) -> &'a [f64],
        columns: Range<usize>,
        weights: &[f64],
    ) {
        let (start, len) = (columns.start, columns.len());
        let weights = if WEIGHTED { &weights[start..][..len] } else { weights };
        // `-0.0` is the exact additive identity, so the compiler elides the addition.
        let negative_zero = f64x8::splat(simd, -0.0);
        let mut left: [&[Lanes]; P] = [&[]; P];
        let mut right: [&[f64]; R] = [&[]; R];
        for p in 0..P {
            left[p] = &panels[p][start..][..len];
        }
        for r in 0..R {
            right[r] = &sample(r)[start..][..len];
        }
        for column in 0..len {
            let mut members = [f64x8::splat(simd, 0.0); P];
            for p in 0..P {
                members[p] = left[p][column].load(simd);
            }
            for r in 0..R {
                let value = f64x8::splat(simd, right[r][column]);
                for p in 0..P {
                    self.0[r][p] = if WEIGHTED {
                        T::add(negative_zero, members[p], value)
                            .mul_add(weights[column], self.0[r][p])
                    } else {
                        T::add(self.0[r][p], members[p], value)
                    };
                }
            }
        }
    }
}

/// A computation that proceeds one [`Tile`] at a time.
pub trait Tiled {
    fn tile<S: Simd, const R: usize, const P: usize>(&mut self, simd: S, row: usize, panel: usize);
}

/// Runs `work` over `rows` rows and the range `panels`, with the largest tiles that fit the
/// registers. Each row visits its panels in ascending order.
#[inline]
pub fn cover(work: &mut impl Tiled, rows: usize, panels: Range<usize>) {
    let grouped = rows - rows % SHORT_TILE_ROWS;
    // Separate dispatches keep the prologue of the large tiles out of a single-row call.
    if grouped > 0 {
        vectorized!(simd => cover_row_groups(simd, work, grouped, panels.clone()));
    }
    if grouped < rows {
        vectorized!(simd => cover_single_rows(simd, work, grouped..rows, panels));
    }
}

/// Requires `grouped` to be a multiple of [`SHORT_TILE_ROWS`].
#[inline(always)]
fn cover_row_groups<S: Simd>(simd: S, work: &mut impl Tiled, grouped: usize, panels: Range<usize>) {
    if const { size_of::<S::f64s>() == size_of::<Lanes>() } {
        let eights = grouped - grouped % 8;
        let remainder = run_tiles::<S, 8, 3>(simd, work, 0..eights, panels.clone());
        let remainder = run_tiles::<S, 8, 2>(simd, work, 0..eights, remainder);
        run_tiles::<S, 8, 1>(simd, work, 0..eights, remainder);
        let remainder = run_tiles::<S, 4, 2>(simd, work, eights..grouped, panels);
        run_tiles::<S, 4, 1>(simd, work, eights..grouped, remainder);
    } else {
        run_tiles::<S, 4, 1>(simd, work, 0..grouped, panels);
    }
}

#[inline(always)]
fn cover_single_rows<S: Simd>(
    simd: S,
    work: &mut impl Tiled,
    rows: Range<usize>,
    panels: Range<usize>,
) {
    let remainder = run_tiles::<S, 1, 4>(simd, work, rows.clone(), panels);
    let remainder = run_tiles::<S, 1, 2>(simd, work, rows.clone(), remainder);
    run_tiles::<S, 1, 1>(simd, work, rows, remainder);
}

/// Runs tiles of `R` rows by `P` panels, and returns the remaining panels, fewer than `P`.
#[inline(always)]
fn run_tiles<S: Simd, const R: usize, const P: usize>(
    simd: S,
    work: &mut impl Tiled,
    rows: Range<usize>,
    mut panels: Range<usize>,
) -> Range<usize> {
    while !rows.is_empty() && panels.len() >= P {
        for row in rows.clone().step_by(R) {
            work.tile::<S, R, P>(simd, row, panels.start);
        }
        panels.start += P;
    }
    panels
}

/// The sum of `T` over the columns of two rows of equal length.
#[inline(always)]
pub fn total<T: Term>(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let remainder: f64 = a_tail.iter().zip(b_tail).map(|(&a, &b)| T::of(a, b)).sum();
    if a.is_empty() {
        return remainder;
    }
    remainder
        + vectorized!(simd => {
            let (mut low, mut high) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 0.0));
            for (a, b) in a.iter().zip(b) {
                low = T::add(low, f64x8::from_slice(simd, &a[..8]), f64x8::from_slice(simd, &b[..8]));
                high = T::add(high, f64x8::from_slice(simd, &a[8..]), f64x8::from_slice(simd, &b[8..]));
            }
            (low + high).reduce_sum()
        })
}
