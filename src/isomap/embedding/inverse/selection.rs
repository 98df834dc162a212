//! Selection of a smoother by its leave-one-out error on a sample of the training rows.

use ndarray::{Array1, aview1};

use super::weights::Smoother;
use super::{InverseMap, RIDGE};
use crate::adjacency::arange;
use crate::error::Result;
use crate::neighbors::{Filter, QueryKind, Search, Searchable};
use crate::pairwise::sample::stratified_sample;
use crate::parallel::Exec;
use crate::rows::Rows;

/// The number of rows that are left out in turn. All smoothers see the same ones.
const SAMPLE_SIZE: usize = 256;

/// The neighbor counts of the regressions, besides that of the interpolation.
const NEIGHBOR_COUNTS: [usize; 2] = [30, 100];

/// The ridges of the regressions. The last gives nearly a weighted mean, which suits very noisy
/// data.
const RIDGES: [f64; 3] = [RIDGE, 0.3, 3.0];

/// The data is noise-free if the interpolation leaves less than this fraction of its variance
/// unexplained. A Swiss roll of 1,000 points leaves 0.0003.
const MAX_NOISE_FREE_ERROR: f64 = 2e-3;

/// The smoother of [`Smoothing::Auto`](super::Smoothing::Auto).
pub(super) struct Selected {
    pub smoother: Smoother,
    /// For noisy data, the minimum and maximum of each training column. Otherwise empty.
    pub bounds: Vec<[f64; 2]>,
}

impl InverseMap<'_> {
    pub(super) fn select_smoother(&self, exec: &Exec) -> Result<Selected> {
        let interpolation = self.get_interpolation();
        let counts = [interpolation.neighbor_count()].into_iter().chain(NEIGHBOR_COUNTS);
        let regressions = counts.flat_map(|neighbor_count| {
            RIDGES.map(|ridge| Smoother::Regression { neighbor_count, ridge })
        });
        let smoothers: Vec<_> = [interpolation].into_iter().chain(regressions).collect();
        let (errors, variance) = self.cross_validate(&smoothers, exec)?;
        if errors[0] <= MAX_NOISE_FREE_ERROR * variance {
            return Ok(Selected { smoother: interpolation, bounds: Vec::new() });
        }
        let best = (0..smoothers.len()).min_by(|&a, &b| errors[a].total_cmp(&errors[b]));
        Ok(Selected { smoother: smoothers[best.unwrap_or(0)], bounds: find_bounds(self.rows) })
    }

    /// The summed squared error of each smoother, and that of predicting the mean row.
    fn cross_validate(&self, smoothers: &[Smoother], exec: &Exec) -> Result<(Array1<f64>, f64)> {
        let (embedded, vertices) = (&self.index.points, &self.index.vertices);
        let mut errors = Array1::zeros(smoothers.len());
        if vertices.len() < 2 {
            return Ok((errors, 0.0));
        }
        let queries = stratified_sample(&arange(vertices.len()), SAMPLE_SIZE, 0);
        let max_count = smoothers.iter().map(|smoother| smoother.neighbor_count()).max();
        let kind = QueryKind::Nearest(max_count.unwrap_or(1));
        let search = Search { queries: &queries, candidates: None, kind, filter: Filter::Itself };
        let lists = exec.stage("neighbors", queries.len(), || embedded.search(search, exec))?;

        let column_count = self.rows.width();
        let scratch = || (vec![0.0; column_count], vec![0.0; column_count], Vec::new());
        let evaluate = |(expected, actual, buffer): &mut (Vec<f64>, Vec<f64>, Vec<f64>), index| {
            let mut read = |index: usize, out: &mut [f64]| {
                out.fill(0.0);
                self.rows.read(vertices[queries[index] as usize], buffer).write_dense(out);
            };
            read(index, expected);
            // Half the squared distance between two unrelated rows estimates the variance.
            read((index + queries.len() / 2) % queries.len(), actual);
            let variance = 0.5 * self.weighted_mean.compute_squared_error(expected, actual);
            let point = aview1(embedded.rows.row(queries[index] as usize).values);
            let compute_error = |&smoother: &Smoother| {
                actual.fill(0.0);
                self.reconstruct_row(smoother, point, &lists[index], actual);
                self.weighted_mean.compute_squared_error(expected, actual)
            };
            Ok((smoothers.iter().map(compute_error).collect::<Array1<_>>(), variance))
        };
        let mut total_variance = 0.0;
        exec.fold(0..queries.len(), scratch, evaluate, |(row_errors, variance)| {
            errors += &row_errors;
            total_variance += variance;
        })?;
        Ok((errors, total_variance))
    }
}

/// The minimum and maximum of each column of `rows`, including implicit zeros and ignoring NaN.
fn find_bounds(rows: &Rows<'_>) -> Vec<[f64; 2]> {
    let mut bounds = vec![[f64::NAN; 2]; rows.width()];
    let mut stored_counts = vec![0; rows.width()];
    let mut buffer = Vec::new();
    let include = |[min, max]: [f64; 2], value: f64| [min.min(value), max.max(value)];
    for index in 0..rows.len() {
        for (column, value) in rows.read(index, &mut buffer).entries() {
            bounds[column] = include(bounds[column], value);
            stored_counts[column] += 1;
        }
    }
    for (bounds, _) in bounds.iter_mut().zip(stored_counts).filter(|pair| pair.1 < rows.len()) {
        *bounds = include(*bounds, 0.0);
    }
    bounds
}
