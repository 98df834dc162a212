//! The range of neighbor counts that graph selection evaluates, and their neighbor lists.
//!
//! The range normally ends at [`BASE_COUNT`]. It is extended where that graph is too sparse to
//! serve as the reference: where it is disconnected or path-like.

use super::connectivity::{BASE_COUNT, Connectivity, is_path_like};
use crate::adjacency::{Adjacency, arange};
use crate::error::Result;
use crate::isomap::graph::GraphProblem;
use crate::isomap::settings::{Disconnected, Isomap, MAX_AUTO_NEIGHBORS};
use crate::neighbors::QueryKind;
use crate::pairwise::sample::stratified_sample;
use crate::parallel::Exec;

/// The neighbor counts of the candidates, in a ratio of about sqrt(2).
const NEIGHBOR_COUNTS: [usize; 9] = [5, 7, 10, 14, BASE_COUNT, 28, 40, 56, MAX_AUTO_NEIGHBORS];

/// The largest neighbor count that is used to connect a graph. Any cluster is connected by more
/// neighbors than it has vertices, so larger components are treated as real clusters, and bridged.
const MAX_CONNECTING_COUNT: usize = 56;

/// A graph counts as connected if this fraction of its vertex pairs is: about 2% of the vertices
/// may be outside the largest component.
const MIN_PAIR_FRACTION: f64 = 0.96;

/// The number of vertices that are searched first, to see if more neighbors join any components.
const CONNECTION_SAMPLE_SIZE: usize = 1024;

pub(super) struct NeighborRange {
    /// Each vertex's neighbors, nearest first, for at least `max_count`.
    pub lists: Adjacency,
    /// The neighbor count of the reference graph, which is the densest candidate.
    pub max_count: usize,
    pub is_path_like: bool,
    /// The components that a candidate must not split.
    pub required: Connectivity,
    /// The lowest acceptable ratio of a candidate's connected pairs to those of `required`.
    min_pair_ratio: f64,
    /// The neighbor count with which `lists` were searched.
    searched_count: usize,
}

impl NeighborRange {
    pub fn new(problem: &GraphProblem<'_>, settings: &Isomap, exec: &Exec) -> Result<Self> {
        // A callback is evaluated on all pairs at any neighbor count, so it is searched only once.
        let searched_count = if problem.is_callback { MAX_AUTO_NEIGHBORS } else { BASE_COUNT };
        let lists = problem.search_neighbors(QueryKind::Nearest(searched_count), exec)?;
        let stored_count = problem.space.max_neighbor_count().unwrap_or(usize::MAX);
        let must_connect = settings.disconnected == Disconnected::Fail;
        let mut range = Self {
            max_count: BASE_COUNT.min(stored_count).max(1),
            is_path_like: is_path_like(&lists),
            required: Connectivity::new(&lists, BASE_COUNT, exec)?,
            min_pair_ratio: if must_connect { 1.0 } else { MIN_PAIR_FRACTION },
            searched_count,
            lists,
        };
        if stored_count <= BASE_COUNT {
            return Ok(range);
        }
        if range.is_path_like {
            // A neighborhood must stay local: at most half of its component.
            let limit = stored_count.min(range.required.largest.len() / 2);
            let counts = NEIGHBOR_COUNTS.into_iter().filter(|&count| count <= limit);
            range.max_count = counts.fold(range.max_count, usize::max);
            range.extend_lists(problem, range.max_count, exec)?;
        }
        if range.required.pair_fraction < range.min_pair_ratio {
            range.extend_until_connected(problem, exec)?;
        }
        Ok(range)
    }

    /// The neighbor counts of the candidates, descending.
    pub fn get_counts(&self) -> impl Iterator<Item = usize> {
        let smaller = NEIGHBOR_COUNTS.into_iter().rev().filter(|&count| count < self.max_count);
        std::iter::once(self.max_count).chain(smaller)
    }

    /// Whether the graph of `neighbor_count` neighbors is about as connected as required.
    pub fn is_connected(&self, neighbor_count: usize, exec: &Exec) -> Result<bool> {
        let connectivity = Connectivity::new(&self.lists, neighbor_count, exec)?;
        Ok(connectivity.pair_fraction >= self.min_pair_ratio * self.required.pair_fraction)
    }

    /// Requires the first larger neighbor count that connects the graph, if there is one.
    fn extend_until_connected(&mut self, problem: &GraphProblem<'_>, exec: &Exec) -> Result<()> {
        if self.searched_count < MAX_CONNECTING_COUNT && !self.can_join_components(problem, exec)? {
            return Ok(());
        }
        self.extend_lists(problem, MAX_CONNECTING_COUNT, exec)?;
        let is_larger = |count: &usize| (BASE_COUNT + 1..=MAX_CONNECTING_COUNT).contains(count);
        for count in NEIGHBOR_COUNTS.into_iter().filter(is_larger) {
            let connectivity = Connectivity::new(&self.lists, count, exec)?;
            if connectivity.pair_fraction >= self.min_pair_ratio {
                self.required = connectivity;
                self.max_count = self.max_count.max(count);
                break;
            }
        }
        Ok(())
    }

    /// Whether more neighbors lead out of the smaller components, for a sample of their vertices.
    /// This avoids a second full search of well-separated clusters.
    fn can_join_components(&self, problem: &GraphProblem<'_>, exec: &Exec) -> Result<bool> {
        let mut outside = arange(self.lists.len());
        outside.retain(|vertex| self.required.largest.binary_search(vertex).is_err());
        let sample = stratified_sample(&outside, CONNECTION_SAMPLE_SIZE, 0);
        let search = || problem.search(&sample, QueryKind::Nearest(MAX_CONNECTING_COUNT), exec);
        let lists = exec.stage("neighbors", sample.len(), search)?;
        let mut searched = sample.iter().zip(lists.iter());
        Ok(searched.any(|(&vertex, neighbors)| self.required.has_outgoing_edge(vertex, neighbors)))
    }

    fn extend_lists(
        &mut self,
        problem: &GraphProblem<'_>,
        count: usize,
        exec: &Exec,
    ) -> Result<()> {
        if count > self.searched_count {
            self.lists = problem.search_neighbors(QueryKind::Nearest(count), exec)?;
            self.searched_count = count;
        }
        Ok(())
    }
}
