//! The inverse transform: feature rows as weighted means of the nearest embedded training rows.

mod selection;
mod weights;

use std::sync::OnceLock;

use ndarray::{Array2, ArrayView1, ArrayView2, Axis};

use crate::adjacency::{Adjacency, Neighbor, arange};
use crate::error::{Result, ensure};
use crate::memory::check_memory;
use crate::metric::WeightedMean;
use crate::neighbors::{Filter, MetricSpace, QueryKind, Search, Searchable};
use crate::parallel::{Exec, cached};
use crate::rows::Rows;
use selection::Selected;
use weights::Smoother;

/// The ridge of a regression, which only guards against collinear neighbors.
const RIDGE: f64 = 1e-3;

/// Embedded points that one parallel task reconstructs.
const POINTS_PER_TASK: usize = 128;

/// How the inverse transform averages the training rows near a point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Smoothing {
    /// Selects the interpolation or a regression by leave-one-out error, once per fit. For noisy
    /// data, the result is clipped to the range of each training column.
    #[default]
    Auto,
    /// A weighted local linear regression on this number of neighbors. 0 interpolates instead, so
    /// that a training row's coordinates return that row.
    Neighbors(usize),
}

impl From<usize> for Smoothing {
    fn from(neighbor_count: usize) -> Self {
        Self::Neighbors(neighbor_count)
    }
}

/// The state that inverse transforms of one embedding share.
pub(crate) struct EmbeddingIndex {
    /// The vertices that have coordinates.
    vertices: Vec<usize>,
    /// Their coordinates.
    points: MetricSpace,
    selected: OnceLock<Selected>,
}

impl EmbeddingIndex {
    pub(super) fn new(coordinates: &Array2<f64>) -> Result<Self> {
        let (row_count, column_count) = coordinates.dim();
        let describe = || format!("searching an embedding of {row_count} rows");
        let bytes = 8.0 * row_count as f64 * (column_count + 3) as f64;
        check_memory(bytes, describe, "free some memory")?;
        let is_embedded = |&vertex: &usize| !coordinates[[vertex, 0]].is_nan();
        let vertices: Vec<_> = (0..row_count).filter(is_embedded).collect();
        let points = Rows::from(coordinates).select(vertices.iter().copied());
        Ok(Self { vertices, points: MetricSpace::euclidean(points), selected: OnceLock::new() })
    }
}

pub(super) struct InverseMap<'a> {
    pub index: &'a EmbeddingIndex,
    /// The features of each vertex.
    pub rows: &'a Rows<'a>,
    pub weighted_mean: &'a WeightedMean,
}

impl InverseMap<'_> {
    /// A dense feature row for each of `points`.
    pub fn reconstruct(
        &self,
        points: ArrayView2<'_, f64>,
        smoothing: Smoothing,
        exec: &Exec,
    ) -> Result<Array2<f64>> {
        let (point_count, column_count) = (points.nrows(), self.rows.width());
        let queries = self.index.points.queries(points.into())?;
        let (smoother, bounds) = self.resolve_smoothing(smoothing, exec)?;
        let neighbor_count = smoother.neighbor_count().min(self.index.vertices.len());
        check_memory(
            point_count as f64 * (8.0 * column_count as f64 + Adjacency::bytes(1, neighbor_count)),
            || format!("{point_count} dense rows of {column_count} columns"),
            "pass fewer points at a time",
        )?;
        let kind = QueryKind::Nearest(neighbor_count);
        let search =
            Search { queries: &arange(point_count), candidates: None, kind, filter: Filter::None };
        let lists = exec.stage("neighbors", point_count, || queries.search(search, exec))?;

        let mut rows = Array2::zeros((point_count, column_count));
        let tasks = rows.axis_chunks_iter_mut(Axis(0), POINTS_PER_TASK).enumerate();
        exec.for_each(
            tasks,
            || (),
            |_, (task, mut rows)| {
                for (mut row, index) in rows.outer_iter_mut().zip(task * POINTS_PER_TASK..) {
                    let is_finite = lists[index].iter().all(|next| next.distance.is_finite());
                    ensure!(is_finite, InvalidInput, "row {index} is too far from the embedding");
                    let row = row.as_slice_mut().unwrap_or_default();
                    self.reconstruct_row(smoother, points.row(index), &lists[index], row);
                    // NaN marks a missing value, and is not clipped.
                    let present = row.iter_mut().zip(bounds).filter(|pair| !pair.0.is_nan());
                    present.for_each(|(value, &[min, max])| *value = value.max(min).min(max));
                }
                Ok(())
            },
        )?;
        Ok(rows)
    }

    /// The smoother, and the bounds to which each column is clipped, if any.
    fn resolve_smoothing(
        &self,
        smoothing: Smoothing,
        exec: &Exec,
    ) -> Result<(Smoother, &[[f64; 2]])> {
        Ok(match smoothing {
            Smoothing::Neighbors(0) => (self.get_interpolation(), &[]),
            Smoothing::Neighbors(neighbor_count) => {
                (Smoother::Regression { neighbor_count, ridge: RIDGE }, &[])
            }
            Smoothing::Auto => {
                let selected = cached(&self.index.selected, || self.select_smoother(exec))?;
                (selected.smoother, &selected.bounds)
            }
        })
    }

    /// Enough neighbors to surround a point in every direction.
    fn get_interpolation(&self) -> Smoother {
        Smoother::Interpolation { neighbor_count: 2 * self.index.points.rows.width() + 8 }
    }

    /// Writes the features of `point` to `out`, which must be zeroed.
    fn reconstruct_row(
        &self,
        smoother: Smoother,
        point: ArrayView1<'_, f64>,
        neighbors: &[Neighbor],
        out: &mut [f64],
    ) {
        let weights = smoother.compute_weights(point, neighbors, &self.index.points.rows);
        let vertices = neighbors.iter().map(|next| self.index.vertices[next.index as usize]);
        let weighted: Vec<_> = vertices.zip(weights).collect();
        self.weighted_mean.mean(self.rows, &weighted, out);
    }
}
