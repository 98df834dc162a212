//! The core phase of a sweep: shortest paths among the uncontracted vertices.

use super::label_correcting::{AllLanes, LabelCorrectingSearch, OneLane};
use super::lanes::{Labels, Lane};
use crate::adjacency::Adjacency;
use crate::error::Result;
use crate::parallel::Exec;
use crate::simd::*;

/// Vertices visited by a Bellman-Ford pass between cancellation checks.
const VERTICES_PER_CHECK: usize = 1 << 16;

/// Algorithms for the core search. All give the same distances.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CoreStrategy {
    /// One label-correcting search of all lanes. Fastest if the sources are near each other, so
    /// that their updates coincide.
    AllLanes,
    /// One search per lane, whose distances then fit in the cache. For scattered sources.
    PerLane,
    /// Alternating forward and backward Bellman-Ford passes. For scattered sources and paths of few
    /// edges.
    BellmanFord,
}

/// The scratch buffers of one thread's core searches.
#[derive(Default)]
pub(super) struct CoreSearch {
    search: LabelCorrectingSearch,
    /// The core distances in lane-major order.
    lane_major: Vec<Labels>,
    /// For each vertex, whether a neighbor's labels have changed since its last visit.
    stale: Vec<bool>,
}

/// The input of a core search. The core is the first `distances.len()` vertices of `adjacency`, and
/// `entries` are those with finite labels.
pub(super) struct Core<'a> {
    pub adjacency: &'a Adjacency,
    pub scale: f64,
    pub entries: &'a [u32],
    pub distances: &'a mut [Labels],
}

impl CoreSearch {
    /// Computes the final labels of the core. Only the first `source_count` lanes are required.
    pub fn run<L: Lane>(
        &mut self,
        core: Core<'_>,
        source_count: usize,
        strategy: CoreStrategy,
        exec: &Exec,
    ) -> Result<()> {
        match strategy {
            CoreStrategy::AllLanes => {
                let lanes = AllLanes::<L>::new(core.scale);
                self.search.run(lanes, core.adjacency, core.entries, core.distances, exec)
            }
            CoreStrategy::PerLane => self.search_per_lane::<L>(core, source_count, exec),
            CoreStrategy::BellmanFord => self.run_bellman_ford::<L>(core, exec),
        }
    }

    fn search_per_lane<L: Lane>(
        &mut self,
        core: Core<'_>,
        source_count: usize,
        exec: &Exec,
    ) -> Result<()> {
        let Core { adjacency, scale, entries, distances } = core;
        let len = distances.len();
        self.lane_major.clear();
        self.lane_major.resize((len * source_count).div_ceil(L::COUNT), L::UNREACHED);
        let lane_major: &mut [L] = bytemuck::cast_slice_mut(&mut self.lane_major);
        for (lane, lane_distances) in lane_major.chunks_mut(len).take(source_count).enumerate() {
            let start = |entry: u32| distances[entry as usize].lanes::<L>()[lane];
            entries.iter().for_each(|&entry| lane_distances[entry as usize] = start(entry));
            let reached: Vec<_> =
                entries.iter().copied().filter(|&entry| start(entry) < L::INFINITE).collect();
            self.search.run(OneLane::new(scale), adjacency, &reached, lane_distances, exec)?;
        }
        for (position, labels) in distances.iter_mut().enumerate() {
            for (lane, distance) in labels.lanes_mut().iter_mut().enumerate() {
                *distance = lane_major[lane.min(source_count - 1) * len + position];
            }
        }
        Ok(())
    }

    fn run_bellman_ford<L: Lane>(&mut self, mut core: Core<'_>, exec: &Exec) -> Result<()> {
        let len = core.distances.len();
        self.stale.clear();
        self.stale.resize(len, false);
        for edge in core.entries.iter().flat_map(|&entry| &core.adjacency[entry as usize]) {
            self.stale[edge.index as usize] = true;
        }
        let mut forward = true;
        while self.stale.contains(&true) {
            for chunk in crate::parallel::ranges(len, VERTICES_PER_CHECK) {
                vectorized!(simd => for index in chunk {
                    let position = if forward { index } else { len - 1 - index };
                    if std::mem::take(&mut self.stale[position]) {
                        pull_labels::<_, L>(simd, &mut core, position, &mut self.stale);
                    }
                });
                exec.check_cancelled()?;
            }
            forward = !forward;
        }
        Ok(())
    }
}

/// Relaxes the incoming edges of `position`, and marks its neighbors as stale if any label
/// decreased.
#[inline(always)]
fn pull_labels<S: Simd, L: Lane>(
    simd: S,
    core: &mut Core<'_>,
    position: usize,
    stale: &mut [bool],
) {
    let edges = &core.adjacency[position];
    let old = core.distances[position].load::<S, L>(simd);
    let mut best = old;
    for edge in edges {
        let neighbor_labels = core.distances[edge.index as usize].load(simd);
        best = best.relaxed(simd, neighbor_labels, L::from_length(edge.distance, core.scale));
    }
    if best.differs(simd, old) != 0 {
        best.store(&mut core.distances[position]);
        edges.iter().for_each(|edge| stale[edge.index as usize] = true);
    }
}
