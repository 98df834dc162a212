//! The error scale of one target, which converts the model's variances to the target's units.

/// A squared error is clipped at `MAX_ERROR_RATIO` times the mean, which is 5 standard deviations.
/// One outlier would otherwise widen the intervals for thousands of samples.
const MAX_ERROR_RATIO: f64 = 25.0;

/// The factor by which the bound grows after each consecutive clipped error, so that a real change
/// in the noise is tracked within a few samples.
const BOUND_GROWTH: f64 = 4.0;

/// The running mean of the squared errors divided by their predictive variances.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NoiseScale {
    pub mean: f64,
    /// The effective number of errors in `mean`, after forgetting.
    pub count: f64,
    /// The number of consecutive errors that exceeded the bound.
    pub outlier_streak: u16,
}

impl NoiseScale {
    #[inline]
    pub(super) fn add(&mut self, ratio: f64, forgetting: f64, is_bounded: bool) {
        let mut term = ratio.min(f64::MAX);
        if is_bounded && self.mean > 0.0 && term > MAX_ERROR_RATIO * self.mean {
            term = term
                .min(MAX_ERROR_RATIO * self.mean * BOUND_GROWTH.powi(self.outlier_streak.into()));
            self.outlier_streak = self.outlier_streak.saturating_add(1);
        } else {
            self.outlier_streak = 0;
        }
        self.count = forgetting * self.count + 1.0;
        self.mean += (term - self.mean) / self.count;
    }
}
