//! A validated square distance matrix, whose missing entries are read from its transpose.

use std::ops::Range;

use super::blanks::check_blanks;
use super::rounding::{SINGLE_ROUNDING, invalid_distance_error, is_f32_ulp_multiple, is_rounding};
use super::row_stats::RowStats;
use crate::adjacency::{Adjacency, Neighbor};
use crate::error::{Result, ensure};
use crate::memory;
use crate::parallel::{Exec, ranges};
use crate::rows::{Row, Rows, with_slice};

/// Approximate number of matrix entries per parallel task.
const ENTRIES_PER_TASK: usize = 1 << 18;
/// Typical upper bound on `1 - cos` of two identical rows, computed in `f32`.
const F32_COSINE_NOISE: f64 = 4.0 * f32::EPSILON as f64;

/// Pairwise distances between samples. The caller's entries are borrowed, and never copied.
pub(crate) struct Matrix<'a> {
    pub rows: Rows<'a>,
    pub(super) layout: Layout,
    pub row_stats: Vec<RowStats>,
    /// The largest finite entry off the diagonal.
    pub max_distance: f64,
    /// Whether the matrix is dense and every pair has a finite distance.
    pub is_complete: bool,
    /// For each sparse row `i`, the entries `(j, i)` whose mirror entry `(i, j)` is not stored.
    one_sided: Adjacency,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// Dense and finite.
    Full,
    /// Dense and upper triangular.
    Upper,
    /// Dense and lower triangular.
    Lower,
    /// Dense, with infinity or NaN for some distances.
    Incomplete,
    Sparse,
}

impl<'a> Matrix<'a> {
    /// Validates `rows`. If they are not distances, the error says what they resemble.
    pub fn new(rows: Rows<'a>, exec: &Exec) -> Result<Self> {
        let (row_count, column_count) = (rows.len(), rows.width());
        ensure!(
            row_count == column_count,
            InvalidInput,
            "a precomputed distance matrix must be square, not {row_count} by {column_count}"
        );
        let layout = detect_layout(&rows);
        let (row_stats, one_sided) = Default::default();
        let mut matrix =
            Self { rows, layout, row_stats, max_distance: 0.0, is_complete: false, one_sided };
        matrix.row_stats = matrix.map_rows(exec, RowStats::new)?;
        matrix.max_distance = matrix.row_stats.iter().map(|row| row.max).fold(0.0, f64::max);
        matrix.check_values()?;
        matrix.check_blanks(exec)?;
        let has_missing = matrix.row_stats.iter().any(|row| row.count < row_count - 1);
        matrix.is_complete = layout != Layout::Sparse && !has_missing;
        if layout == Layout::Full && has_missing {
            matrix.layout = Layout::Incomplete;
        }
        if layout == Layout::Sparse {
            matrix.one_sided = matrix.find_one_sided(exec)?;
        }
        matrix.check_diagonal()?;
        matrix.check_zeros(exec)?;
        matrix.check_not_fuzzy()?;
        Ok(matrix)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_sparse(&self) -> bool {
        self.layout == Layout::Sparse
    }

    /// The number of rows per parallel task.
    pub fn rows_per_task(&self) -> usize {
        rows_per_task(&self.rows)
    }

    /// Returns row `index`. A sparse row's remaining distances are in [`Self::one_sided`]. Entries
    /// may be infinite, slightly negative from rounding or, in a sparse row, NaN.
    pub fn read<'b>(&'b self, index: usize, buffer: &'b mut Vec<f64>) -> Row<'b> {
        if matches!(self.layout, Layout::Full | Layout::Sparse) {
            return self.rows.read(index, buffer);
        }
        buffer.clear();
        let row_count = self.len();
        with_slice!(self.rows.stored(), values => {
            let entry = |offset: usize| Into::<f64>::into(values[offset]);
            buffer.extend((0..row_count).map(|column| self.entry_or_mirror(index, column, entry)));
        });
        buffer.as_slice().into()
    }

    /// The distances of sparse row `index` that are stored only in column `index`.
    pub fn one_sided(&self, index: usize) -> &[Neighbor] {
        if self.layout == Layout::Sparse { &self.one_sided[index] } else { &[] }
    }

    /// Entry `(row, column)` of a dense matrix, or its mirror entry if it is missing.
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.entry_or_mirror(row, column, |offset| self.rows.stored().get(offset))
    }

    #[inline(always)]
    fn entry_or_mirror(&self, row: usize, column: usize, entry: impl Fn(usize) -> f64) -> f64 {
        let value = entry(row * self.len() + column);
        let is_missing = match self.layout {
            Layout::Upper => column < row,
            Layout::Lower => column > row,
            Layout::Incomplete => !value.is_finite(),
            Layout::Full | Layout::Sparse => false,
        };
        if is_missing { entry(column * self.len() + row) } else { value }
    }

    /// The largest usable neighbor count, or `None` if every distance is known.
    pub fn max_neighbor_count(&self) -> Option<usize> {
        if self.is_complete {
            return None;
        }
        let mut buffer = Vec::new();
        let count_known = |index: usize| match self.layout {
            Layout::Incomplete => self.off_diagonal(index, &mut buffer).count(),
            _ => self.row_stats[index].count + self.one_sided(index).len(),
        };
        let known_counts: Vec<_> = (0..self.len()).map(count_known).collect();
        let stored_counts = self.row_stats.iter().map(|row| row.count);
        let max_stored = stored_counts.clone().max().unwrap_or(0);
        // In a k-nearest-neighbors graph most rows store exactly k entries, and neighbor k + 1 is
        // unknown. Its closest pair is stored in both directions, unlike any pair of an edge list.
        let full_row_count = stored_counts.clone().filter(|&count| count == max_stored).count();
        let has_mutual_pair = known_counts.iter().sum::<usize>() < 2 * stored_counts.sum::<usize>();
        let is_knn_graph = 2 * full_row_count > self.len() && has_mutual_pair;
        let max_count = if is_knn_graph { max_stored } else { known_counts.into_iter().max()? };
        Some(max_count.max(1))
    }

    /// The finite off-diagonal entries of row `index`, as `(column, distance)`.
    pub fn off_diagonal<'b>(
        &'b self,
        index: usize,
        buffer: &'b mut Vec<f64>,
    ) -> impl Iterator<Item = (usize, f64)> + Clone + 'b {
        let entries = self.read(index, buffer).entries();
        entries.filter(move |&(column, value)| column != index && value.is_finite())
    }

    /// The largest rounding error observed: on the diagonal, in negative entries, or in minima of
    /// the form `1 - cos` in `f32` that are a few ULPs from zero.
    pub fn noise(&self) -> f64 {
        let threshold = SINGLE_ROUNDING * self.max_distance.max(1.0);
        let errors = self.row_stats.iter().flat_map(|row| [row.diagonal.abs(), -row.min]);
        let observed = errors.filter(|&error| error <= threshold).fold(0.0, f64::max);
        let minima = self.row_stats.iter().map(|row| row.min).filter(|min| min.is_finite());
        if !minima.clone().all(is_f32_ulp_multiple) {
            return observed;
        }
        minima.filter(|&min| min <= F32_COSINE_NOISE).fold(observed, f64::max)
    }

    fn batches(&self) -> impl Iterator<Item = Range<usize>> + Send + use<> {
        ranges(self.len(), self.rows_per_task())
    }

    fn map_rows<T: Send>(
        &self,
        exec: &Exec,
        work: impl Fn(usize, Row<'_>) -> T + Sync,
    ) -> Result<Vec<T>> {
        let describe = || format!("checking the distances of {} rows", self.len());
        memory::check_memory((size_of::<T>() * self.len()) as f64, describe, "use fewer rows")?;
        let mut results = Vec::with_capacity(self.len());
        let task = |buffer: &mut Vec<f64>, batch: Range<usize>| {
            Ok(batch.map(|index| work(index, self.read(index, buffer))).collect::<Vec<_>>())
        };
        exec.fold(self.batches(), Vec::new, task, |part| results.extend(part))?;
        Ok(results)
    }

    fn check_values(&self) -> Result<()> {
        let is_distance = |value: f64| value >= 0.0 || is_rounding(value, self.max_distance);
        let is_valid_diagonal =
            |value: f64| is_distance(value) || -value <= SINGLE_ROUNDING * self.max_distance;
        let is_valid = |row: &RowStats| is_distance(row.min) && is_valid_diagonal(row.diagonal);
        let Some(index) = self.row_stats.iter().position(|row| !is_valid(row)) else {
            return Ok(());
        };
        for (column, value) in self.read(index, &mut Vec::new()).entries() {
            let is_valid =
                if column == index { is_valid_diagonal(value) } else { is_distance(value) };
            if !is_valid && !value.is_nan() {
                return Err(invalid_distance_error(value, index, column));
            }
        }
        Ok(())
    }

    fn check_blanks(&self, exec: &Exec) -> Result<()> {
        let mut buffer = Vec::new();
        for index in (0..self.len()).filter(|&index| self.row_stats[index].has_nan) {
            check_blanks(&self.rows, index, self.rows.read(index, &mut buffer))?;
            exec.check_cancelled()?;
        }
        Ok(())
    }

    fn find_one_sided(&self, exec: &Exec) -> Result<Adjacency> {
        let stored = self.rows.stored();
        let describe = || format!("reading {} distances in both directions", stored.len());
        let bytes = (size_of::<(u32, Neighbor)>() + size_of::<Neighbor>()) * stored.len();
        memory::check_memory(bytes as f64, describe, "store fewer distances")?;
        let is_known = |row: usize, column: usize| {
            self.rows.offset(row, column).is_some_and(|offset| stored.get(offset).is_finite())
        };
        let task = |buffer: &mut Vec<f64>, batch: Range<usize>| {
            let mut found = Vec::new();
            for index in batch {
                let unmirrored =
                    self.off_diagonal(index, buffer).filter(|entry| !is_known(entry.0, index));
                let mirror = |(column, distance)| {
                    (column as u32, Neighbor { index: index as u32, distance })
                };
                found.extend(unmirrored.map(mirror));
            }
            Ok(found)
        };
        let parts = exec.map(self.batches(), Vec::new, task)?;
        Ok(Adjacency::from_pairs(self.len(), parts.iter().flatten().copied()))
    }
}

/// The number of `rows` that hold about [`ENTRIES_PER_TASK`] entries.
pub(crate) fn rows_per_task(rows: &Rows<'_>) -> usize {
    ENTRIES_PER_TASK / (1 + rows.stored().len() / rows.len().max(1))
}

/// Detects triangular matrices. For any other, the scan usually stops in the first two rows.
pub(super) fn detect_layout(rows: &Rows<'_>) -> Layout {
    let row_count = rows.len();
    let are_zero = |columns: &dyn Fn(usize) -> Range<usize>| {
        with_slice!(rows.stored(), values => (0..row_count).all(|row| {
            values[row * row_count..][columns(row)].iter().all(|&value| Into::<f64>::into(value) == 0.0)
        }))
    };
    if rows.is_sparse() {
        Layout::Sparse
    } else if are_zero(&|row| 0..row) {
        Layout::Upper
    } else if are_zero(&|row| row + 1..row_count) {
        Layout::Lower
    } else {
        Layout::Full
    }
}
