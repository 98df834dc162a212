//! The embedding dimension at the elbow of a residual variance curve.

/// Differences in residual variance below this value are ignored.
pub(super) const NEGLIGIBLE_RESIDUAL: f64 = 5e-4;

/// A drop is sharp if the residual variance falls to at most this fraction of its previous value.
const SHARP_DROP_RATIO: f64 = 0.7;

/// The plateau starts where at most this fraction of the curve's total drop remains.
const PLATEAU_FRACTION: f64 = 0.1;

/// Returns the dimension of the last sharp drop in `curve`, or the start of its plateau if that is
/// later.
pub(super) fn find_elbow(curve: &[f64]) -> usize {
    let is_sharp = |pair: &[f64]| {
        pair[1] <= SHARP_DROP_RATIO * pair[0] && pair[0] - pair[1] > NEGLIGIBLE_RESIDUAL
    };
    let last_sharp_drop = curve.windows(2).rposition(is_sharp).map_or(0, |before| before + 1);
    let minimum = curve.iter().copied().fold(f64::INFINITY, f64::min);
    let tolerance = NEGLIGIBLE_RESIDUAL.max(PLATEAU_FRACTION * (curve[0] - minimum));
    let plateau_start = curve.iter().position(|&value| value - minimum <= tolerance).unwrap_or(0);
    1 + last_sharp_drop.max(plateau_start)
}
