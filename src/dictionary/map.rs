//! The empirical kernel map: explicit Nyström features of a kernel.

use std::fmt;

use ndarray::Array2;

use super::fill::Strategy;
use super::finder::{DictionaryFinder, WhenFull};
use super::kernel_scale::{Automatic, KernelScale};
use super::spread_monitor::SpreadMonitor;
use crate::error::Result;
use crate::kernel::{AnyKernel, AsSamples, Builtin};
use crate::memory::allocate;
use crate::parallel::{Control, Exec};

/// A stream's default kernel cannot change once the map has columns. It is fitted to the first
/// batch of at least `MIN_ROWS_FOR_KERNEL` samples, which estimate each length scale to about 25%.
const MIN_ROWS_FOR_KERNEL: usize = 10;

/// Smaller batches are buffered until they total `MAX_BUFFERED_ROWS` samples.
const MAX_BUFFERED_ROWS: usize = 100;

/// Maps samples to orthonormal coordinates in the span of a dictionary's members.
///
/// Inner products of these features are the Nyström approximation of the kernel. A sample's
/// projection error is k(x, x) minus the squared norm of its features. By default the kernel and
/// the tolerance are estimated from the data; see [`builder`](Self::builder).
///
/// ```
/// use isospan::dictionary::{EmpiricalKernelMap, Strategy};
/// use isospan::ndarray::Array2;
///
/// let rows = Array2::from_shape_fn((200, 1), |(i, _)| i as f64 / 50.0);
/// let mut map = EmpiricalKernelMap::builder().max_size(50).build()?;
/// map.fit(&rows, Strategy::MeanError { seed: 0 })?;
///
/// let features = map.transform(&rows)?;
/// let residual = map.finder().kernel().gram(&rows, &rows)? - features.dot(&features.t());
/// assert!(features.ncols() < 20 && residual.iter().all(|value| value.abs() < 1e-6));
/// # Ok::<(), isospan::Error>(())
/// ```
#[derive(Clone)]
pub struct EmpiricalKernelMap<K: AnyKernel = Builtin> {
    pub(crate) finder: DictionaryFinder<K>,
    pub(crate) automatic: Automatic,
    /// The first samples of a stream, until there are enough to fit the default kernel.
    pub(super) buffer: K::Members,
    /// Present once the default kernel is fitted.
    pub(super) spread: Option<SpreadMonitor>,
}

impl<K: AnyKernel> From<DictionaryFinder<K>> for EmpiricalKernelMap<K> {
    /// A map with the finder's settings and members.
    fn from(finder: DictionaryFinder<K>) -> Self {
        Self::from_parts(finder, Automatic::default())
    }
}

impl<K: AnyKernel> EmpiricalKernelMap<K> {
    /// A map with no members yet. Fails unless `max_size > 1` and `tolerance > 0`.
    pub fn new(kernel: K, max_size: usize, tolerance: f64) -> Result<Self> {
        DictionaryFinder::new(kernel, max_size, tolerance).map(Self::from)
    }

    pub(super) fn from_parts(finder: DictionaryFinder<K>, automatic: Automatic) -> Self {
        Self { finder, automatic, buffer: K::Members::default(), spread: None }
    }

    /// Sets the thread count and the progress callback.
    #[must_use]
    pub fn with_control(mut self, control: Control) -> Self {
        self.finder.control = control;
        self
    }

    /// The dictionary, for its members, its projection errors, and the kernel and tolerance in use.
    pub fn finder(&self) -> &DictionaryFinder<K> {
        &self.finder
    }

    /// Selects new members from `samples`, and returns their indices. An error changes nothing.
    pub fn fit(&mut self, samples: impl AsSamples<K>, strategy: Strategy) -> Result<Vec<usize>> {
        self.fit_batch(&samples.batch(), strategy, &self.finder.control.start())
    }

    /// Adds samples until the dictionary is full, and returns which of them became members. It
    /// appends feature columns, and never changes existing ones.
    ///
    /// The default kernel is fitted to the first batch of at least 10 samples. Smaller batches are
    /// buffered until they total 100, and the map has no columns until then. A `fit` on identical
    /// samples gives one constant column, which is replaced once a kernel can be fitted.
    ///
    /// Fails with nothing changed once the spread of a column is 10 times what the default kernel
    /// was fitted to, as in a sorted stream.
    pub fn partial_fit(&mut self, samples: impl AsSamples<K>) -> Result<Vec<bool>> {
        self.add_batch(&samples.batch(), &self.finder.control.start())
    }

    /// A row of features for each sample, with a column for each member.
    pub fn transform(&self, samples: impl AsSamples<K>) -> Result<Array2<f64>> {
        let batch = samples.batch();
        let mut features = allocate(K::count(&batch), self.finder.len())?;
        self.finder.write_coordinates(&batch, features.view_mut(), &self.finder.control.start())?;
        Ok(features)
    }

    pub(crate) fn fit_batch(
        &mut self,
        batch: &K::Batch<'_>,
        strategy: Strategy,
        exec: &Exec,
    ) -> Result<Vec<usize>> {
        let snapshot = self.finder.reset(self.automatic.default_kernel_for(batch, None)?);
        let selected = self
            .finder
            .fit_tolerance(self.automatic, batch, exec)
            .and_then(|()| self.finder.fill_batch(batch, strategy, exec))
            .inspect_err(|_| self.finder.rollback(snapshot))?;
        self.finish_kernel_fit(batch);
        self.finder.description.clear();
        Ok(selected)
    }

    pub(crate) fn add_batch(&mut self, batch: &K::Batch<'_>, exec: &Exec) -> Result<Vec<bool>> {
        // After a fit on identical samples every gamma is 0, so its member is buffered again.
        let is_kernel_constant = self.automatic.kernel && self.finder.kernel.is_constant();
        if !(self.finder.is_empty() || is_kernel_constant) || K::count(batch) == 0 {
            let spread = self.check_spread(batch, exec)?;
            let admitted = self.finder.add_batch(batch, WhenFull::Reject, exec)?;
            self.spread = spread;
            return Ok(admitted);
        }
        if is_kernel_constant && K::count(&K::as_batch(&self.buffer)) == 0 {
            self.buffer = self.finder.members.clone();
        }
        let mut kernel = None;
        if self.automatic.kernel {
            kernel = self.fit_kernel_or_buffer(batch, exec)?;
            if kernel.is_none() {
                return Ok(vec![false; K::count(batch)]);
            }
        }
        let snapshot = self.finder.reset(kernel);
        let admitted =
            self.add_first_batch(batch, exec).inspect_err(|_| self.finder.rollback(snapshot))?;
        self.finish_kernel_fit(batch);
        Ok(admitted)
    }

    fn finish_kernel_fit(&mut self, batch: &K::Batch<'_>) {
        self.buffer = K::Members::default();
        self.spread = self.automatic.kernel.then(|| SpreadMonitor::new(K::count(batch)));
    }

    /// The monitor after `batch`, or an error if the stream has outgrown the default kernel.
    fn check_spread(&self, batch: &K::Batch<'_>, exec: &Exec) -> Result<Option<SpreadMonitor>> {
        let kernel = self.finder.kernel.as_builtin().filter(|_| K::count(batch) > 0);
        let gammas = kernel.and_then(Builtin::column_gammas);
        let Some(((spread, gammas), rows)) =
            self.spread.as_ref().zip(gammas).zip(K::as_rows(batch))
        else {
            return Ok(self.spread.clone());
        };
        self.finder.check_batch(batch, exec)?;
        let mut spread = spread.clone();
        if spread.columns.len() != gammas.len() {
            let members = K::as_batch(&self.finder.members);
            K::as_rows(&members).inspect(|members| spread.set_origin(members));
        }
        spread.add_rows(gammas, rows)?;
        Ok(Some(spread))
    }

    /// Adds the buffered samples and then `batch` to a map that has a kernel and no members.
    fn add_first_batch(&mut self, batch: &K::Batch<'_>, exec: &Exec) -> Result<Vec<bool>> {
        self.finder.fit_tolerance(self.automatic, batch, exec)?;
        let buffer = K::as_batch(&self.buffer);
        if K::count(&buffer) > 0 {
            self.finder.add_batch(&buffer, WhenFull::Reject, exec)?;
        }
        self.finder.add_batch(batch, WhenFull::Reject, exec)
    }

    /// Fits the default kernel if there are enough samples, and otherwise buffers `batch`.
    fn fit_kernel_or_buffer(&mut self, batch: &K::Batch<'_>, exec: &Exec) -> Result<Option<K>> {
        let row_count = K::count(batch);
        let kernel = &self.finder.kernel;
        kernel.check(&self.buffer, batch, 0..0)?;
        self.finder.check_batch(batch, exec)?;
        if row_count >= MAX_BUFFERED_ROWS
            && let Some(fitted) = self.fit_nonconstant_kernel(batch)?
        {
            return Ok(Some(fitted));
        }
        let mut samples = self.buffer.clone();
        (0..row_count.min(MAX_BUFFERED_ROWS))
            .try_for_each(|row| kernel.push(&mut samples, batch, row))?;
        let buffered_count = K::count(&K::as_batch(&samples));
        if (row_count >= MIN_ROWS_FOR_KERNEL || buffered_count >= MAX_BUFFERED_ROWS)
            && let Some(fitted) = self.fit_nonconstant_kernel(&K::as_batch(&samples))?
        {
            return Ok(Some(fitted));
        }
        if buffered_count >= MAX_BUFFERED_ROWS {
            // All buffered samples are duplicates of the first.
            (1..buffered_count).rev().for_each(|duplicate| K::remove(&mut samples, duplicate));
        }
        self.buffer = samples;
        Ok(None)
    }

    /// The default kernel for `batch`, or `None` if its samples are identical.
    fn fit_nonconstant_kernel(&self, batch: &K::Batch<'_>) -> Result<Option<K>> {
        Ok(self
            .automatic
            .default_kernel_for(batch, None)?
            .filter(|kernel: &K| !kernel.is_constant()))
    }
}

impl<K: AnyKernel> DictionaryFinder<K> {
    /// Sets the tolerance from the kernel scale of `batch`, if it is `automatic`.
    pub(super) fn fit_tolerance(
        &mut self,
        automatic: Automatic,
        batch: &K::Batch<'_>,
        exec: &Exec,
    ) -> Result<()> {
        if automatic.tolerance {
            self.check_batch(batch, exec)?;
            let scale = KernelScale::estimate(&self.kernel, batch, K::count(batch), |row| row)?;
            self.tolerance = scale.tolerance();
        }
        Ok(())
    }
}

impl<K: AnyKernel> fmt::Debug for EmpiricalKernelMap<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EmpiricalKernelMap").field("finder", &self.finder).finish_non_exhaustive()
    }
}
