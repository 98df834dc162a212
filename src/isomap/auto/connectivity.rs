//! Properties of a k-nearest-neighbor graph that its directed neighbor lists determine.

use std::collections::BTreeSet;

use crate::adjacency::{Adjacency, Neighbor};
use crate::error::Result;
use crate::parallel::{Exec, ranges};
use crate::union_find::UnionFind;

/// The largest neighbor count that is evaluated for all data.
pub(super) const BASE_COUNT: usize = 20;

/// An edge that is longer than this multiple of a vertex's `BASE_COUNT`-th neighbor distance exists
/// only because the vertex's cluster has too few vertices, so it does not count as a connection.
/// The months of a year, embedded as text, are joined at a ratio below 3.
const MAX_GAP_RATIO: f64 = 10.0;

/// The number of vertices from which the growth ratio is estimated.
const GROWTH_SAMPLE_SIZE: usize = 32;

/// A graph is path-like if two hops reach at most this multiple of the vertices that one hop does.
/// The ratio is 2.0 on a curve, 2.4 on a molecular trajectory, 3.1 on a surface, and above 4 on
/// images.
const MAX_PATH_GROWTH: f64 = 2.6;

/// The connected components of a k-nearest-neighbor graph. The mutual graph has the same ones.
pub(super) struct Connectivity {
    /// The fraction of vertex pairs that are in the same component.
    pub pair_fraction: f64,
    /// The vertices of the largest component, ascending.
    pub largest: Vec<u32>,
    components: UnionFind,
}

impl Connectivity {
    pub fn new(lists: &Adjacency, neighbor_count: usize, exec: &Exec) -> Result<Self> {
        let vertex_count = lists.len();
        let components = UnionFind::new(vertex_count);
        exec.each(ranges(vertex_count, lists.lists_per_task()), |vertices| {
            for vertex in vertices {
                for neighbor in get_connecting_neighbors(&lists[vertex], neighbor_count) {
                    components.union(vertex as u32, neighbor.index);
                }
            }
        })?;
        let vertices = 0..vertex_count as u32;
        let mut sizes = vec![0usize; vertex_count];
        vertices.clone().for_each(|vertex| sizes[components.find(vertex) as usize] += 1);
        let largest_root = vertices.clone().max_by_key(|&root| sizes[root as usize]);
        let fractions = sizes.iter().map(|&size| size as f64 / vertex_count as f64);
        Ok(Self {
            pair_fraction: fractions.map(|fraction| fraction * fraction).sum(),
            largest: vertices.filter(|&at| Some(components.find(at)) == largest_root).collect(),
            components,
        })
    }

    /// Whether any of the sorted `neighbors` of `vertex` connects it to another component.
    pub fn has_outgoing_edge(&self, vertex: u32, neighbors: &[Neighbor]) -> bool {
        let root = self.components.find(vertex);
        get_connecting_neighbors(neighbors, neighbors.len())
            .any(|neighbor| self.components.find(neighbor.index) != root)
    }
}

/// The first `count` of the sorted `neighbors`, without those beyond [`MAX_GAP_RATIO`].
fn get_connecting_neighbors(
    neighbors: &[Neighbor],
    count: usize,
) -> impl Iterator<Item = &Neighbor> {
    let base_radius = neighbors.get(BASE_COUNT - 1).map_or(f64::INFINITY, |last| last.distance);
    let max_distance = MAX_GAP_RATIO * base_radius;
    neighbors.iter().take(count).take_while(move |neighbor| neighbor.distance <= max_distance)
}

/// Whether neighborhoods in the graph of [`BASE_COUNT`] neighbors grow as slowly as along a path.
pub(super) fn is_path_like(lists: &Adjacency) -> bool {
    let hop = |vertex: u32| lists[vertex as usize].iter().take(BASE_COUNT).map(|next| next.index);
    let (mut one_hop_count, mut two_hop_count) = (0, 0);
    for vertex in (0..lists.len() as u32).step_by(lists.len().div_ceil(GROWTH_SAMPLE_SIZE)) {
        let reached: BTreeSet<_> = hop(vertex).chain(hop(vertex).flat_map(hop)).collect();
        one_hop_count += hop(vertex).len();
        two_hop_count += reached.len();
    }
    two_hop_count as f64 <= MAX_PATH_GROWTH * one_hop_count as f64
}
