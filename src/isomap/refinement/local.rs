//! Refinement of the stress of the graph's edges.

use ndarray::{Array2, Axis};

use super::anchors::Anchors;
use super::edge_terms::EdgeTerms;
use super::stitching::stitch_patches;
use super::stress::{MAX_ITERATIONS, MIN_DISTANCE_FLOOR, Stress, Terms, normalize_stress};
use super::{QueryTerms, Refinement};
use crate::adjacency::{Adjacency, Neighbor, inverse_permutation};
use crate::error::Result;
use crate::isomap::embedding::Embedding;
use crate::isomap::graph::Neighborhood;
use crate::parallel::Exec;
use crate::simd::lanes::LANES;
use crate::union_find::UnionFind;

/// The iterations from each of the two starts, after which the lower stress continues.
const TRIAL_ITERATIONS: usize = 5;

/// Peak memory: per directed edge, the graph and the multigrid's levels; per coordinate, the
/// L-BFGS history and the patches.
const BYTES_PER_EDGE: f64 = 40.0;
const BYTES_PER_COORDINATE: f64 = 300.0;

/// Queries per parallel task: about 300 microseconds.
const QUERIES_PER_TASK: usize = 256;

/// Refines the rows of `points` that belong to fitted vertices.
pub(super) fn refine(
    points: &mut Array2<f64>,
    neighborhood: &Neighborhood,
    unit: f64,
    exec: &Exec,
) -> Result<Refinement> {
    let edge_count = neighborhood.graph.adjacency.entries().len();
    let bytes = BYTES_PER_EDGE * edge_count as f64 + BYTES_PER_COORDINATE * points.len() as f64;
    let describe = || format!("refining an embedding of {} rows", points.nrows());
    crate::memory::check_memory(bytes, describe, "use fewer neighbors or components")?;

    let graph = neighborhood.reorder_fitted_graph(exec)?;
    // Noise dominates the length of a short edge, so the shorter half get equal weights.
    let distance_floor = (graph.distance_scale().median_edge / unit).max(MIN_DISTANCE_FLOOR);
    let (mut edges, representatives, nodes) = contract_zero_edges(graph.adjacency);
    edges.entries_mut().iter_mut().for_each(|edge| edge.distance /= unit);
    let vertices: Vec<_> =
        representatives.iter().map(|&index| graph.order[index as usize].index()).collect();
    let labels: Vec<_> = vertices.iter().map(|&vertex| neighborhood.labels[vertex]).collect();
    let terms = EdgeTerms { edges, distance_floor };

    let classical = points.select(Axis(0), &vertices);
    let (refined, squared_error) = minimize_edge_stress(&terms, &labels, classical, exec)?;
    for (vertex, node) in graph.order.iter().zip(nodes) {
        points.row_mut(vertex.index()).assign(&refined.row(node as usize));
    }
    let stress = normalize_stress(squared_error, terms.sum_weighted_squares());
    Ok(Refinement { stress, terms: QueryTerms::Local { distance_floor } })
}

/// Returns the layout, and the sum of its terms, which is at most that of `classical`.
fn minimize_edge_stress(
    terms: &EdgeTerms,
    labels: &[u32],
    classical: Array2<f64>,
    exec: &Exec,
) -> Result<(Array2<f64>, f64)> {
    let stress = Stress::new(terms, exec)?;
    let run_trial = |points: &mut Array2<f64>| {
        stress.add_jitter(points);
        stress.minimize(points, TRIAL_ITERATIONS, exec)
    };
    let mut points = classical.clone();
    if let Some(mut stitched) =
        stitch_patches(terms, &stress.multigrid, labels, classical.view(), exec)?
    {
        if run_trial(&mut points)? > run_trial(&mut stitched)? {
            points = stitched;
        }
    } else {
        stress.add_jitter(&mut points);
    }
    let after = stress.minimize(&mut points, MAX_ITERATIONS, exec)?;
    let before =
        terms.evaluate(&classical.flatten().to_vec(), &mut vec![0.0; points.len()], exec)?;
    Ok(if after < before { (points, after) } else { (classical, before) })
}

/// Merges the vertices that zero-length edges connect into one node, so that they keep equal
/// coordinates. Returns the nodes' edges, a vertex of each node, and the node of each vertex.
fn contract_zero_edges(edges: Adjacency) -> (Adjacency, Vec<u32>, Vec<u32>) {
    let iter_edges = || {
        let lists = edges.iter().zip(0u32..);
        lists.flat_map(|(edges, vertex)| edges.iter().map(move |&edge| (vertex, edge)))
    };
    let sets = UnionFind::new(edges.len());
    for (vertex, edge) in iter_edges().filter(|(_, edge)| edge.distance == 0.0) {
        sets.union(vertex, edge.index);
    }
    let vertices = 0..edges.len() as u32;
    let roots: Vec<_> = vertices.clone().filter(|&vertex| sets.find(vertex) == vertex).collect();
    let node_of_root = inverse_permutation(&roots, edges.len());
    let nodes: Vec<_> = vertices.map(|vertex| node_of_root[sets.find(vertex) as usize]).collect();
    if roots.len() == edges.len() {
        return (edges, roots, nodes);
    }
    let renumbered = iter_edges().map(|(vertex, edge)| {
        (nodes[vertex as usize], Neighbor { index: nodes[edge.index as usize], ..edge })
    });
    let external = renumbered.filter(|(node, edge)| *node != edge.index);
    (Adjacency::from_pairs(roots.len(), external), roots, nodes)
}

/// See [`Refinement::embed`].
pub(super) fn embed(
    edges: &Adjacency,
    distance_floor: f64,
    embedding: &Embedding,
    exec: &Exec,
) -> Result<Array2<f64>> {
    let dimension = embedding.component_count();
    let mut points = Array2::zeros((edges.len(), dimension));
    let chunks = points.axis_chunks_iter_mut(Axis(0), QUERIES_PER_TASK).enumerate();
    let create_scratch =
        || (Anchors::new(dimension, distance_floor), Vec::new(), vec![0.0; dimension]);
    exec.for_each(chunks, create_scratch, |(anchors, distances, second), (chunk, mut points)| {
        for (point, edges) in points.outer_iter_mut().zip(edges.iter_from(chunk * QUERIES_PER_TASK))
        {
            let point = point.into_slice().unwrap_or_default();
            anchors.clear();
            distances.clear();
            for edge in edges {
                let anchor = embedding.coordinates.row(edge.index as usize);
                let anchor = anchor.iter().map(|value| value / embedding.unit);
                for (mean, value) in point.iter_mut().zip(anchor.clone()) {
                    *mean += value / edges.len() as f64;
                }
                anchors.push(1.0, anchor);
                distances.push((edge.distance / embedding.unit) as f32);
            }
            distances.resize(edges.len().next_multiple_of(LANES), 0.0);
            // Near a boundary, either start can end in the mirror image of the best minimum.
            anchors.move_to_nearest(second, distances);
            let (from_mean, _) = anchors.minimize(point, distances);
            if anchors.minimize(second, distances).0 < from_mean {
                point.copy_from_slice(second);
            } else if !from_mean.is_finite() {
                point.fill(f64::NAN);
            }
        }
        Ok(())
    })?;
    Ok(points)
}
