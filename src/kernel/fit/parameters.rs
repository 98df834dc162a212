//! The parameters of a fitted kernel, and their hierarchical normal prior.
//!
//! Column j enters the squared distance as exp(t_j) (Δz_j)², where z_j mixes the standardized
//! column and its ranks in the proportion sigmoid(u_j). Each t_j and u_j is a shared mean plus a
//! deviation, so that few rows determine the means and more rows the deviations too.

use std::ops::Range;

use ndarray::{Array1, s};

use super::design::Design;
use crate::kernel::{Builtin, Formula};

/// Indices of log(alpha), the mean of t and the mean of u. The deviations of t and u follow.
pub(super) const LOG_ALPHA: usize = 0;
pub(super) const MEAN_LOG_SCALE: usize = 1;
pub(super) const MEAN_MIX: usize = 2;
const FIRST_DEVIATION: usize = 3;

/// Added to alpha, to keep the covariance matrix positive definite in floating point.
const MIN_ALPHA: f64 = 1e-8;

/// The initial log(alpha): the signal dominates, so that the length scales have a gradient.
const INITIAL_LOG_ALPHA: f64 = -2.0;

/// The initial prior variance of the deviations of t: length scales within a factor of about 2.
const INITIAL_SCALE_VARIANCE: f64 = 2.0;

/// Prior standard deviations. That of log(alpha) matters only if the data do not determine alpha.
pub(super) const LOG_ALPHA_STD: f64 = 6.0;
const MEAN_LOG_SCALE_STD: f64 = 2.0;
const MEAN_MIX_STD: f64 = 2.5;
const MIX_DEVIATION_STD: f64 = 1.5;

/// The prior mean of u favors raw columns, which extrapolate a trend.
const MEAN_MIX_PRIOR: f64 = -1.0;

/// A warm start has no t below this, where the gradient vanishes and a column could not recover.
const MIN_WARM_LOG_SCALE: f64 = -5.0;

/// A weak column that acts only through an interaction has no gradient once its t is far below the
/// largest. Within this gap, blocks of neighbors recover it in about 4 iterations.
const MAX_RESTORED_GAP: f64 = 5.0;

/// The Matérn nu; the RBF kernel is its limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Smoothness {
    Half,
    ThreeHalves,
    FiveHalves,
    Infinite,
}

impl Smoothness {
    const ALL: [Self; 4] = [Self::Half, Self::ThreeHalves, Self::FiveHalves, Self::Infinite];

    pub fn nu(self) -> f64 {
        [0.5, 1.5, 2.5, f64::INFINITY][self as usize]
    }

    pub fn rougher(self) -> Option<Self> {
        (self as usize).checked_sub(1).map(|index| Self::ALL[index])
    }

    pub fn smoother(self) -> Option<Self> {
        Self::ALL.get(self as usize + 1).copied()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Parameters {
    pub smoothness: Smoothness,
    pub values: Array1<f64>,
    /// The number of length scales.
    pub scale_count: usize,
    /// The prior variance of the deviations of t, which is itself estimated.
    pub scale_variance: f64,
}

impl Parameters {
    /// The parameters of the default RBF kernel, exp(-(Δz)²) on the raw columns.
    pub fn default_kernel(design: &Design, log_alpha: f64) -> Self {
        let mut parameters =
            Self { smoothness: Smoothness::Infinite, ..Self::initial(design, None) };
        parameters.values[LOG_ALPHA] = log_alpha;
        parameters.values[MEAN_LOG_SCALE] = std::f64::consts::LN_2;
        parameters.values[MEAN_MIX] = f64::NEG_INFINITY;
        parameters
    }

    /// The starting point, with the length scales and the smoothness of `previous` if given.
    pub fn initial(design: &Design, previous: Option<&Builtin>) -> Self {
        let scale_count = design.scale_count();
        let mut values = Array1::zeros(FIRST_DEVIATION + scale_count + design.warp_count());
        values[LOG_ALPHA] = INITIAL_LOG_ALPHA;
        values[MEAN_MIX] = MEAN_MIX_PRIOR;
        let smoothness = Smoothness::FiveHalves;
        let mut parameters =
            Self { smoothness, values, scale_count, scale_variance: INITIAL_SCALE_VARIANCE };
        if let Some(previous) = previous
            && let Some(gammas) = previous.column_gammas()
        {
            if let Formula::Matern { nu, .. } = previous.formula {
                let matching = Smoothness::ALL.into_iter().find(|smoothness| smoothness.nu() == nu);
                parameters.smoothness = matching.unwrap_or(smoothness);
            }
            for (index, ratio) in design.compute_gamma_ratios(gammas).enumerate() {
                let log_scale = if ratio.is_normal() { ratio.ln() } else { 0.0 };
                parameters.values[FIRST_DEVIATION + index] = log_scale.max(MIN_WARM_LOG_SCALE);
            }
            parameters.center_scales();
        }
        parameters
    }

    /// Copies in which t is `log_scale` for one column at a time, and then for all columns.
    pub fn with_short_scales(&self, log_scale: f64) -> impl Iterator<Item = Self> {
        let single = self.scale_deviations().map(|index| index..index + 1);
        let all = (self.scale_count > 1).then(|| self.scale_deviations());
        single.chain(all).map(move |indices| {
            let mut start = self.clone();
            start.values[LOG_ALPHA] = INITIAL_LOG_ALPHA;
            start.values.slice_mut(s![indices]).fill(log_scale - self.values[MEAN_LOG_SCALE]);
            start.center_scales();
            start
        })
    }

    /// These parameters with each t at most `MAX_RESTORED_GAP` below the largest.
    pub fn with_weak_columns_restored(mut self) -> Self {
        let indices = self.scale_deviations();
        let mut deviations = self.values.slice_mut(s![indices]);
        let min_deviation =
            deviations.fold(f64::NEG_INFINITY, |max, &t| max.max(t)) - MAX_RESTORED_GAP;
        deviations.mapv_inplace(|deviation| deviation.max(min_deviation));
        self.center_scales();
        self
    }

    /// Moves the mean of the deviations of t into the mean of t, and widens their prior to match.
    fn center_scales(&mut self) {
        let indices = self.scale_deviations();
        let mut deviations = self.values.slice_mut(s![indices]);
        let mean = deviations.mean().unwrap_or(0.0);
        deviations -= mean;
        self.scale_variance = self.scale_variance.max(deviations.var(0.0));
        self.values[MEAN_LOG_SCALE] += mean;
    }

    pub fn scale_deviations(&self) -> Range<usize> {
        FIRST_DEVIATION..FIRST_DEVIATION + self.scale_count
    }

    pub fn mix_deviations(&self) -> Range<usize> {
        FIRST_DEVIATION + self.scale_count..self.values.len()
    }

    pub fn alpha(&self) -> f64 {
        MIN_ALPHA + self.values[LOG_ALPHA].exp()
    }

    /// exp(t) for length scale number `index`.
    pub fn scale(&self, index: usize) -> f64 {
        (self.values[MEAN_LOG_SCALE] + self.values[FIRST_DEVIATION + index]).exp()
    }

    /// The proportions of the raw column and of its ranks for warp number `index`.
    pub fn mix(&self, index: usize) -> (f64, f64) {
        let logit = self.values[MEAN_MIX] + self.values[self.mix_deviations().start + index];
        (1.0 / (1.0 + logit.exp()), 1.0 / (1.0 + (-logit).exp()))
    }

    /// The prior's precision for each value.
    pub fn prior_precisions(&self) -> Array1<f64> {
        let mut variances = Array1::from_elem(self.values.len(), MIX_DEVIATION_STD.powi(2));
        variances[LOG_ALPHA] = LOG_ALPHA_STD.powi(2);
        variances[MEAN_LOG_SCALE] = MEAN_LOG_SCALE_STD.powi(2);
        variances[MEAN_MIX] = MEAN_MIX_STD.powi(2);
        variances.slice_mut(s![self.scale_deviations()]).fill(self.scale_variance);
        variances.recip()
    }

    /// Each value minus its prior mean.
    pub fn prior_residuals(&self) -> Array1<f64> {
        let mut residuals = self.values.clone();
        residuals[MEAN_MIX] -= MEAN_MIX_PRIOR;
        residuals
    }

    /// The negative log prior, without its normalization.
    pub fn prior_cost(&self) -> f64 {
        0.5 * self.prior_residuals().pow2().dot(&self.prior_precisions())
    }
}
