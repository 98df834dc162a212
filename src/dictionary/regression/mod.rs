//! Kernel regression on a dictionary: a sparse Gaussian process, fitted to a batch or updated
//! online.

mod batch;
pub(super) mod covariance;
mod effective_count;
mod eviction;
mod fit;
pub(super) mod forgetting;
pub(super) mod least_squares;
mod marginal_likelihood;
mod model;
mod moments;
pub(super) mod noise;
pub(super) mod outlier_gate;
mod outliers;
pub(super) mod posterior;
mod predict;
mod refit;
pub(super) mod reservoir;
pub(super) mod schedule;
mod selection;
pub(super) mod settings;
pub(super) mod state;
mod stream;
mod training;
mod uncertainty;
mod working_set;

pub(super) use fit::DEFAULT_MAX_SIZE;
pub use model::KernelRls;
#[cfg(feature = "python")]
pub(crate) use settings::Labels;
pub(super) use settings::Settings;
