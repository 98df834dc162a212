//! Input warping: a piecewise linear map of each column, applied before a radial kernel.

use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};
use crate::rows::{Row, Rows};

/// Warped values are clamped to this magnitude, so that their squared differences are finite.
const MAX_MAGNITUDE: f64 = 1e150;

/// A map of one column: `slope * x + interp(x, knots, values)`, where `interp` interpolates
/// linearly and is constant outside the knots. See [`Builtin::warped`](super::Builtin::warped).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warp {
    /// The coefficient of the linear term.
    pub slope: f64,
    /// Strictly increasing, and not empty.
    pub knots: Vec<f64>,
    /// The value of the interpolated term at each knot.
    pub values: Vec<f64>,
}

impl Warp {
    pub(super) fn validate(&self) -> Result<()> {
        let Self { slope, knots, values } = self;
        ensure!(
            !knots.is_empty() && knots.len() == values.len(),
            InvalidParameter,
            "a warp needs at least one knot and a value for each, not {} knots and {} values",
            knots.len(),
            values.len()
        );
        ensure!(
            knots.iter().chain(values).chain([slope]).all(|number| number.abs() <= 1e300),
            InvalidParameter,
            "a warp's slope, knots and values must be finite and at most 1e300 in magnitude"
        );
        let is_increasing = knots.is_sorted_by(|left, right| left < right);
        ensure!(is_increasing, InvalidParameter, "a warp's knots must be strictly increasing");
        Ok(())
    }

    /// The interpolated term at `x`.
    #[inline]
    pub(super) fn interpolate(&self, x: f64) -> f64 {
        let Self { knots, values, .. } = self;
        // Counting vectorizes, and beats a binary search on a few dozen knots.
        match knots.iter().filter(|&&knot| knot <= x).count() {
            0 => values[0],
            next if next == knots.len() => values[next - 1],
            next => {
                let fraction = (x - knots[next - 1]) / (knots[next] - knots[next - 1]);
                values[next - 1] + fraction * (values[next] - values[next - 1])
            }
        }
    }

    /// The warped `x`, plus a constant that keeps the precision of an offset column.
    #[inline]
    fn apply(&self, x: f64) -> f64 {
        let warped = self.slope * (x - self.knots[0]) + self.interpolate(x);
        warped.clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    }
}

/// Dense warped copies of `rows`, which have a column for each of `warps`.
pub(super) fn warp_rows<'a>(
    warps: &[Warp],
    rows: impl ExactSizeIterator<Item = Row<'a>>,
) -> Rows<'static> {
    let row_count = rows.len();
    let mut values = vec![0.0; row_count * warps.len()];
    for (row, out) in rows.zip(values.chunks_exact_mut(warps.len())) {
        row.write_dense(out);
        out.iter_mut().zip(warps).for_each(|(value, warp)| *value = warp.apply(*value));
    }
    Rows::dense(row_count, warps.len(), values)
}
