//! The detector, and the uniform sample of its training rows that it is fitted to.

use std::fmt;
use std::ops::Range;

use super::constant_columns::include_constant_columns;
use super::scorer::Scorer;
use super::threshold::find_threshold;
use crate::dictionary::fill::Strategy;
use crate::dictionary::finder::DictionaryFinder;
use crate::dictionary::kernel_scale::Automatic;
use crate::dictionary::sampling::{draw_keys, find_max_key, select_samples};
use crate::error::{Result, ensure};
use crate::kernel::{AnyKernel, AsSamples, Builtin};
use crate::parallel::{Control, Exec};

/// The number of rows that a fit uses, or twice `max_size` if that is more. The flagged fraction
/// then has a standard error of 0.003 at the default `contamination`.
const SAMPLE_SIZE: usize = 4096;

/// `fit` scores more rows if that is needed to have `MIN_FLAGGED_ROWS` below the threshold.
const MIN_FLAGGED_ROWS: f64 = 200.0;

/// A stream is refitted at each length that has at most `REFIT_BITS` significant bits, so the model
/// omits at most the last ninth of the stream.
const REFIT_BITS: u32 = 4;

/// Member selection stops after `MAX_REJECTIONS` rows within the tolerance. Under 1% of the rows
/// would then still be admitted, and their projection errors are far below any threshold.
const MAX_REJECTIONS: usize = 256;

/// The fraction of `contamination` that new values in constant columns may add to the flagged rate.
const CONSTANT_COLUMN_BUDGET: f64 = 0.2;

/// Scores how well training samples cover a new sample, and flags those that they do not.
///
/// A sample's novelty is the posterior variance of a Gaussian process at it: its projection error
/// onto a dictionary of random training samples, plus its ridge leverage, which is large where
/// training samples are rare. A few outliers in the training data therefore remain outliers.
///
/// ```
/// use isospan::dictionary::KernelNoveltyDetector;
/// use isospan::ndarray::{Array2, array};
///
/// let circle = Array2::from_shape_fn((1000, 2), |(i, j)| (i as f64 + 1.57 * j as f64).sin());
/// let mut detector = KernelNoveltyDetector::builder().contamination(0.01).build()?;
/// detector.fit(&circle)?;
/// assert_eq!(detector.find_outliers(array![[0.0, 0.0], [3.0, 0.0]])?, [true, true]);
/// # Ok::<(), isospan::Error>(())
/// ```
#[derive(Clone)]
pub struct KernelNoveltyDetector<K: AnyKernel = Builtin> {
    pub(crate) finder: DictionaryFinder<K>,
    pub(crate) automatic: Automatic,
    pub(crate) settings: NoveltySettings,
    pub(crate) scorer: Scorer,
    pub(crate) offset: f64,
    pub(crate) training: TrainingSample<K::Members>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct NoveltySettings {
    pub contamination: f64,
    pub seed: u64,
}

/// The samples of a stream whose keys are at most `max_key`, in stream order.
#[derive(Clone)]
pub(crate) struct TrainingSample<M> {
    pub samples: M,
    pub keys: Vec<u64>,
    pub max_key: u64,
    /// The length of the stream.
    pub sample_count: u64,
}

impl<M: Default> Default for TrainingSample<M> {
    fn default() -> Self {
        Self { samples: M::default(), keys: Vec::new(), max_key: u64::MAX, sample_count: 0 }
    }
}

impl<M: Default> TrainingSample<M> {
    /// Appends `rows` of `batch` to the stream, and stores those that are sampled.
    fn extend<K: AnyKernel<Members = M>>(
        &mut self,
        kernel: &K,
        batch: &K::Batch<'_>,
        rows: Range<usize>,
        seed: u64,
    ) -> Result<()> {
        for (row, key) in rows.zip(draw_keys(seed, self.sample_count)) {
            if key <= self.max_key {
                kernel.push(&mut self.samples, batch, row)?;
                self.keys.push(key);
            }
            self.sample_count = self.sample_count.saturating_add(1);
        }
        Ok(())
    }

    /// A copy with the first `row_count` rows of `batch` appended, and only `capacity` stored.
    fn resample<K: AnyKernel<Members = M>>(
        &self,
        kernel: &K,
        batch: &K::Batch<'_>,
        row_count: usize,
        capacity: usize,
        seed: u64,
    ) -> Result<Self> {
        let new_keys = draw_keys(seed, self.sample_count).take(row_count);
        let max_key = find_max_key(self.keys.iter().copied().chain(new_keys).collect(), capacity);
        let rows = (0..self.keys.len()).filter(|&row| self.keys[row] <= max_key);
        let mut sample = Self {
            samples: select_samples(kernel, &self.samples, rows.clone())?,
            keys: rows.map(|row| self.keys[row]).collect(),
            max_key,
            sample_count: self.sample_count,
        };
        sample.extend(kernel, batch, 0..row_count, seed)?;
        Ok(sample)
    }
}

impl<K: AnyKernel> KernelNoveltyDetector<K> {
    pub(crate) fn unfitted(
        finder: DictionaryFinder<K>,
        automatic: Automatic,
        settings: NoveltySettings,
    ) -> Result<Self> {
        let contamination = settings.contamination;
        ensure!(
            contamination > 0.0 && contamination <= 0.5,
            InvalidParameter,
            "contamination must be above 0 and at most 0.5, not {contamination}"
        );
        let training = TrainingSample::default();
        Ok(Self { finder, automatic, settings, scorer: Scorer::default(), offset: 0.0, training })
    }

    /// Sets the thread count and the progress callback.
    #[must_use]
    pub fn with_control(mut self, control: Control) -> Self {
        self.finder.control = control;
        self
    }

    /// The dictionary, for its members and the kernel in use.
    pub fn finder(&self) -> &DictionaryFinder<K> {
        &self.finder
    }

    /// The score below which a sample is an outlier.
    pub fn offset(&self) -> f64 {
        self.offset
    }

    /// Fits a new model to `samples`. An error changes nothing.
    pub fn fit(&mut self, samples: impl AsSamples<K>) -> Result<()> {
        self.fit_batch(&samples.batch(), &self.finder.control.start())
    }

    /// Adds `samples` to the training data. The model is refitted whenever the stream has grown by
    /// 6% to 12%, so any split of a stream gives the same model. An invalid sample changes nothing.
    pub fn partial_fit(&mut self, samples: impl AsSamples<K>) -> Result<()> {
        self.partial_fit_batch(&samples.batch(), &self.finder.control.start())
    }

    /// The score of each sample. Higher is more normal; the default kernel gives 0 to 1.
    pub fn score_samples(&self, samples: impl AsSamples<K>) -> Result<Vec<f64>> {
        self.score_batch(&samples.batch(), &self.finder.control.start())
    }

    /// Whether each sample's score is below [`offset`](Self::offset).
    pub fn find_outliers(&self, samples: impl AsSamples<K>) -> Result<Vec<bool>> {
        Ok(self.score_samples(samples)?.into_iter().map(|score| score < self.offset).collect())
    }

    pub(crate) fn score_batch(&self, batch: &K::Batch<'_>, exec: &Exec) -> Result<Vec<f64>> {
        ensure!(
            self.training.sample_count > 0,
            InvalidInput,
            "the detector is not fitted; call fit or partial_fit"
        );
        self.scorer.score(&self.finder, batch, exec)
    }

    pub(crate) fn fit_batch(&mut self, batch: &K::Batch<'_>, exec: &Exec) -> Result<()> {
        let row_count = K::count(batch);
        ensure!(row_count > 0, InvalidInput, "fit needs at least one sample");
        // The new samples need not have the columns of the current kernel.
        let placeholder = K::from_builtin(Builtin::default()).filter(|_| self.automatic.kernel);
        let snapshot = self.finder.reset(placeholder);
        let mut fit = || -> Result<_> {
            self.finder.check_batch(batch, exec)?;
            let kernel = &self.finder.kernel;
            let seed = self.settings.seed;
            let training = TrainingSample::default();
            let training = training.resample(kernel, batch, row_count, self.capacity(), seed)?;
            let fraction = MIN_FLAGGED_ROWS / self.settings.contamination / row_count as f64;
            let max_key = (fraction * u64::MAX as f64) as u64;
            let mut held_out = K::Members::default();
            for (row, key) in (0..row_count).zip(draw_keys(seed, 0)) {
                if training.max_key < key && key <= max_key {
                    kernel.push_borrowed(&mut held_out, batch, row)?;
                }
            }
            self.refit(training, &held_out, exec)
        };
        fit().inspect_err(|_| self.finder.rollback(snapshot))?;
        self.finder.description.clear();
        Ok(())
    }

    pub(crate) fn partial_fit_batch(&mut self, batch: &K::Batch<'_>, exec: &Exec) -> Result<()> {
        let row_count = K::count(batch);
        if row_count == 0 {
            return Ok(());
        }
        let kernel = &self.finder.kernel;
        kernel.check(&self.training.samples, batch, 0..0)?;
        self.finder.check_batch(batch, exec)?;
        if kernel.can_fail_in_evaluation() {
            // A stored sample on which the kernel fails would make every later refit fail.
            kernel.diagonal(batch, &Vec::from_iter(0..row_count), &mut vec![0.0; row_count])?;
        }
        let seed = self.settings.seed;
        let start = self.training.sample_count;
        let end = start.saturating_add(row_count as u64);
        let low_bits = (end.ilog2() + 1).saturating_sub(REFIT_BITS);
        // A refit depends on no earlier one, so only the last in the batch is needed.
        let fitted_count = (end >> low_bits << low_bits).saturating_sub(start) as usize;
        if fitted_count > 0 {
            let training =
                self.training.resample(kernel, batch, fitted_count, self.capacity(), seed)?;
            self.refit(training, &K::Members::default(), exec)?;
        }
        self.training.extend(&self.finder.kernel, batch, fitted_count..row_count, seed)
    }

    fn capacity(&self) -> usize {
        SAMPLE_SIZE.max(self.finder.max_size.saturating_mul(2))
    }

    /// Fits the model to `training`. `held_out` are more samples for the threshold. An error
    /// changes nothing.
    fn refit(
        &mut self,
        training: TrainingSample<K::Members>,
        held_out: &K::Members,
        exec: &Exec,
    ) -> Result<()> {
        let batch = K::as_batch(&training.samples);
        let snapshot = self.finder.reset(self.fit_kernel(&batch)?);
        let mut fit = || -> Result<_> {
            self.finder.fit_tolerance(self.automatic, &batch, exec)?;
            // Random members follow the density. Selection by error would prefer the outliers.
            let strategy =
                Strategy::Random { sampling_size: MAX_REJECTIONS, seed: self.settings.seed };
            let member_rows = self.finder.fill_batch(&batch, strategy, exec)?;
            let (scorer, increases) = Scorer::fit(&self.finder, &batch, &member_rows, exec)?;
            let mut scores = scorer.score(&self.finder, &batch, exec)?;
            scores.extend(scorer.score(&self.finder, &K::as_batch(held_out), exec)?);
            let mut held_out_scores = scores.clone();
            held_out_scores.iter_mut().zip(increases).for_each(|(score, gap)| *score -= gap);
            Ok((scorer, find_threshold(scores, held_out_scores, self.settings.contamination)))
        };
        (self.scorer, self.offset) = fit().inspect_err(|_| self.finder.rollback(snapshot))?;
        drop(batch);
        self.training = training;
        Ok(())
    }

    /// The default kernel for `batch`, or `None` if the kernel was specified.
    fn fit_kernel(&self, batch: &K::Batch<'_>) -> Result<Option<K>> {
        let Some(kernel) = self.automatic.default_kernel_for::<K>(batch, None)? else {
            return Ok(None);
        };
        let max_rate = CONSTANT_COLUMN_BUDGET * self.settings.contamination;
        let columns = kernel.as_builtin().and_then(Builtin::column_gammas).zip(K::as_rows(batch));
        let extended =
            columns.and_then(|(gammas, rows)| include_constant_columns(gammas, rows, max_rate));
        Ok(extended.and_then(K::from_builtin).or(Some(kernel)))
    }
}

impl<K: AnyKernel> fmt::Debug for KernelNoveltyDetector<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KernelNoveltyDetector")
            .field("finder", &self.finder)
            .field("contamination", &self.settings.contamination)
            .field("offset", &self.offset)
            .finish_non_exhaustive()
    }
}
