//! Weighted means of rows that respect the geometry of their metric, for `inverse_transform`.

use std::f64::consts::TAU;

use super::params::PerColumn;
use super::transform::{UnitSphere, is_present, wrap_to_period};
use super::{Metric, MetricParams};
use crate::rows::Rows;

pub(crate) enum WeightedMean {
    Linear,
    /// Skips missing values in each column. Holds the `missing_value`.
    SkipMissing(f64),
    Periodic(Vec<PeriodicRange>),
    /// Holds the range of the longitudes.
    Spherical(PeriodicRange),
}

/// A periodic column. Its training values are in `start..start + period`, if `start` is known.
#[derive(Clone, Copy)]
pub(crate) struct PeriodicRange {
    period: f64,
    start: Option<f64>,
}

impl PeriodicRange {
    /// Tries the conventional ranges, `0..period` and `-period / 2..period / 2`.
    fn fit_columns(rows: &Rows<'_>, periods: &PerColumn) -> Vec<Self> {
        let mut extrema = vec![[0.0f64; 2]; rows.width()];
        let mut buffer = Vec::new();
        for index in 0..rows.len() {
            for (column, value) in rows.read(index, &mut buffer).entries() {
                let [min, max] = extrema[column];
                extrema[column] = [min.min(value), max.max(value)];
            }
        }
        let range = |(column, [min, max]): (usize, [f64; 2])| {
            let period = periods.get(column);
            let tolerance = f64::from(f32::EPSILON) * period;
            let contains_values =
                |start: &f64| min >= start - tolerance && max <= start + period + tolerance;
            let start = [0.0, -0.5 * period]
                .into_iter()
                .find(contains_values)
                .filter(|_| period.is_finite());
            Self { period, start }
        };
        extrema.into_iter().enumerate().map(range).collect()
    }

    /// Returns `origin + offset`, wrapped into the range of the training values.
    fn add_wrapped(self, origin: f64, offset: f64) -> f64 {
        let value = origin + offset;
        match self.start {
            Some(start) if offset != 0.0 && !(start..start + self.period).contains(&value) => {
                start + (value - start).rem_euclid(self.period)
            }
            Some(_) | None => value,
        }
    }
}

impl WeightedMean {
    pub fn new(metric: Metric, params: &MetricParams, rows: &Rows<'_>) -> Self {
        if metric == Metric::Periodic {
            Self::Periodic(PeriodicRange::fit_columns(
                rows,
                &PerColumn::periods(params.periods.as_deref()),
            ))
        } else if metric == Metric::Haversine {
            Self::Spherical(PeriodicRange::fit_columns(rows, &PerColumn::All(TAU))[1])
        } else if metric == Metric::NanEuclidean {
            Self::SkipMissing(params.missing_value.unwrap_or(f64::NAN))
        } else {
            Self::Linear
        }
    }

    /// The squared distance between the dense rows `a` and `b`, in the geometry of this mean.
    pub fn compute_squared_error(&self, a: &[f64], b: &[f64]) -> f64 {
        let pairs = a.iter().copied().zip(b.iter().copied());
        let square = |(a, b): (f64, f64)| (a - b) * (a - b);
        match self {
            Self::Linear => pairs.map(square).sum(),
            Self::SkipMissing(missing) => pairs
                .filter(|&(a, b)| is_present(a, *missing) && is_present(b, *missing))
                .map(square)
                .sum(),
            Self::Periodic(ranges) => pairs
                .zip(ranges)
                .map(|((a, b), range)| wrap_to_period(a - b, range.period).powi(2))
                .sum(),
            Self::Spherical(_) => {
                let [a, b] = [a, b].map(|row| UnitSphere::unit_vector(row.into()));
                a.into_iter().zip(b).map(square).sum()
            }
        }
    }

    /// Writes the weighted mean to `out`, which must be zeroed. `neighbors` holds `(row, weight)`,
    /// nearest first, with weights that sum to 1.
    pub fn mean(&self, rows: &Rows<'_>, neighbors: &[(usize, f64)], out: &mut [f64]) {
        let mut buffer = Vec::new();
        if let &[(only, _)] = neighbors {
            return rows.read(only, &mut buffer).write_dense(out);
        }
        match self {
            Self::Linear => {
                for &(index, weight) in neighbors {
                    let row = rows.read(index, &mut buffer);
                    row.entries().for_each(|(column, value)| out[column] += weight * value);
                }
            }
            Self::SkipMissing(missing_value) => {
                mean_of_present(&copy_dense_rows(rows, neighbors), *missing_value, out)
            }
            Self::Periodic(ranges) => {
                let rows = copy_dense_rows(rows, neighbors);
                for (column, (out, range)) in out.iter_mut().zip(ranges).enumerate() {
                    let origin = rows[0].0[column];
                    let offset = |row: &[f64]| wrap_to_period(row[column] - origin, range.period);
                    let mean = rows.iter().map(|(row, weight)| weight * offset(row)).sum();
                    *out = range.add_wrapped(origin, mean);
                }
            }
            Self::Spherical(range) => {
                let rows = copy_dense_rows(rows, neighbors);
                let mut sum = [0.0; 3];
                for (row, weight) in &rows {
                    let vector = UnitSphere::unit_vector(row.as_slice().into());
                    sum.iter_mut().zip(vector).for_each(|(sum, value)| *sum += weight * value);
                }
                let [x, y, z] = sum;
                let origin = rows[0].0[1];
                out[0] = z.atan2(x.hypot(y));
                out[1] = range.add_wrapped(origin, wrap_to_period(y.atan2(x) - origin, TAU));
            }
        }
    }
}

fn copy_dense_rows(rows: &Rows<'_>, neighbors: &[(usize, f64)]) -> Vec<(Vec<f64>, f64)> {
    let mut buffer = Vec::new();
    let copy = |&(index, weight): &(usize, f64)| {
        let mut values = vec![0.0; rows.width()];
        rows.read(index, &mut buffer).write_dense(&mut values);
        (values, weight)
    };
    neighbors.iter().map(copy).collect()
}

fn mean_of_present(rows: &[(Vec<f64>, f64)], missing_value: f64, out: &mut [f64]) {
    for (column, out) in out.iter_mut().enumerate() {
        let present = rows.iter().filter(|(row, _)| is_present(row[column], missing_value));
        let is_complete = present.clone().count() == rows.len();
        let mut sum = 0.0;
        let mut weight_sum = 0.0;
        for (row, weight) in present {
            // If some rows are missing, the remaining signed weights could sum to zero.
            let weight = if is_complete { *weight } else { weight.abs() };
            sum += weight * row[column];
            weight_sum += weight;
        }
        *out = if weight_sum > 0.0 { sum / weight_sum } else { missing_value };
    }
}
