//! The tile source for distances that the caller computes.

use super::search::Filter;
use super::source::{RowBuffers, TileSource, Tiling};
use super::tile::Tile;
use crate::error::{Result, ensure};
use crate::precomputed::{clamp_rounding, invalid_distance_error};

/// A function from row numbers to distances.
pub(crate) trait PairwiseDistances: Sync {
    /// Appends the distance from each of `queries` to each of `candidates`, query by query.
    fn fill(&self, queries: &[u32], candidates: &[u32], out: &mut Vec<f64>) -> Result<()>;
}

impl<F: Fn(&[u32], &[u32], &mut Vec<f64>) -> Result<()> + Sync> PairwiseDistances for F {
    fn fill(&self, queries: &[u32], candidates: &[u32], out: &mut Vec<f64>) -> Result<()> {
        self(queries, candidates, out)
    }
}

/// Wraps a function `distance(query, candidate)`.
pub(crate) fn from_pair_function(
    distance: impl Fn(usize, usize) -> Result<f64> + Sync,
) -> impl PairwiseDistances {
    move |queries: &[u32], candidates: &[u32], out: &mut Vec<f64>| {
        for &query in queries {
            for &candidate in candidates {
                out.push(distance(query as usize, candidate as usize)?);
            }
        }
        Ok(())
    }
}

/// A tile source that calls `distances`. Its estimates are the exact distances.
pub(crate) struct CallbackSource<'a> {
    pub distances: &'a dyn PairwiseDistances,
    pub tiling: Tiling,
    pub queries: &'a [u32],
    pub candidates: &'a [u32],
    /// The distance of an excluded pair is not validated.
    pub filter: Filter<'a>,
    /// The training row of each vertex, for error messages.
    pub row_numbers: &'a [u32],
}

impl CallbackSource<'_> {
    /// Sets `out` to the validated distances from `queries` to `candidates`.
    pub fn compute_distances(
        &self,
        queries: &[u32],
        candidates: &[u32],
        out: &mut Vec<f64>,
    ) -> Result<()> {
        out.clear();
        self.distances.fill(queries, candidates, out)?;
        let (actual, expected) = (out.len(), queries.len() * candidates.len());
        ensure!(
            actual == expected,
            InvalidInput,
            "the metric returned {actual} distances for {expected} pairs"
        );
        while let Err(offset) = clamp_rounding(out) {
            let query = queries[offset / candidates.len()];
            let candidate = candidates[offset % candidates.len()];
            if !self.filter.excludes(query, candidate) {
                let row_number = |vertex: u32| self.row_numbers[vertex as usize] as usize;
                let is_new = matches!(self.filter, Filter::None);
                let query = if is_new { query as usize } else { row_number(query) };
                return Err(invalid_distance_error(out[offset], query, row_number(candidate)));
            }
            out[offset] = 0.0;
        }
        Ok(())
    }
}

impl TileSource for CallbackSource<'_> {
    fn tiling(&self) -> Tiling {
        self.tiling
    }

    fn fill(&self, tile: &mut Tile) -> Result<()> {
        let queries = &self.queries[tile.queries.clone()];
        self.compute_distances(
            queries,
            &self.candidates[tile.candidates.clone()],
            &mut tile.f64_estimates,
        )?;
        tile.resize_f64();
        Ok(())
    }

    fn max_estimate(&self, _query: usize, distance: f64) -> f64 {
        distance
    }

    fn min_estimate(&self, _query: usize, distance: f64) -> f64 {
        distance
    }

    fn distance(&self, _pair: [usize; 2], estimate: f64, _buffers: &mut RowBuffers) -> f64 {
        estimate
    }
}
