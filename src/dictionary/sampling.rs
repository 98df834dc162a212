//! Bottom-k sampling of a stream: each sample has a random key, and those with the k smallest keys
//! are a uniform sample. A key depends only on the sample's index, so every split of a stream into
//! batches selects the same samples.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::error::Result;
use crate::kernel::AnyKernel;

/// The keys of the samples from the stream index `start` on.
pub(super) fn draw_keys(seed: u64, start: u64) -> impl Iterator<Item = u64> {
    let mut rng = Pcg64::seed_from_u64(seed);
    rng.advance(start.into());
    std::iter::repeat_with(move || rng.random())
}

/// The largest of the `capacity` smallest `keys`, or `u64::MAX` if there are fewer keys.
pub(super) fn find_max_key(mut keys: Vec<u64>, capacity: usize) -> u64 {
    if keys.len() < capacity { u64::MAX } else { *keys.select_nth_unstable(capacity - 1).1 }
}

/// A copy of the stored `samples` at `rows`. Python objects are shared, not duplicated.
pub(super) fn select_samples<K: AnyKernel>(
    kernel: &K,
    samples: &K::Members,
    rows: impl IntoIterator<Item = usize>,
) -> Result<K::Members> {
    let batch = K::as_batch(samples);
    let mut selected = K::Members::default();
    for row in rows {
        kernel.push_borrowed(&mut selected, &batch, row)?;
    }
    Ok(selected)
}
