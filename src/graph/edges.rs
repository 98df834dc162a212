//! Symmetrization of directed neighbor lists into an undirected graph.

use std::ops::Range;

use super::Graph;
use super::assemble::{Message, assemble};
use crate::adjacency::{Adjacency, Neighbor};
use crate::error::Result;
use crate::parallel::{Exec, ranges};
use crate::union_find::UnionFind;

/// Up to this length, a linear scan of a list is faster than sorting it for binary search.
const MAX_SCANNED_LEN: usize = 48;

/// An undirected edge, with `a < b`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Edge {
    pub a: u32,
    pub b: u32,
    pub length: f64,
}

impl Edge {
    pub fn new(a: u32, b: u32, length: f64) -> Self {
        Self { a: a.min(b), b: a.max(b), length }
    }

    /// A total order, shortest first.
    pub fn key(&self) -> (u64, u32, u32) {
        (self.length.to_bits(), self.a, self.b)
    }
}

/// Joins each vertex to the first `neighbor_count` entries of its list. If the two directions of an
/// edge differ in length, the shorter is used. With `mutual`, a one-directional edge is kept only
/// if it is in the minimum spanning forest of all the edges.
pub(crate) fn build_neighbor_graph(
    lists: &Adjacency,
    neighbor_count: usize,
    mutual: bool,
    exec: &Exec,
) -> Result<Graph> {
    let directed = DirectedLists::new(lists, neighbor_count, exec)?;
    if mutual {
        return Graph::new(lists.len(), &directed.mutual_edges(exec)?, exec);
    }
    let emit = |vertices: Range<usize>, messages: &mut Vec<Message>| {
        for to in vertices.map(|vertex| vertex as u32) {
            let neighbors = directed.get_neighbors(to as usize).iter();
            let missing = neighbors.filter(|neighbor| {
                directed.find_length(neighbor.index, to) != Some(neighbor.distance)
            });
            messages.extend(
                missing.map(|neighbor| (neighbor.index, Neighbor { index: to, ..*neighbor })),
            );
        }
    };
    let listed = |vertex| directed.get_neighbors(vertex).iter().copied();
    Ok(Graph { adjacency: assemble(lists.len(), lists.entries().len(), listed, emit, exec)? })
}

/// The first `neighbor_count` entries of each list, with lookup by neighbor index.
struct DirectedLists<'a> {
    lists: &'a Adjacency,
    neighbor_count: usize,
    /// The same entries sorted by neighbor index, if any list is longer than [`MAX_SCANNED_LEN`].
    sorted: Option<Adjacency>,
}

impl<'a> DirectedLists<'a> {
    fn new(lists: &'a Adjacency, neighbor_count: usize, exec: &Exec) -> Result<Self> {
        let mut directed = Self { lists, neighbor_count, sorted: None };
        if neighbor_count > MAX_SCANNED_LEN
            && lists.iter().any(|neighbors| neighbors.len() > MAX_SCANNED_LEN)
        {
            let mut sorted = lists.truncated(neighbor_count, exec)?;
            sorted.update_lists(exec, |_, neighbors| {
                neighbors.sort_unstable_by_key(|neighbor| neighbor.index);
                Ok(())
            })?;
            directed.sorted = Some(sorted);
        }
        Ok(directed)
    }

    #[inline(always)]
    fn get_neighbors(&self, vertex: usize) -> &[Neighbor] {
        let neighbors = &self.sorted.as_ref().unwrap_or(self.lists)[vertex];
        &neighbors[..self.neighbor_count.min(neighbors.len())]
    }

    /// The length of the directed edge `from -> to`, if it exists.
    #[inline(always)]
    fn find_length(&self, from: u32, to: u32) -> Option<f64> {
        let neighbors = self.get_neighbors(from as usize);
        let offset = if neighbors.len() > MAX_SCANNED_LEN {
            neighbors.binary_search_by_key(&to, |neighbor| neighbor.index).ok()?
        } else {
            // Without an early exit, the cache misses of consecutive lists overlap.
            let found = |offset, (current, neighbor): (usize, &Neighbor)| {
                if neighbor.index == to { current } else { offset }
            };
            neighbors.iter().enumerate().fold(neighbors.len(), found)
        };
        neighbors.get(offset).map(|neighbor| neighbor.distance)
    }

    fn mutual_edges(&self, exec: &Exec) -> Result<Vec<Edge>> {
        let classify = |_: &mut (), vertices: Range<usize>| {
            let mut mutual = Vec::new();
            let mut directed_only = Vec::new();
            for a in vertices.map(|vertex| vertex as u32) {
                for neighbor in self.get_neighbors(a as usize) {
                    match self.find_length(neighbor.index, a) {
                        Some(_) if a > neighbor.index => {}
                        Some(reverse) => mutual.push(Edge::new(
                            a,
                            neighbor.index,
                            reverse.min(neighbor.distance),
                        )),
                        None => directed_only.push(Edge::new(a, neighbor.index, neighbor.distance)),
                    }
                }
            }
            Ok((mutual, directed_only))
        };
        let mut edges = Vec::new();
        let mut one_sided = Vec::new();
        let tasks = ranges(self.lists.len(), self.lists.lists_per_task());
        exec.fold(
            tasks,
            || (),
            classify,
            |(mutual, directed_only)| {
                edges.extend(mutual);
                one_sided.extend(directed_only);
            },
        )?;

        // Kruskal's algorithm.
        exec.each([&mut edges, &mut one_sided], |edges| edges.sort_unstable_by_key(Edge::key))?;
        let sets = UnionFind::new(self.lists.len());
        let mut mutual = edges.iter().peekable();
        one_sided.retain(|edge| {
            while let Some(shorter) = mutual.next_if(|other| other.key() < edge.key()) {
                sets.union(shorter.a, shorter.b);
            }
            sets.union(edge.a, edge.b)
        });
        edges.append(&mut one_sided);
        Ok(edges)
    }
}
