//! Incremental fitting: a new `Fit` from an existing one and added rows.

use ndarray::Array2;

use super::auto::{self, Selection};
use super::cluster::Cluster;
use super::fit::{Fit, Solution, SolveRequest};
use super::geodesics::LandmarkRequest;
use super::graph::{GraphProblem, Neighborhood};
use super::input::Input;
use super::settings::{Isomap, Landmarks, Neighbors};
use crate::error::{Result, ensure};
use crate::neighbors::QueryKind;
use crate::parallel::Exec;

/// An automatically selected graph is retained once the model has this number of vertices. Below
/// it, the data may not show its shape yet, and selecting again takes only milliseconds.
const MIN_RETAINED_SELECTION_SIZE: usize = 750;

impl Fit {
    /// `input` holds the new rows or, for a callback metric, all samples. The metric, the edge rule
    /// and the component count are taken from this fit.
    pub fn with_added_rows(
        &self,
        input: Input<'_>,
        settings: &Isomap,
        cluster: Option<&dyn Cluster>,
        exec: &Exec,
    ) -> Result<Self> {
        self.check_unchanged(settings)?;
        let (metric, metric_params) = (self.settings.metric, self.settings.metric_params.clone());
        let settings = &Isomap { metric, metric_params, ..settings.clone() };
        let old = &self.neighborhood;
        let training = input.into_extended_training_set(
            &old.unique_rows,
            self.features.as_ref(),
            settings,
            exec,
        )?;
        settings.check(training.unique_rows.vertex.len())?;
        let problem = GraphProblem::new(&training, settings.approximate, cluster);

        let (neighborhood, selection, solution) = if self.should_reselect(&problem, settings) {
            auto::with_fallback(settings, exec, |settings| {
                let mut selection = Selection { candidates: Vec::new(), ..self.selection.clone() };
                let neighborhood = selection.build_neighborhood(&problem, settings, exec)?;
                let solution =
                    self.solve_extended(&problem, &neighborhood, settings, cluster, exec)?;
                Ok((neighborhood, selection, solution))
            })?
        } else {
            let neighborhood = old.with_added_rows(&problem, settings, exec)?;
            let solution = self.solve_extended(&problem, &neighborhood, settings, cluster, exec)?;
            (neighborhood, self.selection.clone(), solution)
        };
        Ok(Self::assemble(settings, training, neighborhood, selection, solution))
    }

    /// Whether the graph was selected automatically, from too few rows to be retained.
    fn should_reselect(&self, problem: &GraphProblem<'_>, settings: &Isomap) -> bool {
        let (old_count, new_count) =
            (self.neighborhood.graph.len(), problem.unique_rows.first.len());
        // Selection evaluates a callback on all pairs again. Doing so only at each power of two
        // keeps the total quadratic in the row count.
        let is_affordable = !problem.is_callback || new_count.ilog2() > old_count.ilog2();
        let is_auto =
            [&self.settings, settings].iter().all(|both| both.neighbors == Neighbors::Auto);
        is_auto && old_count < MIN_RETAINED_SELECTION_SIZE && is_affordable
    }

    /// Embeds the extended `neighborhood`, starting from and aligned to the previous embedding.
    fn solve_extended(
        &self,
        problem: &GraphProblem<'_>,
        neighborhood: &Neighborhood,
        settings: &Isomap,
        cluster: Option<&dyn Cluster>,
        exec: &Exec,
    ) -> Result<Solution> {
        let old_to_new = problem.unique_rows.map_old_vertices(&self.neighborhood.unique_rows);
        let (previous, multiplicities) =
            self.remap_coordinates(&old_to_new, neighborhood.graph.len());
        let landmarks = self.update_landmarks(neighborhood, settings);
        let start =
            landmarks.is_none().then(|| make_warm_start(&previous, &multiplicities, neighborhood));
        let components = self.embedding.component_count();
        let solve_request = SolveRequest {
            landmarks,
            components,
            initial_coordinates: start.as_ref().map(|start| start.view()),
        };
        let mut solution = solve_request.solve(problem, neighborhood, settings, cluster, exec)?;
        solution.embedding.align_procrustes(&previous, &multiplicities)?;
        Ok(solution)
    }

    fn check_unchanged(&self, settings: &Isomap) -> Result<()> {
        let edge_rule = &self.neighborhood.edge_rule;
        let same_graph = match (settings.neighbors, edge_rule.rule) {
            (Neighbors::Auto, QueryKind::Nearest(_)) => edge_rule.mutual || !settings.mutual,
            (Neighbors::Nearest(a), QueryKind::Nearest(b)) => {
                a == b && settings.mutual == edge_rule.mutual
            }
            (Neighbors::Within(a), QueryKind::Within(b)) => {
                a == b && settings.mutual == edge_rule.mutual
            }
            _ => false,
        };
        let same_components =
            settings.components.is_none_or(|count| count == self.embedding.component_count());
        ensure!(
            same_graph && settings.conformal == edge_rule.conformal && same_components,
            InvalidParameter,
            "the neighbor settings or the number of components have been changed since the fit, \
             so partial_fit cannot add rows; call fit with all rows"
        );
        Ok(())
    }

    /// Returns the previous coordinates and multiplicities, indexed by the `vertex_count` new
    /// vertices. Both are zero for an added vertex.
    fn remap_coordinates(
        &self,
        old_to_new: &[u32],
        vertex_count: usize,
    ) -> (Array2<f64>, Vec<f64>) {
        let mut previous = Array2::zeros((vertex_count, self.embedding.component_count()));
        let mut multiplicities = vec![0.0; vertex_count];
        let old = self
            .embedding
            .coordinates
            .outer_iter()
            .zip(self.neighborhood.unique_rows.multiplicities());
        for (&vertex, (point, multiplicity)) in old_to_new.iter().zip(old) {
            previous.row_mut(vertex as usize).assign(&point);
            multiplicities[vertex as usize] += multiplicity;
        }
        (previous, multiplicities)
    }

    /// Resamples the landmarks, so that they cover the added rows. Explicit landmark rows are
    /// retained, and get 1% more sampled ones per 1% of growth in the row count, up to twice their
    /// number.
    fn update_landmarks(
        &self,
        neighborhood: &Neighborhood,
        settings: &Isomap,
    ) -> Option<LandmarkRequest> {
        let mut request = auto::request_initial_landmarks(settings, neighborhood.fitted_count())?;
        match &settings.landmarks {
            Some(Landmarks::Rows(rows)) => {
                let previous_count = match (&self.settings.landmarks, &self.landmark_rows) {
                    (Some(Landmarks::Rows(required)), Some(all)) => {
                        all.len().saturating_sub(required.len())
                    }
                    _ => 0,
                };
                // The increments telescope, so their sum does not depend on the batch sizes.
                let scheduled_count =
                    |row_count: usize| (rows.len() as f64 * (row_count as f64).ln()) as usize;
                let added_count = scheduled_count(neighborhood.row_count())
                    - scheduled_count(self.neighborhood.row_count());
                request.sample_count = rows.len().min(previous_count + added_count);
            }
            Some(Landmarks::Auto) if self.landmark_rows.is_some() => {
                request.sample_count = request.sample_count.max(self.embedding.sources.len());
            }
            _ => {}
        }
        Some(request)
    }
}

/// The `previous` coordinates, with each added vertex at the mean of its embedded neighbors.
fn make_warm_start(
    previous: &Array2<f64>,
    multiplicities: &[f64],
    neighborhood: &Neighborhood,
) -> Array2<f64> {
    let mut start = previous.mapv(|value| if value.is_nan() { 0.0 } else { value });
    for vertex in (0..multiplicities.len()).filter(|&vertex| multiplicities[vertex] == 0.0) {
        let neighbors = neighborhood.graph.neighbors(vertex).map(|(neighbor, _)| neighbor);
        let is_embedded =
            |&neighbor: &usize| multiplicities[neighbor] > 0.0 && !previous[[neighbor, 0]].is_nan();
        let embedded: Vec<_> = neighbors.filter(is_embedded).collect();
        for &neighbor in &embedded {
            start
                .row_mut(vertex)
                .scaled_add((embedded.len() as f64).recip(), &previous.row(neighbor));
        }
    }
    start
}
