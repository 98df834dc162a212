//! The dense symmetric matrix that classical scaling requires.

use std::borrow::Cow;
use std::ops::Range;

use super::matrix::{Layout, Matrix};
use super::rounding::SINGLE_ROUNDING;
use crate::error::{Result, ensure};
use crate::memory;
use crate::parallel::{Exec, ranges};

/// Asymmetry and diagonal entries up to this fraction of the largest distance are ignored.
const NEGLIGIBLE: f64 = 1e-12;
/// Asymmetry above this fraction of the largest distance is rejected.
const MAX_ASYMMETRY: f64 = 0.01;
/// A square tile with this side and its transpose fit in the L1 cache together.
const TILE_SIDE: usize = 32;

impl Matrix<'_> {
    /// The largest finite distance.
    pub fn largest(&self) -> f64 {
        self.max_distance
    }

    /// Returns `(D + D^T) / 2` with a zero diagonal, in row-major order. Borrows `D` if it is that.
    pub fn to_symmetric(&self, exec: &Exec) -> Result<Cow<'_, [f64]>> {
        let row_count = self.len();
        let negligible = NEGLIGIBLE * self.max_distance;
        let may_borrow = self.layout == Layout::Full
            && self.rows.stored().element_size() == size_of::<f64>()
            && (0..row_count).all(|index| self.get(index, index).abs() <= negligible);
        if may_borrow && max_asymmetry(self.rows.values(), row_count, exec)? <= negligible {
            return Ok(self.rows.values().into());
        }
        let mut values = self.to_dense(exec)?;
        for rows in ranges(row_count, TILE_SIDE) {
            for (a, b) in pairs_below_diagonal(rows) {
                let (lower, upper) = (values[a * row_count + b], values[b * row_count + a]);
                ensure!(
                    lower.is_finite(),
                    InvalidInput,
                    "the distance between rows {b} and {a} is missing or infinity, and classical \
                     scaling needs them all; geodesic_distances fills them in along a graph"
                );
                ensure!(
                    (lower - upper).abs() <= MAX_ASYMMETRY * self.max_distance,
                    InvalidInput,
                    "the distances must be symmetric, but entry ({a}, {b}) is {lower} and entry \
                     ({b}, {a}) is {upper}; {}",
                    self.advise_on_asymmetry()
                );
                values[a * row_count + b] = (0.5 * lower + 0.5 * upper).max(0.0);
                values[b * row_count + a] = values[a * row_count + b];
            }
            exec.check_cancelled()?;
        }
        Ok(values.into())
    }

    /// Averaging is recommended only if a zero diagonal shows that the columns are in row order.
    fn advise_on_asymmetry(&self) -> &'static str {
        if self.row_stats.iter().all(|row| row.diagonal <= SINGLE_ROUNDING * self.max_distance) {
            "if the two directions are separate measurements, pass their mean"
        } else {
            "the diagonal is not zero, so check that the columns are in the same order as the rows"
        }
    }

    /// A dense row-major copy, with infinity for unknown distances.
    fn to_dense(&self, exec: &Exec) -> Result<Vec<f64>> {
        let row_count = self.len();
        let describe = || format!("a symmetric copy of {row_count} by {row_count} distances");
        let advice = "pass a symmetric float64 matrix with a zero diagonal";
        memory::check_memory(8.0 * (row_count as f64).powi(2), describe, advice)?;
        let mut values = vec![0.0; row_count * row_count];
        let fill = |buffer: &mut Vec<f64>, (band, rows): (usize, &mut [f64])| {
            for (out, index) in rows.chunks_mut(row_count).zip(band * TILE_SIDE..) {
                out.fill(f64::INFINITY);
                self.read(index, buffer).write_dense(out);
                self.one_sided(index)
                    .iter()
                    .for_each(|neighbor| out[neighbor.index as usize] = neighbor.distance);
                out[index] = 0.0;
            }
            Ok(())
        };
        exec.for_each(values.chunks_mut(TILE_SIDE * row_count).enumerate(), Vec::new, fill)?;
        Ok(values)
    }
}

/// The index pairs `(a, b)` with `a` in `rows` and `b < a`, tile by tile.
fn pairs_below_diagonal(rows: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
    ranges(rows.end, TILE_SIDE).flat_map(move |columns| {
        rows.clone().flat_map(move |a| (columns.start..columns.end.min(a)).map(move |b| (a, b)))
    })
}

/// The maximum of `|D[a, b] - D[b, a]|`.
fn max_asymmetry(values: &[f64], row_count: usize, exec: &Exec) -> Result<f64> {
    let difference =
        |(a, b): (usize, usize)| (values[a * row_count + b] - values[b * row_count + a]).abs();
    let greater = |max: f64, difference: f64| if difference > max { difference } else { max };
    let scan_band =
        |_: &mut (), rows| Ok(pairs_below_diagonal(rows).map(difference).fold(0.0, greater));
    Ok(exec.map(ranges(row_count, TILE_SIDE), || (), scan_band)?.into_iter().fold(0.0, greater))
}
