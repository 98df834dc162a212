//! An index for rows in tight clusters that lie far apart.
//!
//! The other indexes quantize rows with one center and one scale, which cannot resolve the rows of
//! a distant cluster. So each cluster gets an index of its own, as do the remaining rows. A query
//! searches its own part first, and another part only if the triangle inequality allows a neighbor
//! there.

use super::{Filter, Index, Search, find_shared_label, tuning, with_dense_queries};
use crate::adjacency::{Adjacency, Neighbor};
use crate::error::Result;
use crate::metric::Norm;
use crate::pairwise::sample::stratified_sample;
use crate::parallel::Exec;
use crate::rows::Rows;

/// The vertices per sampled row. The sample costs under 1% of a brute-force search.
const VERTICES_PER_SAMPLE_ROW: usize = 64;
/// A cluster that a sample of this size misses is small enough to compare pair by pair.
const MAX_SAMPLE_SIZE: usize = 128;
/// The minimum numbers of sampled rows inside and outside a cluster.
const MIN_INSIDE_COUNT: usize = 3;
const MIN_OUTSIDE_COUNT: usize = 2;
const ROWS_PER_TASK: usize = 1024;

/// A ball that contains a cluster.
pub(super) struct Cluster {
    /// A vertex, and its values.
    center: u32,
    center_row: Vec<f64>,
    radius: f64,
}

pub(super) struct ClusteredIndex {
    norm: Norm,
    clusters: Vec<Cluster>,
    /// One per cluster, and then one for the remaining vertices.
    parts: Vec<Part>,
}

struct Part {
    vertices: Vec<u32>,
    /// `None` if there are no vertices.
    index: Option<Box<dyn Index>>,
    /// The minimum distance from the cluster's center to a vertex of another part.
    clearance: f64,
}

/// Finds the clusters in a sample of dense rows.
pub(super) fn find_clusters(norm: Norm, rows: &Rows<'_>, vertices: &[u32]) -> Vec<Cluster> {
    let sample_size = (vertices.len() / VERTICES_PER_SAMPLE_ROW).min(MAX_SAMPLE_SIZE);
    let sample = stratified_sample(vertices, sample_size, 5);
    let sample_rows = rows.copy_as_dense(&sample);
    let mut clusters: Vec<Cluster> = Vec::new();
    // A large cluster is likely to contain one of the centers that are tried.
    for (&center, row) in sample.iter().zip(sample_rows.iter()).step_by(MIN_INSIDE_COUNT) {
        if clusters
            .iter()
            .any(|cluster| norm.distance(cluster.center_row[..].into(), row) <= cluster.radius)
        {
            continue;
        }
        let mut distances: Vec<_> =
            sample_rows.iter().map(|other| norm.distance(row, other)).collect();
        distances.sort_unstable_by(f64::total_cmp);
        let is_separated =
            |&size: &usize| distances[size] > tuning::MIN_CLUSTER_SEPARATION * distances[size - 1];
        let sizes = MIN_INSIDE_COUNT..=sample.len().saturating_sub(MIN_OUTSIDE_COUNT);
        if let Some(size) = sizes.rev().find(is_separated) {
            let radius = tuning::MIN_CLUSTER_SEPARATION.sqrt() * distances[size - 1];
            clusters.push(Cluster { center, center_row: row.values.to_vec(), radius });
        }
    }
    clusters
}

impl ClusteredIndex {
    /// `build_part` indexes the vertices of one part, which are fewer than all.
    pub fn new(
        norm: Norm,
        clusters: Vec<Cluster>,
        rows: &Rows<'_>,
        vertices: &[u32],
        build_part: impl Fn(&[u32]) -> Result<Box<dyn Index>>,
        exec: &Exec,
    ) -> Result<Self> {
        let new_part = |_| Part { vertices: Vec::new(), index: None, clearance: f64::MAX };
        let mut index =
            Self { norm, parts: (0..=clusters.len()).map(new_part).collect(), clusters };
        let center_distances = index.compute_center_distances(rows, vertices, exec)?;
        for (&vertex, distances) in
            vertices.iter().zip(center_distances.chunks(index.clusters.len()))
        {
            let own_part = index.assign_part(distances);
            index.parts[own_part].vertices.push(vertex);
            for (number, &distance) in
                distances.iter().enumerate().filter(|entry| entry.0 != own_part)
            {
                index.parts[number].clearance = index.parts[number].clearance.min(distance);
            }
        }
        for part in index.parts.iter_mut().filter(|part| !part.vertices.is_empty()) {
            part.index = Some(build_part(&part.vertices)?);
        }
        Ok(index)
    }

    /// Row by row, the distances from the rows `indices` to each center.
    fn compute_center_distances(
        &self,
        rows: &Rows<'_>,
        indices: &[u32],
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        super::check_search_memory(
            16.0 * (indices.len() * self.clusters.len()) as f64,
            indices.len(),
        )?;
        let compute_batch = |buffer: &mut Vec<f64>, batch: &[u32]| {
            let mut distances = Vec::with_capacity(batch.len() * self.clusters.len());
            for &index in batch {
                let row = rows.read(index as usize, buffer);
                distances.extend(
                    self.clusters
                        .iter()
                        .map(|cluster| self.norm.distance(cluster.center_row[..].into(), row)),
                );
            }
            Ok(distances)
        };
        Ok(exec.map(indices.chunks(ROWS_PER_TASK), Vec::new, compute_batch)?.concat())
    }

    /// The first cluster that contains a row, or else the last part.
    fn assign_part(&self, center_distances: &[f64]) -> usize {
        let mut clusters = self.clusters.iter().zip(center_distances);
        clusters
            .position(|(cluster, &distance)| distance <= cluster.radius)
            .unwrap_or(self.clusters.len())
    }

    /// Whether `part`, which is not the query's own, may hold a vertex within `threshold` of it.
    fn may_hold_neighbor(&self, part: usize, center_distances: &[f64], threshold: f64) -> bool {
        let margin = 1.0 + 8.0 * (self.clusters[0].center_row.len() + 64) as f64 * f64::EPSILON;
        let own_part = self.assign_part(center_distances);
        let may_leave = center_distances.get(own_part).is_none_or(|distance| {
            (distance + threshold) * margin >= self.parts[own_part].clearance
        });
        let may_enter = self
            .clusters
            .get(part)
            .is_none_or(|cluster| (cluster.radius + threshold) * margin >= center_distances[part]);
        part != own_part && may_leave && may_enter
    }

    fn search_dense(
        &self,
        rows: &Rows<'_>,
        query_rows: &Rows<'_>,
        search: Search<'_>,
        exec: &Exec,
    ) -> Result<Adjacency> {
        let all_distances = self.compute_center_distances(query_rows, search.queries, exec)?;
        let center_distances: Vec<_> = all_distances.chunks(self.clusters.len()).collect();
        let mut lists = vec![Vec::new(); search.queries.len()];
        // Searches `part` for the queries at the positions for which `is_selected` holds.
        let search_part = |part: &Part,
                           is_selected: &dyn Fn(usize) -> bool,
                           filter: Filter<'_>,
                           lists: &mut [Vec<Neighbor>]| {
            let mut positions: Vec<_> =
                (0..lists.len()).filter(|&position| is_selected(position)).collect();
            if let Filter::SameComponent(labels) = search.filter {
                let part_label = find_shared_label(labels, part.vertices.iter().copied());
                positions
                    .retain(|&position| labels[search.queries[position] as usize] != part_label);
            }
            let Some(index) = part.index.as_ref().filter(|_| !positions.is_empty()) else {
                return Ok(());
            };
            let queries: Vec<_> =
                positions.iter().map(|&position| search.queries[position]).collect();
            let part_search =
                Search { queries: &queries, candidates: Some(&part.vertices), filter, ..search };
            for (&position, neighbors) in
                positions.iter().zip(index.search(rows, query_rows, part_search, exec)?.iter())
            {
                merge_neighbors(&mut lists[position], neighbors, search);
            }
            Result::<()>::Ok(())
        };

        for (number, part) in self.parts.iter().enumerate() {
            search_part(
                part,
                &|position| self.assign_part(center_distances[position]) == number,
                search.filter,
                &mut lists,
            )?;
        }
        let is_bridge = matches!(search.filter, Filter::SameComponent(_));
        // The centers are vertices, so they bound each component's minimum outgoing edge.
        for (position, &query) in search.queries.iter().enumerate().filter(|_| is_bridge) {
            for (cluster, &distance) in self.clusters.iter().zip(center_distances[position]) {
                if !search.filter.excludes(query, cluster.center) {
                    merge_neighbors(
                        &mut lists[position],
                        &[Neighbor { index: cluster.center, distance }],
                        search,
                    );
                }
            }
        }
        for (number, part) in self.parts.iter().enumerate() {
            let thresholds = compute_thresholds(&lists, search, query_rows.len());
            let filter = if is_bridge { search.filter } else { Filter::MaxDistance(&thresholds) };
            let is_selected = |position: usize| {
                self.may_hold_neighbor(
                    number,
                    center_distances[position],
                    thresholds[search.queries[position] as usize],
                )
            };
            search_part(part, &is_selected, filter, &mut lists)?;
        }
        Ok(lists.into_iter().collect())
    }
}

fn merge_neighbors(list: &mut Vec<Neighbor>, neighbors: &[Neighbor], search: Search<'_>) {
    list.extend(neighbors);
    list.sort_by_key(|neighbor| neighbor.key());
    list.dedup();
    list.truncate(search.kind.count());
}

/// For each of `row_count` query rows, the maximum distance of a neighbor that is still required.
fn compute_thresholds(lists: &[Vec<Neighbor>], search: Search<'_>, row_count: usize) -> Vec<f64> {
    // The queries of a component share a threshold, since only its minimum edge is required.
    let get_group = |row: usize| {
        if let Filter::SameComponent(labels) = search.filter { labels[row] as usize } else { row }
    };
    let mut thresholds = vec![f64::INFINITY; row_count];
    for (position, (list, &query)) in lists.iter().zip(search.queries).enumerate() {
        let kth_distance =
            list.get(search.kind.count() - 1).map_or(f64::INFINITY, |kth| kth.distance);
        let threshold = &mut thresholds[get_group(query as usize)];
        *threshold = threshold.min(kth_distance).min(search.max_distance(position));
    }
    (0..row_count)
        .map(|row| thresholds.get(get_group(row)).copied().unwrap_or(f64::INFINITY))
        .collect()
}

impl Index for ClusteredIndex {
    fn search(
        &self,
        rows: &Rows<'_>,
        queries: &Rows<'_>,
        search: Search<'_>,
        exec: &Exec,
    ) -> Result<Adjacency> {
        with_dense_queries(queries, search, |queries, search| {
            self.search_dense(rows, queries, search, exec)
        })
    }
}
