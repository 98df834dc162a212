//! Sums over columns between query rows and members in dense panels.

use std::marker::PhantomData;
use std::ops::Range;

use crate::rows::Rows;
use crate::simd::tiles::{Block, LANES, Panel, Term, Tile, Tiled, cover, vectors};
use crate::simd::*;

/// Writes the sums of `T` between `rows` of `batch` and the members in `columns`. `gammas` is read
/// only if `WEIGHTED`.
#[inline]
pub(super) fn write_sums<T: Term, const WEIGHTED: bool>(
    gammas: &[f64],
    members: &[Panel],
    columns: Range<usize>,
    batch: &Rows<'_>,
    rows: &[usize],
    out: &mut Block,
) {
    let width = batch.width();
    let mut expanded: Vec<f64>;
    let identity: Vec<usize>;
    let (values, rows) = if batch.is_sparse() {
        expanded = vec![0.0; rows.len() * width];
        identity = (0..rows.len()).collect();
        for (target, &row) in expanded.chunks_exact_mut(width).zip(rows) {
            batch.row(row).entries().for_each(|(column, value)| target[column] = value);
        }
        (expanded.as_slice(), identity.as_slice())
    } else {
        (batch.values(), rows)
    };
    let mut work =
        SumTiles::<T, WEIGHTED> { gammas, members, values, width, rows, out, term: PhantomData };
    cover(&mut work, rows.len(), columns.start / LANES..vectors(columns.end));
}

struct SumTiles<'a, T, const WEIGHTED: bool> {
    gammas: &'a [f64],
    members: &'a [Panel],
    values: &'a [f64],
    width: usize,
    rows: &'a [usize],
    out: &'a mut Block,
    term: PhantomData<T>,
}

impl<T: Term, const WEIGHTED: bool> Tiled for SumTiles<'_, T, WEIGHTED> {
    #[inline(always)]
    fn tile<S: Simd, const R: usize, const P: usize>(&mut self, simd: S, row: usize, panel: usize) {
        let mut tile = Tile::<S, R, P>::zero(simd);
        let sample = |r: usize| &self.values[self.rows[row + r] * self.width..];
        let panels = &self.members[panel..];
        tile.accumulate_weighted::<T, WEIGHTED>(simd, panels, sample, 0..self.width, self.gammas);
        tile.store(self.out, row, panel);
    }
}
