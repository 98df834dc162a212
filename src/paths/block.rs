//! A view of a sweep's labels as floating-point distances, for any lane type.

use std::ops::Mul;

use bytemuck::Pod;

use super::lanes::Labels;
use super::precision::Precision;

/// The number of sources that are read together.
pub(crate) const GROUP_SIZE: usize = 16;

/// A type of float that distances can be read as.
pub(crate) trait Real: Pod + From<u16> + Mul<Output = Self> {
    fn from_f64(value: f64) -> Self;
    fn from_i32(value: i32) -> Self;
}

impl Real for f64 {
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn from_i32(value: i32) -> Self {
        value.into()
    }
}

impl Real for f32 {
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn from_i32(value: i32) -> Self {
        value as f32
    }
}

/// The low bits that compression discards, of the 31 that a `U32` sweep uses.
const DROPPED_BITS: u32 = 15;

/// The distances from a block of sources to some targets, in target-major order.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    values: Values<'a>,
    sources: usize,
    step: f64,
}

#[derive(Clone, Copy)]
enum Values<'a> {
    F64(&'a [f64]),
    /// The values are below 2^31, and signed integers convert to floats faster.
    I32(&'a [i32]),
    U16(&'a [u16]),
}

impl<'a> Block<'a> {
    pub fn new(labels: &'a [Labels], precision: Precision) -> Self {
        let values = match precision {
            Precision::F64 => Values::F64(bytemuck::cast_slice(labels)),
            Precision::U32(_) => Values::I32(bytemuck::cast_slice(labels)),
            Precision::U16(_) => Values::U16(bytemuck::cast_slice(labels)),
        };
        Self { values, sources: precision.sources(), step: precision.step() }
    }

    /// Compresses the labels of a `U32` sweep to 16 bits. Each value is rounded independently, so
    /// the errors mostly cancel in a sum, unlike those of a `U16` sweep, which accumulate along
    /// paths.
    pub fn compress(input: &[Labels], out: &mut Vec<Labels>) {
        out.resize(input.len() / 2, Labels::ZERO);
        let input: &[u32] = bytemuck::cast_slice(input);
        let out: &mut [u16] = bytemuck::cast_slice_mut(out);
        crate::simd::vectorized!(_ => for (out, value) in out.iter_mut().zip(input) {
            *out = ((value + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS) as u16;
        });
    }

    /// A view of the output of [`Self::compress`], for a sweep of `precision`.
    pub fn from_compressed(labels: &'a [Labels], precision: Precision) -> Self {
        Self {
            values: Values::U16(bytemuck::cast_slice(labels)),
            sources: precision.sources(),
            step: precision.step() * f64::from(1 << DROPPED_BITS),
        }
    }

    pub fn groups(&self) -> usize {
        self.sources / GROUP_SIZE
    }

    pub fn targets(&self) -> usize {
        let values = match self.values {
            Values::F64(values) => values.len(),
            Values::I32(values) => values.len(),
            Values::U16(values) => values.len(),
        };
        values / self.sources
    }

    /// The distances from one group of sources to a target.
    #[inline(always)]
    pub fn get(&self, group: usize, target: usize) -> [f64; GROUP_SIZE] {
        let mut out = [[0.0; GROUP_SIZE]];
        self.read(group, target, 1.0, &mut out, |_, distance| distance);
        out[0]
    }

    /// Fills `out` with `map(lane, distance * scale)`, for one group of sources and the targets
    /// from `first`.
    #[inline(always)]
    pub fn read<T: Real>(
        &self,
        group: usize,
        first: usize,
        scale: f64,
        out: &mut [[T; GROUP_SIZE]],
        map: impl Fn(usize, T) -> T,
    ) {
        let (start, stride) = (first * self.groups() + group, self.groups());
        let factor = T::from_f64(self.step * scale);
        macro_rules! convert {
            ($values:ident, $convert:path) => {{
                let groups = &$values.as_chunks::<GROUP_SIZE>().0[start..];
                for (target, out) in out.iter_mut().enumerate() {
                    let values = groups[target * stride];
                    for lane in 0..GROUP_SIZE {
                        out[lane] = map(lane, $convert(values[lane]) * factor);
                    }
                }
            }};
        }
        match self.values {
            Values::F64(values) => convert!(values, T::from_f64),
            Values::I32(values) => convert!(values, T::from_i32),
            Values::U16(values) => convert!(values, T::from),
        }
    }
}
