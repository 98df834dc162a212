//! Contraction of the top of the hierarchy, with a distance table in place of witness searches.
//!
//! Near the top, vertices have high degrees and cannot be partitioned among threads. An all-pairs
//! table of the remaining graph is computed in parallel instead. It reduces each witness search to
//! a lookup, and finds witnesses of any hop count, which minimizes the number of shortcuts.

use std::ops::Range;

use super::contraction::{Node, set_length};
use super::label_correcting::{AllLanes, LabelCorrectingSearch, OneLane};
use super::lanes::{Labels, Lane};
use crate::adjacency::{Adjacency, NONE, Neighbor, inverse_permutation};
use crate::error::Result;
use crate::parallel::{Exec, ranges};

/// A vertex's priority is `degree + level / LEVEL_DIVISOR`. The level term keeps the hierarchy
/// shallow, which shortens upward searches.
const LEVEL_DIVISOR: u32 = 2;

/// Quantized shortest-path distances between all pairs of vertices.
struct DistanceTable {
    /// For each block of sources, the labels of the targets from the block's first source onward.
    blocks: Vec<Vec<Labels>>,
    /// Quantization steps per unit of length.
    scale: f64,
    /// An upper bound on the rounding error in steps: half a step per edge of a path.
    error_bound: f64,
}

impl DistanceTable {
    fn new(graph: &Adjacency, exec: &Exec) -> Result<Self> {
        let len = graph.len();
        let describe = || format!("a table of the distances among {len} vertices");
        crate::memory::check_memory(2.0 * (len as f64).powi(2), describe, "free some memory")?;
        let scale = (f64::from(u32::INFINITE) / estimate_diameter(graph, exec)?).min(f64::MAX);
        let search_block = |search: &mut LabelCorrectingSearch, sources: Range<usize>| {
            let mut labels = vec![u32::UNREACHED; len];
            for (lane, source) in sources.clone().enumerate() {
                labels[source].lanes_mut::<u32>()[lane] = 0;
            }
            let entries = sources.clone().map(|source| source as u32).collect::<Vec<_>>();
            search.run(AllLanes::<u32>::new(scale), graph, &entries, &mut labels, exec)?;
            Ok(labels.split_off(sources.start))
        };
        let blocks = exec.map(ranges(len, u32::COUNT), Default::default, search_block)?;
        Ok(Self { blocks, scale, error_bound: (len / 2 + 1) as f64 })
    }

    /// Whether some path between `a` and `b` is certainly shorter than `length`.
    #[inline]
    fn has_witness(&self, a: u32, b: u32, length: f64) -> bool {
        let (source, target) = (a.min(b) as usize, a.max(b) as usize);
        let (block, lane) = (source / u32::COUNT, source % u32::COUNT);
        let steps = self.blocks[block][target - block * u32::COUNT].lanes::<u32>()[lane];
        steps < u32::INFINITE && f64::from(steps) + self.error_bound < length * self.scale
    }
}

/// Twice the eccentricity of vertex 0. A longer distance, in another connected component,
/// saturates the table, which only costs superfluous shortcuts.
fn estimate_diameter(graph: &Adjacency, exec: &Exec) -> Result<f64> {
    let mut distances = vec![f64::INFINITY; graph.len()];
    distances[0] = 0.0;
    LabelCorrectingSearch::default().run(OneLane::new(1.0), graph, &[0], &mut distances, exec)?;
    Ok(2.0 * distances.into_iter().filter(|distance| distance.is_finite()).fold(0.0, f64::max))
}

/// Contracts the vertices `remaining` of `nodes`, from the lowest degree up. It stops early if
/// the shortcuts outnumber the deleted edges, as in high-dimensional data.
pub(super) fn contract_top(nodes: &mut [Node], remaining: &[u32], exec: &Exec) -> Result<()> {
    let graph: Adjacency =
        remaining.iter().map(|&vertex| nodes[vertex as usize].edges.iter().copied()).collect();
    let graph = graph.reindexed(&inverse_permutation(remaining, nodes.len()));
    let table = DistanceTable::new(&graph, exec)?;
    let keep_shortest = |(edges, vertex): (&[Neighbor], u32)| {
        let is_shortest = |edge: &Neighbor| !table.has_witness(vertex, edge.index, edge.distance);
        edges.iter().copied().filter(is_shortest).collect()
    };
    let mut lists: Vec<Vec<Neighbor>> = graph.iter().zip(0..).map(keep_shortest).collect();

    let mut priorities: Vec<u32> = lists.iter().map(|edges| edges.len() as u32).collect();
    let mut levels = vec![0; lists.len()];
    let mut offsets = vec![0; lists.len()];
    let mut entry_count: usize = lists.iter().map(Vec::len).sum();
    while let Some(vertex) = find_next(&priorities) {
        if entry_count > graph.entries().len() {
            break;
        }
        let upward = std::mem::take(&mut lists[vertex]);
        entry_count -= 2 * upward.len();
        for (rank, &edge) in upward.iter().enumerate() {
            let neighbor = edge.index as usize;
            let edges = &mut lists[neighbor];
            edges.iter().zip(0..).for_each(|(edge, offset)| offsets[edge.index as usize] = offset);
            let contracted_offset = offsets[vertex] as usize;
            entry_count += add_shortcuts(&mut lists, edge, &upward[..rank], &table, &offsets);
            lists[neighbor].swap_remove(contracted_offset);
        }
        for edge in &upward {
            let neighbor = edge.index as usize;
            levels[neighbor] = levels[neighbor].max(levels[vertex] + 1);
            priorities[neighbor] = lists[neighbor].len() as u32 + levels[neighbor] / LEVEL_DIVISOR;
        }
        lists[vertex] = upward;
        priorities[vertex] = NONE;
        nodes[remaining[vertex] as usize].is_contracted = true;
        exec.check_cancelled()?;
    }

    for (mut edges, &vertex) in lists.into_iter().zip(remaining) {
        edges.iter_mut().for_each(|edge| edge.index = remaining[edge.index as usize]);
        nodes[vertex as usize].edges = edges;
    }
    Ok(())
}

/// The first vertex of the lowest priority, unless all are contracted.
fn find_next(priorities: &[u32]) -> Option<usize> {
    let lowest = priorities.iter().copied().min().filter(|&lowest| lowest != NONE)?;
    priorities.iter().position(|&priority| priority == lowest)
}

/// Adds the shortcuts between the neighbor at the end of `incident` and those at the ends of
/// `others`, which are edges of the contracted vertex. Returns the number of new entries.
///
/// `offsets` locates each entry of the first neighbor's list, and is stale for other vertices.
fn add_shortcuts(
    lists: &mut [Vec<Neighbor>],
    incident: Neighbor,
    others: &[Neighbor],
    table: &DistanceTable,
    offsets: &[u32],
) -> usize {
    let from = incident.index;
    let mut added_count = 0;
    for other in others {
        let (to, distance) = (other.index, incident.distance + other.distance);
        let existing = lists[from as usize].get(offsets[to as usize] as usize);
        match existing.filter(|edge| edge.index == to) {
            Some(edge) if edge.distance <= distance => {}
            Some(_) => {
                set_length(&mut lists[from as usize], to, distance);
                set_length(&mut lists[to as usize], from, distance);
            }
            None if table.has_witness(from, to, distance) => {}
            None => {
                lists[from as usize].push(Neighbor { index: to, distance });
                lists[to as usize].push(Neighbor { index: from, distance });
                added_count += 2;
            }
        }
    }
    added_count
}
