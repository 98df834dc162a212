//! The posterior for a whole batch: a ridge regression on the members' feature space.

use std::sync::Arc;

use ndarray::Array2;

use super::covariance::Covariance;
use super::marginal_likelihood::{MarginalLikelihood, residual};
use super::moments::{Moments, TargetScaler};
use super::noise::NoiseScale;
use super::posterior::Posterior;
use super::settings::Settings;
use super::state::{Learner, State};
use crate::error::{Error, Result};
use crate::linalg::cholesky::Cholesky;
use crate::linalg::symmetric::Tridiagonal;
use crate::parallel::Exec;

/// The member count above which a decomposition is slow enough to need cancellation.
const MIN_CANCELLABLE_MEMBERS: usize = 1000;

/// The factor by which a ridge grows while the regularized Gram matrix is numerically singular.
const RIDGE_STEP: f64 = 16.0;

/// A given alpha is compared with the estimated one if it is below `MIN_TRUSTED_ALPHA` times the
/// projection error, which would then decide the intervals. That error must be negligible itself,
/// below `MAX_NEGLIGIBLE_ERROR` times the kernel scale.
const MIN_TRUSTED_ALPHA: f64 = 100.0;
const MAX_NEGLIGIBLE_ERROR: f64 = 1e-3;

/// The estimate contradicts a given alpha if it is `MIN_EXCESS_RATIO` times larger.
const MIN_EXCESS_RATIO: f64 = 10.0;

/// How an automatic alpha is estimated.
#[derive(Clone, Copy)]
pub(super) struct AlphaSearch {
    /// `min` and `max` bound alpha, relative to the kernel scale.
    pub min: f64,
    pub max: f64,
    /// The number of kernel parameters that were fitted to the same rows.
    pub parameter_count: f64,
    /// See `Selection::rejected_fraction`.
    pub rejected_fraction: f64,
}

impl State {
    /// Sets the state to the posterior of `row_count` rows with these `moments`.
    pub(super) fn fit_batch_posterior(
        &mut self,
        moments: Moments,
        row_count: usize,
        settings: Settings,
        search: AlphaSearch,
        exec: &Exec,
    ) -> Result<()> {
        let moments = Arc::new(moments);
        let intercept_count = f64::from(settings.fit_intercept);
        let degrees_of_freedom = row_count as f64 - intercept_count;
        let mut inflation = 1.0;
        if settings.alpha.is_none() {
            self.alpha = self.estimate_alpha(&moments, intercept_count, search, exec)?;
            // The variance of Student's t, whose degrees of freedom exclude the hyperparameters.
            let remaining = degrees_of_freedom - 1.0 - search.parameter_count;
            inflation = (degrees_of_freedom / (remaining - 2.0).max(1.0)).max(1.0);
        }
        let min_ridge = self.noise_variance().max(moments.rounding).max(f64::MIN_POSITIVE);
        let solution = decompose(&moments, exec, move |sums| Ridge::solve(sums, min_ridge))??;

        let mut noise_variance = solution.ridge;
        let error = moments.projection_error;
        let kernel_scale =
            self.kernel_scale.value() * moments.targets.total_weight / row_count as f64;
        let is_doubtful = solution.ridge < MIN_TRUSTED_ALPHA * error
            && error < MAX_NEGLIGIBLE_ERROR * kernel_scale;
        if settings.alpha.is_some() && is_doubtful {
            let estimate = self.estimate_alpha(&moments, intercept_count, search, exec)?;
            if estimate > MIN_EXCESS_RATIO * (solution.ridge + error) {
                // The penalty stays as given, and only the uncertainty follows the residuals.
                self.excess_noise = estimate - self.noise_variance();
                noise_variance = estimate;
                inflation = degrees_of_freedom
                    / (degrees_of_freedom - solution.count_parameters()).max(1.0);
            }
        }
        // The residuals hold both the noise and the part of the signal that the span misses.
        let expected = degrees_of_freedom * (noise_variance + moments.projection_error) / inflation;
        let estimate_noise = |(target, scaler): (usize, &TargetScaler)| {
            let ratio = if expected > 0.0 {
                solution.compute_loss(&moments, target) / expected
            } else {
                0.0
            };
            let mean = (ratio * scaler.scale * scaler.scale).min(f64::MAX);
            NoiseScale { mean, count: degrees_of_freedom, outlier_streak: 0 }
        };
        self.noise = moments.targets.scalers.iter().enumerate().map(estimate_noise).collect();
        self.sample_count = row_count as u64;
        self.mean_weight = moments.targets.total_weight / row_count as f64;
        self.learner = Learner::Gaussian(solution.into_posterior(
            &moments,
            noise_variance,
            settings.fit_intercept,
        ));
        Ok(())
    }

    fn estimate_alpha(
        &self,
        moments: &Arc<Moments>,
        intercept_count: f64,
        search: AlphaSearch,
        exec: &Exec,
    ) -> Result<f64> {
        let independent_count = moments.independent_count as f64;
        // Scaling by the mean weight makes the fit invariant to the scale of the sample weights.
        let reference_alpha =
            self.kernel_scale.value() * (moments.targets.total_weight / independent_count);
        let reduce = |sums: &Moments| Tridiagonal::of(sums.gram.view(), sums.cross.view());
        let likelihood = MarginalLikelihood {
            system: decompose(moments, exec, reduce)?,
            squares: &moments.targets.squares,
            degrees_of_freedom: independent_count - intercept_count,
            reference_alpha,
        };
        let min_alpha = (search.min * reference_alpha).max(moments.rounding).max(f64::MIN_POSITIVE);
        Ok(likelihood.best_alpha(
            min_alpha,
            (search.max * reference_alpha).min(f64::MAX),
            search.rejected_fraction,
        ))
    }
}

/// Runs a decomposition, so that a slow one can be cancelled.
fn decompose<R: Send + 'static>(
    moments: &Arc<Moments>,
    exec: &Exec,
    work: impl FnOnce(&Moments) -> R + Send + 'static,
) -> Result<R> {
    if moments.gram.nrows() < MIN_CANCELLABLE_MEMBERS {
        return Ok(work(moments));
    }
    let moments = Arc::clone(moments);
    exec.run_detached(move || work(&moments))
}

/// A ridge regression of the standardized targets.
struct Ridge {
    ridge: f64,
    /// A column for each target.
    weights: Array2<f64>,
    /// inv(Gram + ridge).
    inverse: Array2<f64>,
}

impl Ridge {
    fn solve(moments: &Moments, mut ridge: f64) -> Result<Self> {
        while ridge.is_finite() {
            if let Some(cholesky) = Cholesky::new(moments.gram.view(), ridge) {
                let weights = cholesky.solve(moments.cross.view());
                return Ok(Self { ridge, weights, inverse: cholesky.inverse() });
            }
            ridge *= RIDGE_STEP;
        }
        Err(Error::InvalidInput("the kernel's values overflow; scale the data down".into()))
    }

    /// The squared errors of `target` plus its penalty.
    fn compute_loss(&self, moments: &Moments, target: usize) -> f64 {
        let explained = self.weights.column(target).dot(&moments.cross.column(target));
        residual(moments.targets.squares[target], explained)
    }

    /// The effective number of parameters.
    fn count_parameters(&self) -> f64 {
        self.inverse.nrows() as f64 - self.ridge * self.inverse.diag().sum()
    }

    fn into_posterior(
        self,
        moments: &Moments,
        noise_variance: f64,
        has_intercept: bool,
    ) -> Posterior {
        let Self { weights, inverse, .. } = self;
        let means =
            weights.columns().into_iter().zip(&moments.targets.scalers).map(|(weights, scaler)| {
                let weights = &weights * scaler.scale;
                let intercept = scaler.center - moments.center.dot(&weights);
                std::iter::once(intercept).chain(weights).collect()
            });

        // intercept = mean target - center·weights.
        let weight_covariance = inverse * noise_variance;
        let with_intercept = -weight_covariance.dot(&moments.center);
        let mean_variance =
            if has_intercept { noise_variance / moments.targets.total_weight } else { 0.0 };
        let mut covariance = Covariance::default();
        covariance.push([], mean_variance - with_intercept.dot(&moments.center));
        for (index, row) in weight_covariance.outer_iter().enumerate() {
            covariance.push(
                std::iter::once(with_intercept[index]).chain(row.iter().copied()),
                row[index],
            );
        }
        Posterior { has_intercept, means: means.collect(), covariance }
    }
}
