//! The rows of a batch fit, and the kernel fitted to them.

use std::cmp::Ordering;

use super::settings::Labels;
use crate::error::Result;
use crate::kernel::AnyKernel;
use crate::kernel::fit::{FitData, FitOptions, FittedKernel};
use crate::parallel::Exec;

/// Some validated rows of a batch, all of positive weight.
pub(super) struct TrainingRows<'a, 'b, K: AnyKernel + 'b> {
    pub batch: &'a K::Batch<'b>,
    pub labels: Labels<'a>,
    pub rows: &'a [usize],
}

impl<'a, 'b, K: AnyKernel> TrainingRows<'a, 'b, K> {
    pub fn new<'l: 'a>(batch: &'a K::Batch<'b>, labels: Labels<'l>, rows: &'a [usize]) -> Self {
        Self { batch, labels: Labels::new(labels.targets, labels.weights), rows }
    }

    /// Other rows of the same batch.
    pub fn with_rows<'c>(&'c self, rows: &'c [usize]) -> TrainingRows<'c, 'b, K> {
        TrainingRows::new(self.batch, self.labels, rows)
    }

    /// The kernel of maximum marginal likelihood, or `None` if `K` cannot be fitted. Also returns
    /// the rows that it was fitted to: those without an outlier target, sorted by their values, so
    /// that nothing computed from them depends on the order of the batch.
    pub fn fit_kernel(
        &self,
        options: &FitOptions<'_, K>,
        exec: &Exec,
    ) -> Result<Option<(FittedKernel<K>, Vec<usize>)>> {
        let Self { batch, labels, rows } = *self;
        let Some(default_kernel) = K::default_for(batch, labels.weights)? else { return Ok(None) };
        let mut rows = rows.to_vec();
        rows.sort_unstable_by(|&a, &b| {
            let label =
                |row| labels.targets.row(row).into_iter().copied().chain([labels.weight(row)]);
            let compare_labels = || label(a).partial_cmp(label(b)).unwrap_or(Ordering::Equal);
            K::compare_samples(batch, a, b).then_with(compare_labels)
        });
        let rows = self.with_rows(&rows).find_inliers(&default_kernel, exec)?;
        let data = FitData { batch, rows: &rows, targets: labels.targets, weights: labels.weights };
        Ok(K::fit_to(&data, options, exec)?.map(|fitted| (fitted, rows)))
    }
}
