//! Selection of the landmark count.

use crate::isomap::embedding::Embedding;
use crate::isomap::geodesics::LandmarkRequest;
use crate::isomap::settings::{Isomap, Landmarks};

/// The default relative error target of [`Landmarks::Auto`].
const DEFAULT_TOLERANCE: f64 = 0.01;

/// The first round uses `INITIAL_COUNT` landmarks, which with the probes fill whole source blocks,
/// and at least `MIN_PER_COMPONENT` per component.
const INITIAL_COUNT: usize = 224;
const MIN_PER_COMPONENT: usize = 16;

/// The cost of a landmark relative to a source of an exact fit, whose blocks have better locality.
const RELATIVE_COST: usize = 8;

/// On real data, the required landmark count scales about as error^-GROWTH_EXPONENT.
const GROWTH_EXPONENT: f64 = 1.5;

/// Each round multiplies the predicted count by `SAFETY_FACTOR`, and clamps its growth factor to
/// `GROWTH_BOUNDS`.
const SAFETY_FACTOR: f64 = 1.25;
const GROWTH_BOUNDS: (f64, f64) = (1.5, 8.0);

/// The landmarks of the first round, for `vertex_count` vertices. `None` means an exact fit.
pub(in crate::isomap) fn request_initial_landmarks(
    settings: &Isomap,
    vertex_count: usize,
) -> Option<LandmarkRequest> {
    match settings.landmarks.as_ref()? {
        Landmarks::Farthest(count) => Some(LandmarkRequest::sampled(*count)),
        Landmarks::Rows(rows) => {
            Some(LandmarkRequest { required_rows: rows.clone(), sample_count: 0 })
        }
        Landmarks::Auto => {
            let components = settings.components.unwrap_or(0);
            request_if_cheaper(
                INITIAL_COUNT.max(MIN_PER_COMPONENT.saturating_mul(components)),
                vertex_count,
            )
        }
    }
}

/// Whether `embedding` meets the tolerance. If not, call [`request_more_landmarks`].
pub(in crate::isomap) fn has_enough_landmarks(settings: &Isomap, embedding: &Embedding) -> bool {
    settings.landmarks != Some(Landmarks::Auto) || error_ratio(settings, embedding) <= 1.0
}

/// The landmarks of the next round. `None` means an exact fit.
pub(in crate::isomap) fn request_more_landmarks(
    settings: &Isomap,
    embedding: &Embedding,
    vertex_count: usize,
) -> Option<LandmarkRequest> {
    let growth = SAFETY_FACTOR * error_ratio(settings, embedding).powf(GROWTH_EXPONENT);
    let count = embedding.sources.len() as f64 * growth.max(GROWTH_BOUNDS.0).min(GROWTH_BOUNDS.1);
    request_if_cheaper(count as usize, vertex_count)
}

fn error_ratio(settings: &Isomap, embedding: &Embedding) -> f64 {
    embedding.landmark_error / settings.accuracy.unwrap_or(DEFAULT_TOLERANCE)
}

fn request_if_cheaper(count: usize, vertex_count: usize) -> Option<LandmarkRequest> {
    (count < vertex_count / RELATIVE_COST).then(|| LandmarkRequest::sampled(count))
}
