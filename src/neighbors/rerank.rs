//! Search among lossily transformed rows, with near ties reranked by the input rows' exact
//! distances.

use std::ops::Range;

use super::{Filter, QueryKind, Search, collect_batches};
use crate::adjacency::{Adjacency, Neighbor, inverse_permutation};
use crate::error::Result;
use crate::metric::LossyTransform;
use crate::parallel::Exec;
use crate::rows::Rows;

/// The relative error up to which a distance between transformed rows is returned as it is.
const MAX_RELATIVE_ERROR: f64 = 5e-13;
/// The factor by which a query's candidate count grows if its candidates end in a near tie.
const RETRY_GROWTH: usize = 3;
const QUERIES_PER_TASK: usize = 512;

/// Answers a search by the distances between transformed rows.
type FindCandidates<'a> = &'a dyn Fn(Search<'_>) -> Result<Adjacency>;

pub(super) struct Reranker<'a> {
    pub transform: &'a dyn LossyTransform,
    pub rows: &'a Rows<'a>,
    pub queries: &'a Rows<'a>,
    pub transformed_queries: &'a Rows<'a>,
}

#[derive(Default)]
struct Scratch {
    query: Vec<f64>,
    transformed_query: Vec<f64>,
    candidate: Vec<f64>,
    difference: Vec<f64>,
    neighbors: Vec<Neighbor>,
}

impl Reranker<'_> {
    /// Answers `search` by exact reduced distances.
    pub fn search(
        &self,
        search: Search<'_>,
        find_candidates: FindCandidates<'_>,
        exec: &Exec,
    ) -> Result<Adjacency> {
        let widened = match search.kind {
            // Any of the edges that nearly tie for a component's minimum is acceptable.
            QueryKind::Nearest(_) if matches!(search.filter, Filter::SameComponent(_)) => {
                search.kind
            }
            QueryKind::Nearest(count) => QueryKind::Nearest(count.saturating_add(1)),
            QueryKind::Within(radius) => {
                QueryKind::Within(radius + self.find_max_error(search, radius))
            }
        };
        self.search_widened(widened, search, find_candidates, exec)
    }

    fn search_widened(
        &self,
        widened: QueryKind,
        search: Search<'_>,
        find_candidates: FindCandidates<'_>,
        exec: &Exec,
    ) -> Result<Adjacency> {
        let candidates = find_candidates(Search { kind: widened, ..search })?;
        let rerank_batch = |scratch: &mut Scratch, batch: Range<usize>, lists: &mut Adjacency| {
            for position in batch {
                self.rerank(
                    search.queries[position],
                    &candidates[position],
                    search.kind,
                    widened,
                    scratch,
                );
                lists.push(scratch.neighbors.drain(..));
            }
            Ok(())
        };
        let lists = collect_batches(
            candidates.len(),
            QUERIES_PER_TASK,
            exec,
            Scratch::default,
            rerank_batch,
        )?;
        let QueryKind::Nearest(count) = widened else { return Ok(lists) };
        let needs_retry = |&position: &u32| {
            lists[position as usize].len() < candidates[position as usize].len().min(1)
        };
        let retried: Vec<u32> = (0..lists.len() as u32).filter(needs_retry).collect();
        if retried.is_empty() {
            return Ok(lists);
        }
        let queries: Vec<_> =
            retried.iter().map(|&position| search.queries[position as usize]).collect();
        let widened = QueryKind::Nearest(count.saturating_mul(RETRY_GROWTH));
        let retry_lists = self.search_widened(
            widened,
            Search { queries: &queries, ..search },
            find_candidates,
            exec,
        )?;
        let retry_positions = inverse_permutation(&retried, lists.len());
        let get_list = |position: usize| match retry_positions[position] as usize {
            retry_position if retry_position < retry_lists.len() => &retry_lists[retry_position],
            _ => &lists[position],
        };
        Ok((0..lists.len()).map(|position| get_list(position).iter().copied()).collect())
    }

    /// The error bound of a distance from `query`, as a function of that distance.
    fn make_error_bound(&self, query: u32, scratch: &mut Scratch) -> impl Fn(f64) -> f64 + use<> {
        let row = self.queries.read(query as usize, &mut scratch.query);
        let transformed =
            self.transformed_queries.read(query as usize, &mut scratch.transformed_query);
        let (absolute, relative) = self.transform.error_bound(row, transformed);
        move |distance| absolute + relative * distance
    }

    /// The largest error bound at `distance` among the queries of `search`.
    pub fn find_max_error(&self, search: Search<'_>, distance: f64) -> f64 {
        let mut scratch = Scratch::default();
        let errors = search
            .queries
            .iter()
            .map(|&query| self.make_error_bound(query, &mut scratch)(distance));
        errors.fold(0.0, f64::max)
    }

    /// Writes the query's neighbors to `scratch.neighbors`, or none if `candidates` may lack one.
    fn rerank(
        &self,
        query: u32,
        candidates: &[Neighbor],
        kind: QueryKind,
        widened: QueryKind,
        scratch: &mut Scratch,
    ) {
        let (Some(first), Some(last)) = (candidates.first(), candidates.last()) else { return };
        let error_at = self.make_error_bound(query, scratch);
        let is_near_tie =
            |[a, b]: &[Neighbor; 2]| b.distance - a.distance <= 2.0 * error_at(b.distance);
        let is_accurate = error_at(first.distance) <= MAX_RELATIVE_ERROR * first.distance
            && last.distance + error_at(last.distance) < kind.radius()
            && !candidates.array_windows().any(is_near_tie);
        let neighbors = &mut scratch.neighbors;
        neighbors.extend(candidates);
        if !is_accurate {
            let row = self.queries.read(query as usize, &mut scratch.query);
            for neighbor in neighbors.iter_mut() {
                let other = self.rows.read(neighbor.index as usize, &mut scratch.candidate);
                neighbor.distance =
                    self.transform.exact_distance(row, other, &mut scratch.difference);
            }
            Neighbor::sort(neighbors);
            neighbors
                .truncate(neighbors.partition_point(|neighbor| neighbor.distance <= kind.radius()));
        }
        neighbors.truncate(kind.count());
        // Every other vertex is at least as far as the last candidate, before reranking.
        let may_be_incomplete = widened != kind && candidates.len() == widened.count();
        let min_other_distance = last.distance - error_at(last.distance);
        if may_be_incomplete
            && neighbors.last().is_some_and(|kth| kth.distance >= min_other_distance)
        {
            neighbors.clear();
        }
    }
}
