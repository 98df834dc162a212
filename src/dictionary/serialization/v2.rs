//! Version 2 of `DICT` and `KRLS`, field by field as `docs/formats.md` lists them.

use serde::{Deserialize, Serialize};

use crate::kernel::serialization::SavedKernel;
use crate::rows::Rows;

#[derive(Serialize, Deserialize)]
pub(crate) struct Dictionary {
    /// `None` if the kernel and the samples are pickled separately.
    pub data: Option<Data>,
    pub max_size: usize,
    pub tolerance: f64,
    pub factor: Factor,
    /// For each member: `norm`, `inverse_diagonal` and `update_magnitude`.
    pub entries: Vec<[f64; 3]>,
    pub automatic_kernel: bool,
    pub automatic_tolerance: bool,
    pub description: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Data {
    pub kernel: SavedKernel,
    pub members: Samples,
    /// The samples that a stream retains to fit its automatic parameters.
    pub retained: Samples,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Samples {
    pub rows: Rows<'static>,
    pub is_exported_sparse: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Factor {
    pub pivots: Vec<f64>,
    /// The strict lower triangle of L, row-major.
    pub lower: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Regression {
    pub dictionary: Dictionary,
    pub fixed_alpha: Option<f64>,
    pub forgetting: f64,
    pub fit_intercept: bool,
    pub alpha: f64,
    pub sample_count: u64,
    pub scale_log: f64,
    pub scale_count: u64,
    /// One for each target.
    pub noise: Vec<Noise>,
    pub learner: Learner,
    pub reservoir: Option<Reservoir>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Noise {
    pub mean: f64,
    pub count: f64,
    pub outlier_streak: u16,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Learner {
    LeastSquares {
        factor: Factor,
        /// For each target, one value per member.
        sides: Vec<f64>,
    },
    Gaussian {
        /// For each target, the intercept and then one value per member.
        means: Vec<f64>,
        /// The lower triangle with the diagonal, row-major.
        covariance: Vec<f64>,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reservoir {
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
    pub checked_at: u64,
}
