//! Deterministic stratified sampling of weighted items.

use crate::eigen::random_vectors;

/// An item of a sample.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WeightedIndex {
    pub index: usize,
    /// The total weight that the item represents.
    pub weight: f64,
}

/// Makes `count` draws in proportion to the unnormalized `probabilities`, one in each of `count`
/// equal strata. Returns the distinct indices drawn, ascending, each with its number of draws.
pub(super) fn count_stratified_draws(
    probabilities: &[f64],
    count: usize,
    seed: u64,
) -> Vec<(usize, usize)> {
    let stratum_width = probabilities.iter().sum::<f64>() / count as f64;
    let jitter = random_vectors(1, count, seed).into_iter().enumerate();
    let mut points =
        jitter.map(|(draw, jitter)| (draw as f64 + 0.5 + jitter) * stratum_width).peekable();
    let (mut draws, mut total) = (Vec::new(), 0.0);
    for (index, probability) in probabilities.iter().enumerate() {
        total += probability;
        let draw_count = std::iter::from_fn(|| points.next_if(|&point| point < total)).count();
        if draw_count > 0 {
            draws.push((index, draw_count));
        }
    }
    draws
}

/// At most `count` items, sampled in proportion to `weights`, or all items if there are at most
/// `count`.
pub(crate) fn stratified_sample(weights: &[f64], count: usize, seed: u64) -> Vec<WeightedIndex> {
    sample_with_probabilities(weights, weights, count, seed)
}

/// Like [`stratified_sample`], from an equal mixture of `weights` and of `weights` times each list
/// in `importances`. That reduces the variance of sums that a few large items dominate. The
/// returned weights correct the bias.
pub(crate) fn importance_sample(
    weights: &[f64],
    importances: &[&[f64]],
    count: usize,
    seed: u64,
) -> Vec<WeightedIndex> {
    let total: f64 = weights.iter().sum();
    let mut probabilities = weights.to_vec();
    for importances in importances {
        let weighted =
            weights.iter().zip(*importances).map(|(weight, importance)| weight * importance);
        let mean = weighted.clone().sum::<f64>() / total;
        if mean.is_normal() {
            probabilities
                .iter_mut()
                .zip(weighted)
                .for_each(|(probability, importance)| *probability += importance / mean);
        }
    }
    sample_with_probabilities(weights, &probabilities, count, seed)
}

fn sample_with_probabilities(
    weights: &[f64],
    probabilities: &[f64],
    count: usize,
    seed: u64,
) -> Vec<WeightedIndex> {
    if weights.len() <= count {
        return weights
            .iter()
            .enumerate()
            .map(|(index, &weight)| WeightedIndex { index, weight })
            .collect();
    }
    let stratum_width = probabilities.iter().sum::<f64>() / count as f64;
    let weigh = |(index, draw_count): (usize, usize)| {
        let expected = probabilities[index] / stratum_width;
        WeightedIndex { index, weight: weights[index] * draw_count as f64 / expected }
    };
    count_stratified_draws(probabilities, count, seed).into_iter().map(weigh).collect()
}
