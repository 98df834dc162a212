//! Parallel node contraction for a contraction hierarchy (Geisberger et al., 2008).
//!
//! A contracted vertex keeps its final edges, which all lead upward, to vertices contracted later
//! or never. Two of its neighbors get a shortcut unless a witness path of one or two other edges is
//! as short.

use std::sync::Mutex;

use super::reordered_graph::check_graph_memory;
use crate::adjacency::{Adjacency, NONE, Neighbor};
use crate::error::Result;
use crate::parallel::{Exec, lock};
use crate::simd::*;

/// The edge limit of one witness search. It keeps a hub's list from being read once per neighbor.
const MAX_WITNESS_EDGES: usize = 1 << 17;

/// Spare capacity per adjacency list, which saves most lists a reallocation for shortcuts.
const SPARE_CAPACITY: usize = 6;

/// A witness search is cubic in the degree, and above this degree it is never amortized.
const MAX_DEGREE: usize = 384;

/// The approximate cost per sweep of one adjacency entry in the core.
const EDGE_NANOSECONDS: f64 = 16.0;

/// Nanoseconds that one more vertex adds to a distance table, per adjacency entry of the core.
const TABLE_NANOSECONDS: f64 = 0.35;

/// The largest vertex count of a distance table, which then takes 34 MB.
const MAX_TABLE_VERTICES: usize = 4096;

/// Table vertices allowed per expected sweep. A sweep has 32 sources, so the table has at most a
/// quarter as many sources as the sweeps that amortize it.
const TABLE_VERTICES_PER_SWEEP: f64 = 8.0;

/// The cost per sweep of a core vertex, in adjacency entries.
const VERTEX_COST: usize = 12;

/// Adjacency lists copied or freed per parallel task.
pub(super) const NODES_PER_TASK: usize = 2048;

/// The maximum number of partitions per round, and so of threads.
const MAX_PARTITIONS: usize = 32;

/// The fraction of the remaining vertices, from the lowest degree up, that a round tries to
/// contract.
const FRACTION_PER_ROUND: f64 = 0.3;

/// Independent sets contracted per round.
const STEPS_PER_ROUND: u32 = 4;

/// The minimum partition size. In a smaller partition, too many vertices are on the boundary.
const MIN_PARTITION_SIZE: usize = 256;

#[derive(Default)]
pub(super) struct Node {
    pub edges: Vec<Neighbor>,
    pub is_contracted: bool,
    /// The last step in which a neighbor was contracted.
    touched: u32,
    /// Whether the contraction was rejected, and no neighbor has been contracted since.
    is_rejected: bool,
    rejection_count: u8,
}

/// Contracts vertices in rounds, from the lowest degree up, while a round saves more time in
/// `sweep_count` sweeps than it takes.
///
/// Each round splits the vertices into contiguous partitions, and a thread contracts only the
/// interior vertices of its partition. The partitions depend only on the graph, so the result does
/// not depend on the thread count.
///
/// Also returns the vertices, if any, that are faster to contract with a distance table.
pub(super) fn contract(
    graph: Adjacency,
    sweep_count: f64,
    exec: &Exec,
) -> Result<(Vec<Node>, Vec<u32>)> {
    let len = graph.len();
    // Shortcuts can double the edge count.
    check_graph_memory(3 * len, 2 * graph.entries().len() + SPARE_CAPACITY * len)?;
    let mut vertices = Vec::new();
    vertices.resize_with(len, Node::default);
    exec.for_each(
        vertices.chunks_mut(NODES_PER_TASK).enumerate(),
        || (),
        |_, (batch, nodes)| {
            for (node, edges) in nodes.iter_mut().zip(graph.iter_from(batch * NODES_PER_TASK)) {
                node.edges.reserve_exact(edges.len() + SPARE_CAPACITY);
                node.edges.extend_from_slice(edges);
            }
            Ok(())
        },
    )?;
    let mut core_cost = graph.entries().len() + VERTEX_COST * len;
    drop(graph);
    let (mut remaining, mut partition_count, mut unprofitable_rounds) =
        ((0..len).collect::<Vec<_>>(), MAX_PARTITIONS, 0);
    let search_pool = Mutex::new(Vec::new());
    let top = exec.stage("contraction", len, || {
        for round in 0u32.. {
            let open = remaining
                .iter()
                .map(|&index| &vertices[index])
                .filter(|vertex| !vertex.is_rejected);
            let mut degrees: Vec<_> = open
                .map(|vertex| vertex.edges.len())
                .filter(|&degree| degree <= MAX_DEGREE)
                .collect();
            // A surface recovers from one unprofitable round near the top. High-dimensional data,
            // where many vertices remain, does not.
            let is_near_top = remaining.len() <= (len / 4).max(MIN_PARTITION_SIZE);
            let max_unprofitable_rounds = if is_near_top { 2 } else { 1 };
            if degrees.is_empty() || unprofitable_rounds >= max_unprofitable_rounds {
                break;
            }
            let target_count = 1 + (degrees.len() as f64 * FRACTION_PER_ROUND) as usize;
            let degree = *degrees.select_nth_unstable(target_count - 1).1;

            // A power of two divides evenly among the usual thread counts.
            let max_partition_count = 1 << (remaining.len() / MIN_PARTITION_SIZE).max(1).ilog2();
            partition_count = partition_count.clamp(1, max_partition_count);
            let (mut search_count, mut work) = (0, 0);
            let contract_partition =
                |_: &mut (), (mut partition, candidates): (Partition<'_>, &[usize])| {
                    let mut search =
                        lock(&search_pool).pop().unwrap_or_else(|| WitnessSearch::new(len));
                    let counts =
                        search.contract_partition(&mut partition, candidates, degree, round, exec);
                    lock(&search_pool).push(search);
                    counts
                };
            exec.fold(
                split_into_partitions(&mut vertices, &remaining, partition_count, round),
                || (),
                contract_partition,
                |counts| (search_count, work) = (search_count + counts.0, work + counts.1),
            )?;
            if search_count * 4 < target_count {
                partition_count /= 2;
            }

            let (count, before) = (remaining.len(), std::mem::take(&mut core_cost));
            remaining.retain(|&index| !vertices[index].is_contracted);
            core_cost =
                remaining.iter().map(|&index| vertices[index].edges.len() + VERTEX_COST).sum();
            let saved = (before as f64 - core_cost as f64) * sweep_count * EDGE_NANOSECONDS;
            unprofitable_rounds = if saved < work as f64 { unprofitable_rounds + 1 } else { 0 };
            exec.advance(count - remaining.len())?;

            let search_cost = work as f64 / (count - remaining.len()).max(1) as f64;
            let is_table_faster = TABLE_NANOSECONDS * (core_cost as f64) < search_cost;
            let max_table_len =
                MAX_TABLE_VERTICES.min((sweep_count * TABLE_VERTICES_PER_SWEEP) as usize);
            if (1..=max_table_len).contains(&remaining.len()) && is_table_faster {
                return Ok(remaining.iter().map(|&vertex| vertex as u32).collect());
            }
        }
        Ok(Vec::new())
    })?;
    Ok((vertices, top))
}

/// Splits the `remaining` vertices into about `count` partitions. The boundaries shift by half a
/// partition each round, so that no vertex stays on one.
fn split_into_partitions<'a>(
    mut vertices: &'a mut [Node],
    remaining: &'a [usize],
    count: usize,
    round: u32,
) -> Vec<(Partition<'a>, &'a [usize])> {
    let size = remaining.len().div_ceil(count);
    let head = if count > 1 && round % 2 == 1 { size / 2 } else { size };
    let mut first = 0;
    let partition = |candidates: &'a [usize]| {
        let end = candidates[candidates.len() - 1] + 1;
        let vertices = vertices.split_off_mut(..end - first).unwrap_or_default();
        (Partition { vertices, first: std::mem::replace(&mut first, end) }, candidates)
    };
    [&remaining[..head]].into_iter().chain(remaining[head..].chunks(size)).map(partition).collect()
}

/// A range of vertices that one thread owns.
struct Partition<'a> {
    vertices: &'a mut [Node],
    first: usize,
}

impl Partition<'_> {
    #[inline(always)]
    fn node_mut(&mut self, vertex: usize) -> &mut Node {
        &mut self.vertices[vertex - self.first]
    }

    /// Whether `index` is an interior vertex of degree at most `degree` with no neighbor contracted
    /// in `step`. Contracting independent sets keeps the hierarchy shallow.
    fn is_eligible(&self, index: usize, degree: usize, step: u32) -> bool {
        let (vertex, span) =
            (&self.vertices[index - self.first], self.first..self.first + self.vertices.len());
        !vertex.is_contracted
            && !vertex.is_rejected
            && vertex.touched != step
            && vertex.edges.len() <= degree
            && vertex.edges.iter().all(|edge| span.contains(&(edge.index as usize)))
    }
}

/// The scratch buffers of a two-hop witness search around one vertex.
struct WitnessSearch {
    /// The row in `lengths` of each vertex within two hops. The neighbors come first.
    rows: Vec<u32>,
    nearby: Vec<u32>,
    /// Each nearby vertex's edge to each neighbor.
    lengths: Vec<[f64; 8]>,
    /// Each neighbor's edges, with rows of `lengths` as their indices.
    hops: Vec<Neighbor>,
    /// The length of the contracted vertex's edge to each neighbor.
    incident: Vec<[f64; 8]>,
    /// Edge updates as (neighbor, neighbor, new length). An infinite length deletes the edge.
    changes: Vec<(usize, usize, f64)>,
}

const INFINITE: [f64; 8] = [f64::INFINITY; 8];

impl WitnessSearch {
    fn new(len: usize) -> Self {
        Self {
            rows: vec![NONE; len],
            nearby: Vec::new(),
            lengths: Vec::new(),
            hops: Vec::new(),
            incident: Vec::new(),
            changes: Vec::new(),
        }
    }

    /// Contracts the eligible vertices of `candidates`. Returns the number of witness searches, and
    /// their estimated time in nanoseconds.
    fn contract_partition(
        &mut self,
        partition: &mut Partition<'_>,
        candidates: &[usize],
        degree: usize,
        round: u32,
        exec: &Exec,
    ) -> Result<(usize, usize)> {
        let (mut search_count, mut work) = (0, 0);
        for step in STEPS_PER_ROUND * round + 1..=STEPS_PER_ROUND * (round + 1) {
            for &index in candidates {
                if partition.is_eligible(index, degree, step) {
                    work += vectorized!(simd => self.try_contract(simd, partition, index, step));
                    search_count += 1;
                    if search_count % 256 == 0 {
                        exec.check_cancelled()?;
                    }
                }
            }
        }
        Ok((search_count, work))
    }

    #[inline(always)]
    fn try_contract<S: Simd>(
        &mut self,
        simd: S,
        partition: &mut Partition<'_>,
        index: usize,
        step: u32,
    ) -> usize {
        let mut edges = std::mem::take(&mut partition.node_mut(index).edges);
        let two_hop_count: usize =
            edges.iter().map(|edge| partition.node_mut(edge.index as usize).edges.len()).sum();
        let is_accepted = two_hop_count <= MAX_WITNESS_EDGES && {
            self.build_length_table(partition, index, &edges, two_hop_count);
            self.find_shortcuts(simd, partition, &edges)
        };
        let work = two_hop_count.min(MAX_WITNESS_EDGES) * (8 + edges.len() / 8);
        if is_accepted {
            self.apply(partition, index, &edges, step);
            let mut incident = self.incident.as_flattened().iter();
            edges.retain(|_| incident.next().is_some_and(|length| length.is_finite()));
        }
        let vertex = partition.node_mut(index);
        (vertex.edges, vertex.is_contracted, vertex.is_rejected) =
            (edges, is_accepted, !is_accepted);
        vertex.rejection_count += u8::from(!is_accepted);
        work
    }

    #[inline(always)]
    fn build_length_table(
        &mut self,
        partition: &mut Partition<'_>,
        index: usize,
        edges: &[Neighbor],
        two_hop_count: usize,
    ) {
        // The vertex itself takes the row after its neighbors.
        self.nearby.clear();
        self.nearby.extend(edges.iter().map(|edge| edge.index).chain([index as u32]));
        let mut count = self.nearby.len();
        self.nearby.iter().zip(0..).for_each(|(&vertex, row)| self.rows[vertex as usize] = row);
        self.nearby.resize(count + two_hop_count + 1, 0);
        self.hops.clear();
        let (rows, nearby) = (self.rows.as_mut_slice(), self.nearby.as_mut_slice());
        for edge in edges {
            self.hops.extend(partition.node_mut(edge.index as usize).edges.iter().map(|hop| {
                let row = &mut rows[hop.index as usize];
                let fresh = *row == NONE;
                *row = (*row).min(count as u32);
                nearby[count] = hop.index;
                count += usize::from(fresh);
                Neighbor { index: *row, distance: hop.distance }
            }));
        }
        nearby[..count].iter().for_each(|&vertex| rows[vertex as usize] = NONE);

        let stride = edges.len().div_ceil(8);
        self.lengths.clear();
        self.lengths.resize(count * stride, INFINITE);
        let (lengths, mut hops) = (self.lengths.as_flattened_mut(), self.hops.as_slice());
        for (column, edge) in edges.iter().enumerate() {
            for hop in hops
                .split_off(..partition.node_mut(edge.index as usize).edges.len())
                .unwrap_or_default()
            {
                lengths[hop.index as usize * stride * 8 + column] = hop.distance;
            }
        }
        self.incident.clear();
        self.incident.extend(
            self.lengths[edges.len() * stride..][..stride]
                .iter_mut()
                .map(|lengths| std::mem::replace(lengths, INFINITE)),
        );
    }

    /// Finds the shortcuts and the superfluous edges, and returns whether the edge difference is
    /// acceptable.
    #[inline(always)]
    fn find_shortcuts<S: Simd>(
        &mut self,
        simd: S,
        partition: &mut Partition<'_>,
        edges: &[Neighbor],
    ) -> bool {
        let (lengths, stride) = (self.lengths.as_slice(), edges.len().div_ceil(8));
        let infinite = f64x8::splat(simd, f64::INFINITY);
        // An edge that is longer than a two-hop path is on no shortest path.
        for (part, incident) in self.incident.iter_mut().enumerate() {
            let mut witness = infinite;
            for (row, edge) in edges.iter().enumerate() {
                witness = witness.min(
                    f64x8::load_array_ref(simd, &lengths[row * stride + part]) + edge.distance,
                );
            }
            let direct = f64x8::load_array_ref(simd, incident);
            witness.simd_lt(direct).select(infinite, direct).store_array(incident);
        }

        self.changes.clear();
        let (mut edge_difference, mut all_hops) = (-(edges.len() as isize), self.hops.as_slice());
        let allowed = edges.len() as isize;
        for (i, edge) in edges.iter().enumerate() {
            let hops = all_hops
                .split_off(..partition.node_mut(edge.index as usize).edges.len())
                .unwrap_or_default();
            for part in 0..i.div_ceil(8) {
                let (mut even, mut odd) = (infinite, infinite);
                let (pairs, last) = hops.as_chunks::<2>();
                for [a, b] in pairs {
                    even = even.min(
                        f64x8::load_array_ref(simd, &lengths[a.index as usize * stride + part])
                            + a.distance,
                    );
                    odd = odd.min(
                        f64x8::load_array_ref(simd, &lengths[b.index as usize * stride + part])
                            + b.distance,
                    );
                }
                for a in last {
                    even = even.min(
                        f64x8::load_array_ref(simd, &lengths[a.index as usize * stride + part])
                            + a.distance,
                    );
                }
                let (witness, direct) =
                    (even.min(odd), f64x8::load_array_ref(simd, &lengths[i * stride + part]));
                let through =
                    f64x8::load_array_ref(simd, &self.incident[part]) + self.incident[i / 8][i % 8];
                let earlier = (1u64 << (i - 8 * part).min(8)) - 1;
                let existing = direct.simd_lt(infinite).to_bitmask();
                let needed = through.simd_lt(witness.min(direct)).to_bitmask() & earlier;
                let superfluous =
                    witness.simd_lt(direct).to_bitmask() & existing & !needed & earlier;
                edge_difference +=
                    (needed & !existing).count_ones() as isize - superfluous.count_ones() as isize;
                for lane in bits(needed | superfluous) {
                    self.changes.push((
                        i,
                        8 * part + lane,
                        if needed >> lane & 1 == 1 { through[lane] } else { f64::INFINITY },
                    ));
                }
            }
            if edge_difference > allowed + 4 * edges.len() as isize {
                return false;
            }
        }
        edge_difference <= allowed
    }

    #[inline(always)]
    fn apply(&self, partition: &mut Partition<'_>, index: usize, edges: &[Neighbor], step: u32) {
        let stride = edges.len().div_ceil(8);
        for edge in edges {
            let neighbor = partition.node_mut(edge.index as usize);
            set_length(&mut neighbor.edges, index as u32, f64::INFINITY);
            neighbor.touched = step;
            neighbor.is_rejected &= neighbor.rejection_count >= 8;
        }
        for &(i, j, length) in &self.changes {
            let exists = self.lengths[i * stride + j / 8][j % 8].is_finite();
            for (from, to) in [(edges[i].index, edges[j].index), (edges[j].index, edges[i].index)] {
                let edges = &mut partition.node_mut(from as usize).edges;
                if exists {
                    set_length(edges, to, length)
                } else {
                    edges.push(Neighbor { index: to, distance: length })
                }
            }
        }
    }
}

/// Sets the length of the existing edge to `to`. An infinite `length` deletes it.
#[inline(always)]
pub(super) fn set_length(edges: &mut Vec<Neighbor>, to: u32, length: f64) {
    match edges.iter().position(|edge| edge.index == to) {
        Some(offset) if length.is_finite() => edges[offset].distance = length,
        Some(offset) => _ = edges.swap_remove(offset),
        None => {}
    }
}
