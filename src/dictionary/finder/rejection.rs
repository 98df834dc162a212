//! Early rejection. A projection error never increases as more members are included, so the members
//! are processed in stages, and most samples fall below the threshold long before the last stage.

use std::ops::Range;

use super::admission::{Admission, DictionaryFinder, WhenFull};
use super::rejection_scratch::RejectionScratch;
use super::span::Projection;
use crate::error::Result;
use crate::kernel::AnyKernel;
use crate::kernel::evaluate::Plan;
use crate::parallel::{Exec, ranges};
use crate::simd::tiles::{LANES, SHORT_TILE_ROWS};

/// The maximum number of samples processed together. Their solutions fit in the L2 cache.
pub(super) const MAX_REJECTION_ROWS: usize = 128;

/// The maximum number of stages. Each one recomputes every remaining error.
const MAX_STAGES: usize = 16;

/// Members per stage. Short stages avoid expensive kernel evaluations; long ones keep the SIMD
/// units busy when there are few samples.
const SHORT_STAGE_SIZE: usize = 16;
const LONG_STAGE_SIZE: usize = 32;

/// The multiply-adds per kernel value from which short stages are faster.
const MIN_EXPENSIVE_KERNEL_COST: usize = 200;

/// Above this member count, a stage is slow enough to check for cancellation after it.
const MIN_MEMBERS_FOR_CANCELLATION: usize = 1024;

/// The number of members in the next stage.
#[inline]
fn compute_stage_size(plan: Plan, member_count: usize, sample_count: usize) -> usize {
    if plan.rows == 1 {
        return LANES;
    }
    let is_short = plan.cost >= MIN_EXPENSIVE_KERNEL_COST && sample_count >= SHORT_TILE_ROWS;
    let unit = if is_short { SHORT_STAGE_SIZE } else { LONG_STAGE_SIZE };
    (member_count / MAX_STAGES).next_multiple_of(unit).max(unit)
}

impl<K: AnyKernel> DictionaryFinder<K> {
    /// Tests the only sample of `batch` for admission.
    #[inline]
    pub(super) fn try_admit_one(&mut self, batch: &K::Batch<'_>) -> Result<Admission> {
        if self.len() > compute_stage_size(self.kernel.plan(&self.members), self.len(), 1) {
            return Ok(self
                .try_admit_first(batch, 0..1)?
                .map_or(Admission::Rejected, |(_, admission)| admission));
        }
        // With a single stage, the bookkeeping would cost more than the projection.
        let mut block = std::mem::take(&mut self.rejection.solutions);
        let projection = self.project_one(batch, 0, &mut block)?;
        let admission = self.try_admit(batch, 0, projection, WhenFull::Replace);
        self.rejection.solutions = block;
        admission
    }

    /// Tests `rows` in order up to the first that passes the threshold, and returns that row and
    /// its admission result.
    pub(super) fn try_admit_first(
        &mut self,
        batch: &K::Batch<'_>,
        rows: Range<usize>,
    ) -> Result<Option<(usize, Admission)>> {
        let mut rejection = std::mem::take(&mut self.rejection);
        self.reject_early(batch, rows, &mut rejection, || Ok(()))?;
        let mut tested = None;
        if let Some((index, &row)) = rejection.rows.iter().enumerate().min_by_key(|&(_, row)| row) {
            let solution = rejection.solutions.row(index);
            let projection = Projection {
                self_value: rejection.self_value[index],
                error: rejection.errors[index],
                solution,
            };
            tested = Some((row, self.try_admit(batch, row, projection, WhenFull::Replace)?));
        }
        self.rejection = rejection;
        Ok(tested)
    }

    /// The subset of `rows` that passes the current threshold. No other row can pass until a member
    /// is replaced.
    pub(super) fn filter_candidates(
        &self,
        batch: &K::Batch<'_>,
        rows: Range<usize>,
        exec: &Exec,
    ) -> Result<Vec<usize>> {
        let task_rows = self.kernel.plan(&self.members).task_rows(self.projection_cost());
        let tasks = ranges(rows.len(), task_rows.next_multiple_of(MAX_REJECTION_ROWS));
        let check_cancelled = || {
            if self.len() > MIN_MEMBERS_FOR_CANCELLATION { exec.check_cancelled() } else { Ok(()) }
        };
        let candidates = exec.map(tasks, RejectionScratch::default, |rejection, task| {
            let start = rows.start + task.start;
            let mut candidates = Vec::new();
            for part in ranges(task.len(), MAX_REJECTION_ROWS) {
                self.reject_early(
                    batch,
                    start + part.start..start + part.end,
                    rejection,
                    check_cancelled,
                )?;
                candidates.extend_from_slice(&rejection.rows);
            }
            candidates.sort_unstable();
            Ok(candidates)
        })?;
        Ok(candidates.concat())
    }

    /// Leaves in `rejection` the rows of `tested` that pass the threshold.
    fn reject_early(
        &self,
        batch: &K::Batch<'_>,
        tested: Range<usize>,
        rejection: &mut RejectionScratch,
        check_cancelled: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let member_count = self.len();
        let threshold = self.threshold(WhenFull::Replace);
        let plan = self.kernel.plan(&self.members);
        let RejectionScratch { rows, self_value, errors, solutions } = rejection;
        rows.clear();
        rows.extend(tested);
        self_value.resize(rows.len(), 0.0);
        errors.resize(rows.len(), 0.0);
        self.kernel.diagonal(batch, rows, self_value)?;
        solutions.reshape(rows.len().next_multiple_of(SHORT_TILE_ROWS), member_count);
        let mut solved = 0;
        let mut evaluated = 0;
        loop {
            let end = member_count.min(solved + compute_stage_size(plan, member_count, rows.len()));
            if evaluated < end {
                evaluated = if plan.divisible { end } else { member_count };
                self.kernel.block(&self.members, solved..evaluated, batch, rows, solutions)?;
            }
            // A full tile is faster than a partial one. The padding rows are never read.
            let padded =
                if rows.len() > 1 { rows.len().next_multiple_of(SHORT_TILE_ROWS) } else { 1 };
            (rows.len()..padded).for_each(|padding_row| solutions.copy_row(0, padding_row, end));
            self.span.factor().solve_columns(solutions, padded, solved..end);
            self.span.write_errors(solutions, end, self_value, errors);
            for index in (0..rows.len()).rev() {
                if errors[index] <= threshold {
                    rows.swap_remove(index);
                    self_value.swap_remove(index);
                    errors.swap_remove(index);
                    if index < rows.len() {
                        solutions.copy_row(rows.len(), index, evaluated);
                    }
                }
            }
            solved = end;
            if solved == member_count || rows.is_empty() {
                return Ok(());
            }
            check_cancelled()?;
        }
    }
}
