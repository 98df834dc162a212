//! A tile of estimates, in `f32` or `f64`.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::source::RowBuffers;
use crate::simd::*;

/// The number of rows in a panel, and of estimates in a chunk that is compared at once.
pub(crate) const PANEL: usize = 32;

/// One value for each row of a panel.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct PanelColumn(pub [f32; PANEL]);

/// One thread's current tile, with its scratch buffers. Estimates are stored query by query.
#[derive(Default)]
pub(crate) struct Tile {
    pub queries: Range<usize>,
    pub candidates: Range<usize>,
    /// Whether the queries are the candidates. Only the pairs with `candidate < query` then count,
    /// and each counts in both directions.
    pub is_symmetric: bool,
    pub buffers: RowBuffers,
    pub(super) is_f32: bool,
    /// Each query's estimates are padded to a multiple of [`PANEL`].
    pub(super) f32_estimates: Vec<PanelColumn>,
    /// Padded by [`PANEL`] values at the end only.
    pub(super) f64_estimates: Vec<f64>,
}

impl Tile {
    /// Makes this an `f32` tile, with space for the queries rounded up to a multiple of 8.
    pub fn resize_f32(&mut self) -> &mut [PanelColumn] {
        self.is_f32 = true;
        let size = self.queries.len().next_multiple_of(8) * self.candidates.len().div_ceil(PANEL);
        self.f32_estimates.resize(size.max(self.f32_estimates.len()), PanelColumn::default());
        &mut self.f32_estimates
    }

    /// Makes this an `f64` tile, and returns its estimates with the scratch buffers.
    pub fn resize_f64(&mut self) -> (&mut [f64], &mut RowBuffers) {
        self.is_f32 = false;
        let size = self.queries.len() * self.candidates.len();
        self.f64_estimates.resize((size + PANEL).max(self.f64_estimates.len()), 0.0);
        (&mut self.f64_estimates[..size], &mut self.buffers)
    }

    pub(super) fn view<T: Estimate>(&mut self) -> TileView<'_, T> {
        let column_count = self.candidates.len();
        let (estimates, stride) = match self.is_f32 {
            true => (
                bytemuck::cast_slice_mut(&mut self.f32_estimates),
                column_count.next_multiple_of(PANEL),
            ),
            false => (bytemuck::cast_slice_mut(&mut self.f64_estimates), column_count),
        };
        let (queries, candidates) = (self.queries.clone(), self.candidates.clone());
        let is_symmetric = self.is_symmetric;
        TileView {
            queries,
            candidates,
            is_symmetric,
            estimates,
            stride,
            buffers: &mut self.buffers,
        }
    }
}

/// A filled [`Tile`], with the type of its estimates.
pub(super) struct TileView<'a, T> {
    pub queries: Range<usize>,
    pub candidates: Range<usize>,
    pub is_symmetric: bool,
    pub estimates: &'a mut [T],
    pub stride: usize,
    pub buffers: &'a mut RowBuffers,
}

impl<T> TileView<'_, T> {
    /// The offset of a pair in `estimates`.
    #[inline(always)]
    pub fn offset(&self, query: usize, candidate: usize) -> usize {
        (query - self.queries.start) * self.stride + (candidate - self.candidates.start)
    }
}

/// The element type of a tile.
pub(crate) trait Estimate: Pod + PartialOrd + Into<f64> {
    /// An integer of the same width, so that counting comparisons vectorizes without packing.
    type Count: Copy + Default + From<bool> + Into<u64> + std::ops::AddAssign;

    /// Rounds to nearest, which is monotonic and so keeps a bound on estimates valid.
    fn from_f64(value: f64) -> Self;

    fn next_down(self) -> Self;

    /// Sets bit `i` if `estimates[i]` exceeds both `threshold` and `thresholds[i]`.
    fn mask_above<S: Simd>(
        simd: S,
        estimates: &[Self],
        threshold: Self,
        thresholds: &[Self],
    ) -> u64;
}

macro_rules! impl_estimate {
    ($float:ty, $count:ty, $vector:ident) => {
        impl Estimate for $float {
            type Count = $count;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn next_down(self) -> Self {
                <$float>::next_down(self)
            }

            #[inline(always)]
            fn mask_above<S: Simd>(
                simd: S,
                estimates: &[Self],
                threshold: Self,
                thresholds: &[Self],
            ) -> u64 {
                let lanes = S::$vector::LEN;
                let threshold = S::$vector::splat(simd, threshold);
                let (estimates, thresholds) = (&estimates[..PANEL], &thresholds[..PANEL]);
                let mut mask = 0;
                for start in (0..PANEL).step_by(lanes) {
                    let values = S::$vector::from_slice(simd, &estimates[start..][..lanes]);
                    let others = S::$vector::from_slice(simd, &thresholds[start..][..lanes]);
                    mask |= values.simd_gt(threshold.max(others)).to_bitmask() << start;
                }
                mask
            }
        }
    };
}
impl_estimate!(f32, u32, f32s);
impl_estimate!(f64, u64, f64s);

/// Calls `visit(state, index, estimate)` for each estimate for which `matches(state, estimate)`, in
/// order. Chunks without a match are skipped with vector comparisons.
#[inline(always)]
pub(super) fn visit_matches<T: Copy, State: Copy>(
    estimates: &[T],
    mut state: State,
    matches: impl Fn(State, T) -> bool,
    mut visit: impl FnMut(&mut State, usize, T),
) {
    const CHUNK: usize = 16;
    for (number, chunk) in estimates.chunks(CHUNK).enumerate() {
        if let Some(full) = chunk.first_chunk::<CHUNK>()
            && !full.iter().fold(false, |any, &estimate| any | matches(state, estimate))
        {
            continue;
        }
        for (index, &estimate) in (number * CHUNK..).zip(chunk) {
            if matches(state, estimate) {
                visit(&mut state, index, estimate);
            }
        }
    }
}
