//! Lazy greedy selection (Minoux, 1978) of the rows of largest projection error.
//!
//! A projection error never increases as members are added, so a stale one is an upper bound. Most
//! bounds stay far below the largest error, and are rarely recomputed.

use std::cmp::Ordering;

use crate::dictionary::finder::DictionaryFinder;
use crate::error::Result;
use crate::kernel::AnyKernel;
use crate::parallel::Exec;
use crate::simd::tiles::Block;

/// The factor by which the number of recomputed bounds grows in each round. Geometric growth keeps
/// the total cost close to that of the last round.
const REFRESH_GROWTH: usize = 4;

/// A row index, and an upper bound on its projection error.
#[derive(Clone, Copy)]
pub(super) struct ErrorBound {
    pub row: usize,
    pub error: f64,
}

impl ErrorBound {
    /// Orders by descending error, and then by ascending row.
    pub fn cmp_priority(&self, other: &Self) -> Ordering {
        other.error.total_cmp(&self.error).then(self.row.cmp(&other.row))
    }
}

/// The bounds of the admissible rows, each with the member count at which it was computed.
pub(super) struct ErrorBounds(Vec<(ErrorBound, usize)>);

impl ErrorBounds {
    pub fn new(row_count: usize) -> Self {
        Self(
            (0..row_count)
                .map(|row| (ErrorBound { row, error: f64::INFINITY }, usize::MAX))
                .collect(),
        )
    }

    /// Removes the `size` rows of largest error (all rows, if there are fewer), and returns them in
    /// ascending order, with the largest bound that remains.
    pub fn take_largest<K: AnyKernel>(
        &mut self,
        size: usize,
        finder: &DictionaryFinder<K>,
        batch: &K::Batch<'_>,
        exec: &Exec,
    ) -> Result<(Vec<usize>, Option<ErrorBound>)> {
        let bounds = &mut self.0;
        let mut refresh_count = size;
        let order = |a: &(ErrorBound, usize), b: &(ErrorBound, usize)| a.0.cmp_priority(&b.0);
        let mut runner_up = None;
        while bounds.len() > size {
            refresh_count = bounds.len().min(REFRESH_GROWTH * refresh_count);
            bounds.select_nth_unstable_by(refresh_count - 1, order);
            runner_up = Some(bounds[..refresh_count].select_nth_unstable_by(size, order).1.0);
            if bounds[..size].iter().all(|&(_, evaluated_at)| evaluated_at == finder.len()) {
                break;
            }
            refresh_bounds(&mut bounds[..refresh_count], finder, batch, exec)?;
            bounds.retain(|(bound, _)| bound.error > finder.tolerance);
            runner_up = None;
        }
        let mut rows: Vec<usize> =
            bounds.drain(..size.min(bounds.len())).map(|(bound, _)| bound.row).collect();
        rows.sort_unstable();
        Ok((rows, runner_up))
    }

    /// Reinserts rows that `take_largest` removed.
    pub fn extend(&mut self, bounds: impl Iterator<Item = ErrorBound>) {
        self.0.extend(bounds.map(|bound| (bound, usize::MAX)));
    }
}

/// Replaces each stale bound by the row's current projection error.
fn refresh_bounds<K: AnyKernel>(
    bounds: &mut [(ErrorBound, usize)],
    finder: &DictionaryFinder<K>,
    batch: &K::Batch<'_>,
    exec: &Exec,
) -> Result<()> {
    let plan = finder.kernel.plan(&finder.members);
    let member_count = finder.len();
    let mut stale: Vec<_> =
        bounds.iter_mut().filter(|(_, evaluated_at)| *evaluated_at != member_count).collect();
    exec.for_each(
        stale.chunks_mut(plan.task_rows(finder.projection_cost())),
        Block::default,
        |block, task| {
            for part in task.chunks_mut(plan.rows) {
                let rows: Vec<usize> = part.iter().map(|(bound, _)| bound.row).collect();
                let mut errors = vec![0.0; rows.len()];
                finder.project(batch, &rows, block, &mut errors)?;
                for (entry, error) in part.iter_mut().zip(errors) {
                    entry.0.error = error;
                    entry.1 = member_count;
                }
            }
            Ok(())
        },
    )
}
