//! The top-k candidates of a query, for distance estimates with one absolute error bound.

use crate::adjacency::Neighbor;
use crate::neighbors::QueryKind;
use crate::pairwise::CandidateList;

#[derive(Default)]
pub(super) struct Candidates {
    list: CandidateList,
    neighbor_count: usize,
    /// The maximum absolute error of an estimate.
    error_bound: f64,
    /// An upper bound on the distance of the k-th neighbor.
    pub threshold: f64,
}

impl Candidates {
    pub fn reset(&mut self, rule: QueryKind, threshold: f64, error_bound: f64) {
        self.list.entries.clear();
        self.neighbor_count = rule.count();
        self.error_bound = error_bound;
        self.threshold = threshold;
    }

    /// Adds a candidate. Returns whether `threshold` decreased.
    #[inline(always)]
    pub fn push(&mut self, vertex: u32, estimate: f64) -> bool {
        if estimate > self.threshold + self.error_bound {
            return false;
        }
        let kth_estimate = self.list.push(vertex, estimate, self.neighbor_count);
        let threshold = kth_estimate.map_or(f64::INFINITY, |kth| kth + self.error_bound);
        if threshold >= self.threshold {
            return false;
        }
        self.threshold = threshold;
        self.list.prune(threshold + self.error_bound);
        true
    }

    /// Whether near ties have accumulated, which only exact distances can separate.
    #[inline(always)]
    pub fn needs_rerank(&self) -> bool {
        self.list.needs_rerank(self.neighbor_count)
    }

    /// Replaces the estimates by exact distances, and returns the neighbors so far, nearest first.
    pub fn rerank(&mut self, mut exact_distance: impl FnMut(u32) -> f64) -> &[Neighbor] {
        self.list
            .entries
            .iter_mut()
            .for_each(|neighbor| neighbor.distance = exact_distance(neighbor.index));
        self.list.entries.retain(|neighbor| neighbor.distance <= self.threshold);
        Neighbor::sort(&mut self.list.entries);
        self.list.entries.truncate(self.neighbor_count);
        &self.list.entries
    }
}
