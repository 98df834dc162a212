//! Counts, for one query, the rows that are nearer than each of its target rows.
//!
//! Rows are ordered by distance, then by index. A row's exact distance is computed only if its
//! estimate falls in the interval of a target.

use std::ops::Range;

use super::source::Interval;
use super::tile::{Estimate, visit_matches};
use crate::adjacency::Neighbor;
use crate::simd::vectorized;

/// The target count up to which one vector pass per target is faster than a binary search per row.
const MAX_PASSES: usize = 48;

pub(crate) struct RankCounter {
    /// Nearest first.
    targets: Vec<Neighbor>,
    /// For each target, the estimates that a row at the same distance can have.
    intervals: Vec<Interval>,
    /// A difference array: the sum of entries `0..=i` counts the rows nearer than target `i`. It
    /// has one extra entry, and its arithmetic wraps.
    differences: Vec<u32>,
}

impl RankCounter {
    /// `interval_at` maps a distance to its interval of estimates, and must be monotonic.
    pub fn new(mut targets: Vec<Neighbor>, interval_at: impl Fn(f64) -> Interval) -> Self {
        Neighbor::sort(&mut targets);
        let intervals = targets.iter().map(|target| interval_at(target.distance)).collect();
        Self { differences: vec![0; targets.len() + 1], targets, intervals }
    }

    pub(super) fn targets(&self) -> &[Neighbor] {
        &self.targets
    }

    /// Counts `row_count` rows whose estimates all lie in `range`. Returns `false`, and counts
    /// nothing, if `range` overlaps the interval of a target.
    #[inline]
    pub fn try_add_range(&mut self, range: Interval, row_count: usize) -> bool {
        let overlapping = self.find_overlapping(range);
        if overlapping.is_empty() {
            self.add_from(overlapping.start, row_count as u32);
        }
        overlapping.is_empty()
    }

    /// Counts `rows` from their `estimates`. `exact_distance(i)` is the distance to `rows[i]`.
    pub fn add<T: Estimate>(
        &mut self,
        estimates: &[T],
        rows: &[u32],
        exact_distance: &mut dyn FnMut(usize) -> f64,
    ) {
        if self.targets.len() > MAX_PASSES
            || !self.try_add_by_passes(estimates, rows, exact_distance)
        {
            self.add_by_binary_search(estimates, rows, exact_distance);
        }
    }

    /// Counts the equal `rows`, which are ascending and have one `estimate`.
    #[inline]
    pub fn add_group(&mut self, estimate: f64, rows: &[u32], exact_distance: impl FnOnce() -> f64) {
        if self.try_add_range(Interval { low: estimate, high: estimate }, rows.len()) {
            return;
        }
        let distance = exact_distance();
        let mut number = self.targets.partition_point(|target| target.distance < distance);
        let mut counted = 0;
        while let Some(&target) =
            self.targets.get(number).filter(|target| target.distance == distance)
        {
            let earlier_count = rows.partition_point(|&row| row < target.index);
            self.add_from(number, (earlier_count - counted) as u32);
            (counted, number) = (earlier_count, number + 1);
        }
        self.add_from(number, (rows.len() - counted) as u32);
    }

    /// The largest estimate of a row that may be nearer than a target.
    pub fn max_estimate(&self) -> f64 {
        self.intervals.last().map_or(0.0, |farthest| farthest.high)
    }

    /// Uncounts the query's own `row`, which was counted at distance 0.
    pub fn remove_self(&mut self, row: u32) {
        let first = self.find_first_beyond(Neighbor { index: row, distance: 0.0 });
        self.add_from(first, 1u32.wrapping_neg());
    }

    /// The rank of each target, from 1, nearest first.
    pub fn ranks(&self) -> impl ExactSizeIterator<Item = usize> {
        let mut nearer_count = 0u32;
        self.differences[..self.targets.len()].iter().map(move |&difference| {
            nearer_count = nearer_count.wrapping_add(difference);
            nearer_count as usize + 1
        })
    }

    /// The targets whose intervals overlap `range`: all of them, if it is NaN.
    #[inline(always)]
    fn find_overlapping(&self, range: Interval) -> Range<usize> {
        let start = self.intervals.partition_point(|interval| interval.high < range.low);
        let is_farther = |interval: &Interval| interval.low > range.high;
        start..start + self.intervals[start..].iter().take_while(|next| !is_farther(next)).count()
    }

    fn find_first_beyond(&self, row: Neighbor) -> usize {
        self.targets.partition_point(|target| target.key() <= row.key())
    }

    /// Counts `row_count` rows as nearer than target `first` and all later targets.
    #[inline(always)]
    fn add_from(&mut self, first: usize, row_count: u32) {
        self.differences[first] = self.differences[first].wrapping_add(row_count);
    }

    fn add_by_binary_search<T: Estimate>(
        &mut self,
        estimates: &[T],
        rows: &[u32],
        exact_distance: &mut dyn FnMut(usize) -> f64,
    ) {
        let max_estimate = self.max_estimate();
        for (position, (&estimate, &index)) in estimates.iter().zip(rows).enumerate() {
            let estimate: f64 = estimate.into();
            if estimate > max_estimate {
                continue;
            }
            let overlapping = self.find_overlapping(Interval { low: estimate, high: estimate });
            let first = match overlapping.is_empty() {
                true => overlapping.start,
                false => {
                    self.find_first_beyond(Neighbor { index, distance: exact_distance(position) })
                }
            };
            self.add_from(first, 1);
        }
    }

    /// Returns `false`, and counts nothing, if so many estimates are undecided that the same exact
    /// distances would be computed for several targets.
    fn try_add_by_passes<T: Estimate>(
        &mut self,
        estimates: &[T],
        rows: &[u32],
        exact_distance: &mut dyn FnMut(usize) -> f64,
    ) -> bool {
        let bounds_of =
            |interval: Interval| (T::from_f64(interval.low), T::from_f64(interval.high));
        let row_count = estimates.len() as u64;
        let mut below_counts = [0u32; MAX_PASSES];
        let mut undecided_counts = [0u32; MAX_PASSES];
        let mut first = self.targets.len();
        vectorized!(_ => while first > 0 {
            let (low, high) = bounds_of(self.intervals[first - 1]);
            let (mut below, mut above) = (T::Count::default(), T::Count::default());
            for &estimate in estimates {
                below += (estimate < low).into();
                above += (estimate > high).into();
            }
            let (below, above): (u64, u64) = (below.into(), above.into());
            if above == row_count {
                break;
            }
            first -= 1;
            below_counts[first] = below as u32;
            undecided_counts[first] = (row_count - below - above) as u32;
        });
        let affected = first..self.targets.len();
        if undecided_counts[affected.clone()].iter().sum::<u32>() as usize > estimates.len() / 2 {
            return false;
        }
        for number in affected {
            let target = self.targets[number];
            let mut nearer_count = below_counts[number];
            if undecided_counts[number] > 0 {
                let bounds = bounds_of(self.intervals[number]);
                let is_undecided =
                    |(low, high), estimate: T| !((estimate < low) | (estimate > high));
                visit_matches(estimates, bounds, is_undecided, |_, position, _| {
                    let index = rows[position];
                    let is_nearer = index != target.index
                        && Neighbor { index, distance: exact_distance(position) }.key()
                            < target.key();
                    nearer_count += u32::from(is_nearer);
                });
            }
            self.add_from(number, nearer_count);
            self.add_from(number + 1, nearer_count.wrapping_neg());
        }
        true
    }
}
