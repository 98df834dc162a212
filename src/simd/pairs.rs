//! Pairwise multiply-adds of `i16` (`pmaddwd`) and of bytes (`pmaddubsw`). On x86 they have two and
//! four times the throughput of `f32` products.

use super::*;

/// Returns the result of an x86 kernel from the enclosing function, if `$simd` has its level.
#[cfg(target_arch = "x86_64")]
macro_rules! try_level {
    ($simd:ident, $token:ident, $vector:ident as $native:ident, $kernel:ident($($input:ident),*)) => {
        if let Some(token) = $simd.level().$token() {
            use fearless_simd::$vector;
            let result = x86::$kernel(token, $($vector::from_slice(token, $input.as_slice()).into()),*);
            return S::$native::from_slice($simd, $vector::simd_from(token, result).as_slice());
        }
    };
}

/// Each lane of `a` and `b` holds two `i16` values. Returns `sum` plus their two products, per
/// lane.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn add_pair_products<S: Simd>(simd: S, sum: S::i32s, a: S::i32s, b: S::i32s) -> S::i32s {
    #[cfg(target_arch = "x86_64")]
    {
        try_level!(simd, as_avx512, i32x16 as i32s, madd_avx512(sum, a, b));
        try_level!(simd, as_avx2, i32x8 as i32s, madd_avx2(sum, a, b));
    }
    let (a_low, b_low) = ((a << 16) >> 16, (b << 16) >> 16);
    sum + a_low * b_low + (a >> 16) * (b >> 16)
}

/// Each lane of `unsigned` holds two u8 values, and each of `signed` two i8 values. Returns the sum
/// of their two products, which must fit i16.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn multiply_byte_pairs<S: Simd>(simd: S, unsigned: S::i16s, signed: S::i16s) -> S::i16s {
    #[cfg(target_arch = "x86_64")]
    {
        try_level!(simd, as_avx512, i16x32 as i16s, multiply_bytes_avx512(unsigned, signed));
        try_level!(simd, as_avx2, i16x16 as i16s, multiply_bytes_avx2(unsigned, signed));
    }
    (unsigned & 0xff) * ((signed << 8) >> 8) + ((unsigned >> 8) & 0xff) * (signed >> 8)
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    fearless_simd::kernel!(
        #[inline(always)]
        pub(super) fn multiply_bytes_avx512(avx512: Avx512, a: __m512i, b: __m512i) -> __m512i {
            _mm512_maddubs_epi16(a, b)
        }
    );

    fearless_simd::kernel!(
        #[inline(always)]
        pub(super) fn multiply_bytes_avx2(avx2: Avx2, a: __m256i, b: __m256i) -> __m256i {
            _mm256_maddubs_epi16(a, b)
        }
    );

    fearless_simd::kernel!(
        #[inline(always)]
        pub(super) fn madd_avx512(avx512: Avx512, sum: __m512i, a: __m512i, b: __m512i) -> __m512i {
            _mm512_dpwssd_epi32(sum, a, b)
        }
    );

    fearless_simd::kernel!(
        #[inline(always)]
        pub(super) fn madd_avx2(avx2: Avx2, sum: __m256i, a: __m256i, b: __m256i) -> __m256i {
            _mm256_add_epi32(sum, _mm256_madd_epi16(a, b))
        }
    );
}
