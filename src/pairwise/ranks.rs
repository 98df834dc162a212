//! The reducer that ranks each row's targets among all the other rows.

use std::ops::Range;
use std::sync::Mutex;

use super::driver::{Reducer, Schedule, reduce_tiles};
use super::rank_counter::RankCounter;
use super::source::{Interval, RowBuffers, TileSource};
use super::tile::{Estimate, Tile, TileView};
use crate::adjacency::{Adjacency, Neighbor, arange};
use crate::error::Result;
use crate::parallel::{Exec, lock, ranges};
use crate::precomputed::invalid_distance_error;

/// The tile columns that are transposed together: one cache line of `f32`.
const TRANSPOSED_COLUMNS: usize = 16;
/// The rows whose counters one task creates.
const COUNTERS_PER_TASK: usize = 256;

/// Sets the distance of each of `targets`, whose list `i` belongs to row `i` of `source`.
pub(crate) fn compute_target_distances(
    source: &dyn TileSource,
    targets: &mut Adjacency,
    exec: &Exec,
) -> Result<()> {
    targets.update_lists(exec, |query, list| {
        let mut buffers = RowBuffers::default();
        for target in list {
            let pair = [query, target.index as usize];
            target.distance = source.distance(pair, f64::NAN, &mut buffers);
            if target.distance.is_nan() {
                return Err(invalid_distance_error(f64::NAN, pair[0], pair[1]));
            }
        }
        Ok(())
    })
}

/// Ranks each row's `targets`, which hold their distances. The queries and the candidates of
/// `source` are both all the rows, in order. Advances `exec` by one per row.
///
/// Set `overwrites_targets` if estimates are distances that may round differently in each tile. The
/// known distances then replace them, so that no target is counted as nearer than itself.
pub(crate) fn count_ranks(
    source: &dyn TileSource,
    targets: &Adjacency,
    overwrites_targets: bool,
    exec: &Exec,
) -> Result<impl Iterator<Item = RankCounter> + use<>> {
    let row_count = targets.len();
    let new_counter = |query: usize| {
        let interval_at = |distance| Interval {
            low: source.min_estimate(query, distance),
            high: source.max_estimate(query, distance),
        };
        Mutex::new(RankCounter::new(targets[query].to_vec(), interval_at))
    };
    let mut counters = Vec::with_capacity(row_count);
    let new_batch =
        |_: &mut (), batch: Range<usize>| Ok(batch.map(new_counter).collect::<Vec<_>>());
    exec.fold(
        ranges(row_count, COUNTERS_PER_TASK),
        || (),
        new_batch,
        |batch| counters.extend(batch),
    )?;

    let reducer = RankReducer { source, rows: arange(row_count), counters, overwrites_targets };
    let is_symmetric = source.tiling().symmetric;
    let schedule = Schedule {
        query_count: row_count,
        candidate_count: row_count,
        is_symmetric,
        descending_count: 0,
    };
    reduce_tiles(source, &reducer, schedule, exec)?;
    Ok(reducer.counters.into_iter().filter_map(|counter| counter.into_inner().ok()))
}

struct RankReducer<'a> {
    source: &'a dyn TileSource,
    /// `0..row_count`.
    rows: Vec<u32>,
    counters: Vec<Mutex<RankCounter>>,
    overwrites_targets: bool,
}

impl Reducer for RankReducer<'_> {
    fn reduce(&self, tile: &mut Tile) -> Result<()> {
        if tile.is_f32 {
            self.count_tile(tile.view::<f32>())
        } else {
            self.count_tile(tile.view::<f64>())
        }
    }
}

impl RankReducer<'_> {
    fn count_tile<T: Estimate>(&self, mut tile: TileView<'_, T>) -> Result<()> {
        if tile.is_symmetric {
            self.count_columns(&mut tile)?;
        }
        let Range { start, end } = tile.candidates;
        for query in tile.queries.clone() {
            let after_query = if tile.is_symmetric { 0..0 } else { start.max(query + 1)..end };
            for others in
                [start..end.min(query), after_query].into_iter().filter(|others| !others.is_empty())
            {
                let offset = tile.offset(query, others.start);
                let estimates = &mut tile.estimates[offset..][..others.len()];
                self.count_row(query, others.start, estimates, tile.buffers)?;
            }
        }
        Ok(())
    }

    /// Counts the tile's queries for each of its candidates.
    fn count_columns<T: Estimate>(&self, tile: &mut TileView<'_, T>) -> Result<()> {
        let height = tile.queries.len();
        let mut transposed = vec![T::zeroed(); TRANSPOSED_COLUMNS * height];
        for start in tile.candidates.clone().step_by(TRANSPOSED_COLUMNS) {
            for (row, query) in tile.queries.clone().enumerate() {
                // The tile's padding makes this read valid past the last candidate.
                let estimates = &tile.estimates[tile.offset(query, start)..][..TRANSPOSED_COLUMNS];
                for (column, &estimate) in estimates.iter().enumerate() {
                    transposed[column * height + row] = estimate;
                }
            }
            for (candidate, estimates) in
                (start..tile.candidates.end).zip(transposed.chunks_mut(height))
            {
                let first = tile.queries.start.max(candidate + 1);
                self.count_row(
                    candidate,
                    first,
                    &mut estimates[first - tile.queries.start..],
                    tile.buffers,
                )?;
            }
        }
        Ok(())
    }

    /// Counts the consecutive rows from `first` on for `query`.
    fn count_row<T: Estimate>(
        &self,
        query: usize,
        first: usize,
        estimates: &mut [T],
        buffers: &mut RowBuffers,
    ) -> Result<()> {
        let counter = &mut *lock(&self.counters[query]);
        for &Neighbor { index, distance } in
            counter.targets().iter().filter(|_| self.overwrites_targets)
        {
            if let Some(estimate) = estimates.get_mut((index as usize).wrapping_sub(first)) {
                *estimate = T::from_f64(distance);
            }
        }
        let mut undefined = None;
        counter.add(estimates, &self.rows[first..], &mut |offset| {
            let distance =
                self.source.distance([query, first + offset], estimates[offset].into(), buffers);
            undefined = undefined.or(distance.is_nan().then_some(first + offset));
            distance
        });
        undefined.map_or(Ok(()), |other| Err(invalid_distance_error(f64::NAN, query, other)))
    }
}
