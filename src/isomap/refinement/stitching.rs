//! A layout without folds, stitched from local patches as in MDS-MAP(P) (Shang and Ruml, 2004).
//!
//! Classical scaling can fold a domain that is not convex, and a fold is a local minimum of the
//! edge stress. A small patch is nearly convex, so it embeds well. Each patch is rotated to agree
//! with the earlier ones, and a Poisson solve then integrates the patches' edge vectors.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::edge_terms::EdgeTerms;
use super::multigrid::Multigrid;
use super::patches::{Cover, Patch, cover_with_balls};
use crate::adjacency::NONE;
use crate::error::Result;
use crate::linalg::{nearest_orthogonal, product};
use crate::parallel::Exec;

/// The landmarks of a patch resolve at most this number of axes.
const MAX_DIMENSION: usize = 4;

/// An axis with less than this fraction of the first axis's variance, on average over the patches,
/// is noise. Its rotations would be random, and would crumple the layout.
const MIN_VARIANCE_FRACTION: f64 = 0.15;

/// Conjugate gradient iterations of the Poisson solve. More do not improve the layout.
const POISSON_ITERATIONS: usize = 6;

/// Returns a layout of the shape of `reference`, or `None` for high-dimensional data. `labels`
/// holds each vertex's connected component before bridging; each component is aligned with
/// `reference`.
pub(super) fn stitch_patches(
    terms: &EdgeTerms,
    multigrid: &Multigrid,
    labels: &[u32],
    reference: ArrayView2<'_, f64>,
    exec: &Exec,
) -> Result<Option<Array2<f64>>> {
    let vertex_count = labels.len();
    let max_dimension = reference.ncols().min(MAX_DIMENSION);
    let Some(Cover { balls, owners }) = cover_with_balls(&terms.edges, labels, exec)? else {
        return Ok(None);
    };
    let embed =
        |scratch: &mut Vec<u32>, ball| Patch::new(ball, &terms.edges, max_dimension, scratch);
    let (patches, variances): (Vec<_>, Vec<_>) =
        exec.map(balls, || vec![NONE; vertex_count], embed)?.into_iter().unzip();
    let dimension = estimate_local_dimension(&variances);

    // The coordinates of each vertex in its owner, after rotation and without translation.
    let mut owned = Array2::zeros((vertex_count, dimension));
    // The divergence of the edge vectors, which the Poisson solve replaces by the layout.
    let mut layout = Array2::<f64>::zeros((vertex_count, reference.ncols()));
    let mut local_indices = vec![NONE; vertex_count];
    for (patch, index) in patches.into_iter().zip(0..) {
        let coordinates = rotate_patch(&patch, index, &owners, owned.view())?;
        let vertices = || patch.vertices.iter().map(|&vertex| vertex as usize).enumerate();
        vertices().for_each(|(local, vertex)| local_indices[vertex] = local as u32);
        for (local, vertex) in vertices().filter(|&(_, vertex)| owners[vertex] == index) {
            owned.row_mut(vertex).assign(&coordinates.row(local));
            for &edge in &terms.edges[vertex] {
                let neighbor = edge.index as usize;
                if local_indices[neighbor] == NONE {
                    continue;
                }
                // Each end of an edge contributes half of its vector.
                let weight = terms.weight(edge) / 2.0;
                for axis in 0..dimension {
                    let other = coordinates[[local_indices[neighbor] as usize, axis]];
                    let flow = weight * (coordinates[[local, axis]] - other);
                    layout[[vertex, axis]] += flow;
                    layout[[neighbor, axis]] -= flow;
                }
            }
        }
        vertices().for_each(|(_, vertex)| local_indices[vertex] = NONE);
        exec.check_cancelled()?;
    }
    multigrid.solve(layout.as_slice_mut().unwrap_or_default(), POISSON_ITERATIONS, exec)?;
    align_components(&mut layout, labels, reference)?;
    Ok(Some(layout))
}

/// The number of axes that are not noise, from each patch's descending `variances`.
fn estimate_local_dimension(variances: &[Vec<f64>]) -> usize {
    let is_signal = |&axis: &usize| {
        let fractions = variances.iter().map(|values| values[axis] / values[0]);
        let total: f64 = fractions.filter(|fraction| fraction.is_finite()).sum();
        total >= MIN_VARIANCE_FRACTION * variances.len() as f64
    };
    1 + (1..variances[0].len()).filter(is_signal).count()
}

/// The leading coordinates of patch `index`, rotated or reflected to agree with `owned` on the
/// vertices that earlier patches own. Each of those patches has a translation of its own.
fn rotate_patch(
    patch: &Patch,
    index: u32,
    owners: &[u32],
    owned: ArrayView2<'_, f64>,
) -> Result<Array2<f64>> {
    let dimension = owned.ncols();
    let coordinates = patch.coordinates.slice(s![.., ..dimension]);
    let coordinates = coordinates.as_standard_layout();
    let get_owner = |local: &usize| owners[patch.vertices[*local] as usize];
    let mut shared: Vec<_> =
        (0..patch.vertices.len()).filter(|local| get_owner(local) < index).collect();
    shared.sort_by_key(get_owner);
    let mut covariance = Array2::zeros((dimension, dimension));
    for group in shared.chunk_by(|lhs, rhs| get_owner(lhs) == get_owner(rhs)) {
        let pairs = group.iter().map(|&local| (local, patch.vertices[local] as usize));
        add_covariance(&mut covariance, coordinates.view(), owned, pairs);
    }
    Ok(product(coordinates.view(), nearest_orthogonal(covariance.view())?.view()))
}

/// Moves each component of `layout` rigidly onto `reference`, by orthogonal Procrustes.
fn align_components(
    layout: &mut Array2<f64>,
    labels: &[u32],
    reference: ArrayView2<'_, f64>,
) -> Result<()> {
    let mut vertices: Vec<_> = (0..labels.len()).collect();
    vertices.sort_by_key(|&vertex| labels[vertex]);
    for component in vertices.chunk_by(|&lhs, &rhs| labels[lhs] == labels[rhs]) {
        let mut covariance = Array2::zeros((layout.ncols(), layout.ncols()));
        let pairs = component.iter().map(|&vertex| (vertex, vertex));
        let [mean, reference_mean] =
            add_covariance(&mut covariance, layout.view(), reference, pairs);
        let centered = layout.select(Axis(0), component).as_standard_layout().into_owned() - mean;
        let rotation = nearest_orthogonal(covariance.view())?;
        let aligned = product(centered.view(), rotation.view()) + reference_mean;
        for (&vertex, point) in component.iter().zip(aligned.outer_iter()) {
            layout.row_mut(vertex).assign(&point);
        }
    }
    Ok(())
}

/// Adds the centered cross products of the paired rows of `lhs` and `rhs` to `sum`, and returns
/// the means of those rows.
fn add_covariance(
    sum: &mut Array2<f64>,
    lhs: ArrayView2<'_, f64>,
    rhs: ArrayView2<'_, f64>,
    pairs: impl ExactSizeIterator<Item = (usize, usize)> + Clone,
) -> [Array1<f64>; 2] {
    let count = pairs.len() as f64;
    let lhs_mean = Array1::from_shape_fn(lhs.ncols(), |axis| {
        pairs.clone().map(|(row, _)| lhs[[row, axis]]).sum::<f64>() / count
    });
    let rhs_mean = Array1::from_shape_fn(rhs.ncols(), |axis| {
        pairs.clone().map(|(_, row)| rhs[[row, axis]]).sum::<f64>() / count
    });
    for ((i, j), sum) in sum.indexed_iter_mut() {
        let multiply =
            |(a, b): (usize, usize)| (lhs[[a, i]] - lhs_mean[i]) * (rhs[[b, j]] - rhs_mean[j]);
        *sum += pairs.clone().map(multiply).sum::<f64>();
    }
    [lhs_mean, rhs_mean]
}
