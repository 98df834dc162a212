//! Batch admission, with results bitwise identical to those of adding the samples one at a time.

use std::ops::Range;

use super::admission::{Admission, DictionaryFinder, WhenFull};
use super::rejection::MAX_REJECTION_ROWS;
use super::sequential::SequentialScratch;
use crate::error::Result;
use crate::kernel::evaluate::Plan;
use crate::kernel::{AnyKernel, AsSamples};
use crate::parallel::{Exec, ranges};
use crate::simd::tiles::LANES;

/// The window of the exponential moving average of `gap`.
const GAP_AVERAGE_WINDOW: f64 = 8.0;

/// The minimum `gap` at which parallel filtering is faster than sequential admission.
const MIN_GAP_FOR_PARALLEL_FILTER: usize = 2;

/// The minimum `gap` at which early rejection amortizes its overhead.
const MIN_GAP_FOR_REJECTION: usize = 6;

/// Early rejection looks ahead by `gap / GAP_LOOKAHEAD_DIVISOR` rows, since work beyond the first
/// row that passes is discarded.
const GAP_LOOKAHEAD_DIVISOR: usize = 3;

/// The parallel filter looks ahead by the rows since the last replacement divided by this constant,
/// since a replacement invalidates its later results.
const STABLE_LOOKAHEAD_DIVISOR: usize = 4;

/// Below this row count, validation takes less time than starting a thread.
const MIN_ROWS_FOR_PARALLEL_CHECK: usize = 4096;

/// The target number of validation tasks, and the maximum number of rows in one.
const CHECK_TASK_COUNT: usize = 16;
const MAX_CHECK_TASK_ROWS: usize = 1 << 16;

/// The admissions of a batch so far, which determine the lookahead.
struct AdmissionHistory {
    admitted: Vec<bool>,
    /// The row after the last that passed the threshold.
    last_pass_end: usize,
    /// The row after the last that replaced a member.
    last_replacement_end: usize,
    /// A moving average of the distance between rows that pass the threshold.
    gap: f64,
}

/// The algorithm for the next rows, with their number.
enum Schedule {
    /// Filter the rows in parallel, and test the remaining candidates sequentially.
    ParallelFilter(usize),
    /// Apply early rejection, up to the first row that passes.
    EarlyRejection(usize),
    /// Test every row sequentially.
    Sequential(usize),
}

impl AdmissionHistory {
    /// Records a row that passed the threshold.
    fn record(&mut self, row: usize, admission: Admission) {
        self.admitted[row] = admission != Admission::Rejected;
        let gap = (row + 1 - self.last_pass_end) as f64;
        self.gap += (gap - self.gap) / GAP_AVERAGE_WINDOW;
        self.last_pass_end = row + 1;
        if let Admission::Replaced(_) = admission {
            self.last_replacement_end = row + 1;
        }
    }

    /// Selects the schedule from row `next` on. `cost` is the multiply-adds per projection.
    fn select_schedule(&self, next: usize, plan: Plan, cost: usize) -> Schedule {
        let gap = (self.gap as usize).max(next - self.last_pass_end);
        let remaining = self.admitted.len() - next;
        let stable_lookahead =
            ((next - self.last_replacement_end) / STABLE_LOOKAHEAD_DIVISOR).min(remaining);
        let fills_two_threads = stable_lookahead / 2 >= plan.task_rows(cost);
        if gap >= MIN_GAP_FOR_PARALLEL_FILTER && fills_two_threads {
            Schedule::ParallelFilter(stable_lookahead)
        } else if plan.divisible && plan.rows == 1 {
            Schedule::EarlyRejection(1)
        } else if plan.divisible && gap >= MIN_GAP_FOR_REJECTION {
            let whole_tiles = gap / GAP_LOOKAHEAD_DIVISOR / LANES * LANES;
            Schedule::EarlyRejection(whole_tiles.clamp(LANES, MAX_REJECTION_ROWS).min(remaining))
        } else {
            Schedule::Sequential(plan.rows.min(remaining))
        }
    }
}

impl<K: AnyKernel> DictionaryFinder<K> {
    /// Tests each sample in order, and returns the result of [`add`](Self::add) for each.
    ///
    /// An invalid sample changes nothing. After a cancellation or an error from the kernel, the
    /// dictionary holds the result of a prefix of the samples.
    pub fn add_many(&mut self, samples: impl AsSamples<K>) -> Result<Vec<bool>> {
        self.add_batch(&samples.batch(), WhenFull::Replace, &self.control.start())
    }

    pub(crate) fn add_batch(
        &mut self,
        batch: &K::Batch<'_>,
        when_full: WhenFull,
        exec: &Exec,
    ) -> Result<Vec<bool>> {
        self.check_batch(batch, exec)?;
        let row_count = K::count(batch);
        self.rollback_on_invalid_input(row_count, |finder| {
            exec.stage("samples", row_count, || finder.add_checked_batch(batch, when_full, exec))
        })
    }

    fn add_checked_batch(
        &mut self,
        batch: &K::Batch<'_>,
        when_full: WhenFull,
        exec: &Exec,
    ) -> Result<Vec<bool>> {
        let row_count = K::count(batch);
        let mut history = AdmissionHistory {
            admitted: vec![false; row_count],
            last_pass_end: 0,
            last_replacement_end: 0,
            gap: 0.0,
        };
        let mut scratch = SequentialScratch::default();
        let mut next = 0;
        while next < row_count && (when_full == WhenFull::Replace || !self.is_full()) {
            let schedule = history.select_schedule(
                next,
                self.kernel.plan(&self.members),
                self.projection_cost(),
            );
            let (Schedule::ParallelFilter(lookahead)
            | Schedule::EarlyRejection(lookahead)
            | Schedule::Sequential(lookahead)) = schedule;
            let mut end = next + lookahead;
            let rows = match schedule {
                Schedule::ParallelFilter(_) => self.filter_candidates(batch, next..end, exec)?,
                Schedule::Sequential(_) => (next..end).collect(),
                Schedule::EarlyRejection(_) => {
                    if let Some((row, admission)) = self.try_admit_first(batch, next..end)? {
                        history.record(row, admission);
                        end = row + 1;
                    }
                    Vec::new()
                }
            };
            let threshold = self.threshold(when_full);
            self.visit_sequentially(
                batch,
                &rows,
                &mut scratch,
                exec,
                |finder, row, projection| {
                    let admission = finder.try_admit(batch, row, projection, when_full)?;
                    if admission != Admission::Rejected || projection.error > threshold {
                        history.record(row, admission);
                    }
                    // A replacement can lower the threshold, so the filtered rows must be tested
                    // again.
                    if let (Schedule::ParallelFilter(_), Admission::Replaced(_)) =
                        (&schedule, admission)
                    {
                        end = row + 1;
                        return Ok(None);
                    }
                    Ok(Some(admission))
                },
            )?;
            exec.advance(end - next)?;
            next = end;
        }
        Ok(history.admitted)
    }

    /// Validates every sample, as far as is possible without evaluating the kernel.
    pub(crate) fn check_batch(&self, batch: &K::Batch<'_>, exec: &Exec) -> Result<()> {
        let check = |rows: Range<usize>| self.kernel.check(&self.members, batch, rows);
        match K::count(batch) {
            0 => Ok(()),
            row_count @ ..MIN_ROWS_FOR_PARALLEL_CHECK => check(0..row_count),
            row_count => {
                let size = (row_count / CHECK_TASK_COUNT).min(MAX_CHECK_TASK_ROWS);
                exec.for_each(ranges(row_count, size), || (), |(), rows| check(rows))
            }
        }
    }
}
