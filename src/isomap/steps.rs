//! The three steps of Isomap as separate functions.

use ndarray::Array2;

use super::auto;
use super::embedding::{Embedding, EmbeddingRequest};
use super::geodesics::Geodesics;
use super::graph::GraphProblem;
use super::input::Input;
use super::settings::Isomap;
use crate::error::{Result, ensure};
use crate::graph::{Graph, MAX_LENGTH};
use crate::parallel::Control;
use crate::paths::{PathMethod, check_distance_rows, fill_distance_rows};
use crate::precomputed::Matrix;
use crate::rows::Rows;

impl Isomap {
    /// Step 1 alone: the graph that [`Self::fit`] would use, with a vertex for each row.
    pub fn neighborhood_graph<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<Graph> {
        Ok(self.graph_of_input(Input::Features(rows.into()))?.0)
    }

    /// Returns the graph, and each row's connected component before bridging.
    pub(crate) fn graph_of_input(&self, input: Input<'_>) -> Result<(Graph, Vec<usize>)> {
        self.check(input.len())?;
        let exec = self.control.start();
        let training = input.into_training_set(self, &exec)?;
        let problem = GraphProblem::new(&training, self.approximate, None);
        let neighborhood = auto::with_fallback(self, &exec, |settings| {
            auto::Selection::default().build_neighborhood(&problem, settings, &exec)
        })?;
        neighborhood.check_row_graph_memory()?;
        Ok((neighborhood.to_row_graph(&exec)?, neighborhood.row_labels()))
    }
}

/// Step 2 alone: the shortest-path distances from each of `sources` (by default, every vertex) to
/// every vertex. Unreachable vertices are at infinity.
///
/// ```
/// use isospan::{Control, Graph, PathMethod, geodesic_distances, ndarray::array};
///
/// let graph = Graph::from_edges(3, [(0, 1, 2.0), (1, 2, 0.5)])?;
/// let distances = geodesic_distances(&graph, Some(&[2]), PathMethod::Auto, &Control::new())?;
/// assert_eq!(distances, array![[2.5, 0.5, 0.0]]);
/// # Ok::<(), isospan::Error>(())
/// ```
pub fn geodesic_distances(
    graph: &Graph,
    sources: Option<&[usize]>,
    method: PathMethod,
    control: &Control,
) -> Result<Array2<f64>> {
    let sources = sources.map_or_else(|| (0..graph.len()).collect(), <[usize]>::to_vec);
    check_distance_rows(graph.len(), &sources)?;
    let mut distances = Array2::zeros((sources.len(), graph.len()));
    fill_distance_rows(
        graph,
        &sources,
        method,
        distances.as_slice_mut().unwrap_or_default(),
        &control.start(),
    )?;
    Ok(distances)
}

/// Step 3 alone: classical multidimensional scaling of a square distance matrix. Returns the
/// coordinates, a row per sample, and the eigenvalue of each column. A column whose eigenvalue is
/// not positive is zero.
///
/// Each pair needs a distance in at least one direction, so a triangular matrix is accepted. If the
/// two directions differ by up to 1% of the largest distance, they are averaged.
///
/// ```
/// use isospan::{Control, classical_scaling, ndarray::array};
///
/// let distances = array![[0.0, 1.0, 3.0], [1.0, 0.0, 2.0], [3.0, 2.0, 0.0]];
/// let (line, _eigenvalues) = classical_scaling(distances.view(), 1, &Control::new())?;
/// assert!((line[[2, 0]] - line[[0, 0]] - 3.0).abs() < 1e-12);
/// # Ok::<(), isospan::Error>(())
/// ```
pub fn classical_scaling<'a>(
    distances: impl Into<Rows<'a>>,
    components: usize,
    control: &Control,
) -> Result<(Array2<f64>, Vec<f64>)> {
    let (exec, settings) = (control.start(), Isomap::new().components(components));
    let rows = distances.into();
    let row_count = rows.len();
    ensure!(row_count > 0, InvalidInput, "there must be at least 1 sample");
    settings.check(row_count)?;
    let matrix = Matrix::new(rows, &exec)?;
    let max_distance = matrix.largest();
    ensure!(
        max_distance <= MAX_LENGTH,
        InvalidInput,
        "a distance is too large ({max_distance:e}); the limit is {MAX_LENGTH:e}"
    );
    let distances = matrix.to_symmetric(&exec)?;
    let geodesics = Geodesics::from_matrix(row_count, &distances);
    let request = EmbeddingRequest {
        vertex_count: row_count,
        component_count: components,
        initial_coordinates: None,
    };
    let mut embedding = Embedding::new(&geodesics, request, &settings, None, &exec)?;
    embedding.fix_signs();
    Ok((embedding.coordinates, embedding.eigenvalues))
}
