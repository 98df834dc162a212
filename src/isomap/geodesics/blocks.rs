//! The geodesics from a set of sources, one block at a time. A block is cached if it fits in the
//! budget and is faster to read than to sweep again.
//!
//! If every vertex is a source, the matrix is triangular: a block's targets end at its own last
//! source, and symmetry gives the other entries. Otherwise every position is a target.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::budget::Budget;
use crate::error::Result;
use crate::ids::{Position, Vertex};
use crate::parallel::Exec;
use crate::paths::{Block, Labels, Paths, Precision, Workspace};

/// Blocks that total at most `CPU_CACHE_BYTES` stay in the CPU cache, where reading is faster than
/// any sweep.
const CPU_CACHE_BYTES: usize = 8 << 20;

/// Above this number of edge relaxations per target, a sweep is slower than filling and reading
/// main memory.
const COSTLY_SWEEP: f64 = 60.0;

/// The bytes of partial sums per thread and position in an exact pass: three chunks of eight
/// columns.
const SUMS_BYTES: usize = 3 * 8 * size_of::<f64>();

#[derive(Serialize, Deserialize)]
pub(crate) struct Blocks<'a> {
    pub paths: Arc<Paths<'a>>,
    /// `None` for every position in turn.
    sources: Option<Vec<Position>>,
    /// A power of two near the longest geodesic. Squares are in units of its square.
    pub unit: f64,
    pub precision: Precision,
    /// The number of leading blocks that approximate products round to 16 bits, and that are cached
    /// in that form. If it is not zero, no other block is cached.
    compressed_count: usize,
    /// The [`Precision::U16`] in which approximate products sweep the other blocks, two at a time.
    pub(super) approximate_precision: Option<Precision>,
    /// The maximum number of leading targets cached per block. A downward sweep gives the others.
    prefix: usize,
    /// The `limit` passed to [`Self::with_pass_cache`].
    pub limit: usize,
    budget: Budget,
    /// The leading blocks, which are the smallest and no cheaper to sweep.
    #[serde(skip)]
    cached: OnceLock<Vec<OnceLock<Vec<Labels>>>>,
}

/// One thread's reusable state.
#[derive(Default)]
pub(crate) struct Scratch {
    workspace: Workspace,
    copied: Vec<Labels>,
}

impl<'a> Blocks<'a> {
    /// Blocks without a cache.
    pub fn new(
        paths: Arc<Paths<'a>>,
        sources: Option<Vec<Position>>,
        unit: f64,
        precision: Precision,
    ) -> Self {
        Self {
            paths,
            sources,
            unit,
            precision,
            compressed_count: 0,
            approximate_precision: None,
            prefix: usize::MAX,
            limit: 0,
            budget: Budget::NO_CACHE,
            cached: OnceLock::new(),
        }
    }

    /// The same sources in `precision`, without a cache.
    pub fn with_precision(&self, precision: Precision) -> Self {
        Self::new(Arc::clone(&self.paths), self.sources.clone(), self.unit, precision)
    }

    /// Other `sources` on the same graph, without a cache.
    pub fn with_sources(&self, sources: Vec<Position>, precision: Precision) -> Self {
        Self::new(Arc::clone(&self.paths), Some(sources), self.unit, precision)
    }

    /// Caches the blocks of about the first `source_count` sources in 16 bits. Requires triangular
    /// blocks in [`Precision::U32`].
    pub fn with_compression(self, source_count: usize) -> Self {
        Self { compressed_count: 2 * (source_count / Precision::MAX_SOURCES), ..self }
    }

    /// Lets approximate products sweep in 16 bits, for geodesics up to `longest`. Requires
    /// triangular blocks in [`Precision::U32`].
    pub fn with_approximate_sweeps(self, longest: f64) -> Self {
        Self { approximate_precision: Some(Precision::u16_for(longest)), ..self }
    }

    /// Caches as many complete blocks as fit in `limit` bytes, after the scratch space of `threads`
    /// threads.
    pub fn with_cache(self, limit: usize, threads: usize) -> Self {
        self.with_budget(limit, threads, usize::MAX)
    }

    /// Like [`Self::with_cache`], but caches only what speeds up full passes.
    pub fn with_pass_cache(self, limit: usize, threads: usize) -> Self {
        let core = self.paths.core();
        let prefix = if self.total_target_count() * size_of::<Labels>() <= CPU_CACHE_BYTES {
            usize::MAX
        } else if !self.is_triangular() && core < self.paths.len() / 2 {
            // A landmark fit makes too few passes to amortize caching positions beyond the core.
            core
        } else if self.is_triangular() && !self.is_sweep_expensive() {
            0
        } else {
            usize::MAX
        };
        self.with_budget(limit, threads, prefix)
    }

    fn with_budget(self, limit: usize, threads: usize, prefix: usize) -> Self {
        let this = Self { prefix, limit, cached: OnceLock::new(), ..self };
        let sums = if this.is_triangular() { this.paths.len() * SUMS_BYTES } else { 0 };
        let scratch = this.paths.workspace_bytes() + sums;
        let max_cache = (0..this.block_count()).map(|block| this.cached_bytes(block)).sum();
        let budget = Budget::new(limit, threads.min(this.block_count()), scratch, max_cache);
        // Threads beyond the number of blocks need no scratch space, and can still run other loops.
        let threads =
            if budget.threads == this.block_count() { usize::MAX } else { budget.threads };
        Self { budget: Budget { threads, ..budget }, ..this }
    }

    /// Frees the cache on all threads, since unmapping it takes a few percent of a fit.
    pub fn release(self, exec: &Exec) -> Result<()> {
        exec.each(self.cached.into_inner().unwrap_or_default(), drop)
    }

    fn cached_bytes(&self, block: usize) -> usize {
        let bytes = self.target_count(block).min(self.prefix) * size_of::<Labels>();
        match self.compressed_count {
            0 => bytes,
            count if block < count => bytes / 2,
            _ => 0,
        }
    }

    /// `exec`, limited to the threads whose scratch space fits in memory.
    pub fn limit_threads(&self, exec: &Exec) -> Exec {
        exec.with_threads(self.budget.threads).with_scratch(self.paths.workspace_bytes() as f64)
    }

    /// Whether every vertex is a source.
    pub fn is_triangular(&self) -> bool {
        self.sources.is_none()
    }

    /// Whether sweeping a triangular block is slower than reading it from memory.
    pub fn is_sweep_expensive(&self) -> bool {
        let (fixed, each) = self.paths.sweep_cost();
        let mean_target_count = self.paths.len() as f64 / 2.0;
        fixed / mean_target_count + each > COSTLY_SWEEP
    }

    /// The approximate sum of the target counts of all blocks.
    pub(super) fn total_target_count(&self) -> usize {
        self.block_count().saturating_mul(self.target_count(self.block_count() / 2))
    }

    /// The number of sources.
    pub fn source_count(&self) -> usize {
        self.sources.as_ref().map_or(self.paths.len(), Vec::len)
    }

    pub fn position(&self, source: usize) -> Position {
        self.sources.as_ref().map_or(Position::new(source), |positions| positions[source])
    }

    /// The vertex of each source.
    pub fn source_vertices(&self) -> Vec<Vertex> {
        (0..self.source_count()).map(|source| self.paths.vertex(self.position(source))).collect()
    }

    /// The number of sources in a full block.
    pub fn block_width(&self) -> usize {
        self.precision.sources()
    }

    /// The number of blocks.
    pub fn block_count(&self) -> usize {
        self.source_count().div_ceil(self.block_width())
    }

    pub fn source_range(&self, block: usize) -> Range<usize> {
        block * self.block_width()..self.source_count().min((block + 1) * self.block_width())
    }

    fn target_count(&self, block: usize) -> usize {
        match self.is_triangular() {
            true => (block + 1) * self.block_width(),
            false => self.paths.len().next_multiple_of(self.block_width()),
        }
    }

    /// The geodesics from the sources of `block` to its targets.
    pub fn get_block<'s>(
        &'s self,
        block: usize,
        scratch: &'s mut Scratch,
        exec: &Exec,
    ) -> Result<Block<'s>> {
        Ok(Block::new(self.fetch(block, &mut scratch.workspace, exec)?, self.precision))
    }

    /// The block, if it is fully cached.
    pub(super) fn get_cached_block(&self, block: usize) -> Option<Block<'_>> {
        let cached = self.cached(block);
        (cached.len() == self.target_count(block)).then(|| Block::new(cached, self.precision))
    }

    /// The geodesics from the sources of `block` to all sources up to its last.
    pub fn get_source_block<'s>(
        &'s self,
        block: usize,
        scratch: &'s mut Scratch,
        exec: &Exec,
    ) -> Result<Block<'s>> {
        let Some(positions) = &self.sources else { return self.get_block(block, scratch, exec) };
        let Scratch { workspace, copied } = scratch;
        let distances = self.fetch(block, workspace, exec)?;
        let positions = &positions[..self.source_range(block).end];
        copied.clear();
        copied.extend(positions.iter().map(|position| distances[position.index()]));
        copied.resize((block + 1) * self.block_width(), Labels::ZERO);
        Ok(Block::new(copied, self.precision))
    }

    /// Like [`Self::get_source_block`], in 16 bits where that is enabled. With 16-bit sweeps, an
    /// odd `block` includes the sources of the block before it, and that block is `None`.
    pub fn get_approximate_block<'s>(
        &'s self,
        block: usize,
        scratch: &'s mut Scratch,
        exec: &Exec,
    ) -> Result<Option<Block<'s>>> {
        if block < self.compressed_count {
            // Uncached blocks are rounded too, so that results do not depend on the memory budget.
            let Scratch { workspace, copied } = scratch;
            let mut compressed = self.cached(block);
            if compressed.is_empty() {
                Block::compress(self.fetch(block, workspace, exec)?, copied);
                compressed = copied;
            }
            return Ok(Some(Block::from_compressed(compressed, self.precision)));
        }
        let has_pair = block | 1 < self.block_count();
        match self.approximate_precision.filter(|_| has_pair) {
            None => self.get_source_block(block, scratch, exec).map(Some),
            Some(_) if block.is_multiple_of(2) => Ok(None),
            Some(precision) => {
                let range = self.source_range(block - 1).start..self.source_range(block).end;
                let sources: Vec<_> = range.map(Position::new).collect();
                let (target_count, workspace) = (self.target_count(block), &mut scratch.workspace);
                let labels =
                    self.paths.sweep(&sources, precision, &[], target_count, workspace, exec)?;
                Ok(Some(Block::new(labels, precision)))
            }
        }
    }

    fn cell(&self, block: usize) -> Option<&OnceLock<Vec<Labels>>> {
        let cells = || {
            let sizes = (0..self.block_count()).map(|block| self.cached_bytes(block));
            let totals = sizes.take_while(|&bytes| bytes > 0).scan(0, |total, bytes| {
                *total += bytes;
                Some(*total)
            });
            let fitting = totals.take_while(|&total| total <= self.budget.cache);
            fitting.map(|_| OnceLock::new()).collect()
        };
        self.cached.get_or_init(cells).get(block)
    }

    fn cached(&self, block: usize) -> &[Labels] {
        self.cell(block).and_then(OnceLock::get).map_or(&[], Vec::as_slice)
    }

    fn fetch<'s>(
        &'s self,
        block: usize,
        workspace: &'s mut Workspace,
        exec: &Exec,
    ) -> Result<&'s [Labels]> {
        let target_count = self.target_count(block);
        let cached = if self.compressed_count > 0 { &[] } else { self.cached(block) };
        if cached.len() == target_count {
            return Ok(cached);
        }
        let sources: Vec<_> =
            self.source_range(block).map(|source| self.position(source)).collect();
        self.paths.sweep(&sources, self.precision, cached, target_count, workspace, exec)?;

        // Memory that was available when the budget was computed may have been allocated since.
        let has_memory = || {
            crate::memory::check_memory(self.cached_bytes(block) as f64, String::new, "").is_ok()
        };
        match self.cell(block).filter(|cell| cell.get().is_none() && has_memory()) {
            Some(cell) if self.compressed_count > 0 => {
                let mut compressed = Vec::new();
                Block::compress(workspace.distances(target_count), &mut compressed);
                cell.get_or_init(|| compressed);
            }
            Some(cell) if !self.is_triangular() && self.prefix >= target_count => {
                return Ok(cell.get_or_init(|| workspace.take(target_count)));
            }
            Some(cell) => {
                _ = cell.get_or_init(|| workspace.distances(target_count.min(self.prefix)).to_vec())
            }
            None => {}
        }
        Ok(workspace.distances(target_count))
    }
}
