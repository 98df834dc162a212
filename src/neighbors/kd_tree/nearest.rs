//! Branch-and-bound neighbor search in a [`KdTree`].

use super::{KdTree, LEAF_SIZE, Node};
use crate::adjacency::{Adjacency, NONE, arange, inverse_permutation};
use crate::error::Result;
use crate::metric::Norm;
use crate::neighbors::query_order::QueryOrder;
use crate::neighbors::{
    Filter, Index, QueryKind, Search, TopK, find_shared_label, with_dense_queries,
};
use crate::pairwise::RowMetric;
use crate::parallel::Exec;
use crate::rows::{Row, Rows};
use crate::simd::*;

/// Queries per parallel task.
const QUERIES_PER_TASK: usize = 512;
const QUERIES_PER_CANCELLATION_CHECK: usize = 32;
/// The trial search of [`KdTree::measure_scanned_fraction`].
const TRIAL_QUERY_COUNT: usize = 32;
const TRIAL_KIND: QueryKind = QueryKind::Nearest(10);
/// The column count up to which a leaf scan sums in the same order as the exact distance.
const MAX_EXACT_COLUMNS: usize = 8;

impl KdTree {
    /// The mean fraction of the leaves that a query scans.
    pub(in crate::neighbors) fn measure_scanned_fraction(&self, rows: &Rows<'_>) -> f64 {
        let mut traversal = Traversal::new(self, rows, TRIAL_KIND, Filter::Itself, &[]);
        let mut buffer = Vec::new();
        for trial in 0..TRIAL_QUERY_COUNT {
            let vertex = self.vertices[trial * self.vertices.len() / TRIAL_QUERY_COUNT];
            traversal.top_k = TopK::new(TRIAL_KIND);
            traversal.run(vertex, rows.read(vertex as usize, &mut buffer));
        }
        traversal.scanned_leaf_count as f64 / (TRIAL_QUERY_COUNT * self.root().end_leaf) as f64
    }

    /// Sets `node_labels` to the label that all vertices of a node share, or [`NONE`].
    fn label_nodes(&self, node: Node, labels: &[u32], node_labels: &mut [u32]) -> u32 {
        let child_labels = node
            .children()
            .map(|children| children.map(|child| self.label_nodes(child, labels, node_labels)));
        node_labels[node.index] = match child_labels {
            Some([a, b]) if a == b => a,
            Some(_) => NONE,
            None => find_shared_label(labels, self.vertices[self.positions(node)].iter().copied()),
        };
        node_labels[node.index]
    }

    fn search_dense(
        &self,
        rows: &Rows<'_>,
        queries: &Rows<'_>,
        search: Search<'_>,
        exec: &Exec,
    ) -> Result<Adjacency> {
        let mut node_labels = Vec::new();
        if let Filter::SameComponent(labels) = search.filter {
            node_labels = vec![NONE; 2 * self.root().end_leaf];
            self.label_nodes(self.root(), labels, &mut node_labels);
        }
        let positions = &self.order_queries(rows, queries, search.queries);
        let order = QueryOrder {
            positions,
            batch_size: QUERIES_PER_TASK,
            search,
            vertex_count: self.vertices.len(),
        };
        let new_scratch =
            || (Traversal::new(self, rows, search.kind, search.filter, &node_labels), Vec::new());
        order.collect(exec, new_scratch, |(traversal, buffer), batch| {
            let mut lists = Adjacency::default();
            // Consecutive queries of one component share a threshold.
            let (mut previous_label, mut previous_threshold) = (NONE, f64::INFINITY);
            for chunk in positions[batch].chunks(QUERIES_PER_CANCELLATION_CHECK) {
                for &position in chunk {
                    let query = search.queries[position as usize];
                    let label = traversal.get_label(query);
                    let is_same_component = label != NONE && label == previous_label;
                    traversal.top_k.threshold = if is_same_component {
                        previous_threshold
                    } else {
                        search.max_distance(position as usize)
                    };
                    traversal.run(query, queries.read(query as usize, buffer));
                    (previous_label, previous_threshold) = (label, traversal.top_k.threshold);
                    traversal.top_k.drain_into(search.kind, &mut lists);
                }
                exec.advance(chunk.len())?;
            }
            Ok(lists)
        })
    }

    /// Positions in `queries`. Queries that are vertices go in leaf order, for cache locality.
    fn order_queries(&self, rows: &Rows<'_>, query_rows: &Rows<'_>, queries: &[u32]) -> Vec<u32> {
        if !std::ptr::eq(rows, query_rows)
            || queries.len() > self.vertices.len()
            || queries.len() * LEAF_SIZE < rows.len()
        {
            return arange(queries.len());
        } else if queries.len() == rows.len() {
            return self.vertices.clone();
        }
        let positions = inverse_permutation(queries, rows.len());
        let in_leaf_order = self.vertices.iter().map(|&vertex| positions[vertex as usize]);
        let order: Vec<_> = in_leaf_order.filter(|&position| position != NONE).collect();
        if order.len() == queries.len() { order } else { arange(queries.len()) }
    }
}

impl Index for KdTree {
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

    fn is_worth_distributing(&self) -> bool {
        false
    }
}

/// One thread's search state.
struct Traversal<'a> {
    tree: &'a KdTree,
    rows: &'a Rows<'a>,
    filter: Filter<'a>,
    node_labels: &'a [u32],
    /// For the periodic metric, the period of each column.
    periods: Vec<f64>,
    top_k: TopK,
    /// Unvisited nodes, each with a lower bound on its reduced distance.
    stack: Vec<(f64, Node)>,
    scanned_leaf_count: usize,
    buffer: Vec<f64>,
}

impl<'a> Traversal<'a> {
    fn new(
        tree: &'a KdTree,
        rows: &'a Rows<'a>,
        kind: QueryKind,
        filter: Filter<'a>,
        node_labels: &'a [u32],
    ) -> Self {
        let periods = match &tree.metric {
            RowMetric::Formula(formula) => formula.parameters.to_vec(tree.column_count),
            RowMetric::Norm(_) => Vec::new(),
        };
        let (top_k, stack, buffer) = (TopK::new(kind), Vec::new(), Vec::new());
        Self {
            tree,
            rows,
            filter,
            node_labels,
            periods,
            top_k,
            stack,
            scanned_leaf_count: 0,
            buffer,
        }
    }

    fn get_label(&self, query: u32) -> u32 {
        if let Filter::SameComponent(labels) = self.filter { labels[query as usize] } else { NONE }
    }

    fn run(&mut self, query: u32, row: Row<'_>) {
        // A general p-norm is pruned with a cheaper norm that never exceeds it.
        match self.tree.metric {
            RowMetric::Norm(Norm::L1) => {
                vectorized!(simd => self.descend::<_, false>(simd, Norm::L1, query, row))
            }
            RowMetric::Norm(Norm::L2 | Norm::Lp(..2.0)) => {
                vectorized!(simd => self.descend::<_, false>(simd, Norm::L2, query, row))
            }
            RowMetric::Norm(Norm::LInf | Norm::Lp(_)) => {
                vectorized!(simd => self.descend::<_, false>(simd, Norm::LInf, query, row))
            }
            RowMetric::Formula(_) => {
                vectorized!(simd => self.descend::<_, true>(simd, Norm::L2, query, row))
            }
        }
    }

    /// The minimum reduced distance from `point` to the bounding box of `node`.
    #[inline(always)]
    fn compute_box_distance<const PERIODIC: bool>(
        &self,
        norm: Norm,
        node: Node,
        point: &[f64],
    ) -> f64 {
        let mut sum = 0.0;
        for (column, (&[min, max], &x)) in
            self.tree.bounding_box(node).iter().zip(point).enumerate()
        {
            let below_max = if x > max { max } else { x };
            let mut difference = x - if x < min { min } else { below_max };
            if PERIODIC {
                difference = difference.abs().min(self.periods[column] - (x - min).max(max - x));
            }
            sum = norm.combine(sum, norm.term(difference));
        }
        sum
    }

    /// The reduced distance from `point` to each vertex of `leaf`.
    #[inline(always)]
    fn scan_leaf<S: Simd, const PERIODIC: bool>(
        &self,
        simd: S,
        norm: Norm,
        leaf: usize,
        point: &[f64],
    ) -> [f64x8<S>; LEAF_SIZE / 8] {
        let mut sums = [f64x8::splat(simd, 0.0); LEAF_SIZE / 8];
        for (column, (values, &x)) in self.tree.leaf_columns(leaf).iter().zip(point).enumerate() {
            for (sum, values) in sums.iter_mut().zip(values.as_chunks::<8>().0) {
                let mut difference = f64x8::load_array_ref(simd, values) - x;
                if PERIODIC {
                    difference = difference
                        .abs()
                        .min(f64x8::splat(simd, self.periods[column]) - difference.abs());
                }
                *sum = match norm {
                    Norm::L2 => *sum + difference * difference,
                    Norm::LInf => sum.max(difference.abs()),
                    Norm::L1 | Norm::Lp(_) => *sum + difference.abs(),
                };
            }
        }
        sums
    }

    /// `norm` is the pruning norm, and must be a compile-time constant.
    #[inline(always)]
    fn descend<S: Simd, const PERIODIC: bool>(
        &mut self,
        simd: S,
        norm: Norm,
        query: u32,
        row: Row<'_>,
    ) {
        let (tree, label) = (self.tree, self.get_label(query));
        // The margins cover rounding and underflow.
        let reduce = |distance: f64| norm.term(distance) * (1.0 + 1e-12) + 1e-300;
        let is_exact = tree.column_count <= MAX_EXACT_COLUMNS
            && !matches!(tree.metric, RowMetric::Norm(Norm::Lp(_)));
        self.stack.push((0.0, tree.root()));
        'nodes: while let Some((mut box_distance, mut node)) = self.stack.pop() {
            let threshold = reduce(self.top_k.threshold);
            loop {
                if box_distance > threshold
                    || (label != NONE && self.node_labels[node.index] == label)
                {
                    continue 'nodes;
                }
                let Some([left, right]) = node.children() else { break };
                let left = (self.compute_box_distance::<PERIODIC>(norm, left, row.values), left);
                let right = (self.compute_box_distance::<PERIODIC>(norm, right, row.values), right);
                let (near, far) = if left.0 <= right.0 { (left, right) } else { (right, left) };
                self.stack.push(far);
                (box_distance, node) = near;
            }
            self.scanned_leaf_count += 1;
            let (mut mask, mut sums) = (0, [0.0; LEAF_SIZE]);
            for (vector, sum) in self
                .scan_leaf::<S, PERIODIC>(simd, norm, node.first_leaf, row.values)
                .into_iter()
                .enumerate()
            {
                mask |= sum.simd_le(threshold).to_bitmask() << (8 * vector);
                sum.store_slice(&mut sums[8 * vector..][..8]);
            }
            for slot in bits(mask) {
                let Some(&vertex) = tree.vertices.get(node.first_leaf * LEAF_SIZE + slot) else {
                    break;
                };
                let sum = sums[slot];
                if sum > reduce(self.top_k.threshold) || self.filter.excludes(query, vertex) {
                    continue;
                }
                let distance = match norm {
                    Norm::L2 if is_exact && Norm::SAFE_SQUARES.contains(&sum) => sum.sqrt(),
                    Norm::L1 | Norm::LInf if is_exact => sum,
                    _ => {
                        tree.metric.distance(row, self.rows.read(vertex as usize, &mut self.buffer))
                    }
                };
                self.top_k.push(vertex, distance);
            }
        }
    }
}
