//! When a stream refits its automatic kernel and alpha.
//!
//! A refit is due whenever the stream's length doubles, and when the errors or the columns show
//! that the model is stale. Refits of the second kind draw on a token bucket that the updates fill,
//! which bounds their amortized cost. Every decision depends on sample counts and values alone, so
//! any split of a stream gives the same model.

/// The length of the warm-up, during which every refit replaces the model.
pub(crate) const WARM_UP_ROWS: u64 = 512;

/// Rows between two checks of the errors.
pub(super) const CHECK_INTERVAL: u64 = 128;

/// The model is stale if its mean absolute error over a check interval exceeds the reference by
/// this factor. For normal errors that is 6 standard errors.
const STALE_ERROR_RATIO: f64 = 1.4;

/// The fraction of the difference by which the reference falls toward a lower error at each check.
const REFERENCE_DECAY: f64 = 0.25;

/// The fraction of the updates' cost that refits of a stale model may take. The refits at each
/// doubling take less than the remainder.
const COST_FRACTION: f64 = 0.5;

/// The capacity of the token bucket, in refits.
const MAX_CREDIT: f64 = 4.0;

#[derive(Clone, Debug)]
pub(crate) struct RefitSchedule {
    /// The stream's sample count at the last check.
    pub checked_at: u64,
    pub is_warming_up: bool,
    /// The tokens in the bucket, in refits of a stale model.
    pub credit: f64,
    /// For each target, the mean absolute error that counts as normal. Empty before any refit.
    pub reference_errors: Vec<f64>,
}

impl Default for RefitSchedule {
    fn default() -> Self {
        Self { checked_at: 0, is_warming_up: true, credit: 2.0, reference_errors: Vec::new() }
    }
}

/// The first sample count above `sample_count` at which a stream is checked.
pub(super) fn find_next_check(sample_count: u64) -> u64 {
    let next = sample_count.saturating_add(1);
    match next {
        ..CHECK_INTERVAL => next.next_power_of_two(),
        _ => next.checked_next_multiple_of(CHECK_INTERVAL).unwrap_or(u64::MAX),
    }
}

impl RefitSchedule {
    pub(super) fn is_check_due(&self, sample_count: u64) -> bool {
        self.checked_at < sample_count && find_next_check(sample_count - 1) == sample_count
    }

    /// Adds the credit of one check interval. `refit_cost` is in updates.
    pub(super) fn add_credit(&mut self, sample_count: u64, refit_cost: f64) {
        // A model whose updates are cheap would otherwise wait very long.
        let bonus = f64::from(sample_count.is_power_of_two());
        let earned = COST_FRACTION * CHECK_INTERVAL as f64 / refit_cost;
        self.credit = (self.credit + bonus + earned).min(MAX_CREDIT);
    }

    /// Whether `errors`, the mean absolute error of each target, show that the model is stale.
    pub(super) fn check_errors(&mut self, errors: &[f64]) -> bool {
        let mut is_stale = false;
        for (reference, &error) in self.reference_errors.iter_mut().zip(errors) {
            is_stale |= error > STALE_ERROR_RATIO * *reference;
            *reference -= REFERENCE_DECAY * (*reference - error).max(0.0);
        }
        is_stale
    }

    /// Records the `errors` after a refit. A higher error moves the reference only halfway, on a
    /// log scale, so that a refit that came too soon after a change is repeated with more rows.
    pub(super) fn record_refit(&mut self, errors: &[f64]) {
        self.reference_errors.resize(errors.len(), 0.0);
        for (reference, &error) in self.reference_errors.iter_mut().zip(errors) {
            let midpoint = if *reference > 0.0 { reference.sqrt() * error.sqrt() } else { error };
            *reference = error.min(midpoint);
        }
    }
}
