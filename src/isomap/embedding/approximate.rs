//! The axes of a landmark fit, and an estimate of their distance from the exact axes.

use std::f64::consts::SQRT_2;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::nystrom::{Nystrom, NystromParams, compute_moments};
use super::scaling::Axes;
use crate::error::Result;
use crate::isomap::geodesics::{LandmarkSources, Passes, WeightedIndex, stratified_sample};
use crate::linalg::{product, symmetric_eigen};
use crate::parallel::Exec;

/// The Nyström approximation has rank `BASE_RANK + 2 * component_count`.
const BASE_RANK: usize = 46;

/// The axes are selected on a sample of `SAMPLE_PER_LANDMARK` rows per landmark, clamped to
/// `SAMPLE_BOUNDS`. The sampling error is then small relative to the landmark error.
const SAMPLE_PER_LANDMARK: usize = 64;
const SAMPLE_BOUNDS: (usize, usize) = (1 << 14, 1 << 17);

/// The fraction of an axis's squared error, as measured by the probes, that lies along any one
/// discarded axis. Fitted on 14 real and synthetic data sets.
const ERROR_FRACTION_PER_AXIS: f64 = 0.02;

/// The rows rotated in one parallel task.
const ROWS_PER_TASK: usize = 1 << 14;

/// The first `component_count` axes, and their estimated relative error. `multiplicities` has an
/// entry for each position.
pub(super) fn compute_axes(
    passes: &Passes<'_>,
    sources: &LandmarkSources,
    multiplicities: &[f64],
    component_count: usize,
    exec: &Exec,
) -> Result<(Axes, f64)> {
    let sample_size = (SAMPLE_PER_LANDMARK * passes.blocks.source_count())
        .clamp(SAMPLE_BOUNDS.0, SAMPLE_BOUNDS.1);
    let sample = stratified_sample(multiplicities, sample_size, 0);
    let params = NystromParams {
        component_count,
        rank: BASE_RANK + 2 * component_count,
        sample: &sample,
        probes: &sources.probes,
    };
    let nystrom = Nystrom::new(passes, &sources.weights, &params, exec)?;
    let positive = nystrom.count_positive().min(component_count);
    let mut axes = Axes {
        eigenvalues: vec![0.0; component_count],
        coordinates: Array2::zeros((multiplicities.len(), component_count)),
        weights: Array2::zeros((component_count, passes.blocks.source_count())),
        origin: Array1::zeros(component_count),
        passes: 1,
    };
    if positive == 0 {
        return Ok((axes, 0.0));
    }

    // Center the sample's axes, and rotate them onto the principal axes of all rows.
    let weights = nystrom.weights.slice(s![..positive, ..]);
    let coordinates = passes.extension(weights, None, exec)?;
    let (mean, scatter) = compute_moments(coordinates.view(), multiplicities, exec)?;
    let (values, rotation) = symmetric_eigen(scatter.view())?;
    let tasks = axes.coordinates.axis_chunks_iter_mut(Axis(0), ROWS_PER_TASK);
    exec.each(
        tasks.zip(coordinates.axis_chunks_iter(Axis(0), ROWS_PER_TASK)),
        |(mut out, rows)| {
            out.slice_mut(s![.., ..positive])
                .assign(&product((&rows - &mean).view(), rotation.t()));
        },
    )?;
    axes.eigenvalues.iter_mut().zip(&values).for_each(|(out, value)| *out = value.max(0.0));
    axes.weights.slice_mut(s![..positive, ..]).assign(&product(rotation.view(), weights));
    axes.origin.slice_mut(s![..positive]).assign(&-rotation.dot(&mean));

    let position = |probe: &WeightedIndex| WeightedIndex {
        index: passes.blocks.position(probe.index).index(),
        ..*probe
    };
    let probes: Vec<_> = sources.probes.iter().map(position).collect();
    let coordinates = axes.coordinates.slice(s![.., ..positive]);
    let squared_error =
        estimate_squared_error(coordinates, &sample, &probes, nystrom.get_probe_squares(), exec)?;
    let first_order = (squared_error / values.iter().sum::<f64>()).sqrt();
    let error = first_order * compute_gap_amplification(&nystrom.values, positive);
    // Two aligned embeddings of equal norm differ by at most sqrt(2) times that norm.
    Ok((axes, if error < SQRT_2 { error } else { SQRT_2 }))
}

/// The factor by which small gaps between the first `component_count` eigenvalues and the others
/// amplify the first-order error.
fn compute_gap_amplification(values: &[f64], component_count: usize) -> f64 {
    let (retained, discarded) = values.split_at(component_count);
    let pairs = retained
        .iter()
        .flat_map(|value| discarded.iter().map(move |other| other / (value - other)));
    let squares: f64 = pairs.map(|ratio| ratio * ratio).sum();
    (1.0 + ERROR_FRACTION_PER_AXIS * squares / component_count as f64).sqrt()
}

/// Estimates the sum over all rows of the squared coordinate error.
///
/// If Y is exact and centered, a row with squared geodesics q has the coordinates -q Y inv(Y'Y) /
/// 2, plus a constant. The probes' geodesics give the residual of that equation.
fn estimate_squared_error(
    coordinates: ArrayView2<'_, f64>,
    sample: &[WeightedIndex],
    probes: &[WeightedIndex],
    probe_squares: ArrayView2<'_, f64>,
    exec: &Exec,
) -> Result<f64> {
    let gather = |items: &[WeightedIndex]| {
        let rows: Vec<_> = items.iter().map(|items| items.index).collect();
        let sample_weights: Vec<_> = items.iter().map(|items| items.weight).collect();
        (coordinates.select(Axis(0), &rows), sample_weights)
    };
    let (points, sample_weights) = gather(sample);
    let (mean, scatter) =
        compute_moments(points.as_standard_layout().view(), &sample_weights, exec)?;
    let weighted = (points - mean) * &Array1::from(sample_weights).insert_axis(Axis(1));
    let (values, vectors) = symmetric_eigen(scatter.view())?;
    let inverse = |&value: &f64| if value > 0.0 { -0.5 / value } else { 0.0 };
    let inverses: Array1<_> = values.iter().map(inverse).collect();
    let sums = product(probe_squares.to_owned().t(), weighted.view());
    let implied = (sums.dot(&vectors.t()) * inverses).dot(&vectors);

    let (actual, sample_weights) = gather(probes);
    let (_, error_scatter) =
        compute_moments((implied - actual).as_standard_layout().view(), &sample_weights, exec)?;
    Ok(error_scatter.diag().sum())
}
