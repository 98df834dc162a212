//! Refits a stream's automatic kernel and alpha to its retained rows.
//!
//! A refit builds a challenger from those rows alone. After the warm-up, it replaces the model only
//! if it predicts the latest rows better, so a long stationary stream keeps all that it has
//! learned.

use ndarray::{ArrayView2, Axis};

use super::model::KernelRls;
use super::reservoir::{RECENT_ROWS, Reservoir, SAMPLED_ROWS};
use super::schedule::{CHECK_INTERVAL, WARM_UP_ROWS};
use super::settings::Settings;
use super::state::State;
use super::training::TrainingRows;
use crate::dictionary::finder::SequentialScratch;
use crate::dictionary::sampling::{draw_keys, find_max_key, select_samples};
use crate::error::Result;
use crate::kernel::AnyKernel;
use crate::kernel::fit::FitOptions;
use crate::parallel::{Control, Exec};

/// Upper bounds on the automatic alpha, relative to the kernel scale. A stream must remain able to
/// learn a signal that appears later, and one with forgetting to learn it quickly.
const MAX_ALPHA_OF_STREAM: f64 = 100.0;
const MAX_ALPHA_OF_TRACKER: f64 = 10.0;

/// The minimum sample count for reliable automatic hyperparameters. A stream with forgetting
/// estimates alpha from at least that count, and a smaller batch fit is the start of a stream.
const MIN_SAMPLES_FOR_HYPERPARAMETERS: usize = 100;

/// A stream with forgetting fits its kernel to at least this number of recent rows.
const MIN_KERNEL_FIT_ROWS: u64 = 256;

/// The cost of a kernel fit, in the multiply-adds of `DictionaryFinder::projection_cost`.
const KERNEL_FIT_COST: f64 = 1.5e8;

/// An update costs about `UPDATE_COST` projections.
const UPDATE_COST: f64 = 4.0;

/// Up to this length, the kernel is refitted at each doubling whatever that costs.
const MAX_UNBUDGETED_ROWS: u64 = 2048;

/// A challenger replays the rows of the last `REPLAYED_WINDOWS` effective windows of forgetting,
/// which hold 95% of the weight.
const REPLAYED_WINDOWS: u64 = 3;

/// After a batch fit, there is no refit until the errors on `MIN_VALIDATION_ROWS` rows are known.
const MIN_VALIDATION_ROWS: usize = 64;

/// Without forgetting, one of every `HELD_OUT_STRIDE` older rows is validated on too, so that a
/// challenger cannot win by fitting only the recent region.
const HELD_OUT_STRIDE: usize = 4;

/// The ratio of its errors to the model's below which a challenger wins, once rows have been
/// dropped. For equally good models, the ratio's standard error is about 0.01.
const MAX_ERROR_RATIO: f64 = 0.95;

impl<K: AnyKernel> KernelRls<K> {
    /// Prepares a model that was just fitted to `training` in a batch to continue as a stream.
    pub(super) fn start_stream(&mut self, training: &TrainingRows<'_, '_, K>) -> Result<()> {
        let TrainingRows { batch, labels, rows } = *training;
        let keys: Vec<u64> = draw_keys(0, 0).take(rows.len()).collect();
        let max_key = find_max_key(keys.clone(), SAMPLED_ROWS);
        let is_warming_up = rows.len() < MIN_SAMPLES_FOR_HYPERPARAMETERS;
        let mut reservoir = self.new_reservoir().filter(|_| is_warming_up || self.automatic.kernel);
        for (index, (&row, _)) in
            (0..).zip(rows.iter().zip(keys)).filter(|item| item.1.1 <= max_key)
        {
            let targets = labels.targets.row(row);
            self.state.outliers.add(targets);
            if let Some(reservoir) = &mut reservoir {
                let weight = labels.weight(row);
                reservoir.push(&self.finder.kernel, (batch, row), targets, weight, index)?;
            }
        }
        if let Some(Reservoir { schedule, .. }) = &mut reservoir {
            schedule.checked_at = self.state.sample_count;
            schedule.is_warming_up = is_warming_up;
            schedule.reference_errors = self.state.estimate_errors();
        }
        self.reservoir = reservoir;
        Ok(())
    }

    /// Checks the model if the stream has reached a check, and refits it if that is due.
    pub(super) fn check_if_due(&mut self, thread_count: usize) -> Result<()> {
        let sample_count = self.state.sample_count;
        let is_due = |reservoir: &mut Reservoir<_>| {
            reservoir.schedule.is_check_due(sample_count) && reservoir.len() > 0
        };
        let Some(mut reservoir) = self.reservoir.take_if(is_due) else { return Ok(()) };
        // No progress callback: a refit is brief, and its stages would corrupt the caller's count.
        let exec = Control::new().threads(thread_count).start();
        let schedule = reservoir.schedule.clone();
        let result = self.check_model(&mut reservoir, &exec);
        match result {
            Ok(()) => reservoir.schedule.checked_at = sample_count,
            Err(_) => reservoir.schedule = schedule,
        }
        self.reservoir = Some(reservoir);
        result
    }

    fn check_model(&mut self, reservoir: &mut Reservoir<K::Members>, exec: &Exec) -> Result<()> {
        let sample_count = self.state.sample_count;
        let target_count = self.targets();
        let refit_cost = self.estimate_refit_cost();
        let mut is_stale = false;
        if sample_count > CHECK_INTERVAL {
            reservoir.schedule.add_credit(sample_count, refit_cost);
            let latest = take_last(&reservoir.errors, CHECK_INTERVAL as usize * target_count);
            is_stale = reservoir.schedule.check_errors(&average_rows(latest, target_count));
        }
        if sample_count.is_multiple_of(RECENT_ROWS) {
            reservoir.prune(&self.finder.kernel, sample_count)?;
            is_stale = is_stale || self.have_columns_changed(reservoir)?;
        }
        let has_evidence = reservoir.errors.len() >= MIN_VALIDATION_ROWS * target_count;
        if !(has_evidence || reservoir.schedule.is_warming_up) {
            return Ok(());
        }
        let is_affordable =
            sample_count <= MAX_UNBUDGETED_ROWS || sample_count as f64 >= UPDATE_COST * refit_cost;
        let is_scheduled = sample_count.is_power_of_two()
            && (reservoir.schedule.is_warming_up || (self.automatic.kernel && is_affordable));
        if !is_scheduled {
            if !is_stale || reservoir.schedule.credit < 1.0 {
                return Ok(());
            }
            reservoir.schedule.credit -= 1.0;
        }
        reservoir.prune(&self.finder.kernel, sample_count)?;
        self.refit(reservoir, exec)?;
        reservoir.schedule.is_warming_up &= sample_count < WARM_UP_ROWS;
        Ok(())
    }

    /// The cost of a refit, in updates.
    fn estimate_refit_cost(&self) -> f64 {
        let kernel_fit_cost = if self.automatic.kernel { KERNEL_FIT_COST } else { 0.0 };
        let replayed_rows = RECENT_ROWS as f64 + SAMPLED_ROWS as f64;
        1.5 * replayed_rows + kernel_fit_cost / (UPDATE_COST * self.finder.projection_cost() as f64)
    }

    /// Whether a column varies much more in all the retained rows than in the older ones.
    fn have_columns_changed(&self, reservoir: &Reservoir<K::Members>) -> Result<bool> {
        let old_count = reservoir.find_first_within(RECENT_ROWS, self.state.sample_count);
        if !self.automatic.kernel || old_count < MIN_SAMPLES_FOR_HYPERPARAMETERS {
            return Ok(false);
        }
        let old_samples = select_samples(&self.finder.kernel, &reservoir.samples, 0..old_count)?;
        match K::default_for(&K::as_batch(&old_samples), None)? {
            Some(old_kernel) => old_kernel.needs_refit(&K::as_batch(&reservoir.samples)),
            None => Ok(false),
        }
    }

    fn refit(&mut self, reservoir: &mut Reservoir<K::Members>, exec: &Exec) -> Result<()> {
        let sample_count = self.state.sample_count;
        let target_count = self.targets();
        let batch = &K::as_batch(&reservoir.samples);
        let labels = reservoir.labels();
        let rows: Vec<usize> = labels.rows().collect();
        let window = (1.0 / (1.0 - self.settings.forgetting)) as u64;
        let select_within = |age: u64| {
            let start = reservoir.find_first_within(age, sample_count).min(rows.len() - 1);
            TrainingRows::new(batch, labels, &rows[start..])
        };
        let kernel_rows = select_within(window.max(MIN_KERNEL_FIT_ROWS));
        let kernel = self.fit_stream_kernel(&kernel_rows, exec)?;
        let inliers = select_within(u64::MAX)
            .find_inliers(kernel.as_ref().unwrap_or(&self.finder.kernel), exec)?;
        let select_inliers = |age: u64| {
            let first_row = select_within(age).rows[0];
            let start = inliers.partition_point(|&row| row < first_row).min(inliers.len() - 1);
            TrainingRows::new(batch, labels, &inliers[start..])
        };
        let alpha_rows = select_inliers(window.max(MIN_SAMPLES_FOR_HYPERPARAMETERS as u64));
        let replayed = select_inliers(window.saturating_mul(REPLAYED_WINDOWS).max(RECENT_ROWS));

        if reservoir.schedule.is_warming_up {
            self.refit_atomically(kernel, |model| match model.settings.forgets() {
                false => model.fit_batch_from(&replayed, exec),
                true => model.fit_and_replay(&alpha_rows, &replayed, exec).map(drop),
            })?;
            self.state.sample_count = sample_count;
            reservoir.schedule.reference_errors = self.state.estimate_errors();
            return Ok(());
        }

        // The challenger replays the training rows, then the held-out ones, then the latest.
        let latest_count = (reservoir.errors.len() / target_count).min(rows.len() / 2);
        let latest = &rows[rows.len() - latest_count..];
        let earlier = replayed.rows.iter().take_while(|&&row| row < rows.len() - latest_count);
        let has_all_rows = rows.len() as u64 >= sample_count;
        let old_count = reservoir.find_first_within(latest_count as u64, sample_count);
        let validates_old_rows = !has_all_rows && self.state.forgetting == 1.0;
        let old_count = old_count.min(SAMPLED_ROWS) * usize::from(validates_old_rows);
        let (held_out, training): (Vec<usize>, Vec<usize>) =
            earlier.partition(|&&row| row < old_count && row % HELD_OUT_STRIDE == 0);
        let predictions = self.predict_batch(batch, exec)?;
        let mut model_errors = Vec::new();
        for &row in &held_out {
            let errors = &labels.targets.row(row) - &predictions.row(row);
            model_errors.extend(self.state.outliers.clip(errors.iter(), labels.weight(row)));
        }
        model_errors.extend(take_last(&reservoir.errors, latest_count * target_count));
        let order = [&training, &held_out, latest].concat();
        let max_ratio = if has_all_rows { 1.0 } else { MAX_ERROR_RATIO };

        let mut winning_errors = None;
        self.refit_if(kernel, |model| {
            let replayed = TrainingRows::new(batch, labels, &order);
            let errors = model.fit_and_replay(&alpha_rows, &replayed, exec)?;
            let errors = take_last(&errors, model_errors.len());
            let is_better = compute_error_ratio(errors, &model_errors, target_count) < max_ratio;
            winning_errors =
                is_better.then(|| take_last(errors, latest_count * target_count).to_vec());
            Ok(is_better)
        })?;
        self.state.sample_count = sample_count;
        if let Some(errors) = winning_errors {
            reservoir.errors = errors;
        }
        reservoir.schedule.record_refit(&average_rows(&reservoir.errors, target_count));
        Ok(())
    }

    /// The automatic kernel for `training`, or `None` if the kernel was specified.
    fn fit_stream_kernel(
        &self,
        training: &TrainingRows<'_, '_, K>,
        exec: &Exec,
    ) -> Result<Option<K>> {
        if !self.automatic.kernel {
            return Ok(None);
        }
        let options =
            FitOptions { max_rows: 512, max_iterations: 9, use_ranks: false, start: None };
        Ok(training.fit_kernel(&options, exec)?.map(|(fitted, _)| fitted.kernel))
    }

    /// Fits an empty model to `training` in a batch.
    fn fit_batch_from(&mut self, training: &TrainingRows<'_, '_, K>, exec: &Exec) -> Result<()> {
        if self.settings == Settings::ENGEL {
            return self.update_sequentially(training, &mut SequentialScratch::default(), exec);
        }
        self.fit_posterior(training, MAX_ALPHA_OF_STREAM, exec)?;
        training
            .rows
            .iter()
            .for_each(|&row| self.state.outliers.add(training.labels.targets.row(row)));
        Ok(())
    }

    /// Estimates alpha from `alpha_rows`, and then updates an empty model with each of `replayed`.
    /// Returns the `State::errors` of those updates, row-major.
    fn fit_and_replay(
        &mut self,
        alpha_rows: &TrainingRows<'_, '_, K>,
        replayed: &TrainingRows<'_, '_, K>,
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        if self.settings.alpha.is_none() {
            let max_alpha =
                if self.settings.forgets() { MAX_ALPHA_OF_TRACKER } else { MAX_ALPHA_OF_STREAM };
            self.fit_posterior(alpha_rows, max_alpha, exec)?;
            self.finder.reset(None);
            let alpha = self.state.alpha;
            self.state = State::new(self.settings);
            self.state.alpha = alpha;
        }
        let mut errors = Vec::new();
        self.update_and_record(
            replayed,
            &mut SequentialScratch::default(),
            exec,
            Some(&mut errors),
        )?;
        Ok(errors)
    }
}

/// The last `count` of `values`, or all if there are fewer.
fn take_last(values: &[f64], count: usize) -> &[f64] {
    &values[values.len().saturating_sub(count)..]
}

/// The column means of the row-major `values`, or nothing if there are no rows.
fn average_rows(values: &[f64], column_count: usize) -> Vec<f64> {
    let shape = (values.len() / column_count, column_count);
    let matrix = ArrayView2::from_shape(shape, values).expect("complete rows");
    matrix.mean_axis(Axis(0)).map_or_default(|means| means.to_vec())
}

/// The mean over the targets of the ratio of mean `errors` to mean `baseline_errors`; NaN if there
/// are no rows.
fn compute_error_ratio(errors: &[f64], baseline_errors: &[f64], target_count: usize) -> f64 {
    let means = average_rows(errors, target_count);
    let baselines = average_rows(baseline_errors, target_count);
    let ratio =
        |(mean, baseline): (&f64, &f64)| if mean == baseline { 1.0 } else { mean / baseline };
    means.iter().zip(&baselines).map(ratio).sum::<f64>() / means.len() as f64
}
