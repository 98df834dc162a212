//! Kernel dictionaries: samples that are linearly independent in a kernel's feature space, and
//! the models built on them.
//!
//! [`DictionaryFinder`] selects the samples (its *members*), [`EmpiricalKernelMap`] computes
//! Nyström features from them, [`KernelRls`] regresses on them, and [`KernelNoveltyDetector`] flags
//! samples that they do not cover. Each has a [`Builder`].

mod builder;
mod fill;
mod finder;
mod kernel_scale;
mod map;
mod novelty;
mod regression;
mod sampling;
pub(crate) mod serialization;
mod spread_monitor;
#[cfg(test)]
mod tests;

pub use builder::{Builder, ForFinder, ForMap, ForNovelty, ForRls};
pub use fill::Strategy;
pub use finder::DictionaryFinder;
pub use map::EmpiricalKernelMap;
pub use novelty::KernelNoveltyDetector;
pub use regression::KernelRls;
#[cfg(feature = "python")]
pub(crate) use {finder::WhenFull, regression::Labels};
