//! A locality-preserving vertex order: any range of it covers a few compact regions of the graph.
//!
//! Multilevel coarsening, as in graph partitioners: vertices are merged into small clusters, then
//! the clusters are, and so on. The order lists the leaves of those trees. It needs no
//! coordinates, and takes time linear in the edge count.

use std::ops::Range;

use crate::adjacency::{Adjacency, NONE, Neighbor, arange};
use crate::error::Result;
use crate::parallel::{Exec, ranges};

/// The maximum initial size of a cluster.
const CLUSTER_SIZE: usize = 4;

/// Coarsening stops at this vertex count, where the clusters are ordered breadth first. Fewer
/// clusters give ranges with longer boundaries; more give thinner bands.
const MAX_COARSEST_VERTICES: usize = 256;

/// Clusters per parallel task of the coarsening.
const CLUSTERS_PER_TASK: usize = 2048;

pub(super) fn compute_order(graph: &Adjacency, exec: &Exec) -> Result<Vec<u32>> {
    // The first level merges along the shortest edges; later levels merge the clusters that share
    // the most edges.
    let mut levels = vec![aggregate(graph, |length| -length)];
    let mut coarse = coarsen(graph, &levels[0], |_| 1.0, exec)?;
    while coarse.len() > MAX_COARSEST_VERTICES && !coarse.entries().is_empty() {
        let clusters = aggregate(&coarse, |count| count);
        coarse = coarsen(&coarse, &clusters, |count| count, exec)?;
        levels.push(clusters);
    }
    let vertices = |order: Vec<u32>, clusters: &Adjacency| {
        order
            .iter()
            .flat_map(|&cluster| &clusters[cluster as usize])
            .map(|entry| entry.index)
            .collect()
    };
    Ok(levels.iter().rev().fold(order_breadth_first(&coarse), vertices))
}

/// The Cuthill-McKee order without its degree rule: each connected component in breadth-first order
/// from a pseudo-peripheral vertex. A range of it is a band with a short boundary.
fn order_breadth_first(graph: &Adjacency) -> Vec<u32> {
    let traverse = |starts: &[u32]| {
        let mut visited = vec![false; graph.len()];
        let mut order = Vec::with_capacity(graph.len());
        let mut visit = |vertex: u32, order: &mut Vec<u32>| {
            if !std::mem::replace(&mut visited[vertex as usize], true) {
                order.push(vertex);
            }
        };
        for &start in starts {
            let mut head = order.len();
            visit(start, &mut order);
            while let Some(&vertex) = order.get(head) {
                graph[vertex as usize].iter().for_each(|edge| visit(edge.index, &mut order));
                head += 1;
            }
        }
        order
    };
    // The last vertex that a traversal visits in a component is far from the others.
    let mut starts = traverse(&arange(graph.len()));
    starts.reverse();
    traverse(&starts)
}

/// Greedy heavy-edge aggregation by `affinity(edge weight)`. Returns the vertices of each cluster.
/// Only an isolated vertex stays a singleton.
fn aggregate(graph: &Adjacency, affinity: impl Fn(f64) -> f64) -> Adjacency {
    let (mut labels, mut count) = (vec![NONE; graph.len()], 0);
    for (vertex, edges) in graph.iter().enumerate() {
        if labels[vertex] != NONE {
            continue;
        }
        let strongest = |labels: &[u32], is_unassigned: bool| {
            let candidates =
                edges.iter().filter(|edge| (labels[edge.index as usize] == NONE) == is_unassigned);
            candidates
                .max_by(|a, b| affinity(a.distance).total_cmp(&affinity(b.distance)))
                .map(|edge| edge.index as usize)
        };
        for _ in 1..CLUSTER_SIZE {
            let Some(partner) = strongest(&labels, true) else { break };
            (labels[vertex], labels[partner]) = (count, count);
        }
        if labels[vertex] == NONE {
            labels[vertex] = strongest(&labels, false).map_or(count, |partner| labels[partner]);
        }
        count += u32::from(labels[vertex] == count);
    }
    Adjacency::from_pairs(
        count as usize,
        labels.iter().zip(0..).map(|(&label, to)| (label, Neighbor { index: to, distance: 0.0 })),
    )
}

/// The quotient graph of `clusters`. The weight of an edge is the sum of `weight(length)` over the
/// edges between the two clusters.
fn coarsen(
    graph: &Adjacency,
    clusters: &Adjacency,
    weight: impl Fn(f64) -> f64 + Sync,
    exec: &Exec,
) -> Result<Adjacency> {
    let mut labels = vec![0; graph.len()];
    for (vertices, label) in clusters.iter().zip(0..) {
        vertices.iter().for_each(|vertex| labels[vertex.index as usize] = label);
    }
    let scratch = || (vec![0.0; clusters.len()], vec![0; clusters.len() + 1]);
    let gather = |(totals, touched): &mut (Vec<f64>, Vec<u32>), batch: Range<usize>| {
        let mut lists = Adjacency::default();
        for cluster in batch {
            let mut count = 0;
            for edge in clusters[cluster].iter().flat_map(|vertex| &graph[vertex.index as usize]) {
                let other = labels[edge.index as usize];
                touched[count] = other;
                count += usize::from(totals[other as usize] == 0.0);
                totals[other as usize] += weight(edge.distance);
            }
            let take = |&to: &u32| Neighbor {
                index: to,
                distance: std::mem::take(&mut totals[to as usize]),
            };
            lists.push(
                touched[..count].iter().map(take).filter(|edge| edge.index as usize != cluster),
            );
        }
        Ok(lists)
    };
    let mut coarse = Adjacency::with_capacity(clusters.len(), 0);
    exec.fold(ranges(clusters.len(), CLUSTERS_PER_TASK), scratch, gather, |lists| {
        coarse.append(&lists)
    })?;
    Ok(coarse)
}
