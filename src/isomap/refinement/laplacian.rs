//! A weighted graph Laplacian plus a diagonal shift, and its coarsening by aggregation.

use crate::adjacency::{NONE, group_by_key};
use crate::error::Result;
use crate::parallel::Exec;

/// An edge is strong if its weight is at least this fraction of the largest at either of its ends.
/// Lower values make larger aggregates, with which L-BFGS needs more iterations.
const MIN_STRENGTH: f32 = 0.6;

/// Matrix entries per parallel task: about 100 microseconds, which amortizes starting a thread.
const ENTRIES_PER_TASK: usize = 1 << 17;

/// Two columns of the coordinates, which fill a baseline SIMD register.
pub(super) type ColumnPair = [f64; 2];

/// A neighbor and the weight of the edge to it. A preconditioner needs only a few digits.
pub(super) type WeightedEdge = (u32, f32);

/// The matrix `diag(shifts) + L` in CSR layout, with each edge stored at both ends.
pub(super) struct Laplacian {
    offsets: Vec<usize>,
    edges: Vec<WeightedEdge>,
    shifts: Vec<f64>,
}

impl Laplacian {
    /// Groups `(row, edge)` entries by row. Repeated edges add up.
    pub fn new(
        shifts: Vec<f64>,
        entries: impl Iterator<Item = (u32, WeightedEdge)> + Clone,
    ) -> Self {
        let (offsets, edges) = group_by_key(shifts.len(), entries);
        Self { offsets, edges, shifts }
    }

    pub fn len(&self) -> usize {
        self.shifts.len()
    }

    pub fn entry_count(&self) -> usize {
        self.edges.len()
    }

    fn row(&self, vertex: usize) -> &[WeightedEdge] {
        &self.edges[self.offsets[vertex]..self.offsets[vertex + 1]]
    }

    pub fn diagonal_entry(&self, vertex: usize) -> f64 {
        self.shifts[vertex] + self.row(vertex).iter().map(|edge| f64::from(edge.1)).sum::<f64>()
    }

    /// Overwrites `product` with this matrix times `vector`.
    pub fn multiply(
        &self,
        vector: &[ColumnPair],
        product: &mut [ColumnPair],
        exec: &Exec,
    ) -> Result<()> {
        let chunk_length = self.len().div_ceil(1 + self.edges.len() / ENTRIES_PER_TASK);
        exec.each(product.chunks_mut(chunk_length).enumerate(), |(chunk, products)| {
            for (product, vertex) in products.iter_mut().zip(chunk * chunk_length..) {
                let own = vector[vertex];
                let mut sum = own.map(|value| value * self.shifts[vertex]);
                for &(neighbor, weight) in self.row(vertex) {
                    let other = vector[neighbor as usize];
                    sum[0] += f64::from(weight) * (own[0] - other[0]);
                    sum[1] += f64::from(weight) * (own[1] - other[1]);
                }
                *product = sum;
            }
        })
    }

    /// The greedy aggregation of Vanek, Mandel and Brezina (1996): the aggregate of each vertex,
    /// and their number. Only a vertex with no edges is alone in its aggregate.
    pub fn aggregate(&self) -> (Vec<u32>, usize) {
        let strongest: Vec<_> = (0..self.len())
            .map(|vertex| self.row(vertex).iter().max_by_key(|edge| edge.1.to_bits()).copied())
            .collect();
        let max_weight = |vertex: usize| strongest[vertex].map_or(0.0, |edge| edge.1);
        let mut aggregates = vec![NONE; self.len()];
        let mut count = 0;
        // A vertex whose strong neighbors are all unassigned forms an aggregate with them.
        for root in 0..self.len() {
            let strong = self.row(root).iter().filter_map(|&(neighbor, weight)| {
                let threshold = MIN_STRENGTH * max_weight(root).max(max_weight(neighbor as usize));
                (weight >= threshold).then_some(neighbor as usize)
            });
            if aggregates[root] == NONE
                && strong.clone().next().is_some()
                && strong.clone().all(|neighbor| aggregates[neighbor] == NONE)
            {
                strong.chain([root]).for_each(|vertex| aggregates[vertex] = count);
                count += 1;
            }
        }
        // The others join their strongest assigned neighbor, as of the first pass.
        let first_pass = aggregates.clone();
        for vertex in 0..self.len() {
            if aggregates[vertex] != NONE {
                continue;
            }
            let is_candidate = |&&(neighbor, weight): &&WeightedEdge| {
                first_pass[neighbor as usize] != NONE && weight >= MIN_STRENGTH * max_weight(vertex)
            };
            let candidates = self.row(vertex).iter().filter(is_candidate);
            let edge =
                candidates.max_by_key(|edge| edge.1.to_bits()).copied().or(strongest[vertex]);
            let partner = edge.map_or(vertex, |edge| edge.0 as usize);
            if aggregates[partner] == NONE {
                aggregates[partner] = count;
                count += 1;
            }
            aggregates[vertex] = aggregates[partner];
        }
        (aggregates, count as usize)
    }

    /// The Galerkin product P' A P, where P interpolates each aggregate by a constant.
    pub fn coarsen(&self, aggregates: &[u32], aggregate_count: usize) -> Self {
        let vertices = aggregates.iter().copied().zip(0u32..);
        let (vertex_offsets, vertices) = group_by_key(aggregate_count, vertices);
        let mut coarse = Self { offsets: vec![0], edges: Vec::new(), shifts: Vec::new() };
        let mut weights = vec![0f32; aggregate_count];
        let mut neighbors = Vec::new();
        for (aggregate, &[start, end]) in vertex_offsets.array_windows().enumerate() {
            let vertices = vertices[start..end].iter().map(|&vertex| vertex as usize);
            for &(neighbor, weight) in vertices.clone().flat_map(|vertex| self.row(vertex)) {
                let neighbor = aggregates[neighbor as usize];
                if weights[neighbor as usize] == 0.0 {
                    neighbors.push(neighbor);
                }
                weights[neighbor as usize] += weight;
            }
            for neighbor in neighbors.drain(..) {
                let weight = std::mem::take(&mut weights[neighbor as usize]);
                if neighbor as usize != aggregate {
                    coarse.edges.push((neighbor, weight));
                }
            }
            coarse.offsets.push(coarse.edges.len());
            coarse.shifts.push(vertices.map(|vertex| self.shifts[vertex]).sum());
        }
        coarse
    }
}
