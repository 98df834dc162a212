//! Undirected graphs with edge lengths, and their construction from neighbor lists.

mod assemble;
mod bridges;
mod components;
mod edges;
mod matrix;
#[cfg(test)]
mod tests;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub(crate) use bridges::{all_bridges, spanning_bridges};
pub(crate) use components::Components;
pub(crate) use edges::{Edge, build_neighbor_graph};

use self::assemble::{Message, assemble};
use crate::adjacency::{Adjacency, NONE, Neighbor, inverse_permutation};
use crate::error::{Error, Result, ensure};
use crate::parallel::{Control, Exec};

/// The largest accepted edge length. Sums of squares of larger lengths could overflow.
pub(crate) const MAX_LENGTH: f64 = 1e140;

/// An undirected graph whose edges have lengths. A zero-length edge is an edge.
///
/// ```
/// let graph = isospan::Graph::from_edges(3, [(0, 1, 2.0), (1, 2, 0.5)])?;
/// assert_eq!(graph.neighbors(1).collect::<Vec<_>>(), [(0, 2.0), (2, 0.5)]);
/// # Ok::<(), isospan::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Graph {
    /// Both directions of each edge. Each list is sorted by neighbor index.
    pub(crate) adjacency: Adjacency,
}

impl Graph {
    /// A graph on `len` vertices. Self-loops are dropped, and of parallel edges the shortest is
    /// kept.
    pub fn from_edges(
        len: usize,
        edges: impl IntoIterator<Item = (usize, usize, f64)>,
    ) -> Result<Self> {
        ensure!(
            len <= i32::MAX as usize,
            InvalidInput,
            "a graph can have at most {} vertices, not {len}",
            i32::MAX
        );
        crate::memory::check_memory(
            64.0 * len as f64,
            || format!("a graph of {len} vertices"),
            "use fewer vertices or edges",
        )?;
        let mut valid_edges = Vec::new();
        for (a, b, length) in edges {
            ensure!(
                a.max(b) < len,
                InvalidInput,
                "edge ({a}, {b}) is outside a graph of {len} vertices"
            );
            check_length(a, b, length)?;
            if a != b {
                let describe = || format!("the edges of a graph of {len} vertices");
                crate::memory::reserve(
                    &mut valid_edges,
                    1,
                    describe,
                    "use fewer vertices or edges",
                )?;
                valid_edges.push(Edge::new(a as u32, b as u32, length.abs()));
            }
        }
        Self::new(len, &valid_edges, &Control::new().threads(1).start())
    }

    /// Requires valid edges.
    pub(crate) fn new(len: usize, edges: &[Edge], exec: &Exec) -> Result<Self> {
        // Each direction of an edge is held once as a message, and once in the adjacency lists.
        let bytes = 2 * edges.len() * (size_of::<Message>() + size_of::<Neighbor>()) + 16 * len;
        crate::memory::check_memory(
            bytes as f64,
            || format!("a graph of {} edges", edges.len()),
            "use fewer vertices or edges",
        )?;
        Self::from_lists_and_edges(len, 0, |_| std::iter::empty(), edges, exec)
    }

    /// A copy of this graph with `edges` added. Requires valid edges.
    pub(crate) fn with_edges(&self, edges: &[Edge], exec: &Exec) -> Result<Self> {
        let listed = |vertex: usize| self.adjacency[vertex].iter().copied();
        Self::from_lists_and_edges(self.len(), self.adjacency.entries().len(), listed, edges, exec)
    }

    /// The graph on `len` vertices with the valid `edges` and the entries `listed(vertex)`. Those
    /// must contain both directions of their edges, and number about `entry_count`.
    pub(crate) fn from_lists_and_edges<List: ExactSizeIterator<Item = Neighbor>>(
        len: usize,
        entry_count: usize,
        listed: impl Fn(usize) -> List + Sync,
        edges: &[Edge],
        exec: &Exec,
    ) -> Result<Self> {
        // Each vertex range emits a proportional slice of `edges`.
        let first_edge =
            |vertex: usize| (vertex as u128 * edges.len() as u128 / len as u128) as usize;
        let emit = |vertices: Range<usize>, messages: &mut Vec<Message>| {
            for &Edge { a, b, length } in
                &edges[first_edge(vertices.start)..first_edge(vertices.end)]
            {
                messages.extend([
                    (a, Neighbor { index: b, distance: length }),
                    (b, Neighbor { index: a, distance: length }),
                ]);
            }
        };
        Ok(Self { adjacency: assemble(len, entry_count + 2 * edges.len(), listed, emit, exec)? })
    }

    /// The number of vertices.
    pub fn len(&self) -> usize {
        self.adjacency.len()
    }

    /// Whether there are no vertices.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The neighbors of `vertex` in ascending order, with the edge lengths. Empty if `vertex` is
    /// out of range.
    pub fn neighbors(&self, vertex: usize) -> impl ExactSizeIterator<Item = (usize, f64)> + Clone {
        let neighbors = if vertex < self.len() { &self.adjacency[vertex] } else { &[] };
        neighbors.iter().map(|neighbor| (neighbor.index as usize, neighbor.distance))
    }

    /// Each edge once, as `(a, b, length)` with `a < b`.
    pub fn edges(&self) -> impl Iterator<Item = (usize, usize, f64)> + Clone {
        (0..self.len()).flat_map(|a| {
            self.neighbors(a).filter(move |&(b, _)| a < b).map(move |(b, length)| (a, b, length))
        })
    }

    /// The subgraph induced by `vertices`, which ascend, renumbered from zero.
    pub(crate) fn induced(&self, vertices: &[u32]) -> Self {
        let new_indices = inverse_permutation(vertices, self.len());
        let list = |&vertex: &u32| {
            self.adjacency[vertex as usize]
                .iter()
                .copied()
                .filter(|neighbor| new_indices[neighbor.index as usize] != NONE)
        };
        Self { adjacency: vertices.iter().map(list).collect::<Adjacency>().reindexed(&new_indices) }
    }
}

#[inline]
fn is_valid_length(length: f64) -> bool {
    (0.0..=MAX_LENGTH).contains(&length)
}

#[inline]
pub(crate) fn check_length(a: usize, b: usize, length: f64) -> Result<()> {
    if is_valid_length(length) { Ok(()) } else { Err(invalid_length_error(a, b, length)) }
}

#[cold]
fn invalid_length_error(a: usize, b: usize, length: f64) -> Error {
    let fault = match length {
        _ if length.is_nan() => "NaN".into(),
        f64::INFINITY => "infinity".into(),
        ..0.0 => format!("negative ({length})"),
        _ => format!("too large ({length:e}); the limit is {MAX_LENGTH:e}"),
    };
    Error::InvalidInput(format!("the distance between {a} and {b} is {fault}"))
}

/// Serialized as each vertex's edges to higher vertices, so that the decoded size is bounded by the
/// file size.
impl Serialize for Graph {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.adjacency.iter().enumerate().map(|(a, neighbors)| {
            &neighbors[neighbors.partition_point(|neighbor| neighbor.index as usize <= a)..]
        }))
    }
}

impl<'de> Deserialize<'de> for Graph {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let lists = Vec::<Vec<Neighbor>>::deserialize(deserializer)?;
        let edges = lists.iter().enumerate().flat_map(|(a, neighbors)| {
            neighbors.iter().map(move |neighbor| (a, neighbor.index as usize, neighbor.distance))
        });
        Self::from_edges(lists.len(), edges).map_err(serde::de::Error::custom)
    }
}
