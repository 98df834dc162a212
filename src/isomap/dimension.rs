//! The maximum likelihood estimate of the intrinsic dimension (Levina and Bickel, 2004).

use super::input::{CallbackInput, Input};
use super::settings::Isomap;
use crate::adjacency::{Adjacency, arange};
use crate::error::{Result, ensure};
use crate::neighbors::{Filter, QueryKind, Search};
use crate::parallel::Control;
use crate::quality::{Original, OriginalKind};

/// Estimates the intrinsic dimension of `samples` for each of `neighbor_counts`, from one search.
///
/// With `T_j` as the distance from a sample to its `j`-th neighbor, the estimate for `k` neighbors
/// is the reciprocal of the mean of `ln(T_k / T_j)` over all samples and all `j < k`. That is
/// Levina and Bickel's estimator, averaged as MacKay and Ghahramani propose. Duplicates count once.
/// Each count must be at least 2, and less than the number of distinct samples.
///
/// ```
/// use isospan::{Control, Metric, Original, estimate_dimension, ndarray::Array2};
///
/// let circle = Array2::from_shape_fn((1000, 2), |(row, column)| {
///     ((row * row) as f64 + column as f64 * std::f64::consts::FRAC_PI_2).sin()
/// });
/// let samples = Original::rows(&circle, Metric::Euclidean);
/// assert_eq!(estimate_dimension(samples, &[20], &Control::new())?[0].round(), 1.0);
/// # Ok::<(), isospan::Error>(())
/// ```
pub fn estimate_dimension(
    samples: Original<'_>,
    neighbor_counts: &[usize],
    control: &Control,
) -> Result<Vec<f64>> {
    ensure!(
        !neighbor_counts.is_empty() && neighbor_counts.iter().all(|&count| count >= 2),
        InvalidParameter,
        "n_neighbors must be one or more counts of at least 2, not {neighbor_counts:?}"
    );
    let max_count = neighbor_counts.iter().copied().max().unwrap_or_default();
    let lists = find_distinct_neighbors(samples, max_count, control)?;
    let estimate = |&count: &usize| {
        let mut log_sum = 0.0;
        for neighbors in lists.iter() {
            let radius = neighbors[count - 1].distance;
            let nearer = neighbors[..count - 1].iter();
            log_sum += nearer.map(|neighbor| (radius / neighbor.distance).ln()).sum::<f64>();
        }
        (lists.len() * (count - 1)) as f64 / log_sum
    };
    Ok(neighbor_counts.iter().map(estimate).collect())
}

/// Returns `neighbor_count` neighbors of each distinct sample, all at a positive, finite distance.
fn find_distinct_neighbors(
    samples: Original<'_>,
    neighbor_count: usize,
    control: &Control,
) -> Result<Adjacency> {
    let exec = &control.start();
    let mut settings = Isomap::new().neighbors(neighbor_count);
    let callback;
    let input = match samples.0 {
        OriginalKind::Rows(rows, metric, params) => {
            settings = settings.metric(metric).metric_params(*params);
            Input::Features(rows)
        }
        OriginalKind::Distances(matrix) => Input::Distances(matrix),
        OriginalKind::Callback { row_count, pairs, tiling } => {
            callback = pairs;
            Input::Callback(CallbackInput { row_count, rows: None, pairs: &*callback, tiling })
        }
    };
    let training = input.into_training_set(&settings, exec)?;
    let first_rows = &training.unique_rows.first;
    let vertex_count = first_rows.len();
    ensure!(
        neighbor_count < vertex_count,
        InvalidParameter,
        "n_neighbors ({neighbor_count}) must be less than the number of distinct samples \
         ({vertex_count})"
    );
    let search = Search {
        queries: &arange(vertex_count),
        candidates: None,
        kind: QueryKind::Nearest(neighbor_count),
        filter: Filter::Itself,
    };
    // The lists, and the candidates from which an index selects them.
    let bytes = 4.0 * Adjacency::bytes(vertex_count, vertex_count * neighbor_count);
    let what = || format!("{neighbor_count} neighbors for each of {vertex_count} rows");
    crate::memory::check_memory(bytes, what, "lower n_neighbors")?;
    let lists = exec.stage("neighbors", vertex_count, || training.space().search(search, exec))?;
    for (row, neighbors) in first_rows.iter().zip(lists.iter()) {
        let known_count = neighbors.partition_point(|neighbor| neighbor.distance < f64::INFINITY);
        ensure!(
            known_count == neighbor_count,
            InvalidInput,
            "row {row} has finite distances to only {known_count} distinct samples, but \
             n_neighbors is {neighbor_count}"
        );
        ensure!(
            neighbors[0].distance > 0.0,
            InvalidInput,
            "rows {row} and {} are at distance 0 but are not duplicates, so the dimension is \
             undefined under this metric",
            first_rows[neighbors[0].index as usize]
        );
    }
    Ok(lists)
}
