//! Novelty: a query's distance to its training neighbors, relative to their own neighbor distances.

use crate::adjacency::Neighbor;
use crate::error::Result;
use crate::isomap::fit::Fit;
use crate::isomap::graph::Neighborhood;
use crate::isomap::input::Input;
use crate::neighbors::QueryKind;
use crate::parallel::{Exec, ranges};

/// Queries per parallel task.
const QUERIES_PER_TASK: usize = 1024;

impl Fit {
    pub fn novelty(&self, input: Input<'_>, exec: &Exec) -> Result<Vec<f64>> {
        let neighborhood = &self.neighborhood;
        let query_count = input.len();
        let batches = self.split_into_batches(query_count)?;
        let space = self.prepare_queries(input)?;
        let mut novelties = vec![0.0; query_count];
        for batch in batches {
            let queries: Vec<_> = batch.clone().map(|row| row as u32).collect();
            let neighbor_lists =
                neighborhood.edge_rule.search_neighbors(space.as_ref(), &queries, None, exec)?;
            let tasks = ranges(batch.len(), QUERIES_PER_TASK)
                .zip(novelties[batch].chunks_mut(QUERIES_PER_TASK));
            exec.for_each(tasks, Vec::new, |distances, (offsets, out)| {
                for (offset, out) in offsets.zip(out) {
                    *out = compute_novelty(&neighbor_lists[offset], |vertex| {
                        compute_spacing(neighborhood, vertex, distances)
                    });
                }
                Ok(())
            })?;
        }
        Ok(novelties)
    }
}

/// The sum of the distances to `neighbors`, divided by the sum of their `spacing`. Infinite if
/// `neighbors` is empty.
fn compute_novelty(neighbors: &[Neighbor], mut spacing: impl FnMut(usize) -> f64) -> f64 {
    let query_sum: f64 = neighbors.iter().map(|neighbor| neighbor.distance).sum();
    let training_sum: f64 = neighbors.iter().map(|neighbor| spacing(neighbor.index as usize)).sum();
    match neighbors {
        [] => f64::INFINITY,
        _ if query_sum == training_sum => 1.0,
        _ => query_sum / training_sum,
    }
}

/// The mean distance from `vertex` to its neighbors, or the radius if it has none. `distances` is
/// scratch space.
fn compute_spacing(neighborhood: &Neighborhood, vertex: usize, distances: &mut Vec<f64>) -> f64 {
    let Neighborhood { graph, labels, edge_rule, .. } = neighborhood;
    if !edge_rule.is_plain() {
        return edge_rule.scales[vertex].mean_distance;
    }
    // Without mutual or conformal edges, the neighbors are the shortest edges other than bridges.
    let edges =
        graph.adjacency[vertex].iter().filter(|edge| labels[edge.index as usize] == labels[vertex]);
    distances.clear();
    distances.extend(edges.map(|edge| edge.distance));
    match edge_rule.rule {
        QueryKind::Within(radius) if distances.is_empty() => return radius,
        QueryKind::Nearest(neighbor_count) if distances.len() > neighbor_count => {
            distances.select_nth_unstable_by_key(neighbor_count, |distance| distance.to_bits());
            distances.truncate(neighbor_count);
        }
        _ => {}
    }
    distances.iter().fold(0.0, |sum, distance| sum + distance) / distances.len().max(1) as f64
}
