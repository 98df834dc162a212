//! The graph whose edges are the entries of a square matrix.

use super::{Graph, check_length, is_valid_length};
use crate::adjacency::{Adjacency, Neighbor};
use crate::error::{Result, ensure};
use crate::precomputed::check_square_row;
use crate::rows::{Row, Rows, with_slice};

impl Graph {
    /// The graph of a square matrix. Every stored entry of a sparse one is an edge, unless it is
    /// infinite. In a dense one, as in SciPy, zero means no edge too.
    pub fn from_matrix<'a>(matrix: impl Into<Rows<'a>>) -> Result<Self> {
        let matrix = matrix.into();
        let (rows, columns) = (matrix.len(), matrix.width());
        ensure!(rows == columns, InvalidInput, "the graph must be square, not {rows} by {columns}");
        let edges = with_slice!(matrix.stored(), values => match matrix.is_sparse() {
            true => values.len(),
            false => values.iter().filter(|&&value| is_dense_edge(Into::<f64>::into(value))).count(),
        });
        // The entries as stored, transposed, and symmetrized.
        let bytes = 4.0 * size_of::<Neighbor>() as f64 * edges as f64;
        crate::memory::check_memory(
            bytes,
            || format!("a graph of {edges} edges"),
            "use fewer edges",
        )?;
        let mut lists = Adjacency::with_capacity(rows, edges);
        let mut buffer = Vec::new();
        for a in 0..rows {
            let row = matrix.read(a, &mut buffer);
            match row.columns {
                Some(columns)
                    if row.values.iter().fold(true, |all, &x| all & is_valid_length(x)) =>
                {
                    let neighbors = columns.iter().zip(row.values);
                    lists.push(
                        neighbors
                            .map(|(&to, length)| Neighbor { index: to, distance: length.abs() }),
                    );
                }
                _ => {
                    check_square_row(&matrix, a, row)?;
                    push_edges(a, row, &mut lists)?;
                }
            }
        }
        let has_loop = |(neighbors, vertex): (&[Neighbor], u32)| {
            neighbors.iter().fold(false, |any, neighbor| any | (neighbor.index == vertex))
        };
        if lists.iter().zip(0..).any(has_loop) {
            lists.retain(|vertex, neighbor| neighbor.index as usize != vertex);
        }
        Ok(Self { adjacency: if is_symmetric(&lists) { lists } else { symmetrize(&lists) } })
    }
}

fn is_dense_edge(length: f64) -> bool {
    length != 0.0 && length < f64::INFINITY
}

/// Appends the list of row `a`, skipping the entries that are not edges, and clamping rounding
/// errors below zero.
fn push_edges(a: usize, row: Row<'_>, lists: &mut Adjacency) -> Result<()> {
    let is_edge = |length: f64| is_dense_edge(length) || (length == 0.0 && row.columns.is_some());
    let edges = row.entries().filter(|entry| is_edge(entry.1));
    let neighbors =
        edges.map(|(to, length)| Neighbor { index: to as u32, distance: length.max(0.0).abs() });
    lists
        .push(neighbors)
        .iter()
        .try_for_each(|neighbor| check_length(a, neighbor.index as usize, neighbor.distance))
}

/// Whether `lists`, which are sorted and have no self-loops, contain both directions of each edge
/// with equal lengths.
fn is_symmetric(lists: &Adjacency) -> bool {
    // In a symmetric graph, the reverse edges of a vertex are visited in the order of its own list.
    let mut cursors: Vec<_> = lists.iter().map(<[Neighbor]>::iter).collect();
    lists.iter().zip(0..).all(|(neighbors, vertex)| {
        let later = &neighbors[neighbors.len() - cursors[vertex as usize].len()..];
        later.iter().all(|neighbor| {
            vertex < neighbor.index
                && cursors[neighbor.index as usize].next()
                    == Some(&Neighbor { index: vertex, ..*neighbor })
        })
    })
}

/// The union of the sorted lists `forward` and their transpose. Of two directions the shorter is
/// kept.
fn symmetrize(forward: &Adjacency) -> Adjacency {
    let reversed = forward.iter().zip(0..).flat_map(|(neighbors, to)| {
        neighbors.iter().map(move |neighbor| (neighbor.index, Neighbor { index: to, ..*neighbor }))
    });
    let transposed = Adjacency::from_pairs(forward.len(), reversed);
    let mut lists = Adjacency::with_capacity(forward.len(), 2 * transposed.entries().len());
    let mut merged = Vec::new();
    for (mut outgoing, mut incoming) in forward.iter().zip(transposed.iter()) {
        // A branch-free merge, since the comparison is unpredictable.
        while let (Some(&a), Some(&b)) = (outgoing.first(), incoming.first()) {
            let (takes_a, takes_b) = (a.index <= b.index, b.index <= a.index);
            let bits = |neighbor: Neighbor, is_taken: bool| {
                neighbor.distance.to_bits() | (u64::from(!is_taken) << 63)
            };
            let length = f64::from_bits(bits(a, takes_a).min(bits(b, takes_b)));
            merged.push(Neighbor { index: a.index.min(b.index), distance: length });
            outgoing = &outgoing[usize::from(takes_a)..];
            incoming = &incoming[usize::from(takes_b)..];
        }
        lists.push(merged.drain(..).chain(outgoing.iter().chain(incoming).copied()));
    }
    lists
}
