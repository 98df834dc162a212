//! Stress refinement: from the classical solution, minimizes the weighted stress
//! `sum w (e - d)^2` of embedded distances e against target distances d, with `w = 1 / d^2`.
//!
//! [`local`] sums over the graph's edges, and [`global`] over all geodesics. Both run L-BFGS,
//! preconditioned by multigrid on the Laplacian of the weights. All lengths in this module are in
//! the embedding's `unit`, in which the longest geodesic is about 1.

mod anchors;
mod edge_terms;
mod global;
mod laplacian;
mod lbfgs;
mod local;
mod multigrid;
mod pair_terms;
mod patches;
mod stitching;
mod stress;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use ndarray::{Array1, Array2, Axis, s};

pub(super) use global::Pivots;

use super::embedding::Embedding;
use super::graph::Neighborhood;
use super::settings::Refine;
use crate::adjacency::{Adjacency, Neighbor};
use crate::error::Result;
use crate::ids::Vertex;
use crate::linalg::{product, symmetric_eigen};
use crate::parallel::Exec;
use crate::paths::Paths;

/// A query is a training row if its distance to it is at most this fraction of its longest edge.
/// A callback or a precomputed matrix may not give an exact 0.
const DUPLICATE_TOLERANCE: f64 = 1e-6;

/// The iterations that the progress report expects at first.
const EXPECTED_ITERATIONS: usize = 60;

/// The result of a refinement, apart from the coordinates.
pub(super) struct Refinement {
    /// sqrt(sum w (e - d)^2 / sum w d^2).
    pub stress: f64,
    pub terms: QueryTerms,
}

/// Defines the stress terms of a new sample.
pub(super) enum QueryTerms {
    /// One for each of its edges, with the weight `1 / max(d, distance_floor)^2`.
    Local {
        distance_floor: f64,
    },
    Global(Pivots),
}

impl Refinement {
    /// Replaces the coordinates of the fitted vertices with refined ones, which are centered and on
    /// their principal axes, and the eigenvalues with their sums of squares. Zero columns stay
    /// zero.
    pub fn fit(
        mode: Refine,
        embedding: &mut Embedding,
        neighborhood: &Neighborhood,
        paths: &Arc<Paths<'static>>,
        exec: &Exec,
    ) -> Result<Self> {
        let dimension = embedding.eigenvalues.partition_point(|&value| value > 0.0).max(1);
        let active = s![.., ..dimension];
        let mut points = embedding.coordinates.slice(active).as_standard_layout().into_owned();
        points /= embedding.unit;
        let mut multiplicities = neighborhood.unique_rows.multiplicities();
        for (vertex, multiplicity) in multiplicities.iter_mut().enumerate() {
            *multiplicity *= f64::from(neighborhood.is_fitted(Vertex::new(vertex)));
        }
        let refinement = exec.stage("refinement", EXPECTED_ITERATIONS, || match mode {
            Refine::Local => local::refine(&mut points, neighborhood, embedding.unit, exec),
            Refine::Global => global::refine(&mut points, &multiplicities, embedding, paths, exec),
        })?;

        let weights = Array1::from(multiplicities).insert_axis(Axis(1));
        points -= &(product(weights.t(), points.view()) / weights.sum());
        let scatter = product((&points * &weights).t(), points.view());
        let (values, axes) = symmetric_eigen(scatter.view())?;
        let coordinates = product(points.view(), axes.t()) * embedding.unit;
        embedding.coordinates.slice_mut(active).assign(&coordinates);
        for (eigenvalue, value) in embedding.eigenvalues.iter_mut().zip(values) {
            *eigenvalue = value.max(0.0) * embedding.unit * embedding.unit;
        }
        Ok(refinement)
    }

    pub fn mode(&self) -> Refine {
        match self.terms {
            QueryTerms::Local { .. } => Refine::Local,
            QueryTerms::Global(_) => Refine::Global,
        }
    }

    /// The coordinates that minimize each new sample's stress, given its `edges` to fitted
    /// vertices, whose coordinates are fixed. `get_paths` is called only if geodesics are needed.
    pub fn embed<'a>(
        &self,
        edges: &Adjacency,
        embedding: &Embedding,
        get_paths: impl FnOnce() -> Result<&'a Arc<Paths<'static>>>,
        exec: &Exec,
    ) -> Result<Array2<f64>> {
        let mut points = match &self.terms {
            QueryTerms::Local { distance_floor } => {
                local::embed(edges, *distance_floor, embedding, exec)?
            }
            QueryTerms::Global(pivots) => pivots.embed(edges, embedding, get_paths, exec)?,
        };
        points *= embedding.unit;
        for (mut point, edges) in points.outer_iter_mut().zip(edges.iter()) {
            if let Some(vertex) = find_duplicate(edges) {
                point.assign(&embedding.coordinates.row(vertex));
            }
        }
        Ok(points)
    }
}

/// The vertex that a query with these `edges` duplicates, if any.
fn find_duplicate(edges: &[Neighbor]) -> Option<usize> {
    let shortest = edges.iter().min_by_key(|edge| edge.key())?;
    let longest = edges.iter().max_by_key(|edge| edge.key())?;
    (shortest.distance <= DUPLICATE_TOLERANCE * longest.distance).then_some(shortest.index as usize)
}
