//! Decomposes each metric into a row transform and a distance between transformed rows.

use super::accumulated::{
    Boolean, BrayCurtis, Canberra, Correlation, Formula, Hamming, Kind, NanEuclidean, Periodic,
    Power,
};
use super::params::PerColumn;
use super::reduced_distance::DistanceMap;
use super::transform::{LossyTransform, Normalize, Scale, Transform, UnitSphere, Whiten, Wrap};
use super::{KernelDistance, Metric, MetricParams, Norm};
use crate::error::{Error, Result};
use crate::kernel::{self, Builtin};
use crate::rows::{Row, Rows};

/// The minimum density at which sparse rows are centered explicitly, which makes them dense.
const MIN_DENSITY_TO_CENTER: f64 = 0.1;

/// A metric as an optional `transform`, applied once per row, and a `measure` on transformed rows.
pub(crate) struct PreparedMetric {
    pub transform: Option<Box<dyn Transform>>,
    pub measure: Measure,
    /// Whether unequal rows can be at distance 0.
    pub merges_rows: bool,
}

pub(crate) enum Measure {
    /// An increasing function of a norm of the difference.
    Norm(Norm, DistanceMap),
    Formula(Formula),
    Kernel(KernelDistance),
}

impl PreparedMetric {
    /// Requires validated and fitted `params`. `rows` are the training rows.
    pub fn new(metric: Metric, params: &MetricParams, rows: &Rows<'_>) -> Result<Self> {
        let weights = params.weights.as_deref();
        let column_count = rows.width();
        let formula = |kind| Formula::new(kind, PerColumn::weights(weights), column_count);
        let accumulated = |kind| Self::from_parts(None, Measure::Formula(formula(kind)));
        let boolean = |ratio| Self { merges_rows: true, ..accumulated(Kind::Boolean(ratio)) };
        let norm = |norm, distance_map| Self::weighted(norm, distance_map, weights, rows);
        let euclidean = |transform, distance_map| {
            Self::from_parts(Some(transform), Measure::Norm(Norm::L2, distance_map))
        };
        let missing_params =
            || Error::InvalidParameter(format!("Metric::{metric:?} needs MetricParams"));

        let mut prepared = match metric {
            Metric::Euclidean | Metric::Minkowski(2.0) => norm(Norm::L2, DistanceMap::Identity),
            Metric::SquaredEuclidean => norm(Norm::L2, DistanceMap::Square),
            Metric::Manhattan | Metric::Minkowski(1.0) => norm(Norm::L1, DistanceMap::Identity),
            Metric::Chebyshev | Metric::Minkowski(f64::INFINITY) => {
                norm(Norm::LInf, DistanceMap::Identity)
            }
            // With p < 1 the triangle inequality fails, and so do the bounds of the norm indexes.
            Metric::Minkowski(p @ ..1.0) => accumulated(Kind::Power(Power(p))),
            Metric::Minkowski(p) => norm(Norm::Lp(p), DistanceMap::Identity),
            Metric::Rbf(gamma) => norm(Norm::L2, DistanceMap::Rbf(gamma)),
            Metric::Laplacian(gamma) => norm(Norm::L1, DistanceMap::Laplacian(gamma)),
            Metric::Cosine => {
                euclidean(Box::new(Normalize::cosine(weights)), DistanceMap::HalfSquare)
            }
            Metric::Angular => euclidean(Box::new(Normalize::cosine(weights)), DistanceMap::Arc),
            Metric::Correlation if rows.density() < MIN_DENSITY_TO_CENTER => Self::from_parts(
                Some(Box::new(Normalize::sparse_correlation(weights, column_count))),
                Measure::Formula(formula(Kind::Correlation(Correlation))),
            ),
            Metric::Correlation => euclidean(
                Box::new(Normalize::correlation(weights, column_count)),
                DistanceMap::HalfSquare,
            ),
            Metric::StandardizedEuclidean => {
                let variances = params.variances.as_ref().ok_or_else(missing_params)?;
                let weights: Vec<_> = variances.iter().map(|variance| variance.recip()).collect();
                Self::weighted(Norm::L2, DistanceMap::Identity, Some(&weights), rows)
            }
            Metric::Mahalanobis => {
                let inverse = params.inverse_covariance.as_ref().ok_or_else(missing_params)?;
                euclidean(Box::new(Whiten::new(inverse, rows)?), DistanceMap::Identity)
            }
            Metric::Haversine => euclidean(Box::new(UnitSphere::new(rows)?), DistanceMap::Arc),
            Metric::Periodic => {
                let periods = PerColumn::periods(params.periods.as_deref());
                let formula = Formula::new(Kind::Periodic(Periodic), periods.clone(), column_count);
                Self::from_parts(Some(Box::new(Wrap(periods))), Measure::Formula(formula))
            }
            Metric::NanEuclidean => accumulated(Kind::NanEuclidean(NanEuclidean {
                missing_value: params.missing_value.unwrap_or(f64::NAN),
                squared: params.squared,
            })),
            Metric::BrayCurtis => accumulated(Kind::BrayCurtis(BrayCurtis)),
            Metric::Canberra => accumulated(Kind::Canberra(Canberra)),
            Metric::Hamming => accumulated(Kind::Hamming(Hamming)),
            Metric::Jaccard => boolean(Boolean::Jaccard),
            Metric::Dice => boolean(Boolean::Dice),
            Metric::Matching => boolean(Boolean::Matching),
            Metric::RogersTanimoto => boolean(Boolean::RogersTanimoto),
            Metric::RussellRao => accumulated(Kind::Boolean(Boolean::RussellRao)),
            Metric::SokalSneath => boolean(Boolean::SokalSneath),
            Metric::Yule => boolean(Boolean::Yule),
            Metric::Kernel => {
                Self::for_kernel(params.kernel.as_ref().ok_or_else(missing_params)?, rows)
            }
        };
        let weights = weights.or(params.kernel.as_ref().and_then(Builtin::column_gammas));
        prepared.merges_rows |= weights.is_some_and(|weights| weights.contains(&0.0));
        Ok(prepared)
    }

    /// A kernel whose distance is a function of one norm uses the indexes of that norm.
    fn for_kernel(kernel: &Builtin, rows: &Rows<'_>) -> Self {
        let norm = |norm, map| Self::weighted(norm, map, kernel.column_gammas(), rows);
        match kernel.formula() {
            kernel::Formula::Rbf { gamma } => norm(Norm::L2, DistanceMap::Rbf(gamma)),
            kernel::Formula::Laplacian { gamma } => norm(Norm::L1, DistanceMap::Laplacian(gamma)),
            kernel::Formula::Matern { gamma, nu } => {
                norm(Norm::L2, DistanceMap::Matern { gamma, nu })
            }
            kernel::Formula::Linear => Self::euclidean(),
            kernel::Formula::Polynomial { gamma, degree: 1.0, .. } if gamma > 0.0 => {
                norm(Norm::L2, DistanceMap::Scaled(gamma.sqrt()))
            }
            // Unequal rows can coincide, as `x` and `-x` do under an even polynomial.
            _ => Self {
                transform: None,
                measure: Measure::Kernel(KernelDistance::new(kernel)),
                merges_rows: true,
            },
        }
    }

    pub fn euclidean() -> Self {
        Self::from_parts(None, Measure::Norm(Norm::L2, DistanceMap::Identity))
    }

    fn from_parts(transform: Option<Box<dyn Transform>>, measure: Measure) -> Self {
        let merges_rows = transform.as_ref().is_some_and(|transform| transform.merges_rows());
        Self { transform, measure, merges_rows }
    }

    fn weighted(
        norm: Norm,
        distance_map: DistanceMap,
        weights: Option<&[f64]>,
        rows: &Rows<'_>,
    ) -> Self {
        let transform = weights.map(|weights| Box::new(Scale::new(norm, weights, rows)) as _);
        Self::from_parts(transform, Measure::Norm(norm, distance_map))
    }

    /// The transform, if its rounding error requires reranking on the input rows.
    pub fn lossy_transform(&self) -> Option<&dyn LossyTransform> {
        self.transform.as_ref()?.as_lossy()
    }

    /// Fails with the index of the first row for which `metric` is undefined.
    pub fn check_rows(metric: Metric, params: &MetricParams, rows: &Rows<'_>) -> Result<()> {
        if metric == Metric::NanEuclidean {
            return NanEuclidean::check_rows(rows, params.missing_value.unwrap_or(f64::NAN));
        }
        rows.check_finite()?;
        if metric == Metric::Correlation {
            Normalize::check_not_constant(rows, params.weights.as_deref())?;
        }
        Ok(())
    }
}

impl Measure {
    /// A value with the same order as the distance between transformed rows `a` and `b`.
    #[inline]
    pub fn reduced_distance(&self, a: Row<'_>, b: Row<'_>) -> f64 {
        match self {
            Self::Norm(norm, _) => norm.distance(a, b),
            Self::Formula(formula) => formula.distance(a, b),
            Self::Kernel(kernel) => kernel.distance(a, b),
        }
    }

    /// The function from the reduced distance to the distance.
    pub fn distance_map(&self) -> DistanceMap {
        match self {
            Self::Norm(_, distance_map) => *distance_map,
            Self::Formula(_) | Self::Kernel(_) => DistanceMap::Identity,
        }
    }
}
