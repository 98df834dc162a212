//! An updatable LDL' factorization of a positive definite matrix, with L unit lower triangular and
//! D diagonal.
//!
//! Every operation takes O(m²) time for m rows.

// Indices, unlike iterators, unroll reliably, which is what keeps a tile in registers.
#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use crate::simd::tiles::*;
use crate::simd::*;

/// The pivots of padding rows. Their reciprocals are zero, which masks the padding.
const PADDING_PIVOTS: Lanes = Lanes([f64::INFINITY; LANES]);

/// `AFTER[j]` is 1 in the lanes above `j`, and 0 elsewhere.
const AFTER: [Lanes; LANES] = {
    let (mut masks, mut index) = ([Lanes::ZERO; LANES], 0);
    while index < LANES * LANES {
        masks[index / LANES].0[index % LANES] = (index % LANES > index / LANES) as u8 as f64;
        index += 1;
    }
    masks
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Ldl {
    len: usize,
    /// I - L. Panel p has 8 (p + 1) columns.
    panels: Vec<Panel>,
    /// D.
    pivots: Vec<Lanes>,
    /// 1 / D.
    weights: Vec<Lanes>,
}

impl Ldl {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn pivots(&self) -> &[f64] {
        &flat(&self.pivots)[..self.len]
    }

    /// 1 / D, padded with zeros to whole vectors.
    pub fn weights(&self) -> &[f64] {
        flat(&self.weights)
    }

    /// The entries of L to the left of the diagonal.
    pub fn row(&self, row: usize) -> impl Iterator<Item = f64> {
        row_of(&self.panels, row).take(row).map(|entry| -entry)
    }

    /// Appends a row, given its entries of L and its pivot.
    pub fn push(&mut self, entries: impl IntoIterator<Item = f64>, pivot: f64) {
        let (panel, lane) = (self.len / LANES, self.len % LANES);
        if lane == 0 {
            self.panels.push(vec![Lanes::ZERO; self.len + LANES]);
            self.pivots.push(PADDING_PIVOTS);
            self.weights.push(Lanes::ZERO);
        }
        for (column, entry) in self.panels[panel][..self.len].iter_mut().zip(entries) {
            column.0[lane] = -entry;
        }
        self.pivots[panel].0[lane] = pivot;
        self.weights[panel].0[lane] = 1.0 / pivot;
        self.len += 1;
    }

    /// Replaces the first `rows` rows of the block, each v, by inv(L) v.
    pub fn solve(&self, block: &mut Block, rows: usize) {
        self.solve_columns(block, rows, 0..self.len);
    }

    /// Continues a forward substitution from `columns.start`, which is a multiple of 8.
    #[inline]
    pub fn solve_columns(&self, block: &mut Block, rows: usize, columns: Range<usize>) {
        let panels = columns.start / LANES..vectors(columns.end);
        cover(&mut Solve { panels: &self.panels, zeros: 0, block }, rows, panels);
    }

    /// Column `index` of inv(L), as a block of one row.
    pub fn solve_unit(&self, index: usize) -> Block {
        let mut block = Block::default();
        block.reshape(1, self.len);
        flat_mut(block.row_mut(0))[index] = 1.0;
        let mut work = Solve { panels: &self.panels, zeros: index, block: &mut block };
        cover(&mut work, 1, index / LANES..self.panels.len());
        block
    }

    /// Writes u' inv(D) u for each row u of `block`, over its first `columns` entries. The result
    /// is monotonic in `columns`, even after rounding.
    #[inline]
    pub fn squared_norms(&self, block: &Block, columns: usize, out: &mut [f64]) {
        let weights = &self.weights[..vectors(columns)];
        vectorized!(simd => {
            for (row, norm) in out.iter_mut().enumerate() {
                let mut sum = f64x8::splat(simd, 0.0);
                for (entries, weights) in block.row(row).iter().zip(weights) {
                    let entries = entries.load(simd);
                    sum = (entries * weights.load(simd)).mul_add(entries, sum);
                }
                *norm = sum.reduce_sum();
            }
        });
    }

    /// Replaces v, whose padding is zero, by inv(L') v.
    pub fn solve_transposed(&self, v: &mut [Lanes]) {
        vectorized!(simd => {
            for tile in (0..self.panels.len()).rev() {
                let columns = tile * LANES..(tile + 1) * LANES;
                let mut sums = [f64x8::splat(simd, 0.0); LANES];
                for (panel, known) in self.panels.iter().zip(v.iter()).skip(tile + 1).rev() {
                    let (entries, known) = (&panel[columns.clone()], known.load(simd));
                    for j in 0..LANES {
                        sums[j] = entries[j].load(simd).mul_add(known, sums[j]);
                    }
                }
                let (diagonal_tile, mut unknown) = (&self.panels[tile][columns], v[tile].0);
                for j in 0..LANES {
                    unknown[j] += sums[j].reduce_sum();
                }
                for i in (1..LANES).rev() {
                    for j in 0..i {
                        unknown[j] += diagonal_tile[j].0[i] * unknown[i];
                    }
                }
                v[tile].0 = unknown;
            }
        });
    }

    /// Deletes row and column `index` of the matrix, by a rank-one update of the trailing factor.
    pub fn remove(&mut self, index: usize) {
        let (first, inverse_weight) = (index / LANES, self.weights()[index]);
        remove_row(&mut self.panels, self.len, index);
        for (values, padding) in [(&mut self.pivots, f64::INFINITY), (&mut self.weights, 0.0)] {
            flat_mut(values).copy_within(index + 1..self.len, index);
            flat_mut(values)[self.len - 1] = padding;
            values.truncate(self.panels.len());
        }
        self.len -= 1;
        let mut removed_column = zeros(self.len);
        for (panel, removed_column) in self.panels.iter_mut().zip(&mut removed_column).skip(first) {
            *removed_column = panel.remove(index);
            panel.push(Lanes::ZERO);
        }
        self.rotate_in(&removed_column, first, inverse_weight, &mut Rotations::default());
    }

    /// Rank-one update: adds v v' / `inverse_weight`. `v` must be zero in its padding and before
    /// the vector `first`.
    pub fn rotate_in(
        &mut self,
        v: &[Lanes],
        first: usize,
        inverse_weight: f64,
        rotations: &mut Rotations,
    ) {
        let count = self.panels.len();
        rotations.tiles.resize(count, Rotation::default());
        rotations.inverse_weight = inverse_weight;
        vectorized!(simd => {
            // A single panel is latency-bound, so process the ungrouped panels first, where they
            // have few columns.
            let grouped = first + (count - first) % 4;
            for next in first..grouped {
                self.rotate_panels::<_, 1>(simd, v, first..next, rotations);
            }
            for next in (grouped..count).step_by(4) {
                self.rotate_panels::<_, 4>(simd, v, first..next, rotations);
            }
        });
    }

    /// Applies the rotations of the tiles `found` to the next `P` panels, and computes the
    /// rotations of those panels.
    #[inline(always)]
    fn rotate_panels<S: Simd, const P: usize>(
        &mut self,
        simd: S,
        v: &[Lanes],
        found: Range<usize>,
        rotations: &mut Rotations,
    ) {
        let next = found.end;
        let mut residual = [f64x8::splat(simd, 0.0); P];
        for p in 0..P {
            residual[p] = v[next + p].load(simd);
        }
        let residual = rotations.apply(simd, &mut self.panels[next..], found, residual);
        for (tile, residual) in (next..).zip(residual) {
            let [residual] =
                rotations.apply(simd, &mut self.panels[tile..], next..tile, [residual]);
            self.rotate_diagonal_tile(simd, tile, residual, rotations);
        }
    }

    /// Finds and applies the rotations of one diagonal tile.
    #[inline(always)]
    fn rotate_diagonal_tile<S: Simd>(
        &mut self,
        simd: S,
        tile: usize,
        residual: f64x8<S>,
        rotations: &mut Rotations,
    ) {
        let diagonal_tile = &mut self.panels[tile][tile * LANES..][..LANES];
        let mut residuals = [residual; LANES];
        for j in 1..LANES {
            residuals[j] =
                diagonal_tile[j - 1].load(simd).mul_add(residuals[j - 1][j - 1], residuals[j - 1]);
        }
        let solved = residuals[LANES - 1];
        let scaled = solved * self.weights[tile].load(simd);
        let (growth, mut after) = ((solved * scaled).to_array(), Lanes::ZERO);
        let start = f64x8::splat(simd, rotations.inverse_weight);
        for j in 0..LANES {
            rotations.inverse_weight += growth[j];
            after.0[j] = rotations.inverse_weight;
        }
        let after = after.load(simd);
        let before = start.slide::<7>(after);
        let pivots = (solved / before).mul_add(solved, self.pivots[tile].load(simd));
        self.pivots[tile].store(pivots);
        self.weights[tile].store(f64x8::splat(simd, 1.0) / pivots);
        let rotation = &mut rotations.tiles[tile];
        rotation.solved.store(solved);
        rotation.column_scale.store(before / after);
        rotation.residual_scale.store(-scaled / after);
        rotation.is_stable = rotations.inverse_weight <= 2.0 * start[0];
        for j in 0..LANES - 1 {
            let scaled_residual = residuals[j] * AFTER[j].load(simd) * rotation.residual_scale.0[j];
            let column =
                diagonal_tile[j].load(simd).mul_add(rotation.column_scale.0[j], scaled_residual);
            diagonal_tile[j].store(column);
        }
    }
}

/// The square-root-free Givens rotations (Gentleman, 1973) of one rank-one update.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rotations {
    tiles: Vec<Rotation>,
    /// The reciprocal of the weight of the update vector's residual.
    pub inverse_weight: f64,
}

/// The rotations of eight columns: the update vector's entry in each, and the coefficients of the
/// old column and of the residual in the new column.
#[derive(Clone, Copy, Debug, Default)]
struct Rotation {
    solved: Lanes,
    column_scale: Lanes,
    residual_scale: Lanes,
    /// Whether every `column_scale` is at least 1/2, so that the cheaper additive update is
    /// numerically stable.
    is_stable: bool,
}

impl Rotations {
    /// Applies the rotations to eight more rows of I - L, and returns the residual of the update
    /// vector's `entries` in those rows.
    pub fn extend_to(&self, panel: &mut Panel, entries: Lanes) -> Lanes {
        let (panels, tiles) = (std::slice::from_mut(panel), 0..self.tiles.len());
        vectorized!(simd => Lanes(self.apply(simd, panels, tiles, [entries.load(simd)])[0].to_array()))
    }

    /// The new row of L for a row of zeros, where the update vector has the value `entry`.
    pub fn new_row(&self, entry: f64) -> impl Iterator<Item = f64> {
        self.tiles
            .iter()
            .flat_map(|tile| tile.residual_scale.0)
            .map(move |residual_scale| -residual_scale * entry)
    }

    #[inline(always)]
    fn apply<S: Simd, const P: usize>(
        &self,
        simd: S,
        panels: &mut [Panel],
        tiles: Range<usize>,
        mut residual: [f64x8<S>; P],
    ) -> [f64x8<S>; P] {
        let panels: &mut [Panel; P] = panels.first_chunk_mut().expect("P panels");
        let panels = panels.each_mut().map(|panel| panel.as_chunks_mut::<LANES>().0);
        for tile in tiles {
            let Rotation { solved, column_scale, residual_scale, is_stable } = &self.tiles[tile];
            if *is_stable {
                for j in 0..LANES {
                    for p in 0..P {
                        let column = &mut panels[p][tile][j];
                        let old = column.load(simd);
                        residual[p] = old.mul_add(solved.0[j], residual[p]);
                        column.store(residual[p].mul_add(residual_scale.0[j], old));
                    }
                }
                continue;
            }
            for p in 0..P {
                let columns = &mut panels[p][tile];
                for j in 0..LANES {
                    let old = columns[j].load(simd);
                    columns[j]
                        .store(old.mul_add(column_scale.0[j], residual[p] * residual_scale.0[j]));
                    residual[p] = old.mul_add(solved.0[j], residual[p]);
                }
            }
        }
        residual
    }
}

/// Forward substitution in one diagonal tile of I - L. The steps are serially dependent, so each
/// entry has its own register, which avoids a shuffle per step. The result is bitwise identical to
/// that of full vectors.
#[inline(always)]
fn solve_diagonal_tile<S: Simd>(simd: S, columns: &[Lanes], mut v: f64x8<S>) -> f64x8<S> {
    let (entries, mut sums) = (v.to_array(), [simd.splat_f64x2(0.0); LANES]);
    for j in 0..LANES {
        sums[j] = simd.splat_f64x2(entries[j]);
    }
    for j in 0..LANES - 1 {
        // `v` is updated alongside, since reloading it from scalar stores would stall store
        // forwarding.
        v = columns[j].load(simd).mul_add(sums[j][0], v);
        for i in j + 1..LANES - 1 {
            sums[i] = sums[j].mul_add(columns[j].0[i], sums[i]);
        }
    }
    v
}

/// Forward substitution.
struct Solve<'a> {
    panels: &'a [Panel],
    /// The number of leading entries known to be zero.
    zeros: usize,
    block: &'a mut Block,
}

impl Tiled for Solve<'_> {
    #[inline(always)]
    fn tile<S: Simd, const R: usize, const P: usize>(&mut self, simd: S, row: usize, panel: usize) {
        let (panels, start) = (&self.panels[panel..], panel * LANES);
        let mut tile = Tile::<S, R, P>::load(simd, self.block, row, panel);
        let solved = |r: usize| flat(self.block.row(row + r));
        tile.accumulate::<Product>(simd, panels, solved, self.zeros.min(start)..start);
        tile.store(self.block, row, panel);
        for p in 0..P {
            let diagonal_tile = start + p * LANES;
            let mut tile = Tile::<S, R, 1>::load(simd, self.block, row, panel + p);
            let solved = |r: usize| flat(self.block.row(row + r));
            tile.accumulate::<Product>(simd, &panels[p..], solved, start..diagonal_tile);
            let columns = &panels[p][diagonal_tile..diagonal_tile + LANES];
            if R == 1 {
                self.block.row_mut(row)[panel + p].store(solve_diagonal_tile(
                    simd,
                    columns,
                    tile.0[0][0],
                ));
                continue;
            }
            macro_rules! eliminate {
                ($($lane:literal)*) => {$(
                    let column = columns[$lane].load(simd);
                    for r in 0..R {
                        let sums = tile.0[r][0];
                        tile.0[r][0] = column.mul_add(sums[$lane], sums);
                    }
                )*};
            }
            eliminate!(0 1 2 3 4 5 6);
            tile.store(self.block, row, panel + p);
        }
    }
}
