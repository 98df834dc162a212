//! The formulas of the built-in kernels. A *leaf* is a function of one sum over the columns of two
//! rows; the other formulas combine kernels.

use std::ops::Range;

use super::math;
use crate::error::{Result, ensure};
use crate::simd::tiles::{LANES, Lanes};
use crate::simd::*;

/// Clamp for the scaled Matérn distance s: exp(-s) is already 0, and s² is still finite.
const MAX_MATERN_DISTANCE: f64 = 1e3;

/// The formula of a [`Builtin`](super::Builtin) kernel. Every parameter must be finite.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Formula {
    /// exp(-gamma |a - b|²)
    Rbf {
        /// Positive. A larger value gives a shorter length scale.
        gamma: f64,
    },
    /// exp(-gamma |a - b|₁)
    Laplacian {
        /// Positive. A larger value gives a shorter length scale.
        gamma: f64,
    },
    /// a·b
    Linear,
    /// (gamma a·b + coef0)^degree
    Polynomial {
        /// Scales the inner product.
        gamma: f64,
        /// Shifts the inner product.
        coef0: f64,
        /// Nonnegative. With a non-integer degree, a negative base is an error.
        degree: f64,
    },
    /// tanh(gamma a·b + coef0), which is not positive definite.
    Sigmoid {
        /// Scales the inner product.
        gamma: f64,
        /// Shifts the inner product.
        coef0: f64,
    },
    /// The sum of min(aᵢ, bᵢ).
    HistogramIntersection,
    /// With s² = 2 nu gamma |a - b|²: exp(-s), (1 + s) exp(-s) or (1 + s + s²/3) exp(-s).
    Matern {
        /// Positive. A larger value gives a shorter length scale.
        gamma: f64,
        /// 0.5, 1.5 or 2.5. A larger value gives smoother functions.
        nu: f64,
    },
    /// The sum of two [parts](super::Builtin::parts).
    Sum,
    /// The product of two [parts](super::Builtin::parts).
    Product,
    /// A multiple of one [part](super::Builtin::parts).
    Scaled {
        /// Positive.
        factor: f64,
    },
}

/// Evaluates an expression with `$term` as the `Term` that a leaf formula sums.
macro_rules! with_term {
    ($formula:expr, $term:ident => $body:expr) => {
        match $formula {
            Formula::Rbf { .. } | Formula::Matern { .. } => {
                type $term = super::terms::SquaredDifference;
                $body
            }
            Formula::Laplacian { .. } => {
                type $term = super::terms::AbsoluteDifference;
                $body
            }
            Formula::HistogramIntersection => {
                type $term = super::terms::Minimum;
                $body
            }
            Formula::Linear | Formula::Polynomial { .. } | Formula::Sigmoid { .. } => {
                type $term = super::terms::Product;
                $body
            }
            Formula::Sum | Formula::Product | Formula::Scaled { .. } => {
                unreachable!("a composite kernel is evaluated through its parts")
            }
        }
    };
}
pub(super) use with_term;

pub(super) fn require_finite(name: &str, value: f64) -> Result<()> {
    ensure!(value.is_finite(), InvalidParameter, "{name} must be finite, not {value}");
    Ok(())
}

fn require_positive(name: &str, value: f64) -> Result<()> {
    require_finite(name, value)?;
    ensure!(value > 0.0, InvalidParameter, "{name} must be positive, not {value}");
    Ok(())
}

fn is_integer(degree: f64) -> bool {
    f64::from(degree as u32) == degree
}

impl Formula {
    pub(super) fn validate(self) -> Result<()> {
        match self {
            Self::Rbf { gamma } | Self::Laplacian { gamma } => require_positive("gamma", gamma)?,
            Self::Matern { gamma, nu } => {
                require_positive("gamma", gamma)?;
                let is_supported = [0.5, 1.5, 2.5].contains(&nu);
                ensure!(is_supported, InvalidParameter, "nu must be 0.5, 1.5 or 2.5, not {nu}");
            }
            Self::Polynomial { gamma, coef0, degree } => {
                require_finite("gamma", gamma)?;
                require_finite("coef0", coef0)?;
                require_finite("degree", degree)?;
                ensure!(degree >= 0.0, InvalidParameter, "degree must be at least 0, not {degree}");
            }
            Self::Sigmoid { gamma, coef0 } => {
                require_finite("gamma", gamma)?;
                require_finite("coef0", coef0)?;
            }
            Self::Scaled { factor } => require_positive("factor", factor)?,
            Self::Linear | Self::HistogramIntersection | Self::Sum | Self::Product => {}
        }
        Ok(())
    }

    /// The number of operands.
    pub(crate) fn part_count(self) -> usize {
        match self {
            Self::Sum | Self::Product => 2,
            Self::Scaled { .. } => 1,
            _ => 0,
        }
    }

    /// Whether it is a function of a distance, and 1 at a distance of 0.
    #[inline]
    pub(super) fn is_radial(self) -> bool {
        matches!(self, Self::Rbf { .. } | Self::Laplacian { .. } | Self::Matern { .. })
    }

    /// Whether it is a non-integer power, which is undefined for a negative base.
    #[inline]
    pub(super) fn is_fractional(self) -> bool {
        matches!(self, Self::Polynomial { degree, .. } if !is_integer(degree))
    }

    /// Replaces each sum by the leaf's kernel value plus `shift`, in the vectors `span` of each
    /// row. A row has `stride` vectors.
    #[inline]
    pub(super) fn apply_to_block(
        self,
        shift: f64,
        sums: &mut [Lanes],
        stride: usize,
        span: Range<usize>,
    ) {
        if shift != 0.0 || !matches!(self, Self::Linear | Self::HistogramIntersection) {
            self.apply(shift, sums, stride, span);
        }
    }

    /// [`apply_to_block`](Self::apply_to_block) for one to eight sums.
    #[inline]
    pub(super) fn apply_to_values(self, shift: f64, sums: &mut [f64]) {
        let mut lanes = [Lanes([sums[0]; LANES])];
        lanes[0].0.iter_mut().zip(&*sums).skip(1).for_each(|(lane, sum)| *lane = *sum);
        self.apply_to_block(shift, &mut lanes, 1, 0..1);
        sums.iter_mut().zip(lanes[0].0).for_each(|(sum, value)| *sum = value);
    }

    fn apply(self, shift: f64, sums: &mut [Lanes], stride: usize, span: Range<usize>) {
        macro_rules! apply {
            (|$simd:pat_param, $sum:ident| $value:expr) => {
                vectorized!(simd => {
                    for row in sums.chunks_mut(stride.max(1)) {
                        for lanes in &mut row[span.clone()] {
                            let $simd = simd;
                            let $sum = lanes.load(simd);
                            lanes.store($value + shift);
                        }
                    }
                })
            };
        }
        match self {
            Self::Rbf { gamma } | Self::Laplacian { gamma } => {
                apply!(|simd, sum| math::exp(simd, sum * -gamma))
            }
            Self::Matern { gamma, nu } => {
                let linear = if nu > 1.0 { 1.0 } else { 0.0 };
                let quadratic = if nu > 2.0 { 1.0 / 3.0 } else { 0.0 };
                apply!(|simd, sum| {
                    let s = (sum * gamma * (2.0 * nu)).sqrt().min(MAX_MATERN_DISTANCE);
                    s.mul_add(quadratic, linear).mul_add(s, 1.0) * math::exp(simd, -s)
                })
            }
            Self::Sigmoid { gamma, coef0 } => {
                apply!(|simd, sum| math::tanh(simd, sum.mul_add(gamma, coef0)))
            }
            Self::Polynomial { gamma, coef0, degree } if is_integer(degree) => {
                apply!(|simd, sum| math::power(simd, sum.mul_add(gamma, coef0), degree as u32))
            }
            Self::Polynomial { gamma, coef0, degree } => {
                let power = |sum: f64| (gamma * sum + coef0).powf(degree);
                apply!(|simd, sum| Lanes(sum.to_array().map(power)).load(simd))
            }
            Self::Linear
            | Self::HistogramIntersection
            | Self::Sum
            | Self::Product
            | Self::Scaled { .. } => apply!(|_, sum| sum),
        }
    }
}
