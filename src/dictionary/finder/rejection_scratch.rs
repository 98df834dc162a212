//! Reusable buffers of early rejection.

use crate::simd::tiles::Block;

/// The samples not yet rejected, unordered, with their projections onto the members processed so
/// far.
#[derive(Clone, Default)]
pub(crate) struct RejectionScratch {
    pub rows: Vec<usize>,
    /// k(x, x) for each of `rows`.
    pub self_value: Vec<f64>,
    pub errors: Vec<f64>,
    pub solutions: Block,
}
