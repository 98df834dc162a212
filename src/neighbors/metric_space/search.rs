//! Neighbor search in a [`MetricSpace`]: the choice of an index, and the conversion of its results.

use std::sync::OnceLock;

use super::MetricSpace;
use crate::adjacency::{Adjacency, arange};
use crate::error::{Error, Result};
use crate::metric::{DistanceMap, Measure, Metric};
use crate::neighbors::rerank::Reranker;
use crate::neighbors::{Approximate, Filter, Index, QueryKind, Search, Searchable, build_index};
use crate::pairwise::RowMetric;
use crate::parallel::{Exec, cached};
use crate::rows::Rows;

impl MetricSpace {
    /// Returns the search of these vertices for the query `rows`.
    pub fn queries<'a>(&'a self, rows: Rows<'a>) -> Result<impl Searchable + 'a> {
        self.check(&rows)?;
        Ok(Queries { space: self, rows, transformed: OnceLock::new() })
    }

    fn cached_index<'a>(
        &'a self,
        among: Option<&[u32]>,
        subset_index: &'a OnceLock<Box<dyn Index>>,
        exec: &Exec,
    ) -> Result<&'a dyn Index> {
        let transformed = self.cached_transformed(exec)?;
        let build = |vertices: &[u32]| match &self.prepared.measure {
            Measure::Norm(norm, _) => {
                build_index(&RowMetric::Norm(*norm), transformed, vertices, exec)
            }
            Measure::Formula(formula) => {
                build_index(&RowMetric::Formula(formula.clone()), transformed, vertices, exec)
            }
            Measure::Kernel(kernel) => Ok(Box::new(kernel.clone()) as _),
        };
        let index = match among {
            Some(vertices) => cached(subset_index, || build(vertices)),
            None => cached(&self.full_index, || build(&arange(transformed.len()))),
        };
        Ok(index?.as_ref())
    }

    fn search_index(
        &self,
        index: &dyn Index,
        queries: QueryRows<'_>,
        search: Search<'_>,
        exec: &Exec,
    ) -> Result<Adjacency> {
        let thresholds = self.reduce_thresholds(queries, search);
        let skip = thresholds.as_deref().map_or(search.filter, Filter::MaxDistance);
        let mut search = Search { filter: skip, ..search };
        let distance_map = self.prepared.measure.distance_map();
        if let QueryKind::Within(radius) = &mut search.kind {
            *radius = distance_map.reduced_radius(*radius);
        }
        let transformed = self.cached_transformed(exec)?;
        let find_candidates =
            |search: Search<'_>| index.search(transformed, queries.transformed, search, exec);
        let mut lists = match self.reranker(queries) {
            Some(reranker) => reranker.search(search, &find_candidates, exec)?,
            None => find_candidates(search)?,
        };
        self.apply_distance_map(&mut lists, exec)?;
        self.check_defined(queries, search.queries, &lists)?;
        Ok(lists)
    }

    /// Converts the thresholds of `Filter::MaxDistance` to reduced distances, if those differ.
    fn reduce_thresholds(&self, queries: QueryRows<'_>, search: Search<'_>) -> Option<Vec<f64>> {
        let Filter::MaxDistance(thresholds) = search.filter else { return None };
        if self.ranks_by_distance() {
            return None;
        }
        let distance_map = self.prepared.measure.distance_map();
        let mut norms: Vec<_> =
            thresholds.iter().map(|&threshold| distance_map.reduced_radius(threshold)).collect();
        if let Some(reranker) = self.reranker(queries) {
            let max_threshold =
                norms.iter().copied().filter(|norm| norm.is_finite()).fold(0.0, f64::max);
            let error = reranker.find_max_error(search, max_threshold);
            norms.iter_mut().for_each(|norm| *norm += error);
        }
        Some(norms)
    }

    /// Converts reduced distances to distances.
    fn apply_distance_map(&self, lists: &mut Adjacency, exec: &Exec) -> Result<()> {
        let distance_map = self.prepared.measure.distance_map();
        if distance_map == DistanceMap::Identity {
            return Ok(());
        }
        lists.update_lists(exec, |_, neighbors| {
            neighbors
                .iter_mut()
                .for_each(|neighbor| neighbor.distance = distance_map.distance(neighbor.distance));
            Ok(())
        })
    }

    fn reranker<'a>(&'a self, queries: QueryRows<'a>) -> Option<Reranker<'a>> {
        let map = self.prepared.lossy_transform()?;
        Some(Reranker {
            transform: map,
            rows: &self.rows,
            queries: queries.rows,
            transformed_queries: queries.transformed,
        })
    }

    /// Fails on an undefined distance, which an index reports as a neighbor at distance 0.
    fn check_defined(
        &self,
        query_rows: QueryRows<'_>,
        queries: &[u32],
        lists: &Adjacency,
    ) -> Result<()> {
        if self.metric != Metric::NanEuclidean {
            return Ok(());
        }
        let (mut lhs_buffer, mut rhs_buffer) = (Vec::new(), Vec::new());
        for (&query, neighbors) in queries.iter().zip(lists.iter()) {
            for neighbor in neighbors.iter().take_while(|neighbor| neighbor.distance == 0.0) {
                let a = query_rows.rows.read(query as usize, &mut lhs_buffer);
                let b = self.rows.read(neighbor.index as usize, &mut rhs_buffer);
                if self.prepared.measure.reduced_distance(a, b).is_nan() {
                    return Err(self.undefined_distance_error(
                        query_rows.row_numbers,
                        query,
                        neighbor.index,
                    ));
                }
            }
        }
        Ok(())
    }

    fn undefined_distance_error(
        &self,
        query_row_numbers: &[u32],
        query: u32,
        vertex: u32,
    ) -> Error {
        let query = query_row_numbers.get(query as usize).unwrap_or(&query);
        let pair = match self.row_numbers.get(vertex as usize) {
            Some(row) => format!("rows {query} and {row}"),
            None => format!("row {query} and a training row"),
        };
        Error::InvalidInput(format!(
            "the distance between {pair} is NaN, because no column has a value in both"
        ))
    }

    fn vertex_queries(&self, exec: &Exec) -> Result<QueryRows<'_>> {
        Ok(QueryRows {
            rows: &self.rows,
            transformed: self.cached_transformed(exec)?,
            row_numbers: &self.row_numbers,
        })
    }
}

/// The rows that query indices refer to.
#[derive(Clone, Copy)]
struct QueryRows<'a> {
    rows: &'a Rows<'a>,
    transformed: &'a Rows<'a>,
    /// The input row of each query, for error messages. Empty for the identity.
    row_numbers: &'a [u32],
}

impl Searchable for MetricSpace {
    fn search(&self, search: Search<'_>, exec: &Exec) -> Result<Adjacency> {
        let subset_index = OnceLock::new();
        self.search_index(
            self.cached_index(search.candidates, &subset_index, exec)?,
            self.vertex_queries(exec)?,
            search,
            exec,
        )
    }

    fn supports_approximate(&self, exec: &Exec) -> Result<bool> {
        let index = self.cached_index(None, &self.subset_index, exec)?;
        Ok(index.supports_approximate(self.cached_transformed(exec)?))
    }

    fn approximate(&self, count: usize, exec: &Exec) -> Result<Option<Approximate>> {
        let index = self.cached_index(None, &self.subset_index, exec)?;
        let mut found = index.approximate(self.cached_transformed(exec)?, count, exec)?;
        if let Some(found) = &mut found {
            self.apply_distance_map(&mut found.lists, exec)?;
        }
        Ok(found)
    }

    fn ranks_by_distance(&self) -> bool {
        self.prepared.measure.distance_map() == DistanceMap::Identity
            && self.prepared.lossy_transform().is_none()
    }

    fn as_distributable(&self, exec: &Exec) -> Result<Option<&MetricSpace>> {
        Ok(self
            .cached_index(None, &self.subset_index, exec)?
            .is_worth_distributing()
            .then_some(self))
    }
}

struct Queries<'a> {
    space: &'a MetricSpace,
    rows: Rows<'a>,
    transformed: OnceLock<Option<Rows<'static>>>,
}

impl Searchable for Queries<'_> {
    fn search(&self, search: Search<'_>, exec: &Exec) -> Result<Adjacency> {
        let Self { space, rows, .. } = self;
        let transformed =
            cached(&self.transformed, || space.transform(rows, exec))?.as_ref().unwrap_or(rows);
        let index = space.cached_index(search.candidates, &space.subset_index, exec)?;
        space.search_index(index, QueryRows { rows, transformed, row_numbers: &[] }, search, exec)
    }
}
