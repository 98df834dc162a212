//! The interface between dictionaries and kernels, built-in or custom.

use std::cmp::Ordering;
use std::ops::Range;

use super::builtin::Builtin;
use super::fit::{FitData, FitOptions, FittedKernel};
use crate::error::Result;
use crate::parallel::Exec;
use crate::rows::Rows;
use crate::simd::tiles::Block;

/// A [`Builtin`](super::Builtin) kernel or any [`Kernel`](super::Kernel).
///
/// Use it as a bound. It cannot be implemented directly.
#[expect(private_bounds, reason = "the private bound seals it and hides the methods")]
pub trait AnyKernel: Evaluate {}

impl<K: Evaluate> AnyKernel for K {}

/// Minimum multiply-adds per parallel task.
const TASK_COST: usize = 1 << 22;

/// Blocking and threading parameters of a kernel. They do not affect results.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    /// Samples per block.
    pub rows: usize,
    /// Approximate multiply-adds per kernel value.
    pub cost: usize,
    /// Whether the cost for a range of members is proportional to its length.
    pub divisible: bool,
    /// Whether several threads may evaluate it.
    pub parallel: bool,
}

impl Plan {
    /// Work units per parallel task, for `unit_cost` multiply-adds per unit.
    pub fn per_task(&self, unit_cost: usize) -> usize {
        if self.parallel { TASK_COST.div_ceil(unit_cost.max(1)) } else { usize::MAX }
    }

    /// Samples per parallel task, for `row_cost` multiply-adds per sample.
    pub fn task_rows(&self, row_cost: usize) -> usize {
        self.per_task(row_cost.saturating_mul(self.rows)).saturating_mul(self.rows)
    }
}

/// Evaluates a kernel between stored members and the samples of a batch.
pub(crate) trait Evaluate: Sync + Sized {
    /// Borrowed samples.
    type Batch<'a>: Sync
    where
        Self: 'a;
    /// Stored samples.
    type Members: Clone + Default + Send + Sync;

    /// Fails if the kernel's own parameters are out of range.
    fn validate(&self) -> Result<()>;

    fn count(batch: &Self::Batch<'_>) -> usize;

    fn plan(&self, members: &Self::Members) -> Plan;

    /// The rounding error of a kernel value, as a multiple of the error of a short sum.
    fn rounding_factor(&self, members: &Self::Members) -> f64;

    /// Whether an invalid sample can pass `check` and fail only during evaluation.
    fn can_fail_in_evaluation(&self) -> bool;

    /// Validates `rows` of `batch`. The methods below require validated rows.
    fn check(
        &self,
        members: &Self::Members,
        batch: &Self::Batch<'_>,
        rows: Range<usize>,
    ) -> Result<()>;

    /// Writes k(x, x) for each of `rows`.
    fn diagonal(&self, batch: &Self::Batch<'_>, rows: &[usize], out: &mut [f64]) -> Result<()>;

    /// Writes the value for sample `rows[i]` and member `j` at `(i, j)`, for each `j` in `columns`.
    /// It may do the same for the other columns in those vectors; past the last member, it may
    /// write any finite number.
    fn block(
        &self,
        members: &Self::Members,
        columns: Range<usize>,
        batch: &Self::Batch<'_>,
        rows: &[usize],
        out: &mut Block,
    ) -> Result<()>;

    /// Appends a member, or fails and changes nothing.
    fn push(&self, members: &mut Self::Members, batch: &Self::Batch<'_>, row: usize) -> Result<()>;

    /// Like `push`, for members that will not outlive the batch.
    fn push_borrowed(
        &self,
        members: &mut Self::Members,
        batch: &Self::Batch<'_>,
        row: usize,
    ) -> Result<()> {
        self.push(members, batch, row)
    }

    fn remove(members: &mut Self::Members, index: usize);

    /// `batch` as numeric rows, if this type is `Builtin`.
    fn as_rows<'b>(_batch: &'b Self::Batch<'_>) -> Option<&'b Rows<'b>> {
        None
    }

    /// `self`, if this type is `Builtin`.
    fn as_builtin(&self) -> Option<&Builtin> {
        None
    }

    /// `kernel`, if this type is `Builtin`.
    fn from_builtin(_kernel: Builtin) -> Option<Self> {
        None
    }

    fn as_batch<'a>(members: &'a Self::Members) -> Self::Batch<'a>
    where
        Self: 'a;

    /// The default kernel for a weighted batch, if this kernel type has one.
    fn default_for(_: &Self::Batch<'_>, _weights: Option<&[f64]>) -> Result<Option<Self>> {
        Ok(None)
    }

    /// A kernel fitted to rows that are sorted by `compare_samples`, if this type can be fitted.
    fn fit_to(
        _: &FitData<'_, Self::Batch<'_>>,
        _: &FitOptions<'_, Self>,
        _: &Exec,
    ) -> Result<Option<FittedKernel<Self>>> {
        Ok(None)
    }

    /// An order of the samples that depends only on their values, if this type has one.
    fn compare_samples(_: &Self::Batch<'_>, _left: usize, _right: usize) -> Ordering {
        Ordering::Equal
    }

    /// Whether a kernel from `default_for` has the same value for all pairs of samples.
    fn is_constant(&self) -> bool {
        false
    }

    /// Whether the bandwidths of a kernel from `default_for` do not suit a later batch.
    fn needs_refit(&self, _: &Self::Batch<'_>) -> Result<bool> {
        Ok(false)
    }
}
