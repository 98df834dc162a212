//! Detects a stream whose columns have outgrown the default kernel of a map.
//!
//! A map cannot refit its kernel, since its feature columns must not change. The monitor measures
//! each column in the kernel's units, z = sqrt(gamma) (x - x0) for a central row x0. On the rows
//! that the kernel was fitted to, the variances of z sum to 1.

use crate::error::{Result, ensure};
use crate::rows::{Row, Rows};

/// The growth of a column's variance that is an error: 10 times its standard deviation.
const MAX_VARIANCE_GROWTH: f64 = 100.0;

/// The minimum variance of z at which one column changes the features noticeably. On the fitted
/// rows, the variances of all columns sum to 1.
const MIN_HARMFUL_VARIANCE: f64 = 4.0;

/// z is clipped at this multiple of the largest permitted standard deviation. Outliers then cause
/// an error only if they are over 6% of the rows.
const CLIP_FACTOR: f64 = 4.0;

/// The members that x0 is the median of: enough to be robust to a few outliers.
const ORIGIN_ROWS: usize = 15;

/// The minimum row count for a check. With fewer rows, a few outliers could exceed 6% of them.
const MIN_ROW_COUNT: u64 = 100;

/// A column with a gamma of 0 counts as varying once it differs from x0 in this fraction of the
/// rows, and in so many that `MIN_EXPECTED_DEVIATIONS` of the fitted rows should have differed too.
const MIN_DEVIATING_FRACTION: f64 = 0.1;
const MIN_EXPECTED_DEVIATIONS: f64 = 20.0;

#[derive(Clone, Debug)]
pub(crate) struct SpreadMonitor {
    /// The number of rows that the kernel was fitted to. They count as z = 0.
    pub fitted_count: u64,
    /// The number of later rows.
    pub added_count: u64,
    /// Empty until `set_origin` is called.
    pub columns: Vec<ColumnSums>,
}

/// The sums of z and z² over the later rows. For a gamma of 0, z is 1 if x differs from `origin`,
/// and otherwise 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ColumnSums {
    pub origin: f64,
    pub sums: [f64; 2],
}

impl SpreadMonitor {
    pub fn new(fitted_count: usize) -> Self {
        Self { fitted_count: fitted_count as u64, added_count: 0, columns: Vec::new() }
    }

    /// Sets x0 to the median of the first `ORIGIN_ROWS` of `members`, which must not be empty.
    pub fn set_origin(&mut self, members: &Rows<'_>) {
        let mut values = Vec::new();
        let start_column = |column: usize| {
            values.clear();
            values.extend(members.iter().take(ORIGIN_ROWS).map(|row| row.get(column)));
            values.sort_unstable_by(f64::total_cmp);
            ColumnSums { origin: values[values.len() / 2], sums: [0.0; 2] }
        };
        self.columns = (0..members.width()).map(start_column).collect();
    }

    /// Adds `rows` to the sums, and fails if a column has outgrown its entry of `gammas`.
    pub fn add_rows(&mut self, gammas: &[f64], rows: &Rows<'_>) -> Result<()> {
        let varying_count = gammas.iter().filter(|&&gamma| gamma > 0.0).count() as f64;
        let max_variance = (MAX_VARIANCE_GROWTH / varying_count).max(MIN_HARMFUL_VARIANCE);
        let clip = CLIP_FACTOR * max_variance.sqrt();
        let mut add = |column: usize, value: f64, count: f64| {
            let ColumnSums { origin, sums } = &mut self.columns[column];
            let deviation = value - *origin;
            let z = match gammas[column] {
                0.0 => f64::from(deviation.abs() > f64::from(f32::EPSILON) * value.abs()),
                gamma => (gamma.sqrt() * deviation).clamp(-clip, clip),
            };
            sums[0] += count * z;
            sums[1] += count * z * z;
        };
        let mut zero_counts = vec![rows.len(); gammas.len()];
        for (column, value) in rows.iter().flat_map(Row::entries) {
            add(column, value, 1.0);
            zero_counts[column] -= 1;
        }
        for (column, zero_count) in zero_counts.into_iter().enumerate() {
            add(column, 0.0, zero_count as f64);
        }
        self.added_count = self.added_count.saturating_add(rows.len() as u64);
        self.check(gammas, max_variance)
    }

    fn check(&self, gammas: &[f64], max_variance: f64) -> Result<()> {
        let fitted_count = self.fitted_count;
        let row_count = fitted_count.saturating_add(self.added_count);
        if row_count < MIN_ROW_COUNT {
            return Ok(());
        }
        let moments = |column: usize| self.columns[column].sums.map(|sum| sum / row_count as f64);
        let exceeds_max_variance = |&column: &usize| {
            let [mean, mean_square] = moments(column);
            mean_square - mean * mean > max_variance
        };
        let min_fraction =
            MIN_DEVIATING_FRACTION.max(MIN_EXPECTED_DEVIATIONS / fitted_count as f64);
        let is_ignored =
            |&column: &usize| gammas[column] == 0.0 && moments(column)[0] > min_fraction;
        let mut ignored = (0..gammas.len()).filter(is_ignored);
        // For `MIN_HARMFUL_VARIANCE`, an ignored column counts as grown by `MAX_VARIANCE_GROWTH`.
        let is_harmful = ignored.clone().count() as f64 * MAX_VARIANCE_GROWTH
            >= MIN_HARMFUL_VARIANCE * gammas.len() as f64;
        let column =
            (0..gammas.len()).find(exceeds_max_variance).or(ignored.next().filter(|_| is_harmful));
        ensure!(
            column.is_none(),
            InvalidInput,
            "the spread of column {} is over 10 times that of the first {fitted_count} rows, to \
             which the default kernel was fitted, and partial_fit cannot change the kernel. Shuffle \
             the rows, call fit on a sample of all of them first, or pass a kernel such as \
             kernel=EmpiricalKernelMap().fit(sample).kernel_",
            column.unwrap_or_default()
        );
        Ok(())
    }
}
