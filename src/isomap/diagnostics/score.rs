//! The continuity (Venna and Kaski) of held-out samples: the embedded ranks of their neighbors.

use crate::adjacency::{arange, inverse_permutation};
use crate::error::{Result, ensure};
use crate::isomap::fit::Fit;
use crate::isomap::input::Input;
use crate::metric::Norm;
use crate::neighbors::{Filter, QueryKind, Search};
use crate::parallel::Exec;
use crate::quality::{Penalty, RankTree};
use crate::rows::Rows;

/// Neighbors ranked per query. With fewer, a path-like graph would score too high.
const NEIGHBOR_COUNT: usize = 15;

impl Fit {
    pub fn score(&self, input: Input<'_>, exec: &Exec) -> Result<f64> {
        let query_count = input.len();
        ensure!(query_count > 0, InvalidInput, "there must be at least 1 sample");
        let batches = self.split_into_batches(query_count)?;
        let space = self.prepare_queries(input)?;

        // Vertices with no known distance to the fitted component have NaN coordinates: skip them.
        let coordinates = &self.embedding.coordinates;
        let (vertex_count, column_count) = coordinates.dim();
        let describe = || format!("scoring against {vertex_count} rows");
        let bytes = 8.0 * vertex_count as f64 * (column_count + 2) as f64;
        crate::memory::check_memory(bytes, describe, "free some memory")?;
        let mut embedded = arange(vertex_count);
        embedded.retain(|&vertex| coordinates[[vertex as usize, 0]].is_finite());
        let among = (embedded.len() < vertex_count).then_some(embedded.as_slice());
        let tree_indices = inverse_permutation(&embedded, vertex_count);
        let points = Rows::from(coordinates).select(embedded.iter().map(|&vertex| vertex as usize));
        let tree = RankTree::new(Norm::L2, &points, exec)?;

        let rule = QueryKind::Nearest(NEIGHBOR_COUNT.min(embedded.len() / 2).max(1));
        let mut total = Penalty::default();
        for batch in batches {
            let queries: Vec<_> = batch.map(|row| row as u32).collect();
            let transformed = self.embed_queries(space.as_ref(), &queries, exec)?;
            let search =
                Search { queries: &queries, candidates: among, kind: rule, filter: Filter::None };
            let targets = exec.stage("neighbors", queries.len(), || space.search(search, exec))?;
            let targets = targets.reindexed(&tree_indices);
            let transformed = Rows::from(&transformed);
            let rank = || tree.rank_new_rows(&transformed, &targets, exec);
            total += exec.stage("ranks", queries.len(), rank)?;
        }
        Ok(total.score())
    }
}
