//! Batch fit of a regression.

use std::mem;

use ndarray::{AsArray, Ix2};

use super::batch::AlphaSearch;
use super::model::KernelRls;
use super::moments::{Moments, TargetScalers};
use super::selection::{Selection, SelectionOptions};
use super::settings::{Labels, Settings};
use super::state::State;
use super::training::TrainingRows;
use crate::dictionary::finder::SequentialScratch;
use crate::dictionary::kernel_scale::{KernelScale, UNKNOWN_TOLERANCE};
use crate::error::{Result, ensure};
use crate::kernel::fit::FitOptions;
use crate::kernel::{AnyKernel, AsSamples};
use crate::memory;
use crate::parallel::Exec;

/// With an automatic size: the maximum member count of a stream, and of a batch fit.
pub(in crate::dictionary) const DEFAULT_MAX_SIZE: usize = 300;
const MAX_AUTOMATIC_SIZE: usize = 1000;

/// Bounds on the automatic alpha, relative to the kernel scale. At the lower one the marginal
/// likelihood keeps 8 digits, and the upper one suits a batch that holds no signal.
const MIN_ALPHA: f64 = 1e-8;
const MAX_ALPHA_OF_BATCH: f64 = 1e8;

/// With a fitted kernel, the automatic tolerance is at most this fraction of its alpha, so that the
/// members resolve a target that has almost no noise.
const MAX_TOLERANCE_PER_ALPHA: f64 = 0.1;

/// Bytes per sample in a batch fit: two row indices, a projection error and a hash.
const BYTES_PER_SAMPLE: f64 = 64.0;

/// Sequential updates between two progress reports.
const PROGRESS_ROWS: usize = 512;

/// The limits of a batch fit, and the estimates from the fit of its kernel.
struct BatchPlan {
    max_members: usize,
    /// Relative to the kernel scale.
    max_alpha: f64,
    /// An estimate of alpha for a mean weight of 1.
    relative_alpha: Option<f64>,
    /// The effective number of fitted kernel parameters.
    parameter_count: f64,
}

impl<K: AnyKernel> KernelRls<K> {
    /// Fits the model to a batch, discarding its previous state. `targets` has a row for each
    /// sample. With forgetting, the samples are processed in order, as a stream.
    ///
    /// An error or a cancellation changes nothing.
    pub fn fit<'a>(
        &mut self,
        samples: impl AsSamples<K>,
        targets: impl AsArray<'a, f64, Ix2>,
    ) -> Result<()> {
        let labels = Labels::new(targets.into(), None);
        self.fit_batch(&samples.batch(), labels, &self.finder.control.start())
    }

    /// Like [`fit`](Self::fit). A sample's noise variance is alpha / weight.
    pub fn fit_weighted<'a>(
        &mut self,
        samples: impl AsSamples<K>,
        targets: impl AsArray<'a, f64, Ix2>,
        weights: &[f64],
    ) -> Result<()> {
        let labels = Labels::new(targets.into(), Some(weights));
        self.fit_batch(&samples.batch(), labels, &self.finder.control.start())
    }

    pub(crate) fn fit_batch(
        &mut self,
        batch: &K::Batch<'_>,
        labels: Labels<'_>,
        exec: &Exec,
    ) -> Result<()> {
        let row_count = K::count(batch);
        labels.check(row_count, 0)?;
        ensure!(row_count > 0, InvalidInput, "a fit needs at least one sample");
        memory::check_memory(
            BYTES_PER_SAMPLE * row_count as f64,
            || format!("fitting {row_count} samples"),
            "use partial_fit",
        )?;
        let rows: Vec<usize> = labels.rows().collect();
        ensure!(!rows.is_empty(), InvalidInput, "the sample weights are all zero");
        let previous_max_size = self.finder.max_size;
        if self.automatic.size {
            self.finder.max_size = DEFAULT_MAX_SIZE;
        }
        let result = if self.settings.forgets() {
            self.refit_atomically(None, |model| {
                model.reservoir = model.new_reservoir();
                model.partial_fit_batch(batch, labels, exec)
            })
        } else {
            let training = TrainingRows::new(batch, labels, &rows);
            self.automatic.default_kernel_for(batch, labels.weights).and_then(|kernel| {
                self.refit_atomically(kernel, |model| model.fit_without_forgetting(&training, exec))
            })
        };
        result.inspect_err(|_| self.finder.max_size = previous_max_size)?;
        self.finder.description.clear();
        Ok(())
    }

    /// Fits the kernel, the members and the posterior of an empty model.
    fn fit_without_forgetting(
        &mut self,
        training: &TrainingRows<'_, '_, K>,
        exec: &Exec,
    ) -> Result<()> {
        self.finder.check_batch(training.batch, exec)?;
        let max_members =
            if self.automatic.size { MAX_AUTOMATIC_SIZE } else { self.finder.max_size };
        let mut plan = BatchPlan { max_members, ..self.plan_batch() };
        let fit_kernel = || training.fit_kernel(&FitOptions::default(), exec);
        let fitted =
            if self.automatic.kernel { exec.stage("kernel", 1, fit_kernel)? } else { None };
        let mut rows = match fitted {
            Some((fitted, rows)) => {
                self.finder.kernel = fitted.kernel;
                plan.relative_alpha = Some(fitted.alpha);
                plan.parameter_count = fitted.parameter_count;
                rows
            }
            None if self.settings.alpha.is_none() => {
                training.find_inliers(&self.finder.kernel, exec)?
            }
            // With nothing to estimate, the model is exactly the one that the caller specified.
            None => training.rows.to_vec(),
        };
        self.fit_members_and_posterior(&training.with_rows(&rows), plan, exec)?;
        // A stream continues from the rows in their original order.
        rows.sort_unstable();
        self.start_stream(&training.with_rows(&rows))
    }

    /// Fits the members and the posterior of an empty model, with its current kernel and size. An
    /// automatic alpha is at most `max_alpha` times the kernel scale.
    pub(super) fn fit_posterior(
        &mut self,
        training: &TrainingRows<'_, '_, K>,
        max_alpha: f64,
        exec: &Exec,
    ) -> Result<()> {
        self.fit_members_and_posterior(training, BatchPlan { max_alpha, ..self.plan_batch() }, exec)
    }

    fn plan_batch(&self) -> BatchPlan {
        let max_members = self.finder.max_size;
        BatchPlan {
            max_members,
            max_alpha: MAX_ALPHA_OF_BATCH,
            relative_alpha: None,
            parameter_count: 0.0,
        }
    }

    fn fit_members_and_posterior(
        &mut self,
        training: &TrainingRows<'_, '_, K>,
        plan: BatchPlan,
        exec: &Exec,
    ) -> Result<()> {
        let TrainingRows { batch, labels, rows } = *training;
        let Settings { alpha, fit_intercept, .. } = self.settings;
        let scale =
            KernelScale::estimate(&self.finder.kernel, batch, rows.len(), |index| rows[index])?;
        self.state.kernel_scale = scale;
        if self.automatic.tolerance {
            let noise_bound =
                plan.relative_alpha.map_or(f64::INFINITY, |alpha| MAX_TOLERANCE_PER_ALPHA * alpha);
            self.finder.tolerance = scale.tolerance().min(noise_bound);
        }
        let scalers = TargetScalers::fit(labels, rows, fit_intercept);
        let mean_weight = scalers.total_weight / rows.len() as f64;
        let options = SelectionOptions {
            min_members: self.finder.max_size,
            max_members: plan.max_members,
            alpha: alpha.or(plan.relative_alpha.map(|alpha| alpha * mean_weight)),
            is_tolerance_automatic: self.automatic.tolerance,
        };
        let Selection { members, mut sums, remaining_rows, rejected_fraction } =
            self.finder.select_for_targets(training, &scalers, &options, exec)?;
        self.finder.max_size = self.finder.max_size.max(self.finder.len());
        if self.settings == Settings::ENGEL {
            return self.fit_least_squares(training, members, exec);
        }
        let remaining = training.with_rows(&remaining_rows);
        exec.stage("samples", remaining_rows.len(), || {
            sums.add_rows(&self.finder, &remaining, &scalers, alpha.is_none(), exec)
        })?;
        let moments = Moments::new(sums, scalers, labels, fit_intercept)?;
        // Members that were admitted under a lowered tolerance need a lower penalty too.
        let lowering =
            if self.automatic.tolerance { self.finder.tolerance / scale.tolerance() } else { 1.0 };
        let min = MIN_ALPHA * lowering;
        let BatchPlan { max_alpha: max, parameter_count, .. } = plan;
        let search = AlphaSearch { min, max, parameter_count, rejected_fraction };
        self.state.fit_batch_posterior(moments, rows.len(), self.settings, search, exec)
    }

    fn fit_least_squares(
        &mut self,
        training: &TrainingRows<'_, '_, K>,
        selected: Vec<usize>,
        exec: &Exec,
    ) -> Result<()> {
        let TrainingRows { batch, labels, rows } = *training;
        // With its members first, Engel's recursion is the least-squares fit on all of them.
        self.finder.reset(None);
        let mut sorted = selected.clone();
        sorted.sort_unstable();
        let others = rows.iter().copied().filter(|row| sorted.binary_search(row).is_err());
        let order: Vec<usize> = selected.into_iter().chain(others).collect();
        let mut scratch = SequentialScratch::default();
        exec.stage("samples", order.len(), || {
            for rows in order.chunks(PROGRESS_ROWS) {
                self.update_sequentially(
                    &TrainingRows::new(batch, labels, rows),
                    &mut scratch,
                    exec,
                )?;
                exec.advance(rows.len())?;
            }
            Ok(())
        })
    }

    /// Resets the model, with `kernel` if given, and runs `fit` on it. An error restores the model.
    pub(super) fn refit_atomically(
        &mut self,
        kernel: Option<K>,
        fit: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.refit_if(kernel, |model| fit(model).map(|()| true))
    }

    /// Like `refit_atomically`, but also restores the model if `fit` returns false.
    pub(super) fn refit_if(
        &mut self,
        kernel: Option<K>,
        fit: impl FnOnce(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        let finder = self.finder.reset(kernel);
        let state = mem::replace(&mut self.state, State::new(self.settings));
        let reservoir = self.reservoir.take();
        if self.automatic.tolerance {
            self.finder.tolerance = UNKNOWN_TOLERANCE;
        }
        let result = fit(self);
        self.duals.take();
        if !matches!(result, Ok(true)) {
            self.finder.rollback(finder);
            self.state = state;
            self.reservoir = reservoir;
        }
        result.map(drop)
    }
}
