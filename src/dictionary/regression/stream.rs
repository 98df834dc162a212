//! Online updates of a regression.

use ndarray::{AsArray, Ix2, aview1, aview2};

use super::model::KernelRls;
use super::reservoir::Reservoir;
use super::schedule::find_next_check;
use super::settings::{Labels, Settings};
use super::state::{Learner, Observation, State};
use super::training::TrainingRows;
use crate::dictionary::finder::{Admission, DictionaryFinder, SequentialScratch};
use crate::error::{Error, Result, ensure};
use crate::kernel::{AnyKernel, AsSample, AsSamples};
use crate::parallel::{Control, Exec};
use crate::simd::tiles::Block;

impl<K: AnyKernel> KernelRls<K> {
    /// Updates the model with each sample in order. `targets` has a row for each sample.
    ///
    /// An invalid sample or target changes nothing. After a cancellation or an error from the
    /// kernel, the model has learned a prefix of the samples.
    pub fn partial_fit<'a>(
        &mut self,
        samples: impl AsSamples<K>,
        targets: impl AsArray<'a, f64, Ix2>,
    ) -> Result<()> {
        let labels = Labels::new(targets.into(), None);
        self.partial_fit_batch(&samples.batch(), labels, &self.finder.control.start())
    }

    /// Like [`partial_fit`](Self::partial_fit). A sample's noise variance is alpha / weight,
    /// and one of weight 0 is skipped.
    pub fn partial_fit_weighted<'a>(
        &mut self,
        samples: impl AsSamples<K>,
        targets: impl AsArray<'a, f64, Ix2>,
        weights: &[f64],
    ) -> Result<()> {
        let labels = Labels::new(targets.into(), Some(weights));
        self.partial_fit_batch(&samples.batch(), labels, &self.finder.control.start())
    }

    /// Updates the model with one sample that has one target.
    pub fn update(&mut self, sample: &(impl AsSample<K> + ?Sized), target: f64) -> Result<()> {
        let batch = sample.batch_of_one();
        let targets = [[target]];
        let labels = Labels::new(aview2(&targets), None);
        if self.finder.is_empty() {
            return self.partial_fit_batch(&batch, labels, &Control::new().threads(1).start());
        }
        labels.check(1, self.state.noise.len())?;
        self.finder.kernel.check(&self.finder.members, &batch, 0..1)?;
        self.check_if_due(1)?;
        let mut block = Block::default();
        let projection = self.finder.project_one(&batch, 0, &mut block)?;
        let targets = aview1(&targets[0]);
        let observation = Observation { batch: &batch, row: 0, projection, targets, weight: 1.0 };
        let (finder, mut stream) = self.as_stream();
        stream.learn(finder, &observation)?;
        self.check_if_due(1)
    }

    /// The forgetting factor in use, which varies if it is automatic.
    pub fn forgetting(&self) -> f64 {
        self.state.forgetting
    }

    /// Changes the forgetting factor for later samples. `None` makes it automatic.
    ///
    /// Fails if it is not in (0, 1], or if the model has learned by Engel's recursion, which has no
    /// prior to return to.
    pub fn set_forgetting(&mut self, forgetting: Option<f64>) -> Result<()> {
        let settings = Settings {
            forgetting: forgetting.unwrap_or(1.0),
            is_forgetting_automatic: forgetting.is_none(),
            ..self.settings
        };
        settings.validate()?;
        if settings == self.settings {
            return Ok(());
        }
        if self.state.sample_count == 0 {
            self.state = State::new(settings);
        } else {
            ensure!(
                matches!(self.state.learner, Learner::Gaussian(_)),
                InvalidParameter,
                "forgetting cannot be changed in a model fitted with alpha=0, no intercept and \
                 forgetting=1; call fit to start a new model"
            );
        }
        self.settings = settings;
        self.state.forgetting = settings.forgetting;
        self.state.loss = 0.0;
        self.state.alternatives.clear();
        Ok(())
    }

    pub(crate) fn partial_fit_batch(
        &mut self,
        batch: &K::Batch<'_>,
        labels: Labels<'_>,
        exec: &Exec,
    ) -> Result<()> {
        let row_count = K::count(batch);
        labels.check(row_count, self.state.noise.len())?;
        self.check_stream(batch, exec)?;
        let snapshot = self.finder.snapshot_if_fallible(row_count);
        let snapshot = snapshot.map(|finder| (finder, self.state.clone(), self.reservoir.clone()));
        let result =
            exec.stage("samples", row_count, || self.partial_fit_checked(batch, labels, exec));
        if let (Err(Error::InvalidInput(_)), Some((finder, state, reservoir))) = (&result, snapshot)
        {
            self.finder.rollback(finder);
            self.state = state;
            self.reservoir = reservoir;
        }
        result
    }

    fn check_stream(&mut self, batch: &K::Batch<'_>, exec: &Exec) -> Result<()> {
        if self.state.sample_count == 0
            && let Some(kernel) = self.automatic.default_kernel_for(batch, None)?
        {
            // This kernel serves only to check the samples and to learn the first.
            let snapshot = self.finder.reset(Some(kernel));
            return self
                .finder
                .check_batch(batch, exec)
                .inspect_err(|_| self.finder.rollback(snapshot));
        }
        if let Some(reservoir) = self.reservoir.as_ref().filter(|_| K::count(batch) > 0) {
            self.finder.kernel.check(&reservoir.samples, batch, 0..0)?;
        }
        self.finder.check_batch(batch, exec)
    }

    fn partial_fit_checked(
        &mut self,
        batch: &K::Batch<'_>,
        labels: Labels<'_>,
        exec: &Exec,
    ) -> Result<()> {
        let mut scratch = SequentialScratch::default();
        let mut remaining = labels.rows();
        let mut rows = Vec::new();
        loop {
            self.check_if_due(exec.threads())?;
            let mut size = self.finder.kernel.plan(&self.finder.members).rows as u64;
            if self.reservoir.is_some() {
                let sample_count = self.state.sample_count;
                size = size.min(find_next_check(sample_count) - sample_count).max(1);
            }
            rows.clear();
            rows.extend(remaining.by_ref().take(size as usize));
            if rows.is_empty() {
                return Ok(());
            }
            let training = TrainingRows::new(batch, labels, &rows);
            self.update_sequentially(&training, &mut scratch, exec)?;
            exec.advance(rows.len())?;
        }
    }

    pub(super) fn update_sequentially(
        &mut self,
        training: &TrainingRows<'_, '_, K>,
        scratch: &mut SequentialScratch,
        exec: &Exec,
    ) -> Result<()> {
        self.update_and_record(training, scratch, exec, None)
    }

    /// Updates the model with each of `training`, and appends each `State::errors` to `errors`.
    pub(super) fn update_and_record(
        &mut self,
        training: &TrainingRows<'_, '_, K>,
        scratch: &mut SequentialScratch,
        exec: &Exec,
        mut errors: Option<&mut Vec<f64>>,
    ) -> Result<()> {
        let TrainingRows { batch, labels, rows } = *training;
        let (finder, mut stream) = self.as_stream();
        finder.visit_sequentially(batch, rows, scratch, exec, |finder, row, projection| {
            let targets = labels.targets.row(row);
            let observation =
                Observation { batch, row, projection, targets, weight: labels.weight(row) };
            let admission = stream.learn(finder, &observation)?;
            if let Some(errors) = &mut errors {
                errors.extend(&stream.state.errors);
            }
            Ok(Some(admission))
        })
    }

    fn as_stream(&mut self) -> (&mut DictionaryFinder<K>, Stream<'_, K>) {
        self.duals.take();
        let stream = Stream {
            state: &mut self.state,
            reservoir: self.reservoir.as_mut(),
            settings: self.settings,
            sets_tolerance: self.automatic.tolerance,
            is_robust: self.automatic.kernel || self.settings.alpha.is_none(),
        };
        (&mut self.finder, stream)
    }
}

/// The parts of a model that an update modifies, besides the finder.
struct Stream<'a, K: AnyKernel> {
    state: &'a mut State,
    reservoir: Option<&'a mut Reservoir<K::Members>>,
    settings: Settings,
    sets_tolerance: bool,
    /// False with a specified kernel and alpha, for which the model is the exact Gaussian process.
    is_robust: bool,
}

impl<K: AnyKernel> Stream<'_, K> {
    fn learn(
        &mut self,
        finder: &mut DictionaryFinder<K>,
        observation: &Observation<'_, '_, K>,
    ) -> Result<Admission> {
        let kernel_scale = &mut self.state.kernel_scale;
        if !kernel_scale.is_final() {
            kernel_scale.add(observation.projection.self_value);
            if self.sets_tolerance {
                finder.tolerance = kernel_scale.tolerance();
            }
        }
        let admission = self.state.learn(finder, self.settings, observation, self.is_robust)?;
        if let Some(reservoir) = &mut self.reservoir {
            let Observation { batch, row, targets, weight, .. } = *observation;
            let index = self.state.sample_count - 1;
            reservoir.push(&finder.kernel, (batch, row), targets, weight, index)?;
            reservoir.errors.extend(&self.state.errors);
        }
        Ok(admission)
    }
}
