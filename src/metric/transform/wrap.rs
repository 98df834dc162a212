//! Wraps periodic columns into `[-period / 2, period / 2]`.

use super::{Transform, bound_angle_rounding, transform_dense, transform_sparse};
use crate::error::Result;
use crate::metric::params::PerColumn;
use crate::parallel::Exec;
use crate::rows::{Row, Rows};

pub(crate) struct Wrap(pub PerColumn);

/// Wraps `value` into `[-period / 2, period / 2]`. The result is exact: so is a remainder, and so
/// is the subtraction by Sterbenz's lemma.
#[inline]
pub(crate) fn wrap_to_period(value: f64, period: f64) -> f64 {
    let remainder = if value.abs() <= period { value } else { value % period };
    if remainder.abs() <= 0.5 * period { remainder } else { remainder - period.copysign(remainder) }
}

impl Transform for Wrap {
    fn apply(&self, rows: &Rows<'_>, exec: &Exec) -> Result<Rows<'static>> {
        let wrap = |(column, value)| wrap_to_period(value, self.0.get(column));
        if rows.is_sparse() {
            return transform_sparse(rows, rows.width(), |row, out| {
                out.extend(row.entries().map(wrap))
            });
        }
        transform_dense(rows, rows.width(), exec, |row, out| {
            out.iter_mut().zip(row.entries()).for_each(|(out, entry)| *out = wrap(entry));
        })
    }

    fn merges_rows(&self) -> bool {
        true
    }

    /// Nonperiodic columns are compared exactly. Distinct angles often differ by one f32 ulp, so
    /// only f64 rounding counts.
    fn rounding_radius(&self, row: Row<'_>, _relative_error: f64) -> f64 {
        let entries = row.entries().map(|(column, value)| (value, self.0.get(column)));
        let angles = entries.filter(|(_, period)| period.is_finite());
        let errors = angles.map(|(angle, period)| bound_angle_rounding(angle, period));
        errors.map(|error| error * error).sum::<f64>().sqrt()
    }
}
