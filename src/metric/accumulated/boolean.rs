//! Boolean dissimilarities. A nonzero value is true.

use std::ops::{Add, Mul};

use super::{Accumulator, Sums};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Boolean {
    Dice,
    Jaccard,
    Matching,
    RogersTanimoto,
    RussellRao,
    SokalSneath,
    Yule,
}

/// The 2 x 2 contingency table of two boolean rows, in column counts or weights.
#[derive(Clone, Copy)]
pub(crate) struct ContingencyTable<T> {
    pub both: T,
    pub only_lhs: T,
    pub only_rhs: T,
    pub neither: T,
}

impl Boolean {
    /// The numerator and denominator of the distance. `T` is a scalar or a SIMD vector.
    #[inline(always)]
    pub fn ratio<T: Copy + Add<Output = T> + Mul<Output = T>>(
        self,
        table: ContingencyTable<T>,
    ) -> (T, T) {
        let ContingencyTable { both, only_lhs, only_rhs, neither } = table;
        let mismatches = only_lhs + only_rhs;
        let all = both + mismatches + neither;
        match self {
            Self::Dice => (mismatches, both + both + mismatches),
            Self::Jaccard => (mismatches, both + mismatches),
            Self::Matching => (mismatches, all),
            Self::RogersTanimoto => (mismatches + mismatches, all + mismatches),
            Self::RussellRao => (mismatches + neither, all),
            Self::SokalSneath => (mismatches + mismatches, both + mismatches + mismatches),
            Self::Yule => {
                let discordant = only_lhs * only_rhs;
                (discordant + discordant, both * neither + discordant)
            }
        }
    }

    #[inline(always)]
    fn distance(self, table: ContingencyTable<f64>) -> f64 {
        let (numerator, denominator) = self.ratio(table);
        if numerator > 0.0 { numerator / denominator } else { 0.0 }
    }
}

impl Accumulator for Boolean {
    const SUMS_ARE_COUNTS: bool = true;

    #[inline(always)]
    fn column_terms(self, a: f64, b: f64, weight: f64) -> Sums {
        let lhs = if a != 0.0 { weight } else { 0.0 };
        let rhs = if b != 0.0 { weight } else { 0.0 };
        let both = if b != 0.0 { lhs } else { 0.0 };
        [both, lhs - both, rhs - both]
    }

    #[inline(always)]
    fn finish(self, [both, only_lhs, only_rhs]: Sums, weight_sum: f64) -> f64 {
        let neither = (weight_sum - both - (only_lhs + only_rhs)).max(0.0);
        self.distance(ContingencyTable { both, only_lhs, only_rhs, neither })
    }

    /// Every distance increases with the mismatches, and decreases with `both`. All but Russell-Rao
    /// decrease with `neither`, and Russell-Rao may be 0 if there is no mismatch.
    #[inline(always)]
    fn lower_bound(self, sums: Sums, error_bounds: Sums, weight_sum: f64) -> f64 {
        let both = sums[0] + error_bounds[0];
        let only_lhs = (sums[1] - error_bounds[1]).max(0.0);
        let only_rhs = (sums[2] - error_bounds[2]).max(0.0);
        let remainder = weight_sum - both - (only_lhs + only_rhs);
        let neither =
            if self == Self::RussellRao { remainder } else { remainder + 2.0 * error_bounds[0] };
        let table = ContingencyTable { both, only_lhs, only_rhs, neither: neither.max(0.0) };
        if only_lhs + only_rhs > 0.0 { self.distance(table) } else { 0.0 }
    }
}
