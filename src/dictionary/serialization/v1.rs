//! Version 1 of `DICT` and `KRLS`, and its migration to version 2.

use serde::Deserialize;

use super::v2;
use crate::error::{Result, ensure};
use crate::kernel::serialization::{Node, SavedKernel};
use crate::rows::Rows;

/// The maximum number of targets in version 1.
const MAX_TARGETS: usize = 1 << 20;

#[derive(Deserialize)]
pub(crate) struct Dictionary {
    data: Option<Data>,
    max_size: usize,
    tolerance: f64,
    factor: Factor,
    entries: Vec<[f64; 3]>,
}

#[derive(Deserialize)]
struct Data {
    formula: Formula,
    offsets: Vec<f64>,
    rows: Rows<'static>,
    is_exported_sparse: bool,
}

#[derive(Deserialize)]
enum Formula {
    Rbf(f64),
    Laplacian(f64),
    Linear,
    Polynomial(f64, f64, f64),
    Sigmoid(f64, f64),
    HistogramIntersection,
}

#[derive(Deserialize)]
struct Factor {
    pivots: Vec<f64>,
    lower: Vec<f64>,
}

#[derive(Deserialize)]
pub(crate) struct Regression {
    dictionary: Dictionary,
    factor: Factor,
    targets: usize,
    sides: Vec<f64>,
}

impl From<Factor> for v2::Factor {
    fn from(Factor { pivots, lower }: Factor) -> Self {
        Self { pivots, lower }
    }
}

impl From<Data> for v2::Data {
    fn from(Data { formula, offsets, rows, is_exported_sparse }: Data) -> Self {
        use crate::kernel::serialization::Formula as New;
        let formula = match formula {
            Formula::Rbf(gamma) => New::Rbf(gamma),
            Formula::Laplacian(gamma) => New::Laplacian(gamma),
            Formula::Linear => New::Linear,
            Formula::Polynomial(gamma, coef0, degree) => New::Polynomial(gamma, coef0, degree),
            Formula::Sigmoid(gamma, coef0) => New::Sigmoid(gamma, coef0),
            Formula::HistogramIntersection => New::HistogramIntersection,
        };
        Self {
            kernel: SavedKernel(vec![Node { formula, offsets, column_gammas: None }]),
            members: v2::Samples { rows, is_exported_sparse },
            retained: v2::Samples {
                rows: Rows::dense(0, 0, Vec::new()),
                is_exported_sparse: false,
            },
        }
    }
}

impl From<Dictionary> for v2::Dictionary {
    fn from(old: Dictionary) -> Self {
        Self {
            data: old.data.map(Into::into),
            max_size: old.max_size,
            tolerance: old.tolerance,
            factor: old.factor.into(),
            entries: old.entries,
            automatic_kernel: false,
            automatic_tolerance: false,
            description: String::new(),
        }
    }
}

/// Version 1 had only Engel's recursion, and no noise estimate.
impl TryFrom<Regression> for v2::Regression {
    type Error = crate::Error;

    fn try_from(old: Regression) -> Result<Self> {
        ensure!(old.targets <= MAX_TARGETS, Format, "it has too many targets");
        Ok(Self {
            sample_count: old.dictionary.entries.len() as u64,
            dictionary: old.dictionary.into(),
            fixed_alpha: Some(0.0),
            forgetting: 1.0,
            fit_intercept: false,
            alpha: 0.0,
            scale_log: 0.0,
            scale_count: 0,
            noise: vec![v2::Noise { mean: 0.0, count: 0.0, outlier_streak: 0 }; old.targets],
            learner: v2::Learner::LeastSquares { factor: old.factor.into(), sides: old.sides },
            reservoir: None,
        })
    }
}
