//! The names of the built-in metrics and the parameters that each accepts, for Rust and Python.

use super::Metric;

/// A parameter of a metric: a field of [`MetricParams`](super::MetricParams), or Minkowski's `p`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Parameter {
    P,
    Weights,
    Variances,
    Covariance,
    InverseCovariance,
    Periods,
    MissingValue,
    Squared,
    Kernel,
}

impl Parameter {
    /// The name of the field in Rust, and its key in SciPy's and scikit-learn's `metric_params`.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::P => ("p", "p"),
            Self::Weights => ("weights", "w"),
            Self::Variances => ("variances", "V"),
            Self::Covariance => ("covariance", "V"),
            Self::InverseCovariance => ("inverse_covariance", "VI"),
            Self::Periods => ("periods", "period"),
            Self::MissingValue => ("missing_value", "missing_values"),
            Self::Squared => ("squared", "squared"),
            Self::Kernel => ("kernel", "kernel"),
        }
    }
}

/// Generates the lookups from one row per variant. A missing variant is a compile error.
macro_rules! metric_table {
    ($($variant:ident $(($number:ident))?: $names:expr, [$($parameter:ident),*];)*) => {
        impl Metric {
            /// The parameters that this metric accepts.
            pub(crate) fn parameters(self) -> &'static [Parameter] {
                match self {
                    $(Self::$variant { .. } => &[$(Parameter::$parameter),*],)*
                }
            }

            /// The name in Python, followed by its aliases. A kernel is an object there, and has
            /// none.
            #[cfg(feature = "python")]
            pub(crate) fn names(self) -> &'static [&'static str] {
                match self {
                    $(Self::$variant { .. } => &$names,)*
                }
            }

            /// Every metric, with `number` as its `p` or `gamma`.
            #[cfg(feature = "python")]
            pub(crate) fn list_all(number: f64) -> Vec<Self> {
                vec![$(Self::$variant $(({ let $number = number; $number }))?),*]
            }
        }
    };
}

metric_table! {
    Euclidean: ["euclidean", "l2"], [Weights];
    SquaredEuclidean: ["sqeuclidean"], [Weights];
    Manhattan: ["manhattan", "cityblock", "l1"], [Weights];
    Chebyshev: ["chebyshev"], [Weights];
    Minkowski(p): ["minkowski", "wminkowski"], [P, Weights];
    Cosine: ["cosine"], [Weights];
    Rbf(gamma): [], [Weights];
    Laplacian(gamma): [], [Weights];
    Correlation: ["correlation"], [Weights];
    StandardizedEuclidean: ["seuclidean"], [Variances];
    Mahalanobis: ["mahalanobis"], [Covariance, InverseCovariance];
    Haversine: ["haversine"], [];
    Periodic: ["periodic"], [Periods];
    NanEuclidean: ["nan_euclidean"], [MissingValue, Squared];
    BrayCurtis: ["braycurtis"], [Weights];
    Canberra: ["canberra"], [Weights];
    Hamming: ["hamming"], [Weights];
    Jaccard: ["jaccard"], [Weights];
    Dice: ["dice"], [Weights];
    Matching: ["matching"], [Weights];
    RogersTanimoto: ["rogerstanimoto", "sokalmichener"], [Weights];
    RussellRao: ["russellrao"], [Weights];
    SokalSneath: ["sokalsneath"], [Weights];
    Yule: ["yule"], [Weights];
    Kernel: [], [Kernel];
    Angular: ["angular"], [Weights];
}
