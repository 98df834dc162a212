//! The graph indexed by the caller's rows, with duplicates expanded from their shared vertex.

use super::Neighborhood;
use crate::adjacency::{Adjacency, Neighbor};
use crate::error::{Error, Result, ensure};
use crate::graph::{Edge, Graph};
use crate::ids::{RowId, Vertex};
use crate::parallel::Exec;
use crate::paths::shortest_path;

/// Peak bytes per duplicate row: its edge in a growing `Vec`, its reverse edge, and an entry at
/// each endpoint.
const BYTES_PER_DUPLICATE: f64 = 88.0;

impl Neighborhood {
    /// The number of rows, duplicates included.
    pub fn row_count(&self) -> usize {
        self.unique_rows.vertex.len()
    }

    pub fn vertex_of(&self, row: RowId) -> Vertex {
        Vertex(self.unique_rows.vertex[row.index()])
    }

    pub fn first_row(&self, vertex: Vertex) -> RowId {
        RowId(self.unique_rows.first[vertex.index()])
    }

    /// Returns an error if [`Self::to_row_graph`] would not fit in memory.
    pub fn check_row_graph_memory(&self) -> Result<()> {
        let (row_count, links) = (self.row_count(), self.graph.adjacency.entries().len());
        let bytes = Adjacency::bytes(2 * row_count, links)
            + BYTES_PER_DUPLICATE * (row_count - self.graph.len()) as f64;
        crate::memory::check_memory(
            bytes,
            || format!("the graph of {row_count} rows"),
            "free some memory",
        )
    }

    /// The graph with a vertex per row. Each duplicate is joined to its first occurrence by an edge
    /// of weight 0.
    pub fn to_row_graph(&self, exec: &Exec) -> Result<Graph> {
        let row_neighbors = |row: usize| {
            let vertex = self.vertex_of(RowId::new(row));
            let is_first = self.first_row(vertex).index() == row;
            let links = if is_first { &self.graph.adjacency[vertex.index()] } else { &[] };
            links
                .iter()
                .map(|link| Neighbor { index: self.first_row(Vertex(link.index)).0, ..*link })
        };
        let duplicate_edges = (0..self.row_count()).map(RowId::new).filter_map(|row| {
            let first = self.first_row(self.vertex_of(row));
            (first != row).then(|| Edge::new(first.0, row.0, 0.0))
        });
        let links = self.graph.adjacency.entries().len();
        Graph::from_lists_and_edges(
            self.row_count(),
            links,
            row_neighbors,
            &duplicate_edges.collect::<Vec<_>>(),
            exec,
        )
    }

    /// Each row's connected component before bridging, numbered by first occurrence.
    pub fn row_labels(&self) -> Vec<usize> {
        let mut new_labels = vec![None; self.labels.len()];
        let mut label_count = 0;
        let label_of = |row| {
            let label = self.labels[self.vertex_of(RowId::new(row)).index()];
            *new_labels[label as usize].get_or_insert_with(|| {
                label_count += 1;
                label_count - 1
            })
        };
        (0..self.row_count()).map(label_of).collect()
    }

    /// The row indices along a shortest path from `start` to `end`, both included.
    pub fn shortest_row_path(&self, start: usize, end: usize, exec: &Exec) -> Result<Vec<usize>> {
        let row_count = self.row_count();
        for row in [start, end] {
            ensure!(row < row_count, InvalidInput, "row {row} is not among the {row_count} rows");
        }
        if start == end {
            return Ok(vec![start]);
        }
        let [from, to] = [start, end].map(|row| self.vertex_of(RowId::new(row)));
        let Some(vertices) = shortest_path(&self.graph.adjacency, from.0, to.0, exec)? else {
            return Err(Error::InvalidInput(format!(
                "no path joins rows {start} and {end}: they are in different components"
            )));
        };
        let inner_rows = vertices.into_iter().map(|vertex| self.first_row(Vertex(vertex)).index());
        let mut path: Vec<_> = [start].into_iter().chain(inner_rows).chain([end]).collect();
        path.dedup();
        Ok(path)
    }
}
