//! Selects the member that a full regression evicts.

use super::noise::NoiseScale;
use super::posterior::{Posterior, Update};
use crate::dictionary::finder::{MemberState, Span};
use crate::simd::lanes::{Lanes, flat};

/// The index of the member whose eviction changes the prediction at that member least, with the
/// sample appended as a candidate. That change is its dual coefficient divided by inv(K)\[i, i\]. A
/// tie selects the newest.
pub(super) fn select_eviction(
    span: &Span,
    posterior: &Posterior,
    update: &Update,
    noise: &[NoiseScale],
    projection_error: f64,
    coefficients: &[Lanes],
) -> usize {
    let coefficients = flat(coefficients);
    let inverse_diagonal =
        |(entry, a): (&MemberState, &f64)| entry.inverse_diagonal + a * a / projection_error;
    let inverse_diagonals: Vec<f64> =
        span.members().iter().zip(coefficients).map(inverse_diagonal).collect();
    let mut losses = vec![0.0; span.len()];
    let mut candidate_loss = 0.0;
    for (target, (mean, noise)) in posterior.means.iter().zip(noise).enumerate() {
        // Dividing by each target's noise scale gives the targets equal weight.
        let inverse_scale = if noise.mean > 0.0 { 1.0 / noise.mean.sqrt() } else { 1.0 };
        let candidate_dual = update.errors[target] / update.variance;
        candidate_loss += (candidate_dual * projection_error * inverse_scale).powi(2);
        let duals = span.dual_coefficients(update.mean_after(target, mean).skip(1));
        let members = flat(&duals).iter().zip(coefficients).zip(&inverse_diagonals);
        for (loss, ((dual, a), inverse_diagonal)) in losses.iter_mut().zip(members) {
            *loss += ((dual - a * candidate_dual) / inverse_diagonal * inverse_scale).powi(2);
        }
    }
    let mut minimum = (span.len(), candidate_loss);
    for (member, &loss) in losses.iter().enumerate().rev() {
        if loss < minimum.1 {
            minimum = (member, loss);
        }
    }
    minimum.0
}
