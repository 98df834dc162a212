//! Builders of the finder and of the models that use it.

use super::finder::DictionaryFinder;
use super::kernel_scale::{Automatic, UNKNOWN_TOLERANCE};
use super::map::EmpiricalKernelMap;
use super::novelty::{KernelNoveltyDetector, NoveltySettings};
use super::regression::{DEFAULT_MAX_SIZE, KernelRls, Settings};
use crate::error::Result;
use crate::kernel::{AnyKernel, Builtin};
use crate::parallel::Control;

/// The parameters of a [`DictionaryFinder`] or of a model that uses one, with the same defaults as
/// in Python. `build` validates them.
///
/// ```
/// use isospan::{Control, dictionary::KernelRls, kernel::Builtin};
///
/// let tracker = KernelRls::builder()
///     .kernel(Builtin::matern(0.5, 2.5))
///     .max_size(100)
///     .forgetting(0.999)
///     .control(Control::new().threads(1))
///     .build()?;
/// # Ok::<(), isospan::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder<M, K = Builtin> {
    kernel: K,
    max_size: usize,
    tolerance: f64,
    automatic: Automatic,
    control: Control,
    model: M,
}

/// Marks the [`Builder`] of a [`DictionaryFinder`].
#[derive(Clone, Copy, Debug)]
pub struct ForFinder(());

/// Marks the [`Builder`] of an [`EmpiricalKernelMap`].
#[derive(Clone, Copy, Debug)]
pub struct ForMap(());

/// Marks the [`Builder`] of a [`KernelRls`].
#[derive(Clone, Copy, Debug)]
pub struct ForRls(Settings);

/// Marks the [`Builder`] of a [`KernelNoveltyDetector`].
#[derive(Clone, Copy, Debug)]
pub struct ForNovelty(NoveltySettings);

impl DictionaryFinder {
    /// The defaults: [`Builtin::default`], `max_size` 100 and `tolerance` 0.001.
    pub fn builder() -> Builder<ForFinder> {
        Builder::with_defaults(100, ForFinder(())).kernel(Builtin::default()).tolerance(1e-3)
    }
}

impl EmpiricalKernelMap {
    /// The defaults: a kernel and a tolerance estimated from the data, and `max_size` 100.
    pub fn builder() -> Builder<ForMap> {
        Builder::with_defaults(100, ForMap(()))
    }
}

impl KernelRls {
    /// The defaults: a kernel, a size, a tolerance and alpha estimated from the data, an intercept,
    /// and no forgetting. The size is at most 1,000 in a batch fit, and 300 in a stream.
    pub fn builder() -> Builder<ForRls> {
        Builder::with_defaults(
            DEFAULT_MAX_SIZE,
            ForRls(Settings {
                alpha: None,
                forgetting: 1.0,
                is_forgetting_automatic: false,
                fit_intercept: true,
            }),
        )
    }
}

impl KernelNoveltyDetector {
    /// The defaults: a kernel and a tolerance estimated from the data, `max_size` 100,
    /// `contamination` 0.05 and `seed` 0.
    pub fn builder() -> Builder<ForNovelty> {
        Builder::with_defaults(100, ForNovelty(NoveltySettings { contamination: 0.05, seed: 0 }))
    }
}

impl<M> Builder<M> {
    fn with_defaults(max_size: usize, model: M) -> Self {
        Self {
            kernel: Builtin::default(),
            max_size,
            tolerance: UNKNOWN_TOLERANCE,
            automatic: Automatic { kernel: true, tolerance: true, size: true },
            control: Control::new(),
            model,
        }
    }
}

impl<M, K: AnyKernel> Builder<M, K> {
    /// Sets the kernel. By default a regression fits one to its data, and the other models use an
    /// RBF with a gamma for each column, from that column's variance.
    pub fn kernel<L: AnyKernel>(self, kernel: L) -> Builder<M, L> {
        let Self { max_size, tolerance, automatic, control, model, .. } = self;
        let automatic = Automatic { kernel: false, ..automatic };
        Builder { kernel, max_size, tolerance, automatic, control, model }
    }

    /// Sets the maximum number of members, which must be at least 2.
    pub fn max_size(self, max_size: usize) -> Self {
        let automatic = Automatic { size: false, ..self.automatic };
        Self { max_size, automatic, ..self }
    }

    /// Sets the projection error that a sample must exceed to become a member. The models' default
    /// is 1e-6 times the geometric mean of k(x, x).
    pub fn tolerance(self, tolerance: f64) -> Self {
        let automatic = Automatic { tolerance: false, ..self.automatic };
        Self { tolerance, automatic, ..self }
    }

    /// Sets the thread count and the progress callback of batch calls.
    pub fn control(self, control: Control) -> Self {
        Self { control, ..self }
    }

    fn build_finder(self) -> Result<DictionaryFinder<K>> {
        let finder = DictionaryFinder::new(self.kernel, self.max_size, self.tolerance)?;
        Ok(finder.with_control(self.control))
    }
}

impl<K: AnyKernel> Builder<ForFinder, K> {
    /// An empty finder.
    pub fn build(self) -> Result<DictionaryFinder<K>> {
        self.build_finder()
    }
}

impl<K: AnyKernel> Builder<ForMap, K> {
    /// A map with no members yet.
    pub fn build(self) -> Result<EmpiricalKernelMap<K>> {
        let automatic = self.automatic;
        Ok(EmpiricalKernelMap::from_parts(self.build_finder()?, automatic))
    }
}

impl<K: AnyKernel> Builder<ForNovelty, K> {
    /// Sets the fraction of new samples from the training distribution to flag, in (0, 0.5].
    pub fn contamination(mut self, contamination: f64) -> Self {
        self.model.0.contamination = contamination;
        self
    }

    /// Sets the seed of the sampling of the training rows and of the members.
    pub fn seed(mut self, seed: u64) -> Self {
        self.model.0.seed = seed;
        self
    }

    /// An unfitted detector.
    pub fn build(self) -> Result<KernelNoveltyDetector<K>> {
        let automatic = self.automatic;
        let settings = self.model.0;
        KernelNoveltyDetector::unfitted(self.build_finder()?, automatic, settings)
    }
}

impl<K: AnyKernel> Builder<ForRls, K> {
    /// Sets the ridge penalty: the noise variance divided by the signal variance. By default it
    /// maximizes the marginal likelihood.
    pub fn alpha(mut self, alpha: f64) -> Self {
        self.model.0.alpha = Some(alpha);
        self
    }

    /// Sets the forgetting factor, in (0, 1]. The effective window is about 1 / (1 - `forgetting`)
    /// samples.
    pub fn forgetting(mut self, forgetting: f64) -> Self {
        self.model.0.forgetting = forgetting;
        self.model.0.is_forgetting_automatic = false;
        self
    }

    /// Makes a stream follow the forgetting factor that has the lowest recent error.
    pub fn automatic_forgetting(mut self) -> Self {
        self.model.0.forgetting = 1.0;
        self.model.0.is_forgetting_automatic = true;
        self
    }

    /// Sets whether predictions have a constant term, which is not penalized.
    pub fn fit_intercept(mut self, fit_intercept: bool) -> Self {
        self.model.0.fit_intercept = fit_intercept;
        self
    }

    /// An unfitted model.
    pub fn build(self) -> Result<KernelRls<K>> {
        let automatic = self.automatic;
        let settings = self.model.0;
        KernelRls::unfitted(self.build_finder()?, automatic, settings)
    }
}
