//! Overlapping patches of a graph, each embedded by landmark MDS of its own geodesics.

use std::collections::VecDeque;

use ndarray::{Array2, Axis};

use crate::adjacency::{Adjacency, NONE, Neighbor};
use crate::error::Result;
use crate::linalg::{product, symmetric_eigen};
use crate::parallel::Exec;
use crate::simd::*;

/// The landmarks of a patch, one per SIMD lane.
const LANDMARK_COUNT: usize = 16;

/// A patch has at least `SIZE_PER_DEGREE * mean degree` vertices: on a surface, a radius
/// of about three edges.
const SIZE_PER_DEGREE: usize = 9;

/// A patch also has at least `SIZE_PER_ROOT * sqrt(n)` of the graph's n vertices. The rotation
/// errors of the patches add up along a path, and larger patches have smaller errors and make
/// shorter paths.
const SIZE_PER_ROOT: usize = 2;

/// On a surface a vertex lies in about 5 patches. A mean above `MAX_MEAN_OVERLAP` indicates
/// high-dimensional data, whose patches are expensive and not flat.
const MAX_MEAN_OVERLAP: usize = 20;

/// A landmark eigenvalue below this fraction of the first is the rounding error of f32 distances.
const MIN_RELATIVE_EIGENVALUE: f64 = 1e-6;

/// A patch owns the unowned vertices among its first `1 / CORE_DIVISOR`. The rest is the
/// overlap by which later patches are aligned.
const CORE_DIVISOR: usize = 2;

/// A tenfold looser tolerance leaves more local flips, which cost more iterations than it saves.
const SWEEP_TOLERANCE: f32 = 1e-3;

/// Longer than any geodesic. An edge that violates the triangle inequality could overflow f32.
const MAX_EDGE_LENGTH: f64 = 16.0;

pub(super) struct Cover {
    pub balls: Vec<Vec<u32>>,
    /// The index of the ball that owns each vertex.
    pub owners: Vec<u32>,
}

pub(super) struct Patch {
    /// In breadth-first order from the seed.
    pub vertices: Vec<u32>,
    /// A row per vertex, on the principal axes of the landmarks.
    pub coordinates: Array2<f64>,
}

/// Covers the graph with breadth-first balls that stay within one label. Each overlaps earlier
/// ones, except the first of its label. Returns `None` if they exceed `MAX_MEAN_OVERLAP`.
pub(super) fn cover_with_balls(
    edges: &Adjacency,
    labels: &[u32],
    exec: &Exec,
) -> Result<Option<Cover>> {
    let mean_degree = edges.entries().len().div_ceil(edges.len());
    let size = (SIZE_PER_DEGREE * mean_degree).max(SIZE_PER_ROOT * edges.len().isqrt());
    let mut total_size = 0;
    let (mut owners, mut last_ball) = (vec![NONE; edges.len()], vec![NONE; edges.len()]);
    let mut balls: Vec<Vec<u32>> = Vec::new();
    let mut seeds = VecDeque::new();
    let mut all_vertices = 0..edges.len() as u32;
    while let Some(seed) = seeds.pop_front().or_else(|| all_vertices.next()) {
        if owners[seed as usize] != NONE {
            continue;
        }
        let index = balls.len() as u32;
        let mut ball = vec![seed];
        last_ball[seed as usize] = index;
        let mut expanded_count = 0;
        while expanded_count < ball.len() && ball.len() < size {
            let vertex = ball[expanded_count] as usize;
            for edge in &edges[vertex] {
                let neighbor = edge.index as usize;
                if last_ball[neighbor] != index && labels[neighbor] == labels[vertex] {
                    last_ball[neighbor] = index;
                    ball.push(edge.index);
                }
            }
            expanded_count += 1;
        }
        let core_size = if expanded_count == ball.len() {
            ball.len()
        } else {
            ball.len().div_ceil(CORE_DIVISOR)
        };
        for (rank, &vertex) in ball.iter().enumerate() {
            match owners[vertex as usize] {
                NONE if rank < core_size => owners[vertex as usize] = index,
                NONE => seeds.push_back(vertex),
                _ => {}
            }
        }
        total_size += ball.len();
        if total_size > MAX_MEAN_OVERLAP * edges.len() {
            return Ok(None);
        }
        balls.push(ball);
        exec.check_cancelled()?;
    }
    Ok(Some(Cover { balls, owners }))
}

impl Patch {
    /// Returns the patch, and the variance along each of its `dimension` axes. `local_indices` is
    /// scratch space, with `NONE` for each vertex of the graph.
    pub fn new(
        vertices: Vec<u32>,
        edges: &Adjacency,
        dimension: usize,
        local_indices: &mut [u32],
    ) -> Result<(Self, Vec<f64>)> {
        vertices
            .iter()
            .zip(0..)
            .for_each(|(&vertex, index)| local_indices[vertex as usize] = index);
        let mut subgraph = Adjacency::default();
        for &vertex in &vertices {
            subgraph.push(edges[vertex as usize].iter().filter_map(|&edge| {
                let index = local_indices[edge.index as usize];
                (index != NONE)
                    .then_some(Neighbor { index, distance: edge.distance.min(MAX_EDGE_LENGTH) })
            }));
        }
        vertices.iter().for_each(|&vertex| local_indices[vertex as usize] = NONE);

        let landmarks: [_; LANDMARK_COUNT] =
            std::array::from_fn(|lane| (2 * lane + 1) * vertices.len() / (2 * LANDMARK_COUNT));
        let distances = run_bellman_ford(&subgraph, &landmarks);
        let mut gram = Array2::from_shape_fn((vertices.len(), LANDMARK_COUNT), |(row, lane)| {
            -0.5 * f64::from(distances[row][lane]).powi(2)
        });
        let column_means =
            gram.select(Axis(0), &landmarks).sum_axis(Axis(0)) / LANDMARK_COUNT as f64;
        for mut row in gram.outer_iter_mut() {
            row -= &column_means;
            row -= row.sum() / LANDMARK_COUNT as f64;
        }
        let (mut values, vectors) = symmetric_eigen(gram.select(Axis(0), &landmarks).view())?;
        let min_value = MIN_RELATIVE_EIGENVALUE * values[0];
        let projection = Array2::from_shape_fn((LANDMARK_COUNT, dimension), |(lane, axis)| {
            if values[axis] > min_value { vectors[[axis, lane]] / values[axis].sqrt() } else { 0.0 }
        });
        let coordinates = product(gram.view(), projection.view());
        values.truncate(dimension);
        Ok((Self { vertices, coordinates }, values))
    }
}

/// The distances from each vertex of a connected graph to `sources`, by the Bellman-Ford algorithm.
/// It stops when a sweep lowers their sum by a fraction below `SWEEP_TOLERANCE`.
fn run_bellman_ford(
    edges: &Adjacency,
    sources: &[usize; LANDMARK_COUNT],
) -> Vec<[f32; LANDMARK_COUNT]> {
    let mut distances = vec![[f32::INFINITY; LANDMARK_COUNT]; edges.len()];
    sources.iter().enumerate().for_each(|(lane, &source)| distances[source][lane] = 0.0);
    let mut order: Vec<_> = (0..edges.len()).collect();
    let mut previous_sum = f32::INFINITY;
    // Alternating sweeps follow paths toward the seed and away from it.
    vectorized!(simd => loop {
        order.reverse();
        let mut sums = f32x16::splat(simd, 0.0);
        for &vertex in &order {
            let mut shortest = f32x16::from_slice(simd, &distances[vertex]);
            for edge in &edges[vertex] {
                let other = f32x16::from_slice(simd, &distances[edge.index as usize]);
                shortest = shortest.min(other + edge.distance as f32);
            }
            shortest.store_array(&mut distances[vertex]);
            sums += shortest;
        }
        let sum = sums.reduce_sum();
        if sum.is_finite() && previous_sum - sum <= SWEEP_TOLERANCE * sum {
            break;
        }
        previous_sum = sum;
    });
    distances
}
