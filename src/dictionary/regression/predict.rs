//! The predictive mean.

use ndarray::{Array2, ArrayViewMut2};

use super::model::KernelRls;
use crate::dictionary::finder::DictionaryFinder;
use crate::error::{Result, ensure};
use crate::kernel::gram::{check_block, for_each_block};
use crate::kernel::{AnyKernel, AsSample, AsSamples};
use crate::memory::allocate;
use crate::parallel::Exec;
use crate::simd::tiles::{Block, LANES, Product, flat, total};

impl<K: AnyKernel> KernelRls<K> {
    /// The prediction for one sample. Fails if the model has several targets.
    pub fn predict_one(&self, sample: &(impl AsSample<K> + ?Sized)) -> Result<f64> {
        let targets = self.targets();
        ensure!(targets == 1, InvalidInput, "the model has {targets} targets; use predict");
        let mut out = [[0.0]];
        self.write_means(&sample.batch_of_one(), &[0], &mut Block::default(), (&mut out).into())?;
        Ok(out[0][0])
    }

    /// A row of predictions for each sample, with a column for each target.
    pub fn predict(&self, samples: impl AsSamples<K>) -> Result<Array2<f64>> {
        self.predict_batch(&samples.batch(), &self.finder.control.start())
    }

    pub(crate) fn predict_batch(&self, batch: &K::Batch<'_>, exec: &Exec) -> Result<Array2<f64>> {
        let mut out = allocate(K::count(batch), self.targets())?;
        let plan = self.finder.kernel.plan(&self.finder.members);
        let cost = (self.finder.len() + LANES) * (plan.cost + self.targets());
        exec.stage("predictions", out.nrows(), || {
            for_each_block(plan, cost, out.view_mut(), exec, |rows, block, out| {
                self.write_means(batch, rows, block, out)
            })
        })?;
        Ok(out)
    }

    /// Writes the predictions for `rows`, and leaves their kernel values in `block`.
    pub(super) fn write_means(
        &self,
        batch: &K::Batch<'_>,
        rows: &[usize],
        block: &mut Block,
        mut out: ArrayViewMut2<'_, f64>,
    ) -> Result<()> {
        let DictionaryFinder { kernel, members, .. } = &self.finder;
        let member_count = self.finder.len();
        check_block(kernel, members, batch, rows)?;
        block.reshape(rows.len(), member_count);
        kernel.block(members, 0..member_count, batch, rows, block)?;
        for (target, duals) in self.duals().iter().enumerate() {
            let intercept = self.state.intercept(target);
            for (offset, value) in out.column_mut(target).iter_mut().enumerate() {
                *value = intercept
                    + total::<Product>(
                        &flat(block.row(offset))[..member_count],
                        &flat(duals)[..member_count],
                    );
            }
        }
        Ok(())
    }
}
