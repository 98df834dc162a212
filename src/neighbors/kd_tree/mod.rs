//! A k-d tree with tight bounding boxes, whose leaves are stored column by column for SIMD.
//!
//! It has two traversals: [`nearest`] for neighbor search, and `quality::kd_tree` for ranks.

mod nearest;

use std::ops::Range;

use super::check_search_memory;
use crate::error::Result;
use crate::metric::accumulated::{Formula, Kind};
use crate::metric::floor_power_of_two;
use crate::pairwise::RowMetric;
use crate::parallel::Exec;
use crate::rows::{Rows, widen, with_slice};

/// The vertices in a leaf: four vectors of eight.
pub(crate) const LEAF_SIZE: usize = 32;
/// The size of the subtree that one task builds.
const VERTICES_PER_TASK: usize = 1 << 14;
/// The rows from which the split column is chosen.
const SPLIT_SAMPLE_SIZE: usize = 24;

pub(crate) struct KdTree {
    metric: RowMetric,
    column_count: usize,
    /// The vertices in leaf order.
    pub vertices: Vec<u32>,
    /// For each leaf and column, the vertices' values. The last vertex pads the last leaf.
    leaves: Vec<[f64; LEAF_SIZE]>,
    /// For each node and column, the minimum and the maximum.
    boxes: Vec<[f64; 2]>,
}

/// Nodes are implicit and numbered in preorder. Each splits its range of leaves in the middle.
#[derive(Clone, Copy)]
pub(crate) struct Node {
    index: usize,
    pub first_leaf: usize,
    pub end_leaf: usize,
}

impl Node {
    #[inline(always)]
    pub fn children(self) -> Option<[Self; 2]> {
        let Self { index, first_leaf, end_leaf } = self;
        let middle = (first_leaf + end_leaf) / 2;
        (middle > first_leaf).then_some([
            Self { index: index + 1, first_leaf, end_leaf: middle },
            Self { index: index + 2 * (middle - first_leaf), first_leaf: middle, end_leaf },
        ])
    }
}

impl KdTree {
    /// Whether bounding boxes give a lower bound on `metric`.
    pub fn supports(metric: &RowMetric) -> bool {
        matches!(
            metric,
            RowMetric::Norm(_) | RowMetric::Formula(Formula { kind: Kind::Periodic(_), .. })
        )
    }

    /// Requires a supported metric, dense rows and at least one vertex.
    pub fn new(metric: &RowMetric, rows: &Rows<'_>, vertices: &[u32], exec: &Exec) -> Result<Self> {
        let (column_count, leaf_count) = (rows.width(), vertices.len().div_ceil(LEAF_SIZE));
        let bytes_per_vertex = size_of::<KeyedVertex>() + 4 + 10 * column_count;
        check_search_memory(
            bytes_per_vertex as f64 * (leaf_count * LEAF_SIZE) as f64,
            vertices.len(),
        )?;
        let vertices = sort_into_leaves(rows, vertices, exec)?;
        let mut leaves = vec![[0.0; LEAF_SIZE]; leaf_count * column_count];
        let mut leaf_boxes = vec![[0.0; 2]; leaves.len()];
        let columns_per_task = VERTICES_PER_TASK / LEAF_SIZE * column_count;
        let outputs =
            leaves.chunks_mut(columns_per_task).zip(leaf_boxes.chunks_mut(columns_per_task));
        exec.for_each(
            vertices.chunks(VERTICES_PER_TASK).zip(outputs),
            Vec::new,
            |buffer, (vertices, (leaves, boxes))| {
                for (vertices, leaf) in
                    vertices.chunks(LEAF_SIZE).zip(leaves.chunks_mut(column_count))
                {
                    for slot in 0..LEAF_SIZE {
                        let row =
                            rows.read(vertices[slot.min(vertices.len() - 1)] as usize, buffer);
                        leaf.iter_mut()
                            .zip(row.values)
                            .for_each(|(column, &value)| column[slot] = value);
                    }
                }
                boxes
                    .iter_mut()
                    .zip(leaves)
                    .for_each(|(out, column)| *out = find_min_max(column.iter().copied()));
                Ok(())
            },
        )?;
        let boxes = vec![[0.0; 2]; (2 * leaf_count - 1) * column_count];
        let mut tree = Self { metric: metric.clone(), column_count, vertices, leaves, boxes };
        tree.fit_boxes(tree.root(), &leaf_boxes);
        Ok(tree)
    }

    pub fn root(&self) -> Node {
        Node { index: 0, first_leaf: 0, end_leaf: self.vertices.len().div_ceil(LEAF_SIZE) }
    }

    #[inline(always)]
    pub fn bounding_box(&self, node: Node) -> &[[f64; 2]] {
        &self.boxes[node.index * self.column_count..][..self.column_count]
    }

    #[inline(always)]
    pub fn leaf_columns(&self, leaf: usize) -> &[[f64; LEAF_SIZE]] {
        &self.leaves[leaf * self.column_count..][..self.column_count]
    }

    /// The positions of a node's vertices in `self.vertices`.
    #[inline(always)]
    pub fn positions(&self, node: Node) -> Range<usize> {
        node.first_leaf * LEAF_SIZE..self.vertices.len().min(node.end_leaf * LEAF_SIZE)
    }

    /// Multiplies all stored values by `factor`. Neighbor search requires unscaled values.
    pub fn scale_values(&mut self, factor: f64) {
        let values = self.leaves.as_flattened_mut().iter_mut().chain(self.boxes.as_flattened_mut());
        values.for_each(|value| *value *= factor);
    }

    fn fit_boxes(&mut self, node: Node, leaf_boxes: &[[f64; 2]]) {
        let (column_count, children) = (self.column_count, node.children());
        children.into_iter().flatten().for_each(|child| self.fit_boxes(child, leaf_boxes));
        for column in 0..column_count {
            self.boxes[node.index * column_count + column] = match children {
                Some(children) => find_min_max(
                    children.iter().flat_map(|&child| self.bounding_box(child)[column]),
                ),
                None => leaf_boxes[node.first_leaf * column_count + column],
            };
        }
    }
}

fn find_min_max(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.fold([f64::INFINITY, f64::NEG_INFINITY], |[min, max], value| {
        [min.min(value), max.max(value)]
    })
}

/// A vertex with its value in the split column. An approximate value gives an equally good tree.
type KeyedVertex = (f32, u32);

fn sort_into_leaves(rows: &Rows<'_>, vertices: &[u32], exec: &Exec) -> Result<Vec<u32>> {
    let mut keyed: Vec<KeyedVertex> = vertices.iter().map(|&vertex| (0.0, vertex)).collect();
    let mut subtrees = vec![keyed.as_mut_slice()];
    while subtrees[0].len() > VERTICES_PER_TASK {
        let halves = exec.map(subtrees, || (), |_, subtree| Ok(split_at_median(rows, subtree)))?;
        subtrees = halves.into_iter().flatten().collect();
    }
    exec.for_each(subtrees, Vec::new, |stack, subtree| {
        stack.push(subtree);
        while let Some(subtree) = stack.pop() {
            if subtree.len() > LEAF_SIZE {
                stack.extend(split_at_median(rows, subtree));
            }
        }
        Ok(())
    })?;
    Ok(keyed.into_iter().map(|(_, vertex)| vertex).collect())
}

/// Splits at a multiple of [`LEAF_SIZE`], along the column with the widest range in a sample.
fn split_at_median<'a>(
    rows: &Rows<'_>,
    keyed: &'a mut [KeyedVertex],
) -> [&'a mut [KeyedVertex]; 2] {
    let get_offset = |vertex: u32, column: usize| vertex as usize * rows.width() + column;
    let sample = keyed.iter().step_by(keyed.len().div_ceil(SPLIT_SAMPLE_SIZE));
    let find_range = |column| {
        let offsets = sample.clone().map(|entry| get_offset(entry.1, column));
        let [min, max] = with_slice!(rows.stored(), values => find_min_max(offsets.map(|offset| widen(values[offset]))));
        (column, max - min)
    };
    let (column, range) =
        (0..rows.width()).map(find_range).max_by_key(|entry| entry.1.to_bits()).unwrap_or_default();
    // Keys relative to a median of three keep their precision where the split falls.
    let middle = keyed.len().div_ceil(LEAF_SIZE) / 2 * LEAF_SIZE;
    let [a, b, c] = [0, middle, keyed.len() - 1]
        .map(|index| rows.stored().get(get_offset(keyed[index].1, column)));
    let (origin, scale) = (a.min(b).max(a.max(b).min(c)), floor_power_of_two(range).recip());
    with_slice!(rows.stored(), values => for (key, vertex) in keyed.iter_mut() {
        *key = ((widen(values[get_offset(*vertex, column)]) - origin) * scale) as f32;
    });
    keyed.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0));
    keyed.split_at_mut(middle).into()
}
