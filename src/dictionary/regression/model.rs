//! The regression model and its accessors.

use std::fmt;
use std::sync::OnceLock;

use ndarray::Array2;

use super::reservoir::Reservoir;
use super::settings::Settings;
use super::state::State;
use crate::dictionary::finder::DictionaryFinder;
use crate::dictionary::kernel_scale::Automatic;
use crate::error::Result;
use crate::kernel::{AnyKernel, Builtin};
use crate::parallel::Control;
use crate::simd::lanes::{Lanes, flat};

/// Kernel regression that learns from a batch or a stream, tracks drift and estimates its
/// uncertainty: a sparse Gaussian process on a dictionary.
///
/// Each streamed sample takes O(m²) time for m members, and memory does not grow with the stream.
/// Any split of a stream into calls gives the same model. By default the kernel, the tolerance and
/// the penalty come from the data; see [`builder`](Self::builder).
///
/// ```
/// use isospan::{dictionary::KernelRls, ndarray::array};
///
/// let mut model = KernelRls::builder().build()?;
/// for step in 0..1000 {
///     let x = (f64::from(step) * 0.618).fract() * 6.0;
///     model.update(&[x], x.sin())?;
/// }
/// assert!((model.predict_one(&[2.0])? - 2f64.sin()).abs() < 1e-2);
///
/// let (_, std) = model.predict_with_std(array![[2.0], [20.0]])?;
/// assert!(std[(1, 0)] > 100.0 * std[(0, 0)]);
/// # Ok::<(), isospan::Error>(())
/// ```
#[derive(Clone)]
pub struct KernelRls<K: AnyKernel = Builtin> {
    pub(crate) finder: DictionaryFinder<K>,
    pub(crate) automatic: Automatic,
    pub(crate) settings: Settings,
    pub(crate) state: State,
    /// Present if a stream may refit the kernel or alpha.
    pub(crate) reservoir: Option<Reservoir<K::Members>>,
    /// For each target, the weight of each member's kernel value. Computed lazily.
    pub(super) duals: OnceLock<Vec<Vec<Lanes>>>,
}

impl<K: AnyKernel> KernelRls<K> {
    /// The kernel recursive least squares of Engel, Mannor and Meir (2004): no penalty, intercept
    /// or forgetting, and no replacement once it is full. It suits data without noise.
    ///
    /// Fails unless `max_size > 1` and `tolerance > 0`.
    pub fn new(kernel: K, max_size: usize, tolerance: f64) -> Result<Self> {
        let finder = DictionaryFinder::new(kernel, max_size, tolerance)?;
        Self::unfitted(finder, Automatic::default(), Settings::ENGEL)
    }

    pub(crate) fn unfitted(
        finder: DictionaryFinder<K>,
        automatic: Automatic,
        settings: Settings,
    ) -> Result<Self> {
        settings.validate()?;
        let state = State::new(settings);
        let mut model =
            Self { finder, automatic, settings, state, reservoir: None, duals: OnceLock::new() };
        model.reservoir = model.new_reservoir();
        Ok(model)
    }

    /// The reservoir at the start of a stream.
    pub(super) fn new_reservoir(&self) -> Option<Reservoir<K::Members>> {
        (self.automatic.kernel || self.settings.alpha.is_none()).then(Reservoir::default)
    }

    /// Sets the threads and the progress callback of the calls that take many samples.
    #[must_use]
    pub fn with_control(mut self, control: Control) -> Self {
        self.finder.control = control;
        self
    }

    /// The dictionary, for its members, its projection errors, and the kernel and tolerance in use.
    pub fn finder(&self) -> &DictionaryFinder<K> {
        &self.finder
    }

    /// The number of targets, which the first sample fixes. It is 1 until then.
    pub fn targets(&self) -> usize {
        self.state.noise.len().max(1)
    }

    /// The penalty in use.
    pub fn alpha(&self) -> f64 {
        self.state.alpha
    }

    /// The constant term in the prediction of each target.
    pub fn intercepts(&self) -> Vec<f64> {
        (0..self.targets()).map(|target| self.state.intercept(target)).collect()
    }

    /// The weight of each member's kernel value (rows) in the prediction of each target (columns).
    pub fn weights(&self) -> Array2<f64> {
        let shape = (self.finder.len(), self.targets());
        Array2::from_shape_fn(shape, |(member, target)| flat(&self.duals()[target])[member])
    }

    pub(super) fn duals(&self) -> &[Vec<Lanes>] {
        let solve =
            |target| self.finder.span.dual_coefficients(self.state.coordinate_weights(target));
        self.duals.get_or_init(|| (0..self.state.noise.len()).map(solve).collect())
    }
}

impl KernelRls {
    /// The relevance of each column to a fitted kernel: its fraction of the mean squared distance
    /// between members. `None` if the kernel was given, or before the first sample.
    pub fn feature_importances(&self) -> Result<Option<Vec<f64>>> {
        if !self.automatic.kernel || self.finder.is_empty() {
            return Ok(None);
        }
        self.finder.kernel.compute_importances(&self.finder.members())
    }
}

impl<K: AnyKernel> fmt::Debug for KernelRls<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KernelRls")
            .field("finder", &self.finder)
            .field("alpha", &self.state.alpha)
            .field("forgetting", &self.settings.forgetting)
            .field("fit_intercept", &self.settings.fit_intercept)
            .finish_non_exhaustive()
    }
}
