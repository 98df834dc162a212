//! The stretch factors of a sparser graph, as a spanner of a denser one. Shortest-path distances
//! are bounded from below by landmarks and the triangle inequality, as in ALT (Goldberg and
//! Harrelson, 2005).
//!
//! Removing any edge lowers the residual variance, but only shortcut edges should be removed.
//! Shortcuts are few, whereas a path-like graph stretches most edges. The manifold continues beyond
//! both endpoints of a shortcut, whereas a cut loop leaves two dead ends.

use super::landmark_distances::LandmarkDistances;
use crate::adjacency::{Adjacency, Neighbor};
use crate::error::Result;
use crate::parallel::{Exec, ranges};

/// An edge counts as cut if its stretch factor exceeds this value.
const MIN_CUT_STRETCH: f64 = 9.0;

/// A landmark is behind an edge if its distances to the endpoints differ by at least this fraction
/// of the path between them.
const BEHIND_FRACTION: f64 = 0.9;

/// Beyond a dead end, the graph continues for less than this fraction of that path.
const MAX_DEAD_END_DEPTH: f64 = 0.125;

/// The kind of edges of a denser graph that a sparser one has cut. Combining two findings takes the
/// maximum.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cuts {
    None,
    /// Every cut edge joins two dead ends.
    Loop,
    /// The manifold continues beyond some cut edge.
    Shortcut,
}

impl LandmarkDistances {
    /// The mean stretch factor of the edges from the sampled vertices to their first
    /// `neighbor_count` neighbors in `lists`.
    pub fn compute_mean_stretch(&self, lists: &Adjacency, neighbor_count: usize) -> f64 {
        let (mut sum, mut edge_count) = (0.0, 0);
        for &vertex in &self.sample {
            for &neighbor in lists[vertex as usize].iter().take(neighbor_count) {
                if let Some((path_length, weight)) = self.bound_path(vertex, neighbor) {
                    sum += path_length / weight;
                    edge_count += 1;
                }
            }
        }
        if edge_count == 0 { 1.0 } else { sum / f64::from(edge_count) }
    }

    /// Classifies the cut edges of the denser graph that has `neighbor_count` and `mutual`.
    pub fn find_cuts(
        &self,
        lists: &Adjacency,
        neighbor_count: usize,
        mutual: bool,
        exec: &Exec,
    ) -> Result<Cuts> {
        let is_edge = |neighbor: &&Neighbor| {
            let last = || lists[neighbor.index as usize].get(neighbor_count - 1);
            !mutual || last().is_none_or(|last| neighbor.distance <= last.distance)
        };
        // A plain graph contains the edges to its own neighbors, so they cannot be cut.
        let rule = &self.neighborhood.edge_rule;
        let own_count = if rule.mutual { 0 } else { rule.rule.count() };
        let classify_list = |vertex: usize| {
            let neighbors = lists[vertex].iter().take(neighbor_count).skip(own_count);
            neighbors.filter(is_edge).map(move |&neighbor| self.classify(vertex as u32, neighbor))
        };
        let cuts = exec.map(
            ranges(lists.len(), lists.lists_per_task()),
            || (),
            |_, vertices| Ok(vertices.flat_map(classify_list).max()),
        )?;
        Ok(cuts.into_iter().flatten().max().unwrap_or(Cuts::None))
    }

    fn classify(&self, vertex: u32, neighbor: Neighbor) -> Cuts {
        let is_cut = |&(path_length, weight): &(f64, f64)| path_length > MIN_CUT_STRETCH * weight;
        let Some((path_length, _)) = self.bound_path(vertex, neighbor).filter(is_cut) else {
            return Cuts::None;
        };
        let is_far_behind = |(a, b): (&f64, &f64)| {
            (a - b).abs() >= BEHIND_FRACTION * path_length
                && a.min(*b) > MAX_DEAD_END_DEPTH * path_length
        };
        let mut pairs =
            self.get_blocks(vertex).flatten().zip(self.get_blocks(neighbor.index).flatten());
        if pairs.any(is_far_behind) { Cuts::Shortcut } else { Cuts::Loop }
    }

    /// A lower bound on the shortest path from `vertex` to `neighbor`, and the weight that a direct
    /// edge would have. `None` if the weight is 0, or an endpoint is outside the component.
    #[inline]
    fn bound_path(&self, vertex: u32, neighbor: Neighbor) -> Option<(f64, f64)> {
        let Neighbor { index, distance } = neighbor;
        let weight = self.neighborhood.edge_rule.edge_weight(vertex, index, distance);
        if weight == 0.0 || !self.contains(vertex) || !self.contains(index) {
            return None;
        }
        // Independent maxima, and a comparison in place of `f64::max`, let this loop vectorize.
        let max = |a: f64, b: f64| if a > b { a } else { b };
        let mut bounds = [weight; 4];
        for (a, b) in self.get_blocks(vertex).zip(self.get_blocks(index)) {
            for lane in 0..a.len() {
                bounds[lane % 4] = max(bounds[lane % 4], (a[lane] - b[lane]).abs());
            }
        }
        Some((bounds.into_iter().fold(weight, max), weight))
    }
}
