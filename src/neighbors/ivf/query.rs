//! The state of a search, and of each of its queries.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::candidates::Candidates;
use super::probe_list::PruningRule;
use super::{InvertedList, IvfIndex};
use crate::neighbors::{Filter, Search, find_shared_label};
use crate::rows::Rows;

/// Covers the rounding error of converting a threshold to another unit, and to f32.
const MARGIN: f64 = 1.0 + 1e-6;

/// The state that the threads of one search share.
pub(super) struct SearchContext<'a> {
    pub index: &'a IvfIndex,
    pub rows: &'a Rows<'a>,
    pub queries: &'a Rows<'a>,
    pub search: Search<'a>,
    pub pruning: PruningRule<'a>,
    pub components: Option<ComponentFilter<'a>>,
}

/// State for finding the minimum outgoing edge of each connected component.
pub(super) struct ComponentFilter<'a> {
    pub labels: &'a [u32],
    /// For each list, the label that all its vertices have, or [`NONE`].
    pub list_labels: Vec<u32>,
    /// For each label, an upper bound on the weight of its minimum outgoing edge, as f64 bits.
    pub thresholds: Vec<AtomicU64>,
}

impl<'a> ComponentFilter<'a> {
    pub fn new(index: &IvfIndex, skip: Filter<'a>) -> Option<Self> {
        let Filter::SameComponent(labels) = skip else { return None };
        let list_labels =
            |list: &InvertedList| find_shared_label(labels, list.vertices.iter().copied());
        let last = labels.iter().copied().max().unwrap_or(0);
        Some(Self {
            labels,
            list_labels: index.lists.iter().map(list_labels).collect(),
            thresholds: (0..=last).map(|_| AtomicU64::new(f64::INFINITY.to_bits())).collect(),
        })
    }
}

/// A query and its assigned list.
#[derive(Clone, Copy)]
pub(super) struct AssignedQuery {
    /// The index into `search.queries`.
    pub position: u32,
    /// The list that contains the query, or whose centroid is nearest to it.
    pub assigned_list: u32,
    /// The offset in that list, if the query is a vertex of the index.
    pub slot: u32,
}

/// One query of a block, with its threshold converted to the units of each stage.
#[derive(Default)]
pub(super) struct Query {
    pub row: u32,
    /// The squared norm of the query's code.
    pub square: i32,
    /// The squared norm of its scoring code.
    pub scoring_square: i32,
    /// The maximum distance to a neighbor's code.
    pub radius: f32,
    /// The maximum distance from the scoring code to a neighbor's code.
    pub scoring_radius: f32,
    /// The minimum score of a neighbor's code.
    pub min_score: i32,
    /// The maximum squared distance to a neighbor's quantized row.
    pub max_square: f32,
    pub candidates: Candidates,
}

impl SearchContext<'_> {
    /// Returns a function that computes the exact distance from `query` to a vertex.
    pub fn exact_distances_from<'b>(
        &'b self,
        query: u32,
        buffers: &'b mut [Vec<f64>; 2],
    ) -> impl FnMut(u32) -> f64 {
        let [query_buffer, vertex_buffer] = buffers;
        let row = self.queries.read(query as usize, query_buffer);
        move |vertex| self.index.norm.distance(row, self.rows.read(vertex as usize, vertex_buffer))
    }
}

impl Query {
    /// Converts the candidates' threshold to the units of each stage.
    #[inline(always)]
    pub fn convert_threshold(&mut self, index: &IvfIndex) {
        let euclidean = self.candidates.threshold * index.l2_factor * MARGIN;
        let radius = euclidean * index.encoder.ball.scale + index.code_error_bound;
        self.radius = radius as f32;
        // The cast saturates, and the margin of 1 covers its rounding toward zero.
        self.min_score = (0.5 * (f64::from(self.square) - radius * radius) - 1.0) as i32;
        let scoring_square = f64::from(self.scoring_square) - 2.0 * f64::from(self.min_score) + 1.0;
        self.scoring_radius = (scoring_square.max(0.0) as f32).sqrt();
        self.max_square = ((euclidean * index.quantizer.scale + index.quantizer.error_bound)
            .powi(2)
            * MARGIN) as f32;
    }

    /// Sets the thresholds of this query and of its connected component to their minimum.
    pub fn sync_threshold(&mut self, shared: &AtomicU64, index: &IvfIndex) {
        let component_threshold = f64::from_bits(shared.load(Relaxed));
        if component_threshold < self.candidates.threshold {
            self.candidates.threshold = component_threshold;
            self.convert_threshold(index);
        } else if self.candidates.threshold < component_threshold {
            shared.fetch_min(self.candidates.threshold.to_bits(), Relaxed);
        }
    }
}
