//! The score below which a sample is flagged.

/// The excess of flagged rows, in standard errors, that counts as significant: a 2.5% level.
const MAX_EXCESS: f64 = 2.0;

/// The threshold that flags the fraction `contamination` of new samples. `scores` are those of the
/// training rows, and `held_out_scores` those of the same rows, each left out of the fit.
///
/// scikit-learn's convention is the quantile of `scores`, which flags exactly that fraction of the
/// training rows. It is used unless, by the held-out scores, it would flag significantly more of
/// new samples, as it does when the members are a large part of the rows.
pub(super) fn find_threshold(
    mut scores: Vec<f64>,
    mut held_out_scores: Vec<f64>,
    contamination: f64,
) -> f64 {
    scores.sort_unstable_by(f64::total_cmp);
    held_out_scores.sort_unstable_by(f64::total_cmp);
    let row_count = scores.len() as f64;
    let threshold = interpolate(&scores, contamination * (row_count - 1.0));
    let flagged_count = held_out_scores.partition_point(|&score| score < threshold) as f64;
    let expected_count = contamination * row_count;
    let standard_error = (expected_count * (1.0 - contamination)).sqrt();
    if flagged_count <= expected_count + MAX_EXCESS * standard_error {
        return threshold;
    }
    // A new sample is below the i-th smallest of n with probability i / (n + 1).
    interpolate(&held_out_scores, (contamination * (row_count + 1.0) - 1.0).max(0.0))
}

/// The value of `sorted` at a fractional `index`.
fn interpolate(sorted: &[f64], index: f64) -> f64 {
    let lower = sorted[index as usize];
    let upper = sorted[index.ceil() as usize];
    lower + index.fract() * (upper - lower)
}
