//! Selection of alpha by maximum marginal likelihood.
//!
//! With G the features' Gram matrix, c their products with a target y, and each target's signal
//! variance profiled out, -2 log likelihood is a constant plus the sum over the targets of n
//! log(y'y - c' inv(G + alpha) c) + log det(1 + G / alpha).

use crate::linalg::symmetric::Tridiagonal;

/// Grid spacing in log(alpha). The likelihood varies on a scale of about 1.
const GRID_STEP: f64 = 0.5;

/// Bisection steps that reduce two grid steps to rounding error.
const BISECTION_STEPS: usize = 44;

/// Standard deviation of the normal prior on log(alpha / reference_alpha). It matters only where
/// the data do not determine alpha, as when the kernel matrix is diagonal.
const PRIOR_STD: f64 = 6.0;

/// The prior mean is shifted by `SMALL_SAMPLE_SHIFT / degrees_of_freedom`, toward more noise: three
/// samples of pure noise resemble a signal half of the time.
const SMALL_SAMPLE_SHIFT: f64 = 4.0;

/// Members that were selected by the targets also fit some of their noise, so each counts as more
/// than one parameter, as a knot does in MARS (Friedman, 1991). The extra count is
/// `SELECTION_PENALTY`, plus `NOISE_SELECTION_PENALTY` times the square of the unexplained fraction
/// of the variance. Heavy-tailed noise needs a total of 3, which adds 4% to the error on a strong
/// signal.
const SELECTION_PENALTY: f64 = 0.6;
const NOISE_SELECTION_PENALTY: f64 = 3.0;

pub(super) struct MarginalLikelihood<'a> {
    /// G and each c.
    pub system: Tridiagonal,
    /// y'y of each target. A target with y'y = 0 is ignored.
    pub squares: &'a [f64],
    /// The sample count, minus 1 with an intercept.
    pub degrees_of_freedom: f64,
    /// The alpha at which noise and signal are equal.
    pub reference_alpha: f64,
}

/// One row of the L D L' factor of the tridiagonal G + alpha.
#[derive(Clone, Copy)]
struct FactorRow {
    multiplier: f64,
    pivot: f64,
    /// The derivative of the pivot by alpha.
    pivot_derivative: f64,
}

/// The ridge fit of one target.
struct RidgeFit {
    /// The squared errors plus the penalty.
    residual: f64,
    penalty: f64,
}

/// `square - explained`, kept positive despite rounding.
pub(super) fn residual(square: f64, explained: f64) -> f64 {
    (square - explained).max(f64::EPSILON * square)
}

impl MarginalLikelihood<'_> {
    /// The most probable alpha in `min_alpha..=max_alpha`. `rejected_fraction` is the fraction of
    /// admissible rows that a selection guided by the targets left out, or 0 without one.
    pub fn best_alpha(&self, min_alpha: f64, max_alpha: f64, rejected_fraction: f64) -> f64 {
        let minimize = |unexplained: f64| {
            let penalty = SELECTION_PENALTY + NOISE_SELECTION_PENALTY * unexplained * unexplained;
            self.minimize(min_alpha, max_alpha, 1.0 + rejected_fraction * penalty)
        };
        let cautious_alpha = minimize(1.0);
        if rejected_fraction == 0.0 {
            return cautious_alpha;
        }
        let factor = self.factor(cautious_alpha);
        let squares = self.squares.iter().filter(|&&square| square > 0.0);
        let fractions: Vec<f64> = self
            .fits(&factor, cautious_alpha)
            .zip(squares)
            .map(|(fit, square)| fit.residual / square)
            .collect();
        minimize(fractions.iter().sum::<f64>() / fractions.len().max(1) as f64)
    }

    /// The alpha of minimum cost when the log determinant is multiplied by `complexity_weight`.
    fn minimize(&self, min_alpha: f64, max_alpha: f64, complexity_weight: f64) -> f64 {
        let range = min_alpha.ln()..max_alpha.max(min_alpha).ln();
        let steps = ((range.end - range.start) / GRID_STEP).ceil() as usize;
        let grid = (0..=steps).map(|step| range.end.min(range.start + step as f64 * GRID_STEP));
        let costs = grid.map(|log_alpha| (log_alpha, self.cost(log_alpha, complexity_weight)));
        let best = costs.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(range.start, |best| best.0);
        // Bisecting the derivative gives full precision; comparing costs gives half the digits.
        let mut low = range.start.max(best - GRID_STEP);
        let mut high = range.end.min(best + GRID_STEP);
        for _ in 0..BISECTION_STEPS {
            let middle = low.midpoint(high);
            if self.slope(middle, complexity_weight) > 0.0 { high = middle } else { low = middle }
        }
        low.midpoint(high).exp()
    }

    fn cost(&self, log_alpha: f64, complexity_weight: f64) -> f64 {
        let alpha = log_alpha.exp();
        let factor = self.factor(alpha);
        let complexity: f64 = factor.iter().map(|row| (row.pivot / alpha).ln()).sum();
        let each = |fit: RidgeFit| {
            self.degrees_of_freedom * fit.residual.ln() + complexity_weight * complexity
        };
        let prior = ((log_alpha - self.prior_mean()) / PRIOR_STD).powi(2);
        self.fits(&factor, alpha).map(each).sum::<f64>() + prior
    }

    /// The derivative of the cost.
    fn slope(&self, log_alpha: f64, complexity_weight: f64) -> f64 {
        let alpha = log_alpha.exp();
        let factor = self.factor(alpha);
        let parameters: f64 =
            factor.iter().map(|row| 1.0 - alpha / row.pivot * row.pivot_derivative).sum();
        let each = |fit: RidgeFit| {
            self.degrees_of_freedom * fit.penalty / fit.residual - complexity_weight * parameters
        };
        let prior = 2.0 * (log_alpha - self.prior_mean()) / PRIOR_STD.powi(2);
        self.fits(&factor, alpha).map(each).sum::<f64>() + prior
    }

    fn prior_mean(&self) -> f64 {
        self.reference_alpha.ln() + SMALL_SAMPLE_SHIFT / self.degrees_of_freedom.max(1.0)
    }

    fn factor(&self, alpha: f64) -> Vec<FactorRow> {
        let mut last = FactorRow { multiplier: 0.0, pivot: 1.0, pivot_derivative: 0.0 };
        let next = |(diagonal, beside): (&f64, &f64)| {
            let multiplier = beside / last.pivot;
            let pivot = alpha + (diagonal - multiplier * beside).max(0.0);
            let pivot_derivative = 1.0 + multiplier * multiplier * last.pivot_derivative;
            last = FactorRow { multiplier, pivot, pivot_derivative };
            last
        };
        self.system.diagonal.iter().zip(&self.system.beside).map(next).collect()
    }

    /// The fit of each target that varies.
    fn fits(&self, factor: &[FactorRow], alpha: f64) -> impl Iterator<Item = RidgeFit> {
        let targets = self.system.sides.iter().zip(self.squares);
        targets.filter(|&(_, &square)| square > 0.0).map(move |(side, &square)| {
            // Forward substitution, and the derivative of each step by alpha.
            let mut entry = 0.0;
            let mut change = 0.0;
            let mut last_rate = 0.0;
            let mut explained = 0.0;
            let mut explained_change = 0.0;
            for (row, side) in factor.iter().zip(side) {
                change = row.multiplier * (last_rate * entry - change);
                entry = side - row.multiplier * entry;
                last_rate = row.pivot_derivative / row.pivot;
                let scaled = entry / row.pivot;
                explained += scaled * entry;
                explained_change += scaled * (2.0 * change - last_rate * entry);
            }
            RidgeFit { residual: residual(square, explained), penalty: -alpha * explained_change }
        })
    }
}
