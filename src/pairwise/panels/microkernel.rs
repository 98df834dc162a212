//! The register-blocked loop over the columns of two panels, as in a GEMM microkernel.

use super::{PANEL, Panel, PanelColumn};
use crate::simd::*;

/// The panels of one tile, and its output.
pub(crate) struct Block<'a> {
    pub queries: &'a [Panel],
    pub query_count: usize,
    /// The panels of the training rows.
    pub candidates: &'a [Panel],
    /// For each query, one [`PanelColumn`] per candidate panel. Padded to a multiple of 8 queries.
    pub out: &'a mut [PanelColumn],
}

/// Two running sums, for one query and one vector of candidates.
pub(super) type Sums<S> = [<S as Simd>::f32s; 2];

impl Block<'_> {
    /// Computes all the estimates, for `VECTORS` vectors of candidates at a time.
    ///
    /// `add(sums, query, candidates, column)` accumulates one column, which is packed as `N`
    /// values. `finish(sums, offsets, scales)` takes the sum of the rows' offsets, and both their
    /// scales.
    #[inline(always)]
    pub(super) fn accumulate<S: Simd, const N: usize, const VECTORS: usize>(
        self,
        simd: S,
        add: impl Fn(Sums<S>, [S::f32s; N], [S::f32s; N], usize) -> Sums<S>,
        finish: impl Fn(Sums<S>, S::f32s, [S::f32s; 2]) -> S::f32s,
    ) {
        if self.query_count == 1 {
            self.accumulate_rows::<S, N, VECTORS, 1>(simd, add, finish);
        } else if const { S::f32s::LEN == 16 } {
            // AVX-512 has twice as many registers.
            self.accumulate_rows::<S, N, VECTORS, 8>(simd, add, finish);
        } else {
            self.accumulate_rows::<S, N, VECTORS, 4>(simd, add, finish);
        }
    }

    #[inline(always)]
    #[expect(
        clippy::needless_range_loop,
        reason = "iterators would keep the sums out of registers"
    )]
    fn accumulate_rows<S: Simd, const N: usize, const VECTORS: usize, const ROWS: usize>(
        self,
        simd: S,
        add: impl Fn(Sums<S>, [S::f32s; N], [S::f32s; N], usize) -> Sums<S>,
        finish: impl Fn(Sums<S>, S::f32s, [S::f32s; 2]) -> S::f32s,
    ) {
        let (lanes, stride) = (S::f32s::LEN, self.candidates.len());
        let zero = S::f32s::splat(simd, 0.0);
        for (panel_number, b) in self.candidates.iter().enumerate() {
            for first_query in (0..self.query_count.div_ceil(ROWS)).map(|group| group * ROWS) {
                let (a, top) = (&self.queries[first_query / PANEL], first_query % PANEL);
                let out =
                    &mut self.out[first_query * stride + panel_number..][..(ROWS - 1) * stride + 1];
                for left in (0..PANEL / (VECTORS * lanes)).map(|group| group * VECTORS * lanes) {
                    let mut sums = [[[zero; 2]; VECTORS]; ROWS];
                    let columns =
                        a.columns.as_chunks::<N>().0.iter().zip(b.columns.as_chunks::<N>().0);
                    for (column, (queries, candidates)) in columns.enumerate() {
                        let mut y = [[zero; N]; VECTORS];
                        for vector in 0..VECTORS {
                            for n in 0..N {
                                y[vector][n] = load(simd, &candidates[n], left + vector * lanes);
                            }
                        }
                        for row in 0..ROWS {
                            let mut x = [zero; N];
                            for n in 0..N {
                                x[n] = S::f32s::splat(simd, queries[n].0[top + row]);
                            }
                            for vector in 0..VECTORS {
                                sums[row][vector] = add(sums[row][vector], x, y[vector], column);
                            }
                        }
                    }
                    for row in 0..ROWS {
                        for vector in 0..VECTORS {
                            let start = left + vector * lanes;
                            let offsets = load(simd, &b.offset, start) + a.offset.0[top + row];
                            let scales = [
                                S::f32s::splat(simd, a.scale.0[top + row]),
                                load(simd, &b.scale, start),
                            ];
                            finish(sums[row][vector], offsets, scales)
                                .store_slice(&mut out[row * stride].0[start..][..lanes]);
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, column: &PanelColumn, start: usize) -> S::f32s {
    S::f32s::from_slice(simd, &column.0[start..][..S::f32s::LEN])
}
