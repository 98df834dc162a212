//! The parameters of the built-in metrics, and their validation.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::Metric;
use super::table::Parameter;
use crate::error::{Result, ensure};
use crate::kernel::Builtin;
use crate::kernel::evaluate::Evaluate;

/// The parameters of a [`Metric`]. Setting one that the metric does not use is an error.
///
/// ```
/// use isospan::{Isomap, Metric, MetricParams, ndarray::array};
///
/// let hours = array![[23.0], [1.0], [4.0]];
/// let clock = MetricParams::new().periods([24.0]);
/// let isomap = Isomap::new().neighbors(1).metric(Metric::Periodic).metric_params(clock);
/// let edges: Vec<_> = isomap.neighborhood_graph(&hours)?.edges().collect();
/// assert_eq!(edges, [(0, 1, 2.0), (1, 2, 3.0)]);
/// # Ok::<(), isospan::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MetricParams {
    pub(crate) weights: Option<Vec<f64>>,
    pub(crate) variances: Option<Vec<f64>>,
    pub(crate) covariance: Option<Array2<f64>>,
    pub(crate) inverse_covariance: Option<Array2<f64>>,
    pub(crate) periods: Option<Vec<f64>>,
    pub(crate) missing_value: Option<f64>,
    pub(crate) squared: bool,
    #[serde(default)]
    pub(crate) kernel: Option<Builtin>,
}

impl MetricParams {
    /// No parameters: each metric has its defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// A weight for each column's term, as SciPy's `w`. The standardized, Mahalanobis, haversine,
    /// periodic and NaN-Euclidean distances take none.
    #[must_use]
    pub fn weights(self, weights: impl Into<Vec<f64>>) -> Self {
        Self { weights: Some(weights.into()), ..self }
    }

    /// Each column's variance, for [`Metric::StandardizedEuclidean`]. By default, that of the
    /// training rows.
    #[must_use]
    pub fn variances(self, variances: impl Into<Vec<f64>>) -> Self {
        Self { variances: Some(variances.into()), ..self }
    }

    /// The columns' covariance, for [`Metric::Mahalanobis`]. By default, that of the training rows.
    #[must_use]
    pub fn covariance(self, covariance: Array2<f64>) -> Self {
        Self { covariance: Some(covariance), ..self }
    }

    /// The inverse of [`Self::covariance`], as an alternative to it.
    #[must_use]
    pub fn inverse_covariance(self, inverse: Array2<f64>) -> Self {
        Self { inverse_covariance: Some(inverse), ..self }
    }

    /// For [`Metric::Periodic`]: one period for all the columns, or one for each. A column whose
    /// period is infinite does not wrap. By default, 2 pi.
    #[must_use]
    pub fn periods(self, periods: impl Into<Vec<f64>>) -> Self {
        Self { periods: Some(periods.into()), ..self }
    }

    /// For [`Metric::NanEuclidean`]: a number that marks a missing value, as NaN does.
    #[must_use]
    pub fn missing_value(self, missing_value: f64) -> Self {
        Self { missing_value: Some(missing_value), ..self }
    }

    /// For [`Metric::NanEuclidean`]: whether to square the distance.
    #[must_use]
    pub fn squared(self, squared: bool) -> Self {
        Self { squared, ..self }
    }

    /// For [`Metric::Kernel`]: the kernel, which must be positive definite.
    ///
    /// ```
    /// use isospan::{Isomap, Metric, MetricParams, kernel::Builtin, ndarray::array};
    ///
    /// let squares = MetricParams::new().kernel(Builtin::polynomial(1.0, 0.0, 2.0));
    /// let isomap = Isomap::new().neighbors(1).metric(Metric::Kernel).metric_params(squares);
    /// let edges: Vec<_> = isomap.neighborhood_graph(&array![[1.0], [2.0]])?.edges().collect();
    /// assert_eq!(edges, [(0, 1, 3.0)]);
    /// # Ok::<(), isospan::Error>(())
    /// ```
    #[must_use]
    pub fn kernel(self, kernel: Builtin) -> Self {
        Self { kernel: Some(kernel), ..self }
    }

    /// Validates these parameters for `metric` and rows of `column_count` columns.
    pub(crate) fn check(&self, metric: Metric, column_count: usize) -> Result<()> {
        if let Metric::Minkowski(p) = metric {
            ensure!(p > 0.0, InvalidParameter, "p must be positive, not {p}");
        }
        if let Metric::Rbf(gamma) | Metric::Laplacian(gamma) = metric {
            let is_valid = gamma > 0.0 && gamma.is_finite();
            ensure!(is_valid, InvalidParameter, "gamma must be positive and finite, not {gamma}");
        }
        for (parameter, is_set) in [
            (Parameter::Weights, self.weights.is_some()),
            (Parameter::Variances, self.variances.is_some()),
            (Parameter::Covariance, self.covariance.is_some()),
            (Parameter::InverseCovariance, self.inverse_covariance.is_some()),
            (Parameter::Periods, self.periods.is_some()),
            (Parameter::MissingValue, self.missing_value.is_some()),
            (Parameter::Squared, self.squared),
            (Parameter::Kernel, self.kernel.is_some()),
        ] {
            let is_valid = !is_set || metric.parameters().contains(&parameter);
            ensure!(is_valid, InvalidParameter, "{metric:?} takes no {}", parameter.names().0);
        }
        if let Some(kernel) = &self.kernel {
            kernel.validate()?;
            if let Some(gammas) = kernel.column_gammas() {
                check_length("gammas", gammas, column_count)?;
                let has_nonzero = gammas.iter().any(|&gamma| gamma > 0.0);
                ensure!(has_nonzero, InvalidParameter, "the kernel's gammas are all zero");
            }
        }
        if let Some(weights) = &self.weights {
            check_length("weights", weights, column_count)?;
            let are_valid = weights.iter().all(|weight| (0.0..f64::INFINITY).contains(weight));
            ensure!(are_valid, InvalidParameter, "the weights must be finite and not negative");
            let has_nonzero = weights.iter().any(|&weight| weight > 0.0);
            ensure!(has_nonzero, InvalidParameter, "the weights are all zero");
        }
        if let Some(variances) = &self.variances {
            check_length("variances", variances, column_count)?;
            let are_valid = variances.iter().all(|&variance| variance >= f64::MIN_POSITIVE);
            ensure!(are_valid, InvalidParameter, "the variances must be positive");
        }
        for matrix in self.covariance.iter().chain(&self.inverse_covariance) {
            let (rows, columns) = matrix.dim();
            ensure!(
                (rows, columns) == (column_count, column_count),
                InvalidParameter,
                "the covariance or its inverse must be {column_count} by {column_count}, not {rows} by {columns}"
            );
            let is_finite = matrix.iter().all(|value| value.is_finite());
            ensure!(is_finite, InvalidParameter, "the covariance or its inverse must be finite");
        }
        if let Some(periods) = &self.periods {
            if periods.len() != 1 {
                check_length("periods", periods, column_count)?;
            }
            let are_valid = periods.iter().all(|&period| period > 0.0);
            ensure!(are_valid, InvalidParameter, "a period must be positive, or infinity for none");
        }
        Ok(())
    }
}

fn check_length(name: &str, values: &[f64], column_count: usize) -> Result<()> {
    let count = values.len();
    ensure!(
        count == column_count,
        InvalidParameter,
        "there are {count} {name} for {column_count} columns"
    );
    Ok(())
}

/// One value per column, stored once if all are equal.
#[derive(Clone, Debug)]
pub(crate) enum PerColumn {
    All(f64),
    Each(Vec<f64>),
}

impl PerColumn {
    pub fn weights(weights: Option<&[f64]>) -> Self {
        weights.map_or(Self::All(1.0), |weights| Self::Each(weights.to_vec()))
    }

    pub fn periods(periods: Option<&[f64]>) -> Self {
        match periods {
            None => Self::All(std::f64::consts::TAU),
            Some(periods) if periods.iter().all(|&period| period == periods[0]) => {
                Self::All(periods[0])
            }
            Some(periods) => Self::Each(periods.to_vec()),
        }
    }

    #[inline(always)]
    pub fn get(&self, column: usize) -> f64 {
        match self {
            Self::All(value) => *value,
            Self::Each(values) => values[column],
        }
    }

    pub fn sum(&self, column_count: usize) -> f64 {
        match self {
            Self::All(value) => value * column_count as f64,
            Self::Each(values) => values.iter().sum(),
        }
    }

    pub fn to_vec(&self, column_count: usize) -> Vec<f64> {
        (0..column_count).map(|column| self.get(column)).collect()
    }
}
