//! Lp distances between rows: the exact arithmetic that defines the neighbor order.
//!
//! Column `c` is added to partial sum `c % 8`, and the partial sums are added in order. So results
//! are bitwise identical for dense and sparse rows at every SIMD level, and ties break alike.

use crate::rows::Row;
use crate::simd::vectorized;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Norm {
    L1,
    L2,
    LInf,
    Lp(f64),
}

impl Norm {
    /// A sum of squares in this range is unaffected by underflow and overflow.
    pub const SAFE_SQUARES: std::ops::Range<f64> = 1e-280..f64::INFINITY;

    pub fn distance(self, a: Row<'_>, b: Row<'_>) -> f64 {
        match self {
            Self::L1 => fold_differences(a, b, |x| x.abs(), |sum, x| sum + x),
            Self::LInf => {
                fold_differences(a, b, |x| x.abs(), |max, x| if x > max { x } else { max })
            }
            Self::L2 => match fold_differences(a, b, |x| x * x, |sum, x| sum + x) {
                sum if Self::SAFE_SQUARES.contains(&sum) => sum.sqrt(),
                _ => scaled_distance(a, b, |x| x * x, f64::sqrt),
            },
            Self::Lp(p) if p.fract() == 0.0 && p <= 64.0 => {
                scaled_distance(a, b, |x| x.powi(p as i32), |sum| sum.powf(p.recip()))
            }
            Self::Lp(p) => scaled_distance(a, b, |x| x.powf(p), |sum| sum.powf(p.recip())),
        }
    }

    /// The contribution of a difference `x` to the norm's p-th power: `|x|^p`. It may overflow.
    #[inline(always)]
    pub fn term(self, x: f64) -> f64 {
        match self {
            Self::L2 => x * x,
            Self::L1 | Self::LInf => x.abs(),
            Self::Lp(3.0) => x.abs() * x * x,
            Self::Lp(p) => x.abs().powf(p),
        }
    }

    /// Combines two terms or partial results: their maximum for `LInf`, and otherwise their sum.
    #[inline(always)]
    pub fn combine(self, a: f64, b: f64) -> f64 {
        match self {
            Self::LInf if a > b => a,
            Self::LInf => b,
            Self::L1 | Self::L2 | Self::Lp(_) => a + b,
        }
    }

    /// The norm of `row`.
    pub fn length(self, row: Row<'_>) -> f64 {
        static ORIGIN: [f64; 4096] = [0.0; 4096];
        if row.columns.is_some() {
            return self.distance(row, Row { width: row.width, values: &[], columns: Some(&[]) });
        }
        match ORIGIN.get(..row.width) {
            Some(origin) => self.distance(row, origin.into()),
            None => self.distance(row, vec![0.0; row.width].as_slice().into()),
        }
    }
}

/// Rounds `magnitude` down to a power of two with a finite reciprocal. Returns 1 for 0.
pub(crate) fn floor_power_of_two(magnitude: f64) -> f64 {
    if magnitude == 0.0 {
        1.0
    } else {
        f64::from_bits(magnitude.clamp(1e-300, 1e300).to_bits() & (0x7ff << 52))
    }
}

/// Divides the differences by the largest one, so that `power` cannot overflow.
fn scaled_distance(
    a: Row<'_>,
    b: Row<'_>,
    power: impl Fn(f64) -> f64,
    root: impl Fn(f64) -> f64,
) -> f64 {
    let max_difference = Norm::LInf.distance(a, b);
    if max_difference == 0.0 || max_difference.is_infinite() {
        return max_difference;
    }
    max_difference
        * root(fold_differences(a, b, |x| power(x.abs() / max_difference), |sum, x| sum + x))
}

#[inline(always)]
fn fold_differences(
    a: Row<'_>,
    b: Row<'_>,
    term: impl Fn(f64) -> f64,
    combine: impl Fn(f64, f64) -> f64,
) -> f64 {
    let mut partial = [0.0; 8];
    if a.columns.is_some() || b.columns.is_some() {
        a.zip(b, |column, a, b| partial[column % 8] = combine(partial[column % 8], term(a - b)));
    } else {
        let ((a, a_tail), (b, b_tail)) = (a.values.as_chunks::<8>(), b.values.as_chunks::<8>());
        partial = vectorized!(_ => {
            let mut partial = [0.0; 8];
            for (a, b) in a.iter().zip(b) {
                for lane in 0..8 {
                    partial[lane] = combine(partial[lane], term(a[lane] - b[lane]));
                }
            }
            partial
        });
        for ((partial, a), b) in partial.iter_mut().zip(a_tail).zip(b_tail) {
            *partial = combine(*partial, term(a - b));
        }
    }
    partial.into_iter().fold(0.0, combine)
}
