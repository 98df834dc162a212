//! The built-in kernels, as values.

use std::ops::{Add, Mul};

use serde::{Deserialize, Serialize};

use super::formula::{Formula, require_finite};
use super::warp::Warp;
use crate::error::{Result, ensure};

/// Maximum nodes in a kernel expression, which bounds the depth of every recursion over it.
pub(crate) const MAX_FORMULAS: usize = 256;

/// A kernel on dense or sparse rows of numbers, evaluated with SIMD.
///
/// Kernels can be added, multiplied and scaled. Parameters are checked when a kernel is used. The
/// default is `Builtin::rbf(0.1)`.
///
/// ```
/// use isospan::kernel::Builtin;
///
/// let kernel = 2.0 * Builtin::rbf_per_column([1.0, 0.0]) + Builtin::linear();
/// assert_eq!(kernel.value(&[1.0, 2.0], &[1.0, 5.0])?, 13.0);
/// # Ok::<(), isospan::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Builtin {
    pub(crate) formula: Formula,
    pub(crate) offsets: Vec<f64>,
    #[serde(default)]
    pub(crate) column_gammas: Option<Vec<f64>>,
    #[serde(default)]
    pub(crate) parts: Vec<Builtin>,
    #[serde(default)]
    pub(crate) warps: Option<Vec<Warp>>,
}

impl Default for Builtin {
    fn default() -> Self {
        Self::rbf(0.1)
    }
}

impl From<Formula> for Builtin {
    fn from(formula: Formula) -> Self {
        Self { formula, offsets: Vec::new(), column_gammas: None, parts: Vec::new(), warps: None }
    }
}

impl Builtin {
    /// exp(-gamma |a - b|²)
    pub fn rbf(gamma: f64) -> Self {
        Formula::Rbf { gamma }.into()
    }

    /// exp(-Σ gammaⱼ (aⱼ - bⱼ)²). A gamma of 0 ignores its column.
    pub fn rbf_per_column(gammas: impl Into<Vec<f64>>) -> Self {
        Self { column_gammas: Some(gammas.into()), ..Self::rbf(1.0) }
    }

    /// exp(-gamma |a - b|₁)
    pub fn laplacian(gamma: f64) -> Self {
        Formula::Laplacian { gamma }.into()
    }

    /// exp(-Σ gammaⱼ |aⱼ - bⱼ|). A gamma of 0 ignores its column.
    pub fn laplacian_per_column(gammas: impl Into<Vec<f64>>) -> Self {
        Self { column_gammas: Some(gammas.into()), ..Self::laplacian(1.0) }
    }

    /// The Matérn kernel of the distance r, with r² = gamma |a - b|². `nu` is 0.5, 1.5 or 2.5.
    pub fn matern(gamma: f64, nu: f64) -> Self {
        Formula::Matern { gamma, nu }.into()
    }

    /// The Matérn kernel with r² = Σ gammaⱼ (aⱼ - bⱼ)². A gamma of 0 ignores its column.
    pub fn matern_per_column(gammas: impl Into<Vec<f64>>, nu: f64) -> Self {
        Self { column_gammas: Some(gammas.into()), ..Self::matern(1.0, nu) }
    }

    /// a·b
    pub fn linear() -> Self {
        Formula::Linear.into()
    }

    /// (gamma a·b + coef0)^degree
    pub fn polynomial(gamma: f64, coef0: f64, degree: f64) -> Self {
        Formula::Polynomial { gamma, coef0, degree }.into()
    }

    /// tanh(gamma a·b + coef0), which is not positive definite.
    pub fn sigmoid(gamma: f64, coef0: f64) -> Self {
        Formula::Sigmoid { gamma, coef0 }.into()
    }

    /// The sum of min(aᵢ, bᵢ).
    pub fn histogram_intersection() -> Self {
        Formula::HistogramIntersection.into()
    }

    /// This kernel plus a constant.
    #[must_use]
    pub fn offset(mut self, offset: f64) -> Self {
        self.offsets.push(offset);
        self
    }

    /// This RBF, Laplacian or Matérn kernel on rows whose columns are first mapped by `warps`.
    #[must_use]
    pub fn warped(self, warps: Vec<Warp>) -> Self {
        Self { warps: Some(warps), ..self }
    }

    /// The map of each column, if the kernel is [`warped`](Self::warped).
    pub fn warps(&self) -> Option<&[Warp]> {
        self.warps.as_deref()
    }

    /// The kernel without its offsets, its parts, its warps and its column gammas.
    pub fn formula(&self) -> Formula {
        self.formula
    }

    /// The constants given to [`offset`](Self::offset), in order.
    pub fn offsets(&self) -> &[f64] {
        &self.offsets
    }

    /// The per-column gammas, if any. The formula's own gamma is then 1.
    pub fn column_gammas(&self) -> Option<&[f64]> {
        self.column_gammas.as_deref()
    }

    /// The operands of a sum, product or scaled kernel. Other kernels have none.
    pub fn parts(&self) -> &[Self] {
        &self.parts
    }

    #[inline]
    pub(super) fn shift(&self) -> f64 {
        self.offsets.iter().sum()
    }

    /// Calls `visit` on each leaf of the kernel expression, from left to right.
    pub(super) fn for_each_leaf<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        if self.parts.is_empty() {
            visit(self);
        }
        self.parts.iter().for_each(|part| part.for_each_leaf(visit));
    }

    /// The numbers of per-column gammas and of warps, where there are any.
    #[inline]
    pub(super) fn column_counts(&self) -> impl Iterator<Item = usize> {
        self.column_gammas().map(<[f64]>::len).into_iter().chain(self.warps().map(<[Warp]>::len))
    }

    /// Fails if a parameter is out of range.
    pub(super) fn check_parameters(&self) -> Result<()> {
        let mut unchecked = vec![self];
        let mut width = None;
        for _ in 0..MAX_FORMULAS {
            let Some(kernel) = unchecked.pop() else { break };
            kernel.check_own_parameters()?;
            for column_count in kernel.column_counts() {
                ensure!(
                    *width.get_or_insert(column_count) == column_count,
                    InvalidParameter,
                    "the parts of a kernel have gammas or warps for different numbers of columns"
                );
            }
            unchecked.extend(&kernel.parts);
        }
        ensure!(
            unchecked.is_empty(),
            InvalidParameter,
            "a kernel can be made of at most {MAX_FORMULAS} kernels and operations"
        );
        Ok(())
    }

    fn check_own_parameters(&self) -> Result<()> {
        self.formula.validate()?;
        require_finite("offset", self.shift())?;
        ensure!(
            self.parts.len() == self.formula.part_count(),
            InvalidParameter,
            "make a sum, product or multiple of kernels with + or *"
        );
        if let Some(warps) = self.warps() {
            ensure!(
                self.formula.is_radial(),
                InvalidParameter,
                "only an RBF, Laplacian or Matern kernel can be warped"
            );
            ensure!(
                !warps.is_empty(),
                InvalidParameter,
                "warps must have an entry for each column"
            );
            warps.iter().try_for_each(Warp::validate)?;
        }
        let Some(gammas) = self.column_gammas() else { return Ok(()) };
        ensure!(self.formula.is_radial(), InvalidParameter, "this kernel has no column gammas");
        ensure!(!gammas.is_empty(), InvalidParameter, "gamma must have a value for each column");
        for &gamma in gammas {
            require_finite("gamma", gamma)?;
            ensure!(gamma >= 0.0, InvalidParameter, "gamma must be positive or 0, not {gamma}");
        }
        Ok(())
    }
}

impl Add for Builtin {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { parts: vec![self, other], ..Formula::Sum.into() }
    }
}

impl Mul for Builtin {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self { parts: vec![self, other], ..Formula::Product.into() }
    }
}

impl Mul<f64> for Builtin {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self { parts: vec![self], ..Formula::Scaled { factor }.into() }
    }
}

impl Mul<Builtin> for f64 {
    type Output = Builtin;

    fn mul(self, kernel: Builtin) -> Builtin {
        kernel * self
    }
}
