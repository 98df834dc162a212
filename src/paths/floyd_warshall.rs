//! Blocked Floyd-Warshall, and sweeps over a dense distance matrix.

use super::lanes::{Labels, Lane};
use crate::adjacency::{Adjacency, Neighbor};
use crate::error::Result;
use crate::parallel::{Exec, ranges};
use crate::simd::*;

/// The pivots per band, and the vertex count up to which the matrix fits in the cache and is one
/// band.
const BAND_SIZE: usize = 32;
const MAX_SINGLE_BAND: usize = 256;

/// Target number of matrix entries that one task updates per pivot.
const TASK_VALUES: usize = 16_384;

/// Targets gathered at a time, so that their labels stay in the L1 cache.
const TILE_TARGETS: usize = 128;

/// The row-major matrix of all shortest-path distances. Pivots are processed in bands, so that the
/// other rows pass through the cache once per band.
pub(super) fn floyd_warshall(adjacency: &Adjacency, exec: &Exec) -> Result<Vec<f64>> {
    let len = adjacency.len();
    let band = if len <= MAX_SINGLE_BAND { len } else { BAND_SIZE };
    crate::memory::check_memory(
        8.0 * (len as f64).powi(2),
        || format!("Floyd-Warshall on {len} vertices"),
        "use the automatic path method",
    )?;
    let mut matrix = vec![0.0; len * len];
    exec.for_each(
        matrix.chunks_mut(len.max(1)).enumerate(),
        || (),
        |_, (vertex, row)| {
            row.fill(f64::INFINITY);
            row[vertex] = 0.0;
            adjacency[vertex].iter().for_each(|edge| row[edge.index as usize] = edge.distance);
            Ok(())
        },
    )?;
    exec.stage("Floyd-Warshall", len, || {
        for band in ranges(len, band) {
            let (above, remainder) = matrix.split_at_mut(band.start * len);
            let (pivots, below) = remainder.split_at_mut(band.len() * len);
            for (offset, pivot) in band.clone().enumerate() {
                let pivot_row = pivots[offset * len..][..len].to_vec();
                pivots.chunks_mut(len).for_each(|row| relax_through_pivot(row, pivot, &pivot_row));
            }
            let batch = len * (1 + TASK_VALUES / len);
            exec.for_each(
                above.chunks_mut(batch).chain(below.chunks_mut(batch)),
                || (),
                |_, rows| {
                    for row in rows.chunks_mut(len) {
                        band.clone().zip(pivots.chunks(len)).for_each(|(pivot, pivot_row)| {
                            relax_through_pivot(row, pivot, pivot_row)
                        });
                    }
                    Ok(())
                },
            )?;
            exec.advance(band.len())?;
        }
        Ok(())
    })?;
    Ok(matrix)
}

/// Relaxes `row` through the vertex `pivot`, whose distances are `pivot_row`.
fn relax_through_pivot(row: &mut [f64], pivot: usize, pivot_row: &[f64]) {
    let first = row[pivot];
    if first.is_finite() {
        vectorized!(_ => for (distance, remainder) in row.iter_mut().zip(pivot_row) {
            *distance = if first + remainder < *distance { first + remainder } else { *distance };
        });
    }
}

/// A sweep that reads its distances from the `len` by `len` `matrix`.
pub(super) fn gather(matrix: &[f64], len: usize, seeds: &[&[Neighbor]], out: &mut [Labels]) {
    for (tile, out) in out.chunks_mut(TILE_TARGETS).enumerate() {
        out.fill(f64::UNREACHED);
        for lane in 0..f64::COUNT {
            for seed in seeds[lane.min(seeds.len() - 1)] {
                let pivot_row = &matrix[seed.index as usize * len + tile * TILE_TARGETS..];
                for (labels, distance) in out.iter_mut().zip(pivot_row) {
                    let best = &mut labels.lanes_mut::<f64>()[lane];
                    *best = best.min(seed.distance + distance);
                }
            }
        }
    }
}
