//! Duplicates among the samples of a precomputed distance matrix.

use super::{DuplicateSets, DuplicateTest};
use crate::error::Result;
use crate::parallel::Exec;
use crate::precomputed::Matrix;

/// Returns the representative of each row: the lowest index among its duplicates.
pub(crate) fn find_matrix_duplicates(matrix: &Matrix<'_>, exec: &Exec) -> Result<Vec<u32>> {
    let test = DuplicateTest::new(matrix.noise(), matrix.max_distance);
    let mut sets = DuplicateSets::new(matrix.len());
    let mut buffer = Vec::new();
    for (a, stats) in matrix.row_stats.iter().enumerate() {
        let radius = test.search_radius(stats.max);
        if stats.min <= radius {
            let candidates = matrix.off_diagonal(a, &mut buffer).filter(|entry| entry.1 <= radius);
            let is_duplicate = |b, distance| Ok(are_duplicates(matrix, test, a, b, distance));
            sets.union_matches(a, candidates, is_duplicate)?;
            exec.check_cancelled()?;
        }
    }
    Ok(sets.into_representatives())
}

/// Tests rows `a` and `b`, which are `distance` apart, with all other samples as pivots.
fn are_duplicates(
    matrix: &Matrix<'_>,
    test: DuplicateTest,
    a: usize,
    b: usize,
    distance: f64,
) -> bool {
    if !matrix.is_sparse() {
        let pivots = (0..matrix.len()).filter(|&pivot| pivot != a && pivot != b);
        let pivot_distances = pivots.map(|pivot| (matrix.get(a, pivot), matrix.get(b, pivot)));
        return test.are_duplicates(distance, pivot_distances);
    }
    let stored = matrix.rows.stored();
    let distance_from_b =
        |pivot| matrix.rows.offset(b, pivot).map_or(f64::INFINITY, |offset| stored.get(offset));
    let mut buffer = Vec::new();
    let pivots = matrix.off_diagonal(a, &mut buffer).filter(|entry| entry.0 != b);
    test.are_duplicates(distance, pivots.map(|(pivot, from_a)| (from_a, distance_from_b(pivot))))
}
