//! Passes over the geodesic blocks, on local threads or on a cluster.

use std::ops::Range;

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

use super::blocks::Blocks;
use super::extension::Targets;
use super::products::{Padded, unpad};
use crate::error::Result;
use crate::ids::Position;
use crate::isomap::cluster::{Cluster, JobKind, MESSAGE, TaskResult, broadcast_job, run_request};
use crate::parallel::Exec;

/// Allocating and sending a task's sums costs about as much as one block, so a task has at least
/// `MIN_TASK_BLOCKS` blocks.
const MIN_TASK_BLOCKS: usize = 8;

/// A sum over the blocks that can be distributed. Matrices have a column for each source.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Product { vectors: Array2<f64>, is_approximate: bool },
    Triangle,
    Extension { weights: Array2<f64>, targets: Option<Vec<Position>> },
}

impl Request {
    /// The contribution of `chunks` to the result.
    pub fn evaluate(
        &self,
        blocks: &Blocks<'_>,
        chunks: Vec<Range<usize>>,
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        match self {
            Self::Product { vectors, is_approximate } => {
                blocks.product(vectors.view(), *is_approximate, chunks, exec)
            }
            Self::Triangle => blocks.triangle(chunks, exec),
            Self::Extension { weights, targets } => {
                let indices: Vec<_> = chunks.into_iter().rev().flatten().collect();
                let all = Targets::All(blocks.paths.len());
                let targets = targets.as_deref().map_or(all, Targets::Positions);
                blocks.extension(&indices, targets, &Padded::new(weights.t()), exec)
            }
        }
    }
}

/// Each pass advances the current progress stage by its number of sources.
pub(crate) struct Passes<'a> {
    pub blocks: &'a Blocks<'a>,
    cluster: Option<&'a dyn Cluster>,
}

impl<'a> Passes<'a> {
    pub fn new(blocks: &'a Blocks<'a>, cluster: Option<&'a dyn Cluster>) -> Result<Self> {
        if let Some(cluster) = cluster {
            broadcast_job(cluster, &JobKind::<_, ()>::Passes(blocks))?;
        }
        Ok(Self { blocks, cluster })
    }

    /// The matrix of squared geodesics among the sources, times each row of `vectors`. If
    /// `is_approximate`, the result may have only five significant digits.
    pub fn product(
        &self,
        vectors: Array2<f64>,
        is_approximate: bool,
        exec: &Exec,
    ) -> Result<Array2<f64>> {
        let (count, len) = vectors.dim();
        let sums = self.run(&Request::Product { vectors, is_approximate }, exec)?;
        Ok(unpad(sums, len, count).t().as_standard_layout().into_owned())
    }

    /// The squared geodesics among the sources.
    pub fn squares(&self, exec: &Exec) -> Result<Array2<f64>> {
        let (len, side) =
            (self.blocks.source_count(), self.blocks.block_count() * self.blocks.block_width());
        let triangle = self.run(&Request::Triangle, exec)?;
        Ok(Array2::from_shape_fn((len, len), |(i, j)| triangle[i.max(j) * side + i.min(j)]))
    }

    /// For each target (by default, each position), the dot products of its squared geodesics to
    /// the sources with the rows of `weights`. The result is not contiguous. Requires landmarks.
    pub fn extension(
        &self,
        weights: ArrayView2<'_, f64>,
        targets: Option<Vec<Position>>,
        exec: &Exec,
    ) -> Result<Array2<f64>> {
        let rows = targets.as_ref().map_or(self.blocks.paths.len(), Vec::len);
        let sums = self.run(&Request::Extension { weights: weights.to_owned(), targets }, exec)?;
        Ok(unpad(sums, rows, weights.nrows()))
    }

    fn run(&self, request: &Request, exec: &Exec) -> Result<Vec<f64>> {
        let (chunks, len) = (self.blocks.all_chunks(), self.blocks.source_count());
        exec.expect_at_least(len);
        let Some(cluster) = self.cluster else {
            return request.evaluate(self.blocks, chunks, exec);
        };
        let max_tasks = chunks.len().max(self.blocks.block_count() / MIN_TASK_BLOCKS);
        match run_request(cluster, request, max_tasks, len, exec)? {
            TaskResult::Sum(sums) => Ok(sums),
            TaskResult::Chunks(_) => Err(MESSAGE.corrupt("expected sums, but found chunks")),
        }
    }
}
