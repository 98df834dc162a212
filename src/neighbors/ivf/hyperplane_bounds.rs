//! For each pair of lists, the supporting hyperplane of one that is normal to the line between
//! their centroids.
//!
//! For centroids `a` and `b`, let `f(x) = score(x, a) - score(x, b)`. That is `x.(a - b)` plus a
//! constant, so `f` is `|a - b|`-Lipschitz. The *offset* of list `b` toward `a` is the maximum of
//! `f` over its codes, and no code in it is nearer to a query `q` than `(f(q) - offset) / |a - b|`.
//! This holds for any assignment of codes to lists. If `a` is the centroid nearest to `q`, the
//! bound is much tighter than that of the ball around `b`.

use super::dot_i16::{Line, PANEL, Panels, TILE, Vectors, dot, load_tile, score_panel};
use crate::error::Result;
use crate::parallel::Exec;
use crate::simd::*;

/// Centroids per task. Each task reads every list, so this amortizes the memory traffic.
const CENTROIDS_PER_TASK: usize = 16 * TILE;

#[derive(Clone)]
pub(super) struct HyperplaneBounds {
    /// Lines per centroid.
    stride: usize,
    lines: Vec<Line>,
}

impl HyperplaneBounds {
    /// The bounds of `list_count` empty lists.
    pub fn empty(list_count: usize) -> Result<Self> {
        let stride = list_count.div_ceil(PANEL);
        crate::neighbors::check_search_memory(
            (list_count * stride * size_of::<Line>()) as f64,
            list_count * list_count,
        )?;
        Ok(Self { stride, lines: vec![Line([i32::MIN; PANEL]); list_count * stride] })
    }

    /// The offset of every list toward `centroid`.
    #[inline(always)]
    pub fn for_centroid(&self, centroid: usize) -> &[Line] {
        &self.lines[centroid * self.stride..][..self.stride]
    }

    /// Extends the bounds to include `codes[list]` for each list.
    pub fn update(&mut self, centroids: &Vectors, codes: &[&Panels], exec: &Exec) -> Result<()> {
        let stride = self.stride;
        let half_squares: Vec<_> =
            centroids.iter().map(|centroid| dot(centroid, centroid) / 2).collect();
        let tasks = self.lines.chunks_mut(CENTROIDS_PER_TASK * stride).enumerate();
        exec.for_each(tasks, Vec::new, |own_scores, (task, lines)| {
            let offsets: &mut [i32] = bytemuck::cast_slice_mut(lines);
            let first = task * CENTROIDS_PER_TASK;
            let count = offsets.len() / (stride * PANEL);
            vectorized!(simd => for (b, codes) in codes.iter().enumerate() {
                if codes.len() == 0 {
                    continue;
                }
                codes.compute_scores(simd, centroids.get(b), own_scores);
                for top in (0..count).step_by(TILE) {
                    let max = find_max_projections(simd, load_tile(centroids, first + top), codes, own_scores);
                    for (row, max) in (top..count).zip(max) {
                        let offset = &mut offsets[row * stride * PANEL + b];
                        *offset = (*offset).max(max - half_squares[first + row] + half_squares[b]);
                    }
                }
            });
            Ok(())
        })
    }
}

/// For each centroid `a`, the maximum of `x.(a - b)` over `codes`, whose scores for `b` are
/// `own_scores`.
#[inline(always)]
fn find_max_projections<S: Simd>(
    simd: S,
    centroids: [&[i32]; TILE],
    codes: &Panels,
    own_scores: &[Line],
) -> [i32; TILE] {
    let mut max = [i32x16::splat(simd, i32::MIN); TILE];
    for (panel, own_scores) in codes.iter().zip(own_scores) {
        let own_scores = i32x16::load_array_ref(simd, &own_scores.0);
        let scores = score_panel(simd, centroids, panel);
        for row in 0..TILE {
            max[row] = max[row].max(scores[row] - own_scores);
        }
    }
    let mut reduced = [0; TILE];
    for row in 0..TILE {
        reduced[row] = max[row].reduce_max();
    }
    reduced
}
