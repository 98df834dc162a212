//! Unequal rows at distance 0: positive multiples under the cosine distance, rows with the same
//! zeros under a boolean metric, or angles that differ by a period.
//!
//! Rows are sorted by a scalar projection, and only those with nearly equal keys are compared.

use crate::adjacency::arange;
use crate::error::Result;
use crate::metric::accumulated::Kind;
use crate::metric::{Measure, PreparedMetric, Transform, is_single_precision};
use crate::parallel::{Exec, ranges};
use crate::rows::{Row, Rows};
use crate::simd::vectorized;

/// The relative rounding error of an f64 value after its transform.
const F64_RELATIVE_ERROR: f64 = 4.0 * f64::EPSILON;
/// The relative rounding error of a value that was stored as f32.
const F32_RELATIVE_ERROR: f64 = 0.6 * f32::EPSILON as f64;
/// Bounds the comparisons per row where many keys are nearly equal.
const MAX_COMPARISONS: usize = 32;
/// The period of the projection weights, in columns.
const WEIGHT_PERIOD: usize = 1021;
/// The number of rows whose kernel values identify a point in a kernel's feature space.
const KERNEL_PIVOTS: usize = 8;
const VALUES_PER_TASK: usize = 1 << 16;

/// A row and its sort key. Duplicates have nearly equal keys.
struct KeyedRow {
    key: f64,
    /// A bound on the rounding error of `key`.
    key_error: f64,
    /// A bound on the rounding error of the transformed row, as a reduced distance.
    radius: f64,
    row: u32,
}

/// Returns the representative of each row: the lowest index among its duplicates.
pub(crate) fn find_metric_duplicates(
    metric: &PreparedMetric,
    rows: &Rows<'_>,
    transformed: &Rows<'_>,
    exec: &Exec,
) -> Result<Vec<u32>> {
    let mut entries = match &metric.measure {
        // Rows that coincide in the feature space have equal kernel values with any pivot.
        Measure::Kernel(kernel) => {
            let mut pivots = arange(rows.len());
            pivots.retain(|&row| (row as usize).is_multiple_of(rows.len().div_ceil(KERNEL_PIVOTS)));
            let gram = kernel.compute_gram(rows, &rows.select_on(&pivots, exec)?, exec)?;
            compute_keys(metric, rows, &Rows::from(&gram), exec)?
        }
        _ => compute_keys(metric, rows, transformed, exec)?,
    };
    entries.sort_unstable_by(|a, b| a.key.total_cmp(&b.key).then(a.row.cmp(&b.row)));
    let mut roots = arange(rows.len());
    let mut unique: Vec<&KeyedRow> = Vec::new();
    let (mut lhs_buffer, mut rhs_buffer) = (Vec::new(), Vec::new());
    for (position, entry) in entries.iter().enumerate() {
        let is_near =
            |other: &&&KeyedRow| entry.key - other.key <= entry.key_error + other.key_error;
        let is_duplicate = |other: &&&KeyedRow| {
            let a = transformed.read(entry.row as usize, &mut lhs_buffer);
            let b = transformed.read(other.row as usize, &mut rhs_buffer);
            metric.measure.reduced_distance(a, b) <= entry.radius + other.radius
        };
        match unique.iter().rev().take(MAX_COMPARISONS).filter(is_near).find(is_duplicate) {
            Some(original) => roots[entry.row as usize] = original.row,
            None => unique.push(entry),
        }
        if position % 4096 == 0 {
            exec.check_cancelled()?;
        }
    }
    let mut representatives = arange(rows.len());
    for (row, &root) in roots.iter().enumerate() {
        representatives[root as usize] = representatives[root as usize].min(row as u32);
    }
    Ok(roots.iter().map(|&root| representatives[root as usize]).collect())
}

fn compute_keys(
    metric: &PreparedMetric,
    rows: &Rows<'_>,
    transformed: &Rows<'_>,
    exec: &Exec,
) -> Result<Vec<KeyedRow>> {
    let relative_error =
        if is_single_precision(rows) { F32_RELATIVE_ERROR } else { F64_RELATIVE_ERROR };
    let projection = Projection::new(metric, transformed.width());
    let entry = |(input_buffer, transformed_buffer): &mut (Vec<f64>, Vec<f64>), index: usize| {
        let radius = |transform: &dyn Transform| {
            transform.rounding_radius(rows.read(index, input_buffer), relative_error)
        };
        let radius = metric.transform.as_deref().map_or(0.0, radius);
        let row = transformed.read(index, transformed_buffer);
        // The sparse correlation distance is a squared length.
        let displacement = if projection.is_squared { radius.sqrt() } else { radius };
        let key_error = 2.0 * displacement * (row.values.len() as f64).sqrt();
        KeyedRow { key: projection.project(row), key_error, radius, row: index as u32 }
    };
    let batch = VALUES_PER_TASK * rows.len() / (1 + rows.stored().len());
    let parts = exec.map(ranges(rows.len(), batch), Default::default, |buffers, batch| {
        Ok(batch.map(|index| entry(buffers, index)).collect::<Vec<_>>())
    })?;
    Ok(parts.into_iter().flatten().collect())
}

/// A pseudorandom projection of a transformed row. It is equal for duplicates, and rarely
/// otherwise.
struct Projection {
    /// In [0, 1), and 0 for a column that the metric ignores.
    weights: Vec<f64>,
    is_boolean: bool,
    is_squared: bool,
}

impl Projection {
    fn new(metric: &PreparedMetric, column_count: usize) -> Self {
        let formula = match &metric.measure {
            Measure::Formula(formula) => Some(formula),
            Measure::Norm(..) | Measure::Kernel(_) => None,
        };
        let has_weights = formula.is_some_and(|formula| formula.has_weights());
        let weight = |column: usize| {
            let has_weight = formula.is_none_or(|formula| formula.parameters.get(column) > 0.0);
            // Sines of integers are linearly independent over the rationals, so collisions are
            // rare.
            if has_weight { (1.0 + column as f64).powi(2).sin().abs() } else { 0.0 }
        };
        let kind = formula.map(|formula| formula.kind);
        Self {
            weights: (0..if has_weights { column_count } else { column_count.min(WEIGHT_PERIOD) })
                .map(weight)
                .collect(),
            is_boolean: matches!(kind, Some(Kind::Boolean(_))),
            is_squared: matches!(kind, Some(Kind::Correlation(_))),
        }
    }

    /// Sums absolute values, because `-period / 2` and `period / 2` are the same point.
    fn project(&self, row: Row<'_>) -> f64 {
        let ceiling = if self.is_boolean { 1.0 } else { f64::INFINITY };
        let gain = if self.is_boolean { f64::MAX } else { 1.0 };
        let magnitude = |value: f64| {
            let magnitude = value.abs() * gain;
            if magnitude < ceiling { magnitude } else { ceiling }
        };
        if row.columns.is_some() {
            let weight = |column: usize| self.weights[column % self.weights.len()];
            return row.entries().map(|(column, value)| weight(column) * magnitude(value)).sum();
        }
        vectorized!(_ => {
            let mut partial = [0.0; 8];
            for values in row.values.chunks(self.weights.len()) {
                let (chunks, tail) = values.as_chunks::<8>();
                for (values, weights) in chunks.iter().zip(self.weights.as_chunks::<8>().0) {
                    for lane in 0..8 {
                        partial[lane] += weights[lane] * magnitude(values[lane]);
                    }
                }
                for (&value, weight) in tail.iter().zip(&self.weights[8 * chunks.len()..]) {
                    partial[0] += weight * magnitude(value);
                }
            }
            partial.iter().sum()
        })
    }
}
