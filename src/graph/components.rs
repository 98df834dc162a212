//! Connected components.

use super::Graph;
use crate::error::Result;
use crate::parallel::{Exec, ranges};
use crate::union_find::UnionFind;

/// The connected components of a graph, numbered in the order of their smallest vertices.
pub(crate) struct Components {
    pub labels: Vec<u32>,
    pub count: usize,
}

impl Components {
    pub fn new(graph: &Graph, exec: &Exec) -> Result<Self> {
        let sets = UnionFind::new(graph.len());
        exec.each(ranges(graph.len(), graph.adjacency.lists_per_task()), |vertices| {
            for vertex in vertices.map(|vertex| vertex as u32) {
                for neighbor in graph.adjacency[vertex as usize]
                    .iter()
                    .take_while(|neighbor| neighbor.index < vertex)
                {
                    sets.union(vertex, neighbor.index);
                }
            }
        })?;
        Ok(Self::from_union_find(&sets))
    }

    /// A component for each set.
    pub(super) fn from_union_find(sets: &UnionFind) -> Self {
        let mut labels = Vec::with_capacity(sets.len());
        let mut count = 0;
        for vertex in 0..sets.len() as u32 {
            let parent = sets.parent(vertex);
            let is_root = parent == vertex;
            labels.push(if is_root { count as u32 } else { labels[parent as usize] });
            count += usize::from(is_root);
        }
        Self { labels, count }
    }

    /// A set for each component.
    pub(super) fn to_union_find(&self) -> UnionFind {
        let mut roots = Vec::with_capacity(self.count);
        let root = |(&label, vertex): (&u32, u32)| {
            if label as usize == roots.len() {
                roots.push(vertex);
            }
            roots[label as usize]
        };
        UnionFind::with_roots(self.labels.iter().zip(0..).map(root))
    }

    /// The label of the component with the largest sum of `weight(vertex)`. Ties go to the lowest
    /// label.
    pub fn find_largest(&self, weight: impl Fn(usize) -> f64) -> u32 {
        let mut totals = vec![0.0; self.count];
        self.labels
            .iter()
            .enumerate()
            .for_each(|(vertex, &label)| totals[label as usize] += weight(vertex));
        (0..self.count).rev().max_by(|&a, &b| totals[a].total_cmp(&totals[b])).unwrap_or(0) as u32
    }

    /// The vertices whose label satisfies `predicate`, ascending.
    pub fn vertices(&self, predicate: impl Fn(u32) -> bool) -> Vec<u32> {
        self.labels.iter().zip(0..).filter(|pair| predicate(*pair.0)).map(|pair| pair.1).collect()
    }
}
