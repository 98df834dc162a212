//! Novelty detection by the posterior variance of a Gaussian process on a dictionary.

mod constant_columns;
mod detector;
mod scorer;
mod threshold;

pub use detector::KernelNoveltyDetector;
pub(super) use detector::{NoveltySettings, TrainingSample};
pub(super) use scorer::Scorer;
