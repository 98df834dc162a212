//! Sequential projection of samples onto a span that each of them may modify.
//!
//! Kernel values are computed in blocks. After an admission, only the new member's are added.

use super::admission::{Admission, DictionaryFinder};
use super::span::Projection;
use crate::error::Result;
use crate::kernel::AnyKernel;
use crate::parallel::Exec;
use crate::simd::tiles::{Block, LANES, flat_mut, vectors};

/// The maximum number of samples in one triangular solve: the height of the largest tile.
const MAX_SOLVE_ROWS: usize = 32;

/// Reusable buffers of [`DictionaryFinder::visit_sequentially`].
#[derive(Default)]
pub(crate) struct SequentialScratch {
    values: Block,
    solutions: Block,
    self_value: Vec<f64>,
    errors: Vec<f64>,
    /// Samples rejected since the last admission.
    rejection_streak: usize,
}

impl<K: AnyKernel> DictionaryFinder<K> {
    /// Calls `visit` with each of `rows` and its projection. `visit` may admit the row. It returns
    /// the admission result, or `None` to stop.
    pub(crate) fn visit_sequentially(
        &mut self,
        batch: &K::Batch<'_>,
        rows: &[usize],
        scratch: &mut SequentialScratch,
        exec: &Exec,
        mut visit: impl FnMut(&mut Self, usize, Projection<'_>) -> Result<Option<Admission>>,
    ) -> Result<()> {
        let SequentialScratch { values, solutions, self_value, errors, rejection_streak } = scratch;
        for rows in rows.chunks(self.kernel.plan(&self.members).rows) {
            self_value.resize(rows.len(), 0.0);
            self.kernel.diagonal(batch, rows, self_value)?;
            values.reshape(rows.len(), self.max_size.min(self.len() + rows.len()));
            // `values` stores the rows in reverse, so that the remaining ones are a prefix.
            let mut remaining: Vec<usize> = rows.iter().rev().copied().collect();
            self.kernel.block(&self.members, 0..self.len(), batch, &remaining, values)?;
            while !remaining.is_empty() {
                // An admission invalidates later solutions, so solve few at a time while admissions
                // are frequent.
                let whole_tiles = *rejection_streak / LANES * LANES;
                let solve_count = whole_tiles.clamp(1, remaining.len().min(MAX_SOLVE_ROWS));
                let member_count = self.len();
                let self_value = &self_value[rows.len() - remaining.len()..][..solve_count];
                solutions.reshape(solve_count, member_count);
                for index in 0..solve_count {
                    let source = &values.row(remaining.len() - 1 - index)[..vectors(member_count)];
                    solutions.row_mut(index).copy_from_slice(source);
                }
                self.span.factor().solve(solutions, solve_count);
                errors.resize(solve_count, 0.0);
                self.span.write_errors(solutions, member_count, self_value, errors);
                for index in 0..solve_count {
                    let Some(row) = remaining.pop() else { break };
                    let projection = Projection {
                        self_value: self_value[index],
                        error: errors[index],
                        solution: solutions.row(index),
                    };
                    let Some(admission) = visit(self, row, projection)? else { return Ok(()) };
                    *rejection_streak += 1;
                    if admission != Admission::Rejected {
                        *rejection_streak = 0;
                        self.update_kernel_values(admission, batch, &remaining, values)?;
                        exec.check_cancelled()?;
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Updates `values`, the kernel values of `rows`, after `admission`.
    fn update_kernel_values(
        &self,
        admission: Admission,
        batch: &K::Batch<'_>,
        rows: &[usize],
        values: &mut Block,
    ) -> Result<()> {
        let member_count = self.len();
        if let Admission::Replaced(evicted) = admission {
            for index in 0..rows.len() {
                flat_mut(values.row_mut(index)).copy_within(evicted + 1..member_count, evicted);
            }
        }
        self.kernel.block(&self.members, member_count - 1..member_count, batch, rows, values)
    }
}
