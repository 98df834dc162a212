//! The out-of-sample extension: coordinates for samples that were not part of the eigenproblem.

use std::sync::Arc;

use ndarray::{Array2, Axis};

use super::Embedding;
use crate::adjacency::Adjacency;
use crate::error::{Result, ensure};
use crate::ids::Vertex;
use crate::isomap::geodesics::{Blocks, Padded, prepare};
use crate::isomap::graph::{Neighborhood, check_query_links};
use crate::neighbors::Searchable;
use crate::parallel::{Exec, cores};
use crate::paths::{PathMethod, Paths};

/// The geodesics from an embedding's source vertices, and its weights in the same order.
pub(in crate::isomap) struct OutOfSampleMap {
    pub blocks: Blocks<'static>,
    weights: Padded,
}

impl OutOfSampleMap {
    pub fn new(paths: Arc<Paths<'static>>, embedding: &Embedding, max_memory: usize) -> Self {
        let position = |source: usize| paths.position(embedding.sources[source]);
        let mut order: Vec<_> = (0..embedding.sources.len()).collect();
        order.sort_unstable_by_key(|&source| position(source));
        let has_landmarks = order.len() < paths.len();
        let sources = has_landmarks.then(|| order.iter().copied().map(position).collect());
        let blocks = Blocks::new(paths, sources, embedding.unit, embedding.precision);
        Self {
            // Without landmarks, each sweep starts from new samples, so no block is reusable.
            blocks: if has_landmarks { blocks.with_cache(max_memory, cores()) } else { blocks },
            weights: Padded::new(embedding.weights.select(Axis(0), &order).view()),
        }
    }

    /// Builds the map for a loaded model, with the shortest-path preprocessing of a default fit.
    pub fn rebuilt(
        neighborhood: &Neighborhood,
        embedding: &Embedding,
        max_memory: usize,
        exec: &Exec,
    ) -> Result<Self> {
        let graph = neighborhood.reorder_fitted_graph(exec)?;
        let source_count = embedding.sources.len();
        let paths = prepare(graph, PathMethod::Auto, source_count, embedding.precision, exec)?;
        Ok(Self::new(paths, embedding, max_memory))
    }

    /// The coordinates of new samples, given each one's edges to training vertices.
    pub fn embed(
        &self,
        mut edges: Adjacency,
        embedding: &Embedding,
        exec: &Exec,
    ) -> Result<Array2<f64>> {
        for edge in edges.entries_mut() {
            edge.index = self.blocks.paths.position(Vertex(edge.index)).0;
        }
        Ok(self.blocks.extend(&edges, &self.weights, exec)? * embedding.unit + &embedding.origin)
    }
}

impl Embedding {
    /// Embeds the vertices outside the fitted connected component. A vertex with no stored distance
    /// to that component in a sparse matrix gets NaN. `embed` maps edge lists to coordinates.
    pub(in crate::isomap) fn embed_unfitted_vertices(
        &mut self,
        space: &dyn Searchable,
        neighborhood: &Neighborhood,
        embed: impl FnOnce(Adjacency, &Self) -> Result<Array2<f64>>,
        exec: &Exec,
    ) -> Result<()> {
        if neighborhood.fitted_vertices.is_none() {
            return Ok(());
        }
        let vertices = 0..neighborhood.graph.len() as u32;
        let unfitted: Vec<_> =
            vertices.filter(|&vertex| !neighborhood.is_fitted(Vertex(vertex))).collect();
        let edges = neighborhood.connect_queries(space, &unfitted, exec)?;
        for &vertex in &unfitted {
            self.coordinates.row_mut(vertex as usize).fill(f64::NAN);
        }
        let connected = unfitted.iter().zip(edges.iter()).filter(|(_, edges)| !edges.is_empty());
        let (unfitted, edges): (Vec<u32>, Vec<_>) = connected.unzip();
        let edges: Adjacency = edges.into_iter().map(|edges| edges.iter().copied()).collect();
        let rows: Vec<_> =
            unfitted.iter().map(|&vertex| neighborhood.first_row(Vertex(vertex)).0).collect();
        check_query_links(&rows, &edges)?;
        let coordinates = embed(edges, self)?;
        ensure!(
            coordinates.iter().all(|value| value.is_finite()),
            InvalidInput,
            "some rows are too far from the largest connected component: their coordinates overflow"
        );
        for (&vertex, row) in unfitted.iter().zip(coordinates.outer_iter()) {
            self.coordinates.row_mut(vertex as usize).assign(&row);
        }
        Ok(())
    }
}
