//! Sums over columns between query rows and sparse members, through an inverted index.
//!
//! The sum for two rows is the sum of each against a zero row, plus a correction for each column
//! where both are nonzero. A value that is *large* relative to its row, such as a timestamp among
//! term frequencies, would cause catastrophic cancellation in that correction, so its column is
//! summed directly. Each sum depends only on its two rows.

use std::collections::BTreeMap;
use std::ops::Range;

use super::builtin::Builtin;
use super::formula::{Formula, with_term};
use super::terms::row_sum;
use crate::rows::columns::{Column, ColumnIndex};
use crate::rows::{Row, Rows};
use crate::simd::tiles::{Block, LANES, Term, flat_mut, vectors};
use crate::simd::*;

/// A sum below 1 / `MAX_CANCELLATION` of its uncorrected value is recomputed term by term.
const MAX_CANCELLATION: f64 = 16.0;

/// Sums per vectorized cancellation check.
const CANCELLATION_CHECK_CHUNK: usize = 64;

/// A value is large if its magnitude exceeds `LARGE_VALUE_RATIO` times the lower quartile of its
/// row. Cancellation begins near that ratio in rows of a few dozen values.
const LARGE_VALUE_RATIO: f64 = 32.0;

/// Sparse members, by row and by column.
#[derive(Clone, Debug, Default)]
pub(super) struct SparseMembers {
    /// CSR storage: column indices, values, and the end offset of each member.
    columns: Vec<u32>,
    values: Vec<f64>,
    ends: Vec<usize>,
    index: ColumnIndex,
    /// For each leaf kernel, each member's sum against a zero row; empty if that is always 0.
    zero_row_sums: Vec<ZeroRowSums>,
    /// For each member, the magnitude above which its values are large.
    thresholds: Vec<f64>,
    /// For each column, the members whose value there is large, with that value.
    large: BTreeMap<usize, Vec<(usize, f64)>>,
}

#[derive(Clone, Debug, Default)]
struct ZeroRowSums {
    all_values: Vec<f64>,
    without_large: Vec<f64>,
}

/// The inputs for one leaf kernel's sums against a range of members.
struct SumTask<'a> {
    gammas: Option<&'a [f64]>,
    zero_row_sums: &'a ZeroRowSums,
    members: Range<usize>,
}

/// A nonzero value of a query row, and the members that are nonzero in its column.
struct SharedColumn<'a> {
    column: usize,
    value: f64,
    gamma: f64,
    members: Column<'a>,
}

#[inline(always)]
fn column_gamma(gammas: Option<&[f64]>, column: usize) -> f64 {
    gammas.map_or(1.0, |gammas| gammas[column])
}

/// The sum of `T` between a zero row and the values of `row` with magnitude up to `threshold`.
fn sum_against_zero<T: Term>(row: Row<'_>, gammas: Option<&[f64]>, threshold: f64) -> f64 {
    let entries = row.entries().filter(|(_, value)| value.abs() <= threshold);
    entries.map(|(column, value)| column_gamma(gammas, column) * T::of(value, 0.0)).sum()
}

/// The magnitude above which an element of `values` is large, or infinity if none is.
fn large_value_threshold(values: &[f64]) -> f64 {
    let magnitudes = values.iter().map(|value| value.abs()).filter(|&magnitude| magnitude > 0.0);
    let quartile = magnitudes.clone().count().saturating_sub(1) / 4;
    // Nonnegative floats are ordered like their bit patterns, and an integer maximum vectorizes.
    let largest =
        f64::from_bits(values.iter().map(|value| value.abs().to_bits()).fold(0, u64::max));
    if magnitudes.clone().filter(|magnitude| LARGE_VALUE_RATIO * magnitude < largest).count()
        <= quartile
    {
        return f64::INFINITY;
    }
    let mut magnitudes: Vec<f64> = magnitudes.collect();
    LARGE_VALUE_RATIO * *magnitudes.select_nth_unstable_by(quartile, f64::total_cmp).1
}

#[inline(always)]
fn is_accurate(sum: f64, uncorrected: f64) -> bool {
    sum.is_finite() & (sum.abs() * MAX_CANCELLATION >= uncorrected.abs())
}

impl SparseMembers {
    /// An empty store with capacity for `rows`.
    pub fn with_column_capacity(rows: &Rows<'_>) -> Self {
        let columns = rows.iter().flat_map(|row| row.columns.unwrap_or_default());
        Self {
            columns: Vec::with_capacity(rows.values().len()),
            values: Vec::with_capacity(rows.values().len()),
            index: ColumnIndex::with_column_capacity(columns.copied()),
            ..Self::default()
        }
    }

    fn entry_range(&self, member: usize) -> Range<usize> {
        member.checked_sub(1).map_or(0, |last| self.ends[last])..self.ends[member]
    }

    pub fn row(&self, member: usize, width: usize) -> Row<'_> {
        let entry_range = self.entry_range(member);
        Row {
            width,
            values: &self.values[entry_range.clone()],
            columns: Some(&self.columns[entry_range]),
        }
    }

    pub fn push(&mut self, kernel: &Builtin, row: Row<'_>) {
        let member = self.ends.len();
        for (column, value) in row.entries().filter(|&(_, value)| value != 0.0) {
            self.columns.push(column as u32);
            self.values.push(value);
        }
        self.ends.push(self.values.len());
        let entry_range = self.entry_range(member);
        self.index.push_row(
            member as u32,
            &self.columns[entry_range.clone()],
            &self.values[entry_range],
        );
        let mut row_threshold = None;
        let mut leaf_index = 0;
        kernel.for_each_leaf(&mut |leaf| {
            leaf_index += 1;
            self.zero_row_sums.resize_with(self.zero_row_sums.len().max(leaf_index), ZeroRowSums::default);
            if with_term!(leaf.formula, T => T::IS_ZERO_ALONE) {
                return;
            }
            let threshold = *row_threshold.get_or_insert_with(|| large_value_threshold(row.values));
            let gammas = leaf.column_gammas();
            let sum = |threshold| with_term!(leaf.formula, T => sum_against_zero::<T>(row, gammas, threshold));
            let all_values = sum(f64::INFINITY);
            let zero_row_sums = &mut self.zero_row_sums[leaf_index - 1];
            zero_row_sums.all_values.push(all_values);
            zero_row_sums.without_large.push(if threshold.is_finite() { sum(threshold) } else { all_values });
        });
        self.thresholds.push(row_threshold.unwrap_or(f64::INFINITY));
        if let Some(threshold) = row_threshold.filter(|threshold| threshold.is_finite()) {
            for (column, value) in row.entries().filter(|(_, value)| value.abs() > threshold) {
                self.large.entry(column).or_default().push((member, value));
            }
        }
    }

    pub fn remove(&mut self, member: usize) {
        let entry_range = self.entry_range(member);
        self.index.remove_row(member as u32, &self.columns[entry_range.clone()]);
        self.columns.drain(entry_range.clone());
        self.values.drain(entry_range.clone());
        self.ends.remove(member);
        self.ends[member..].iter_mut().for_each(|end| *end -= entry_range.len());
        self.thresholds.remove(member);
        for zero_row_sums in self
            .zero_row_sums
            .iter_mut()
            .filter(|zero_row_sums| !zero_row_sums.all_values.is_empty())
        {
            zero_row_sums.all_values.remove(member);
            zero_row_sums.without_large.remove(member);
        }
        self.large.retain(|_, entries| {
            entries.retain(|&(other, _)| other != member);
            entries.iter_mut().for_each(|(other, _)| *other -= usize::from(*other > member));
            !entries.is_empty()
        });
    }

    /// Writes the sums of `T` between `rows` of `batch` and the members in `columns`, for leaf
    /// kernel number `leaf_index`.
    pub fn write_sums<T: Term>(
        &self,
        gammas: Option<&[f64]>,
        leaf_index: usize,
        columns: Range<usize>,
        batch: &Rows<'_>,
        rows: &[usize],
        out: &mut Block,
    ) {
        let padded = vectors(columns.end) * LANES;
        let members = columns.start / LANES * LANES..padded.min(self.ends.len());
        let task = SumTask {
            gammas,
            zero_row_sums: &self.zero_row_sums[leaf_index],
            members: members.clone(),
        };
        let mut shared = Vec::new();
        for (offset, row) in rows.iter().map(|&row| batch.row(row)).enumerate() {
            let sums = &mut flat_mut(out.row_mut(offset))[..padded];
            sums[members.start..].fill(0.0);
            if T::IS_ZERO_ALONE {
                self.for_each_shared_column(&task, row, |entry| entry.add_corrections::<T>(sums));
                continue;
            }
            shared.clear();
            self.for_each_shared_column(&task, row, |entry| shared.push(entry));
            let threshold = large_value_threshold(row.values);
            let large: Vec<_> =
                shared.extract_if(.., |entry| entry.value.abs() > threshold).collect();
            shared.iter().for_each(|entry| entry.add_corrections::<T>(sums));
            let sums = &mut sums[members.clone()];
            let row_total = sum_against_zero::<T>(row, gammas, threshold);
            if large.is_empty() {
                self.add_zero_row_sums::<T>(
                    &task,
                    row,
                    row_total,
                    &task.zero_row_sums.all_values[members.clone()],
                    sums,
                );
            } else {
                let member_totals = self.add_large_terms::<T>(&task, &large, sums);
                self.add_zero_row_sums::<T>(&task, row, row_total, &member_totals, sums);
            }
        }
    }

    /// Calls `visit` for each nonzero value of `row`, with the members that share its column.
    #[inline(always)]
    fn for_each_shared_column<'a>(
        &'a self,
        task: &SumTask<'_>,
        row: Row<'_>,
        mut visit: impl FnMut(SharedColumn<'a>),
    ) {
        self.index.prefetch(row.columns.unwrap_or_default());
        for (column, value) in row.entries().filter(|&(_, value)| value != 0.0) {
            let mut members = self.index.column(column);
            if task.members.len() < self.ends.len() {
                members = members.within(task.members.clone());
            }
            visit(SharedColumn {
                column,
                value,
                gamma: column_gamma(task.gammas, column),
                members,
            });
        }
    }

    /// Adds the terms for the columns of a row's `large` values. Returns each member's sum against
    /// a zero row, excluding the member's own large values in those columns.
    fn add_large_terms<T: Term>(
        &self,
        task: &SumTask<'_>,
        large: &[SharedColumn],
        sums: &mut [f64],
    ) -> Vec<f64> {
        let first = task.members.start;
        let thresholds = &self.thresholds[task.members.clone()];
        let mut values = Vec::with_capacity(thresholds.len());
        for &SharedColumn { value: a, gamma, members, .. } in large {
            let mut column = members.values;
            if column.len() < thresholds.len() {
                values.clear();
                values.resize(thresholds.len(), 0.0);
                members.iter().for_each(|(member, b)| values[member - first] = b);
                column = &values;
            }
            vectorized!(_ => for ((sum, &b), &threshold) in sums.iter_mut().zip(column).zip(thresholds) {
                let in_zero_row_sum = if b.abs() > threshold { 0.0 } else { b };
                *sum += gamma * (T::of(a, b) - T::of(0.0, in_zero_row_sum));
            });
        }
        values.clear();
        values.extend_from_slice(&task.zero_row_sums.without_large[task.members.clone()]);
        for (&column, entries) in &self.large {
            if large.binary_search_by_key(&column, |large| large.column).is_ok() {
                continue;
            }
            let gamma = column_gamma(task.gammas, column);
            for &(member, b) in entries.iter().filter(|entry| task.members.contains(&entry.0)) {
                values[member - first] += gamma * T::of(0.0, b);
            }
        }
        values
    }

    /// Adds `row_total` and `member_totals` to `sums`, and recomputes any sum that cancels.
    fn add_zero_row_sums<T: Term>(
        &self,
        task: &SumTask<'_>,
        row: Row<'_>,
        row_total: f64,
        member_totals: &[f64],
        sums: &mut [f64],
    ) {
        let starts = (task.members.start..).step_by(CANCELLATION_CHECK_CHUNK);
        let parts = sums
            .chunks_mut(CANCELLATION_CHECK_CHUNK)
            .zip(member_totals.chunks(CANCELLATION_CHECK_CHUNK));
        vectorized!(_ => for (start, (sums, member_totals)) in starts.zip(parts) {
            let mut all_accurate = true;
            for (sum, member_totals) in sums.iter_mut().zip(member_totals) {
                *sum += row_total + member_totals;
                all_accurate &= is_accurate(*sum, row_total + member_totals);
            }
            if all_accurate {
                continue;
            }
            for (index, (sum, member_totals)) in (start..).zip(sums.iter_mut().zip(member_totals)) {
                if !is_accurate(*sum, row_total + member_totals) {
                    *sum = row_sum::<T>(row, self.row(index, row.width), task.gammas);
                }
            }
        });
    }
}

impl SharedColumn<'_> {
    #[inline(always)]
    fn add_corrections<T: Term>(&self, sums: &mut [f64]) {
        for (member, b) in self.members.iter() {
            sums[member] += self.gamma * T::shared(self.value, b);
        }
    }
}
