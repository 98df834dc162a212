//! Re-exports of `fearless_simd`, and run-time dispatch on the instruction set.
//!
//! A function generic over `S: Simd` must be `#[inline(always)]`, as must the closures inside it,
//! or it is compiled without the target features that [`vectorized!`] selected.

pub(crate) mod lanes;
pub(crate) mod masks;
mod pairs;
pub(crate) mod tiles;

pub(crate) use fearless_simd::prelude::*;
pub(crate) use fearless_simd::{Level, dispatch, f32x16, f64x8, i8x64, i16x32, i32x16};
pub(crate) use pairs::{add_pair_products, multiply_byte_pairs};

/// Evaluates an expression with a token for the best instruction set that the CPU has.
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {
        $crate::simd::dispatch!($crate::simd::level(), $simd => $body)
    };
}
pub(crate) use vectorized;

/// Rounds `value` to the nearest integer, which must fit in an `i16`.
#[inline(always)]
pub(crate) fn round_to_i16(value: f64) -> i16 {
    // Adding 1.5 * 2^52 leaves the rounded value in the low bits. Unlike a cast, it vectorizes.
    (value + (3u64 << 51) as f64).to_bits() as i16
}

/// The positions of the set bits of a mask, ascending.
#[inline(always)]
pub(crate) fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        position
    })
}

#[inline]
pub(crate) fn level() -> Level {
    #[cfg(test)]
    if let Some(level) = FORCED.get() {
        return level;
    }
    Level::new()
}

#[cfg(test)]
thread_local!(static FORCED: std::cell::Cell<Option<Level>> = const { std::cell::Cell::new(None) });

/// Runs `test` once for each instruction set that the CPU has. Only this thread is affected.
#[cfg(test)]
pub(crate) fn at_each_level(mut test: impl FnMut()) {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let levels = [
        best.as_sse2().map(Level::Sse2),
        best.as_sse4_2().map(Level::Sse4_2),
        best.as_avx2().map(Level::Avx2),
        best.as_avx512().map(Level::Avx512),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let levels = [Some(best)];
    for level in levels.into_iter().flatten() {
        FORCED.set(Some(level));
        test();
    }
    FORCED.set(None);
}
