//! The candidates of one query whose exact distances are deferred.

use crate::adjacency::Neighbor;

/// The list is reranked early once it has more than `2 k + SPARE_CAPACITY` entries.
const SPARE_CAPACITY: usize = 32;

/// The candidates whose estimates do not rule them out of the k nearest.
#[derive(Default)]
pub(crate) struct CandidateList {
    /// Each `distance` is an estimate. Sorted once there are at least k entries.
    pub entries: Vec<Neighbor>,
}

impl CandidateList {
    /// Adds a candidate. Returns the k-th smallest estimate, if this push set or lowered it.
    #[inline(always)]
    pub fn push(&mut self, index: u32, estimate: f64, neighbor_count: usize) -> Option<f64> {
        let entries = &mut self.entries;
        let candidate = Neighbor { index, distance: estimate };
        let mut slot = entries.len();
        entries.push(candidate);
        if entries.len() < neighbor_count {
            return None;
        } else if entries.len() == neighbor_count {
            entries.sort_unstable_by(|a, b| f64::total_cmp(&{ a.distance }, &{ b.distance }));
        } else {
            while slot > 0 && estimate < entries[slot - 1].distance {
                entries[slot] = entries[slot - 1];
                slot -= 1;
            }
            entries[slot] = candidate;
        }
        (slot < neighbor_count).then(|| entries[neighbor_count - 1].distance)
    }

    /// Drops the entries whose estimates exceed `max_estimate`. Requires sorted entries.
    #[inline(always)]
    pub fn prune(&mut self, max_estimate: f64) {
        while self.entries.pop_if(|last| last.distance > max_estimate).is_some() {}
    }

    /// Whether near ties have accumulated, which only exact distances can separate.
    #[inline(always)]
    pub fn needs_rerank(&self, neighbor_count: usize) -> bool {
        self.entries.len() / 2 > neighbor_count.saturating_add(SPARE_CAPACITY / 2)
    }
}
