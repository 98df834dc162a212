//! Detects matrices of similarities or adjacency, which are mistaken for distances.

use super::matrix::Matrix;
use super::rounding::SINGLE_ROUNDING;
use super::row_stats::RowStats;
use crate::error::{Error, Result, ensure};

/// Rows sampled by `do_small_entries_share_neighbors`.
const SAMPLED_ROWS: usize = 128;
/// The least mean gain in Jaccard index that identifies distances. Radius graphs on a lattice gain
/// 0.25 to 0.6. Fuzzy sets lose, except on high-dimensional noise, where the gain is about zero.
const MIN_OVERLAP_GAIN: f64 = 0.1;
/// Minimum row count for `check_not_fuzzy`. Fewer rows could share their maximum by chance.
const MIN_FUZZY_ROWS: usize = 30;

impl Matrix<'_> {
    /// Rejects a similarity matrix, which is largest on the diagonal. Distances may have small
    /// diagonal entries, as the RMSD of aligned structures does.
    pub(super) fn check_diagonal(&self) -> Result<()> {
        if self.is_adjacency() {
            return Ok(());
        }
        let mut buffer = Vec::new();
        let mut large_diagonal_count = 0;
        for (index, row) in self.row_stats.iter().enumerate() {
            if row.count == 0 || row.diagonal <= SINGLE_ROUNDING || row.diagonal < row.min {
                continue;
            }
            let sum: f64 = self.off_diagonal(index, &mut buffer).map(|entry| entry.1).sum();
            large_diagonal_count += usize::from(row.diagonal >= sum / row.count as f64);
            // In a feature matrix, about half of the diagonal entries exceed their row's mean.
            if row.diagonal >= self.max_distance || large_diagonal_count > self.len() / 4 {
                let diagonal = row.diagonal;
                return Err(Error::InvalidInput(format!(
                    "a precomputed distance matrix must have a zero diagonal, but entry ({index}, \
                     {index}) is {diagonal}, no smaller than the row's other entries. If its columns \
                     are in another order than its rows, reorder them. If it is a similarity \
                     matrix S, pass distances, such as sqrt(S[i, i] + S[j, j] - 2 S[i, j])"
                )));
            }
        }
        Ok(())
    }

    /// Rejects the fuzzy simplicial sets of UMAP and scanpy, in which each row's nearest neighbor
    /// has weight 1 and the others have less. A graph of radius 1 on a lattice has the same maxima.
    pub(super) fn check_not_fuzzy(&self) -> Result<()> {
        let peaks_at_one = |row: &RowStats| {
            (row.max - 1.0).abs() <= SINGLE_ROUNDING && 0.0 < row.min && row.min < 0.5
        };
        let peaks = self.row_stats.iter().filter(|row| peaks_at_one(row)).count();
        let stored: usize = self.row_stats.iter().map(|row| row.count).sum();
        let is_graph = self.len() >= MIN_FUZZY_ROWS && 2 * stored / self.len() < self.len();
        ensure!(
            !(is_graph && 10 * peaks > 9 * self.len()) || self.do_small_entries_share_neighbors(),
            InvalidInput,
            "the largest entry of nearly every row is 1, so this looks like a similarity matrix, \
             such as scanpy's obsp['connectivities']; pass distances, such as obsp['distances']"
        );
        Ok(())
    }

    /// Whether a row shares more neighbors with the column of its smallest entry than with that of
    /// its largest, on average. That is true of distances, and the reverse is true of similarities.
    fn do_small_entries_share_neighbors(&self) -> bool {
        let (mut row_buffer, mut column_buffer) = (Vec::new(), Vec::new());
        let mut total = 0.0;
        let sample = (0..self.len()).step_by(self.len().div_ceil(SAMPLED_ROWS));
        for row in sample.clone() {
            let entries: Vec<_> = self.off_diagonal(row, &mut row_buffer).collect();
            let is_neighbor =
                |column| entries.binary_search_by_key(&column, |entry| entry.0).is_ok();
            let mut jaccard_index = |&(column, _): &(usize, f64)| {
                let others = self.off_diagonal(column, &mut column_buffer);
                let shared_count = others.clone().filter(|entry| is_neighbor(entry.0)).count();
                shared_count as f64 / (entries.len() + others.count() - shared_count) as f64
            };
            let by_value = |lhs: &&(usize, f64), rhs: &&(usize, f64)| lhs.1.total_cmp(&rhs.1);
            total += entries.iter().min_by(by_value).map_or(0.0, &mut jaccard_index);
            total -= entries.iter().max_by(by_value).map_or(0.0, &mut jaccard_index);
        }
        total > MIN_OVERLAP_GAIN * sample.len() as f64
    }

    /// Fails if the matrix is an unweighted adjacency matrix, which defines no nearest neighbors.
    pub fn check_not_connectivity(&self) -> Result<()> {
        let is_row_complete = |index: usize| {
            self.row_stats[index].count + self.one_sided(index).len() == self.len() - 1
        };
        ensure!(
            !self.is_adjacency() || (0..self.len()).all(is_row_complete),
            InvalidInput,
            "every stored distance is 1, so this looks like a connectivity matrix. Make the graph \
             with mode=\"distance\" or, to embed the numbers of hops, use n_neighbors=None and \
             radius=inf"
        );
        Ok(())
    }

    /// Whether some distances are unknown, and all the others are 1. The diagonal holds self-loops.
    fn is_adjacency(&self) -> bool {
        let is_ones = |row: &RowStats| row.count == 0 || (row.min == 1.0 && row.max == 1.0);
        !self.is_complete && self.max_distance == 1.0 && self.row_stats.iter().all(is_ones)
    }
}
