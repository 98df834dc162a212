//! A label-correcting shortest-path search, similar to delta-stepping, in all lanes at once or in
//! one lane.
//!
//! A vertex is active while it has dirty lanes: labels that decreased since its edges were last
//! relaxed. Each round relaxes the active vertices below a distance threshold, which batches the
//! updates of several lanes and needs no heap. The result does not depend on the relaxation order.

use std::marker::PhantomData;

use super::lanes::{Labels, Lane, Loaded};
use crate::adjacency::Adjacency;
use crate::error::Result;
use crate::parallel::Exec;
use crate::simd::*;

/// Edge relaxations between cancellation checks: some tens of milliseconds.
const RELAXATIONS_PER_CHECK: usize = 1 << 22;

/// Up to this active count, as along a chain, selecting a threshold costs more than it saves.
const MAX_UNSORTED_ACTIVE: usize = 4;

/// If more than 1 / `DENSE_DIVISOR` of the vertices are active, scanning for them after a round is
/// faster than queueing them during it.
const DENSE_DIVISOR: usize = 32;

/// The adjacency entry count above which a graph exceeds the L2 cache.
const MAX_CACHED_ENTRIES: usize = 1 << 16;

/// Adjacency entries per cache line.
const ENTRIES_PER_CACHE_LINE: usize = 5;

/// The label type of a search, and its edge relaxation. A lane mask has one bit per lane.
pub(super) trait Relaxation: Copy {
    type Lane: Lane;
    type Label: Copy;

    fn lanes(label: &Self::Label) -> &[Self::Lane];

    /// The lane index of bit `bit` of a mask.
    #[inline(always)]
    fn lane_of<S: Simd>(bit: usize) -> usize {
        bit
    }

    /// The mask of the lanes that are at most `threshold`. Bits beyond the lane count may be set.
    fn mask_at_most<S: Simd>(simd: S, label: &Self::Label, threshold: Self::Lane) -> u64;

    /// Sets `label` to `min(label, other + length)`, and returns the mask of the lanes that
    /// decreased.
    fn relax<S: Simd>(
        self,
        simd: S,
        label: &mut Self::Label,
        other: &Self::Label,
        length: f64,
    ) -> u64;
}

#[derive(Clone, Copy)]
pub(super) struct AllLanes<L>(f64, PhantomData<L>);

impl<L> AllLanes<L> {
    /// `scale` is the number of quantization steps per unit of length.
    pub fn new(scale: f64) -> Self {
        Self(scale, PhantomData)
    }
}

impl<L: Lane> Relaxation for AllLanes<L> {
    type Lane = L;
    type Label = Labels;

    #[inline(always)]
    fn lanes(label: &Labels) -> &[L] {
        label.lanes()
    }

    #[inline(always)]
    fn lane_of<S: Simd>(bit: usize) -> usize {
        Loaded::<S, L>::lane_of(bit)
    }

    #[inline(always)]
    fn mask_at_most<S: Simd>(simd: S, label: &Labels, threshold: L) -> u64 {
        !Loaded::splat(simd, threshold).below(simd, label.load(simd))
    }

    #[inline(always)]
    fn relax<S: Simd>(self, simd: S, label: &mut Labels, other: &Labels, length: f64) -> u64 {
        let old = label.load(simd);
        let new = old.relaxed(simd, other.load(simd), L::from_length(length, self.0));
        new.store(label);
        new.differs(simd, old)
    }
}

#[derive(Clone, Copy)]
pub(super) struct OneLane<L>(f64, PhantomData<L>);

impl<L> OneLane<L> {
    /// `scale` is the number of quantization steps per unit of length.
    pub fn new(scale: f64) -> Self {
        Self(scale, PhantomData)
    }
}

impl<L: Lane> Relaxation for OneLane<L> {
    type Lane = L;
    type Label = L;

    #[inline(always)]
    fn lanes(label: &L) -> &[L] {
        std::slice::from_ref(label)
    }

    #[inline(always)]
    fn mask_at_most<S: Simd>(_: S, label: &L, threshold: L) -> u64 {
        (*label <= threshold).into()
    }

    #[inline(always)]
    fn relax<S: Simd>(self, _: S, label: &mut L, other: &L, length: f64) -> u64 {
        let (old, candidate) = (*label, other.sum(L::from_length(length, self.0)));
        *label = std::hint::select_unpredictable(candidate < old, candidate, old);
        (candidate < old).into()
    }
}

#[derive(Default)]
pub(super) struct LabelCorrectingSearch {
    /// The mask of each vertex's dirty lanes. All zero between searches.
    dirty_lanes: Vec<u64>,
    /// The vertices with dirty lanes, followed by unused capacity.
    active: Vec<u32>,
    selected: Vec<u32>,
}

impl LabelCorrectingSearch {
    /// Propagates the labels of `entries`, which are distinct, over the first `distances.len()`
    /// vertices of `adjacency`.
    pub fn run<L: Relaxation>(
        &mut self,
        relaxation: L,
        adjacency: &Adjacency,
        entries: &[u32],
        distances: &mut [L::Label],
        exec: &Exec,
    ) -> Result<()> {
        let len = distances.len();
        self.dirty_lanes.resize(len, 0);
        self.active.resize(len + 1, 0);
        self.selected.resize(len + 1, 0);
        let mut count = 0;
        for &vertex in entries {
            let lanes = L::lanes(&distances[vertex as usize]).len();
            self.active[count] = vertex;
            self.dirty_lanes[vertex as usize] = u64::MAX >> (64 - lanes);
            count += 1;
        }
        while count > 0 {
            let mut relaxation_count = 0;
            vectorized!(simd => while count > 0 && relaxation_count < RELAXATIONS_PER_CHECK {
                let is_dense = count > len / DENSE_DIVISOR;
                let threshold = self.select_threshold::<_, L>(simd, count, distances);
                let (active_count, selected_count) = self.select_vertices::<_, L>(simd, count, threshold, distances);
                count = if is_dense {
                    self.relax_selected::<_, _, false>(simd, relaxation, adjacency, active_count, selected_count, distances, &mut relaxation_count);
                    self.collect_active(len)
                } else {
                    self.relax_selected::<_, _, true>(simd, relaxation, adjacency, active_count, selected_count, distances, &mut relaxation_count)
                };
            });
            if count > 0 {
                exec.check_cancelled()?;
            }
        }
        Ok(())
    }

    /// Rebuilds the active list from the dirty masks, and returns its length.
    #[inline(always)]
    fn collect_active(&mut self, len: usize) -> usize {
        let (active, mut count) = (self.active.as_mut_slice(), 0);
        for (vertex, &dirty_lanes) in self.dirty_lanes[..len].iter().enumerate() {
            active[count] = vertex as u32;
            count += usize::from(dirty_lanes != 0);
        }
        count
    }

    /// The threshold of the next round: about the 1/3 quantile of the active vertices' smallest
    /// dirty labels. A higher quantile relaxes more edges twice, and a lower one needs more rounds.
    #[inline(always)]
    fn select_threshold<S: Simd, L: Relaxation>(
        &self,
        _: S,
        count: usize,
        distances: &[L::Label],
    ) -> L::Lane {
        // The number of active vertices from which the quantile is estimated.
        const SAMPLE_SIZE: usize = 12;
        if count <= MAX_UNSORTED_ACTIVE {
            return L::Lane::INFINITE;
        }
        let mut nearest = [L::Lane::INFINITE; SAMPLE_SIZE];
        let sample_count = count.min(SAMPLE_SIZE);
        for (index, nearest) in nearest[..sample_count].iter_mut().enumerate() {
            let vertex = self.active[index * count / sample_count] as usize;
            let lanes = L::lanes(&distances[vertex]);
            for lane in bits(self.dirty_lanes[vertex]).map(L::lane_of::<S>) {
                *nearest = if lanes[lane] < *nearest { lanes[lane] } else { *nearest };
            }
        }
        let order =
            |a: &L::Lane, b: &L::Lane| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal);
        *nearest[..sample_count].select_nth_unstable_by(sample_count / 3, order).1
    }

    /// Moves the active vertices with a dirty lane within `threshold` to `selected`. Returns the
    /// deferred and the selected counts.
    #[inline(always)]
    fn select_vertices<S: Simd, L: Relaxation>(
        &mut self,
        simd: S,
        count: usize,
        threshold: L::Lane,
        distances: &[L::Label],
    ) -> (usize, usize) {
        let (active, selected) = (self.active.as_mut_slice(), self.selected.as_mut_slice());
        let (mut active_count, mut selected_count) = (0, 0);
        for index in 0..count {
            let vertex = active[index];
            let mask_at_most = L::mask_at_most(simd, &distances[vertex as usize], threshold);
            let is_selected = mask_at_most & self.dirty_lanes[vertex as usize] != 0;
            (active[active_count], selected[selected_count]) = (vertex, vertex);
            active_count += usize::from(!is_selected);
            selected_count += usize::from(is_selected);
        }
        (active_count, selected_count)
    }

    /// Relaxes the edges of the first `selected_count` selected vertices. With `ENQUEUE`, it
    /// appends newly active vertices after the first `active_count`, and returns the new active
    /// count.
    #[inline(always)]
    #[expect(clippy::too_many_arguments, reason = "the inner loop keeps them in registers")]
    fn relax_selected<S: Simd, L: Relaxation, const ENQUEUE: bool>(
        &mut self,
        simd: S,
        relaxation: L,
        adjacency: &Adjacency,
        mut active_count: usize,
        selected_count: usize,
        distances: &mut [L::Label],
        relaxation_count: &mut usize,
    ) -> usize {
        let dirty_lanes = &mut self.dirty_lanes[..distances.len()];
        let active = self.active.as_mut_slice();
        for batch in self.selected[..selected_count].chunks(16) {
            // Prefetch the lists in a branch-free loop, so that their cache misses overlap.
            if adjacency.entries().len() > MAX_CACHED_ENTRIES {
                let lists = batch.iter().map(|&vertex| &adjacency[vertex as usize]);
                let lines = lists.flat_map(|list| list.iter().step_by(ENTRIES_PER_CACHE_LINE));
                std::hint::black_box(lines.fold(0, |all, edge| all | edge.index));
            }
            for &vertex in batch {
                dirty_lanes[vertex as usize] = 0;
                let (current, edges) = (distances[vertex as usize], &adjacency[vertex as usize]);
                *relaxation_count += edges.len();
                for edge in edges {
                    let to = edge.index as usize;
                    let before = dirty_lanes[to];
                    let decreased =
                        relaxation.relax(simd, &mut distances[to], &current, edge.distance);
                    dirty_lanes[to] = before | decreased;
                    if ENQUEUE {
                        active[active_count] = edge.index;
                        active_count += usize::from((before == 0) & (decreased != 0));
                    }
                }
            }
        }
        active_count
    }
}
