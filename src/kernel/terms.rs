//! The sums over columns that the built-in kernels are functions of.

use crate::rows::Row;
pub(super) use crate::simd::tiles::Product;
use crate::simd::tiles::{Term, total};
use crate::simd::*;

/// The sum of a term over two rows, with a weight for each column if there are `gammas`.
#[inline]
pub(super) fn row_sum<T: Term>(a: Row<'_>, b: Row<'_>, gammas: Option<&[f64]>) -> f64 {
    let mut sum = 0.0;
    match gammas {
        None if a.columns.is_none() && b.columns.is_none() => sum = total::<T>(a.values, b.values),
        None => a.zip(b, |_, a, b| sum += T::of(a, b)),
        Some(gammas) => a.zip(b, |column, a, b| sum += gammas[column] * T::of(a, b)),
    }
    sum
}

pub(super) struct SquaredDifference;

impl Term for SquaredDifference {
    // Expanding the square would save a subtraction, but cancels catastrophically on offset data.
    #[inline(always)]
    fn add<S: Simd>(sum: f64x8<S>, a: f64x8<S>, b: f64x8<S>) -> f64x8<S> {
        let difference = a - b;
        difference.mul_add(difference, sum)
    }

    #[inline(always)]
    fn of(a: f64, b: f64) -> f64 {
        (a - b) * (a - b)
    }

    #[inline(always)]
    fn shared(a: f64, b: f64) -> f64 {
        -2.0 * (a * b)
    }
}

pub(super) struct AbsoluteDifference;

impl Term for AbsoluteDifference {
    #[inline(always)]
    fn add<S: Simd>(sum: f64x8<S>, a: f64x8<S>, b: f64x8<S>) -> f64x8<S> {
        sum + (a - b).abs()
    }

    #[inline(always)]
    fn of(a: f64, b: f64) -> f64 {
        (a - b).abs()
    }
}

pub(super) struct Minimum;

impl Term for Minimum {
    #[inline(always)]
    fn add<S: Simd>(sum: f64x8<S>, a: f64x8<S>, b: f64x8<S>) -> f64x8<S> {
        sum + a.min(b)
    }

    #[inline(always)]
    fn of(a: f64, b: f64) -> f64 {
        if a < b { a } else { b }
    }
}
