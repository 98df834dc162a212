//! The finder's state, and its admission rule.

use std::fmt;

use super::rejection_scratch::RejectionScratch;
use super::span::{Projection, Span, TIE_TOLERANCE};
use crate::error::{Result, ensure};
use crate::kernel::{AnyKernel, AsSample, Builtin, Kernel};
use crate::memory;
use crate::parallel::Control;
use crate::rows::Rows;
use crate::simd::tiles::{Block, LANES, Lanes};

/// Members appended between checks of the available memory.
const MEMORY_CHECK_INTERVAL: usize = 1024;

/// Online selection of samples that are linearly independent in a kernel's feature space, by the
/// approximate linear dependence (ALD) test of Engel, Mannor and Meir (2004).
///
/// The *projection error* of a sample is its squared distance to the span of the members. The
/// *strength* of a member is its projection error onto the other members.
///
/// A clone continues exactly as the original would, and [`std::mem::swap`] exchanges two finders.
///
/// ```
/// use isospan::{dictionary::DictionaryFinder, kernel::Builtin};
///
/// let mut finder = DictionaryFinder::new(Builtin::linear(), 2, 1e-3)?;
/// assert!(finder.add(&[10.0, 0.0, 0.0])?);
/// assert!(finder.add(&[0.0, 5.0, 0.0])?);
/// assert_eq!(finder.projection_error(&[1.0, 1.0, 2.0])?, 4.0);
///
/// assert!(!finder.add(&[0.0, 0.0, 0.1])?); // weaker than both members
/// assert!(finder.add(&[0.0, 0.0, 6.0])?); // replaces the second
/// assert_eq!(finder.strengths(), [100.0, 36.0]);
/// # Ok::<(), isospan::Error>(())
/// ```
#[derive(Clone)]
pub struct DictionaryFinder<K: AnyKernel = Builtin> {
    pub(crate) kernel: K,
    pub(crate) max_size: usize,
    pub(crate) tolerance: f64,
    pub(crate) members: K::Members,
    /// The factorization of the kernel matrix of `members`, in the same order.
    pub(crate) span: Span,
    pub(crate) control: Control,
    /// The JSON that Python saved with a loaded model, such as its feature names. Rust writes it
    /// back unchanged.
    pub(crate) description: String,
    /// Buffers that let `add` run without allocating.
    pub(in crate::dictionary) rejection: RejectionScratch,
}

/// The policy of a full dictionary for a sample whose error exceeds the minimum strength.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WhenFull {
    Replace,
    Reject,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Admission {
    Rejected,
    Appended,
    /// Appended, and the member at this index was evicted.
    Replaced(usize),
}

impl<K: AnyKernel> DictionaryFinder<K> {
    /// An empty dictionary. Fails unless `max_size > 1` and `tolerance > 0`.
    pub fn new(kernel: K, max_size: usize, tolerance: f64) -> Result<Self> {
        kernel.validate()?;
        ensure!(max_size > 1, InvalidParameter, "max_size must be at least 2, not {max_size}");
        let mut finder = Self {
            kernel,
            max_size,
            tolerance,
            members: K::Members::default(),
            span: Span::default(),
            control: Control::new(),
            description: String::new(),
            rejection: RejectionScratch::default(),
        };
        finder.set_tolerance(tolerance)?;
        Ok(finder)
    }

    /// Sets the thread count and the progress callback of batch calls.
    #[must_use]
    pub fn with_control(mut self, control: Control) -> Self {
        self.control = control;
        self
    }

    /// The kernel.
    pub fn kernel(&self) -> &K {
        &self.kernel
    }

    /// The maximum number of members.
    pub fn max_size(&self) -> usize {
        self.max_size
    }

    /// The projection error that a sample must exceed.
    pub fn tolerance(&self) -> f64 {
        self.tolerance
    }

    /// Changes the tolerance for later samples. Fails unless it is positive and finite.
    pub fn set_tolerance(&mut self, tolerance: f64) -> Result<()> {
        ensure!(
            tolerance > 0.0 && tolerance.is_finite(),
            InvalidParameter,
            "tolerance must be positive and finite, not {tolerance}"
        );
        self.tolerance = tolerance;
        Ok(())
    }

    /// The number of members.
    pub fn len(&self) -> usize {
        self.span.len()
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether there are `max_size` members.
    pub fn is_full(&self) -> bool {
        self.len() == self.max_size
    }

    /// Each member's projection error onto the others.
    pub fn strengths(&self) -> Vec<f64> {
        self.span.members().iter().map(|entry| 1.0 / entry.inverse_diagonal).collect()
    }

    /// Removes every member.
    pub fn clear(&mut self) {
        self.members = K::Members::default();
        self.span = Span::default();
        self.description.clear();
    }

    /// Tests a sample for admission, and returns whether it became the last member.
    ///
    /// It is admitted if its projection error exceeds both the tolerance and its rounding error. In
    /// a full dictionary the error must also exceed the minimum strength, and that member is
    /// evicted (the oldest, on a tie). A rejection or an `Err` changes nothing.
    pub fn add(&mut self, sample: &(impl AsSample<K> + ?Sized)) -> Result<bool> {
        let batch = sample.batch_of_one();
        self.kernel.check(&self.members, &batch, 0..1)?;
        Ok(self.try_admit_one(&batch)? != Admission::Rejected)
    }

    /// The squared distance, in feature space, from a sample to the span of the members.
    pub fn projection_error(&self, sample: &(impl AsSample<K> + ?Sized)) -> Result<f64> {
        let batch = sample.batch_of_one();
        self.kernel.check(&self.members, &batch, 0..1)?;
        Ok(self.project_one(&batch, 0, &mut Block::default())?.error)
    }

    #[inline]
    pub(crate) fn project_one<'b>(
        &self,
        batch: &K::Batch<'_>,
        row: usize,
        block: &'b mut Block,
    ) -> Result<Projection<'b>> {
        let mut self_value = [0.0];
        let mut error = [0.0];
        self.kernel.diagonal(batch, &[row], &mut self_value)?;
        self.solve(batch, &[row], block)?;
        self.span.write_errors(block, self.len(), &self_value, &mut error);
        Ok(Projection { self_value: self_value[0], error: error[0], solution: block.row(0) })
    }

    /// Writes the solutions of `rows` to `block`, and their projection errors to `errors`.
    pub(crate) fn project(
        &self,
        batch: &K::Batch<'_>,
        rows: &[usize],
        block: &mut Block,
        errors: &mut [f64],
    ) -> Result<()> {
        let mut self_value = vec![0.0; rows.len()];
        self.kernel.diagonal(batch, rows, &mut self_value)?;
        self.solve(batch, rows, block)?;
        self.span.write_errors(block, self.len(), &self_value, errors);
        Ok(())
    }

    /// Writes the solutions of `rows` to `block`.
    #[inline]
    pub(crate) fn solve(
        &self,
        batch: &K::Batch<'_>,
        rows: &[usize],
        block: &mut Block,
    ) -> Result<()> {
        block.reshape(rows.len(), self.len());
        self.kernel.block(&self.members, 0..self.len(), batch, rows, block)?;
        self.span.factor().solve(block, rows.len());
        Ok(())
    }

    /// The approximate number of multiply-adds to project one sample.
    pub(crate) fn projection_cost(&self) -> usize {
        let per_member = self.kernel.plan(&self.members).cost + self.len() / 2;
        (self.len() + LANES) * per_member
    }

    /// The projection error that a sample must exceed under the policy `when_full`.
    pub(crate) fn threshold(&self, when_full: WhenFull) -> f64 {
        match when_full {
            _ if !self.is_full() => self.tolerance,
            WhenFull::Replace => self.tolerance.max(self.span.weakest().1 * (1.0 + TIE_TOLERANCE)),
            WhenFull::Reject => f64::INFINITY,
        }
    }

    /// The admission rule. Returns the coefficients of `sample` if its error exceeds both
    /// `threshold` and its rounding error.
    #[inline]
    pub(crate) fn coefficients_if_admissible(
        &self,
        sample: Projection<'_>,
        threshold: f64,
    ) -> Option<Vec<Lanes>> {
        if sample.error <= threshold {
            return None;
        }
        let coefficients = self.span.coefficients(sample.solution);
        let rounding_error = self.span.rounding_error(sample.self_value, &coefficients);
        (sample.error > rounding_error * self.kernel.rounding_factor(&self.members))
            .then_some(coefficients)
    }

    /// Admits `row` of `batch` if it passes the admission rule. An error changes nothing.
    #[inline]
    pub(crate) fn try_admit(
        &mut self,
        batch: &K::Batch<'_>,
        row: usize,
        sample: Projection<'_>,
        when_full: WhenFull,
    ) -> Result<Admission> {
        let Some(coefficients) = self.coefficients_if_admissible(sample, self.threshold(when_full))
        else {
            return Ok(Admission::Rejected);
        };
        let evicted = self.is_full().then(|| self.span.weakest().0);
        self.append(batch, row, sample, &coefficients)?;
        let Some(index) = evicted else { return Ok(Admission::Appended) };
        self.remove(index);
        Ok(Admission::Replaced(index))
    }

    /// Appends `row` of `batch` as a member, even to a full dictionary. An error changes nothing.
    #[inline(never)]
    pub(crate) fn append(
        &mut self,
        batch: &K::Batch<'_>,
        row: usize,
        sample: Projection<'_>,
        coefficients: &[Lanes],
    ) -> Result<()> {
        if !self.is_full() && (self.len() + 1).is_multiple_of(MEMORY_CHECK_INTERVAL) {
            let size = self.len() + MEMORY_CHECK_INTERVAL;
            // Each member adds a row to the LDL factor, and one to a regression's covariance.
            let bytes = 2.0 * 8.0 * MEMORY_CHECK_INTERVAL as f64 * size as f64;
            let what = || format!("growing the dictionary to {size} members");
            memory::check_memory(bytes, what, "lower max_size or raise the tolerance")?;
        }
        self.kernel.push(&mut self.members, batch, row)?;
        self.span.push(sample, coefficients);
        Ok(())
    }

    /// Removes the member at `index`, and returns the result of [`Span::remove`].
    #[inline(never)]
    pub(crate) fn remove(&mut self, index: usize) -> Vec<f64> {
        K::remove(&mut self.members, index);
        self.span.remove(index)
    }
}

impl Default for DictionaryFinder<Builtin> {
    /// [`Builtin::default`], `max_size` 100 and `tolerance` 0.001.
    fn default() -> Self {
        Self::new(Builtin::default(), 100, 1e-3).expect("the defaults are valid")
    }
}

impl DictionaryFinder<Builtin> {
    /// A copy of the members, oldest first. They are sparse if the first one admitted was.
    /// `Array2::from(&rows)` converts them to a matrix.
    pub fn members(&self) -> Rows<'static> {
        self.members.to_rows(0..self.len())
    }
}

impl<K: Kernel> DictionaryFinder<K> {
    /// The members, oldest first.
    pub fn members(&self) -> &[K::Sample] {
        &self.members
    }
}

impl<K: AnyKernel> fmt::Debug for DictionaryFinder<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DictionaryFinder")
            .field("len", &self.len())
            .field("max_size", &self.max_size)
            .field("tolerance", &self.tolerance)
            .finish_non_exhaustive()
    }
}
