//! Bridges: edges that join connected components at their closest pairs of vertices.

use super::{Components, Edge};
use crate::error::{Error, Result};
use crate::neighbors::{Filter, QueryKind, Search, Searchable};
use crate::parallel::Exec;
use crate::union_find::UnionFind;

/// A minimum spanning tree of the components.
pub(crate) fn spanning_bridges(
    space: &dyn Searchable,
    components: &Components,
    exec: &Exec,
) -> Result<Vec<Edge>> {
    run_boruvka(space, &components.to_union_find(), components.count, exec)
}

/// Borůvka's algorithm: each round joins every set to its nearest set, so there are at most
/// log2(sets) searches. `original_count` is the component count to report in an error.
fn run_boruvka(
    space: &dyn Searchable,
    sets: &UnionFind,
    original_count: usize,
    exec: &Exec,
) -> Result<Vec<Edge>> {
    let mut bridges = Vec::new();
    let mut components = Components::from_union_find(sets);
    while components.count > 1 {
        // The largest component is not queried, unless a sparse matrix stores distances only in its
        // rows.
        let largest = components.find_largest(|_| 1.0);
        let search = |queries: Vec<u32>| {
            exec.stage("bridges", queries.len(), || {
                find_min_outgoing_edges(space, &components, &queries, None, exec)
            })
        };
        let mut outgoing = search(components.vertices(|label| label != largest))?;
        if outgoing.is_empty() {
            outgoing = search(components.vertices(|label| label == largest))?;
        }
        if outgoing.is_empty() {
            return Err(disconnected_error(original_count));
        }
        outgoing.sort_unstable_by_key(Edge::key);
        bridges.extend(outgoing.into_iter().filter(|edge| sets.union(edge.a, edge.b)));
        components = Components::from_union_find(sets);
    }
    Ok(bridges)
}

/// One bridge for each pair of components with a known distance, and any more that connectivity
/// requires.
pub(crate) fn all_bridges(
    space: &dyn Searchable,
    components: &Components,
    exec: &Exec,
) -> Result<Vec<Edge>> {
    let count = components.count;
    crate::memory::check_memory(
        32.0 * (count as f64).powi(2),
        || format!("joining every pair of {count} components"),
        "bridge them along a tree instead",
    )?;
    let mut bridges = Vec::new();
    let searches = components.labels.iter().map(|&label| label as usize).sum();
    exec.stage("bridges", searches, || {
        (0..count as u32 - 1).try_for_each(|target| {
            let (queries, among) = (
                components.vertices(|label| label > target),
                components.vertices(|label| label == target),
            );
            find_min_outgoing_edges(space, components, &queries, Some(&among), exec)
                .map(|outgoing| bridges.extend(outgoing))
        })
    })?;
    let sets = components.to_union_find();
    for bridge in &bridges {
        sets.union(bridge.a, bridge.b);
    }
    bridges.extend(run_boruvka(space, &sets, count, exec)?);
    Ok(bridges)
}

/// The minimum outgoing edge of each component that contains one of `queries`, to a vertex of
/// `among`.
fn find_min_outgoing_edges(
    space: &dyn Searchable,
    components: &Components,
    queries: &[u32],
    among: Option<&[u32]>,
    exec: &Exec,
) -> Result<Vec<Edge>> {
    let lists = space.search(
        Search {
            queries,
            candidates: among,
            kind: QueryKind::Nearest(1),
            filter: Filter::SameComponent(&components.labels),
        },
        exec,
    )?;
    let mut outgoing: Vec<Option<Edge>> = vec![None; components.count];
    for (&query, neighbors) in queries.iter().zip(lists.iter()) {
        let min_edge = &mut outgoing[components.labels[query as usize] as usize];
        *min_edge = neighbors
            .iter()
            .map(|neighbor| Edge::new(query, neighbor.index, neighbor.distance))
            .chain(*min_edge)
            .min_by_key(Edge::key);
    }
    Ok(outgoing.into_iter().flatten().collect())
}

fn disconnected_error(components: usize) -> Error {
    let advice = "the sparse precomputed matrix stores no distances between them, so store more neighbors or pass all the distances";
    Error::Disconnected { components, advice }
}
