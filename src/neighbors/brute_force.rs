//! Exhaustive search, and the choice of its tile source.

use super::far_components::{search_by_component, search_far_components};
use super::ivf::{approximate_without_pruning, can_approximate_without_pruning};
use super::{
    Approximate, Filter, Index, PairwiseDistances, Search, Searchable, Tiling, tuning,
    with_dense_queries,
};
use crate::adjacency::{Adjacency, arange};
use crate::error::Result;
use crate::metric::accumulated::{Formula, Kind};
use crate::pairwise::panels::{
    BitsKernel, BrayCurtisKernel, CanberraKernel, HammingKernel, NanEuclideanKernel, NormKernel,
    PackedRows, PanelKernel, PeriodicKernel, measure_loose_fraction,
};
use crate::pairwise::sample::stratified_sample;
use crate::pairwise::sparse::{SparseFormula, SparseKernel, SparseNorm, SparseSource};
use crate::pairwise::{CallbackSource, F64Source, Operands, RowMetric, find_nearest};
use crate::parallel::Exec;
use crate::rows::Rows;

/// Up to this column count, `f32` represents twice any count of columns exactly.
const MAX_PANEL_COLUMNS: usize = 1 << 22;
/// The vertices per row of the sample that tests a lower bound, which costs under 10% of a search.
const VERTICES_PER_SAMPLE_ROW: usize = 16;
/// The size limit of that sample: one panel.
const MAX_SAMPLE_SIZE: usize = 32;

pub(super) struct BruteForce {
    metric: RowMetric,
    vertices: Vec<u32>,
    backend: Backend,
}

enum Backend {
    Panels(PackedRows),
    Sparse(Box<dyn SparseKernel>),
    F64,
}

impl BruteForce {
    pub fn new(metric: &RowMetric, rows: &Rows<'_>, vertices: &[u32], exec: &Exec) -> Result<Self> {
        let pack = |kernel| PackedRows::new(kernel, rows, vertices, exec).map(Backend::Panels);
        let backend = match *metric {
            RowMetric::Norm(norm) if rows.is_sparse() => {
                Backend::Sparse(Box::new(SparseNorm::new(norm, rows, vertices, false)?))
            }
            RowMetric::Norm(norm) => pack(Box::new(NormKernel::new(norm, rows, vertices)))?,
            RowMetric::Formula(ref formula) => {
                match build_formula_kernel(formula, rows, vertices) {
                    Some(kernel)
                        if is_counted(metric) || is_tight(&*kernel, metric, rows, vertices) =>
                    {
                        pack(kernel)?
                    }
                    None if rows.is_sparse() => {
                        Backend::Sparse(Box::new(SparseFormula::new(formula, rows, vertices)?))
                    }
                    Some(_) | None => Backend::F64,
                }
            }
        };
        Ok(Self { metric: metric.clone(), vertices: vertices.to_vec(), backend })
    }
}

/// Whether the estimates are counts, whose precision does not depend on the rows' magnitudes.
fn is_counted(metric: &RowMetric) -> bool {
    matches!(metric, RowMetric::Formula(Formula { kind: Kind::Boolean(_) | Kind::Hamming(_), .. }))
}

/// Whether `kernel` separates nearby rows. In tight clusters far apart, `f32` does not.
fn is_tight(
    kernel: &dyn PanelKernel,
    metric: &RowMetric,
    rows: &Rows<'_>,
    vertices: &[u32],
) -> bool {
    let sample = stratified_sample(
        vertices,
        (vertices.len() / VERTICES_PER_SAMPLE_ROW).min(MAX_SAMPLE_SIZE),
        0,
    );
    measure_loose_fraction(kernel, metric, rows, &sample, tuning::LOOSE_BOUND_FACTOR)
        <= tuning::MAX_LOOSE_FRACTION
}

/// `None` if `formula` reads more than bits, or `rows` are too sparse to pack.
pub(crate) fn build_bits_kernel(
    formula: &Formula,
    rows: &Rows<'_>,
) -> Option<Box<dyn PanelKernel>> {
    let can_pack =
        rows.density() >= tuning::MIN_BIT_PANEL_DENSITY && rows.width() <= MAX_PANEL_COLUMNS;
    Some(Box::new(can_pack.then(|| BitsKernel::new(formula, rows))??))
}

/// `None` if `formula` has no panel kernel, or `rows` are too sparse to pack.
fn build_formula_kernel(
    formula: &Formula,
    rows: &Rows<'_>,
    vertices: &[u32],
) -> Option<Box<dyn PanelKernel>> {
    let bits_kernel = build_bits_kernel(formula, rows);
    if bits_kernel.is_some()
        || rows.density() < tuning::MIN_F32_PANEL_DENSITY
        || rows.width() > MAX_PANEL_COLUMNS
    {
        return bits_kernel;
    }
    Some(match formula.kind {
        Kind::BrayCurtis(_) => Box::new(BrayCurtisKernel::new(formula, rows, vertices)),
        Kind::Canberra(_) => Box::new(CanberraKernel::new(formula, rows)),
        Kind::Hamming(_) => Box::new(HammingKernel::new(formula, rows)),
        Kind::NanEuclidean(metric) => Box::new(NanEuclideanKernel::new(metric, rows, vertices)),
        Kind::Periodic(_) => Box::new(PeriodicKernel::new(formula, rows, vertices)),
        _ => return None,
    })
}

impl Index for BruteForce {
    fn search(
        &self,
        rows: &Rows<'_>,
        queries: &Rows<'_>,
        search: Search<'_>,
        exec: &Exec,
    ) -> Result<Adjacency> {
        let Self { metric, vertices, backend } = self;
        if !is_counted(metric)
            && !matches!(backend, Backend::Sparse(_))
            && let Some(lists) = search_far_components(metric, rows, queries, search, exec)?
        {
            return Ok(lists);
        }
        let answer = |query_rows: &Rows<'_>, search: Search<'_>| {
            let operands =
                Operands { query_rows, queries: search.queries, rows, candidates: vertices };
            match backend {
                Backend::Panels(packed) => find_nearest(
                    &packed.search_source(metric, operands, exec)?,
                    search,
                    vertices,
                    exec,
                ),
                Backend::Sparse(kernel) => find_nearest(
                    &SparseSource { kernel: &**kernel, metric, operands },
                    search,
                    vertices,
                    exec,
                ),
                Backend::F64 => {
                    find_nearest(&F64Source::new(metric, operands), search, vertices, exec)
                }
            }
        };
        if rows.is_sparse() {
            answer(queries, search)
        } else {
            with_dense_queries(queries, search, answer)
        }
    }

    fn supports_approximate(&self, rows: &Rows<'_>) -> bool {
        matches!(self.metric, RowMetric::Norm(norm) if can_approximate_without_pruning(norm, rows))
    }

    fn approximate(
        &self,
        rows: &Rows<'_>,
        count: usize,
        exec: &Exec,
    ) -> Result<Option<Approximate>> {
        match self.metric {
            RowMetric::Norm(norm) => approximate_without_pruning(norm, rows, count, exec),
            RowMetric::Formula(_) => Ok(None),
        }
    }
}

/// Exhaustive search over distances that the caller computes.
pub(crate) struct CallbackSearch<'a> {
    pub distances: &'a dyn PairwiseDistances,
    pub tiling: Tiling,
    /// The training row of each vertex, for error messages.
    pub row_numbers: &'a [u32],
}

impl Searchable for CallbackSearch<'_> {
    fn search(&self, search: Search<'_>, exec: &Exec) -> Result<Adjacency> {
        let Self { distances, tiling, row_numbers } = *self;
        let all = arange(row_numbers.len());
        let answer = |search: Search<'_>, candidates: &[u32]| {
            let Search { queries, filter, .. } = search;
            let source =
                CallbackSource { distances, tiling, queries, candidates, filter, row_numbers };
            find_nearest(&source, search, candidates, exec)
        };
        let candidates = search.candidates.unwrap_or(&all);
        match search.filter {
            // Skip the pairs within a connected component if the callback is called pair by pair.
            Filter::SameComponent(labels) if tiling.queries == 1 => {
                search_by_component(search, labels, candidates, &answer)
            }
            _ => answer(search, candidates),
        }
    }
}
