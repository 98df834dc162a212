//! The lane type of a sweep. With a smaller type, one sweep serves more sources.

use serde::{Deserialize, Serialize};

use super::lanes::Lane;

/// The factor by which the integer range exceeds the longest distance, for rounding errors that
/// accumulate along a path.
const HEADROOM: f64 = 1.03;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Precision {
    /// 64-bit floats.
    F64,
    /// 32-bit integer multiples of the given quantization step.
    U32(f64),
    /// 16-bit integer multiples of the given quantization step.
    U16(f64),
}

impl Precision {
    /// The largest block size of any precision.
    pub const MAX_SOURCES: usize = u16::COUNT;

    /// 32 bits, for distances up to `longest`.
    pub fn u32_for(longest: f64) -> Self {
        Self::U32(HEADROOM * longest / f64::from(u32::INFINITE))
    }

    /// 16 bits, for distances up to `longest`.
    pub fn u16_for(longest: f64) -> Self {
        Self::U16(HEADROOM * longest / f64::from(u16::INFINITE))
    }

    /// The number of sources in a block.
    pub fn sources(self) -> usize {
        match self {
            Self::F64 => f64::COUNT,
            Self::U32(_) => u32::COUNT,
            Self::U16(_) => u16::COUNT,
        }
    }

    /// The quantization step: the length of a lane value of 1.
    pub fn step(self) -> f64 {
        match self {
            Self::F64 => 1.0,
            Self::U32(step) | Self::U16(step) => step,
        }
    }
}
