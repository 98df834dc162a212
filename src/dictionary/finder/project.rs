//! Read-only queries: batch projections, and the members' kernel matrix and its inverse.

use ndarray::{Array2, ArrayViewMut1, ArrayViewMut2, Axis, s};

use super::admission::DictionaryFinder;
use crate::error::Result;
use crate::kernel::evaluate::Plan;
use crate::kernel::gram::{against_members, check_block, for_each_block};
use crate::kernel::{AnyKernel, AsSamples};
use crate::linalg;
use crate::linalg::gram::mirror;
use crate::memory::allocate;
use crate::parallel::{Exec, ranges};
use crate::simd::tiles::{Block, Lanes, flat, flat_mut};

/// Rows of the inverse per triangular solve and per matrix product: the smallest blocks that reach
/// full throughput.
const SOLVE_BLOCK_ROWS: usize = 32;
const PRODUCT_BLOCK_ROWS: usize = 256;

impl<K: AnyKernel> DictionaryFinder<K> {
    /// The [`projection_error`](Self::projection_error) of each sample.
    pub fn projection_errors(&self, samples: impl AsSamples<K>) -> Result<Vec<f64>> {
        self.batch_projection_errors(&samples.batch(), &self.control.start())
    }

    /// The members' kernel matrix, recomputed on each call.
    pub fn kernel_matrix(&self) -> Result<Array2<f64>> {
        self.members_gram(&self.control.start())
    }

    /// The inverse of the kernel matrix, computed from its factors in O(m³) time.
    pub fn inverse_kernel_matrix(&self) -> Result<Array2<f64>> {
        self.members_inverse(&self.control.start())
    }

    pub(crate) fn batch_projection_errors(
        &self,
        batch: &K::Batch<'_>,
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        let mut errors = vec![0.0; K::count(batch)];
        let out = ArrayViewMut1::from(&mut errors).insert_axis(Axis(1));
        self.for_each_checked(batch, out, exec, |rows, block, out| {
            self.project(batch, rows, block, out.into_slice().expect("one column"))
        })?;
        Ok(errors)
    }

    /// Writes each sample's orthonormal coordinates in the span to `out`, which must be row-major.
    pub(crate) fn write_coordinates(
        &self,
        batch: &K::Batch<'_>,
        out: ArrayViewMut2<'_, f64>,
        exec: &Exec,
    ) -> Result<()> {
        self.for_each_checked(batch, out, exec, |rows, solutions, out| {
            self.solve(batch, rows, solutions)?;
            self.scale_rows(solutions, out);
            Ok(())
        })
    }

    pub(crate) fn members_gram(&self, exec: &Exec) -> Result<Array2<f64>> {
        let mut out = allocate(self.len(), self.len())?;
        let batch = K::as_batch(&self.members);
        against_members(&self.kernel, &self.members, &batch, out.view_mut(), false, exec)?;
        Ok(out)
    }

    pub(crate) fn members_inverse(&self, exec: &Exec) -> Result<Array2<f64>> {
        // inv(K) = Z Z', where row i of Z holds the coordinates for a unit vector of kernel values.
        let member_count = self.len();
        let plan = Plan { rows: SOLVE_BLOCK_ROWS, cost: 0, divisible: true, parallel: true };
        let mut root = allocate(member_count, member_count)?;
        for_each_block(
            plan,
            member_count * member_count / 2,
            root.view_mut(),
            exec,
            |rows, block, out| {
                block.reshape(rows.len(), member_count);
                for (index, &row) in rows.iter().enumerate() {
                    block.row_mut(index).fill(Lanes::ZERO);
                    flat_mut(block.row_mut(index))[row] = 1.0;
                }
                self.span.factor().solve(block, rows.len());
                self.scale_rows(block, out);
                Ok(())
            },
        )?;
        let mut inverse = allocate(member_count, member_count)?;
        let tasks = ranges(member_count, PRODUCT_BLOCK_ROWS)
            .zip(inverse.axis_chunks_iter_mut(Axis(0), PRODUCT_BLOCK_ROWS));
        exec.for_each(
            tasks,
            || (),
            |(), (rows, mut out)| {
                let upper = root.slice(s![..rows.end, ..]);
                let part = root.slice(s![rows.clone(), ..]);
                out.slice_mut(s![.., ..rows.end]).assign(&linalg::product(part, upper.t()));
                Ok(())
            },
        )?;
        mirror(inverse.view_mut());
        Ok(inverse)
    }

    fn scale_rows(&self, solutions: &Block, mut out: ArrayViewMut2<'_, f64>) {
        for (index, out) in out.outer_iter_mut().enumerate() {
            self.span
                .write_coordinates(flat(solutions.row(index)), out.into_slice().expect("a row"));
        }
    }

    /// Validates `batch` a block at a time, and calls `work` with each block's rows of `out`.
    pub(crate) fn for_each_checked(
        &self,
        batch: &K::Batch<'_>,
        out: ArrayViewMut2<'_, f64>,
        exec: &Exec,
        work: impl Fn(&[usize], &mut Block, ArrayViewMut2<'_, f64>) -> Result<()> + Sync,
    ) -> Result<()> {
        let plan = self.kernel.plan(&self.members);
        exec.stage("projections", out.nrows(), || {
            for_each_block(plan, self.projection_cost(), out, exec, |rows, block, out| {
                check_block(&self.kernel, &self.members, batch, rows)?;
                work(rows, block, out)
            })
        })
    }
}
