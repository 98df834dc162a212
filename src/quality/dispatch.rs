//! The choice of a method for ranking rows.

use std::ops::Range;

use super::duplicates::DuplicateGroups;
use super::kd_tree::RankTree;
use super::penalty::Penalty;
use crate::adjacency::{Adjacency, arange};
use crate::error::Result;
use crate::metric::{Measure, Metric, Norm};
use crate::neighbors::{MetricSpace, build_bits_kernel, choose_kernel_tiling, tuning};
use crate::pairwise::panels::{NormKernel, PackedRows};
use crate::pairwise::sparse::{SparseNorm, SparseSource};
use crate::pairwise::{
    CallbackSource, F64Source, Filter, Operands, PairwiseDistances, RowMetric, TileSource, Tiling,
    compute_target_distances, count_ranks,
};
use crate::parallel::{Exec, ranges};
use crate::rows::Rows;

/// The rows on which the precision of panels is tested.
const SAMPLE_SIZE: usize = 64;
/// The targets of several queries are computed in one call of a callback, as long as that adds at
/// most `1 / BATCH_OVERHEAD_RATIO` to the work. A Python call costs far more than one distance.
const BATCH_OVERHEAD_RATIO: usize = 32;

/// Ranks each row's `targets` among the rows of `space`.
pub(super) fn rank_features(
    space: &MetricSpace,
    groups: Option<&DuplicateGroups>,
    targets: Adjacency,
    exec: &Exec,
) -> Result<Penalty> {
    let (rows, measure) = space.transformed_rows(exec)?;
    let all = arange(rows.len());
    let metric = &match measure {
        Measure::Norm(norm, _) => RowMetric::Norm(*norm),
        Measure::Formula(formula) => RowMetric::Formula(formula.clone()),
        Measure::Kernel(kernel) => {
            let distances =
                |a: &[u32], b: &[u32], out: &mut Vec<f64>| kernel.fill_tile(rows, a, rows, b, out);
            return rank_callback(&distances, choose_kernel_tiling(rows), &targets, exec);
        }
    };
    if let RowMetric::Formula(formula) = metric
        && let Some(kernel) = build_bits_kernel(formula, rows)
    {
        let packed = PackedRows::new(kernel, rows, &all, exec)?;
        return rank_tiles(
            &packed.rank_source(metric, Operands::symmetric(rows, &all)),
            targets,
            exec,
        );
    }
    let dense = try_densify(rows, &all);
    let rows = dense.as_ref().unwrap_or(rows);
    let operands = Operands::symmetric(rows, &all);
    match (metric, rows.is_sparse()) {
        (&RowMetric::Norm(norm), false) => rank_dense(norm, operands, groups, targets, exec),
        (RowMetric::Norm(Norm::LInf) | RowMetric::Formula(_), _) => {
            rank_tiles(&F64Source::new(metric, operands), targets, exec)
        }
        (&RowMetric::Norm(norm), true) => {
            let has_unit_rows = matches!(space.metric, Metric::Cosine | Metric::Angular);
            let kernel = &SparseNorm::new(norm, rows, &all, has_unit_rows)?;
            rank_tiles(&SparseSource { kernel, metric, operands }, targets, exec)
        }
    }
}

fn rank_dense(
    norm: Norm,
    operands: Operands<'_>,
    groups: Option<&DuplicateGroups>,
    mut targets: Adjacency,
    exec: &Exec,
) -> Result<Penalty> {
    let Operands { rows, candidates: all, .. } = operands;
    let has_few_groups = groups.is_some_and(|groups| {
        groups.members.len() * tuning::MIN_RANK_TREE_GROUP_SIZE <= rows.len()
    });
    if rows.width() > tuning::MAX_RANK_TREE_COLUMNS && !has_few_groups {
        let (metric, kernel) = (RowMetric::Norm(norm), NormKernel::new(norm, rows, all));
        let packed = PackedRows::new(Box::new(kernel), rows, all, exec)?;
        let source = packed.rank_source(&metric, operands);
        compute_target_distances(&source, &mut targets, exec)?;
        if is_precise(&source, &targets) {
            return sum_penalties(&source, &targets, false, exec);
        }
    }
    RankTree::with_groups(norm, rows, groups, exec)?.rank_own_rows(&targets, exec)
}

/// Whether the estimates separate most rows' targets. In tight clusters far apart they do not.
fn is_precise(source: &dyn TileSource, targets: &Adjacency) -> bool {
    let sample = (0..targets.len()).step_by(targets.len().div_ceil(SAMPLE_SIZE));
    let is_imprecise = |&query: &usize| {
        let distance = targets[query].iter().map(|target| target.distance).fold(0.0, f64::max);
        let (low, high) =
            (source.min_estimate(query, distance), source.max_estimate(query, distance));
        distance > 0.0 && low < (1.0 - tuning::MAX_RANK_INTERVAL_WIDTH) * high
    };
    4 * sample.clone().filter(is_imprecise).count() <= sample.len()
}

/// A dense copy of sparse `rows`, if that is faster to rank and there is memory for two copies.
fn try_densify(rows: &Rows<'_>, all: &[u32]) -> Option<Rows<'static>> {
    let bytes = 18.0 * rows.len() as f64 * rows.width() as f64;
    let is_faster = rows.is_sparse() && rows.density() >= tuning::MIN_DENSE_RANK_DENSITY;
    (is_faster && crate::memory::check_memory(bytes, String::new, "").is_ok())
        .then(|| rows.copy_as_dense(all))
}

pub(super) fn rank_tiles(
    source: &dyn TileSource,
    mut targets: Adjacency,
    exec: &Exec,
) -> Result<Penalty> {
    compute_target_distances(source, &mut targets, exec)?;
    sum_penalties(source, &targets, false, exec)
}

/// Ranks each row's `targets` by distances that the caller computes.
pub(super) fn rank_callback(
    distances: &dyn PairwiseDistances,
    tiling: Tiling,
    targets: &Adjacency,
    exec: &Exec,
) -> Result<Penalty> {
    let all = &arange(targets.len());
    let source = CallbackSource {
        distances,
        tiling,
        queries: all,
        candidates: all,
        filter: Filter::Itself,
        row_numbers: all,
    };
    let compute_batch = |tile: &mut Vec<f64>, batch: Range<usize>| {
        let mut lists = targets.select(&all[batch.clone()]);
        let mut columns: Vec<_> = lists.entries().iter().map(|target| target.index).collect();
        columns.sort_unstable();
        columns.dedup();
        source.compute_distances(&all[batch], &columns, tile)?;
        for (list, row) in
            lists.entries_mut().chunks_mut(targets[0].len()).zip(tile.chunks(columns.len()))
        {
            list.iter_mut().for_each(|target| {
                target.distance = row[columns.partition_point(|&column| column < target.index)]
            });
        }
        Ok(lists)
    };
    let batch_size = (all.len() / (BATCH_OVERHEAD_RATIO * targets[0].len())).min(tiling.queries);
    let mut with_distances = Adjacency::default();
    let exec = &exec.with_threads(if tiling.parallel { usize::MAX } else { 1 });
    exec.fold(ranges(all.len(), batch_size), Vec::new, compute_batch, |lists| {
        with_distances.append(&lists)
    })?;
    sum_penalties(&source, &with_distances, true, exec)
}

fn sum_penalties(
    source: &dyn TileSource,
    targets: &Adjacency,
    overwrites_targets: bool,
    exec: &Exec,
) -> Result<Penalty> {
    let counters = count_ranks(source, targets, overwrites_targets, exec)?;
    Ok(counters.map(|counter| Penalty::from_ranks(&counter, targets.len() - 1)).sum())
}
