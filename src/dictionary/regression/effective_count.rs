//! The number of independent observations in a batch.
//!
//! A row duplicated together with its target, as in a bootstrap sample, is one observation with a
//! larger weight. Counted twice, it would imply zero noise, and the fit would interpolate. Equal
//! samples with different targets do measure the noise, and each counts.

use ndarray::ArrayView2;

/// Adds a sample's kernel `value` with `member` to its `hash`. Hashing the kernel values identifies
/// equal samples of any type.
#[inline]
pub(super) fn add_to_hash(hash: u64, member: usize, value: f64) -> u64 {
    // The shift spreads the exponent's bits, which the multiplication would discard.
    let bits = value.to_bits() ^ (value.to_bits() >> 32);
    hash.wrapping_add(bits.wrapping_mul(2 * member as u64 + 1))
}

/// `samples` holds the hash and the row index of each sample.
pub(super) fn count_independent(
    samples: &mut [(u64, usize)],
    targets: ArrayView2<'_, f64>,
) -> usize {
    samples.sort_unstable_by_key(|&(hash_features, _)| hash_features);
    let count = |equal: &[(u64, usize)]| {
        let is_duplicate = |&(_, row): &(u64, usize)| targets.row(row) == targets.row(equal[0].1);
        if equal[1..].iter().all(is_duplicate) { 1 } else { equal.len() }
    };
    samples.chunk_by(|a, b| a.0 == b.0).map(count).sum()
}
