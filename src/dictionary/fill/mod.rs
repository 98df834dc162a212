//! Selection of members from a batch.

mod lazy_greedy;
mod pivoted_cholesky;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::dictionary::finder::{Admission, DictionaryFinder, SequentialScratch, WhenFull};
use crate::error::{Result, ensure};
use crate::kernel::{AnyKernel, AsSamples};
use crate::parallel::Exec;
use crate::simd::tiles::Block;
use lazy_greedy::{ErrorBound, ErrorBounds};
use pivoted_cholesky::PivotedCholesky;

/// The search effort of [`Strategy::MeanError`].
#[derive(Clone, Copy)]
struct SearchEffort {
    /// Candidate rows drawn for each free slot.
    candidates_per_slot: usize,
    /// The minimum number of rows on which the mean error is estimated, if the batch has them.
    min_evaluation_rows: usize,
}

const FULL_EFFORT: SearchEffort =
    SearchEffort { candidates_per_slot: 4, min_evaluation_rows: 4096 };

/// Slots that are filled from one draw of candidates. On five real tables, a draw of 64 rows for 15
/// slots gives the same error as a draw of 8 for each slot, with half the kernel evaluations.
const SLOTS_PER_DRAW: usize = 15;

/// The minimum number of evaluation rows for each free slot.
const EVALUATION_ROWS_PER_SLOT: usize = 8;

/// For a regression on fewer than `MIN_ROWS_FOR_FULL_EFFORT` rows, where selection would dominate
/// the fit time. The projection error is about 3% higher, and the prediction error is the same.
const LIGHT_EFFORT: SearchEffort =
    SearchEffort { candidates_per_slot: 2, min_evaluation_rows: 2048 };
const MIN_ROWS_FOR_FULL_EFFORT: usize = 1 << 17;

/// For a batch whose rows all fit in the dictionary, so that only their order is selected.
const ORDER_ONLY: SearchEffort = SearchEffort { candidates_per_slot: 1, min_evaluation_rows: 0 };

/// The maximum number of rows in one draw of [`Strategy::Random`].
const MAX_RANDOM_DRAW: usize = 256;

/// The number of rows whose errors [`Strategy::MaxError`] updates after each admission.
const ACTIVE_SET_SIZE: usize = 1024;

/// With fewer rows, the active set is not faster than updating every row.
const MIN_ROWS_FOR_ACTIVE_SET: usize = 4 * ACTIVE_SET_SIZE;

/// A Cholesky factor of up to `MAX_CACHED_COORDINATES` entries stays in the cache, where updating
/// every row is faster than an active set.
const MAX_CACHED_COORDINATES: usize = 1 << 21;

/// The selection algorithm of [`DictionaryFinder::fill`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// Tests the rows for admission in a random order.
    Random {
        /// The number of rejected rows after which selection stops.
        sampling_size: usize,
        /// The seed of the row order.
        seed: u64,
    },
    /// Greedy pivoted Cholesky: selects the row of largest projection error, the first on a tie.
    MaxError,
    /// Minimizes the mean projection error: draws candidates with probability proportional to their
    /// errors (randomly pivoted Cholesky), and selects those that reduce the total error most. A
    /// large batch is evaluated on one random subset at a time.
    MeanError {
        /// The seed of the draws.
        seed: u64,
    },
}

/// A Fisher-Yates shuffle of row indices that advances only as rows are drawn.
struct LazyShuffle {
    rows: Vec<usize>,
    drawn_count: usize,
    rng: Pcg64,
}

impl LazyShuffle {
    fn new(rows: Vec<usize>, seed: u64) -> Self {
        Self { rows, drawn_count: 0, rng: Pcg64::seed_from_u64(seed) }
    }

    fn draw(&mut self, draw_count: usize) -> Option<Vec<usize>> {
        let start = self.drawn_count;
        let row_count = self.rows.len();
        self.drawn_count = row_count.min(start.saturating_add(draw_count));
        for offset in start..self.drawn_count {
            self.rows.swap(offset, self.rng.random_range(offset..row_count));
        }
        (start < self.drawn_count).then(|| self.rows[start..self.drawn_count].to_vec())
    }
}

impl<K: AnyKernel> DictionaryFinder<K> {
    /// Adds samples to the current members, and returns their indices in order of admission.
    ///
    /// It never replaces a member. It stops when the dictionary is full, when no sample passes the
    /// admission rule, or at the `sampling_size` of [`Strategy::Random`].
    ///
    /// ```
    /// use isospan::dictionary::{DictionaryFinder, Strategy};
    /// use isospan::{kernel::Builtin, ndarray::array};
    ///
    /// let rows = array![[1.0, 0.0], [3.0, 0.0], [1.0, 2.0]];
    /// let mut finder = DictionaryFinder::new(Builtin::linear(), 10, 1e-6)?;
    /// assert_eq!(finder.fill(&rows, Strategy::MaxError)?, [1, 2]);
    /// # Ok::<(), isospan::Error>(())
    /// ```
    pub fn fill(&mut self, samples: impl AsSamples<K>, strategy: Strategy) -> Result<Vec<usize>> {
        self.fill_batch(&samples.batch(), strategy, &self.control.start())
    }

    pub(crate) fn fill_batch(
        &mut self,
        batch: &K::Batch<'_>,
        strategy: Strategy,
        exec: &Exec,
    ) -> Result<Vec<usize>> {
        self.check_batch(batch, exec)?;
        let row_count = K::count(batch);
        let free_slots = row_count.min(self.max_size - self.len());
        let shuffle = |seed| LazyShuffle::new((0..row_count).collect(), seed);
        let mut added = Vec::new();
        self.rollback_on_invalid_input(row_count, |finder| {
            exec.stage("members", free_slots, || match strategy {
                Strategy::Random { sampling_size, seed } => {
                    finder.fill_random(batch, shuffle(seed), sampling_size, &mut added, exec)
                }
                _ if free_slots == 0 => Ok(()),
                Strategy::MaxError => finder.fill_max_error(batch, &mut added, exec),
                Strategy::MeanError { seed } => {
                    finder.fill_mean_error(batch, shuffle(seed), FULL_EFFORT, &mut added, exec)
                }
            })
        })?;
        Ok(added)
    }

    /// Selects a regression's members from `rows`, which must have passed the kernel's `check`.
    pub(super) fn select_members(
        &mut self,
        batch: &K::Batch<'_>,
        rows: &[usize],
        exec: &Exec,
    ) -> Result<Vec<usize>> {
        let free_slots = rows.len().min(self.max_size - self.len());
        let shuffle = LazyShuffle::new(rows.to_vec(), 0);
        let mut added = Vec::new();
        let effort = match rows.len() {
            row_count if row_count == free_slots => ORDER_ONLY,
            ..MIN_ROWS_FOR_FULL_EFFORT => LIGHT_EFFORT,
            _ => FULL_EFFORT,
        };
        exec.stage("members", free_slots, || {
            self.fill_mean_error(batch, shuffle, effort, &mut added, exec)
        })?;
        Ok(added)
    }

    fn fill_mean_error(
        &mut self,
        batch: &K::Batch<'_>,
        mut shuffle: LazyShuffle,
        effort: SearchEffort,
        added: &mut Vec<usize>,
        exec: &Exec,
    ) -> Result<()> {
        let free_slots = shuffle.rows.len().min(self.max_size - self.len());
        let evaluation_rows = effort.min_evaluation_rows.max(EVALUATION_ROWS_PER_SLOT * free_slots);
        while !self.is_full()
            && let Some(rows) = shuffle.draw(evaluation_rows)
        {
            let draw = |candidates: &PivotedCholesky<'_, K>, free_slots: usize| {
                let slot_count = free_slots.min(SLOTS_PER_DRAW);
                (
                    candidates
                        .draw(effort.candidates_per_slot * (slot_count + 1), &mut shuffle.rng),
                    slot_count,
                )
            };
            self.fill_greedily(batch, &rows, draw, added, exec)?;
        }
        Ok(())
    }

    fn fill_random(
        &mut self,
        batch: &K::Batch<'_>,
        mut shuffle: LazyShuffle,
        mut remaining_rejections: usize,
        added: &mut Vec<usize>,
        exec: &Exec,
    ) -> Result<()> {
        ensure!(remaining_rejections > 0, InvalidParameter, "sampling_size must be at least 1");
        let mut scratch = SequentialScratch::default();
        loop {
            // Neither `max_size` nor `sampling_size` can be exceeded within `draw_count` rows.
            let draw_count =
                remaining_rejections.min(self.max_size - self.len()).min(MAX_RANDOM_DRAW);
            let Some(rows) = shuffle.draw(draw_count) else { return Ok(()) };
            let before = self.len();
            self.visit_sequentially(
                batch,
                &rows,
                &mut scratch,
                exec,
                |finder, row, projection| {
                    let admission = finder.try_admit(batch, row, projection, WhenFull::Reject)?;
                    match admission {
                        Admission::Rejected => remaining_rejections -= 1,
                        _ => added.push(row),
                    }
                    Ok(Some(admission))
                },
            )?;
            exec.advance(self.len() - before)?;
        }
    }

    fn fill_max_error(
        &mut self,
        batch: &K::Batch<'_>,
        added: &mut Vec<usize>,
        exec: &Exec,
    ) -> Result<()> {
        let row_count = K::count(batch);
        // Updating every row evaluates each kernel value once, which is best for a slow kernel.
        let is_parallel = self.kernel.plan(&self.members).parallel;
        let is_large = row_count > MIN_ROWS_FOR_ACTIVE_SET
            && row_count.saturating_mul(self.max_size) > MAX_CACHED_COORDINATES;
        let active_count = if is_parallel && is_large { ACTIVE_SET_SIZE } else { row_count };
        let mut bounds = ErrorBounds::new(row_count);
        while !self.is_full() {
            let (rows, runner_up) = bounds.take_largest(active_count, self, batch, exec)?;
            if rows.is_empty() {
                break;
            }
            // The first pivot of a round is exact. Accepting it unconditionally guarantees
            // progress.
            let mut first = true;
            let propose = |candidates: &PivotedCholesky<'_, K>, _| {
                let is_first = std::mem::take(&mut first);
                let is_leading = |(_, bound): &(usize, ErrorBound)| {
                    is_first
                        || runner_up.is_none_or(|runner_up| bound.cmp_priority(&runner_up).is_lt())
                };
                (
                    Vec::from_iter(
                        candidates
                            .find_max_error()
                            .filter(is_leading)
                            .map(|(position, _)| position),
                    ),
                    1,
                )
            };
            let candidates = self.fill_greedily(batch, &rows, propose, added, exec)?;
            bounds.extend(candidates.active_bounds());
        }
        Ok(())
    }

    /// Repeatedly admits the best of the candidates that `propose` returns. `propose` takes the
    /// number of free slots, and returns positions in `rows` and how many of them may be admitted.
    fn fill_greedily<'a>(
        &mut self,
        batch: &K::Batch<'_>,
        rows: &'a [usize],
        mut propose: impl FnMut(&PivotedCholesky<'_, K>, usize) -> (Vec<usize>, usize),
        added: &mut Vec<usize>,
        exec: &Exec,
    ) -> Result<PivotedCholesky<'a, K>> {
        let mut candidates = PivotedCholesky::new(self, batch, rows, exec)?;
        let mut block = Block::default();
        let (mut proposals, mut slot_count) = (Vec::new(), 0);
        while !self.is_full() {
            if slot_count == 0 || candidates.select_best(&proposals).is_none() {
                (proposals, slot_count) = propose(&candidates, self.max_size - self.len());
                candidates.evaluate_trials(self, batch, &proposals, exec)?;
            }
            let Some(best) = candidates.select_best(&proposals) else { break };
            slot_count -= 1;
            let row = rows[proposals[best]];
            let projection = self.project_one(batch, row, &mut block)?;
            if self.try_admit(batch, row, projection, WhenFull::Reject)? == Admission::Rejected {
                // The error of `row` was rounding noise. Deactivate all such rows in one pass.
                candidates.retain(|other| {
                    exec.check_cancelled()?;
                    let projection = self.project_one(batch, other, &mut block)?;
                    Ok(other != row
                        && self.coefficients_if_admissible(projection, self.tolerance).is_some())
                })?;
                continue;
            }
            added.push(row);
            let competitors = if slot_count > 0 { proposals.as_slice() } else { &[] };
            candidates.accept(proposals[best], best, competitors, exec)?;
            exec.advance(1)?;
        }
        Ok(candidates)
    }
}
