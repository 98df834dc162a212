//! The kernel scale, to which the automatic tolerance and the range of alpha are relative.

use crate::error::Result;
use crate::kernel::AnyKernel;

/// The automatic tolerance divided by the kernel scale. A sample with a smaller projection error is
/// represented to three digits, and the members' kernel matrix stays invertible.
const RELATIVE_TOLERANCE: f64 = 1e-6;

/// The tolerance until a sample has a positive k(x, x).
pub(super) const UNKNOWN_TOLERANCE: f64 = 1e-300;

/// The number of samples after which the estimate is final.
const SAMPLE_COUNT: u64 = 512;

/// The geometric mean of the positive values of k(x, x), which is robust to outlier rows.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct KernelScale {
    pub mean_log: f64,
    pub count: u64,
}

impl KernelScale {
    /// Estimates the scale from evenly spaced rows among the validated rows `row(0..row_count)`.
    pub fn estimate<K: AnyKernel>(
        kernel: &K,
        batch: &K::Batch<'_>,
        row_count: usize,
        row: impl Fn(usize) -> usize,
    ) -> Result<Self> {
        let mut scale = Self::default();
        let stride = row_count.div_ceil(SAMPLE_COUNT as usize);
        // A second round is needed only where nearly all the rows are zero.
        for start in 0..stride {
            let sampled: Vec<usize> = (start..row_count).step_by(stride).map(&row).collect();
            let mut self_values = vec![0.0; sampled.len()];
            kernel.diagonal(batch, &sampled, &mut self_values)?;
            self_values.into_iter().for_each(|self_value| scale.add(self_value));
            if scale.count > 0 {
                scale.count = SAMPLE_COUNT;
                break;
            }
        }
        Ok(scale)
    }

    pub fn is_final(&self) -> bool {
        self.count >= SAMPLE_COUNT
    }

    pub fn add(&mut self, self_value: f64) {
        if self_value > 0.0 {
            self.count += 1;
            self.mean_log += (self_value.ln() - self.mean_log) / self.count as f64;
        }
    }

    /// 1 until a sample has a positive k(x, x).
    pub fn value(&self) -> f64 {
        self.mean_log.exp()
    }

    pub fn tolerance(&self) -> f64 {
        let factor = if self.count == 0 { 0.0 } else { RELATIVE_TOLERANCE };
        (factor * self.value()).max(UNKNOWN_TOLERANCE)
    }
}

/// Which hyperparameters of a model are estimated from the data.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Automatic {
    pub kernel: bool,
    pub tolerance: bool,
    /// Only a regression has an automatic size.
    pub size: bool,
}

impl Automatic {
    /// The default kernel for `batch`, or `None` if the model's kernel is fixed.
    pub(super) fn default_kernel_for<K: AnyKernel>(
        self,
        batch: &K::Batch<'_>,
        weights: Option<&[f64]>,
    ) -> Result<Option<K>> {
        if self.kernel && K::count(batch) > 0 { K::default_for(batch, weights) } else { Ok(None) }
    }
}
