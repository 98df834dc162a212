//! Selects and orders the inverted lists that a block of queries must probe.

use std::ops::Range;

use super::IvfIndex;
use super::dot_i16::{Line, PANEL, TILE, Vectors, dot, load_tile, score, score_panel};
use super::hyperplane_bounds::HyperplaneBounds;
use crate::adjacency::NONE;
use crate::simd::*;

/// How lists are pruned. Every rule also prunes a list whose bounding ball is beyond the threshold.
#[derive(Clone, Copy)]
pub(super) enum PruningRule<'a> {
    /// By the bounding ball only.
    Ball,
    /// By the list's supporting hyperplane that faces the query's centroid.
    Hyperplane(&'a HyperplaneBounds),
    /// By the bisector of the two centroids, with calibrated parameters. May miss neighbors.
    Approximate(PruningParams),
}

/// Bounds that hold for nearly all true neighbors. Approximate search assumes them for all.
#[derive(Clone, Copy)]
pub(super) struct PruningParams {
    /// The maximum distance to the bisector of a neighbor's list, as a fraction of the threshold.
    pub radius_fraction: f32,
    /// The maximum cosine between the PCA residuals of a query and its neighbor.
    pub residual_cosine: f32,
}

/// A list, and the queries that may have neighbors in it.
#[derive(Default)]
pub(super) struct Probe {
    pub list: usize,
    /// Each query, with a lower bound on the distance from its code to those of the list.
    list_queries: Vec<(u32, f32)>,
    /// The sum of those bounds.
    bound_sum: f32,
}

impl Probe {
    /// Moves the queries whose bound is at most `radius(query)` to `out`.
    #[inline(always)]
    pub fn take_within(&mut self, out: &mut Vec<u32>, radius: impl Fn(usize) -> f32) {
        // Branchless, because the comparison is unpredictable.
        out.resize(self.list_queries.len(), 0);
        let mut taken = 0;
        for offset in 0..self.list_queries.len() {
            let (query, bound) = self.list_queries[offset];
            out[taken] = query;
            self.list_queries[offset - taken] = (query, bound);
            taken += usize::from(bound <= radius(query as usize));
        }
        out.truncate(taken);
        self.list_queries.truncate(self.list_queries.len() - taken);
    }
}

#[derive(Default)]
pub(super) struct ProbeList {
    /// The first `len` are in use. The rest are retained for their allocations.
    probes: Vec<Probe>,
    len: usize,
    /// For each list, its index in `probes`, or [`NONE`].
    positions: Vec<u32>,
    /// The score of every centroid for the assigned list's centroid.
    assigned_scores: Vec<Line>,
    /// For each list, the factor from a score difference to a distance.
    factors: Vec<[f32; PANEL]>,
    /// `(query, centroid panel, mask of the lists to probe, their scores)`.
    hits: Vec<(usize, usize, u64, [i32; PANEL])>,
}

/// The inputs of one query to the list bounds.
#[derive(Clone, Copy, Default)]
struct Query {
    square: i32,
    assigned_score: i32,
    radius: f32,
}

impl ProbeList {
    pub fn clear(&mut self) {
        for probe in &mut self.probes[..self.len] {
            self.positions[probe.list] = NONE;
            probe.list_queries.clear();
            probe.bound_sum = 0.0;
        }
        self.len = 0;
    }

    /// Adds the lists, other than `assigned_list` and those that are `is_excluded`, that may
    /// contain a code within `radius(query)` of one of `queries`.
    #[expect(clippy::too_many_arguments)]
    pub fn add(
        &mut self,
        index: &IvfIndex,
        pruning: PruningRule<'_>,
        assigned_list: usize,
        codes: &Vectors,
        queries: Range<usize>,
        radius: impl Fn(usize) -> f32,
        is_excluded: impl Fn(usize) -> bool,
    ) {
        self.positions.resize(index.lists.len(), NONE);
        vectorized!(simd => {
            self.compute_factors(simd, index, pruning, assigned_list);
            // Every comparison with NaN is false, so these lists are never added.
            let factors = self.factors.as_flattened_mut();
            factors[index.lists.len()..].fill(f32::NAN);
            factors[assigned_list] = f32::NAN;
            (0..index.lists.len()).filter(|&list| is_excluded(list)).for_each(|list| factors[list] = f32::NAN);
            for first in queries.clone().step_by(TILE) {
                let count = TILE.min(queries.end - first);
                let mut tiled = [Query::default(); TILE];
                for (offset, query) in (first..first + count).zip(&mut tiled) {
                    let code = codes.get(offset);
                    query.square = dot(code, code);
                    query.assigned_score = score(code, index.centroids.get(assigned_list));
                    query.radius = radius(offset);
                }
                let hyperplanes = if let PruningRule::Hyperplane(bounds) = pruning { bounds.for_centroid(assigned_list) } else { &index.bisectors };
                if count == 1 {
                    self.find_hits(simd, index, hyperplanes, [codes.get(first)], &tiled[..1]);
                } else {
                    self.find_hits(simd, index, hyperplanes, load_tile(codes, first), &tiled[..count]);
                }
                self.record_hits(simd, index, hyperplanes, first, &tiled);
            }
        });
    }

    /// Sets each factor to at most `1 / distance` between the two centroids.
    #[inline(always)]
    fn compute_factors<S: Simd>(
        &mut self,
        simd: S,
        index: &IvfIndex,
        pruning: PruningRule<'_>,
        assigned_list: usize,
    ) {
        let centroid = index.centroids.get(assigned_list);
        let square = i32x16::splat(simd, dot(centroid, centroid));
        let weight = match pruning {
            PruningRule::Ball => 0.0,
            PruningRule::Hyperplane(_) => 1.0,
            PruningRule::Approximate(params) => params.radius_fraction.recip(),
        };
        index.centroid_panels.compute_scores(simd, centroid, &mut self.assigned_scores);
        self.factors.clear();
        for scores in &self.assigned_scores {
            let scores = i32x16::load_array_ref(simd, &scores.0);
            // Adding 2 covers the rounding of the scores, so `squares` is a positive upper bound.
            let squares = (square - scores - scores + 2).to_float::<f32x16<S>>();
            self.factors.push((f32x16::splat(simd, weight) / squares.sqrt()).to_array());
        }
    }

    #[inline(always)]
    fn find_hits<S: Simd, const ROWS: usize>(
        &mut self,
        simd: S,
        index: &IvfIndex,
        hyperplanes: &[Line],
        codes: [&[i32]; ROWS],
        tiled: &[Query],
    ) {
        self.hits.clear();
        let panels = index.centroid_panels.iter().zip(hyperplanes).zip(&self.factors);
        for (offset, ((panel, hyperplanes), factors)) in panels.enumerate() {
            let scores = score_panel(simd, codes, panel);
            for (row, (scores, query)) in scores.into_iter().zip(tiled).enumerate() {
                let probe_mask = compute_plane_bounds(simd, query, scores, hyperplanes, factors)
                    .simd_le(query.radius);
                if probe_mask.any_true() {
                    self.hits.push((row, offset, probe_mask.to_bitmask(), scores.to_array()));
                }
            }
        }
    }

    #[inline(always)]
    fn record_hits<S: Simd>(
        &mut self,
        simd: S,
        index: &IvfIndex,
        hyperplanes: &[Line],
        first: usize,
        tiled: &[Query; TILE],
    ) {
        for &(row, panel, probe_mask, scores) in &self.hits {
            let query = &tiled[row];
            let scores = i32x16::load_array(simd, scores);
            let plane = compute_plane_bounds(
                simd,
                query,
                scores,
                &hyperplanes[panel],
                &self.factors[panel],
            );
            let squares = (i32x16::splat(simd, query.square) - scores - scores).max(0);
            let ball = squares.to_float::<f32x16<S>>().sqrt()
                - f32x16::load_array_ref(simd, &index.radii[panel]);
            let bounds = plane.max(ball).to_array();
            for lane in bits(probe_mask & ball.simd_le(query.radius).to_bitmask()) {
                let list = panel * PANEL + lane;
                if self.positions[list] == NONE {
                    self.positions[list] = self.len as u32;
                    self.len += 1;
                    self.probes.resize_with(self.probes.len().max(self.len), Probe::default);
                    self.probes[self.len - 1].list = list;
                }
                let probe = &mut self.probes[self.positions[list] as usize];
                probe.list_queries.push(((first + row) as u32, bounds[lane]));
                probe.bound_sum += bounds[lane];
            }
        }
    }

    /// Sorts the probes by their mean lower bound. [`Self::add`] must not be called afterwards.
    pub fn sort(&mut self) {
        let mean = |probe: &Probe| probe.bound_sum / probe.list_queries.len() as f32;
        self.probes[..self.len].sort_by(|a, b| mean(a).total_cmp(&mean(b)));
    }

    pub fn probes(&mut self) -> &mut [Probe] {
        &mut self.probes[..self.len]
    }
}

/// The hyperplane lower bounds for a panel of lists. They are below 2^16, so their f32 rounding
/// error is below 0.02, which the codes' error bound covers. The same holds for the ball bounds.
#[inline(always)]
fn compute_plane_bounds<S: Simd>(
    simd: S,
    query: &Query,
    scores: i32x16<S>,
    hyperplanes: &Line,
    factors: &[f32; PANEL],
) -> f32x16<S> {
    let score_difference = i32x16::splat(simd, query.assigned_score)
        - scores
        - i32x16::load_array_ref(simd, &hyperplanes.0);
    score_difference.to_float::<f32x16<S>>() * f32x16::load_array_ref(simd, factors)
}
