//! Construction of a [`Hierarchy`]: contraction, level order and renumbering.

use super::contraction::{NODES_PER_TASK, Node, contract};
use super::hierarchy::{Hierarchy, MAX_UNSTALLED_DEGREE};
use super::lanes::Lane;
use super::level_order::order_by_level;
use super::reordered_graph::check_graph_memory;
use super::top_contraction::contract_top;
use crate::adjacency::{Adjacency, Neighbor, arange, inverse_permutation};
use crate::error::Result;
use crate::parallel::Exec;

/// A graph with fewer vertices is not contracted: all of it is the core.
const MIN_CONTRACTED_VERTICES: usize = 100;

/// The largest cost factor of a sweep whose sources are far apart, and so share few updates.
const MAX_SPREAD: f64 = 2.0;

/// Builds the hierarchy that `source_count` sources amortize. Also returns the vertex of `graph` at
/// each position.
pub(super) fn prepare(
    graph: Adjacency,
    source_count: usize,
    exec: &Exec,
) -> Result<(Hierarchy, Vec<u32>)> {
    let len = graph.len();
    let stalls_on_demand = source_count >= len;
    if len < MIN_CONTRACTED_VERTICES || source_count == 0 {
        return Ok((Hierarchy { core: len, adjacency: graph, stalls_on_demand }, arange(len)));
    }
    let spread = (len as f64 / source_count as f64).sqrt().clamp(1.0, MAX_SPREAD);
    // Sweeps from every vertex use 32-bit lanes, and those from a few usually use `f64`.
    let block_size = if source_count >= len { u32::COUNT } else { f64::COUNT };
    let (mut nodes, top) = contract(graph, spread * source_count as f64 / block_size as f64, exec)?;
    if !top.is_empty() {
        contract_top(&mut nodes, &top, exec)?;
    }
    let (order, core) = order_by_level(&nodes);
    let adjacency = renumber(&nodes, &order, exec)?;
    // Deallocating a million lists is slow enough to parallelize.
    exec.for_each(
        nodes.chunks_mut(NODES_PER_TASK),
        || (),
        |_, nodes| {
            nodes.fill_with(Node::default);
            Ok(())
        },
    )?;
    drop(nodes);
    Ok((Hierarchy { core, adjacency, stalls_on_demand }, order))
}

fn renumber(nodes: &[Node], order: &[u32], exec: &Exec) -> Result<Adjacency> {
    let position = inverse_permutation(order, nodes.len());
    let total = nodes.iter().map(|node| node.edges.len()).sum();
    check_graph_memory(nodes.len(), total)?;
    let node = |index: usize| &nodes[order[index] as usize];
    let mut edges = Adjacency::zeroed((0..nodes.len()).map(|index| node(index).edges.len()));
    edges.update_lists(exec, |index, edges| {
        for (new, old) in edges.iter_mut().zip(&node(index).edges) {
            *new = Neighbor { index: position[old.index as usize], ..*old };
        }
        if node(index).is_contracted && edges.len() > MAX_UNSTALLED_DEGREE {
            Neighbor::sort(edges);
        }
        Ok(())
    })?;
    Ok(edges)
}
