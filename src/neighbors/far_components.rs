//! The minimum outgoing edges of connected components that lie far apart.
//!
//! For a distant query, the distances to all rows of a cluster tie at the precision of an index,
//! which would compute every exact distance one by one. `f64` tiles are several times faster.

use super::{Filter, Search, tuning};
use crate::adjacency::{Adjacency, arange, inverse_permutation};
use crate::error::Result;
use crate::metric::floor_power_of_two;
use crate::pairwise::sample::stratified_sample;
use crate::pairwise::{F64Source, Operands, RowMetric, find_nearest};
use crate::parallel::Exec;
use crate::rows::Rows;

/// The sample of queries and candidates that shows whether the components are far apart.
const SAMPLE_QUERY_COUNT: usize = 4;
const SAMPLE_CANDIDATE_COUNT: usize = 32;

/// Answers a search with [`Filter::SameComponent`] if the components are far apart. The arguments
/// are those of [`Index::search`](super::Index::search).
pub(super) fn search_far_components(
    metric: &RowMetric,
    rows: &Rows<'_>,
    query_rows: &Rows<'_>,
    search: Search<'_>,
    exec: &Exec,
) -> Result<Option<Adjacency>> {
    let Filter::SameComponent(labels) = search.filter else { return Ok(None) };
    let candidates = &search.candidates.map_or_else(|| arange(rows.len()), <[u32]>::to_vec);
    let sample = Operands {
        query_rows,
        queries: &stratified_sample(search.queries, SAMPLE_QUERY_COUNT, 0),
        rows,
        candidates: &stratified_sample(candidates, SAMPLE_CANDIDATE_COUNT, 0),
    };
    let Some(distance) = find_unresolved_distance(metric, sample, search.filter) else {
        return Ok(None);
    };
    let scale = floor_power_of_two(distance).recip();
    let answer = |search: Search<'_>, candidates: &[u32]| {
        let operands = Operands { query_rows, queries: search.queries, rows, candidates };
        find_nearest(&F64Source::with_whole_rows(metric, operands, scale), search, candidates, exec)
    };
    search_by_component(search, labels, candidates, &answer).map(Some)
}

/// A typical distance to another component, if too many candidates nearly tie with the nearest.
fn find_unresolved_distance(
    metric: &RowMetric,
    sample: Operands<'_>,
    filter: Filter<'_>,
) -> Option<f64> {
    let (mut pair_count, mut unresolved_count, mut typical_distance) = (0, 0, 0.0);
    let mut buffers = Default::default();
    for (query, &row) in sample.queries.iter().enumerate() {
        let others = (0..sample.candidates.len())
            .filter(|&other| !filter.excludes(row, sample.candidates[other]));
        let mut distances: Vec<_> = others
            .map(|other| sample.distance(metric, [query, other], &mut buffers).max(0.0))
            .collect();
        distances.sort_unstable_by(f64::total_cmp);
        let Some((&nearest, others)) = distances.split_first() else { continue };
        pair_count += others.len();
        unresolved_count +=
            others.partition_point(|&other| other <= nearest * (1.0 + tuning::INDEX_RESOLUTION));
        typical_distance = nearest;
    }
    (unresolved_count as f64 > tuning::MAX_UNRESOLVED_FRACTION * pair_count as f64)
        .then_some(typical_distance)
}

/// Calls `answer` once for the queries of each component, with the `candidates` outside it.
pub(super) fn search_by_component(
    search: Search<'_>,
    labels: &[u32],
    candidates: &[u32],
    answer: &dyn Fn(Search<'_>, &[u32]) -> Result<Adjacency>,
) -> Result<Adjacency> {
    let get_label = |position: &u32| labels[search.queries[*position as usize] as usize];
    let mut order = arange(search.queries.len());
    order.sort_by_key(get_label);
    let mut lists = Adjacency::default();
    for positions in order.chunk_by(|a, b| get_label(a) == get_label(b)) {
        let queries: Vec<_> =
            positions.iter().map(|&position| search.queries[position as usize]).collect();
        let mut others = candidates.to_vec();
        others.retain(|&candidate| !search.filter.excludes(queries[0], candidate));
        lists.append(&answer(Search { queries: &queries, ..search }, &others)?);
    }
    Ok(lists.select(&inverse_permutation(&order, order.len())))
}
