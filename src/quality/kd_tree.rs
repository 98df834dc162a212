//! Ranks among dense rows by a k-d tree traversal. A node whose bounding box lies between two
//! consecutive targets is counted as a whole.

use std::ops::Range;

use super::duplicates::DuplicateGroups;
use super::penalty::Penalty;
use crate::adjacency::{Adjacency, Neighbor, arange};
use crate::error::Result;
use crate::metric::{Norm, floor_power_of_two};
use crate::neighbors::kd_tree::{KdTree, LEAF_SIZE, Node};
use crate::pairwise::{ErrorBound, Interval, RankCounter, RowMetric, with_constant_norm};
use crate::parallel::{Exec, ranges};
use crate::rows::Rows;
use crate::simd::vectorized;

/// The queries that descend together, so that each leaf is read once for all of them.
const BATCH_SIZE: usize = 64;
/// The values in a subtree from which the traversal checks for cancellation.
const MIN_CHECKED_VALUES: usize = 1 << 16;

/// A k-d tree that counts ranks. Its estimates are reduced distances between scaled rows.
pub(crate) struct RankTree<'a> {
    tree: KdTree,
    rows: &'a Rows<'a>,
    /// The error of an estimate. `error.scale` maps every difference of two rows below 1.
    error: ErrorBound,
    /// If the tree holds one row per group of duplicates: the rows of each group, in leaf order.
    groups: Vec<&'a [u32]>,
    /// For each leaf, the number of rows before it; then the total.
    row_offsets: Vec<usize>,
}

struct Query {
    point: Vec<f64>,
    scaled_point: Vec<f64>,
    counter: RankCounter,
}

#[derive(Default)]
struct Scratch {
    estimates: Vec<f64>,
    row: Vec<f64>,
    /// For each node on the path from the root, the queries that it did not resolve.
    stack: Vec<usize>,
}

impl<'a> RankTree<'a> {
    /// Requires at least one row, dense and finite.
    pub fn new(norm: Norm, rows: &'a Rows<'a>, exec: &Exec) -> Result<Self> {
        Self::with_groups(norm, rows, None, exec)
    }

    pub(super) fn with_groups(
        norm: Norm,
        rows: &'a Rows<'a>,
        groups: Option<&'a DuplicateGroups>,
        exec: &Exec,
    ) -> Result<Self> {
        let vertices =
            groups.map_or_else(|| arange(rows.len()), |groups| groups.first_rows.clone());
        let mut tree = KdTree::new(&RowMetric::Norm(norm), rows, &vertices, exec)?;
        let peak = Norm::LInf.length(tree.bounding_box(tree.root()).as_flattened().into());
        let scale = 0.25 / floor_power_of_two(peak);
        tree.scale_values(scale);
        let groups: Vec<_> = groups
            .iter()
            .flat_map(|groups| tree.vertices.iter().map(|&row| groups.get_members(row)))
            .collect();
        let mut row_offsets = vec![0];
        for leaf in ranges(vertices.len(), LEAF_SIZE) {
            let row_count = groups
                .get(leaf.clone())
                .map_or(leaf.len(), |groups| groups.iter().map(|rows| rows.len()).sum());
            row_offsets.push(row_offsets[row_offsets.len() - 1] + row_count);
        }
        let error = ErrorBound::for_f64_sum(norm, scale, rows.width());
        Ok(Self { tree, rows, error, groups, row_offsets })
    }

    /// Ranks the `targets` of each of the tree's rows among the other rows.
    pub(super) fn rank_own_rows(&self, targets: &Adjacency, exec: &Exec) -> Result<Penalty> {
        let order =
            if self.groups.is_empty() { &self.tree.vertices } else { &self.groups.concat() };
        self.rank_queries(self.rows, order, targets, true, exec)
    }

    /// Ranks the `targets` of each of the dense `queries` among the tree's rows.
    pub fn rank_new_rows(
        &self,
        queries: &Rows<'_>,
        targets: &Adjacency,
        exec: &Exec,
    ) -> Result<Penalty> {
        self.rank_queries(queries, &arange(queries.len()), targets, false, exec)
    }

    /// Visits `query_rows` in `order`, and advances `exec` by one per row. Ignores the distances in
    /// `targets`.
    fn rank_queries(
        &self,
        query_rows: &Rows<'_>,
        order: &[u32],
        targets: &Adjacency,
        excludes_self: bool,
        exec: &Exec,
    ) -> Result<Penalty> {
        let other_count = self.rows.len() - usize::from(excludes_self);
        let rank_batch = |scratch: &mut Scratch, batch: Range<usize>| {
            let mut queries = Vec::with_capacity(batch.len());
            for &row in &order[batch] {
                let point = query_rows.read(row as usize, &mut scratch.row).values.to_vec();
                let mut query = self.new_query(point, &targets[row as usize], &mut scratch.row);
                if excludes_self {
                    query.counter.remove_self(row);
                }
                queries.push(query);
            }
            scratch.stack.clear();
            scratch.stack.extend(0..queries.len());
            self.visit_node(self.tree.root(), 0..queries.len(), &mut queries, scratch, exec)?;
            exec.advance(queries.len())?;
            Ok(queries.iter().map(|query| Penalty::from_ranks(&query.counter, other_count)).sum())
        };
        let mut total = Penalty::default();
        exec.fold(
            ranges(order.len(), BATCH_SIZE),
            Scratch::default,
            rank_batch,
            |penalty: Penalty| total += penalty,
        )?;
        Ok(total)
    }

    fn new_query(&self, point: Vec<f64>, targets: &[Neighbor], buffer: &mut Vec<f64>) -> Query {
        let mut targets = targets.to_vec();
        targets.iter_mut().for_each(|target| {
            target.distance = self.compute_distance(&point, target.index, buffer)
        });
        let interval_at = |distance| Interval {
            low: self.error.min_estimate(distance),
            high: self.error.max_estimate(distance),
        };
        let scaled_point = point.iter().map(|value| value * self.error.scale).collect();
        Query { point, scaled_point, counter: RankCounter::new(targets, interval_at) }
    }

    fn compute_distance(&self, point: &[f64], row: u32, buffer: &mut Vec<f64>) -> f64 {
        self.error.norm.distance(point.into(), self.rows.read(row as usize, buffer))
    }

    /// Counts the rows of `node` for the queries `scratch.stack[active]`.
    fn visit_node(
        &self,
        node: Node,
        active: Range<usize>,
        queries: &mut [Query],
        scratch: &mut Scratch,
        exec: &Exec,
    ) -> Result<()> {
        let row_count = self.row_offsets[node.end_leaf] - self.row_offsets[node.first_leaf];
        let column_count = self.rows.width();
        let start = scratch.stack.len();
        for position in active {
            let number = scratch.stack[position];
            let Query { scaled_point, counter, .. } = &mut queries[number];
            if !counter.try_add_range(self.compute_box_range(node, scaled_point), row_count) {
                scratch.stack.push(number);
            }
        }
        let unresolved = start..scratch.stack.len();
        // High-dimensional boxes seldom resolve a query and cost more, so larger subtrees are
        // scanned.
        match node.children().filter(|_| row_count > LEAF_SIZE * (column_count + 1).clamp(4, 16)) {
            _ if unresolved.is_empty() => {}
            None => self.scan_subtree(node, unresolved, queries, scratch),
            Some(children) => {
                if row_count * column_count > MIN_CHECKED_VALUES {
                    exec.check_cancelled()?;
                }
                for child in children {
                    self.visit_node(child, unresolved.clone(), queries, scratch, exec)?;
                }
            }
        }
        scratch.stack.truncate(start);
        Ok(())
    }

    /// The range of the estimates from `point` to the bounding box of `node`.
    #[inline]
    fn compute_box_range(&self, node: Node, point: &[f64]) -> Interval {
        let larger = |a: f64, b: f64| if a > b { a } else { b };
        let norm = self.error.norm;
        let mut range = Interval { low: 0.0, high: 0.0 };
        for (x, [min, max]) in point.iter().zip(self.tree.bounding_box(node)) {
            range.low = norm.combine(range.low, norm.term(larger(larger(min - x, x - max), 0.0)));
            range.high = norm.combine(range.high, norm.term(larger(x - min, max - x)));
        }
        range
    }

    /// Counts the rows of `node` one by one.
    fn scan_subtree(
        &self,
        node: Node,
        active: Range<usize>,
        queries: &mut [Query],
        scratch: &mut Scratch,
    ) {
        let Scratch { estimates, row: buffer, stack } = scratch;
        let (active, stride) = (&stack[active], (node.end_leaf - node.first_leaf) * LEAF_SIZE);
        estimates.resize(estimates.len().max(active.len() * stride), 0.0);
        vectorized!(_ => with_constant_norm!(self.error.norm, norm => {
            for (offset, leaf) in (node.first_leaf..node.end_leaf).enumerate() {
                for (&number, out) in active.iter().zip(estimates.chunks_mut(stride)) {
                    let mut sums = [0.0; LEAF_SIZE];
                    for (column, x) in self.tree.leaf_columns(leaf).iter().zip(&queries[number].scaled_point) {
                        for lane in 0..LEAF_SIZE {
                            sums[lane] = norm.combine(sums[lane], norm.term(column[lane] - x));
                        }
                    }
                    out[offset * LEAF_SIZE..][..LEAF_SIZE].copy_from_slice(&sums);
                }
            }
        }));
        let rows = &self.tree.vertices[self.tree.positions(node)];
        for (&number, estimates) in active.iter().zip(estimates.chunks(stride)) {
            let Query { point, counter, .. } = &mut queries[number];
            let mut exact_distance =
                |position: usize| self.compute_distance(point, rows[position], buffer);
            let Some(groups) = self.groups.get(self.tree.positions(node)) else {
                counter.add(&estimates[..rows.len()], rows, &mut exact_distance);
                continue;
            };
            let max_estimate = counter.max_estimate();
            for (position, (&estimate, group)) in estimates.iter().zip(groups).enumerate() {
                if estimate <= max_estimate {
                    counter.add_group(estimate, group, || exact_distance(position));
                }
            }
        }
    }
}
