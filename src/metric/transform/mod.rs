//! Row transforms that reduce a metric to a simpler one, such as cosine to Euclidean.

mod haversine;
mod normalize;
mod scale;
mod whiten;
mod wrap;

pub(super) use haversine::UnitSphere;
pub(super) use normalize::Normalize;
pub(super) use scale::Scale;
pub(super) use whiten::Whiten;
pub(super) use wrap::Wrap;
pub(crate) use wrap::wrap_to_period;

use std::ops::Range;

use crate::error::{Result, ensure};
use crate::memory;
use crate::parallel::Exec;
use crate::rows::{Row, Rows};

/// Approximate number of values that one task transforms.
const VALUES_PER_TASK: usize = 1 << 15;
/// Rows sampled to estimate a column's median.
const MEDIAN_SAMPLE_SIZE: usize = 63;

/// The rounding error of an angle counts up to this fraction of its period. Without a limit, a
/// sentinel such as 1e37 would make its row a duplicate of any other.
const MAX_ANGLE_ROUNDING: f64 = 1e-6;

/// A bound on the `f64` rounding error of `angle`.
fn bound_angle_rounding(angle: f64, period: f64) -> f64 {
    (2.0 * f64::EPSILON * angle.abs()).min(MAX_ANGLE_ROUNDING * period)
}

pub(crate) trait Transform: Send + Sync {
    /// Returns the transformed rows.
    fn apply(&self, rows: &Rows<'_>, exec: &Exec) -> Result<Rows<'static>>;

    /// Fails with the index of the first row that is outside the transform's domain.
    fn check_domain(&self, _rows: &Rows<'_>) -> Result<()> {
        Ok(())
    }

    /// Whether unequal rows can map to the same point.
    fn merges_rows(&self) -> bool {
        false
    }

    /// If the transform merges rows: a bound on the reduced distance by which the transformed `row`
    /// moves when each of its values changes by `relative_error`.
    fn rounding_radius(&self, _row: Row<'_>, _relative_error: f64) -> f64 {
        0.0
    }

    /// Returns `self` if distances between transformed rows are less accurate than between input
    /// rows.
    fn as_lossy(&self) -> Option<&dyn LossyTransform> {
        None
    }
}

/// A transform that rounds. The index searches transformed rows, and near ties are reranked on the
/// input rows.
pub(crate) trait LossyTransform: Sync {
    /// The reduced distance between input rows `a` and `b`, without the transform's rounding error.
    fn exact_distance(&self, a: Row<'_>, b: Row<'_>, scratch: &mut Vec<f64>) -> f64;

    /// Returns `(absolute, relative)` such that a computed distance `d` from the query's
    /// `transformed` row is within `absolute + relative * d` of [`Self::exact_distance`].
    fn error_bound(&self, row: Row<'_>, transformed: Row<'_>) -> (f64, f64);
}

fn check_memory(values: usize, bytes_per_value: f64, rows: &Rows<'_>) -> Result<()> {
    let (row_count, column_count) = (rows.len(), rows.width());
    let what = || format!("preparing {row_count} rows of {column_count} columns for their metric");
    memory::check_memory(bytes_per_value * values as f64, what, "use fewer rows or columns")
}

/// Rejects overflow in the transform, since the indexes require finite values.
fn check_finite(values: &[f64]) -> Result<()> {
    ensure!(
        values.iter().fold(true, |all, value| all & value.is_finite()),
        InvalidInput,
        "some values are too large for this metric, and overflow when it scales them"
    );
    Ok(())
}

/// Builds dense rows of `column_count` columns. `fill` writes a range of rows to a zeroed buffer.
fn transform_batches(
    rows: &Rows<'_>,
    column_count: usize,
    exec: &Exec,
    fill: impl Fn(Range<usize>, &mut [f64]) + Sync,
) -> Result<Rows<'static>> {
    check_memory(rows.len().saturating_mul(column_count), 8.0, rows)?;
    let mut values = vec![0.0; rows.len() * column_count];
    let batch = VALUES_PER_TASK.div_ceil(column_count).max(64);
    let work = |_: &mut (), (task, out): (usize, &mut [f64])| {
        let first = task * batch;
        fill(first..first + out.len() / column_count, out);
        check_finite(out)
    };
    exec.for_each(values.chunks_mut(batch * column_count).enumerate(), || (), work)?;
    Ok(Rows::dense(rows.len(), column_count, values))
}

/// Builds dense rows of `column_count` columns. `transform` writes one row to a zeroed buffer.
fn transform_dense(
    rows: &Rows<'_>,
    column_count: usize,
    exec: &Exec,
    transform: impl Fn(Row<'_>, &mut [f64]) + Sync,
) -> Result<Rows<'static>> {
    transform_batches(rows, column_count, exec, |batch, out| {
        let mut buffer = Vec::new();
        for (index, out) in batch.zip(out.chunks_mut(column_count)) {
            transform(rows.read(index, &mut buffer), out);
        }
    })
}

/// Builds sparse rows of `column_count` columns. `transform` appends a value for each stored entry
/// of a row, and optionally one more for the last column.
fn transform_sparse(
    rows: &Rows<'_>,
    column_count: usize,
    transform: impl Fn(Row<'_>, &mut Vec<f64>),
) -> Result<Rows<'static>> {
    let max_entries = rows.stored().len() + rows.len();
    check_memory(max_entries, 20.0, rows)?;
    let mut values = Vec::with_capacity(max_entries);
    let mut columns: Vec<u32> = Vec::with_capacity(max_entries);
    let mut starts = vec![0];
    let mut buffer = Vec::new();
    for index in 0..rows.len() {
        let row = rows.read(index, &mut buffer);
        transform(row, &mut values);
        columns.extend(row.entries().map(|entry| entry.0 as u32));
        columns.resize(values.len(), column_count as u32 - 1);
        starts.push(values.len());
    }
    check_finite(&values)?;
    Rows::sparse(column_count, starts, columns, values)
}

/// Whether all values are representable in f32 and not all are integers, which are exact.
pub(crate) fn is_single_precision(rows: &Rows<'_>) -> bool {
    crate::rows::with_slice!(rows.stored(), values => {
        let mut values = values.iter().map(|&value| Into::<f64>::into(value));
        values.clone().all(|value| f64::from(value as f32) == value)
            && values.any(|value| f64::from(value as i32) != value)
    })
}

/// Whether `value` is neither NaN nor `missing_value`.
#[inline(always)]
pub(crate) fn is_present(value: f64, missing_value: f64) -> bool {
    !value.is_nan() & (value != missing_value)
}

/// Estimates each column's median from a sample of the rows, skipping missing values.
pub(crate) fn column_medians(rows: &Rows<'_>, missing_value: f64) -> Vec<f64> {
    let column_count = rows.width();
    let sample_rows = (0..rows.len()).step_by(rows.len().div_ceil(MEDIAN_SAMPLE_SIZE));
    let mut sample = vec![0.0; sample_rows.len() * column_count];
    let mut buffer = Vec::new();
    for (index, out) in sample_rows.zip(sample.chunks_mut(column_count)) {
        rows.read(index, &mut buffer).write_dense(out);
    }
    let median = |column: usize| {
        let values = sample[column..].iter().step_by(column_count);
        buffer.clear();
        buffer.extend(values.filter(|&&value| is_present(value, missing_value)));
        match buffer.len() {
            0 => 0.0,
            count => *buffer.select_nth_unstable_by(count / 2, f64::total_cmp).1,
        }
    };
    (0..column_count).map(median).collect()
}
