//! Dijkstra's algorithm.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::lanes::{Labels, Lane};
use crate::adjacency::{Adjacency, NONE, Neighbor};
use crate::error::Result;
use crate::parallel::Exec;

/// Edge relaxations between cancellation checks.
const RELAXATIONS_PER_CHECK: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Dijkstra {
    distances: Vec<f64>,
    /// Keys are `distance.to_bits() << 32 | vertex`.
    heap: BinaryHeap<Reverse<u128>>,
}

impl Dijkstra {
    /// An `F64` sweep that runs one search per source.
    pub fn sweep(
        &mut self,
        adjacency: &Adjacency,
        seeds: &[&[Neighbor]],
        out: &mut [Labels],
        exec: &Exec,
    ) -> Result<()> {
        for lane in 0..f64::COUNT {
            if let Some(seeds) = seeds.get(lane) {
                self.search(NONE, adjacency, seeds, |_, _| (), exec)?;
            }
            for (labels, &distance) in out.iter_mut().zip(&self.distances) {
                labels.lanes_mut()[lane] = distance;
            }
        }
        Ok(())
    }

    /// Computes the distances from `seeds`, and stops once `goal` is settled. Calls
    /// `on_decrease(vertex, parent)` whenever a distance decreases, with [`NONE`] as a seed's
    /// parent.
    fn search(
        &mut self,
        goal: u32,
        adjacency: &Adjacency,
        seeds: &[Neighbor],
        mut on_decrease: impl FnMut(u32, u32),
        exec: &Exec,
    ) -> Result<()> {
        self.distances.clear();
        self.distances.resize(adjacency.len(), f64::INFINITY);
        self.heap.clear();
        self.relax(seeds, NONE, 0.0, &mut on_decrease);
        let mut relaxation_count = 0;
        while let Some(Reverse(key)) = self.heap.pop() {
            let (distance, vertex) = (f64::from_bits((key >> 32) as u64), key as u32);
            if vertex == goal {
                break;
            }
            if distance == self.distances[vertex as usize] {
                let edges = &adjacency[vertex as usize];
                self.relax(edges, vertex, distance, &mut on_decrease);
                relaxation_count += 1 + edges.len();
            }
            if relaxation_count > RELAXATIONS_PER_CHECK {
                relaxation_count = 0;
                exec.check_cancelled()?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn relax(
        &mut self,
        edges: &[Neighbor],
        parent: u32,
        base: f64,
        on_decrease: &mut impl FnMut(u32, u32),
    ) {
        for &Neighbor { index: to, distance: length } in edges {
            let distance = base + length;
            if distance < self.distances[to as usize] {
                self.distances[to as usize] = distance;
                self.heap.push(Reverse(u128::from(distance.to_bits()) << 32 | u128::from(to)));
                on_decrease(to, parent);
            }
        }
    }
}

/// The vertices of a shortest path from `start` to `end`, inclusive, or `None` if there is no path.
pub(crate) fn shortest_path(
    adjacency: &Adjacency,
    start: u32,
    end: u32,
    exec: &Exec,
) -> Result<Option<Vec<u32>>> {
    let (mut search, mut next) = (Dijkstra::default(), vec![NONE; adjacency.len()]);
    search.search(
        start,
        adjacency,
        &[Neighbor { index: end, distance: 0.0 }],
        |vertex, parent| next[vertex as usize] = parent,
        exec,
    )?;
    let path = std::iter::successors(Some(start), |&vertex| {
        Some(next[vertex as usize]).filter(|&next| next != NONE)
    });
    Ok(search.distances[start as usize].is_finite().then(|| path.collect()))
}
