//! Conversion of a `Fit` to and from the newest format.

use std::sync::{Arc, OnceLock};

use super::{options, refinement, v2, v3};
use crate::adjacency::{Adjacency, Neighbor};
use crate::duplicates::{MergedRows, UniqueRows};
use crate::error::{Result, ensure};
use crate::graph::{Graph, check_length};
use crate::ids::Vertex;
use crate::isomap::embedding::Embedding;
use crate::isomap::fit::Fit;
use crate::isomap::graph::{EdgeRule, LocalScale, Neighborhood};
use crate::isomap::refinement::Refinement;
use crate::neighbors::MetricSpace;
use crate::paths::Precision;
use crate::rows::{Rows, TypedRows};

/// Peak bytes per edge while saving: 16 in memory, and 13 in an output buffer that grows by
/// doubling.
const BYTES_PER_EDGE: f64 = 48.0;

pub(super) fn to_saved<'a>(fit: &'a Fit, description: &str) -> Result<v3::Model<'a>> {
    let edges = fit.neighborhood.graph.adjacency.entries().len() / 2;
    crate::memory::check_memory(
        BYTES_PER_EDGE * edges as f64,
        || format!("saving a graph of {edges} edges"),
        "free some memory",
    )?;
    let features = fit.features.as_ref().map(|features| {
        let (metric, params) = super::metric::to_saved(features.metric, features.params.clone());
        let has_fitted_params = features.has_fitted_params();
        v2::Features { rows: TypedRows::from(&features.rows), metric, params, has_fitted_params }
    });
    let base = v2::Model {
        description: description.to_owned(),
        settings: options::to_saved(&fit.settings),
        graph: graph_to_saved(&fit.neighborhood),
        embedding: embedding_to_saved(fit),
        features,
        choices: (&fit.selection).into(),
        row_hashes: fit.row_hashes.hashes.clone(),
    };
    let merged = fit.features.as_ref().and_then(|features| features.merged_rows.as_ref());
    Ok(v3::Model {
        base,
        refinement: fit.refinement.as_ref().map(refinement::to_saved),
        merged_rows: merged.map(|merged| (merged.row_numbers.clone(), (&merged.rows).into())),
    })
}

/// The result must still pass [`check`](super::check::check).
pub(super) fn from_saved(model: v3::Model<'static>) -> Result<Fit> {
    let saved = model.base;
    let restore = |v2::Features { rows, metric, params, has_fitted_params }| {
        let (metric, params) = super::metric::from_saved(metric, params)?;
        MetricSpace::from_parts(Rows::try_from(rows)?, metric, params, has_fitted_params)
    };
    let mut features = saved.features.map(restore).transpose()?;
    if let (Some(space), Some((row_numbers, rows))) = (&mut features, model.merged_rows) {
        let merged = MergedRows { row_numbers, rows: rows.try_into()? };
        let is_valid = merged.is_consistent(saved.graph.vertices.len(), space.rows.width());
        ensure!(is_valid, Format, "its merged rows do not match its training rows");
        space.merged_rows = Some(merged);
    }
    let mut settings = options::from_saved(saved.settings, features.as_ref());
    let neighborhood = graph_from_saved(saved.graph, settings.conformal)?;
    let refinement = model.refinement.map(|saved| refinement::from_saved(saved, &neighborhood));
    let refinement = refinement.transpose()?;
    settings.refine = refinement.as_ref().map(Refinement::mode);
    let embedding = saved.embedding;
    Ok(Fit {
        neighborhood,
        refinement,
        settings,
        features,
        landmark_rows: embedding.landmark_rows,
        embedding: Embedding {
            sources: embedding.sources.into_iter().map(Vertex).collect(),
            precision: match embedding.precision {
                v2::Precision::Full => Precision::F64,
                v2::Precision::Fine(step) => Precision::U32(step),
                v2::Precision::Coarse(step) => Precision::U16(step),
            },
            landmark_error: embedding.landmark_error,
            unit: embedding.unit,
            weights: embedding.weights,
            origin: embedding.origin,
            coordinates: embedding.coordinates,
            eigenvalues: embedding.eigenvalues,
            passes: embedding.passes,
            searchable: OnceLock::new(),
        },
        selection: saved.choices.into(),
        row_hashes: saved.row_hashes.into(),
        out_of_sample_map: OnceLock::new(),
    })
}

fn embedding_to_saved(fit: &Fit) -> v2::Embedding {
    let embedding = &fit.embedding;
    v2::Embedding {
        landmark_rows: fit.landmark_rows.clone(),
        sources: embedding.sources.iter().map(|vertex| vertex.0).collect(),
        precision: match embedding.precision {
            Precision::F64 => v2::Precision::Full,
            Precision::U32(step) => v2::Precision::Fine(step),
            Precision::U16(step) => v2::Precision::Coarse(step),
        },
        landmark_error: embedding.landmark_error,
        unit: embedding.unit,
        weights: embedding.weights.clone(),
        origin: embedding.origin.clone(),
        coordinates: embedding.coordinates.clone(),
        eigenvalues: embedding.eigenvalues.clone(),
        passes: embedding.passes,
    }
}

fn graph_to_saved(neighborhood: &Neighborhood) -> v2::Graph<'_> {
    let Neighborhood { unique_rows, graph, edge_rule, .. } = neighborhood;
    let pair = |link: &Neighbor| (link.index, link.distance);
    let upper_triangle = graph
        .adjacency
        .iter()
        .zip(0..)
        .map(|(links, vertex)| links.iter().filter(move |link| link.index > vertex).map(pair));
    let neighbors = neighborhood.neighbor_lists.as_ref();
    v2::Graph {
        first_rows: unique_rows.first.as_slice().into(),
        vertices: unique_rows.vertex.as_slice().into(),
        edges: upper_triangle.collect(),
        labels: neighborhood.labels.as_slice().into(),
        fitted_vertices: neighborhood.fitted_vertices.clone(),
        rule: edge_rule.rule.into(),
        mutual: edge_rule.mutual,
        scales: edge_rule.scales.iter().map(|scale| (scale.radius, scale.mean_distance)).collect(),
        neighbors: neighbors
            .map(|lists| lists.iter().map(|links| links.iter().map(pair)).collect()),
        recall: neighborhood.recall,
    }
}

fn graph_from_saved(saved: v2::Graph<'_>, conformal: bool) -> Result<Neighborhood> {
    let vertex_count = saved.first_rows.len();
    let upper_triangle = adjacency_from_saved(saved.edges, vertex_count)?;
    let edges = upper_triangle.iter().enumerate().flat_map(|(vertex, links)| {
        links.iter().map(move |link| (vertex, link.index as usize, link.distance))
    });
    let scales = saved
        .scales
        .into_iter()
        .map(|(radius, mean_distance)| LocalScale { radius, mean_distance })
        .collect();
    let neighbors =
        saved.neighbors.map(|lists| adjacency_from_saved(lists, vertex_count)).transpose()?;
    let unique_rows = UniqueRows { first: saved.first_rows.into(), vertex: saved.vertices.into() };
    Ok(Neighborhood {
        unique_rows: Arc::new(unique_rows),
        graph: Graph::from_edges(vertex_count, edges)?,
        labels: saved.labels.into(),
        fitted_vertices: saved.fitted_vertices,
        edge_rule: EdgeRule { rule: saved.rule.into(), mutual: saved.mutual, conformal, scales },
        recall: saved.recall,
        neighbor_lists: neighbors,
    })
}

/// Returns an error unless `lists` has `vertex_count` lists of valid edges.
fn adjacency_from_saved(lists: v2::Lists, vertex_count: usize) -> Result<Adjacency> {
    let entry_count: u64 = lists.counts.iter().map(|&count| u64::from(count)).sum();
    ensure!(
        lists.counts.len() == vertex_count && entry_count == lists.links.len() as u64,
        Format,
        "its graph does not match its row count"
    );
    let describe = || format!("loading a graph of {entry_count} edges");
    crate::memory::check_memory(
        16.0 * entry_count as f64 + 8.0 * vertex_count as f64,
        describe,
        "free some memory",
    )?;
    let mut links =
        lists.links.into_iter().map(|(to, length)| Neighbor { index: to, distance: length });
    let mut adjacency = Adjacency::with_capacity(vertex_count, links.len());
    for (vertex, count) in lists.counts.into_iter().enumerate() {
        for link in adjacency.push(links.by_ref().take(count as usize)) {
            ensure!(
                (link.index as usize) < vertex_count,
                Format,
                "an edge endpoint is out of range"
            );
            check_length(vertex, link.index as usize, link.distance)?;
        }
    }
    Ok(adjacency)
}
