//! An AVX2 equality mask of 32 `u32` lanes, with its bits in a permuted order.
//!
//! AVX2 packs each 128-bit half of a register separately. Restoring the lane order would add 25% to
//! the time of a core search.

use super::*;

/// Whether [`equal_lanes`] uses the permuted AVX2 mask on instruction set `S`.
#[inline(always)]
fn is_permuted<S: Simd>() -> bool {
    cfg!(target_arch = "x86_64") && S::u32s::LEN == 8
}

/// The permuted mask of the lanes where `a == b`, or `None` if `S` has no such fast path.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn equal_lanes<S: Simd>(simd: S, a: [u32; 32], b: [u32; 32]) -> Option<u32> {
    #[cfg(target_arch = "x86_64")]
    if is_permuted::<S>() {
        return Some(x86::equal(simd.level().as_avx2()?, bytemuck::cast(a), bytemuck::cast(b)));
    }
    None
}

/// The lane index of bit `bit` in the mask of [`equal_lanes`].
#[inline(always)]
pub(crate) fn lane_of_bit<S: Simd>(bit: usize) -> usize {
    let (half, register, offset) = (bit / 16, bit / 4 % 4, bit % 4);
    if is_permuted::<S>() { 8 * register + 4 * half + offset } else { bit }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    fearless_simd::kernel!(
        #[inline(always)]
        pub(super) fn equal(avx2: Avx2, a: [__m256i; 4], b: [__m256i; 4]) -> u32 {
            let low =
                _mm256_packs_epi32(_mm256_cmpeq_epi32(a[0], b[0]), _mm256_cmpeq_epi32(a[1], b[1]));
            let high =
                _mm256_packs_epi32(_mm256_cmpeq_epi32(a[2], b[2]), _mm256_cmpeq_epi32(a[3], b[3]));
            _mm256_movemask_epi8(_mm256_packs_epi16(low, high)) as u32
        }
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[inline(always)]
    fn check<S: Simd>(simd: S) {
        for bit in 0..32 {
            let mut other = [0; 32];
            other[lane_of_bit::<S>(bit)] = 7;
            let expected = is_permuted::<S>().then_some(!(1 << bit));
            assert_eq!(equal_lanes(simd, [0; 32], other), expected);
        }
    }

    #[test]
    fn mask_bits_map_to_lanes() {
        at_each_level(|| vectorized!(simd => check(simd)));
    }
}
