//! Deduplication of equal rows, and the mapping between rows and vertices.

use std::cmp::Ordering;

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg32;
use serde::{Deserialize, Serialize};

use crate::adjacency::{arange, inverse_permutation};
use crate::error::{Result, ensure};
use crate::parallel::{Exec, ranges};
use crate::rows::{Element, Row, Rows, widen, with_slice};

/// Indices are `u32`, and the upper half is reserved for sentinels.
const MAX_ROWS: usize = i32::MAX as usize;

/// Target number of rows in one bucket of the sample sort.
const ROWS_PER_TASK: usize = 1 << 11;
/// Each bucket is gathered from every chunk, which is quadratic in the task count.
const MAX_TASKS: usize = 128;
/// The oversampling factor of the sample sort, which balances the buckets.
const SAMPLES_PER_TASK: usize = 16;
/// Columns per SIMD equality comparison.
const COLUMNS_PER_CHUNK: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct UniqueRows {
    /// The first row of each vertex.
    pub first: Vec<u32>,
    /// The vertex of each row.
    pub vertex: Vec<u32>,
}

impl UniqueRows {
    /// The mapping in which each of `row_count` rows is its own vertex.
    pub fn identity(row_count: usize) -> Result<Self> {
        ensure!(
            (1..=MAX_ROWS).contains(&row_count),
            InvalidInput,
            "there must be between 1 and {MAX_ROWS} samples, not {row_count}"
        );
        Ok(Self { first: arange(row_count), vertex: arange(row_count) })
    }

    /// Numbers the unique rows in lexicographic order, which makes a fit independent of the row
    /// order. NaN equals NaN, and sorts last.
    pub fn find(rows: &Rows<'_>, exec: &Exec) -> Result<Self> {
        let Self { first: row_indices, mut vertex } = Self::identity(rows.len())?;
        let column_count = rows.width();
        ensure!(column_count > 0, InvalidInput, "the rows have no columns");
        let buckets = if rows.is_sparse() {
            let order = |a: u32, b: u32| {
                let (mut lhs_buffer, mut rhs_buffer) = (Vec::new(), Vec::new());
                compare_sparse(
                    rows.read(a as usize, &mut lhs_buffer),
                    rows.read(b as usize, &mut rhs_buffer),
                )
            };
            let key = |row: u32| sparse_keys(rows.read(row as usize, &mut Vec::new())).next();
            sort_rows(&row_indices, &|row| key(row).unwrap_or_default().0, &order, exec)?
        } else {
            with_slice!(rows.stored(), values => {
                let row = |row: u32| &values[row as usize * column_count..][..column_count];
                let key = |index: u32| sort_key(widen(row(index)[0]));
                sort_rows(&row_indices, &key, &|a, b| compare_dense(row(a), row(b)), exec)?
            })
        };
        let mut first = row_indices;
        first.clear();
        for &(row, is_duplicate) in buckets.iter().flatten() {
            if !is_duplicate {
                first.push(row);
            }
            vertex[row as usize] = first.len() as u32 - 1;
        }
        Ok(Self { first, vertex })
    }

    /// Maps each vertex of `old` to its vertex in `self`. The rows of `old` are a prefix of these
    /// rows.
    pub fn map_old_vertices(&self, old: &Self) -> Vec<u32> {
        old.first.iter().map(|&row| self.vertex[row as usize]).collect()
    }

    /// Also merges the vertices that are merged in `old`, whose rows are a prefix of these rows.
    pub fn merge_like(&self, old: &Self) -> Self {
        let pairs = || self.vertex.iter().zip(&old.vertex);
        let mut min_vertex = vec![u32::MAX; old.first.len()];
        pairs().for_each(|(&new_vertex, &old_vertex)| {
            min_vertex[old_vertex as usize] = min_vertex[old_vertex as usize].min(new_vertex)
        });
        let mut representatives = arange(self.first.len());
        pairs().for_each(|(&new_vertex, &old_vertex)| {
            representatives[new_vertex as usize] = min_vertex[old_vertex as usize]
        });
        self.merge(&representatives).0
    }

    /// Merges each vertex `v` into `representatives[v]`, which is at most `v` and represents
    /// itself. Also returns the retained vertices, ascending.
    pub fn merge(&self, representatives: &[u32]) -> (Self, Vec<u32>) {
        let mut retained = arange(representatives.len());
        retained.retain(|&vertex| representatives[vertex as usize] == vertex);
        let new_vertices = inverse_permutation(&retained, representatives.len());
        let renumber = |&old: &u32| new_vertices[representatives[old as usize] as usize];
        let vertex: Vec<_> = self.vertex.iter().map(renumber).collect();
        let mut first = vec![0; retained.len()];
        for (row, &vertex) in vertex.iter().enumerate().rev() {
            first[vertex as usize] = row as u32;
        }
        (Self { first, vertex }, retained)
    }

    /// The number of rows at each vertex.
    pub fn multiplicities(&self) -> Vec<f64> {
        let mut multiplicities = vec![0.0; self.first.len()];
        self.vertex.iter().for_each(|&vertex| multiplicities[vertex as usize] += 1.0);
        multiplicities
    }

    pub fn is_consistent(&self) -> bool {
        (1..=MAX_ROWS).contains(&self.vertex.len())
            && self.vertex.iter().all(|&vertex| (vertex as usize) < self.first.len())
            && self
                .first
                .iter()
                .zip(0..)
                .all(|(&row, vertex)| self.vertex.get(row as usize) == Some(&vertex))
    }
}

/// An integer key with the order of `value`. Both zeros have one key, and so have all NaNs.
fn sort_key(value: f64) -> i64 {
    let magnitude = value.abs().to_bits() as i64;
    match value {
        _ if value.is_nan() => i64::MAX,
        ..0.0 => -magnitude,
        _ => magnitude,
    }
}

/// Stable parallel sample sort. Returns the sorted buckets of `(row, equals the previous row)`.
/// Rows are ordered by `key`, and `order` is called only for equal keys.
fn sort_rows(
    row_indices: &[u32],
    key: &(dyn Fn(u32) -> i64 + Sync),
    order: &(dyn Fn(u32, u32) -> Ordering + Sync),
    exec: &Exec,
) -> Result<Vec<Vec<(u32, bool)>>> {
    type Keyed = (i64, u32);
    let compare = |a: &Keyed, b: &Keyed| a.0.cmp(&b.0).then_with(|| order(a.1, b.1));
    let task_count = (row_indices.len() / ROWS_PER_TASK).clamp(1, MAX_TASKS);
    let sample =
        row_indices.sample(&mut Pcg32::seed_from_u64(0), (task_count - 1) * SAMPLES_PER_TASK);
    let mut sample: Vec<Keyed> = sample.map(|&row| (key(row), row)).collect();
    sample.sort_by(compare);
    let splitters: Vec<_> =
        sample.into_iter().skip(SAMPLES_PER_TASK / 2).step_by(SAMPLES_PER_TASK).collect();

    let distribute = |_: &mut (), range: std::ops::Range<usize>| {
        let mut buckets = vec![Vec::new(); task_count];
        for row in row_indices[range].iter().map(|&row| (key(row), row)) {
            buckets[splitters.partition_point(|splitter| compare(splitter, &row).is_lt())]
                .push(row);
        }
        Ok(buckets)
    };
    let chunks = exec.map(
        ranges(row_indices.len(), row_indices.len().div_ceil(task_count)),
        || (),
        distribute,
    )?;
    exec.map(0..task_count, Vec::new, |bucket: &mut Vec<Keyed>, task| {
        bucket.clear();
        chunks.iter().for_each(|chunk| bucket.extend_from_slice(&chunk[task]));
        bucket.sort_unstable();
        bucket.chunk_by_mut(|a, b| a.0 == b.0).for_each(|tied| tied.sort_by(compare));
        let is_duplicate =
            |index: usize| index > 0 && compare(&bucket[index - 1], &bucket[index]).is_eq();
        Ok((0..bucket.len()).map(|index| (bucket[index].1, is_duplicate(index))).collect())
    })
}

fn compare_dense<T: Element>(a: &[T], b: &[T]) -> Ordering {
    let are_equal = |(a, b): &(&[T; COLUMNS_PER_CHUNK], &[T; COLUMNS_PER_CHUNK])| {
        a.iter().zip(*b).fold(true, |equal, (a, b)| equal & (a == b))
    };
    let chunks = a.as_chunks().0.iter().zip(b.as_chunks().0);
    let start = chunks.take_while(are_equal).count() * COLUMNS_PER_CHUNK;
    let unequal = a[start..].iter().zip(&b[start..]).filter(|(a, b)| a != b);
    let mut orders = unequal.map(|(&a, &b)| sort_key(widen(a)).cmp(&sort_key(widen(b))));
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// Keys whose lexicographic order is that of the dense row. The sign of the first nonzero entry
/// decides, and a final `(0, 0)` represents the trailing zeros.
fn sparse_keys(row: Row<'_>) -> impl Iterator<Item = (i64, i64)> {
    let entries = row.entries().filter(|entry| entry.1 != 0.0);
    entries
        .map(|(column, value)| {
            (sort_key(value).signum() * (i64::MAX - column as i64), sort_key(value))
        })
        .chain([(0, 0)])
}

fn compare_sparse(a: Row<'_>, b: Row<'_>) -> Ordering {
    sparse_keys(a).cmp(sparse_keys(b))
}
