//! Zeros in a dense matrix that violate the triangle inequality.
//!
//! Two samples at distance 0 are equally far from any third sample, up to rounding. A zero that
//! the other distances contradict is a missing value, and would become a shortcut edge.

use std::cmp::Reverse;

use super::matrix::{Layout, Matrix};
use super::rounding::max_finite;
use crate::error::{Error, Result, ensure};
use crate::parallel::Exec;

/// Rows sampled by `check_zero_fill`.
const SAMPLED_ROWS: usize = 128;
/// Zeros sampled in each of those rows.
const SAMPLED_ZEROS: usize = 8;
/// A difference between two rows' distances to a third sample above this fraction of their largest
/// distance contradicts a zero. Distances that were only rounded to zero stay well below it.
const LARGE_DIFFERENCE: f64 = 0.25;
/// A difference above this fraction does too, unless rounding explains it. A zero between adjacent
/// sheets of a Swiss roll gives 0.2, and one between nearest neighbors about 0.03.
const MATERIAL_DIFFERENCE: f64 = 0.1;
/// Third samples that must contradict one zero. With just one, its own entry could be the error.
const MIN_WITNESSES: usize = 2;

const ZERO_ADVICE: &str = "Pass the true distance, or infinity if it is unknown. For an edge of \
                           length 0, store the zero in a sparse matrix";

/// The evidence against the zero at `(row, column)`.
struct Contradiction {
    row: usize,
    column: usize,
    witness_count: usize,
    /// The witness with the largest difference.
    witness: Third,
}

/// A sample's distances to the two samples that a zero joins.
#[derive(Clone, Copy)]
struct Third {
    index: usize,
    lhs: f64,
    rhs: f64,
}

impl Third {
    fn difference(&self) -> f64 {
        (self.lhs - self.rhs).abs()
    }
}

/// The number of `thirds` that contradict a zero, and the one with the largest difference.
fn find_witnesses(
    thirds: impl Iterator<Item = Third> + Clone,
    max_distance: f64,
) -> Option<(usize, Third)> {
    let thirds = thirds.filter(|third| third.difference().is_finite());
    let is_material = |third: &Third| third.difference() > MATERIAL_DIFFERENCE * max_distance;
    thirds.clone().find(is_material)?;

    // If the distances were rounded to multiples of a step, no positive one is below the step, nor
    // is any positive difference.
    let multiples = thirds.clone().flat_map(|third| [third.lhs, third.rhs, third.difference()]);
    let step = multiples.filter(|&value| value > 0.0).fold(f64::INFINITY, f64::min);
    // Square roots keep the triangle inequality true for squared and cosine distances.
    let root = |distance: f64| distance.max(0.0).sqrt();
    let witnesses = thirds.filter(is_material).filter(|third| {
        third.difference() > (LARGE_DIFFERENCE * max_distance).max(2.0 * step)
            || (root(third.lhs) - root(third.rhs)).abs() > 2.0 * root(step)
    });
    let witness = witnesses.clone().max_by(|a, b| a.difference().total_cmp(&b.difference()))?;
    Some((witnesses.count(), witness))
}

/// Rejects the zero between new sample `query`, whose row is `distances`, and training row `column`
/// if all of that row's `neighbors`, as (training row, distance), contradict it.
pub(crate) fn check_query_zero(
    query: usize,
    distances: &[f64],
    column: usize,
    neighbors: impl Iterator<Item = (usize, f64)> + Clone,
) -> Result<()> {
    let thirds = neighbors.map(|(index, rhs)| Third { index, lhs: distances[index], rhs });
    let thirds = thirds.filter(|third| third.lhs.is_finite());
    // For a training row's own zero this ends the test, before any pass over `distances`.
    if thirds.clone().any(|third| third.lhs <= third.rhs) {
        return Ok(());
    }
    match find_witnesses(thirds.clone(), max_finite(distances)) {
        Some((count, Third { index, lhs, rhs })) if count >= MIN_WITNESSES.max(thirds.count()) => {
            Err(Error::InvalidInput(format!(
                "the distance between row {query} and training row {column} is 0, but their \
                 distances to training row {index} are {lhs} and {rhs}. {ZERO_ADVICE}"
            )))
        }
        _ => Ok(()),
    }
}

impl Matrix<'_> {
    /// Rejects zeros that stand for missing distances. A stored zero in a sparse matrix is an edge.
    pub(super) fn check_zeros(&self, exec: &Exec) -> Result<()> {
        let rows_with_zeros: Vec<_> =
            (0..self.len()).filter(|&row| self.row_stats[row].min <= 0.0).collect();
        if self.layout == Layout::Sparse || rows_with_zeros.is_empty() {
            return Ok(());
        }
        self.check_zero_fill(&rows_with_zeros)?;
        let task = |[lhs, rhs]: &mut [Vec<f64>; 2], rows: &[usize]| {
            let found = rows.iter().filter_map(|&row| self.find_contradiction(row, lhs, rhs));
            Ok(found.min_by_key(Contradiction::sort_key))
        };
        let batches = rows_with_zeros.chunks(self.rows_per_task().max(1));
        let found = exec.map(batches, Default::default, task)?;
        match found.into_iter().flatten().min_by_key(Contradiction::sort_key) {
            Some(contradiction) => Err(self.describe_contradiction(&contradiction)),
            None => Ok(()),
        }
    }

    /// Fails if zero encodes "no edge": if a row has on average more than one contradicted zero.
    fn check_zero_fill(&self, rows_with_zeros: &[usize]) -> Result<()> {
        let stride = rows_with_zeros.len().div_ceil(SAMPLED_ROWS);
        let mut estimated_count = 0.0;
        let mut buffer = Vec::new();
        for &a in rows_with_zeros.iter().step_by(stride) {
            let zeros = self.off_diagonal(a, &mut buffer).filter(|entry| entry.1 <= 0.0);
            let zeros: Vec<_> = zeros.map(|entry| entry.0).collect();
            let sample = zeros.iter().step_by(zeros.len().div_ceil(SAMPLED_ZEROS));
            let weight = (stride * zeros.len()) as f64 / sample.len() as f64;
            for &b in sample.filter(|&&b| self.has_large_difference(a, b)) {
                estimated_count += weight;
                ensure!(
                    estimated_count <= self.len() as f64,
                    InvalidInput,
                    "the distance matrix seems to use 0 for \"no edge\": entry ({a}, {b}) is 0, but \
                     those rows are far apart by their other distances, and many more are like it. \
                     Pass a sparse matrix of the known distances, or use infinity for the others"
                );
            }
        }
        Ok(())
    }

    fn has_large_difference(&self, a: usize, b: usize) -> bool {
        let threshold = LARGE_DIFFERENCE * self.row_stats[a].max.max(self.row_stats[b].max);
        let difference = |third: usize| (self.get(a, third) - self.get(b, third)).abs();
        let thirds = (0..self.len()).filter(|&third| third != a && third != b);
        thirds.map(difference).any(|difference| difference > threshold && difference.is_finite())
    }

    /// Tests the most suspect zero of `row` against every third sample, in time linear in the row.
    fn find_contradiction(
        &self,
        row: usize,
        row_buffer: &mut Vec<f64>,
        column_buffer: &mut Vec<f64>,
    ) -> Option<Contradiction> {
        let lhs = self.read(row, row_buffer).values;
        let column = self.find_suspect_zero(row, lhs)?;
        let rhs = self.read(column, column_buffer).values;
        let max_distance = self.row_stats[row].max.max(self.row_stats[column].max);
        let thirds = (0..self.len()).filter(|&third| third != row && third != column);
        let thirds = thirds.map(|index| Third { index, lhs: lhs[index], rhs: rhs[index] });
        let (witness_count, witness) = find_witnesses(thirds, max_distance)?;
        let contradiction = Contradiction { row, column, witness_count, witness };
        (witness_count >= MIN_WITNESSES.min(self.len() - 2)).then_some(contradiction)
    }

    /// The column, among the zeros of `row`, that differs most from `row` at two pivots: its
    /// nearest sample at a positive distance, and its farthest.
    fn find_suspect_zero(&self, row: usize, distances: &[f64]) -> Option<usize> {
        let columns = (0..self.len()).filter(|&column| column != row);
        let zeros: Vec<_> = columns.clone().filter(|&column| distances[column] <= 0.0).collect();
        if let [only] = zeros[..] {
            return Some(only);
        }
        let pivots =
            columns.filter(|&pivot| distances[pivot] > 0.0 && distances[pivot].is_finite());
        let by_distance = |&a: &usize, &b: &usize| distances[a].total_cmp(&distances[b]);
        let pivots = [pivots.clone().min_by(by_distance), pivots.max_by(by_distance)];
        let score = |column: usize| {
            let difference = |&pivot: &usize| (distances[pivot] - self.get(pivot, column)).abs();
            let differences = pivots.iter().flatten().map(difference);
            differences.filter(|difference| difference.is_finite()).fold(0.0, f64::max)
        };
        zeros.into_iter().max_by(|&a, &b| score(a).total_cmp(&score(b)))
    }

    #[cold]
    fn describe_contradiction(&self, contradiction: &Contradiction) -> Error {
        let &Contradiction { row, column, witness, .. } = contradiction;
        let Third { index, lhs, rhs } = witness;
        let diagonal = self.row_stats[row].diagonal;
        let advice = if diagonal > MATERIAL_DIFFERENCE * self.row_stats[row].max {
            format!(
                "Entry ({row}, {row}) is {diagonal}, so the columns seem to be in another order \
                 than the rows; reorder them"
            )
        } else {
            ZERO_ADVICE.to_owned()
        };
        Error::InvalidInput(format!(
            "the distance between rows {row} and {column} is 0, but their distances to row \
             {index} are {lhs} and {rhs}. {advice}"
        ))
    }
}

impl Contradiction {
    /// Sorts the best-supported contradiction first, and among equals the first row.
    fn sort_key(&self) -> (Reverse<usize>, usize) {
        (Reverse(self.witness_count), self.row)
    }
}
