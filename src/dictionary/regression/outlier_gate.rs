//! Limits the influence of an outlier target on a stream.
//!
//! An error is an outlier only if it is large against the spread of the target itself, and not
//! merely against the noise, so heavy-tailed noise and fine detail keep their full weight.

use ndarray::ArrayView1;

/// The squared error, in variances of the target, above which a sample loses weight: 10 standard
/// deviations.
const MAX_SQUARED_ERROR: f64 = 100.0;

/// The bound is multiplied by 1 + (`SMALL_SAMPLE_SIZE` / n)² after n targets, since the variance of
/// a few can be far too low.
const SMALL_SAMPLE_SIZE: f64 = 20.0;

/// No error is an outlier before this number of targets.
const MIN_COUNT: f64 = 3.0;

/// The effective window of the running moments, in samples.
const MAX_COUNT: f64 = 1000.0;

/// The factor by which the bound grows after each consecutive outlier, so that a real change of
/// level is accepted within a few samples.
const BOUND_GROWTH: f64 = 16.0;

#[derive(Clone, Debug, Default)]
pub(crate) struct OutlierGate {
    /// The running mean and variance of each target; empty before the first sample.
    pub moments: Vec<[f64; 2]>,
    /// The effective number of samples in `moments`.
    pub count: f64,
    /// The number of consecutive outliers.
    pub streak: u16,
}

impl OutlierGate {
    /// The largest squared error of `target` that has full weight.
    #[inline]
    pub(super) fn find_bound(&self, target: usize) -> f64 {
        let variance = self.moments.get(target).map_or(0.0, |moments| moments[1]);
        if self.count < MIN_COUNT || variance == 0.0 {
            return f64::INFINITY;
        }
        let small_sample_factor = 1.0 + (SMALL_SAMPLE_SIZE / self.count).powi(2);
        let streak_factor =
            if self.streak > 0 { BOUND_GROWTH.powi(self.streak.into()) } else { 1.0 };
        MAX_SQUARED_ERROR * small_sample_factor * streak_factor * variance
    }

    /// The magnitude of each target's error, clipped at the bound and scaled to a `weight` of 1.
    #[inline]
    pub(super) fn clip<'e>(
        &self,
        errors: impl Iterator<Item = &'e f64>,
        weight: f64,
    ) -> impl Iterator<Item = f64> {
        let clip = move |(target, error): (usize, &f64)| {
            (weight * (error * error).min(self.find_bound(target))).min(f64::MAX).sqrt()
        };
        errors.enumerate().map(clip)
    }

    /// The sum of the clipped `errors`, each in standard deviations of its target.
    pub(super) fn sum_errors(&self, errors: &[f64], weight: f64) -> f64 {
        let terms = self.clip(errors.iter(), weight).zip(&self.moments);
        let standardize = |(error, moments): (f64, &[f64; 2])| match moments[1] {
            0.0 => 0.0,
            variance => error / variance.sqrt(),
        };
        terms.map(standardize).sum()
    }

    /// Adds one sample's `targets` to the moments, with each deviation clipped at the bound.
    #[inline]
    pub(super) fn add(&mut self, targets: ArrayView1<'_, f64>) {
        self.moments.resize(targets.len(), [0.0; 2]);
        let count = (self.count + 1.0).min(MAX_COUNT);
        for (target, value) in targets.iter().enumerate() {
            let bound = self.find_bound(target);
            let [mean, variance] = &mut self.moments[target];
            let mut deviation = value - *mean;
            if deviation * deviation > bound {
                deviation = bound.sqrt().copysign(deviation);
            }
            *mean += deviation / count;
            *variance = (1.0 - 1.0 / count) * (*variance + deviation * deviation / count);
        }
        self.count = count;
    }
}
