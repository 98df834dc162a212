//! The inputs in which neighbors are found and ranked: features, a distance matrix or a callback.

use super::dispatch::{rank_callback, rank_features};
use super::duplicates::DuplicateGroups;
use super::penalty::Penalty;
use crate::adjacency::{Adjacency, arange};
use crate::duplicates::UniqueRows;
use crate::error::{Result, ensure};
use crate::metric::{Distance, Metric, MetricParams};
use crate::neighbors::{
    CallbackSearch, Filter, MetricSpace, PairwiseDistances, PrecomputedSpace, QueryKind, Search,
    Searchable, Tiling, from_pair_function,
};
use crate::parallel::Exec;
use crate::precomputed::Matrix;
use crate::rows::Rows;

/// A tile's samples stay in the cache, and a slow distance can still be cancelled promptly.
const SAMPLE_TILING: Tiling =
    Tiling { queries: 64, candidates: 512, parallel: true, symmetric: true };

/// A matrix is read along its rows, and need not be symmetric.
const MATRIX_TILING: Tiling =
    Tiling { queries: 8, candidates: 1024, parallel: true, symmetric: false };

/// The input samples and their distances: feature rows, a distance matrix or a distance function.
pub struct Original<'a>(pub(crate) Kind<'a>);

pub(crate) enum Kind<'a> {
    Rows(Rows<'a>, Metric, Box<MetricParams>),
    Distances(Rows<'a>),
    Callback { row_count: usize, pairs: Box<dyn PairwiseDistances + 'a>, tiling: Tiling },
}

impl<'a> Original<'a> {
    /// Feature rows, dense or sparse.
    pub fn rows(rows: impl Into<Rows<'a>>, metric: Metric) -> Self {
        Self::rows_with(rows, metric, MetricParams::new())
    }

    /// Feature rows, under a metric with weights or other parameters.
    pub fn rows_with(rows: impl Into<Rows<'a>>, metric: Metric, params: MetricParams) -> Self {
        Self(Kind::Rows(rows.into(), metric, Box::new(params)))
    }

    /// A square matrix of distances. Trustworthiness requires all of them. For continuity, a sparse
    /// matrix of each row's nearest neighbors is enough.
    pub fn distances(matrix: impl Into<Rows<'a>>) -> Self {
        Self(Kind::Distances(matrix.into()))
    }

    /// Samples of any type, with the caller's own distance.
    pub fn samples<T: Sync>(samples: &'a [T], distance: impl Distance<T> + 'a) -> Self {
        let pairs = from_pair_function(move |a, b| distance.distance(&samples[a], &samples[b]));
        Self::from_callback(samples.len(), pairs, SAMPLE_TILING)
    }

    pub(crate) fn from_callback(
        row_count: usize,
        pairs: impl PairwiseDistances + 'a,
        tiling: Tiling,
    ) -> Self {
        Self(Kind::Callback { row_count, pairs: Box::new(pairs), tiling })
    }

    pub(super) fn len(&self) -> usize {
        match &self.0 {
            Kind::Rows(rows, ..) | Kind::Distances(rows) => rows.len(),
            Kind::Callback { row_count, .. } => *row_count,
        }
    }

    /// Validates the samples. Duplicates are not merged, since each has a rank.
    pub(super) fn prepare(self, exec: &Exec) -> Result<Prepared<'a>> {
        let rows = arange(self.len());
        let samples = match self.0 {
            Kind::Rows(rows, metric, params) => {
                let space = MetricSpace::keep_duplicates(&rows, metric, &params, exec)?;
                let space = space.with_equalized_duplicates(exec)?;
                let groups = DuplicateGroups::find_if_frequent(&space.rows, exec)?;
                Samples::Features(Box::new(space), groups)
            }
            Kind::Distances(matrix) => {
                let matrix = Matrix::new(matrix, exec)?;
                matrix.check_not_connectivity()?;
                Samples::Precomputed(Box::new(PrecomputedSpace::new(
                    matrix,
                    UniqueRows::identity(rows.len())?,
                )))
            }
            Kind::Callback { pairs, tiling, .. } => Samples::Callback(pairs, tiling),
        };
        Ok(Prepared { rows, samples })
    }
}

pub(super) struct Prepared<'a> {
    /// `0..row_count`.
    rows: Vec<u32>,
    samples: Samples<'a>,
}

enum Samples<'a> {
    Features(Box<MetricSpace>, Option<DuplicateGroups>),
    Precomputed(Box<PrecomputedSpace<'a>>),
    Callback(Box<dyn PairwiseDistances + 'a>, Tiling),
}

impl Prepared<'_> {
    /// The `count` nearest neighbors of each row.
    pub fn find_neighbors(&self, count: usize, exec: &Exec) -> Result<Adjacency> {
        let rows = self.rows.as_slice();
        let kind = QueryKind::Nearest(count);
        let search = Search { queries: rows, candidates: None, kind, filter: Filter::Itself };
        let lists = match &self.samples {
            Samples::Features(space, Some(groups)) => groups.find_neighbors(space, count, exec)?,
            Samples::Features(space, None) => space.search(search, exec)?,
            Samples::Precomputed(space) => space.search(search, exec)?,
            Samples::Callback(pairs, tiling) => {
                CallbackSearch { distances: &**pairs, tiling: *tiling, row_numbers: rows }
                    .search(search, exec)?
            }
        };
        for (row, list) in lists.iter().enumerate() {
            let known_count = list.len();
            ensure!(
                known_count == count,
                InvalidInput,
                "row {row} has distances to only {known_count} others, but n_neighbors is {count}"
            );
        }
        Ok(lists)
    }

    /// The total penalty of each row's `targets`.
    pub fn rank_targets(&self, targets: Adjacency, exec: &Exec) -> Result<Penalty> {
        match &self.samples {
            Samples::Features(space, groups) => {
                rank_features(space, groups.as_ref(), targets, exec)
            }
            Samples::Precomputed(space) => {
                let matrix = &space.matrix;
                ensure!(
                    !matrix.is_sparse(),
                    InvalidInput,
                    "trustworthiness needs the distances of all pairs, and a sparse matrix holds only some"
                );
                let pairs = |a: &[u32], b: &[u32], out: &mut Vec<f64>| {
                    for &a in a {
                        out.extend(b.iter().map(|&b| matrix.get(a as usize, b as usize)));
                    }
                    Ok(())
                };
                rank_callback(&pairs, MATRIX_TILING, &targets, exec)
            }
            Samples::Callback(pairs, tiling) => rank_callback(&**pairs, *tiling, &targets, exec),
        }
    }
}
