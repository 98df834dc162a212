//! The Nyström extension: weighted sums of squared geodesics to the sources, for training positions
//! and for new samples.

use ndarray::{Array2, ArrayView2};

use super::blocks::{Blocks, Scratch};
use super::products::{Padded, TILE, Tile, unpad};
use crate::adjacency::{Adjacency, Neighbor, arange};
use crate::error::Result;
use crate::ids::Position;
use crate::parallel::Exec;
use crate::paths::{Block, GROUP_SIZE, Precision, Workspace};
use crate::simd::*;

/// The number of targets per task.
const BATCH: usize = 16 * TILE;

/// The minimum number of positions swept per task, so that the queries of a small model are
/// batched.
const TASK_POSITIONS: usize = 2048;

/// The targets of an extension.
#[derive(Clone, Copy)]
pub(super) enum Targets<'a> {
    /// All positions, given their count.
    All(usize),
    Positions(&'a [Position]),
    /// New samples, each with its edges to positions.
    Queries(&'a [&'a [Neighbor]]),
}

impl Targets<'_> {
    fn len(self) -> usize {
        match self {
            Self::All(len) => len,
            Self::Positions(positions) => positions.len(),
            Self::Queries(samples) => samples.len(),
        }
    }

    /// Writes to `out` the squares of `scale` times the distances from source group `group` to the
    /// targets from index `first`.
    #[inline(always)]
    fn read_squares(
        self,
        block: Block<'_>,
        group: usize,
        first: usize,
        scale: f64,
        out: &mut [[f64; GROUP_SIZE]],
    ) {
        let square = |distance: f64| distance * distance;
        match self {
            Self::All(_) => block.read(group, first, scale, out, |_, distance| square(distance)),
            Self::Positions(positions) => {
                for (out, position) in out.chunks_mut(1).zip(&positions[first..]) {
                    block.read(group, position.index(), scale, out, |_, distance| square(distance));
                }
            }
            Self::Queries(samples) => {
                for (out, edges) in out.iter_mut().zip(&samples[first..]) {
                    let mut minimum = [f64::INFINITY; GROUP_SIZE];
                    for edge in *edges {
                        for (minimum, remaining) in
                            minimum.iter_mut().zip(block.get(group, edge.index as usize))
                        {
                            let distance = remaining + edge.distance;
                            *minimum = if distance < *minimum { distance } else { *minimum };
                        }
                    }
                    minimum.iter_mut().for_each(|distance| *distance = square(*distance * scale));
                    *out = minimum;
                }
            }
        }
    }
}

impl Blocks<'_> {
    /// The contribution of `blocks` to Q * `matrix`, where Q holds the squared geodesics from
    /// `targets` to the sources. Requires non-triangular blocks.
    ///
    /// In each round, every thread sweeps one block, and the targets are then distributed among the
    /// threads. There is one array of sums, and each sum receives its terms in block order.
    pub(super) fn extension(
        &self,
        mut blocks: &[usize],
        targets: Targets<'_>,
        matrix: &Padded,
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        let len = targets.len().next_multiple_of(TILE) * matrix.stride();
        let what = || format!("embedding {} rows", targets.len());
        crate::memory::check_memory(2.0 * 8.0 * len as f64, what, "reduce n_components")?;
        let mut sums = vec![0.0; len];
        let mut scratches = Vec::new();
        while !blocks.is_empty() {
            let cached =
                blocks.iter().map_while(|&index| Some((index, self.get_cached_block(index)?)));
            let mut round: Vec<_> = cached.collect();
            if round.is_empty() {
                if scratches.is_empty() {
                    scratches.resize_with(self.limit_threads(exec).threads(), Scratch::default);
                }
                let tasks = blocks.iter().zip(&mut scratches);
                round = exec.map(
                    tasks,
                    || (),
                    |_, (&index, scratch)| Ok((index, self.get_block(index, scratch, exec)?)),
                )?;
            }
            let tasks = sums.chunks_mut(BATCH * matrix.stride()).enumerate();
            exec.for_each(
                tasks,
                || (),
                |_, (batch, sums)| {
                    self.add_blocks(&round, targets, batch * BATCH, matrix, sums);
                    Ok(())
                },
            )?;
            exec.advance(round.iter().map(|&(index, _)| self.source_range(index).len()).sum())?;
            blocks = &blocks[round.len()..];
        }
        Ok(sums)
    }

    fn add_blocks(
        &self,
        blocks: &[(usize, Block<'_>)],
        targets: Targets<'_>,
        first: usize,
        matrix: &Padded,
        sums: &mut [f64],
    ) {
        let mut squares = Tile::new();
        let tiles = (first..).step_by(TILE).zip(sums.chunks_mut(TILE * matrix.stride()));
        vectorized!(simd => for (first, sums) in tiles {
            let count = TILE.min(targets.len() - first);
            for &(index, block) in blocks {
                for (group, source) in self.source_range(index).step_by(GROUP_SIZE).enumerate() {
                    targets.read_squares(block, group, first, self.unit.recip(), &mut squares.0[..count]);
                    matrix.add_to_targets(simd, &squares.0[..count.next_multiple_of(8)], source, sums);
                }
            }
        });
    }

    /// Q * `matrix`, where Q holds the squared geodesics from new samples to the sources. Each
    /// sample has at least one edge to a position.
    pub fn extend(&self, edges: &Adjacency, matrix: &Padded, exec: &Exec) -> Result<Array2<f64>> {
        // Nearby samples share shortest paths and cache lines. Positions follow the graph's
        // locality within each level of the hierarchy, so the core is the common sort key.
        let core_size = self.paths.core() as u32;
        let mut order = arange(edges.len());
        order.sort_by_cached_key(|&sample| {
            let edges = &edges[sample as usize];
            edges.iter().find(|edge| edge.index < core_size).unwrap_or(&edges[0]).index
        });
        let seeds: Vec<_> =
            order.iter().map(|&sample| self.select_seeds(&edges[sample as usize])).collect();
        let sums = if self.is_triangular() {
            exec.stage("placing", seeds.len(), || self.sweep_from_samples(&seeds, matrix, exec))?
        } else {
            let blocks: Vec<_> = (0..self.block_count()).collect();
            let look_up = || self.extension(&blocks, Targets::Queries(&seeds), matrix, exec);
            exec.stage("placing", self.source_count(), look_up)?
        };
        let sorted = unpad(sums, edges.len(), matrix.column_count);
        let mut product = Array2::zeros(sorted.dim());
        for (&sample, row) in order.iter().zip(sorted.outer_iter()) {
            product.row_mut(sample as usize).assign(&row);
        }
        Ok(product)
    }

    /// Like [`Self::extend`] in `f64`, for training `positions`. Requires triangular blocks.
    pub fn extend_in_f64(
        &self,
        positions: &[Position],
        matrix: ArrayView2<'_, f64>,
        exec: &Exec,
    ) -> Result<Array2<f64>> {
        let matrix = Padded::<f64>::new(matrix);
        let mut sums = vec![0.0; positions.len().next_multiple_of(GROUP_SIZE) * matrix.stride()];
        let tasks = positions.chunks(GROUP_SIZE).zip(sums.chunks_mut(GROUP_SIZE * matrix.stride()));
        self.limit_threads(exec).for_each(
            tasks,
            Workspace::default,
            |workspace, (sources, sums)| {
                let target_count = self.source_count();
                let labels = self.paths.sweep(
                    sources,
                    Precision::F64,
                    &[],
                    target_count,
                    workspace,
                    exec,
                )?;
                let block = Block::new(labels, Precision::F64);
                matrix.multiply_for_sources(block, &[0.0; GROUP_SIZE], self.unit.recip(), sums);
                Ok(())
            },
        )?;
        Ok(unpad(sums, positions.len(), matrix.column_count))
    }

    /// A duplicate of a vertex uses only its zero-length edge: after quantization, another edge
    /// could appear shorter.
    fn select_seeds<'l>(&self, edges: &'l [Neighbor]) -> &'l [Neighbor] {
        let duplicate = edges.iter().find(|edge| edge.distance == 0.0);
        duplicate.filter(|_| self.precision != Precision::F64).map_or(edges, std::slice::from_ref)
    }

    fn sweep_from_samples(
        &self,
        seeds: &[&[Neighbor]],
        matrix: &Padded,
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        let (width, stride) = (self.block_width(), matrix.stride());
        let mut sums = vec![0.0; seeds.len().next_multiple_of(GROUP_SIZE) * stride];
        let batch = width * (1 + TASK_POSITIONS / self.source_count());
        let tasks = seeds.chunks(batch).zip(sums.chunks_mut(batch * stride));
        self.limit_threads(exec).for_each(
            tasks,
            Workspace::default,
            |workspace, (seeds, sums)| {
                for (seeds, sums) in seeds.chunks(width).zip(sums.chunks_mut(width * stride)) {
                    let (offsets, edges) = self.subtract_offsets(seeds);
                    let edges: Vec<_> = edges.iter().collect();
                    let labels =
                        self.paths.sweep_from_seeds(&edges, self.precision, workspace, exec)?;
                    let block = Block::new(labels, self.precision);
                    matrix.multiply_for_sources(block, &offsets, self.unit.recip(), sums);
                }
                exec.advance(seeds.len())
            },
        )?;
        Ok(sums)
    }

    /// Integer labels cover only the graph's diameter, and a sample may be much farther away.
    /// Returns each sample's shortest edge length as an offset, and its edges minus that offset.
    fn subtract_offsets(&self, seeds: &[&[Neighbor]]) -> (Vec<f64>, Adjacency) {
        let (mut offsets, mut shortened) = (vec![0.0; self.block_width()], Adjacency::default());
        for (offset, edges) in offsets.iter_mut().zip(seeds) {
            if self.precision != Precision::F64 {
                *offset = edges.iter().map(|edge| edge.distance).fold(f64::INFINITY, f64::min);
            }
            shortened.push(
                edges.iter().map(|&edge| Neighbor { distance: edge.distance - *offset, ..edge }),
            );
        }
        (offsets, shortened)
    }
}
