//! The rows that a stream retains to refit its automatic kernel and alpha: the most recent ones,
//! and a uniform (bottom-k) sample of the older ones.

use ndarray::{ArrayView1, ArrayView2};

use super::schedule::RefitSchedule;
use super::settings::Labels;
use crate::dictionary::sampling::{draw_keys, find_max_key, select_samples};
use crate::error::Result;
use crate::kernel::AnyKernel;

/// The numbers of recent rows and of older rows that `prune` retains. Each is enough to detect a
/// weak signal, and few enough to replay in tens of milliseconds.
pub(super) const RECENT_ROWS: u64 = 512;
pub(super) const SAMPLED_ROWS: usize = 512;

/// The number of latest rows whose errors are retained. Their mean has a standard error of 5%.
const VALIDATION_ROWS: usize = 256;

/// Rows in stream order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reservoir<M> {
    pub samples: M,
    /// The targets of the samples, row-major.
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
    /// The index of each sample in the stream.
    pub indices: Vec<u64>,
    /// The model's `State::errors` on the last rows, row-major.
    pub errors: Vec<f64>,
    pub schedule: RefitSchedule,
    /// A cache of the sampling keys of a prefix of the rows.
    pub keys: Vec<u64>,
}

impl<M: Default> Reservoir<M> {
    pub fn len(&self) -> usize {
        self.weights.len()
    }

    /// The targets and weights of the rows. The reservoir must not be empty.
    pub(super) fn labels(&self) -> Labels<'_> {
        let shape = (self.len(), self.targets.len() / self.len());
        let targets = ArrayView2::from_shape(shape, &self.targets)
            .expect("each sample has the same number of targets");
        Labels::new(targets, Some(&self.weights))
    }

    /// Appends `row` of `batch`, whose index in the stream is `index`.
    pub(super) fn push<K: AnyKernel<Members = M>>(
        &mut self,
        kernel: &K,
        (batch, row): (&K::Batch<'_>, usize),
        targets: ArrayView1<'_, f64>,
        weight: f64,
        index: u64,
    ) -> Result<()> {
        kernel.push(&mut self.samples, batch, row)?;
        self.targets.extend(targets);
        self.weights.push(weight);
        self.indices.push(index);
        Ok(())
    }

    /// The first row among the last `age` of a stream of `sample_count` samples.
    pub(super) fn find_first_within(&self, age: u64, sample_count: u64) -> usize {
        self.indices.partition_point(|&index| index < sample_count.saturating_sub(age))
    }

    /// Drops all but the recent rows and the sampled ones. The reservoir must not be empty.
    pub(super) fn prune<K: AnyKernel<Members = M>>(
        &mut self,
        kernel: &K,
        sample_count: u64,
    ) -> Result<()> {
        let target_count = self.labels().targets.ncols();
        self.errors.drain(..self.errors.len().saturating_sub(VALIDATION_ROWS * target_count));
        let old_count = self.find_first_within(RECENT_ROWS, sample_count);
        if old_count <= SAMPLED_ROWS {
            return Ok(());
        }
        let unkeyed = &self.indices[self.keys.len()..];
        self.keys.extend(unkeyed.iter().flat_map(|&index| draw_keys(0, index).next()));
        let max_key = find_max_key(self.keys[..old_count].to_vec(), SAMPLED_ROWS);
        let is_retained = |&row: &usize| row >= old_count || self.keys[row] <= max_key;
        let rows: Vec<usize> = (0..self.len()).filter(is_retained).collect();
        self.samples = select_samples(kernel, &self.samples, rows.iter().copied())?;
        self.targets = select_rows(&self.targets, target_count, &rows);
        self.weights = select_rows(&self.weights, 1, &rows);
        self.indices = select_rows(&self.indices, 1, &rows);
        self.keys = select_rows(&self.keys, 1, &rows);
        Ok(())
    }
}

fn select_rows<T: Copy>(values: &[T], column_count: usize, rows: &[usize]) -> Vec<T> {
    rows.iter().flat_map(|row| &values[row * column_count..][..column_count]).copied().collect()
}
