//! The correlation distance of sparse rows, which centering would make dense.

use super::{Accumulator, Sums};

/// Requires rows scaled so that their centered norm is 1. With the difference `d` and the weights
/// `w`, the distance is `(sum(w d^2) - sum(w d)^2 / sum(w)) / 2`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Correlation;

impl Accumulator for Correlation {
    #[inline(always)]
    fn column_terms(self, a: f64, b: f64, weight: f64) -> Sums {
        [weight * (a - b) * (a - b), weight * a, weight * b]
    }

    #[inline(always)]
    fn finish(self, [squares, lhs_sum, rhs_sum]: Sums, weight_sum: f64) -> f64 {
        (0.5 * (squares - (lhs_sum - rhs_sum).powi(2) / weight_sum)).max(0.0)
    }

    #[inline(always)]
    fn lower_bound(self, sums: Sums, error_bounds: Sums, weight_sum: f64) -> f64 {
        let difference = (sums[1] - sums[2]).abs() + error_bounds[1] + error_bounds[2];
        self.finish([sums[0] - error_bounds[0], difference, 0.0], weight_sum)
    }
}
