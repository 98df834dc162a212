//! An incremental graph Voronoi partition: each vertex's nearest center by geodesic distance.
//!
//! Distances are integers, and ties go to the earlier center. The partition is therefore unique,
//! and concurrent searches give the same result in any order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::adjacency::Adjacency;
use crate::error::{Result, ensure};
use crate::parallel::Exec;

/// A label is `distance << CENTER_BITS | center index`.
const CENTER_BITS: u32 = 24;

/// The upper bound on a quantized distance, which leaves one bit for rounding up.
const MAX_DISTANCE: f64 = (1u64 << (63 - CENTER_BITS)) as f64;

/// The adjacency entry count below which a search takes less time than starting a thread.
const MIN_PARALLEL_ENTRIES: usize = 1 << 16;

/// Vertices settled between cancellation checks.
const VERTICES_PER_CHECK: usize = 1 << 14;

pub(crate) struct VoronoiPartition<'a> {
    adjacency: &'a Adjacency,
    /// Quantization steps per unit of length.
    scale: f64,
    labels: Vec<AtomicU64>,
    centers: Vec<u32>,
}

impl<'a> VoronoiPartition<'a> {
    /// An empty partition of a connected graph whose diameter is at most `longest`.
    pub fn new(adjacency: &'a Adjacency, longest: f64) -> Self {
        let labels = (0..adjacency.len()).map(|_| AtomicU64::new(u64::MAX)).collect();
        let scale = (MAX_DISTANCE / longest).min(f64::MAX);
        Self { adjacency, scale, labels, centers: Vec::new() }
    }

    pub fn centers(&self) -> &[u32] {
        &self.centers
    }

    /// The index in [`Self::centers`] of the center nearest to `vertex`.
    pub fn center_index(&self, vertex: usize) -> usize {
        (self.labels[vertex].load(Relaxed) % (1 << CENTER_BITS)) as usize
    }

    /// The quantized distance from `vertex` to its center. It is zero only for a center.
    pub fn distance(&self, vertex: usize) -> f64 {
        (self.labels[vertex].load(Relaxed) >> CENTER_BITS) as f64
    }

    /// Adds `centers`, which must be distinct and not yet centers.
    pub fn add(&mut self, centers: &[u32], exec: &Exec) -> Result<()> {
        let max_count = 1 << CENTER_BITS;
        let count = self.centers.len() + centers.len();
        ensure!(count <= max_count, InvalidParameter, "there can be at most {max_count} landmarks");
        for &center in centers {
            self.labels[center as usize].store(self.centers.len() as u64, Relaxed);
            self.centers.push(center);
        }
        let threads =
            if self.adjacency.entries().len() < MIN_PARALLEL_ENTRIES { 1 } else { exec.threads() };
        let chunks = centers.chunks(centers.len().div_ceil(threads).max(1));
        exec.for_each(chunks, || (), |_, centers| self.grow_cells(centers, exec))
    }

    /// Multi-source Dijkstra from `centers`, pruned wherever another center is nearer.
    fn grow_cells(&self, centers: &[u32], exec: &Exec) -> Result<()> {
        let entry = |label: u64, vertex: u32| Reverse(u128::from(label) << 32 | u128::from(vertex));
        let start = |&center: &u32| entry(self.labels[center as usize].load(Relaxed), center);
        let mut heap: BinaryHeap<_> = centers.iter().map(start).collect();
        let mut settled = 0;
        while let Some(Reverse(key)) = heap.pop() {
            let (label, vertex) = ((key >> 32) as u64, key as u32 as usize);
            if self.labels[vertex].load(Relaxed) != label {
                continue;
            }
            for edge in &self.adjacency[vertex] {
                // Every edge is at least one step long, so that a center stays in its own cell.
                let steps = (edge.distance * self.scale).min(MAX_DISTANCE) as i64 as u64 + 1;
                let candidate = label.saturating_add(steps << CENTER_BITS);
                let neighbor_label = &self.labels[edge.index as usize];
                if candidate < neighbor_label.load(Relaxed)
                    && candidate < neighbor_label.fetch_min(candidate, Relaxed)
                {
                    heap.push(entry(candidate, edge.index));
                }
            }
            settled += 1;
            if settled % VERTICES_PER_CHECK == 0 {
                exec.check_cancelled()?;
            }
        }
        Ok(())
    }
}
