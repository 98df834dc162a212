//! The hyperparameters of a regression, and its targets and sample weights.

use ndarray::ArrayView2;

use crate::error::{Result, ensure};

/// The maximum number of targets.
pub(crate) const MAX_TARGETS: usize = 1 << 20;

/// Exclusive bound on the magnitude of targets and weights, so that their sums cannot overflow.
const MAX_MAGNITUDE: f64 = 1e150;

/// The settings beyond those of the dictionary.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Settings {
    /// `None` estimates it from the data.
    pub alpha: Option<f64>,
    /// 1 if `is_forgetting_automatic`.
    pub forgetting: f64,
    pub is_forgetting_automatic: bool,
    pub fit_intercept: bool,
}

impl Settings {
    /// Engel's recursion: plain least squares.
    pub const ENGEL: Self = Self {
        alpha: Some(0.0),
        forgetting: 1.0,
        is_forgetting_automatic: false,
        fit_intercept: false,
    };

    pub fn validate(self) -> Result<()> {
        let forgetting = self.forgetting;
        let alpha = self.alpha.unwrap_or(1.0);
        ensure!(
            alpha >= 0.0 && alpha.is_finite(),
            InvalidParameter,
            "alpha must be finite and at least 0, not {alpha}"
        );
        ensure!(
            forgetting > 0.0 && forgetting <= 1.0,
            InvalidParameter,
            "forgetting must be above 0 and at most 1, not {forgetting}"
        );
        Ok(())
    }

    pub fn forgets(self) -> bool {
        self.forgetting < 1.0 || self.is_forgetting_automatic
    }
}

/// A row of targets for each sample, and an optional weight.
#[derive(Clone, Copy)]
pub(crate) struct Labels<'a> {
    pub targets: ArrayView2<'a, f64>,
    pub weights: Option<&'a [f64]>,
}

impl<'a> Labels<'a> {
    pub fn new<'t: 'a>(targets: ArrayView2<'t, f64>, weights: Option<&'a [f64]>) -> Self {
        Self { targets: targets.reborrow(), weights }
    }

    #[inline]
    pub(super) fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// The indices of the rows with positive weight.
    pub(super) fn rows(&self) -> impl Iterator<Item = usize> {
        (0..self.targets.nrows()).filter(|&row| self.weight(row) > 0.0)
    }

    /// Validates shapes and values. `expected_targets` is the model's target count, or 0 if
    /// unfitted.
    pub(super) fn check(&self, sample_count: usize, expected_targets: usize) -> Result<()> {
        let (rows, target_count) = self.targets.dim();
        ensure!(
            rows == sample_count,
            InvalidInput,
            "there are {sample_count} samples, but targets for {rows}"
        );
        ensure!(
            (1..=MAX_TARGETS).contains(&target_count),
            InvalidInput,
            "a sample must have between 1 and {MAX_TARGETS} targets, not {target_count}"
        );
        ensure!(
            expected_targets == 0 || target_count == expected_targets,
            InvalidInput,
            "the model has {expected_targets} targets, but {target_count} were given"
        );
        for ((row, _), target) in self.targets.indexed_iter() {
            ensure!(
                target.abs() < MAX_MAGNITUDE,
                InvalidInput,
                "a target of row {row} is {target:e}; targets must be finite and below {MAX_MAGNITUDE:e} in magnitude"
            );
        }
        let Some(weights) = self.weights else { return Ok(()) };
        let weight_count = weights.len();
        ensure!(
            weight_count == sample_count,
            InvalidInput,
            "there are {sample_count} samples, but {weight_count} weights"
        );
        for (row, weight) in weights.iter().enumerate() {
            ensure!(
                (0.0..MAX_MAGNITUDE).contains(weight),
                InvalidInput,
                "the weight of row {row} is {weight:e}; sample weights must be at least 0 and below {MAX_MAGNITUDE:e}"
            );
        }
        Ok(())
    }
}
