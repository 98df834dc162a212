//! Detection of outlier targets in a batch.
//!
//! A few targets are outliers if a wide gap separates them from all others and their samples'
//! nearest neighbors have ordinary targets. So heavy tails and narrow peaks are left intact.

use super::training::TrainingRows;
use crate::error::Result;
use crate::kernel::AnyKernel;
use crate::parallel::Exec;
use crate::simd::tiles::{Block, flat};

/// At most one row in `MIN_ROWS_PER_OUTLIER` is an outlier. Those rows are the *tail*.
const MIN_ROWS_PER_OUTLIER: usize = 20;

/// The minimum ratio between consecutive deviations from the median that counts as a gap.
const MIN_GAP_RATIO: f64 = 4.0;

/// An extreme target is supported if one of its `NEIGHBOR_COUNT` nearest neighbors is in the tail,
/// with a deviation at most `MAX_SUPPORT_RATIO` times smaller.
const NEIGHBOR_COUNT: usize = 3;
const MAX_SUPPORT_RATIO: f64 = 8.0;

/// The maximum number of rows of one group whose neighbors are searched.
const MAX_PROBES: usize = 16;

impl<K: AnyKernel> TrainingRows<'_, '_, K> {
    /// The rows without an outlier target, in order. `kernel` defines the nearest neighbors.
    pub(super) fn find_inliers(&self, kernel: &K, exec: &Exec) -> Result<Vec<usize>> {
        let tail_count = self.rows.len() / MIN_ROWS_PER_OUTLIER;
        let mut is_outlier = vec![false; self.rows.len()];
        for target in self.labels.targets.columns().into_iter().filter(|_| tail_count > 0) {
            let mut values: Vec<f64> = self.rows.iter().map(|&row| target[row]).collect();
            let median = *values.select_nth_unstable_by(self.rows.len() / 2, f64::total_cmp).1;
            let deviations: Vec<f64> =
                self.rows.iter().map(|&row| (target[row] - median).abs()).collect();
            values.copy_from_slice(&deviations);
            let tail_start = *values.select_nth_unstable_by(tail_count, |a, b| b.total_cmp(a)).1;
            let mut tail: Vec<usize> =
                (0..values.len()).filter(|&index| deviations[index] > tail_start).collect();
            tail.sort_by(|&a, &b| deviations[b].total_cmp(&deviations[a]));

            let mut group_start = 0;
            for end in 1..=tail.len() {
                let next = tail.get(end).map_or(tail_start, |&index| deviations[index]);
                if next > 0.0 && deviations[tail[end - 1]] > MIN_GAP_RATIO * next {
                    let group = &tail[std::mem::replace(&mut group_start, end)..end];
                    if !self.is_supported(kernel, group, &deviations, tail_start, exec)? {
                        group.iter().for_each(|&index| is_outlier[index] = true);
                    }
                }
            }
        }
        Ok(self.rows.iter().zip(is_outlier).filter(|pair| !pair.1).map(|pair| *pair.0).collect())
    }

    /// Whether most of `group`, which holds indices into `rows`, have a supporting neighbor.
    fn is_supported(
        &self,
        kernel: &K,
        group: &[usize],
        deviations: &[f64],
        tail_start: f64,
        exec: &Exec,
    ) -> Result<bool> {
        let probes: Vec<usize> =
            group.iter().copied().step_by(group.len().div_ceil(MAX_PROBES)).collect();
        let mut members = K::Members::default();
        for &index in &probes {
            kernel.push_borrowed(&mut members, self.batch, self.rows[index])?;
        }
        let block_rows = kernel.plan(&members).rows;
        let mut nearest = vec![[(f64::INFINITY, 0.0); NEIGHBOR_COUNT]; probes.len()];
        let (mut block, mut self_values) = (Block::default(), vec![0.0; block_rows]);
        for (start, rows) in (0..).step_by(block_rows).zip(self.rows.chunks(block_rows)) {
            exec.check_cancelled()?;
            block.reshape(rows.len(), probes.len());
            kernel.block(&members, 0..probes.len(), self.batch, rows, &mut block)?;
            kernel.diagonal(self.batch, rows, &mut self_values[..rows.len()])?;
            for (offset, index) in (start..start + rows.len()).enumerate() {
                for ((&probe, nearest), value) in
                    probes.iter().zip(&mut nearest).zip(flat(block.row(offset)))
                {
                    // The squared distance in feature space, minus the probe's own k(x, x).
                    let distance = self_values[offset] - 2.0 * value;
                    if index != probe && distance < nearest[NEIGHBOR_COUNT - 1].0 {
                        nearest[NEIGHBOR_COUNT - 1] = (distance, deviations[index]);
                        nearest.sort_by(|a, b| a.0.total_cmp(&b.0));
                    }
                }
            }
        }
        let supported = probes.iter().zip(nearest).filter(|&(&probe, nearest)| {
            let threshold = tail_start.max(deviations[probe] / MAX_SUPPORT_RATIO);
            nearest.iter().any(|&(_, deviation)| deviation > threshold)
        });
        Ok(2 * supported.count() > probes.len())
    }
}
