//! Vectors of eight floats in memory, aligned so that none straddles a cache line.

use bytemuck::{Pod, Zeroable};

use super::*;

/// The number of `f64` lanes in one vector.
pub const LANES: usize = 8;

/// One vector in memory.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Lanes(pub [f64; LANES]);

impl Lanes {
    pub const ZERO: Self = Self([0.0; LANES]);

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f64x8<S> {
        f64x8::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, value: f64x8<S>) {
        value.store_array(&mut self.0);
    }
}

/// The number of vectors that hold `len` values.
#[inline]
pub fn vectors(len: usize) -> usize {
    len.div_ceil(LANES)
}

/// `len` zeros, padded to a multiple of [`LANES`].
pub fn zeros(len: usize) -> Vec<Lanes> {
    vec![Lanes::ZERO; vectors(len)]
}

#[inline(always)]
pub fn flat(lanes: &[Lanes]) -> &[f64] {
    bytemuck::cast_slice(lanes)
}

#[inline(always)]
pub fn flat_mut(lanes: &mut [Lanes]) -> &mut [f64] {
    bytemuck::cast_slice_mut(lanes)
}
