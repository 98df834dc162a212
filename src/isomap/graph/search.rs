//! The neighbor search of the training vertices, locally or on a cluster.

use std::cell::Cell;
use std::sync::Arc;

use super::super::cluster::{Cluster, JobKind, MESSAGE, TaskResult, broadcast_job, run_request};
use super::super::input::TrainingSet;
use crate::adjacency::{Adjacency, arange};
use crate::duplicates::UniqueRows;
use crate::error::{Error, Result};
use crate::neighbors::{Filter, MetricSpace, QueryKind, Search, Searchable};
use crate::parallel::Exec;

/// The peak memory of a fit, in bytes per neighbor-list entry.
const PEAK_BYTES_PER_NEIGHBOR: f64 = 72.0;

/// The minimum query count that amortizes the scheduling overhead of a cluster task.
const QUERIES_PER_TASK: usize = 256;

/// The successive samples that estimate the mean degree of a large graph, as (query count,
/// tolerated overestimation factor). The first is small enough to fit in memory at any degree.
const DEGREE_SAMPLES: [(usize, f64); 2] = [(4, 32.0), (512, 1.0)];

/// The vertices of a neighborhood graph, and how to search their neighbors.
pub(crate) struct GraphProblem<'a> {
    pub space: &'a dyn Searchable,
    pub unique_rows: Arc<UniqueRows>,
    /// Whether a user-supplied function computes the distances.
    pub is_callback: bool,
    cluster: Option<&'a dyn Cluster>,
    approximate: bool,
    /// See [`TrainingSet::preserves_distances`].
    pub(super) preserves_distances: bool,
    /// The recall of the most recent neighbor search.
    pub(super) recall: Cell<f64>,
}

impl<'a> GraphProblem<'a> {
    pub(in crate::isomap) fn new(
        training: &'a TrainingSet<'_>,
        approximate: bool,
        cluster: Option<&'a dyn Cluster>,
    ) -> Self {
        Self {
            space: training.space(),
            unique_rows: Arc::new(training.unique_rows.clone()),
            is_callback: training.is_callback(),
            cluster,
            approximate,
            preserves_distances: training.preserves_distances,
            recall: Cell::new(1.0),
        }
    }

    /// Each vertex's neighbors, nearest first.
    pub fn search_neighbors(&self, rule: QueryKind, exec: &Exec) -> Result<Adjacency> {
        let vertex_count = self.unique_rows.first.len();
        exec.stage("neighbors", vertex_count, || {
            self.check_memory(rule, exec)?;
            self.recall.set(1.0);
            if self.approximate
                && let QueryKind::Nearest(count) = rule
                && let Some(found) = self.space.approximate(count, exec)?
            {
                self.recall.set(found.recall);
                return Ok(found.lists);
            }
            let is_knn = matches!(rule, QueryKind::Nearest(_));
            exec.suggest_approximate_search(
                is_knn && !self.approximate && self.space.supports_approximate(exec)?,
            );
            if let Some(cluster) = self.cluster
                && let Some(features) = self.space.as_distributable(exec)?
            {
                return search_on_cluster(cluster, features, rule, exec);
            }
            self.search(&arange(vertex_count), rule, exec)
        })
    }

    /// The neighbors of some vertices, by an exact local search.
    pub fn search(&self, queries: &[u32], rule: QueryKind, exec: &Exec) -> Result<Adjacency> {
        self.space
            .search(Search { queries, candidates: None, kind: rule, filter: Filter::Itself }, exec)
    }

    /// Returns an error if the graph of `rule` would not fit in memory.
    pub(super) fn check_memory(&self, rule: QueryKind, exec: &Exec) -> Result<()> {
        let vertex_count = self.unique_rows.first.len();
        if check_graph_memory(vertex_count, rule.count().min(vertex_count) as f64, 1.0).is_ok() {
            return Ok(());
        }
        for (sample_size, overestimate) in DEGREE_SAMPLES {
            let strided = (vertex_count / sample_size / 2..vertex_count)
                .step_by(vertex_count.div_ceil(sample_size));
            let sample: Vec<_> = strided.map(|vertex| vertex as u32).collect();
            let entry_count = self.search(&sample, rule, exec)?.entries().len();
            check_graph_memory(
                vertex_count,
                entry_count as f64 / sample.len() as f64,
                overestimate,
            )?;
        }
        Ok(())
    }
}

/// Returns an error if the graph's estimated size, divided by `overestimate`, exceeds the available
/// memory.
fn check_graph_memory(vertex_count: usize, mean_degree: f64, overestimate: f64) -> Result<()> {
    let bytes = PEAK_BYTES_PER_NEIGHBOR * vertex_count as f64 * mean_degree;
    let describe =
        || format!("a graph of {vertex_count} rows with about {mean_degree:.0} neighbors each");
    let advice = "lower the radius or the number of neighbors";
    crate::memory::check_memory(bytes / overestimate, describe, advice).map_err(|mut error| {
        if let Error::OutOfMemory { needed, .. } = &mut error {
            *needed = bytes as u64;
        }
        error
    })
}

fn search_on_cluster(
    cluster: &dyn Cluster,
    features: &MetricSpace,
    rule: QueryKind,
    exec: &Exec,
) -> Result<Adjacency> {
    let vertex_count = features.rows.len();
    broadcast_job(cluster, &JobKind::<(), _>::Search(features))?;
    let TaskResult::Chunks(chunks) =
        run_request(cluster, &rule, vertex_count.div_ceil(QUERIES_PER_TASK), vertex_count, exec)?
    else {
        return Err(MESSAGE.corrupt("it holds no neighbors"));
    };
    let mut neighbors = Adjacency::default();
    for chunk in chunks {
        neighbors.append(&MESSAGE.decode(&chunk)?);
    }
    Ok(neighbors)
}
