//! Identifies a training sample by the hash of its row of distances.
//!
//! A zero distance usually identifies the sample. A row of a sparse graph, of a triangular matrix
//! or with a nonzero diagonal has no such zero, so the model stores a hash of each row.

use std::ops::Range;
use std::sync::OnceLock;

use super::matrix::{Layout, Matrix};
use crate::error::Result;
use crate::parallel::{Exec, ranges};
use crate::rows::{Row, Rows};

/// The Fibonacci hashing multiplier, 2^64 divided by the golden ratio.
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Default)]
pub(crate) struct RowHashes {
    /// One per training row, or empty. They are serialized, so the hash function must not change.
    pub hashes: Vec<u64>,
    /// Row indices, sorted by hash.
    sorted: OnceLock<Vec<u32>>,
}

impl From<Vec<u64>> for RowHashes {
    fn from(hashes: Vec<u64>) -> Self {
        Self { hashes, sorted: OnceLock::new() }
    }
}

impl Matrix<'_> {
    /// Hashes each row, unless the matrix is full and its zero diagonal identifies the rows.
    ///
    /// A matrix that `has_duplicates` is always hashed: a merged row may differ slightly from the
    /// row of its vertex, and so have other nearest neighbors.
    pub fn hash_rows(&self, has_duplicates: bool, exec: &Exec) -> Result<RowHashes> {
        let has_zero_diagonal = || (0..self.len()).all(|index| self.get(index, index) <= 0.0);
        if !has_duplicates && self.layout == Layout::Full && has_zero_diagonal() {
            return Ok(RowHashes::default());
        }
        let task = |buffer: &mut Vec<f64>, batch: Range<usize>| {
            Ok(batch.map(|index| hash_row(self.rows.read(index, buffer))).collect::<Vec<_>>())
        };
        Ok(exec.map(ranges(self.len(), self.rows_per_task()), Vec::new, task)?.concat().into())
    }
}

impl RowHashes {
    /// For each of `rows`, the training row with identical entries. Among several, the one with the
    /// same index is preferred, and then the first.
    pub fn find_training_rows(&self, rows: &Rows<'_>) -> Vec<Option<u32>> {
        if rows.width() != self.hashes.len() {
            return vec![None; rows.len()];
        }
        let mut buffer = Vec::new();
        let find = |index: usize| {
            let row = rows.read(index, &mut buffer);
            let hash = hash_row(row);
            if self.hashes.get(index) == Some(&hash) && rows.len() == self.hashes.len() {
                return Some(index as u32);
            }
            // An empty sparse row identifies no sample.
            self.find_first(hash).filter(|_| !row.values.is_empty())
        };
        (0..rows.len()).map(find).collect()
    }

    fn find_first(&self, hash: u64) -> Option<u32> {
        let hash_of = |row: &u32| self.hashes[*row as usize];
        let sorted = self.sorted.get_or_init(|| {
            let mut rows = crate::adjacency::arange(self.hashes.len());
            rows.sort_by_key(hash_of);
            rows
        });
        let offset = sorted.partition_point(|row| hash_of(row) < hash);
        sorted.get(offset).copied().filter(|row| hash_of(row) == hash)
    }
}

/// Sums the hashes of the entries, so that the loop has no serial dependency but the addition.
fn hash_row(row: Row<'_>) -> u64 {
    let mix = |bits: u64| {
        let product = bits.wrapping_mul(MULTIPLIER);
        product ^ (product >> 32)
    };
    let hash_entry = |(column, value): (usize, f64)| {
        let bits = value.to_bits().rotate_left(32) ^ mix(column as u64 + 1);
        mix(mix(bits))
    };
    row.entries().map(hash_entry).fold(0, u64::wrapping_add)
}
