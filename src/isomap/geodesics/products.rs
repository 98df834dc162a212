//! Products of squared distances with a thin matrix: the inner loop of every pass.

use std::marker::PhantomData;

use bytemuck::Pod;
use fearless_simd::{f32x4, f32x8, f64x4};
use ndarray::{Array2, ArrayView2, s};

use crate::paths::{Block, GROUP_SIZE, Precision, Real};
use crate::simd::lanes::{LANES, Lanes, zeros};
use crate::simd::*;

/// The number of targets whose squared distances are computed at a time. They fit in the L1 cache.
pub(super) const TILE: usize = 64;

/// The largest column count that is padded to `NARROW_LANES` instead of [`LANES`].
const NARROW_LANES: usize = 4;

/// The float type in which a product multiplies. Sums are always accumulated in `f64`.
pub(crate) trait Factor: Real + Sync {
    type Narrow: Columns<Self>;
    type Wide: Columns<Self>;
}

impl Factor for f64 {
    type Narrow = [f64; NARROW_LANES];
    type Wide = [f64; LANES];
}

impl Factor for f32 {
    type Narrow = [f32; NARROW_LANES];
    type Wide = [f32; LANES];
}

/// Adjacent columns of one row, as many as one SIMD vector holds.
pub(crate) trait Columns<T>: Pod {
    type Vector<S: Simd>: Copy;
    /// The same columns of a row of sums.
    type Sums: Pod;

    fn load<S: Simd>(&self, simd: S) -> Self::Vector<S>;

    /// `columns * factor + sum`.
    fn multiply_add<S: Simd>(
        columns: Self::Vector<S>,
        factor: T,
        sum: Self::Vector<S>,
    ) -> Self::Vector<S>;

    fn add_to<S: Simd>(simd: S, vector: Self::Vector<S>, sums: &mut Self::Sums);
}

macro_rules! columns {
    ($float:ty, $lanes:expr, $vector:ident, $sums:ident) => {
        impl Columns<$float> for [$float; $lanes] {
            type Vector<S: Simd> = $vector<S>;
            type Sums = [f64; $lanes];

            #[inline(always)]
            fn load<S: Simd>(&self, simd: S) -> $vector<S> {
                $vector::load_array_ref(simd, self)
            }

            #[inline(always)]
            fn multiply_add<S: Simd>(
                columns: $vector<S>,
                factor: $float,
                sum: $vector<S>,
            ) -> $vector<S> {
                columns.mul_add(factor, sum)
            }

            #[inline(always)]
            fn add_to<S: Simd>(simd: S, vector: $vector<S>, sums: &mut Self::Sums) {
                let (mut values, mut widened) = ([0.0; $lanes], [0.0; $lanes]);
                vector.store_array(&mut values);
                for column in 0..$lanes {
                    widened[column] = f64::from(values[column]);
                }
                let widened = $sums::load_array_ref(simd, &widened);
                ($sums::load_array_ref(simd, sums) + widened).store_array(sums);
            }
        }
    };
}

columns!(f64, LANES, f64x8, f64x8);
columns!(f32, LANES, f32x8, f64x8);
columns!(f64, NARROW_LANES, f64x4, f64x4);
columns!(f32, NARROW_LANES, f32x4, f64x4);

/// Squared distances from a group of sources, for each of some targets.
#[repr(align(64))]
pub(super) struct Tile<T>(pub [[T; GROUP_SIZE]; TILE]);

impl<T: Real> Tile<T> {
    pub fn new() -> Self {
        Self([[T::zeroed(); GROUP_SIZE]; TILE])
    }
}

/// A row-major matrix, aligned, and padded with zeros to whole blocks of rows and vectors of
/// columns.
pub(crate) struct Padded<T = f64> {
    pub(super) column_count: usize,
    storage: Vec<Lanes>,
    factor: PhantomData<T>,
}

/// The number of values in a padded row.
fn get_stride(column_count: usize) -> usize {
    if column_count <= NARROW_LANES { NARROW_LANES } else { column_count.next_multiple_of(LANES) }
}

/// The first `row_count` rows of a product with a [`Padded`] matrix of `column_count` columns.
pub(super) fn unpad(mut product: Vec<f64>, row_count: usize, column_count: usize) -> Array2<f64> {
    let stride = get_stride(column_count);
    product.truncate(row_count * stride);
    let padded = Array2::from_shape_vec((row_count, stride), product).expect("a sum for each row");
    padded.slice_move(s![.., ..column_count])
}

impl<T: Factor> Padded<T> {
    pub fn new(matrix: ArrayView2<'_, f64>) -> Self {
        let (rows, column_count) = matrix.dim();
        let stride = get_stride(column_count);
        let values = rows.next_multiple_of(Precision::MAX_SOURCES) * stride;
        let mut storage = zeros(values * size_of::<T>() / size_of::<f64>());
        let flat: &mut [T] = bytemuck::cast_slice_mut(&mut storage);
        for (out, row) in flat.chunks_mut(stride).zip(matrix.outer_iter()) {
            out.iter_mut().zip(row).for_each(|(out, value)| *out = T::from_f64(*value));
        }
        Self { column_count, storage, factor: PhantomData }
    }

    /// The number of values in a row, including padding.
    pub(super) fn stride(&self) -> usize {
        get_stride(self.column_count)
    }

    #[inline(always)]
    fn rows(&self, first: usize, count: usize) -> &[T] {
        &bytemuck::cast_slice(&self.storage)[first * self.stride()..][..count * self.stride()]
    }

    /// With Q the squares of `block * scale`, a row for each target: adds Q' times this matrix to
    /// `sources`, and Q times the sources' rows of it to `targets`. The sources are the last
    /// targets, and `targets` stops before them.
    pub(super) fn multiply_symmetric(
        &self,
        block: Block<'_>,
        scale: f64,
        sources: &mut [f64],
        targets: &mut [f64],
    ) {
        let stride = self.stride();
        let first_source = targets.len() / stride;
        let mut squares = Tile::<T>::new();
        let mut targets = targets.chunks_mut(TILE * stride);
        vectorized!(simd => for first in (0..block.targets()).step_by(TILE) {
            let squares = &mut squares.0[..TILE.min(block.targets() - first)];
            let targets = targets.next().unwrap_or_default();
            for (group, sources) in sources.chunks_mut(GROUP_SIZE * stride).enumerate() {
                block.read(group, first, scale, squares, |_, distance| distance * distance);
                self.add_to_sources(simd, squares, first, sources);
                self.add_to_targets(simd, squares, first_source + group * GROUP_SIZE, targets);
            }
        });
    }

    /// Adds to each source of a group its squares times the targets' rows, which start at `first`.
    #[inline(always)]
    fn add_to_sources<S: Simd>(
        &self,
        simd: S,
        squares: &[[T; GROUP_SIZE]],
        first: usize,
        sums: &mut [f64],
    ) {
        let rows = self.rows(first, squares.len());
        match (self.stride() == NARROW_LANES, has_wide_registers::<S, T>()) {
            (true, _) => to_sources::<_, T, T::Narrow, 8>(simd, squares, rows, sums),
            (false, true) => to_sources::<_, T, T::Wide, 8>(simd, squares, rows, sums),
            (false, false) => to_sources::<_, T, T::Wide, 4>(simd, squares, rows, sums),
        }
    }

    /// Adds to each target its squares times the rows of a group of sources, which start at
    /// `first`. Targets are taken eight at a time, as far as both the squares and the sums go.
    #[inline(always)]
    pub(super) fn add_to_targets<S: Simd>(
        &self,
        simd: S,
        squares: &[[T; GROUP_SIZE]],
        first: usize,
        sums: &mut [f64],
    ) {
        let rows = self.rows(first, GROUP_SIZE);
        match (self.stride() == NARROW_LANES, has_wide_registers::<S, T>()) {
            (true, _) => to_targets::<_, T, T::Narrow, 8>(simd, squares, rows, sums),
            (false, true) => to_targets::<_, T, T::Wide, 8>(simd, squares, rows, sums),
            (false, false) => to_targets::<_, T, T::Wide, 4>(simd, squares, rows, sums),
        }
    }
}

impl Padded<f64> {
    /// Adds Q' times this matrix to `sources`, where each source's offset is added to its
    /// distances.
    pub(super) fn multiply_for_sources(
        &self,
        block: Block<'_>,
        offsets: &[f64],
        scale: f64,
        sources: &mut [f64],
    ) {
        let mut squares = Tile::new();
        let groups =
            sources.chunks_mut(GROUP_SIZE * self.stride()).zip(offsets.as_chunks::<GROUP_SIZE>().0);
        vectorized!(simd => for (group, (sources, offsets)) in groups.enumerate() {
            let offsets = offsets.map(|offset| offset * scale);
            for first in (0..block.targets()).step_by(TILE) {
                let squares = &mut squares.0[..TILE.min(block.targets() - first)];
                let square = |lane: usize, distance: f64| (distance + offsets[lane]).powi(2);
                block.read(group, first, scale, squares, square);
                self.add_to_sources(simd, squares, first, sources);
            }
        });
    }
}

/// Whether the register file holds eight vectors of sums, rather than four.
#[inline(always)]
fn has_wide_registers<S: Simd, T>() -> bool {
    S::f64s::LEN * size_of::<f64>() >= LANES * size_of::<T>()
}

#[inline(always)]
fn to_sources<S: Simd, T: Factor, C: Columns<T>, const ROWS: usize>(
    simd: S,
    squares: &[[T; GROUP_SIZE]],
    matrix: &[T],
    out: &mut [f64],
) {
    let matrix: &[C] = bytemuck::cast_slice(matrix);
    let out: &mut [C::Sums] = bytemuck::cast_slice_mut(out);
    let vectors = out.len() / GROUP_SIZE;
    for vector in 0..vectors {
        for (part, out) in out.chunks_exact_mut(ROWS * vectors).enumerate() {
            let mut sums = [C::zeroed().load(simd); ROWS];
            for (squares, row) in squares.iter().zip(matrix.chunks_exact(vectors)) {
                let values = row[vector].load(simd);
                let squares = &squares[part * ROWS % GROUP_SIZE..][..ROWS];
                for (sum, &square) in sums.iter_mut().zip(squares) {
                    *sum = C::multiply_add(values, square, *sum);
                }
            }
            for (row, sum) in sums.into_iter().enumerate() {
                C::add_to(simd, sum, &mut out[row * vectors + vector]);
            }
        }
    }
}

#[inline(always)]
fn to_targets<S: Simd, T: Factor, C: Columns<T>, const ROWS: usize>(
    simd: S,
    squares: &[[T; GROUP_SIZE]],
    matrix: &[T],
    out: &mut [f64],
) {
    let matrix: &[C] = bytemuck::cast_slice(matrix);
    let out: &mut [C::Sums] = bytemuck::cast_slice_mut(out);
    let vectors = matrix.len() / GROUP_SIZE;
    let squares = squares.as_chunks::<ROWS>().0;
    for (squares, out) in squares.iter().zip(out.chunks_exact_mut(ROWS * vectors)) {
        for vector in 0..vectors {
            let mut sums = [C::zeroed().load(simd); ROWS];
            for source in 0..GROUP_SIZE {
                let values = matrix[source * vectors + vector].load(simd);
                for (sum, squares) in sums.iter_mut().zip(squares) {
                    *sum = C::multiply_add(values, squares[source], *sum);
                }
            }
            for (row, sum) in sums.into_iter().enumerate() {
                C::add_to(simd, sum, &mut out[row * vectors + vector]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::eigen::random_vectors;
    use crate::paths::Labels;

    #[test]
    fn symmetric_product_matches_naive_at_each_simd_level() {
        for column_count in [3, 11] {
            compare::<f64>(column_count, 1e-11);
            compare::<f32>(column_count, 1e-3);
        }
    }

    fn compare<T: Factor>(column_count: usize, total_error: f64) {
        let (earlier, width) = (96, 32);
        let steps =
            random_vectors(earlier + width, width, 1).mapv(|value| (value * 99.0 + 50.0) as u32);
        let mut labels = vec![Labels::ZERO; steps.nrows()];
        bytemuck::cast_slice_mut(&mut labels).copy_from_slice(steps.as_slice().unwrap());
        let block = Block::new(&labels, Precision::U32(0.01));
        let squares = steps.mapv(|steps| (f64::from(steps) * 0.02).powi(2));
        let matrix = random_vectors(earlier + width, column_count, 2);
        let padded = Padded::<T>::new(matrix.view());
        at_each_level(|| {
            let mut sources = vec![0.0; width * padded.stride()];
            let mut targets = vec![0.0; earlier * padded.stride()];
            padded.multiply_symmetric(block, 2.0, &mut sources, &mut targets);
            let expected = squares.slice(s![..earlier, ..]).dot(&matrix.slice(s![earlier.., ..]));
            assert!(
                (unpad(sources, width, column_count) - squares.t().dot(&matrix)).abs().sum()
                    < total_error
            );
            assert!((unpad(targets, earlier, column_count) - expected).abs().sum() < total_error);
        });
    }
}
