//! The centering and scaling that precede packing.

use super::visit_dense_rows;
use crate::metric::{column_medians, floor_power_of_two, is_present};
use crate::pairwise::sample::{quantile, stratified_sample};
use crate::rows::Rows;

/// The rows from which the center and the scale are estimated.
const SAMPLE_SIZE: usize = 32;
/// The quantile of the rows' extents that sets the scale, so that an outlier cannot.
const SCALE_QUANTILE: f64 = 0.9;
/// Values are clamped to this magnitude, so that sums of their squares do not overflow `f32`.
const MAX_MAGNITUDE: f64 = 1e15;

/// An affine map that takes most rows into `[-1/2, 1/2]`. Its scale is a power of two.
pub(super) struct AffineScaler {
    pub center: Vec<f64>,
    pub scale: f64,
}

impl AffineScaler {
    /// Ignores NaN and `missing_value`.
    pub fn new(rows: &Rows<'_>, vertices: &[u32], missing_value: f64) -> Self {
        let sample = stratified_sample(vertices, SAMPLE_SIZE, 1);
        let center = column_medians(&rows.copy_as_dense(&sample), missing_value);
        let mut extents = Vec::new();
        visit_dense_rows(rows, &sample, |_, values| {
            let present =
                values.iter().zip(&center).filter(|pair| is_present(*pair.0, missing_value));
            extents.push(present.map(|(value, center)| (value - center).abs()).fold(0.0, f64::max));
        });
        Self { center, scale: 0.25 / floor_power_of_two(quantile(&mut extents, SCALE_QUANTILE)) }
    }

    /// Maps and clamps a value. Clamping never increases a difference, so lower bounds stay valid.
    #[inline]
    pub fn apply_clamped(&self, column: usize, value: f64) -> f64 {
        ((value - self.center[column]) * self.scale).clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    }
}
