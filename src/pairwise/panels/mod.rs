//! Tile sources over rows that are quantized and packed into panels of 32, column by column.
//!
//! A [`PanelKernel`] defines the packing and the estimate for one metric. The estimates of
//! [`NormKernel`] and [`BitsKernel`] have two-sided error bounds. The others are lower bounds.

mod bits;
mod bray_curtis;
mod canberra;
mod hamming;
mod microkernel;
mod nan_euclidean;
mod norm;
mod periodic;
mod scaler;

use std::borrow::Cow;

pub(crate) use bits::BitsKernel;
pub(crate) use bray_curtis::BrayCurtisKernel;
pub(crate) use canberra::CanberraKernel;
pub(crate) use hamming::HammingKernel;
pub(crate) use nan_euclidean::NanEuclideanKernel;
pub(crate) use norm::NormKernel;
pub(crate) use periodic::PeriodicKernel;

use self::microkernel::Block;
use super::search::check_search_memory;
use super::source::{ErrorBound, Operands, RowBuffers, RowMetric, TileSource, Tiling};
use super::tile::{PANEL, PanelColumn, Tile};
use crate::error::Result;
use crate::metric::Formula;
use crate::parallel::Exec;
use crate::rows::Rows;

/// Rounding to `f32` changes a value by at most `EPSILON / 2` of its magnitude.
const EPSILON: f64 = f32::EPSILON as f64;
/// Covers the values that underflow in `f32`, for rows scaled to a magnitude of about 1.
const UNDERFLOW: f32 = 1e-30;

/// The query panels of a search tile stay in the L2 cache while the candidates stream past.
const QUERY_BYTES_PER_TILE: usize = 200 << 10;
/// The estimates of a search tile, which take 16 KB of the L1 cache.
const SEARCH_TILE_SIZE: usize = 4 * PANEL * PANEL;
/// The side of a tile for ranks, which fits in the L2 cache. A power of two would alias cache sets.
const RANK_TILE_SIDE: usize = 7 * PANEL;
/// The bytes of candidate panels that a task reads, counted once per query. They take about 2 ms.
const SCANNED_BYTES_PER_TASK: usize = 1 << 28;
/// The scanned bytes above which another thread amortizes its startup time of about 200 us.
const SCANNED_BYTES_PER_THREAD: usize = 1 << 23;
/// The bytes of panels that one task packs.
const PACKED_BYTES_PER_TASK: usize = 1 << 17;

/// Up to [`PANEL`] packed rows. The kernel defines the meaning of each field.
#[derive(Clone, Default)]
pub(crate) struct Panel {
    columns: Vec<PanelColumn>,
    /// A term per row. The microkernel adds those of the two rows.
    offset: PanelColumn,
    /// A factor or a magnitude per row.
    scale: PanelColumn,
    /// The norm of each packed row.
    length: PanelColumn,
    /// The largest quantization error of a row, as a fraction of its `length`.
    relative_error: f64,
    bits: bits::BitRows,
}

impl Panel {
    fn zeroed(column_count: usize) -> Self {
        Self { columns: vec![PanelColumn::default(); column_count], ..Self::default() }
    }
}

/// A row of a panel.
type PackedRow<'a> = (&'a Panel, usize);

/// The packing and the estimates for one metric. The bounds are those of [`TileSource`].
pub(crate) trait PanelKernel: Send + Sync {
    /// The size of a panel, in units of [`PanelColumn`].
    fn column_count(&self) -> usize;

    /// Packs the rows `indices`, which number at most [`PANEL`].
    fn pack(&self, rows: &Rows<'_>, indices: &[u32]) -> Panel;

    fn fill(&self, block: Block<'_>);

    /// Used if there is no [`Self::error_bound`].
    fn max_estimate(&self, _distance: f64) -> f64 {
        f64::INFINITY
    }

    /// Used if there is no [`Self::error_bound`].
    fn min_estimate(&self, _distance: f64) -> f64 {
        f64::NEG_INFINITY
    }

    /// The error bound for `query`, given the largest `relative_error` of any panel.
    fn error_bound(&self, _query: PackedRow<'_>, _relative_error: f64) -> Option<ErrorBound> {
        None
    }

    /// The exact distance, if packing has lost nothing that the metric reads.
    fn distance(&self, _query: PackedRow<'_>, _candidate: PackedRow<'_>) -> Option<f64> {
        None
    }
}

/// Packed candidates.
pub(crate) struct PackedRows {
    kernel: Box<dyn PanelKernel>,
    panels: Vec<Panel>,
    relative_error: f64,
}

impl PackedRows {
    pub fn new(
        kernel: Box<dyn PanelKernel>,
        rows: &Rows<'_>,
        indices: &[u32],
        exec: &Exec,
    ) -> Result<Self> {
        let panels = pack_rows(kernel.as_ref(), rows, indices, exec)?;
        Ok(Self { kernel, relative_error: find_max_error(&panels), panels })
    }

    /// The source for a search. `operands.candidates` must be the packed rows.
    pub fn search_source<'a>(
        &'a self,
        metric: &'a RowMetric,
        operands: Operands<'a>,
        exec: &Exec,
    ) -> Result<PanelSource<'a>> {
        let Operands { query_rows, queries, rows, candidates } = operands;
        let mut source = self.rank_source(metric, operands);
        if !std::ptr::eq(query_rows, rows) || queries != candidates {
            source.queries = pack_rows(self.kernel.as_ref(), query_rows, queries, exec)?.into();
            source.relative_error = self.relative_error.max(find_max_error(&source.queries));
        }
        let panel_bytes = get_panel_bytes(self.kernel.as_ref());
        let height = PANEL * (QUERY_BYTES_PER_TILE / panel_bytes).clamp(1, 4);
        // A tile of few queries is wider, which amortizes the calls per tile.
        let width = SEARCH_TILE_SIZE / queries.len().next_multiple_of(8).clamp(8, 4 * PANEL);
        let scanned_bytes = queries.len().saturating_mul(self.panels.len() * panel_bytes);
        source.tiling = Tiling {
            queries: height,
            candidates: if queries.len() < PANEL { width / PANEL * PANEL } else { PANEL },
            parallel: scanned_bytes >= 2 * SCANNED_BYTES_PER_THREAD,
            symmetric: true,
        };
        Ok(source)
    }

    /// The source for ranks. The queries and the candidates must both be the packed rows.
    pub fn rank_source<'a>(
        &'a self,
        metric: &'a RowMetric,
        operands: Operands<'a>,
    ) -> PanelSource<'a> {
        let tiling = Tiling {
            queries: RANK_TILE_SIDE,
            candidates: RANK_TILE_SIDE,
            parallel: true,
            symmetric: true,
        };
        let queries = Cow::Borrowed(self.panels.as_slice());
        PanelSource {
            packed: self,
            metric,
            operands,
            queries,
            relative_error: self.relative_error,
            tiling,
        }
    }
}

fn get_panel_bytes(kernel: &dyn PanelKernel) -> usize {
    kernel.column_count() * size_of::<PanelColumn>() + size_of::<Panel>()
}

fn find_max_error(panels: &[Panel]) -> f64 {
    panels.iter().map(|panel| panel.relative_error).fold(0.0, f64::max)
}

fn pack_rows(
    kernel: &dyn PanelKernel,
    rows: &Rows<'_>,
    indices: &[u32],
    exec: &Exec,
) -> Result<Vec<Panel>> {
    let (panel_bytes, panel_count) = (get_panel_bytes(kernel), indices.len().div_ceil(PANEL));
    check_search_memory(panel_bytes as f64 * panel_count as f64, indices.len())?;
    let batch_size = PANEL * PACKED_BYTES_PER_TASK.div_ceil(panel_bytes);
    let pack_batch = |_: &mut (), batch: &[u32]| {
        Ok(batch.chunks(PANEL).map(|indices| kernel.pack(rows, indices)).collect::<Vec<_>>())
    };
    let mut panels = Vec::with_capacity(panel_count);
    let exec = exec.with_threads(indices.len() / batch_size);
    exec.fold(indices.chunks(batch_size), || (), pack_batch, |batch| panels.extend(batch))?;
    Ok(panels)
}

pub(crate) struct PanelSource<'a> {
    packed: &'a PackedRows,
    metric: &'a RowMetric,
    operands: Operands<'a>,
    queries: Cow<'a, [Panel]>,
    relative_error: f64,
    tiling: Tiling,
}

impl TileSource for PanelSource<'_> {
    fn tiling(&self) -> Tiling {
        self.tiling
    }

    fn tiles_per_task(&self) -> usize {
        let Tiling { queries, candidates, .. } = self.tiling;
        let bytes_per_query = candidates / PANEL * get_panel_bytes(self.packed.kernel.as_ref());
        SCANNED_BYTES_PER_TASK.div_ceil(queries * bytes_per_query)
    }

    fn fill(&self, tile: &mut Tile) -> Result<()> {
        let queries = &self.queries[tile.queries.start / PANEL..tile.queries.end.div_ceil(PANEL)];
        let candidates =
            &self.packed.panels[tile.candidates.start / PANEL..tile.candidates.end.div_ceil(PANEL)];
        let query_count = tile.queries.len();
        self.packed.kernel.fill(Block { queries, query_count, candidates, out: tile.resize_f32() });
        Ok(())
    }

    fn max_estimate(&self, query: usize, distance: f64) -> f64 {
        let from_kernel = || self.packed.kernel.max_estimate(distance);
        self.error_bound(query).map_or_else(from_kernel, |error| error.max_estimate(distance))
    }

    fn min_estimate(&self, query: usize, distance: f64) -> f64 {
        let from_kernel = || self.packed.kernel.min_estimate(distance);
        self.error_bound(query).map_or_else(from_kernel, |error| error.min_estimate(distance))
    }

    fn error_bound(&self, query: usize) -> Option<ErrorBound> {
        self.packed
            .kernel
            .error_bound((&self.queries[query / PANEL], query % PANEL), self.relative_error)
    }

    fn distance(&self, pair: [usize; 2], _estimate: f64, buffers: &mut RowBuffers) -> f64 {
        let query = (&self.queries[pair[0] / PANEL], pair[0] % PANEL);
        let candidate = (&self.packed.panels[pair[1] / PANEL], pair[1] % PANEL);
        let from_panels = self.packed.kernel.distance(query, candidate);
        from_panels.unwrap_or_else(|| self.operands.distance(self.metric, pair, buffers))
    }
}

/// The fraction of the pairs of `sample` whose estimates cannot rule out a distance of `factor`
/// times the exact one. At most [`PANEL`] rows of `sample` are used.
pub(crate) fn measure_loose_fraction(
    kernel: &dyn PanelKernel,
    metric: &RowMetric,
    rows: &Rows<'_>,
    sample: &[u32],
    factor: f64,
) -> f64 {
    let sample = &sample[..sample.len().min(PANEL)];
    let panels = &[kernel.pack(rows, sample)];
    let mut estimates = [PanelColumn::default(); PANEL];
    kernel.fill(Block {
        queries: panels,
        query_count: sample.len(),
        candidates: panels,
        out: &mut estimates,
    });
    let (operands, mut buffers) = (Operands::symmetric(rows, sample), RowBuffers::default());
    let pairs = (0..sample.len()).flat_map(|i| (0..i).map(move |j| [i, j]));
    let loose = pairs.clone().filter(|&[i, j]| {
        let distance = operands.distance(metric, [i, j], &mut buffers);
        f64::from(estimates[i].0[j]) <= kernel.max_estimate(factor * distance)
    });
    loose.count() as f64 / pairs.count().max(1) as f64
}

/// The largest `f32` value of a sum of `term_count` nonnegative terms whose exact value is `sum`.
/// Each addition adds at most `EPSILON / 2`, and forming a term or the estimate a few more.
#[inline]
fn round_sum_up(sum: f64, term_count: usize) -> f64 {
    sum * (1.0 + (term_count + 16) as f64 * EPSILON) + f64::from(UNDERFLOW)
}

/// Calls `visit(slot, values)` with the dense values of each of the rows `indices`.
fn visit_dense_rows(rows: &Rows<'_>, indices: &[u32], mut visit: impl FnMut(usize, &[f64])) {
    let [mut buffer, mut dense] = RowBuffers::default();
    for (slot, &index) in indices.iter().enumerate() {
        visit(slot, rows.read(index as usize, &mut buffer).as_dense(&mut dense));
    }
}

/// The weights of `formula` divided by the largest, and that largest weight.
fn normalize_weights(formula: &Formula, column_count: usize) -> (Vec<f64>, f64) {
    let weights = formula.parameters.to_vec(column_count);
    let max_weight = weights.iter().copied().fold(0.0, f64::max);
    (weights.iter().map(|weight| weight / max_weight).collect(), max_weight)
}
