//! The one loop over all pairs: tiling, threads, progress and cancellation.

use std::ops::Range;

use super::search::check_search_memory;
use super::source::TileSource;
use super::tile::Tile;
use crate::error::Result;
use crate::parallel::{Exec, ranges};

/// A consumer of tiles, which any thread may call.
pub(super) trait Reducer: Sync {
    fn reduce(&self, tile: &mut Tile) -> Result<()>;
}

/// The pairs to reduce, and their order.
#[derive(Clone, Copy)]
pub(super) struct Schedule {
    pub query_count: usize,
    pub candidate_count: usize,
    /// Whether only the strict lower triangle is computed. See [`Tile::is_symmetric`].
    pub is_symmetric: bool,
    /// The number of candidates that are visited first, backward from the last one (or from the
    /// diagonal). The others follow in ascending order.
    pub descending_count: usize,
}

/// Fills every tile from `source`, and passes it to `reducer`. Advances `exec` by the query count.
pub(super) fn reduce_tiles(
    source: &dyn TileSource,
    reducer: &dyn Reducer,
    schedule: Schedule,
    exec: &Exec,
) -> Result<()> {
    let Schedule { query_count, candidate_count, is_symmetric, descending_count } = schedule;
    let tiling = source.tiling();
    let tile_width = tiling.candidates.clamp(1, candidate_count.max(1));
    let tile_bytes = 8.0 * tiling.queries.min(query_count) as f64 * tile_width as f64;
    check_search_memory(tile_bytes, candidate_count)?;
    let max_threads = if tiling.parallel { usize::MAX } else { 1 };
    let exec = &exec.with_scratch(tile_bytes).with_threads(max_threads);

    let candidate_end =
        |queries: &Range<usize>| if is_symmetric { queries.end - 1 } else { candidate_count };
    let split_into_tasks = |queries: &Range<usize>| {
        ranges(candidate_end(queries).div_ceil(tile_width), source.tiles_per_task())
    };
    let blocks = || ranges(query_count, tiling.queries);
    let task_count: usize = blocks().map(|queries| split_into_tasks(&queries).len()).sum();
    let tasks = blocks()
        .flat_map(|queries| split_into_tasks(&queries).map(move |steps| (queries.clone(), steps)));

    // `take` gives the iterator the size hint from which the thread count is chosen.
    exec.for_each(tasks.take(task_count).enumerate(), Tile::default, |tile, (task, work)| {
        let (queries, steps) = work;
        let end = candidate_end(&queries);
        let tile_count = end.div_ceil(tile_width);
        let descending_tiles = descending_count.div_ceil(tile_width).min(tile_count);
        for step in steps {
            let number = step.checked_sub(descending_tiles).unwrap_or(tile_count - 1 - step);
            let start = number * tile_width;
            tile.candidates = start..end.min(start + tile_width);
            tile.queries = queries.start.max(if is_symmetric { start } else { 0 })..queries.end;
            tile.is_symmetric = is_symmetric;
            source.fill(tile)?;
            reducer.reduce(tile)?;
        }
        exec.advance((task + 1) * query_count / task_count - task * query_count / task_count)
    })
}
