//! Conversion of a metric and its parameters to and from the newest format.

use super::v2;
use crate::error::Result;
use crate::kernel::Builtin;
use crate::kernel::serialization::SavedKernel;
use crate::metric::{Metric, MetricParams};

/// Generates both conversions for the variants that the two enums have in common. An unlisted
/// variant is a compile error. The saved `Kernel` variant also holds the kernel.
macro_rules! convert_metrics {
    ($($variant:ident $(($field:ident))?),*) => {
        fn metric_to_saved(metric: Metric, kernel: Option<Builtin>) -> v2::Metric {
            match metric {
                $(Metric::$variant $(($field))? => v2::Metric::$variant $(($field))?,)*
                Metric::Kernel => v2::Metric::Kernel(SavedKernel::from(&kernel.unwrap_or_default())),
            }
        }

        fn metric_from_saved(saved: v2::Metric) -> Result<(Metric, Option<Builtin>)> {
            Ok(match saved {
                $(v2::Metric::$variant $(($field))? => (Metric::$variant $(($field))?, None),)*
                v2::Metric::Kernel(kernel) => (Metric::Kernel, Some(kernel.try_into()?)),
            })
        }
    };
}

convert_metrics! {
    Euclidean, SquaredEuclidean, Manhattan, Chebyshev, Minkowski(p), Cosine, Rbf(gamma),
    Laplacian(gamma), Correlation, StandardizedEuclidean, Mahalanobis, Haversine, Periodic,
    NanEuclidean, BrayCurtis, Canberra, Hamming, Jaccard, Dice, Matching, RogersTanimoto,
    RussellRao, SokalSneath, Yule, Angular
}

/// Requires fitted `params`, which hold a covariance only as its inverse.
pub(super) fn to_saved(metric: Metric, params: MetricParams) -> (v2::Metric, v2::MetricParams) {
    let MetricParams {
        weights,
        variances,
        covariance: _,
        inverse_covariance,
        periods,
        missing_value,
        squared,
        kernel,
    } = params;
    let params = v2::MetricParams {
        weights,
        variances,
        inverse_covariance,
        periods,
        missing_value,
        squared,
    };
    (metric_to_saved(metric, kernel), params)
}

pub(super) fn from_saved(
    metric: v2::Metric,
    params: v2::MetricParams,
) -> Result<(Metric, MetricParams)> {
    let (metric, kernel) = metric_from_saved(metric)?;
    let v2::MetricParams {
        weights,
        variances,
        inverse_covariance,
        periods,
        missing_value,
        squared,
    } = params;
    let params = MetricParams {
        weights,
        variances,
        covariance: None,
        inverse_covariance,
        periods,
        missing_value,
        squared,
        kernel,
    };
    Ok((metric, params))
}
