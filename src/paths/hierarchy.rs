//! A contraction hierarchy with an uncontracted core, and PHAST sweeps over it (Delling et al.,
//! 2011).
//!
//! Every shortest path consists of upward edges, edges within the core, and downward edges. The
//! core has the first positions, and an upward edge always leads to a lower position. So the
//! downward sweep is one linear scan, and it can stop at any position.

use serde::{Deserialize, Serialize};

use super::core_search::{Core, CoreSearch, CoreStrategy};
use super::lanes::{Labels, Lane, Loaded};
use crate::adjacency::{Adjacency, Neighbor};
use crate::error::Result;
use crate::parallel::Exec;
use crate::simd::*;

/// The core size in vertices above which its labels exceed the cache.
const LARGE_CORE: usize = 50_000;

/// Sources count as scattered if their positions span more than 1 / `SCATTER_DIVISOR` of the graph.
const SCATTER_DIVISOR: usize = 32;

/// Up to this degree, relaxing a vertex's edges is cheaper than the stall-on-demand test.
pub(super) const MAX_UNSTALLED_DEGREE: usize = 16;

/// The average number of times that a sweep relaxes each core edge.
const RELAXATIONS_PER_CORE_EDGE: f64 = 6.0;

#[derive(Serialize, Deserialize)]
pub(super) struct Hierarchy {
    /// The number of positions in the core.
    pub core: usize,
    /// All edges of a core vertex; the upward edges of a contracted one, shortest first if there
    /// are more than [`MAX_UNSTALLED_DEGREE`].
    pub adjacency: Adjacency,
    /// Whether the upward search uses stall-on-demand. That saves time, but makes the rounding in
    /// one lane depend on the other lanes.
    pub stalls_on_demand: bool,
}

/// The arguments of one sweep.
pub(super) struct Sweep<'a> {
    /// Each source's edges to positions. Unused lanes repeat the last source.
    pub seeds: &'a [&'a [Neighbor]],
    /// Quantization steps per unit of length.
    pub scale: f64,
    /// The core labels of an earlier sweep from the same seeds, or empty.
    pub core_labels: &'a [Labels],
    /// Only the distances to the first `target_count` positions are computed.
    pub target_count: usize,
}

/// The scratch buffers of one thread's upward and core searches.
#[derive(Default)]
pub(super) struct SearchState {
    /// A bitset of the positions that the upward search has visited. The labels of the others are
    /// stale.
    visited: Vec<u64>,
    core_search: CoreSearch,
}

impl Hierarchy {
    /// The estimated edge relaxations of one sweep: a fixed count, and a count per target.
    pub fn sweep_cost(&self) -> (f64, f64) {
        let in_core: usize = self.adjacency.iter().take(self.core).map(<[Neighbor]>::len).sum();
        let outside = self.adjacency.entries().len() - in_core;
        (
            RELAXATIONS_PER_CORE_EDGE * in_core as f64,
            outside as f64 / self.adjacency.len().max(1) as f64,
        )
    }

    pub fn sweep<L: Lane>(
        &self,
        sweep: &Sweep<'_>,
        distances: &mut [Labels],
        state: &mut SearchState,
        exec: &Exec,
    ) -> Result<()> {
        let Sweep { seeds, scale, core_labels, target_count } = *sweep;
        let visited = &mut state.visited;
        visited.clear();
        visited.resize(self.adjacency.len().div_ceil(64), 0);
        for lane in 0..L::COUNT {
            for seed in seeds[lane.min(seeds.len() - 1)] {
                let position = seed.index as usize;
                distances[position] = *get_labels::<L>(distances, visited, position);
                set_bit(visited, position);
                let distance = &mut distances[position].lanes_mut::<L>()[lane];
                let length = L::from_length(seed.distance, scale);
                *distance = if length < *distance { length } else { *distance };
            }
        }
        vectorized!(simd => self.upward_search::<_, L>(simd, scale, distances, visited));
        match core_labels.len() == self.core {
            true => distances[..self.core].copy_from_slice(core_labels),
            false => self.search_core::<L>(sweep, &mut distances[..self.core], state, exec)?,
        }
        vectorized!(simd => self.downward_sweep::<_, L>(simd, scale, target_count, distances, &state.visited));
        Ok(())
    }

    /// Computes the final core labels, starting from the core vertices that the upward search
    /// visited.
    fn search_core<L: Lane>(
        &self,
        sweep: &Sweep<'_>,
        distances: &mut [Labels],
        state: &mut SearchState,
        exec: &Exec,
    ) -> Result<()> {
        let mut entries = Vec::new();
        for (position, labels) in distances.iter_mut().enumerate() {
            match test_bit(&state.visited, position) {
                true => entries.push(position as u32),
                false => *labels = L::UNREACHED,
            }
        }
        let core =
            Core { adjacency: &self.adjacency, scale: sweep.scale, entries: &entries, distances };
        state.core_search.run::<L>(
            core,
            sweep.seeds.len(),
            self.select_strategy::<L>(sweep.seeds),
            exec,
        )
    }

    fn select_strategy<L: Lane>(&self, seeds: &[&[Neighbor]]) -> CoreStrategy {
        let first_seeds =
            seeds.iter().flat_map(|seeds| seeds.first()).map(|seed| seed.index as usize);
        let span = first_seeds.clone().max().unwrap_or(0) - first_seeds.min().unwrap_or(0);
        let is_scattered = span > self.adjacency.len() / SCATTER_DIVISOR;
        // 16-bit lanes are used only for graphs whose shortest paths have few edges.
        let has_short_paths = L::COUNT == u16::COUNT;
        if is_scattered && has_short_paths {
            CoreStrategy::BellmanFord
        } else if is_scattered && self.core > LARGE_CORE {
            CoreStrategy::PerLane
        } else {
            CoreStrategy::AllLanes
        }
    }

    #[inline(always)]
    fn upward_search<S: Simd, L: Lane>(
        &self,
        simd: S,
        scale: f64,
        distances: &mut [Labels],
        visited: &mut [u64],
    ) {
        for word in (self.core / 64..visited.len()).rev() {
            let mut unseen = u64::MAX;
            while let Some(bit) = (visited[word] & unseen).checked_ilog2() {
                unseen = (1 << bit) - 1;
                let position = 64 * word + bit as usize;
                if position < self.core {
                    return;
                }
                let (current, edges) =
                    (distances[position].load::<S, L>(simd), &self.adjacency[position]);
                let may_stall = self.stalls_on_demand && edges.len() > MAX_UNSTALLED_DEGREE;
                if may_stall && is_stallable(simd, scale, current, edges, distances, visited) {
                    continue;
                }
                for edge in edges {
                    let to = edge.index as usize;
                    let target = get_labels::<L>(distances, visited, to).load(simd);
                    target
                        .relaxed(simd, current, L::from_length(edge.distance, scale))
                        .store(&mut distances[to]);
                    set_bit(visited, to);
                }
            }
        }
    }

    #[inline(always)]
    fn downward_sweep<S: Simd, L: Lane>(
        &self,
        simd: S,
        scale: f64,
        target_count: usize,
        distances: &mut [Labels],
        visited: &[u64],
    ) {
        for (position, edges) in (self.core..target_count).zip(self.adjacency.iter_from(self.core))
        {
            let mut best = get_labels::<L>(distances, visited, position).load(simd);
            for edge in edges {
                let upper = distances[edge.index as usize].load(simd);
                best = best.relaxed(simd, upper, L::from_length(edge.distance, scale));
            }
            best.store(&mut distances[position]);
        }
    }
}

#[inline(always)]
fn test_bit(bitset: &[u64], position: usize) -> bool {
    bitset[position / 64] >> (position % 64) & 1 == 1
}

#[inline(always)]
fn set_bit(bitset: &mut [u64], position: usize) {
    bitset[position / 64] |= 1 << (position % 64);
}

/// The upward search's labels at `position`: infinite if it has not been visited.
#[inline(always)]
fn get_labels<'a, L: Lane>(
    distances: &'a [Labels],
    visited: &[u64],
    position: usize,
) -> &'a Labels {
    let unreached = const { &L::UNREACHED };
    std::hint::select_unpredictable(test_bit(visited, position), &distances[position], unreached)
}

/// Stall-on-demand: whether every finite lane of `current` has a shorter path down one of `edges`.
/// No shortest path then continues upward from this vertex, as for most visited vertices.
#[inline(always)]
fn is_stallable<S: Simd, L: Lane>(
    simd: S,
    scale: f64,
    current: Loaded<S, L>,
    edges: &[Neighbor],
    distances: &[Labels],
    visited: &[u64],
) -> bool {
    let infinite = Loaded::splat(simd, L::INFINITE);
    let (finite_lanes, mut best) = (current.differs(simd, infinite), infinite);
    for edges in edges.chunks(8) {
        for edge in edges {
            let upper = get_labels::<L>(distances, visited, edge.index as usize).load(simd);
            best = best.relaxed(simd, upper, L::from_length(edge.distance, scale));
        }
        if best.below(simd, current) & finite_lanes == finite_lanes {
            return true;
        }
    }
    false
}
