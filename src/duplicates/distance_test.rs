//! The test for duplicates among samples that are known only by their distances.
//!
//! A zero distance is neither sufficient nor necessary: a dissimilarity may be zero for different
//! samples, and a formula that expands the square leaves a rounding error between equal ones. So
//! two samples are duplicates if their distances to other samples, the pivots, also agree.

use crate::error::Result;
use crate::precomputed::SINGLE_ROUNDING;
use crate::union_find::UnionFind;

/// The minimum ratio of the distance to the nearest pivot to the distance between two duplicates.
const MIN_GAP_RATIO: f64 = 1e4;
/// The maximum ratio between the rounding errors within one set of duplicates.
const MAX_ERROR_RATIO: f64 = 4.0;
/// The absolute rounding error of `1 - cosine` in f64.
const COSINE_ERROR: f64 = 2e-15;
/// Caps the tolerance at this fraction of the largest distance, since all may be tiny.
const MAX_RELATIVE_TOLERANCE: f64 = 1e-9;
/// Failed tests after which a sample's remaining candidates are skipped.
const MAX_FAILURES: usize = 4;

/// Decides whether two samples are duplicates.
#[derive(Clone, Copy)]
pub(crate) struct DuplicateTest {
    /// Distances that differ by at most `tolerance` are equal.
    tolerance: f64,
}

impl DuplicateTest {
    /// `observed_error` is the largest rounding error seen in distances of up to `max_distance`.
    pub fn new(observed_error: f64, max_distance: f64) -> Self {
        let min_tolerance = COSINE_ERROR.min(MAX_RELATIVE_TOLERANCE * max_distance);
        Self { tolerance: (2.0 * observed_error).max(min_tolerance) }
    }

    /// The largest distance to a duplicate of a sample whose farthest pivot is at `max_distance`.
    pub fn search_radius(self, max_distance: f64) -> f64 {
        self.tolerance.max(max_distance / MIN_GAP_RATIO)
    }

    /// Tests two samples that are `distance` apart. `pivot_distances` holds the distances from both
    /// to each pivot.
    pub fn are_duplicates(
        self,
        distance: f64,
        pivot_distances: impl Iterator<Item = (f64, f64)>,
    ) -> bool {
        let is_zero = distance <= self.tolerance;
        let mut has_gap = false;
        // A pivot that is itself a duplicate may be at exactly 0 from only one of the two samples.
        let mut excess_error = 0.0f64;
        let mut nearest_pivot = f64::INFINITY;
        for (a, b) in pivot_distances.filter(|(a, b)| a.is_finite() && b.is_finite()) {
            let (near, far) = (a.min(b), a.max(b));
            if near <= self.tolerance {
                excess_error = excess_error.max(far - self.tolerance);
            } else if far - near > self.tolerance + SINGLE_ROUNDING * far {
                return false;
            } else if far > MAX_ERROR_RATIO * distance {
                has_gap = true;
                nearest_pivot = nearest_pivot.min(near);
            }
            let error = if is_zero { excess_error } else { excess_error.max(distance) };
            if MIN_GAP_RATIO * error > nearest_pivot {
                return false;
            }
        }
        has_gap || (is_zero && excess_error <= 0.0)
    }
}

/// Disjoint sets of duplicates. The representative of a set is its lowest index.
pub(crate) struct DuplicateSets(UnionFind);

impl DuplicateSets {
    pub fn new(sample_count: usize) -> Self {
        Self(UnionFind::new(sample_count))
    }

    /// Unites the set of `sample` with that of each `(index, distance)` that `is_duplicate`
    /// accepts.
    pub fn union_matches(
        &mut self,
        sample: usize,
        candidates: impl Iterator<Item = (usize, f64)>,
        mut is_duplicate: impl FnMut(usize, f64) -> Result<bool>,
    ) -> Result<()> {
        let mut failure_count = 0;
        for (candidate, distance) in candidates {
            let sample_root = self.0.find(sample as u32);
            let candidate_root = self.0.find(candidate as u32);
            if sample_root == candidate_root {
                continue;
            }
            if is_duplicate(candidate, distance)? {
                self.0.union(sample_root, candidate_root);
                continue;
            }
            failure_count += 1;
            if failure_count == MAX_FAILURES {
                break;
            }
        }
        Ok(())
    }

    /// The representative of each sample.
    pub fn into_representatives(self) -> Vec<u32> {
        (0..self.0.len() as u32).map(|sample| self.0.find(sample)).collect()
    }
}
