//! Multi-source shortest paths. A *sweep* computes the distances from one block of sources, one per
//! SIMD lane, to all vertices.
//!
//! [`Paths`] renumbers the vertices. Its methods take and return [`Position`]s in that numbering.

mod block;
mod contraction;
mod core_search;
mod dijkstra;
mod distance_rows;
mod floyd_warshall;
mod hierarchy;
mod label_correcting;
mod lanes;
mod level_order;
mod precision;
mod prepare;
mod reordered_graph;
#[cfg(test)]
mod tests;
mod top_contraction;
mod vertex_order;
mod voronoi;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

pub(crate) use block::{Block, GROUP_SIZE, Real};
pub(crate) use dijkstra::shortest_path;
pub(crate) use distance_rows::{check_distance_rows, fill_distance_rows};
pub(crate) use lanes::Labels;
pub(crate) use precision::Precision;
pub(crate) use reordered_graph::{DistanceScale, ReorderedGraph};
pub(crate) use voronoi::VoronoiPartition;

use crate::adjacency::{Adjacency, NONE, Neighbor};
use crate::error::Result;
use crate::ids::{Position, Vertex};
use crate::parallel::Exec;
use dijkstra::Dijkstra;
use hierarchy::{Hierarchy, SearchState, Sweep};

/// The cost of Dijkstra's algorithm from a block of sources, in SIMD relaxations per edge.
const DIJKSTRA_RELAXATIONS_PER_EDGE: f64 = 100.0;

/// How shortest paths are found. All give the same lengths, up to rounding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PathMethod {
    /// A contraction hierarchy where that is faster, with many sources at once in SIMD lanes.
    #[default]
    Auto,
    /// Dijkstra's algorithm from each source.
    Dijkstra,
    /// Floyd-Warshall: cubic time, and memory for the whole matrix.
    FloydWarshall,
}

/// A graph prepared for shortest paths.
#[derive(Serialize, Deserialize)]
pub(crate) struct Paths<'a> {
    order: Vec<Vertex>,
    position: Vec<Position>,
    algorithm: Algorithm<'a>,
}

#[derive(Serialize, Deserialize)]
enum Algorithm<'a> {
    Hierarchy(Hierarchy),
    Dijkstra(Adjacency),
    Matrix(Cow<'a, [f64]>),
}

/// The scratch buffers of one thread's sweeps.
#[derive(Default)]
pub(crate) struct Workspace {
    distances: Vec<Labels>,
    search_state: SearchState,
    dijkstra: Dijkstra,
}

impl Workspace {
    /// The last sweep's distances to the first `target_count` positions.
    pub fn distances(&self, target_count: usize) -> &[Labels] {
        &self.distances[..target_count]
    }

    /// Like [`Self::distances`], but moves the buffer out to avoid a copy.
    pub fn take(&mut self, target_count: usize) -> Vec<Labels> {
        self.distances.truncate(target_count);
        std::mem::take(&mut self.distances)
    }
}

impl<'a> Paths<'a> {
    /// Preprocesses `graph` as far as `source_count` sources amortize. With 0 sources it does not
    /// contract.
    pub fn new(
        graph: ReorderedGraph,
        method: PathMethod,
        source_count: usize,
        exec: &Exec,
    ) -> Result<Self> {
        let ReorderedGraph { order, adjacency } = graph;
        Ok(match method {
            PathMethod::Auto => {
                let (hierarchy, ranked) = prepare::prepare(adjacency, source_count, exec)?;
                let order = ranked.iter().map(|&index| order[index as usize]).collect();
                Self::with_order(order, Algorithm::Hierarchy(hierarchy))
            }
            PathMethod::Dijkstra => Self::with_order(order, Algorithm::Dijkstra(adjacency)),
            PathMethod::FloydWarshall => {
                let matrix = floyd_warshall::floyd_warshall(&adjacency, exec)?;
                Self::with_order(order, Algorithm::Matrix(matrix.into()))
            }
        })
    }

    /// Wraps a precomputed row-major `len` by `len` distance matrix.
    pub fn from_matrix(len: usize, matrix: &'a [f64]) -> Self {
        Self::with_order((0..len).map(Vertex::new).collect(), Algorithm::Matrix(matrix.into()))
    }

    fn with_order(order: Vec<Vertex>, algorithm: Algorithm<'a>) -> Self {
        let vertices = order.iter().max().map_or(0, |last| last.index() + 1);
        let mut position = vec![Position(NONE); vertices];
        for (index, vertex) in order.iter().enumerate() {
            position[vertex.index()] = Position::new(index);
        }
        Self { order, position, algorithm }
    }

    pub fn len(&self) -> usize {
        self.order.len()
    }

    /// The vertex at each position.
    pub fn order(&self) -> &[Vertex] {
        &self.order
    }

    pub fn vertex(&self, position: Position) -> Vertex {
        self.order[position.index()]
    }

    pub fn position(&self, vertex: Vertex) -> Position {
        self.position[vertex.index()]
    }

    /// Whether sweeps support every [`Precision`]. Otherwise they require `F64`.
    pub fn supports_integer_lanes(&self) -> bool {
        matches!(self.algorithm, Algorithm::Hierarchy(_))
    }

    /// The number of uncontracted vertices, which have the first positions.
    pub fn core(&self) -> usize {
        match &self.algorithm {
            Algorithm::Hierarchy(hierarchy) => hierarchy.core,
            Algorithm::Dijkstra(_) | Algorithm::Matrix(_) => self.len(),
        }
    }

    /// The estimated edge relaxations of one sweep: a fixed count, and a count per target.
    pub fn sweep_cost(&self) -> (f64, f64) {
        match &self.algorithm {
            Algorithm::Hierarchy(hierarchy) => hierarchy.sweep_cost(),
            Algorithm::Dijkstra(adjacency) => (
                DIJKSTRA_RELAXATIONS_PER_EDGE
                    * (adjacency.entries().len() + adjacency.len()) as f64,
                0.0,
            ),
            Algorithm::Matrix(_) => (0.0, 0.0),
        }
    }

    /// The maximum size of a [`Workspace`] in bytes.
    pub fn workspace_bytes(&self) -> usize {
        // A core search holds a copy of the labels, a mask and two queue entries per vertex.
        let core_bytes = size_of::<Labels>() + 16;
        self.len() * size_of::<Labels>() + self.core() * core_bytes
    }

    /// The distances from `sources`, at most one block, to the positions below `target_count`. That
    /// count is rounded up to a multiple of the block size, with zeros past the last vertex. Unused
    /// lanes repeat the last source.
    ///
    /// `core_labels` is empty, or holds the first [`Self::core`] labels of an earlier sweep from
    /// the same sources, which skips the core search.
    pub fn sweep<'w>(
        &self,
        sources: &[Position],
        precision: Precision,
        core_labels: &[Labels],
        target_count: usize,
        workspace: &'w mut Workspace,
        exec: &Exec,
    ) -> Result<&'w [Labels]> {
        let self_edges: Vec<_> =
            sources.iter().map(|to| Neighbor { index: to.0, distance: 0.0 }).collect();
        let seeds: Vec<_> = self_edges.chunks(1).collect();
        self.run_sweep(&seeds, precision, core_labels, target_count, workspace, exec)
    }

    /// Like [`Self::sweep`] to every position, from sources outside the graph. `seeds` holds each
    /// source's edges to positions.
    pub fn sweep_from_seeds<'w>(
        &self,
        seeds: &[&[Neighbor]],
        precision: Precision,
        workspace: &'w mut Workspace,
        exec: &Exec,
    ) -> Result<&'w [Labels]> {
        self.run_sweep(seeds, precision, &[], self.len(), workspace, exec)
    }

    fn run_sweep<'w>(
        &self,
        seeds: &[&[Neighbor]],
        precision: Precision,
        core_labels: &[Labels],
        target_count: usize,
        workspace: &'w mut Workspace,
        exec: &Exec,
    ) -> Result<&'w [Labels]> {
        debug_assert!(precision == Precision::F64 || self.supports_integer_lanes());
        let Workspace { distances, search_state, dijkstra } = workspace;
        let len = self.len();
        let padded = len.next_multiple_of(precision.sources());
        if distances.len() < padded {
            let describe = || format!("shortest paths among {len} vertices");
            crate::memory::check_memory(
                self.workspace_bytes() as f64,
                describe,
                "use fewer threads",
            )?;
            distances.resize(padded, Labels::ZERO);
        }
        let padded_target_count = target_count.next_multiple_of(precision.sources());
        let target_count = padded_target_count.min(len);
        match &self.algorithm {
            Algorithm::Hierarchy(hierarchy) => {
                let sweep =
                    Sweep { seeds, scale: precision.step().recip(), core_labels, target_count };
                match precision {
                    Precision::F64 => hierarchy.sweep::<f64>(&sweep, distances, search_state, exec),
                    Precision::U32(_) => {
                        hierarchy.sweep::<u32>(&sweep, distances, search_state, exec)
                    }
                    Precision::U16(_) => {
                        hierarchy.sweep::<u16>(&sweep, distances, search_state, exec)
                    }
                }?
            }
            Algorithm::Matrix(matrix) => {
                floyd_warshall::gather(matrix, len, seeds, &mut distances[..target_count])
            }
            Algorithm::Dijkstra(adjacency) => {
                dijkstra.sweep(adjacency, seeds, &mut distances[..target_count], exec)?
            }
        }
        Ok(&distances[..padded_target_count])
    }
}
