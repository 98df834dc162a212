//! The Bray-Curtis, Canberra, Hamming, periodic and fractional Minkowski distances.

use super::{Accumulator, Sums};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BrayCurtis;

impl Accumulator for BrayCurtis {
    #[inline(always)]
    fn column_terms(self, a: f64, b: f64, weight: f64) -> Sums {
        [weight * (a - b).abs(), weight * (a + b).abs(), 0.0]
    }

    #[inline(always)]
    fn finish(self, [differences, magnitudes, _]: Sums, _weight_sum: f64) -> f64 {
        if differences > 0.0 { differences / magnitudes } else { 0.0 }
    }

    #[inline(always)]
    fn lower_bound(self, sums: Sums, error_bounds: Sums, weight_sum: f64) -> f64 {
        self.finish([sums[0] - error_bounds[0], sums[1] + error_bounds[1], 0.0], weight_sum)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Canberra;

impl Accumulator for Canberra {
    #[inline(always)]
    fn column_terms(self, a: f64, b: f64, weight: f64) -> Sums {
        let magnitude = a.abs() + b.abs();
        let divisor = if magnitude > 0.0 { magnitude } else { 1.0 };
        [weight * (a - b).abs() / divisor, 0.0, 0.0]
    }

    #[inline(always)]
    fn finish(self, sums: Sums, _weight_sum: f64) -> f64 {
        sums[0]
    }

    #[inline(always)]
    fn lower_bound(self, sums: Sums, error_bounds: Sums, _weight_sum: f64) -> f64 {
        sums[0] - error_bounds[0]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Hamming;

impl Accumulator for Hamming {
    const SUMS_ARE_COUNTS: bool = true;

    #[inline(always)]
    fn column_terms(self, a: f64, b: f64, weight: f64) -> Sums {
        [if a == b { 0.0 } else { weight }, 0.0, 0.0]
    }

    #[inline(always)]
    fn finish(self, sums: Sums, weight_sum: f64) -> f64 {
        sums[0] / weight_sum
    }

    #[inline(always)]
    fn lower_bound(self, sums: Sums, error_bounds: Sums, weight_sum: f64) -> f64 {
        (sums[0] - error_bounds[0]) / weight_sum
    }
}

/// The minimum-image Euclidean distance. Requires values in `[-period / 2, period / 2]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Periodic;

impl Accumulator for Periodic {
    #[inline(always)]
    fn column_terms(self, a: f64, b: f64, period: f64) -> Sums {
        let direct = (a - b).abs();
        let wrapped = period - direct;
        let difference = if wrapped < direct { wrapped } else { direct };
        [difference * difference, 0.0, 0.0]
    }

    #[inline(always)]
    fn finish(self, sums: Sums, _weight_sum: f64) -> f64 {
        sums[0].sqrt()
    }

    #[inline(always)]
    fn lower_bound(self, sums: Sums, error_bounds: Sums, _weight_sum: f64) -> f64 {
        (sums[0] - error_bounds[0]).max(0.0).sqrt()
    }
}

/// The Minkowski distance with `p < 1`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Power(pub f64);

impl Accumulator for Power {
    #[inline(always)]
    fn column_terms(self, a: f64, b: f64, weight: f64) -> Sums {
        let difference = (a - b).abs();
        let power = if self.0 == 0.5 { difference.sqrt() } else { difference.powf(self.0) };
        [weight * power, 0.0, 0.0]
    }

    #[inline(always)]
    fn finish(self, sums: Sums, _weight_sum: f64) -> f64 {
        sums[0].powf(self.0.recip())
    }

    #[inline(always)]
    fn lower_bound(self, sums: Sums, error_bounds: Sums, weight_sum: f64) -> f64 {
        self.finish([(sums[0] - error_bounds[0]).max(0.0), 0.0, 0.0], weight_sum)
    }
}
