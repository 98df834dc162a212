//! The rank penalty of Venna and Kaski, and its normalization to a score.

use crate::pairwise::RankCounter;

/// The sum of `max(rank - k, 0)` over the k targets of some queries.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Penalty {
    total: u128,
    /// The total if every query's targets were ranked last.
    max_total: u128,
}

impl Penalty {
    /// The penalty of one query, whose targets were ranked among `row_count` rows.
    pub(super) fn from_ranks(counter: &RankCounter, row_count: usize) -> Self {
        let target_count = counter.ranks().len();
        let excess = |rank: usize| rank.saturating_sub(target_count) as u128;
        let last_ranks = row_count - target_count + 1..=row_count;
        Self { total: counter.ranks().map(excess).sum(), max_total: last_ranks.map(excess).sum() }
    }

    /// 1 if every target is ranked among the first k, and 0 if all are ranked last.
    pub fn score(self) -> f64 {
        1.0 - self.total as f64 / self.max_total.max(1) as f64
    }
}

impl std::ops::AddAssign for Penalty {
    fn add_assign(&mut self, other: Self) {
        self.total += other.total;
        self.max_total += other.max_total;
    }
}

impl std::iter::Sum for Penalty {
    fn sum<I: Iterator<Item = Self>>(penalties: I) -> Self {
        let mut sum = Self::default();
        penalties.for_each(|penalty| sum += penalty);
        sum
    }
}
