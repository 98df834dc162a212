//! Validation of a loaded model. The checksum does not protect against crafted input.

use crate::adjacency::{NONE, inverse_permutation};
use crate::error::{Result, ensure};
use crate::ids::Vertex;
use crate::isomap::fit::Fit;
use crate::neighbors::QueryKind;

/// Checks every invariant that the methods of a model rely on.
pub(super) fn check(fit: &Fit) -> Result<()> {
    let Fit { neighborhood, embedding, landmark_rows, features, .. } = fit;
    let unique_rows = &neighborhood.unique_rows;
    let edge_rule = &neighborhood.edge_rule;
    let vertex_count = unique_rows.first.len();
    let components = embedding.component_count();
    let are_vertices = |vertices: &[u32]| {
        !vertices.is_empty() && vertices.iter().all(|&vertex| (vertex as usize) < vertex_count)
    };
    ensure!(unique_rows.is_consistent(), Format, "its map from rows to vertices is inconsistent");
    ensure!(
        neighborhood.graph.len() == vertex_count
            && neighborhood.labels.len() == vertex_count
            && are_vertices(&neighborhood.labels)
            && neighborhood
                .fitted_vertices
                .as_ref()
                .is_none_or(|part| are_vertices(part) && part.is_sorted_by(|a, b| a < b)),
        Format,
        "its graph does not match its row count"
    );
    ensure!(
        edge_rule.scales.len()
            == if edge_rule.mutual || edge_rule.conformal { vertex_count } else { 0 }
            && edge_rule.scales.iter().all(|scale| scale.mean_distance > 0.0)
            && match edge_rule.rule {
                QueryKind::Nearest(count) => count > 0,
                QueryKind::Within(radius) => radius >= 0.0,
            },
        Format,
        "its edge rule is invalid"
    );
    let sources: Vec<_> = embedding.sources.iter().map(|vertex| vertex.0).collect();
    ensure!(
        are_vertices(&sources)
            && inverse_permutation(&sources, vertex_count)
                .iter()
                .filter(|&&position| position != NONE)
                .count()
                == sources.len()
            && embedding.sources.iter().all(|&vertex| neighborhood.is_fitted(vertex))
            && landmark_rows.iter().flatten().all(|&row| row < unique_rows.vertex.len()),
        Format,
        "its landmark indices are invalid"
    );
    ensure!(
        components > 0
            && embedding.precision.step() > 0.0
            && embedding.precision.step().is_normal()
            && embedding.weights.dim() == (embedding.sources.len(), components)
            && embedding.coordinates.dim() == (vertex_count, components)
            && embedding.eigenvalues.len() == components
            && embedding.coordinates.outer_iter().zip(0..).all(|(point, vertex)| {
                point.iter().all(|value| value.is_finite())
                    || (point.iter().all(|value| value.is_nan())
                        && !neighborhood.is_fitted(Vertex(vertex)))
            }),
        Format,
        "its coordinates do not match its row count"
    );
    let row_count = unique_rows.vertex.len();
    let hash_count = fit.row_hashes.hashes.len();
    ensure!(
        hash_count == 0 || hash_count == row_count,
        Format,
        "its row hashes do not match its row count"
    );
    crate::memory::check_memory(
        8.0 * row_count as f64 * components as f64,
        || format!("an embedding of {row_count} rows"),
        "load it on a larger machine",
    )?;
    if let Some(features) = features {
        ensure!(
            features.rows.len() == vertex_count,
            Format,
            "its features do not match its row count"
        );
        features.check(&features.rows)?;
    }
    Ok(())
}
