//! Neighbor search over feature rows, precomputed distances or a callback.

mod brute_force;
mod callable_space;
mod clustered;
mod far_components;
mod index;
mod ivf;
pub(crate) mod kd_tree;
mod kernel_index;
mod metric_space;
#[cfg(test)]
mod metric_tests;
mod precomputed;
mod query_order;
mod rerank;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod tuning;

use std::ops::Range;
use std::sync::atomic::AtomicUsize;

pub(crate) use brute_force::{CallbackSearch, build_bits_kernel};
pub(crate) use callable_space::CallableSpace;
use index::{Index, build_index, with_dense_queries};
pub(crate) use kernel_index::choose_kernel_tiling;
pub(crate) use metric_space::MetricSpace;
pub(crate) use precomputed::{PrecomputedQueries, PrecomputedSpace};

use crate::adjacency::Adjacency;
use crate::error::Result;
pub(crate) use crate::pairwise::{
    Filter, PairwiseDistances, QueryKind, Search, Tiling, from_pair_function,
};
use crate::pairwise::{TopK, check_search_memory, find_shared_label, record_neighbors};
use crate::parallel::{Exec, ranges};

/// The result of an approximate k-nearest-neighbor search of all vertices.
pub(crate) struct Approximate {
    pub lists: Adjacency,
    /// The fraction of the true neighbors that `lists` hold, measured on a sample.
    pub recall: f64,
}

/// Queries and vertices with distances between them.
pub(crate) trait Searchable {
    /// Each query's neighbors, sorted by distance and then by index. Advances `exec` by one per
    /// query.
    fn search(&self, search: Search<'_>, exec: &Exec) -> Result<Adjacency>;

    /// The maximum neighbor count of a vertex, if only some distances are known.
    fn max_neighbor_count(&self) -> Option<usize> {
        None
    }

    /// Whether [`Self::approximate`] applies to this kind of data. It may still not be faster.
    fn supports_approximate(&self, _exec: &Exec) -> Result<bool> {
        Ok(false)
    }

    /// The approximate `count` nearest neighbors of every vertex, or `None` if exact search is as
    /// fast.
    fn approximate(&self, _count: usize, _exec: &Exec) -> Result<Option<Approximate>> {
        Ok(None)
    }

    /// Whether neighbors are ordered by exactly the distances that are returned. If not, two
    /// neighbors at nearly equal distances can only be ordered by a search that finds both.
    fn ranks_by_distance(&self) -> bool {
        true
    }

    /// The feature rows, if their search is expensive enough to distribute over a cluster.
    fn as_distributable(&self, _exec: &Exec) -> Result<Option<&MetricSpace>> {
        Ok(None)
    }
}

/// Builds the neighbor lists of `query_count` queries in parallel. `answer_batch` appends those of
/// a range of at most `batch_size` queries.
fn collect_batches<S>(
    query_count: usize,
    batch_size: usize,
    exec: &Exec,
    scratch: impl Fn() -> S + Sync,
    answer_batch: impl Fn(&mut S, Range<usize>, &mut Adjacency) -> Result<()> + Sync,
) -> Result<Adjacency> {
    let mut all = Adjacency::with_capacity(query_count, 0);
    let neighbor_count = AtomicUsize::new(0);
    let task = |state: &mut S, queries| {
        let mut lists = Adjacency::default();
        answer_batch(state, queries, &mut lists)?;
        record_neighbors(&neighbor_count, lists.entries().len(), query_count)?;
        Ok(lists)
    };
    exec.fold(ranges(query_count, batch_size), scratch, task, |lists| all.append(&lists))?;
    Ok(all)
}
