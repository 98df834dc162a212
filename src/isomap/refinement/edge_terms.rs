//! The stress terms of a graph's edges.

use super::laplacian::Laplacian;
use super::stress::{MIN_EMBEDDED_DISTANCE, Terms};
use crate::adjacency::{Adjacency, Neighbor};
use crate::error::Result;
use crate::parallel::Exec;

/// An edge of length d has the weight `1 / max(d, distance_floor)^2`.
pub(super) struct EdgeTerms {
    /// Adjacency lists, with each edge stored at both endpoints.
    pub edges: Adjacency,
    pub distance_floor: f64,
}

impl EdgeTerms {
    #[inline(always)]
    pub fn weight(&self, edge: Neighbor) -> f64 {
        edge.distance.max(self.distance_floor).powi(-2)
    }

    /// [`Terms::evaluate`] for the vertices from `first` whose rows `gradient` holds.
    #[inline(always)]
    fn evaluate_rows(
        &self,
        first: usize,
        dimension: usize,
        points: &[f64],
        gradient: &mut [f64],
    ) -> f64 {
        let get_point = |vertex: usize| &points[vertex * dimension..][..dimension];
        let mut total = 0.0;
        for (gradient, vertex) in gradient.chunks_exact_mut(dimension).zip(first..) {
            gradient.fill(0.0);
            for &edge in &self.edges[vertex] {
                let pairs = get_point(vertex).iter().zip(get_point(edge.index as usize));
                let differences = pairs.map(|(lhs, rhs)| lhs - rhs);
                let square: f64 = differences.clone().map(|value| value * value).sum();
                let embedded = square.sqrt() + MIN_EMBEDDED_DISTANCE;
                let error = embedded - edge.distance;
                // w (e - d) / e, in one division.
                let factor = error / (edge.distance.max(self.distance_floor).powi(2) * embedded);
                total += factor * embedded * error;
                gradient
                    .iter_mut()
                    .zip(differences)
                    .for_each(|(sum, value)| *sum += factor * value);
            }
        }
        total
    }
}

impl Terms for EdgeTerms {
    fn evaluate(&self, points: &[f64], gradient: &mut [f64], exec: &Exec) -> Result<f64> {
        let dimension = points.len() / self.edges.len();
        let chunk_length = self.edges.lists_per_task();
        let evaluate_chunk = |_: &mut (), (chunk, gradient): (usize, &mut [f64])| {
            let first = chunk * chunk_length;
            // A constant dimension unrolls the inner loops.
            Ok(match dimension {
                2 => self.evaluate_rows(first, 2, points, gradient),
                3 => self.evaluate_rows(first, 3, points, gradient),
                _ => self.evaluate_rows(first, dimension, points, gradient),
            })
        };
        let chunks = gradient.chunks_mut(chunk_length * dimension).enumerate();
        Ok(exec.map(chunks, || (), evaluate_chunk)?.iter().sum())
    }

    fn sum_weighted_squares(&self) -> f64 {
        self.edges.entries().iter().map(|&edge| self.weight(edge) * edge.distance.powi(2)).sum()
    }

    fn build_laplacian(&self, _: &Exec) -> Result<Laplacian> {
        let entries = self.edges.iter().zip(0..).flat_map(|(edges, vertex)| {
            edges.iter().map(move |&edge| (vertex, (edge.index, self.weight(edge) as f32)))
        });
        Ok(Laplacian::new(vec![0.0; self.edges.len()], entries))
    }
}
