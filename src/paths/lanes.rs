//! Distance labels in SIMD lanes: one lane per source, as floats or as quantized integers.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{u16x32, u32x16};

use crate::simd::*;

/// The distance labels of one vertex: two cache lines, for any lane type.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(128))]
pub(crate) struct Labels([u64; 16]);

impl Labels {
    pub const ZERO: Self = Self([0; 16]);

    #[inline(always)]
    pub(super) fn lanes<L: Lane>(&self) -> &[L] {
        bytemuck::cast_slice(&self.0)
    }

    #[inline(always)]
    pub(super) fn lanes_mut<L: Lane>(&mut self) -> &mut [L] {
        bytemuck::cast_slice_mut(&mut self.0)
    }

    #[inline(always)]
    pub(super) fn load<S: Simd, L: Lane>(&self, simd: S) -> Loaded<S, L> {
        let (low, high) = self.lanes().split_at(L::COUNT / 2);
        Loaded([L::load(simd, low), L::load(simd, high)])
    }
}

/// The type of one distance in a sweep.
pub(super) trait Lane: Pod + PartialOrd {
    /// The number of lanes, and so of sources in a block.
    const COUNT: usize = size_of::<Labels>() / size_of::<Self>();

    /// The distance of a vertex that has not been reached.
    const INFINITE: Self;

    /// [`Self::INFINITE`] in every lane.
    const UNREACHED: Labels;

    /// Half of a vertex's lanes.
    type Vector<S: Simd>: Copy;

    /// `length * scale` rounded to the nearest integer, saturating at [`Self::INFINITE`]. Floats
    /// keep `length`.
    fn from_length(length: f64, scale: f64) -> Self;

    /// The sum of two values of at most [`Self::INFINITE`], without wrapping.
    fn sum(self, other: Self) -> Self;

    fn load<S: Simd>(simd: S, lanes: &[Self]) -> Self::Vector<S>;
    fn store<S: Simd>(vector: Self::Vector<S>, lanes: &mut [Self]);
    fn splat<S: Simd>(self, simd: S) -> Self::Vector<S>;
    fn add_lanes<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn min<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;

    /// The mask of the lanes in which the two operands are equal.
    fn equal<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>) -> u64;
}

/// Returns `min(round(length * scale), max)` in the low bits.
#[inline(always)]
fn quantize(length: f64, scale: f64, max: f64) -> u64 {
    // Adding 2^52 leaves the rounded value in the low mantissa bits. That is cheaper than a
    // conversion, and lets every lane type share one `f64` edge list.
    const ROUNDING_OFFSET: f64 = (1u64 << 52) as f64;
    let steps = length * scale;
    (if steps < max { steps } else { max } + ROUNDING_OFFSET).to_bits()
}

macro_rules! lane {
    ($lane:ty, $vector:ident, infinite: $infinite:expr, word: $word:expr, from_length: $from_length:expr, add: $add:ident) => {
        impl Lane for $lane {
            const INFINITE: Self = $infinite;
            const UNREACHED: Labels = Labels([$word; 16]);
            type Vector<S: Simd> = $vector<S>;

            #[inline(always)]
            fn from_length(length: f64, scale: f64) -> Self {
                $from_length(length, scale)
            }

            #[inline(always)]
            fn sum(self, other: Self) -> Self {
                $add!(self, other)
            }

            #[inline(always)]
            fn load<S: Simd>(simd: S, lanes: &[Self]) -> $vector<S> {
                $vector::from_slice(simd, lanes)
            }

            #[inline(always)]
            fn store<S: Simd>(vector: $vector<S>, lanes: &mut [Self]) {
                vector.store_slice(lanes)
            }

            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> $vector<S> {
                $vector::splat(simd, self)
            }

            #[inline(always)]
            fn add_lanes<S: Simd>(a: $vector<S>, b: $vector<S>) -> $vector<S> {
                $add!(a, b)
            }

            #[inline(always)]
            fn min<S: Simd>(a: $vector<S>, b: $vector<S>) -> $vector<S> {
                a.min(b)
            }

            #[inline(always)]
            fn equal<S: Simd>(a: $vector<S>, b: $vector<S>) -> u64 {
                a.simd_eq(b).to_bitmask()
            }
        }
    };
}

macro_rules! plain {
    ($a:expr, $b:expr) => {
        $a + $b
    };
}

macro_rules! saturating {
    ($a:expr, $b:expr) => {
        $a.saturating_add($b)
    };
}

lane!(
    f64, f64x8,
    infinite: f64::INFINITY,
    word: f64::INFINITY.to_bits(),
    from_length: |length, _| length,
    add: plain
);
// There is no saturating 32-bit SIMD addition, so the top bit is reserved for the carry.
lane!(
    u32, u32x16,
    infinite: u32::MAX >> 1,
    word: 0x7fff_ffff_7fff_ffff,
    from_length: |length, scale| quantize(length, scale, Self::INFINITE.into()) as u32,
    add: plain
);
lane!(
    u16, u16x32,
    infinite: u16::MAX,
    word: u64::MAX,
    from_length: |length, scale| quantize(length, scale, Self::INFINITE.into()) as u16,
    add: saturating
);

/// A vertex's lanes in registers.
#[derive(Clone, Copy)]
pub(super) struct Loaded<S: Simd, L: Lane>([L::Vector<S>; 2]);

impl<S: Simd, L: Lane> Loaded<S, L> {
    /// The mask with the bit of every lane set.
    pub const ALL: u64 = u64::MAX >> (64 - L::COUNT);

    #[inline(always)]
    pub fn splat(simd: S, value: L) -> Self {
        Self([value.splat(simd); 2])
    }

    #[inline(always)]
    pub fn store(self, labels: &mut Labels) {
        let (low, high) = labels.lanes_mut().split_at_mut(L::COUNT / 2);
        L::store(self.0[0], low);
        L::store(self.0[1], high);
    }

    /// Edge relaxation: `min(self, other + length)` in each lane.
    #[inline(always)]
    pub fn relaxed(self, simd: S, other: Self, length: L) -> Self {
        let length = length.splat(simd);
        self.min(Self([L::add_lanes(other.0[0], length), L::add_lanes(other.0[1], length)]))
    }

    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        Self([L::min(self.0[0], other.0[0]), L::min(self.0[1], other.0[1])])
    }

    /// The lane index of bit `bit` of a mask.
    #[inline(always)]
    pub fn lane_of(bit: usize) -> usize {
        if L::COUNT == u32::COUNT { masks::lane_of_bit::<S>(bit) } else { bit }
    }

    /// The mask of the lanes where `self != other`.
    #[inline(always)]
    pub fn differs(self, simd: S, other: Self) -> u64 {
        if L::COUNT == u32::COUNT
            && let Some(equal) = masks::equal_lanes(simd, self.words(), other.words())
        {
            return (!equal).into();
        }
        let low = L::equal(self.0[0], other.0[0]);
        let high = L::equal(self.0[1], other.0[1]);
        (low | high << (L::COUNT / 2)) ^ Self::ALL
    }

    /// The mask of the lanes where `self < other`.
    #[inline(always)]
    pub fn below(self, simd: S, other: Self) -> u64 {
        self.min(other).differs(simd, other)
    }

    #[inline(always)]
    fn words(self) -> [u32; 32] {
        let mut labels = Labels::ZERO;
        self.store(&mut labels);
        bytemuck::cast(labels)
    }
}
