//! A regression's fitted state, and its update for one sample.
//!
//! With forgetting and eviction, this is the KRLS tracker (KRLS-T) of Van Vaerenbergh,
//! Lázaro-Gredilla and Santamaría (2012).

use std::mem;

use ndarray::ArrayView1;

use super::covariance::Rotation;
use super::eviction::select_eviction;
use super::forgetting::{Alternative, accumulate_loss, select_best};
use super::least_squares::LeastSquares;
use super::noise::NoiseScale;
use super::outlier_gate::OutlierGate;
use super::posterior::{Drift, Posterior, Update};
use super::settings::Settings;
use crate::dictionary::finder::{Admission, DictionaryFinder, Projection, WhenFull};
use crate::dictionary::kernel_scale::KernelScale;
use crate::error::Result;
use crate::kernel::AnyKernel;
use crate::linalg::ldl::Ldl;
use crate::simd::lanes::flat;

/// The fraction of k(x, x) added to a streamed member's diagonal entry of the kernel matrix, and
/// subtracted from its noise. It keeps the matrix invertible for any order of admissions and
/// evictions.
const JITTER: f64 = 1e-8;

/// The bounds of a sample's noise variance, within which it and its reciprocal are finite.
const MIN_VARIANCE: f64 = 1e-290;
const MAX_VARIANCE: f64 = 1e290;

/// In least squares, a sample has full weight if its projection error is at most this fraction of
/// k(x, x).
const MAX_RELATIVE_ERROR_AT_FULL_WEIGHT: f64 = 1e-5;

/// Errors are clipped once the sample count exceeds the member count by `MIN_DEGREES_OF_FREEDOM`.
/// Before that, their mean is too uncertain to identify an outlier.
const MIN_DEGREES_OF_FREEDOM: u64 = 20;

/// An outlier's squared error also exceeds its predictive variance by this factor: 5 standard
/// deviations. A large error far from the training data is therefore not one.
const MIN_OUTLIER_RATIO: f64 = 25.0;

#[derive(Clone, Debug)]
pub(crate) enum Learner {
    LeastSquares(LeastSquares),
    Gaussian(Posterior),
}

#[derive(Clone, Debug)]
pub(crate) struct State {
    pub learner: Learner,
    pub alpha: f64,
    /// One for each target; none before the first sample.
    pub noise: Vec<NoiseScale>,
    /// The number of samples fitted.
    pub sample_count: u64,
    pub kernel_scale: KernelScale,
    /// The running mean of the sample weights.
    pub mean_weight: f64,
    /// Noise variance in addition to `alpha`.
    pub excess_noise: f64,
    pub outliers: OutlierGate,
    /// The forgetting factor of `learner`.
    pub forgetting: f64,
    /// With automatic forgetting, the discounted sum of the absolute errors of `learner`.
    pub loss: f64,
    /// With automatic forgetting, the filters of the other rates, from the first update on.
    pub alternatives: Vec<Alternative>,
    /// Each target's error on the last sample before it was learned, from `OutlierGate::clip`.
    pub(super) errors: Vec<f64>,
    update: Update,
}

/// One sample of a batch, with its projection onto the span, its targets and its weight.
pub(super) struct Observation<'a, 'b, K: AnyKernel + 'b> {
    pub batch: &'a K::Batch<'b>,
    pub row: usize,
    pub projection: Projection<'a>,
    pub targets: ArrayView1<'a, f64>,
    pub weight: f64,
}

impl State {
    pub fn new(settings: Settings) -> Self {
        let learner = if settings == Settings::ENGEL {
            Learner::LeastSquares(LeastSquares::default())
        } else {
            Learner::Gaussian(Posterior::new(settings.fit_intercept))
        };
        Self {
            learner,
            alpha: settings.alpha.unwrap_or(1.0),
            noise: Vec::new(),
            sample_count: 0,
            kernel_scale: KernelScale::default(),
            mean_weight: 1.0,
            excess_noise: 0.0,
            outliers: OutlierGate::default(),
            forgetting: settings.forgetting,
            loss: 0.0,
            alternatives: Vec::new(),
            errors: Vec::new(),
            update: Update::default(),
        }
    }

    /// `alpha`, or if that is 0, the minimum noise variance for a stable covariance update, plus
    /// `excess_noise`.
    pub(super) fn noise_variance(&self) -> f64 {
        let alpha =
            if self.alpha > 0.0 { self.alpha } else { 2.0 * JITTER * self.kernel_scale.value() };
        alpha + self.excess_noise
    }

    /// The mean absolute error of each target that the estimated noise would give.
    pub fn estimate_errors(&self) -> Vec<f64> {
        let variance = std::f64::consts::FRAC_2_PI * self.noise_variance();
        self.noise.iter().map(|noise| (variance * noise.mean).min(f64::MAX).sqrt()).collect()
    }

    /// The process noise of the active filter.
    pub(super) fn drift(&self, settings: Settings) -> Drift {
        Drift::new(self.forgetting, self.level_variance(settings))
    }

    /// The intercept has the same process noise as the signal. That reduced the error by 23% to 84%
    /// on series with a trend or a step, and increased it by at most 4% on other series.
    fn level_variance(&self, settings: Settings) -> f64 {
        if settings.fit_intercept { self.kernel_scale.value() } else { 0.0 }
    }

    /// Updates the state with one sample. An error leaves the fitted function unchanged. If
    /// `is_robust`, an outlier target loses its weight.
    pub(super) fn learn<K: AnyKernel>(
        &mut self,
        finder: &mut DictionaryFinder<K>,
        settings: Settings,
        observation: &Observation<'_, '_, K>,
        is_robust: bool,
    ) -> Result<Admission> {
        let Observation { batch, row, projection, targets, weight } = *observation;
        if self.noise.is_empty() {
            self.set_target_count(targets.len());
        }
        let is_bounded = self.sample_count > finder.len() as u64 + MIN_DEGREES_OF_FREEDOM;
        let alpha = self.noise_variance();
        self.errors.clear();
        let admission = match &mut self.learner {
            Learner::LeastSquares(problem) => {
                let admission = finder.try_admit(batch, row, projection, WhenFull::Reject)?;
                let variance = variance_inflation(finder, projection, admission) / weight;
                let variance = variance.clamp(MIN_VARIANCE, MAX_VARIANCE);
                let noise = &mut self.noise;
                let residuals =
                    problem.learn(&finder.span, projection, targets, variance, noise, is_bounded);
                self.errors.extend(self.outliers.clip(residuals.iter(), weight));
                admission
            }
            Learner::Gaussian(posterior) if self.sample_count == 0 && posterior.has_intercept => {
                let (sample, noise) = add_jitter(observation, alpha);
                let admission = finder.try_admit(batch, row, sample, WhenFull::Reject)?;
                let admitted = (admission != Admission::Rejected).then_some(sample.error);
                posterior.initialize(targets, noise + sample.error, admitted);
                self.errors.resize(targets.len(), 0.0);
                admission
            }
            Learner::Gaussian(_) => {
                self.update_filters(finder, settings, observation, is_bounded, is_robust)?
            }
        };
        self.outliers.add(targets);
        self.sample_count = self.sample_count.saturating_add(1);
        // The first update must be exact for a weight of any magnitude.
        let previous = if self.sample_count == 1 { weight } else { self.mean_weight };
        self.mean_weight = previous + (weight - previous) / self.sample_count as f64;
        Ok(admission)
    }

    /// Applies the Kalman update to every filter, and admits the sample unless it is linearly
    /// dependent or would be the one evicted.
    fn update_filters<K: AnyKernel>(
        &mut self,
        finder: &mut DictionaryFinder<K>,
        settings: Settings,
        observation: &Observation<'_, '_, K>,
        is_bounded: bool,
        is_robust: bool,
    ) -> Result<Admission> {
        let Observation { batch, row, targets, weight, .. } = *observation;
        let (sample, noise_variance) = add_jitter(observation, self.noise_variance());
        let level_variance = self.level_variance(settings);
        let Self { learner, noise, update, outliers, alternatives, .. } = self;
        let Learner::Gaussian(posterior) = learner else { unreachable!("checked by the caller") };
        if settings.is_forgetting_automatic && alternatives.is_empty() {
            *alternatives = Alternative::create_bank(posterior, noise);
        }
        let prepare = |posterior: &Posterior, update: &mut Update, forgetting: f64| {
            finder.span.write_coordinates(flat(sample.solution), update.coordinates(finder.len()));
            let drift = Drift::new(forgetting, level_variance);
            posterior.prepare(update, targets, noise_variance + sample.error, drift);
        };
        prepare(posterior, update, self.forgetting);
        for other in alternatives.iter_mut() {
            prepare(&other.posterior, &mut other.update, other.forgetting);
        }
        // An outlier's variance grows with its squared error, so its influence falls as it grows.
        let excess = |(target, (error, noise)): (usize, (&f64, &NoiseScale))| {
            let expected = MIN_OUTLIER_RATIO * noise.mean * update.variance;
            error * error / outliers.find_bound(target).max(expected)
        };
        let inflation =
            update.errors.iter().zip(&*noise).enumerate().map(excess).fold(1.0, f64::max);
        let is_outlier = is_robust && inflation > 1.0;
        if is_outlier {
            for update in
                alternatives.iter_mut().map(|other| &mut other.update).chain([&mut *update])
            {
                update.variance = (update.variance * inflation).min(MAX_VARIANCE);
            }
        }

        let coefficients = finder.coefficients_if_admissible(sample, finder.tolerance);
        let evicted = coefficients.as_ref().filter(|_| finder.is_full()).map(|coefficients| {
            select_eviction(&finder.span, posterior, update, noise, sample.error, coefficients)
        });
        let mut admission = Admission::Rejected;
        let mut rotations = Vec::new();
        if let Some(coefficients) = coefficients.filter(|_| evicted != Some(finder.len())) {
            finder.append(batch, row, sample, &coefficients)?;
            admission = evicted.map_or(Admission::Appended, Admission::Replaced);
            if let Some(evicted) = evicted {
                rotations = Rotation::eliminating(&finder.remove(evicted));
            }
        }

        let apply = |posterior: &mut Posterior, update: &Update, noise: &mut [NoiseScale]| {
            posterior.apply(update);
            if admission != Admission::Rejected {
                posterior.push(update, sample.error);
            }
            if let Admission::Replaced(evicted) = admission {
                posterior.remove(evicted, &rotations);
            }
            for (noise, error) in noise.iter_mut().zip(&update.errors).filter(|_| !is_outlier) {
                noise.add(error * error / update.variance, update.drift.forgetting, is_bounded);
            }
        };
        apply(posterior, update, noise);
        self.errors.extend(outliers.clip(update.errors.iter(), weight));
        if !alternatives.is_empty() {
            self.loss = accumulate_loss(self.loss, outliers.sum_errors(&update.errors, weight));
            for other in alternatives.iter_mut() {
                apply(&mut other.posterior, &other.update, &mut other.noise);
                let error = outliers.sum_errors(&other.update.errors, weight);
                other.loss = accumulate_loss(other.loss, error);
            }
            if let Some(best) = select_best(alternatives, self.forgetting, self.loss) {
                mem::swap(posterior, &mut best.posterior);
                mem::swap(noise, &mut best.noise);
                mem::swap(&mut self.forgetting, &mut best.forgetting);
                mem::swap(&mut self.loss, &mut best.loss);
            }
        }
        outliers.streak = if is_outlier { outliers.streak.saturating_add(1) } else { 0 };
        Ok(admission)
    }

    fn set_target_count(&mut self, target_count: usize) {
        self.noise = vec![NoiseScale::default(); target_count];
        match &mut self.learner {
            Learner::LeastSquares(problem) => {
                *problem = LeastSquares::new(Ldl::default(), target_count, &[]);
            }
            Learner::Gaussian(posterior) => posterior.means = vec![vec![0.0]; target_count],
        }
    }

    /// One target's weights on the coordinates.
    pub(super) fn coordinate_weights(&self, target: usize) -> Vec<f64> {
        match &self.learner {
            Learner::LeastSquares(problem) => {
                flat(&problem.solve(target))[..problem.factor.len()].to_vec()
            }
            Learner::Gaussian(posterior) => posterior.means[target][1..].to_vec(),
        }
    }

    pub(super) fn intercept(&self, target: usize) -> f64 {
        match &self.learner {
            Learner::LeastSquares(_) => 0.0,
            Learner::Gaussian(posterior) => posterior.means.get(target).map_or(0.0, |mean| mean[0]),
        }
    }
}

/// The factor by which a sample's noise variance is inflated in least squares.
///
/// A sorted stream at a low tolerance can make the kernel matrix numerically singular. Samples that
/// should be members are then rejected, because their errors are within rounding error. Their
/// projection errors are large, and at full weight they would bias the fit.
fn variance_inflation<K: AnyKernel>(
    finder: &DictionaryFinder<K>,
    sample: Projection<'_>,
    admission: Admission,
) -> f64 {
    let had_free_slot = admission == Admission::Rejected && !finder.is_full();
    let error_bound = finder.tolerance.max(MAX_RELATIVE_ERROR_AT_FULL_WEIGHT * sample.self_value);
    if had_free_slot { (sample.error / error_bound).max(1.0) } else { 1.0 }
}

/// Returns the sample's projection with jitter added, and its remaining noise variance.
fn add_jitter<'a, K: AnyKernel>(
    observation: &Observation<'a, '_, K>,
    alpha: f64,
) -> (Projection<'a>, f64) {
    let Projection { self_value, error, solution } = observation.projection;
    let jitter = JITTER * self_value.max(0.0);
    let noise = (alpha / observation.weight - jitter).max(jitter);
    let sample = Projection { self_value: self_value + jitter, error: error + jitter, solution };
    (sample, noise.clamp(MIN_VARIANCE, MAX_VARIANCE))
}
