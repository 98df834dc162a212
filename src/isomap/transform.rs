//! From new samples to coordinates, and from coordinates back to features.

use std::ops::Range;

use ndarray::{Array2, ArrayView2};

use super::embedding::Smoothing;
use super::fit::Fit;
use super::graph::check_query_links;
use super::input::{Input, missing_features_error};
use crate::adjacency::Neighbor;
use crate::error::{Result, ensure};
use crate::metric::{Metric, WeightedMean};
use crate::neighbors::{MetricSpace, Searchable};
use crate::parallel::{Exec, ranges};
use crate::rows::Rows;

/// The approximate number of edges and coordinates in one batch of queries (about 100 MB), for any
/// radius.
const BATCH_VALUES: usize = 1 << 23;

/// A smaller batch would leave threads idle.
const MIN_BATCH_SIZE: usize = 256;

impl Fit {
    /// Returns the new samples `input` as a space whose candidates are the training vertices.
    pub fn prepare_queries<'a>(&'a self, input: Input<'a>) -> Result<Box<dyn Searchable + 'a>> {
        let neighborhood = &self.neighborhood;
        // Only a plain graph's weights are certain to be unscaled distances.
        let plain_edges =
            neighborhood.edge_rule.is_plain().then_some(&neighborhood.graph.adjacency);
        let training_lists = neighborhood.neighbor_lists.as_ref().or(plain_edges);
        input.into_queries(&neighborhood.unique_rows, self.features.as_ref(), training_lists)
    }

    pub fn transform(&self, input: Input<'_>, exec: &Exec) -> Result<Array2<f64>> {
        let len = input.len();
        let batches = self.split_into_batches(len)?;
        let unique_rows = &self.neighborhood.unique_rows;
        let known = match &input {
            Input::Distances(rows) => self.row_hashes.find_training_rows(rows),
            Input::Features(_) | Input::Callback(_) => vec![None; len],
        };
        let space = self.prepare_queries(input)?;
        let mut coordinates = Array2::zeros((len, self.embedding.component_count()));
        for batch in batches {
            let new = batch.filter(|&row| known[row].is_none());
            let queries: Vec<_> = new.map(|row| row as u32).collect();
            if queries.is_empty() {
                continue;
            }
            let points = self.embed_queries(space.as_ref(), &queries, exec)?;
            for (&row, point) in queries.iter().zip(points.outer_iter()) {
                coordinates.row_mut(row as usize).assign(&point);
            }
        }
        for (mut point, training_row) in coordinates.outer_iter_mut().zip(known) {
            if let Some(row) = training_row {
                point.assign(
                    &self.embedding.coordinates.row(unique_rows.vertex[row as usize] as usize),
                );
            }
        }
        Ok(coordinates)
    }

    /// Splits `len` queries into batches. Fails if their coordinates would not fit in memory.
    pub fn split_into_batches(
        &self,
        len: usize,
    ) -> Result<impl Iterator<Item = Range<usize>> + use<>> {
        let components = self.embedding.component_count();
        ensure!(
            len <= i32::MAX as usize,
            InvalidInput,
            "transform accepts at most {} rows per call, but got {len}",
            i32::MAX
        );
        crate::memory::check_memory(
            16.0 * len as f64 * components as f64,
            || format!("an embedding of {len} rows"),
            "pass fewer rows at a time",
        )?;
        let values_per_row = self.neighborhood.expected_query_degree() + components;
        Ok(ranges(len, BATCH_VALUES / values_per_row + MIN_BATCH_SIZE))
    }

    /// The coordinates of the rows `queries` of `space`.
    pub fn embed_queries(
        &self,
        space: &dyn Searchable,
        queries: &[u32],
        exec: &Exec,
    ) -> Result<Array2<f64>> {
        let mut links = self.neighborhood.connect_queries(space, queries, exec)?;
        // Under `nan_euclidean`, distinct rows can be at distance 0.
        let zero_implies_duplicate =
            self.features.is_some() && self.settings.metric != Metric::NanEuclidean;
        if self.settings.approximate && zero_implies_duplicate {
            // A training row must not gain a shorter path through a neighbor that the approximate
            // search missed in the fit.
            let is_duplicate =
                |links: &[Neighbor]| links.first().is_some_and(|link| link.distance == 0.0);
            let duplicates: Vec<_> = links.iter().map(is_duplicate).collect();
            links.retain(|query, link| !duplicates[query] || link.distance == 0.0);
        }
        check_query_links(queries, &links)?;
        let coordinates = match &self.refinement {
            Some(refinement) => {
                let get_paths = || Ok(&self.out_of_sample_map(exec)?.blocks.paths);
                refinement.embed(&links, &self.embedding, get_paths, exec)?
            }
            None => self.out_of_sample_map(exec)?.embed(links, &self.embedding, exec)?,
        };
        for (row, point) in queries.iter().zip(coordinates.outer_iter()) {
            ensure!(
                point.iter().all(|value| value.is_finite()),
                InvalidInput,
                "row {row} is too far from the fitted samples: its coordinates overflow"
            );
        }
        Ok(coordinates)
    }

    /// `training` holds the training rows, if a callback computes their distances and the model
    /// stores none.
    pub fn inverse_transform(
        &self,
        points: ArrayView2<'_, f64>,
        smoothing: Smoothing,
        training: Option<&Rows<'_>>,
        exec: &Exec,
    ) -> Result<Array2<f64>> {
        let unique_rows = &self.neighborhood.unique_rows;
        let distinct = training
            .filter(|rows| rows.len() == unique_rows.vertex.len())
            .map(|rows| rows.select(unique_rows.first.iter().map(|&row| row as usize)));
        let own = self.features.as_ref().map(|features| &features.rows);
        let rows = distinct.as_ref().or(own).ok_or_else(missing_features_error)?;
        let blend =
            self.features.as_ref().map_or(&WeightedMean::Linear, MetricSpace::weighted_mean);
        self.embedding.reconstruct(rows, blend, points, smoothing, exec)
    }
}
