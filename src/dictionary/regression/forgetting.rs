//! Automatic forgetting: a bank of Kalman filters with different rates on one dictionary.
//!
//! The filter with the lowest recent error is active: it predicts, and selects the members. The
//! kernel values, the projection and the eviction are computed once for all filters.

use super::noise::NoiseScale;
use super::posterior::{Posterior, Update};

/// The rates besides 1, which is active at the start.
const RATES: [f64; 3] = [0.999, 0.99, 0.9];

/// The factor that a filter's loss is multiplied by at each sample: a window of about 100.
const LOSS_DISCOUNT: f64 = 0.99;

/// A filter becomes active only if its loss is below this fraction of the active one's, when it
/// forgets faster. A stationary stream then does not switch by chance.
const SWITCH_RATIO: f64 = 0.97;

/// A filter that is not active.
#[derive(Clone, Debug)]
pub(crate) struct Alternative {
    pub forgetting: f64,
    /// The discounted sum of its absolute errors.
    pub loss: f64,
    pub posterior: Posterior,
    pub noise: Vec<NoiseScale>,
    pub(super) update: Update,
}

impl Alternative {
    pub fn new(forgetting: f64, loss: f64, posterior: Posterior, noise: Vec<NoiseScale>) -> Self {
        Self { forgetting, loss, posterior, noise, update: Update::default() }
    }

    /// A copy of the active filter for each rate besides 1.
    pub(super) fn create_bank(posterior: &Posterior, noise: &[NoiseScale]) -> Vec<Self> {
        RATES.map(|rate| Self::new(rate, 0.0, posterior.clone(), noise.to_vec())).into()
    }
}

/// `loss` after one more sample with the absolute `error`.
#[inline]
pub(super) fn accumulate_loss(loss: f64, error: f64) -> f64 {
    (LOSS_DISCOUNT * loss + error).min(f64::MAX)
}

/// The filter that should replace the active one, which has the rate `forgetting` and `loss`.
pub(super) fn select_best(
    alternatives: &mut [Alternative],
    forgetting: f64,
    loss: f64,
) -> Option<&mut Alternative> {
    let is_better = |other: &&mut Alternative| {
        other.loss < if other.forgetting < forgetting { SWITCH_RATIO * loss } else { loss }
    };
    alternatives.iter_mut().filter(is_better).min_by(|a, b| a.loss.total_cmp(&b.loss))
}
