//! Reductions over the blocks, in an order that is independent of the thread count.

use std::ops::Range;

use ndarray::ArrayView2;

use super::blocks::{Blocks, Scratch};
use super::products::{Factor, Padded};
use crate::error::Result;
use crate::parallel::Exec;
use crate::paths::{GROUP_SIZE, Precision};
use crate::simd::lanes::{flat, flat_mut, zeros};
use crate::simd::*;

/// Blocks with fewer targets in total run as a single chunk.
const MIN_PARALLEL_TARGETS: usize = 4096;

/// The minimum number of chunks, for load balancing.
const MIN_CHUNKS: usize = 24;

/// The minimum number of chunks in a pass of the SPAM eigensolver, whose few vectors make a chunk's
/// partial sums cheaper.
const MIN_SPAM_CHUNKS: usize = 72;

/// The maximum number of sources per chunk. A chunk's partial sums then cost about 1% of its work.
const MAX_CHUNK_SOURCES: usize = 1024;

impl Blocks<'_> {
    /// Ranges of blocks, most expensive first. They depend only on the blocks, so the sums are
    /// reproducible.
    pub fn all_chunks(&self) -> Vec<Range<usize>> {
        self.assign_chunks(0, 1)
    }

    /// The chunks of task `task` out of `tasks`. All tasks get about the same work.
    pub fn assign_chunks(&self, task: usize, tasks: usize) -> Vec<Range<usize>> {
        let blocks = self.block_count();
        let min_chunks = self.approximate_precision.map_or(MIN_CHUNKS, |_| MIN_SPAM_CHUNKS);
        let size = match self.total_target_count() < MIN_PARALLEL_TARGETS {
            true => blocks,
            false => (blocks / min_chunks).clamp(1, MAX_CHUNK_SOURCES / self.block_width()),
        };
        // The work grows linearly with the chunk index, so a serpentine assignment balances it.
        let round = if tasks == 1 { 1 } else { 2 * tasks };
        let count = blocks.div_ceil(size).next_multiple_of(round).min(blocks);
        let task_of = |chunk: usize| (chunk % round).min(2 * tasks - 1 - chunk % round);
        let assigned = (0..count).rev().filter(|&chunk| task_of(chunk) == task);
        assigned.map(|chunk| chunk * blocks / count..(chunk + 1) * blocks / count).collect()
    }

    /// Sums `len` values over `chunks`, and advances the progress by their sources. `add` receives
    /// a block index and the values in the `span` of its chunk.
    pub fn sum_blocks(
        &self,
        chunks: Vec<Range<usize>>,
        len: usize,
        span: impl Fn(Range<usize>) -> Range<usize> + Sync,
        add: impl Fn(usize, &mut Scratch, &mut [f64]) -> Result<()> + Sync,
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        // Each thread can have the partial sums of three chunks pending.
        let longest = chunks.iter().map(|chunk| span(chunk.clone()).len()).max().unwrap_or(0);
        let exec = &self.limit_threads(exec).with_scratch(3.0 * 8.0 * longest as f64);
        let what = || format!("a pass over the geodesics of {} rows", self.paths.len());
        crate::memory::check_memory(8.0 * (len + longest) as f64, what, "reduce n_components")?;
        let mut total = vec![0.0; len];
        let work = |scratch: &mut Scratch, chunk: Range<usize>| {
            let span = span(chunk.clone());
            let mut sums = zeros(span.len());
            for block in chunk {
                add(block, scratch, &mut flat_mut(&mut sums)[..span.len()])?;
                exec.advance(self.source_range(block).len())?;
            }
            Ok((span, sums))
        };
        exec.fold(chunks, Scratch::default, work, |(span, sums)| {
            vectorized!(_ => for (total, sum) in total[span].iter_mut().zip(flat(&sums)) {
                *total += sum;
            });
        })?;
        Ok(total)
    }

    /// The squared geodesics among the sources times `vectors`, in the layout of [`Padded`]. If
    /// `is_approximate`, integer labels are multiplied in `f32`, and may first be rounded to 16
    /// bits.
    pub(super) fn product(
        &self,
        vectors: ArrayView2<'_, f64>,
        is_approximate: bool,
        chunks: Vec<Range<usize>>,
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        match is_approximate && self.precision != Precision::F64 {
            true => self.product_in(Padded::<f32>::new(vectors.t()), true, chunks, exec),
            false => self.product_in(Padded::<f64>::new(vectors.t()), false, chunks, exec),
        }
    }

    fn product_in<T: Factor>(
        &self,
        matrix: Padded<T>,
        is_approximate: bool,
        chunks: Vec<Range<usize>>,
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        let size = self.block_width() * matrix.stride();
        let add = |index: usize, scratch: &mut Scratch, sums: &mut [f64]| {
            let block = match is_approximate {
                true => self.get_approximate_block(index, scratch, exec)?,
                false => Some(self.get_source_block(index, scratch, exec)?),
            };
            let Some(block) = block else { return Ok(()) };
            let end = (index + 1) * size;
            let (targets, sources) =
                sums[..end].split_at_mut(end - block.groups() * GROUP_SIZE * matrix.stride());
            matrix.multiply_symmetric(block, self.unit.recip(), sources, targets);
            Ok(())
        };
        self.sum_blocks(chunks, self.block_count() * size, |chunk| 0..chunk.end * size, add, exec)
    }

    /// The lower triangle of the squared geodesics among the sources, padded to whole blocks.
    pub(super) fn triangle(&self, chunks: Vec<Range<usize>>, exec: &Exec) -> Result<Vec<f64>> {
        let side = self.block_count() * self.block_width();
        let size = self.block_width() * side;
        let add = |index: usize, scratch: &mut Scratch, rows: &mut [f64]| {
            let block = self.get_source_block(index, scratch, exec)?;
            for (group, rows) in rows.chunks_mut(GROUP_SIZE * side).enumerate() {
                for target in 0..block.targets() {
                    for (row, distance) in rows.chunks_mut(side).zip(block.get(group, target)) {
                        row[target] = (distance / self.unit).powi(2);
                    }
                }
            }
            Ok(())
        };
        let single_blocks = chunks.into_iter().flatten().map(|block| block..block + 1).collect();
        self.sum_blocks(
            single_blocks,
            side * side,
            |chunk| chunk.start * size..chunk.end * size,
            add,
            exec,
        )
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::eigen::random_vectors;
    use crate::paths::{PathMethod, Paths, ReorderedGraph};
    use crate::{Control, Isomap};

    #[test]
    fn approximate_product_is_accurate_and_independent_of_the_cache() {
        let exec = &Control::new().start();
        // An even and an odd number of blocks, the last one partial.
        for vertex_count in [310, 330] {
            let rows = random_vectors(vertex_count, 4, 0);
            let graph = Isomap::new().neighbors(8).neighborhood_graph(&rows).unwrap();
            let graph = ReorderedGraph::new(&graph, exec).unwrap();
            let longest = graph.distance_scale().longest;
            let paths = Arc::new(Paths::new(graph, PathMethod::Auto, vertex_count, exec).unwrap());
            let vectors = random_vectors(3, vertex_count, 1);
            let multiply = |compressed_sources, max_memory| {
                let blocks = Blocks::new(paths.clone(), None, 1.0, Precision::u32_for(longest))
                    .with_compression(compressed_sources)
                    .with_approximate_sweeps(longest)
                    .with_cache(max_memory, 1);
                [false, true].map(|is_approximate| {
                    blocks
                        .product(vectors.view(), is_approximate, blocks.all_chunks(), exec)
                        .unwrap()
                })
            };
            for compressed_sources in [64, 192, usize::MAX] {
                let [exact, approximate] = multiply(compressed_sources, usize::MAX);
                assert_eq!(multiply(compressed_sources, 0)[1], approximate);
                let errors = exact.iter().zip(&approximate).map(|(a, b)| (a - b).abs());
                assert!(errors.take(4 * vertex_count).all(|error| error < 5e-3));
            }
        }
    }
}
