//! Automatic selection of the graph, the component count and the landmark count, from pilot fits.

mod candidate;
mod connectivity;
mod elbow;
mod graph_selection;
mod landmark_distances;
mod landmarks;
mod neighbor_range;
mod pilot_fit;
mod stretch;

use super::graph::{GraphProblem, Neighborhood};
use super::settings::{Isomap, Neighbors};
use crate::error::{Error, Result};
use crate::neighbors::QueryKind;
use crate::parallel::Exec;
pub use candidate::{Candidate, Verdict};
use elbow::find_elbow;
pub(super) use landmarks::{
    has_enough_landmarks, request_initial_landmarks, request_more_landmarks,
};
use pilot_fit::estimate_residual_variances;

/// The largest embedding dimension that automatic selection considers.
const MAX_COMPONENTS: usize = 20;

/// The landmark count that gives a stable residual variance curve over [`MAX_COMPONENTS`] columns.
const CURVE_LANDMARKS: usize = 256;

/// The neighbor count that replaces a failed selection: scikit-learn's default.
const FALLBACK_COUNT: usize = 5;

/// Calls `fit` with `settings`. If that fails under [`Neighbors::Auto`], calls it again with
/// [`FALLBACK_COUNT`] neighbors, which need less memory, and no edge as long as a denser graph's.
pub(super) fn with_fallback<T>(
    settings: &Isomap,
    exec: &Exec,
    fit: impl Fn(&Isomap) -> Result<T>,
) -> Result<T> {
    match fit(settings) {
        Err(
            Error::InvalidParameter(_)
            | Error::InvalidInput(_)
            | Error::Disconnected { .. }
            | Error::NotConverged { .. }
            | Error::OutOfMemory { .. },
        ) if settings.neighbors == Neighbors::Auto => {
            exec.resume();
            fit(&settings.clone().neighbors(FALLBACK_COUNT))
        }
        result => result,
    }
}

/// The evidence behind the automatic settings. A list is empty if its setting was explicit.
#[derive(Clone, Default)]
pub(super) struct Selection {
    pub candidates: Vec<Candidate>,
    /// The residual variance for each component count, beyond the elbow.
    pub curve: Vec<f64>,
}

impl Selection {
    /// Builds the graph that `settings` specify, or selects one.
    pub fn build_neighborhood(
        &mut self,
        problem: &GraphProblem<'_>,
        settings: &Isomap,
        exec: &Exec,
    ) -> Result<Neighborhood> {
        let rule = match settings.neighbors {
            Neighbors::Nearest(count) => QueryKind::Nearest(count),
            Neighbors::Within(radius) => QueryKind::Within(radius),
            Neighbors::Auto => {
                let graph;
                (graph, self.candidates) = graph_selection::select_graph(problem, settings, exec)?;
                return Ok(graph);
            }
        };
        Neighborhood::new(problem, &problem.search_neighbors(rule, exec)?, rule, settings, exec)
    }

    /// Returns the component count of `settings`, or selects one below `source_count`, the number
    /// of geodesic sources.
    pub fn resolve_component_count(
        &mut self,
        neighborhood: &Neighborhood,
        source_count: usize,
        settings: &Isomap,
        exec: &Exec,
    ) -> Result<usize> {
        if let Some(count) = settings.components {
            return Ok(count);
        }
        let max_components = source_count.saturating_sub(1).clamp(1, MAX_COMPONENTS);
        self.curve = estimate_residual_variances(
            neighborhood,
            CURVE_LANDMARKS,
            max_components,
            settings.max_memory,
            exec,
        )?;
        Ok(find_elbow(&self.curve))
    }
}
