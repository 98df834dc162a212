//! The interface of a neighbor index, and the choice of an index for some rows.

use super::brute_force::BruteForce;
use super::clustered::{ClusteredIndex, find_clusters};
use super::ivf::{IvfIndex, Plan};
use super::kd_tree::KdTree;
use super::{Approximate, Filter, Search, tuning};
use crate::adjacency::{Adjacency, arange};
use crate::error::Result;
use crate::pairwise::RowMetric;
use crate::parallel::{Exec, ranges};
use crate::rows::Rows;

/// The values in one batch of sparse queries that is converted to dense rows.
const DENSE_BATCH_VALUES: usize = 1 << 20;

/// A search structure over some vertices. It does not own their rows, so they are stored only once.
pub(crate) trait Index: Send + Sync {
    /// The neighbors of each of `search.queries`, which are rows of `queries`, sorted by distance
    /// and then by vertex. Advances `exec` by one per query.
    ///
    /// `rows` are those that the index was built from, and `search.candidates` are its vertices.
    fn search(
        &self,
        rows: &Rows<'_>,
        queries: &Rows<'_>,
        search: Search<'_>,
        exec: &Exec,
    ) -> Result<Adjacency>;

    /// Whether [`Self::approximate`] applies to `rows`. It may still not be faster.
    fn supports_approximate(&self, _rows: &Rows<'_>) -> bool {
        false
    }

    /// The approximate `count` nearest neighbors of each row, or `None` if exact search is as fast.
    /// Requires an index of all the rows. Advances `exec` by one per row.
    fn approximate(
        &self,
        _rows: &Rows<'_>,
        _count: usize,
        _exec: &Exec,
    ) -> Result<Option<Approximate>> {
        Ok(None)
    }

    /// This index extended to `rows`, or `None` if a rebuild is better. Requires an index of all
    /// the old rows. Its vertex `v` is now row `renumbered[v]`, and the rows `added` are new.
    fn with_added_rows(
        &self,
        _rows: &Rows<'_>,
        _renumbered: &[u32],
        _added: &[u32],
        _exec: &Exec,
    ) -> Result<Option<Box<dyn Index>>> {
        Ok(None)
    }

    /// Whether a search costs much more than sending the rows to the workers of a cluster.
    fn is_worth_distributing(&self) -> bool {
        true
    }
}

/// Builds the fastest index of `vertices`, which are ascending and not empty.
pub(super) fn build_index(
    metric: &RowMetric,
    rows: &Rows<'_>,
    vertices: &[u32],
    exec: &Exec,
) -> Result<Box<dyn Index>> {
    if let Some(tree) = try_build_tree(metric, rows, vertices, exec)? {
        return Ok(Box::new(tree));
    }
    if let (&RowMetric::Norm(norm), false) = (metric, rows.is_sparse()) {
        let clusters = find_clusters(norm, rows, vertices);
        if !clusters.is_empty() {
            let build_part = |part: &[u32]| build_index(metric, rows, part, exec);
            return Ok(Box::new(ClusteredIndex::new(
                norm, clusters, rows, vertices, build_part, exec,
            )?));
        }
        if let Some(plan) = Plan::choose(norm, rows, vertices, exec)? {
            return Ok(Box::new(IvfIndex::new(plan, rows, vertices, exec)?));
        }
    }
    Ok(Box::new(BruteForce::new(metric, rows, vertices, exec)?))
}

/// Beyond a few columns, a k-d tree is the fastest index only if the intrinsic dimension is low.
fn try_build_tree(
    metric: &RowMetric,
    rows: &Rows<'_>,
    vertices: &[u32],
    exec: &Exec,
) -> Result<Option<KdTree>> {
    let has_few_columns = rows.width() <= tuning::MAX_UNTESTED_TREE_COLUMNS;
    let is_worth_trying = rows.width() <= tuning::MAX_TREE_COLUMNS
        && vertices.len() >= tuning::MIN_TREE_VERTICES_PER_COLUMN * rows.width();
    if rows.is_sparse() || !KdTree::supports(metric) || !(has_few_columns || is_worth_trying) {
        return Ok(None);
    }
    let tree = KdTree::new(metric, rows, vertices, exec)?;
    let max_fraction = tuning::MAX_TREE_SCANNED_FRACTION
        + tuning::QUERY_OVERHEAD_IN_VERTICES / vertices.len() as f64;
    Ok((has_few_columns || tree.measure_scanned_fraction(rows) < max_fraction).then_some(tree))
}

/// Answers `search` with a function that accepts only dense queries. The vertices must be dense.
pub(super) fn with_dense_queries(
    queries: &Rows<'_>,
    search: Search<'_>,
    answer: impl Fn(&Rows<'_>, Search<'_>) -> Result<Adjacency>,
) -> Result<Adjacency> {
    if !queries.is_sparse() {
        return answer(queries, search);
    }
    // Sparse queries of dense vertices are new samples, so they can be renumbered.
    let mut lists = Adjacency::default();
    for batch in ranges(search.queries.len(), DENSE_BATCH_VALUES / queries.width()) {
        let dense = queries.copy_as_dense(&search.queries[batch.clone()]);
        let max_distances: Vec<_> = batch.map(|query| search.max_distance(query)).collect();
        let filter = Filter::MaxDistance(&max_distances);
        lists.append(&answer(&dense, Search { queries: &arange(dense.len()), filter, ..search })?);
    }
    Ok(lists)
}
