//! Metrics that are a function of up to three sums over the columns.
//!
//! As in a norm, column `c` is added to partial sum `c % 8`, and a column of two zeros adds 0. So
//! results are bitwise identical for dense and sparse rows at every SIMD level.

mod boolean;
mod correlation;
mod nan_euclidean;
mod simple;

pub(crate) use boolean::{Boolean, ContingencyTable};
pub(crate) use correlation::Correlation;
pub(crate) use nan_euclidean::NanEuclidean;
pub(crate) use simple::{BrayCurtis, Canberra, Hamming, Periodic, Power};

pub(crate) use super::params::PerColumn;
use crate::rows::Row;
use crate::simd::vectorized;

/// The sums for one pair of rows. Unused sums are 0.
pub(crate) type Sums = [f64; 3];

/// The per-column terms of a metric, and the function of their sums that gives the distance.
pub(crate) trait Accumulator: Copy + Sync {
    /// The terms of a column with the values `a` and `b`, which must be 0 if both are 0.
    /// `parameter` is the column's weight or period.
    fn column_terms(self, a: f64, b: f64, parameter: f64) -> Sums;

    /// The distance, or NaN if it is undefined.
    fn finish(self, sums: Sums, weight_sum: f64) -> f64;

    /// A lower bound on the distance, given that each of `sums` is accurate to its `error_bounds`.
    fn lower_bound(self, sums: Sums, error_bounds: Sums, weight_sum: f64) -> f64;

    /// Whether unweighted sums are integers, and so exact.
    const SUMS_ARE_COUNTS: bool = false;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Boolean(Boolean),
    BrayCurtis(BrayCurtis),
    Canberra(Canberra),
    Correlation(Correlation),
    Hamming(Hamming),
    NanEuclidean(NanEuclidean),
    Periodic(Periodic),
    Power(Power),
}

/// Evaluates `$body` with the [`Accumulator`] of a [`Kind`], monomorphized for each.
macro_rules! with_accumulator {
    ($kind:expr, $accumulator:ident => $body:expr) => {{
        use $crate::metric::accumulated::Kind;
        match $kind {
            Kind::Boolean($accumulator) => $body,
            Kind::BrayCurtis($accumulator) => $body,
            Kind::Canberra($accumulator) => $body,
            Kind::Correlation($accumulator) => $body,
            Kind::Hamming($accumulator) => $body,
            Kind::NanEuclidean($accumulator) => $body,
            Kind::Periodic($accumulator) => $body,
            Kind::Power($accumulator) => $body,
        }
    }};
}
pub(crate) use with_accumulator;

#[derive(Clone, Debug)]
pub(crate) struct Formula {
    pub kind: Kind,
    /// The weights, or the periods.
    pub parameters: PerColumn,
    /// The sum of the weights.
    pub weight_sum: f64,
}

impl Formula {
    pub fn new(kind: Kind, parameters: PerColumn, column_count: usize) -> Self {
        Self { kind, weight_sum: parameters.sum(column_count), parameters }
    }

    pub fn has_weights(&self) -> bool {
        matches!(self.parameters, PerColumn::Each(_))
    }

    /// The distance between two rows. It is NaN only if no column is present in both.
    pub fn distance(&self, a: Row<'_>, b: Row<'_>) -> f64 {
        let distance =
            with_accumulator!(self.kind, accumulator => self.evaluate(accumulator, a, b));
        // Only the Russell-Rao formula is nonzero for equal rows.
        if self.kind == Kind::Boolean(Boolean::RussellRao) && self.are_equal(a, b) {
            return 0.0;
        }
        distance
    }

    fn are_equal(&self, a: Row<'_>, b: Row<'_>) -> bool {
        self.evaluate(Hamming, a, b) == 0.0
    }

    fn evaluate<T: Accumulator>(&self, accumulator: T, a: Row<'_>, b: Row<'_>) -> f64 {
        if a.columns.is_some() || b.columns.is_some() {
            let mut partial = PartialSums::default();
            a.zip(b, |c, a, b| {
                partial.add(c % 8, accumulator.column_terms(a, b, self.parameters.get(c)))
            });
            return accumulator.finish(partial.sums(), self.weight_sum);
        }
        vectorized!(_ => {
            let sums = match &self.parameters {
                PerColumn::All(parameter) => {
                    sum_dense_terms(accumulator, a.values, b.values, #[inline(always)] |_| [*parameter; 8])
                }
                PerColumn::Each(parameters) => {
                    sum_dense_terms(accumulator, a.values, b.values, #[inline(always)] |c| load_padded(parameters, c))
                }
            };
            accumulator.finish(sums, self.weight_sum)
        })
    }
}

/// Eight partial sums for each of the [`Sums`].
#[derive(Default)]
struct PartialSums([[f64; 8]; 3]);

impl PartialSums {
    #[inline(always)]
    fn add(&mut self, lane: usize, terms: Sums) {
        self.0[0][lane] += terms[0];
        self.0[1][lane] += terms[1];
        self.0[2][lane] += terms[2];
    }

    #[inline(always)]
    fn sums(&self) -> Sums {
        let sum = |p: &[f64; 8]| p[0] + p[1] + p[2] + p[3] + p[4] + p[5] + p[6] + p[7];
        [sum(&self.0[0]), sum(&self.0[1]), sum(&self.0[2])]
    }
}

/// Loads eight values from offset `start`, padded with zeros.
#[inline(always)]
fn load_padded(values: &[f64], start: usize) -> [f64; 8] {
    match values[start..].first_chunk() {
        Some(chunk) => *chunk,
        None => std::array::from_fn(|lane| values.get(start + lane).copied().unwrap_or(0.0)),
    }
}

#[inline(always)]
fn sum_dense_terms<T: Accumulator>(
    accumulator: T,
    a: &[f64],
    b: &[f64],
    parameters: impl Fn(usize) -> [f64; 8],
) -> Sums {
    let mut partial = PartialSums::default();
    for start in (0..a.len()).step_by(8) {
        let (a, b, parameters) = (load_padded(a, start), load_padded(b, start), parameters(start));
        for lane in 0..8 {
            partial.add(lane, accumulator.column_terms(a[lane], b[lane], parameters[lane]));
        }
    }
    partial.sums()
}
