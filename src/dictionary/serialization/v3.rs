//! Version 3 of `DICT` and `KRLS`, and version 1 of `NOVL`, field by field as `docs/formats.md`
//! lists them. Each starts with the fields of version 2.

use serde::{Deserialize, Serialize};

use super::v2;

#[derive(Serialize, Deserialize)]
pub(crate) struct Dictionary {
    pub base: v2::Dictionary,
    pub spread: Option<Spread>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Spread {
    pub fitted_count: u64,
    pub added_count: u64,
    /// For each column: `origin`, and the two `sums`.
    pub columns: Vec<(f64, [f64; 2])>,
}

impl From<v2::Dictionary> for Dictionary {
    fn from(base: v2::Dictionary) -> Self {
        Self { base, spread: None }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Novelty {
    pub dictionary: v2::Dictionary,
    pub contamination: f64,
    pub seed: u64,
    pub factor: v2::Factor,
    pub baseline: f64,
    pub offset: f64,
    /// One for each retained sample.
    pub keys: Vec<u64>,
    pub max_key: u64,
    pub sample_count: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Regression {
    pub base: v2::Regression,
    pub automatic_size: bool,
    pub mean_weight: f64,
    pub excess_noise: f64,
    pub outliers: Outliers,
    /// Present if `forgetting` is automatic.
    pub bank: Option<Bank>,
    /// Present if `base.reservoir` is.
    pub refits: Option<Refits>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Outliers {
    /// For each target, its mean and its variance.
    pub moments: Vec<[f64; 2]>,
    pub count: f64,
    pub streak: u16,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Bank {
    /// The rate and the loss of `base.learner`.
    pub forgetting: f64,
    pub loss: f64,
    pub alternatives: Vec<Alternative>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Alternative {
    pub forgetting: f64,
    pub loss: f64,
    pub noise: Vec<v2::Noise>,
    pub learner: v2::Learner,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Refits {
    /// The stream index of each retained sample.
    pub indices: Vec<u64>,
    pub errors: Vec<f64>,
    pub is_warming_up: bool,
    pub credit: f64,
    pub reference_errors: Vec<f64>,
}

/// The length of the warm-up in version 2.
const V2_WARM_UP_ROWS: u64 = 512;

/// Version 2 did not record the stream indices of its uniform sample, so they are spaced evenly.
impl From<v2::Regression> for Regression {
    fn from(base: v2::Regression) -> Self {
        let refits = base.reservoir.as_ref().map(|reservoir| {
            let row_count = reservoir.weights.len() as u64;
            Refits {
                indices: (0..row_count).map(|row| row * (base.sample_count / row_count)).collect(),
                errors: Vec::new(),
                is_warming_up: reservoir.checked_at < V2_WARM_UP_ROWS,
                credit: 0.0,
                reference_errors: Vec::new(),
            }
        });
        Self {
            base,
            automatic_size: false,
            mean_weight: 1.0,
            excess_noise: 0.0,
            outliers: Outliers::default(),
            bank: None,
            refits,
        }
    }
}
