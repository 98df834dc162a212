//! The Isomap pipeline (graph, geodesics, classical scaling) and its result.

use std::sync::OnceLock;

use ndarray::ArrayView2;

use super::auto::{self, Selection};
use super::cluster::Cluster;
use super::embedding::{Embedding, EmbeddingRequest, OutOfSampleMap};
use super::geodesics::{Geodesics, LandmarkRequest};
use super::graph::{GraphProblem, Neighborhood};
use super::input::{Input, TrainingSet};
use super::refinement::Refinement;
use super::settings::Isomap;
use crate::error::Result;
use crate::neighbors::MetricSpace;
use crate::parallel::{Exec, cached};
use crate::paths::PathMethod;
use crate::precomputed::RowHashes;

/// The immutable state of a fitted model, for any kind of input.
pub(super) struct Fit {
    pub settings: Isomap,
    /// The unique training rows, if the metric is built in.
    pub features: Option<MetricSpace>,
    /// Row hashes of a precomputed matrix, by which `transform` recognizes training rows.
    pub row_hashes: RowHashes,
    pub neighborhood: Neighborhood,
    /// The row indices of the landmarks, whether selected or passed by the caller.
    pub landmark_rows: Option<Vec<usize>>,
    pub embedding: Embedding,
    pub refinement: Option<Refinement>,
    pub selection: Selection,
    /// Not serialized: a loaded model rebuilds it on first use.
    pub out_of_sample_map: OnceLock<OutOfSampleMap>,
}

/// The parameters of steps 2 and 3 (geodesics and classical scaling).
pub(super) struct SolveRequest<'a> {
    /// `None` for an exact fit.
    pub landmarks: Option<LandmarkRequest>,
    pub components: usize,
    /// A warm start for the eigensolver, with a row per vertex.
    pub initial_coordinates: Option<ArrayView2<'a, f64>>,
}

pub(super) struct Solution {
    geodesics: Geodesics<'static>,
    pub embedding: Embedding,
    refinement: Option<Refinement>,
}

impl SolveRequest<'_> {
    /// Runs steps 2 and 3. Retries in float64 if quantization error dominates an eigenvalue, and
    /// with more landmarks while [`Landmarks::Auto`](super::Landmarks::Auto) misses its tolerance.
    pub fn solve(
        self,
        problem: &GraphProblem<'_>,
        neighborhood: &Neighborhood,
        settings: &Isomap,
        cluster: Option<&dyn Cluster>,
        exec: &Exec,
    ) -> Result<Solution> {
        let Self { mut landmarks, components, initial_coordinates } = self;
        let request = EmbeddingRequest {
            vertex_count: neighborhood.graph.len(),
            component_count: components,
            initial_coordinates,
        };
        let mut may_quantize = true;
        loop {
            let geodesics =
                Geodesics::new(neighborhood, landmarks.as_ref(), may_quantize, settings, exec)?;
            let embedding = Embedding::new(&geodesics, request, settings, cluster, exec)?;
            if !geodesics.resolves_eigenvalues(&embedding.eigenvalues) {
                may_quantize = false;
                continue;
            }
            if auto::has_enough_landmarks(settings, &embedding) {
                return Solution::new(geodesics, embedding, problem, neighborhood, settings, exec);
            }
            landmarks =
                auto::request_more_landmarks(settings, &embedding, neighborhood.fitted_count());
        }
    }
}

impl Solution {
    /// Refines `embedding` if `settings` ask for it, and embeds the vertices that were not fitted.
    fn new(
        geodesics: Geodesics<'static>,
        mut embedding: Embedding,
        problem: &GraphProblem<'_>,
        neighborhood: &Neighborhood,
        settings: &Isomap,
        exec: &Exec,
    ) -> Result<Self> {
        let paths = &geodesics.blocks.paths;
        let refine = |mode| Refinement::fit(mode, &mut embedding, neighborhood, paths, exec);
        let refinement = settings.refine.map(refine).transpose()?;
        let embed = |edges, embedding: &Embedding| match &refinement {
            Some(refinement) => refinement.embed(&edges, embedding, || Ok(paths), exec),
            None => OutOfSampleMap::new(paths.clone(), embedding, 0).embed(edges, embedding, exec),
        };
        embedding.embed_unfitted_vertices(problem.space, neighborhood, embed, exec)?;
        Ok(Self { geodesics, embedding, refinement })
    }
}

impl Fit {
    pub fn new(
        input: Input<'_>,
        settings: &Isomap,
        cluster: Option<&dyn Cluster>,
        exec: &Exec,
    ) -> Result<Self> {
        settings.check(input.len())?;
        let training = input.into_training_set(settings, exec)?;
        let problem = GraphProblem::new(&training, settings.approximate, cluster);

        let (neighborhood, selection, mut solution) =
            auto::with_fallback(settings, exec, |settings| {
                let mut selection = Selection::default();
                let neighborhood = selection.build_neighborhood(&problem, settings, exec)?;
                let landmarks =
                    auto::request_initial_landmarks(settings, neighborhood.fitted_count());
                let source_count =
                    landmarks.as_ref().map_or(neighborhood.fitted_count(), |request| {
                        request.count_vertices(&neighborhood)
                    });
                let components = selection.resolve_component_count(
                    &neighborhood,
                    source_count,
                    settings,
                    exec,
                )?;
                let solve_request =
                    SolveRequest { landmarks, components, initial_coordinates: None };
                let solution =
                    solve_request.solve(&problem, &neighborhood, settings, cluster, exec)?;
                Ok((neighborhood, selection, solution))
            })?;
        solution.embedding.fix_signs();
        Ok(Self::assemble(settings, training, neighborhood, selection, solution))
    }

    pub fn assemble(
        settings: &Isomap,
        training: TrainingSet<'_>,
        neighborhood: Neighborhood,
        selection: Selection,
        Solution { geodesics, embedding, refinement }: Solution,
    ) -> Self {
        let out_of_sample_map = OnceLock::new();
        // Dijkstra and Floyd-Warshall are too slow for `transform`, so their state is not reused.
        if settings.path_method == PathMethod::Auto {
            out_of_sample_map.get_or_init(|| {
                OutOfSampleMap::new(geodesics.blocks.paths, &embedding, settings.max_memory)
            });
        }
        let landmark_rows = geodesics.landmark_rows;
        Self {
            settings: settings.clone(),
            row_hashes: training.row_hashes.hashes.clone().into(),
            features: training.into_features(),
            neighborhood,
            landmark_rows,
            embedding,
            refinement,
            selection,
            out_of_sample_map,
        }
    }

    pub fn out_of_sample_map(&self, exec: &Exec) -> Result<&OutOfSampleMap> {
        cached(&self.out_of_sample_map, || {
            OutOfSampleMap::rebuilt(
                &self.neighborhood,
                &self.embedding,
                self.settings.max_memory,
                exec,
            )
        })
    }
}
