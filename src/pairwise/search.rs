//! The description of a neighbor search, and the result list of one query.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use crate::adjacency::{Adjacency, NONE, Neighbor};
use crate::error::Result;

/// Neighbors found between memory checks. They take 3 MB.
const NEIGHBORS_PER_MEMORY_CHECK: usize = 1 << 18;

/// A k-nearest-neighbor query or a radius query.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum QueryKind {
    Nearest(usize),
    Within(f64),
}

impl QueryKind {
    /// The maximum distance of a neighbor.
    pub fn radius(self) -> f64 {
        if let Self::Within(radius) = self { radius } else { f64::INFINITY }
    }

    /// The maximum number of neighbors of a query.
    pub fn count(self) -> usize {
        if let Self::Nearest(count) = self { count } else { usize::MAX }
    }
}

/// Candidates to exclude from a query's neighbors.
#[derive(Clone, Copy)]
pub(crate) enum Filter<'a> {
    /// Excludes nothing. The queries are new samples.
    None,
    /// The queries are vertices, and each excludes itself.
    Itself,
    /// The queries are vertices, and exclude those with the same component label. Only each
    /// component's minimum outgoing edge is required, so other queries may get empty lists.
    SameComponent(&'a [u32]),
    /// The queries are not candidates, and query `q` requires no neighbor beyond `distances[q]`.
    /// This is a pruning hint: an index may still return farther neighbors.
    MaxDistance(&'a [f64]),
}

impl Filter<'_> {
    #[inline(always)]
    pub fn excludes(self, query: u32, candidate: u32) -> bool {
        match self {
            Self::None | Self::MaxDistance(_) => false,
            Self::Itself => query == candidate,
            Self::SameComponent(labels) => labels[query as usize] == labels[candidate as usize],
        }
    }
}

/// The label common to all of `vertices`, or [`NONE`].
pub(crate) fn find_shared_label(labels: &[u32], vertices: impl Iterator<Item = u32>) -> u32 {
    let vertex_labels = vertices.map(|vertex| labels[vertex as usize]);
    vertex_labels.reduce(|a, b| if a == b { a } else { NONE }).unwrap_or(NONE)
}

#[derive(Clone, Copy)]
pub(crate) struct Search<'a> {
    /// Row numbers, ascending.
    pub queries: &'a [u32],
    /// The vertices that may be neighbors, ascending; `None` for all.
    pub candidates: Option<&'a [u32]>,
    pub kind: QueryKind,
    pub filter: Filter<'a>,
}

impl Search<'_> {
    /// The maximum distance of a neighbor of `self.queries[query_index]`.
    pub fn max_distance(&self, query_index: usize) -> f64 {
        let Filter::MaxDistance(distances) = self.filter else { return self.kind.radius() };
        distances[self.queries[query_index] as usize].min(self.kind.radius())
    }

    /// Whether all `vertex_count` vertices are both queries and candidates.
    pub fn is_symmetric(&self, vertex_count: usize) -> bool {
        matches!(self.filter, Filter::Itself)
            && self.candidates.is_none()
            && self.queries.len() == vertex_count
    }
}

/// The nearest neighbors of one query so far. Ties go to the lower index.
pub(crate) struct TopK {
    /// Sorted once there are `count` of them.
    pub(super) neighbors: Vec<Neighbor>,
    count: usize,
    /// The maximum distance that [`Self::push`] accepts.
    pub threshold: f64,
}

impl TopK {
    /// The largest capacity that is allocated before any neighbor is found.
    pub(super) const MAX_INITIAL_CAPACITY: usize = 16;

    pub fn new(kind: QueryKind) -> Self {
        let neighbors = Vec::with_capacity(kind.count().min(Self::MAX_INITIAL_CAPACITY));
        Self { neighbors, count: kind.count(), threshold: kind.radius() }
    }

    #[inline(always)]
    pub fn push(&mut self, index: u32, distance: f64) {
        if distance > self.threshold {
            return;
        }
        let neighbor = Neighbor { index, distance };
        if self.neighbors.len() < self.count {
            self.neighbors.push(neighbor);
            if self.neighbors.len() < self.count {
                return;
            }
            Neighbor::sort(&mut self.neighbors);
        } else {
            let mut slot = self.count - 1;
            if neighbor.key() >= self.neighbors[slot].key() {
                return;
            }
            while slot > 0 && neighbor.key() < self.neighbors[slot - 1].key() {
                self.neighbors[slot] = self.neighbors[slot - 1];
                slot -= 1;
            }
            self.neighbors[slot] = neighbor;
        }
        self.threshold = self.neighbors[self.count - 1].distance;
    }

    /// The k-th nearest neighbor, once there are k.
    pub(super) fn kth(&self) -> Option<Neighbor> {
        self.neighbors.get(self.count - 1).copied()
    }

    /// Appends the sorted neighbors to `lists` as one list, and resets for the next query.
    pub fn drain_into(&mut self, kind: QueryKind, lists: &mut Adjacency) {
        Neighbor::sort(&mut self.neighbors);
        lists.push(self.neighbors.drain(..));
        self.threshold = kind.radius();
    }
}

/// Adds `added` to the `total` of a search's neighbors. Periodically fails unless there is memory
/// for a copy of them all, which collecting or growing the lists may take.
pub(crate) fn record_neighbors(
    total: &AtomicUsize,
    added: usize,
    query_count: usize,
) -> Result<()> {
    let before = total.fetch_add(added, Relaxed);
    if before / NEIGHBORS_PER_MEMORY_CHECK == (before + added) / NEIGHBORS_PER_MEMORY_CHECK {
        return Ok(());
    }
    check_search_memory(Adjacency::bytes(0, before + 2 * added), query_count)
}

/// Fails unless `bytes` more are available for a search over `row_count` rows.
pub(crate) fn check_search_memory(bytes: f64, row_count: usize) -> Result<()> {
    let what = || format!("the neighbor search of {row_count} rows");
    crate::memory::check_memory(bytes, what, "use fewer rows or columns")
}
