//! The sweep order of a contraction hierarchy: a topological order of its upward edges.

use super::contraction::Node;

/// A contracted vertex with a higher degree than this is near the top of the hierarchy.
const TOP_DEGREE: usize = 40;

/// Orders the vertices: the core, then the top of the hierarchy, then the others, each after all
/// its upward neighbors. Also returns the size of the core. A depth-first
/// postorder keeps neighbors close in memory.
pub(super) fn order_by_level(vertices: &[Node]) -> (Vec<u32>, usize) {
    let mut visited: Vec<_> = vertices.iter().map(|vertex| !vertex.is_contracted).collect();
    let mut order: Vec<_> =
        (0..vertices.len() as u32).filter(|&vertex| visited[vertex as usize]).collect();
    let (core, mut stack) = (order.len(), Vec::new());
    for min_degree in [TOP_DEGREE + 1, 0] {
        for (start, vertex) in
            vertices.iter().enumerate().filter(|pair| pair.1.edges.len() >= min_degree)
        {
            if !std::mem::replace(&mut visited[start], true) {
                stack.push((start as u32, vertex.edges.iter()));
            }
            while let Some((vertex, edges)) = stack.last_mut() {
                if let Some(edge) = edges.find(|edge| !visited[edge.index as usize]) {
                    visited[edge.index as usize] = true;
                    stack.push((edge.index, vertices[edge.index as usize].edges.iter()));
                } else {
                    order.push(*vertex);
                    stack.pop();
                }
            }
        }
    }
    (order, core)
}
