//! Seeded samples and order statistics, from which an index takes its scale and its parameters.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;

use crate::metric::column_medians;
use crate::rows::Rows;

/// The sample size for [`estimate_median_row`].
const MEDIAN_SAMPLE_SIZE: usize = 31;

/// One random element from each of `count` equal strata of `items`, or all if there are fewer.
pub(crate) fn stratified_sample(items: &[u32], count: usize, seed: u64) -> Vec<u32> {
    let count = count.min(items.len());
    let mut random = Pcg32::seed_from_u64(seed);
    let start = |stratum: usize| stratum * items.len() / count;
    (0..count)
        .map(|stratum| items[random.random_range(start(stratum)..start(stratum + 1))])
        .collect()
}

/// The nearest-rank quantile at `fraction`. Requires at least one value.
pub(crate) fn quantile(values: &mut [f64], fraction: f64) -> f64 {
    let rank = (fraction * (values.len() - 1) as f64).round() as usize;
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}

/// A center that is robust to outliers: the column medians of a sample of `vertices`.
pub(crate) fn estimate_median_row(rows: &Rows<'_>, vertices: &[u32]) -> Vec<f64> {
    let sample = stratified_sample(vertices, MEDIAN_SAMPLE_SIZE, 0);
    column_medians(&rows.copy_as_dense(&sample), f64::NAN)
}
