//! Gram matrices, and the parallel loop over the row blocks of a batch.

use std::ops::Range;

use ndarray::{Array2, ArrayViewMut2, Axis};

use super::evaluate::{Evaluate, Plan};
use super::members::Members;
use super::{AsSample, AsSamples, Builtin};
use crate::error::Result;
use crate::linalg::gram::mirror;
use crate::memory::allocate;
use crate::parallel::{Control, Exec, ranges};
use crate::rows::Rows;
use crate::simd::tiles::{Block, flat};

/// Members per block, so that a block stays in cache.
const BLOCK_MEMBERS: usize = 512;

/// Values per block when the members cannot be split, so that a block stays in cache.
const BLOCK_VALUES: usize = 1 << 14;

/// `a` and `b` are swapped if `b` has over `SWAP_RATIO` times the rows of `a`, and `a` is sparse or
/// has fewer than `SWAP_MAX_DENSE_ROWS` rows.
const SWAP_RATIO: usize = 4;
const SWAP_MAX_DENSE_ROWS: usize = 64;

/// Multiply-adds per value above which mirroring the lower triangle is faster than computing both.
const MIN_MIRROR_COST: usize = 150;

/// `f64` values in one huge page.
const HUGE_PAGE_VALUES: usize = 1 << 19;

/// Calls `work` on consecutive blocks of rows, each with its rows of `out`. `row_cost` is the
/// approximate number of multiply-adds per row.
pub(crate) fn for_each_block(
    plan: Plan,
    row_cost: usize,
    mut out: ArrayViewMut2<'_, f64>,
    exec: &Exec,
    work: impl Fn(&[usize], &mut Block, ArrayViewMut2<'_, f64>) -> Result<()> + Sync,
) -> Result<()> {
    let row_count = out.nrows();
    if row_count == 1 {
        return work(&[0], &mut Block::default(), out);
    }
    // Threads that fault on the same huge page block each other, so a task spans at least a page.
    let page_rows = HUGE_PAGE_VALUES / out.ncols().max(1);
    let min_task_rows = page_rows.min(row_count / 16).next_multiple_of(plan.rows);
    let task_rows = plan.task_rows(row_cost).max(min_task_rows).min(row_count.max(1));
    let tasks = ranges(row_count, task_rows).zip(out.axis_chunks_iter_mut(Axis(0), task_rows));
    exec.for_each(tasks, Block::default, |block, (task, mut out)| {
        let (mut rows, mut unreported) = (Vec::new(), 0);
        for (offset, out) in out.axis_chunks_iter_mut(Axis(0), plan.rows).enumerate() {
            rows.clear();
            rows.extend((task.start + offset * plan.rows..).take(out.nrows()));
            work(&rows, block, out)?;
            unreported += rows.len();
            if !plan.parallel || unreported >= plan.task_rows(row_cost) {
                exec.advance(std::mem::take(&mut unreported))?;
            }
        }
        exec.advance(unreported)
    })
}

/// Validates `rows`, which must be consecutive, as in [`for_each_block`].
pub(crate) fn check_block<K: Evaluate>(
    kernel: &K,
    members: &K::Members,
    batch: &K::Batch<'_>,
    rows: &[usize],
) -> Result<()> {
    kernel.check(members, batch, rows[0]..rows[0] + rows.len())
}

/// Writes k(sample, member) for all pairs, or at least the lower triangle if `lower` is set.
pub(crate) fn against_members<K: Evaluate>(
    kernel: &K,
    members: &K::Members,
    batch: &K::Batch<'_>,
    out: ArrayViewMut2<'_, f64>,
    lower: bool,
    exec: &Exec,
) -> Result<()> {
    let member_count = out.ncols();
    let mut plan = kernel.plan(members);
    if plan.parallel && !plan.divisible {
        plan.rows = plan.rows.min(BLOCK_VALUES.div_ceil(member_count.max(1)));
    }
    for_each_block(plan, member_count * plan.cost, out, exec, |rows, block, mut out| {
        check_block(kernel, members, batch, rows)?;
        block.reshape(rows.len(), member_count);
        let member_count = if lower { rows[0] + rows.len() } else { member_count };
        for columns in
            ranges(member_count, if plan.divisible { BLOCK_MEMBERS } else { member_count })
        {
            kernel.block(members, columns.clone(), batch, rows, block)?;
            copy_out(block, columns, out.view_mut());
        }
        Ok(())
    })
}

/// Copies `columns` of `block` to `out`, in the memory order of `out`.
fn copy_out(block: &Block, columns: Range<usize>, mut out: ArrayViewMut2<'_, f64>) {
    if out.stride_of(Axis(1)) == 1 {
        for (offset, row) in out.outer_iter_mut().enumerate() {
            let row = row.into_slice().expect("a row");
            row[columns.clone()].copy_from_slice(&flat(block.row(offset))[columns.clone()]);
        }
        return;
    }
    let rows: Vec<&[f64]> = (0..out.nrows()).map(|offset| flat(block.row(offset))).collect();
    for column in columns {
        out.column_mut(column).iter_mut().zip(&rows).for_each(|(to, row)| *to = row[column]);
    }
}

impl Builtin {
    /// k(a, b).
    pub fn value(
        &self,
        a: &(impl AsSample<Self> + ?Sized),
        b: &(impl AsSample<Self> + ?Sized),
    ) -> Result<f64> {
        let (a, b) = (a.batch_of_one(), b.batch_of_one());
        let members = Members::empty(b.width(), false, false);
        self.validate()?;
        self.check(&members, &b, 0..1)?;
        self.check(&members, &a, 0..1)?;
        self.evaluate_pair(a.row(0), b.row(0), 0)
    }

    /// The value for each row of `a` and each row of `b`, computed on every core.
    pub fn gram(&self, a: impl AsSamples<Self>, b: impl AsSamples<Self>) -> Result<Array2<f64>> {
        self.gram_with(a, b, &Control::new())
    }

    /// Like [`gram`](Self::gram), with a limit on threads or a progress callback.
    pub fn gram_with(
        &self,
        a: impl AsSamples<Self>,
        b: impl AsSamples<Self>,
        control: &Control,
    ) -> Result<Array2<f64>> {
        let (a, b) = (a.batch(), b.batch());
        let mut out = allocate(a.len(), b.len())?;
        self.write_gram(&a, &b, out.view_mut(), &control.start())?;
        Ok(out)
    }

    pub(crate) fn write_gram(
        &self,
        a: &Rows<'_>,
        b: &Rows<'_>,
        mut out: ArrayViewMut2<'_, f64>,
        exec: &Exec,
    ) -> Result<()> {
        // Storing a row costs as much as dozens of kernel values, so store the shorter side.
        if a.len() < b.len() / SWAP_RATIO && (a.is_sparse() || a.len() < SWAP_MAX_DENSE_ROWS) {
            return self.write_gram(b, a, out.reversed_axes(), exec);
        }
        let members = self.store_members(b, || exec.check_cancelled())?;
        let is_expensive = !members.is_indexed() && self.plan(&members).cost >= MIN_MIRROR_COST;
        let symmetric = is_expensive && a == b;
        exec.stage("kernel", a.len(), || {
            against_members(self, &members, a, out.view_mut(), symmetric, exec)
        })?;
        if symmetric {
            mirror(out);
        }
        Ok(())
    }

    fn store_members(
        &self,
        rows: &Rows<'_>,
        check_cancelled: impl Fn() -> Result<()>,
    ) -> Result<Members> {
        self.validate()?;
        let mut members = Members::with_column_capacity(rows)?;
        for block in ranges(rows.len(), 256) {
            self.check(&members, rows, block.clone())?;
            block.into_iter().try_for_each(|row| self.push(&mut members, rows, row))?;
            check_cancelled()?;
        }
        Ok(members)
    }
}
