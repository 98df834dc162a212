//! Conversion of a `Refinement` to and from the newest format.

use std::sync::OnceLock;

use super::v3;
use crate::error::{Result, ensure};
use crate::ids::Vertex;
use crate::isomap::geodesics::WeightedIndex;
use crate::isomap::graph::Neighborhood;
use crate::isomap::refinement::{Pivots, QueryTerms, Refinement};

pub(super) fn to_saved(refinement: &Refinement) -> v3::Refinement {
    let to_pair = |pivot: &WeightedIndex| (pivot.index as u32, pivot.weight);
    let terms = match &refinement.terms {
        QueryTerms::Local { distance_floor } => v3::QueryTerms::Local(*distance_floor),
        QueryTerms::Global(pivots) => {
            v3::QueryTerms::Global(pivots.sample.iter().map(to_pair).collect())
        }
    };
    v3::Refinement { stress: refinement.stress, terms }
}

pub(super) fn from_saved(saved: v3::Refinement, neighborhood: &Neighborhood) -> Result<Refinement> {
    let is_positive = |value: f64| value > 0.0 && value.is_finite();
    let terms = match saved.terms {
        v3::QueryTerms::Local(distance_floor) => {
            ensure!(is_positive(distance_floor), Format, "its distance floor is not positive");
            QueryTerms::Local { distance_floor }
        }
        v3::QueryTerms::Global(pivots) => {
            let is_valid = |&(vertex, weight): &(u32, f64)| {
                (vertex as usize) < neighborhood.graph.len()
                    && neighborhood.is_fitted(Vertex(vertex))
                    && is_positive(weight)
            };
            ensure!(
                (1..=Pivots::MAX_COUNT).contains(&pivots.len()) && pivots.iter().all(is_valid),
                Format,
                "its pivots are invalid"
            );
            let from_pair = |(vertex, weight)| WeightedIndex { index: vertex as usize, weight };
            let sample = pivots.into_iter().map(from_pair).collect();
            QueryTerms::Global(Pivots { sample, distances: OnceLock::new() })
        }
    };
    Ok(Refinement { stress: saved.stress, terms })
}
