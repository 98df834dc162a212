//! A graph renumbered so that neighbors are close in memory.

use super::vertex_order;
use crate::adjacency::{Adjacency, Neighbor, arange, inverse_permutation};
use crate::error::Result;
use crate::graph::Graph;
use crate::ids::Vertex;
use crate::parallel::Exec;

/// The number of edges sampled to estimate the median edge length.
const SAMPLED_EDGES: usize = 1024;

pub(crate) struct ReorderedGraph {
    /// The original vertex at each index of `adjacency`.
    pub order: Vec<Vertex>,
    pub adjacency: Adjacency,
}

/// The scale of a connected graph's distances.
#[derive(Clone, Copy)]
pub(crate) struct DistanceScale {
    /// An upper bound on the diameter, seldom more than three times the true value.
    pub longest: f64,
    pub median_edge: f64,
    /// The number of edges with `0 < length < longest / 1000`.
    pub short_edges: usize,
}

impl ReorderedGraph {
    pub fn new(graph: &Graph, exec: &Exec) -> Result<Self> {
        check_graph_memory(graph.len(), graph.adjacency.entries().len())?;
        let order = vertex_order::compute_order(&graph.adjacency, exec)?;
        let new_indices = inverse_permutation(&order, order.len());
        let old = |index: usize| &graph.adjacency[order[index] as usize];
        let mut adjacency = Adjacency::zeroed((0..order.len()).map(|index| old(index).len()));
        adjacency.update_lists(exec, |index, edges| {
            for (new, old) in edges.iter_mut().zip(old(index)) {
                *new = Neighbor { index: new_indices[old.index as usize], ..*old };
            }
            Ok(())
        })?;
        Ok(Self { order: order.into_iter().map(Vertex).collect(), adjacency })
    }

    /// The graph in its original order, for work too short to amortize reordering.
    pub fn unordered(graph: &Graph) -> Result<Self> {
        check_graph_memory(graph.len(), graph.adjacency.entries().len())?;
        let order = arange(graph.len()).into_iter().map(Vertex).collect();
        Ok(Self { order, adjacency: graph.adjacency.clone() })
    }

    pub fn distance_scale(&self) -> DistanceScale {
        let all = self.adjacency.entries();
        let sample = all.iter().step_by(all.len() / SAMPLED_EDGES + 1);
        let mut lengths: Vec<_> = sample.map(|edge| edge.distance).collect();
        lengths.sort_unstable_by(f64::total_cmp);
        let median_edge = lengths.get(lengths.len() / 2).copied().unwrap_or(0.0);
        let longest = 2.0 * self.bound_eccentricity();
        let short = longest / 1000.0;
        let short_entries =
            all.iter().filter(|edge| (edge.distance > 0.0) & (edge.distance < short));
        DistanceScale { longest, median_edge, short_edges: short_entries.count() / 2 }
    }

    /// An upper bound on the eccentricity of vertex 0. Any paths give a bound, so a breadth-first
    /// search suffices, at a fraction of the cost of Dijkstra's algorithm.
    fn bound_eccentricity(&self) -> f64 {
        let mut distances = vec![f64::INFINITY; self.adjacency.len()];
        let mut queue = Vec::with_capacity(distances.len());
        distances[0] = 0.0;
        queue.push(0);
        let mut head = 0;
        while let Some(&vertex) = queue.get(head) {
            head += 1;
            let current = distances[vertex as usize];
            for edge in &self.adjacency[vertex as usize] {
                let target = &mut distances[edge.index as usize];
                if *target == f64::INFINITY {
                    queue.push(edge.index);
                }
                *target = target.min(current + edge.distance);
            }
        }
        distances.into_iter().fold(0.0, f64::max)
    }
}

/// Checks the memory for one more copy of a graph with `vertex_count` vertices and `entry_count`
/// adjacency entries.
pub(super) fn check_graph_memory(vertex_count: usize, entry_count: usize) -> Result<()> {
    // Each vertex has a list offset, and an index in two permutations.
    let bytes = entry_count * size_of::<Neighbor>() + vertex_count * 24;
    crate::memory::check_memory(
        bytes as f64,
        || format!("shortest paths on a graph of {} edges", entry_count / 2),
        "use fewer neighbors or a smaller radius",
    )
}
