//! Neighbor search with a user-defined distance, which is called with row indices.

use std::sync::Mutex;

use super::{CallbackSearch, Filter, PairwiseDistances, QueryKind, Search, Searchable, Tiling};
use crate::adjacency::{Adjacency, NONE, Neighbor, arange, inverse_permutation};
use crate::duplicates::{DuplicateSets, DuplicateTest, UniqueRows};
use crate::error::Result;
use crate::memory;
use crate::parallel::{Exec, lock};

/// The number of nearest pivots, and of evenly spaced pivots, in one duplicate test.
const PIVOT_COUNT: usize = 16;

pub(crate) struct CallableSpace<'a> {
    pairs: &'a dyn PairwiseDistances,
    tiling: Tiling,
    /// The first row of each vertex.
    first_rows: Vec<u32>,
    /// Whether the queries are vertices too, and not new samples.
    queries_are_vertices: bool,
    /// The neighbor count and lists from duplicate detection, cached for the first search.
    cached_lists: Mutex<Option<(usize, Adjacency)>>,
}

impl<'a> CallableSpace<'a> {
    /// For new samples.
    pub fn queries(
        pairs: &'a dyn PairwiseDistances,
        tiling: Tiling,
        unique_rows: &UniqueRows,
    ) -> Self {
        let first_rows = unique_rows.first.clone();
        Self {
            pairs,
            tiling,
            first_rows,
            queries_are_vertices: false,
            cached_lists: Mutex::new(None),
        }
    }

    /// For the training samples.
    pub fn vertices(
        pairs: &'a dyn PairwiseDistances,
        tiling: Tiling,
        unique_rows: &UniqueRows,
    ) -> Self {
        Self { queries_are_vertices: true, ..Self::queries(pairs, tiling, unique_rows) }
    }

    /// Finds `neighbor_count` neighbors of each vertex, and merges the duplicates among them. The
    /// lists are cached for the fit, so that no distance is computed twice.
    pub fn merge_duplicates(
        self,
        unique_rows: &mut UniqueRows,
        neighbor_count: usize,
        exec: &Exec,
    ) -> Result<Self> {
        let vertex_count = self.first_rows.len();
        let bytes = 4.0
            * size_of::<Neighbor>() as f64
            * vertex_count as f64
            * neighbor_count.min(vertex_count) as f64;
        let what = || format!("{neighbor_count} neighbors for each of {vertex_count} rows");
        memory::check_memory(bytes, what, "lower the number of neighbors")?;
        let lists = self.search_nearest(&arange(vertex_count), neighbor_count, exec)?;
        let retained;
        (*unique_rows, retained) = unique_rows.merge(&self.find_representatives(&lists, exec)?);
        let merged = Self::vertices(self.pairs, self.tiling, unique_rows);
        let lists = match retained.len() == vertex_count {
            true => lists,
            false => merged.repair_lists(
                lists.select(&retained).reindexed(&inverse_permutation(&retained, vertex_count)),
                neighbor_count,
                exec,
            )?,
        };
        Ok(Self { cached_lists: Mutex::new(Some((neighbor_count, lists))), ..merged })
    }

    /// Whether a vertex whose first row is at least `old_row_count` is near enough to another
    /// vertex to be its duplicate.
    pub fn may_have_duplicates(&self, old_row_count: usize, exec: &Exec) -> Result<bool> {
        let mut added = arange(self.first_rows.len());
        added.retain(|&vertex| self.first_rows[vertex as usize] as usize >= old_row_count);
        let nearest = self.search_nearest(&added, 1, exec)?;
        let diameter = self.estimate_diameter(0.0)?;
        let radius = DuplicateTest::new(0.0, diameter).search_radius(diameter);
        Ok(nearest.entries().iter().any(|neighbor| neighbor.distance <= radius))
    }

    fn search_nearest(
        &self,
        queries: &[u32],
        neighbor_count: usize,
        exec: &Exec,
    ) -> Result<Adjacency> {
        let search = Search {
            queries,
            candidates: None,
            kind: QueryKind::Nearest(neighbor_count),
            filter: Filter::Itself,
        };
        exec.stage("neighbors", queries.len(), || self.search(search, exec))
    }

    /// Returns the representative of each vertex: the lowest index among its duplicates.
    fn find_representatives(&self, lists: &Adjacency, exec: &Exec) -> Result<Vec<u32>> {
        let max_distance =
            lists.entries().iter().map(|neighbor| neighbor.distance).fold(0.0, f64::max);
        // If every neighbor is a duplicate, the lists do not show the scale of the distances.
        let has_scale = max_distance > DuplicateTest::new(0.0, 1.0).search_radius(0.0);
        let test = DuplicateTest::new(
            0.0,
            if has_scale { max_distance } else { self.estimate_diameter(max_distance)? },
        );
        let mut sets = DuplicateSets::new(lists.len());
        for (a, neighbors) in lists.iter().enumerate() {
            let radius =
                test.search_radius(neighbors.last().map_or(0.0, |neighbor| neighbor.distance));
            let near = neighbors.iter().take_while(|neighbor| neighbor.distance <= radius);
            sets.union_matches(
                a,
                near.map(|neighbor| (neighbor.index as usize, neighbor.distance)),
                |b, distance| {
                    exec.check_cancelled()?;
                    Ok(test.are_duplicates(
                        distance,
                        self.compute_pivot_distances(a, b, neighbors)?.into_iter(),
                    ))
                },
            )?;
        }
        Ok(sets.into_representatives())
    }

    /// The largest distance from vertex 0 to a pivot, or `lower_bound` if that is larger.
    fn estimate_diameter(&self, lower_bound: f64) -> Result<f64> {
        Ok(self
            .compute_pivot_distances(0, 0, &[])?
            .into_iter()
            .map(|pair| pair.0)
            .fold(lower_bound, f64::max))
    }

    /// The distances from `a` and from `b` to each pivot: the `neighbors` of `a`, and a sample of
    /// all vertices.
    fn compute_pivot_distances(
        &self,
        a: usize,
        b: usize,
        neighbors: &[Neighbor],
    ) -> Result<Vec<(f64, f64)>> {
        let vertex_count = self.first_rows.len();
        let near = neighbors.iter().take(PIVOT_COUNT).map(|neighbor| neighbor.index as usize);
        let pivots = near.chain((0..vertex_count).step_by(vertex_count.div_ceil(PIVOT_COUNT)));
        let rows: Vec<_> =
            pivots.filter(|&c| c != a && c != b).map(|c| self.first_rows[c]).collect();
        let mut distances = Vec::new();
        if !rows.is_empty() {
            self.pairs.fill(&[self.first_rows[a], self.first_rows[b]], &rows, &mut distances)?;
        }
        let (from_a, from_b) = distances.split_at(distances.len() / 2);
        Ok(from_a.iter().copied().zip(from_b.iter().copied()).collect())
    }

    /// Recomputes the lists that refer to a merged vertex.
    fn repair_lists(
        &self,
        lists: Adjacency,
        neighbor_count: usize,
        exec: &Exec,
    ) -> Result<Adjacency> {
        let all = arange(lists.len());
        let is_stale =
            |&vertex: &u32| lists[vertex as usize].iter().any(|neighbor| neighbor.index == NONE);
        let stale: Vec<_> = all.iter().copied().filter(is_stale).collect();
        // A search of all vertices is symmetric, and computes each distance once.
        if 2 * stale.len() > all.len() {
            return self.search_nearest(&all, neighbor_count, exec);
        }
        let recomputed = self.search_nearest(&stale, neighbor_count, exec)?;
        let list = |(vertex, position): (usize, u32)| match position {
            NONE => lists[vertex].iter().copied(),
            position => recomputed[position as usize].iter().copied(),
        };
        Ok(inverse_permutation(&stale, all.len()).into_iter().enumerate().map(list).collect())
    }

    fn map_to_rows(&self, vertices: &[u32]) -> Vec<u32> {
        vertices.iter().map(|&vertex| self.first_rows[vertex as usize]).collect()
    }
}

impl Searchable for CallableSpace<'_> {
    fn search(&self, search: Search<'_>, exec: &Exec) -> Result<Adjacency> {
        if search.is_symmetric(self.first_rows.len())
            && let Some((neighbor_count, lists)) = lock(&self.cached_lists).take()
            && search.kind == QueryKind::Nearest(neighbor_count)
        {
            return exec.advance(lists.len()).map(|()| lists);
        }
        let pairs = |queries: &[u32], vertices: &[u32], out: &mut Vec<f64>| {
            let queries = if self.queries_are_vertices {
                self.map_to_rows(queries)
            } else {
                queries.to_vec()
            };
            self.pairs.fill(&queries, &self.map_to_rows(vertices), out)
        };
        CallbackSearch { distances: &pairs, tiling: self.tiling, row_numbers: &self.first_rows }
            .search(search, exec)
    }
}
