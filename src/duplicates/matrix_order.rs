//! A vertex numbering for precomputed distances that does not depend on the row order.

use super::UniqueRows;
use crate::adjacency::{arange, inverse_permutation};
use crate::error::Result;
use crate::parallel::Exec;
use crate::precomputed::Matrix;

impl UniqueRows {
    /// Renumbers the vertices by the sum of their finite distances in `matrix`. Ties keep their
    /// order.
    pub fn sort_by_distance_sum(&self, matrix: &Matrix<'_>, exec: &Exec) -> Result<Self> {
        let sum_rows = |buffer: &mut Vec<f64>, rows: &[u32]| {
            let sum_row = |&row: &u32| {
                let mirrored = matrix.one_sided(row as usize).iter().map(|entry| entry.distance);
                let distances = matrix.read(row as usize, buffer).values.iter().copied();
                distances.chain(mirrored).filter(|distance| distance.is_finite()).sum()
            };
            Ok(rows.iter().map(sum_row).collect::<Vec<f64>>())
        };
        let sums =
            exec.map(self.first.chunks(matrix.rows_per_task()), Vec::new, sum_rows)?.concat();
        let mut order = arange(sums.len());
        order.sort_by(|&lhs, &rhs| sums[lhs as usize].total_cmp(&sums[rhs as usize]));
        let ranks = inverse_permutation(&order, order.len());
        Ok(Self {
            first: order.iter().map(|&vertex| self.first[vertex as usize]).collect(),
            vertex: self.vertex.iter().map(|&vertex| ranks[vertex as usize]).collect(),
        })
    }
}
