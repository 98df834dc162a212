//! The reducer for k-nearest-neighbor and radius searches.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use super::candidates::CandidateList;
use super::driver::{Reducer, Schedule, reduce_tiles};
use super::search::{Filter, QueryKind, Search, TopK, check_search_memory, record_neighbors};
use super::source::{RowBuffers, TileSource};
use super::tile::{Estimate, PANEL, Tile, TileView, visit_matches};
use crate::adjacency::{Adjacency, Neighbor};
use crate::error::Result;
use crate::parallel::{Exec, lock, ranges};
use crate::simd::*;

/// The queries whose deferred candidates one task reranks.
const RERANKED_QUERIES_PER_TASK: usize = 64;
/// The exact distances computed for a bridge among candidates that tie with the best up to
/// rounding. For a distant enough query, all rows of a cluster tie.
const MAX_NEAR_TIES: usize = 4;
/// The largest relative difference of two estimates that counts as such a tie.
const MAX_TIE_TOLERANCE: f64 = 1e-9;

/// Answers `search` by brute force. Query `i` of `source` is `search.queries[i]`, and candidate `j`
/// is vertex `candidates[j]`. Advances `exec` by one per query.
///
/// A pair whose distance is undefined becomes a neighbor at distance 0, so that the caller, which
/// knows the row numbers, finds and reports it.
pub(crate) fn find_nearest(
    source: &dyn TileSource,
    search: Search<'_>,
    candidates: &[u32],
    exec: &Exec,
) -> Result<Adjacency> {
    let query_count = search.queries.len();
    let list_size = search.kind.count().min(TopK::MAX_INITIAL_CAPACITY);
    let bytes_per_query = size_of::<Mutex<QueryState>>() + 3 * size_of::<Neighbor>() * list_size;
    check_search_memory(bytes_per_query as f64 * query_count as f64, query_count)?;
    let new_state = |_| {
        let (top_k, deferred) = (TopK::new(search.kind), CandidateList::default());
        Mutex::new(QueryState { top_k, deferred })
    };
    let new_threshold = |query| Threshold {
        estimate: AtomicU64::new(source.max_estimate(query, search.max_distance(query)).to_bits()),
        kth_vertex: AtomicU32::new(u32::MAX),
    };
    let defers = matches!(search.kind, QueryKind::Nearest(_))
        && query_count > 0
        && source.error_bound(0).is_some();
    let reducer = NearestReducer {
        source,
        search,
        candidates,
        defers,
        states: (0..query_count).map(new_state).collect(),
        thresholds: (0..query_count).map(new_threshold).collect(),
        neighbor_count: AtomicUsize::new(0),
    };

    let tiling = source.tiling();
    let is_symmetric =
        tiling.symmetric && matches!(search.filter, Filter::Itself) && search.queries == candidates;
    // Sorted rows are most similar near the diagonal, so starting there tightens the thresholds
    // early. Ascending order then lets the tie rule of `Threshold` reject later candidates.
    let near_diagonal = if is_symmetric { tiling.queries + PANEL } else { 0 };
    let descending_count = if defers { usize::MAX } else { near_diagonal };
    let candidate_count = candidates.len();
    let schedule = Schedule { query_count, candidate_count, is_symmetric, descending_count };
    reduce_tiles(source, &reducer, schedule, exec)?;

    if defers {
        let batches = ranges(query_count, RERANKED_QUERIES_PER_TASK);
        exec.for_each(batches, RowBuffers::default, |buffers, batch| {
            batch.for_each(|query| {
                reducer.rerank(query, &mut lock(&reducer.states[query]), buffers)
            });
            Ok(())
        })?;
    }
    let neighbor_count = reducer.states.iter().map(|state| lock(state).top_k.neighbors.len()).sum();
    check_search_memory(Adjacency::bytes(query_count, neighbor_count), query_count)?;
    let mut lists = Adjacency::with_capacity(query_count, neighbor_count);
    for state in reducer.states {
        lock(&state).top_k.drain_into(search.kind, &mut lists);
    }
    Ok(lists)
}

struct QueryState {
    top_k: TopK,
    deferred: CandidateList,
}

/// The largest estimate that a neighbor of one query can have. Threads read it without a lock.
struct Threshold {
    /// The bits of an `f64`.
    estimate: AtomicU64,
    /// The current k-th neighbor. A later vertex whose estimate equals the threshold at best ties
    /// with it, and so is rejected. It is stored before `estimate` and loaded after it.
    kth_vertex: AtomicU32,
}

impl Threshold {
    /// The threshold for the vertices from `first_vertex` on.
    #[inline(always)]
    fn load<T: Estimate>(&self, first_vertex: u32) -> T {
        let estimate = T::from_f64(f64::from_bits(self.estimate.load(Acquire)));
        let loses_ties = first_vertex > self.kth_vertex.load(Relaxed);
        if loses_ties && estimate.into() < f64::INFINITY { estimate.next_down() } else { estimate }
    }

    /// Lowers the threshold to `estimate`. Requires the query's lock.
    fn lower(&self, estimate: f64, kth_vertex: u32) {
        if estimate <= f64::from_bits(self.estimate.load(Relaxed)) {
            self.kth_vertex.store(kth_vertex, Relaxed);
            self.estimate.store(estimate.to_bits(), Release);
        }
    }
}

struct NearestReducer<'a> {
    source: &'a dyn TileSource,
    search: Search<'a>,
    candidates: &'a [u32],
    /// Whether candidates are ranked by their estimates first, and reranked at the end.
    defers: bool,
    states: Vec<Mutex<QueryState>>,
    thresholds: Vec<Threshold>,
    /// The neighbors found by a radius search, whose lists have no size limit.
    neighbor_count: AtomicUsize,
}

impl Reducer for NearestReducer<'_> {
    fn reduce(&self, tile: &mut Tile) -> Result<()> {
        let has_whole_rows = !tile.is_symmetric && tile.candidates.len() == self.candidates.len();
        let added = match tile.is_f32 {
            true => vectorized!(simd => self.reduce_chunks(simd, tile.view::<f32>())),
            false if has_whole_rows => vectorized!(_ => self.reduce_whole_rows(tile.view())),
            false => vectorized!(simd => self.reduce_chunks(simd, tile.view::<f64>())),
        };
        if added == 0 || matches!(self.search.kind, QueryKind::Nearest(_)) {
            return Ok(());
        }
        record_neighbors(&self.neighbor_count, added, self.states.len())
    }
}

impl NearestReducer<'_> {
    /// Pushes the pairs that pass their query's threshold or, in a symmetric tile, their
    /// candidate's. Returns their number.
    #[inline(always)]
    fn reduce_chunks<S: Simd, T: Estimate>(&self, simd: S, tile: TileView<'_, T>) -> usize {
        let mut pair_count = 0;
        let mut reverse_thresholds = [T::from_f64(f64::NEG_INFINITY); PANEL];
        let query_thresholds = &self.thresholds[tile.queries.clone()];
        let first_query = self.search.queries[tile.queries.start];
        for start in tile.candidates.clone().step_by(PANEL) {
            let end = tile.candidates.end.min(start + PANEL);
            if tile.is_symmetric {
                for (out, threshold) in
                    reverse_thresholds.iter_mut().zip(&self.thresholds[start..end])
                {
                    *out = threshold.load(first_query);
                }
            }
            let first_vertex = self.candidates[start];
            for (query, threshold) in tile.queries.clone().zip(query_thresholds) {
                let estimates = &tile.estimates[tile.offset(query, start)..];
                let threshold = threshold.load(first_vertex);
                let rejected = T::mask_above(simd, estimates, threshold, &reverse_thresholds);
                if rejected as u32 == u32::MAX {
                    continue;
                }
                let end = if tile.is_symmetric { end.min(query) } else { end };
                for lane in bits(!rejected & ((1 << end.saturating_sub(start)) - 1)) {
                    self.push_pair(
                        [query, start + lane],
                        estimates[lane],
                        tile.is_symmetric,
                        tile.buffers,
                    );
                    pair_count += 1;
                }
            }
        }
        pair_count
    }

    #[inline(never)]
    fn push_pair<T: Estimate>(
        &self,
        pair: [usize; 2],
        estimate: T,
        is_symmetric: bool,
        buffers: &mut RowBuffers,
    ) {
        let [query, candidate] = pair;
        if self.search.filter.excludes(self.search.queries[query], self.candidates[candidate]) {
            return;
        }
        let mut exact_distance = None;
        for &[query, candidate] in &[pair, [candidate, query]][..1 + usize::from(is_symmetric)] {
            let vertex = self.candidates[candidate];
            if estimate > self.thresholds[query].load(vertex) {
                continue;
            }
            let estimate: f64 = estimate.into();
            if self.defers && !estimate.is_nan() {
                self.defer(query, candidate, estimate, buffers);
                continue;
            }
            let distance = *exact_distance
                .get_or_insert_with(|| self.compute_distance(pair, estimate, buffers));
            let top_k = &mut lock(&self.states[query]).top_k;
            top_k.push(vertex, distance);
            self.update_threshold(query, top_k);
        }
    }

    /// `max` maps an undefined distance to 0.
    fn compute_distance(&self, pair: [usize; 2], estimate: f64, buffers: &mut RowBuffers) -> f64 {
        self.source.distance(pair, estimate, buffers).max(0.0)
    }

    fn update_threshold(&self, query: usize, top_k: &TopK) {
        if let Some(kth) = top_k.kth() {
            self.thresholds[query].lower(self.source.max_estimate(query, kth.distance), kth.index);
        }
    }

    #[inline(always)]
    fn defer(&self, query: usize, candidate: usize, estimate: f64, buffers: &mut RowBuffers) {
        let neighbor_count = self.search.kind.count();
        let state = &mut *lock(&self.states[query]);
        if state.deferred.entries.capacity() == 0 {
            state.deferred.entries.reserve_exact(2 * TopK::MAX_INITIAL_CAPACITY);
        }
        if let Some(kth_estimate) = state.deferred.push(candidate as u32, estimate, neighbor_count)
            && let Some(error_bound) = self.source.error_bound(query)
        {
            // Pruning by the previous threshold spares a branch that would wait for the new one.
            state.deferred.prune(self.thresholds[query].load(0));
            self.thresholds[query]
                .lower(error_bound.max_competing_estimate(kth_estimate), u32::MAX);
        }
        if state.deferred.needs_rerank(neighbor_count) {
            self.rerank(query, state, buffers);
            self.update_threshold(query, &state.top_k);
        }
    }

    /// Moves the deferred candidates into the top k, by their exact distances.
    fn rerank(&self, query: usize, state: &mut QueryState, buffers: &mut RowBuffers) {
        let threshold: f64 = self.thresholds[query].load(0);
        for Neighbor { index, distance: estimate } in state.deferred.entries.drain(..) {
            if estimate <= threshold {
                let distance = self.compute_distance([query, index as usize], estimate, buffers);
                state.top_k.push(self.candidates[index as usize], distance);
            }
        }
    }

    /// Reduces a tile that holds all the candidates of its queries. Returns the neighbors found.
    #[inline(always)]
    fn reduce_whole_rows(&self, tile: TileView<'_, f64>) -> usize {
        let mut neighbor_count = 0;
        for (query, estimates) in tile.queries.zip(tile.estimates.chunks_mut(tile.stride)) {
            self.mask_excluded(self.search.queries[query], estimates);
            let top_k = &mut lock(&self.states[query]).top_k;
            self.select_from_row(query, estimates, top_k, tile.buffers);
            neighbor_count += top_k.neighbors.len();
        }
        neighbor_count
    }

    /// Raises negative and NaN estimates to 0, and then marks those of excluded vertices with NaN.
    #[inline(always)]
    fn mask_excluded(&self, query: u32, estimates: &mut [f64]) {
        estimates.iter_mut().for_each(|value| *value = if *value > 0.0 { *value } else { 0.0 });
        if let Filter::SameComponent(labels) = self.search.filter {
            for (value, &vertex) in estimates.iter_mut().zip(self.candidates) {
                let is_excluded = labels[vertex as usize] == labels[query as usize];
                *value = if is_excluded { f64::NAN } else { *value };
            }
        } else if let (Filter::Itself, Ok(index)) =
            (self.search.filter, self.candidates.binary_search(&query))
        {
            estimates[index] = f64::NAN;
        }
    }

    #[inline(always)]
    fn select_from_row(
        &self,
        query: usize,
        estimates: &mut [f64],
        top_k: &mut TopK,
        buffers: &mut RowBuffers,
    ) {
        let is_within = |threshold: f64, estimate: f64| estimate <= threshold;
        // The k smallest estimates go first. They give a threshold that few other candidates pass.
        if let QueryKind::Nearest(_) = self.search.kind {
            let mut smallest = TopK::new(self.search.kind);
            visit_matches(estimates, f64::INFINITY, is_within, |threshold, candidate, estimate| {
                smallest.push(candidate as u32, estimate);
                *threshold = smallest.kth().map_or(f64::INFINITY, |kth| kth.distance.next_down());
            });
            for Neighbor { index, distance: estimate } in smallest.neighbors {
                let distance = self.compute_distance([query, index as usize], estimate, buffers);
                top_k.push(self.candidates[index as usize], distance);
                estimates[index as usize] = f64::NAN;
            }
            self.update_threshold(query, top_k);
        }
        let is_bridge = matches!(self.search.filter, Filter::SameComponent(_));
        let tolerance = if is_bridge { self.source.tie_tolerance(query) } else { 0.0 };
        let near_tie_factor = 1.0 - tolerance.min(MAX_TIE_TOLERANCE);
        let mut near_tie_count = 0;
        let shared = &self.thresholds[query];
        visit_matches(estimates, shared.load(0), is_within, |threshold, candidate, estimate| {
            let vertex = self.candidates[candidate];
            if estimate <= shared.load(vertex) {
                near_tie_count += usize::from(estimate >= *threshold * near_tie_factor);
                top_k.push(vertex, self.compute_distance([query, candidate], estimate, buffers));
                self.update_threshold(query, top_k);
            }
            let factor = if near_tie_count < MAX_NEAR_TIES { 1.0 } else { near_tie_factor };
            *threshold = factor * shared.load::<f64>(vertex);
        });
    }
}
