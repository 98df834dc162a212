//! Incremental update of the neighborhood graph after rows are added.

use std::borrow::Cow;

use super::{GraphProblem, Neighborhood};
use crate::adjacency::{Adjacency, NONE, Neighbor, inverse_permutation};
use crate::error::Result;
use crate::isomap::settings::Isomap;
use crate::neighbors::{Filter, QueryKind, Search, Searchable};
use crate::parallel::Exec;

/// Distances within this relative difference may be equal up to rounding error.
const TIE_TOLERANCE: f64 = 1e-9;

impl Neighborhood {
    /// Returns the neighborhood of `problem`, whose leading rows are those of `self`. The graph
    /// equals one built from scratch under the same edge rule.
    pub fn with_added_rows(
        &self,
        problem: &GraphProblem<'_>,
        settings: &Isomap,
        exec: &Exec,
    ) -> Result<Self> {
        let rule = self.edge_rule.rule;
        let (mutual, conformal) = (self.edge_rule.mutual, self.edge_rule.conformal);
        let settings = Isomap { mutual, conformal, ..settings.clone() };
        let old_to_new = problem.unique_rows.map_old_vertices(&self.unique_rows);
        // Ties are broken by vertex index, so the old lists are valid only if the vertex order is
        // preserved.
        let can_reuse_lists = problem.preserves_distances && old_to_new.is_sorted_by(|a, b| a < b);
        let old = if can_reuse_lists {
            self.recover_neighbor_lists(rule.count().saturating_add(1), exec)?
        } else {
            None
        };
        let lists = match old {
            Some(old) => {
                problem.check_memory(rule, exec)?;
                problem.recall.set(self.recall);
                update_neighbor_lists(
                    problem.space,
                    problem.unique_rows.first.len(),
                    &old,
                    &old_to_new,
                    rule,
                    exec,
                )?
            }
            None => problem.search_neighbors(rule, exec)?,
        };
        Self::new(problem, &lists, rule, &settings, exec)
    }

    /// Each vertex's neighbors, nearest first, possibly followed by reverse edges, up to
    /// `max_length` entries. `None` if they were not stored.
    fn recover_neighbor_lists(
        &self,
        max_length: usize,
        exec: &Exec,
    ) -> Result<Option<Cow<'_, Adjacency>>> {
        if !self.edge_rule.is_plain() {
            return Ok(self.neighbor_lists.as_ref().map(Cow::Borrowed));
        }
        // In a plain graph, a vertex's neighbors are its shortest edges other than bridges.
        let graph = &self.graph.adjacency;
        let is_connected = self.labels.iter().all(|&label| label == 0);
        let unbridged = |vertex: usize| {
            let links = graph[vertex].iter().copied();
            links.filter(move |link| {
                is_connected || self.labels[link.index as usize] == self.labels[vertex]
            })
        };
        let list_length = |vertex: usize| {
            max_length.min(if is_connected {
                graph[vertex].len()
            } else {
                unbridged(vertex).count()
            })
        };
        let mut lists = Adjacency::zeroed((0..graph.len()).map(list_length));
        exec.for_each(lists.chunks_mut(graph.lists_per_task()), Vec::new, |links, mut chunk| {
            for vertex in chunk.lists() {
                links.clear();
                links.extend(unbridged(vertex));
                Neighbor::sort(links);
                let out = chunk.list_mut(vertex);
                out.copy_from_slice(&links[..out.len()]);
            }
            Ok(())
        })?;
        Ok(Some(Cow::Owned(lists)))
    }
}

/// The neighbor lists of all `vertex_count` vertices, from the `old` lists and searches that
/// involve added vertices.
fn update_neighbor_lists(
    space: &dyn Searchable,
    vertex_count: usize,
    old: &Adjacency,
    old_to_new: &[u32],
    rule: QueryKind,
    exec: &Exec,
) -> Result<Adjacency> {
    let count = rule.count();
    let search = |queries: &[u32], among: Option<&[u32]>, skip: Filter<'_>| {
        if queries.is_empty() || among.is_some_and(<[u32]>::is_empty) {
            return Ok(Adjacency::zeroed(queries.iter().map(|_| 0)));
        }
        let search = Search { queries, candidates: among, kind: rule, filter: skip };
        exec.stage("neighbors", queries.len(), || space.search(search, exec))
    };
    let new_to_old = inverse_permutation(old_to_new, vertex_count);
    let is_added = |vertex: u32| new_to_old[vertex as usize] == NONE;
    let added: Vec<_> = (0..vertex_count as u32).filter(|&vertex| is_added(vertex)).collect();

    // An added vertex enters an old list only if it is no farther than that list's k-th neighbor.
    let mut thresholds = vec![f64::INFINITY; vertex_count];
    for (links, &vertex) in old.iter().zip(old_to_new) {
        if let Some(last) = links.get(count - 1) {
            thresholds[vertex as usize] = last.distance * (1.0 + TIE_TOLERANCE);
        }
    }
    let added_neighbors = search(old_to_new, Some(&added), Filter::MaxDistance(&thresholds))?;
    let merged = |vertex: usize| {
        let old_vertex = new_to_old[vertex] as usize;
        let remapped = old[old_vertex]
            .iter()
            .map(|link| Neighbor { index: old_to_new[link.index as usize], ..*link });
        merge_sorted(remapped, added_neighbors[old_vertex].iter().copied())
    };

    let ranks_by_distance = space.ranks_by_distance();
    let ends_in_tie = |vertex: u32| {
        let mut tail = merged(vertex as usize).skip(count - 1);
        tail.next()
            .zip(tail.next())
            .is_some_and(|(last, next)| next.distance <= last.distance * (1.0 + TIE_TOLERANCE))
    };
    let needs_search =
        |&vertex: &u32| is_added(vertex) || (!ranks_by_distance && ends_in_tie(vertex));
    let searched: Vec<_> = (0..vertex_count as u32).filter(needs_search).collect();
    let found = search(&searched, None, Filter::Itself)?;

    let search_slots = inverse_permutation(&searched, vertex_count);
    let list_length = |vertex: usize| match search_slots[vertex] {
        NONE => {
            let old_vertex = new_to_old[vertex] as usize;
            count.min(old[old_vertex].len() + added_neighbors[old_vertex].len())
        }
        slot => found[slot as usize].len(),
    };
    let mut lists = Adjacency::zeroed((0..vertex_count).map(list_length));
    lists.update_lists(exec, |vertex, links| {
        match search_slots[vertex] {
            NONE => links.iter_mut().zip(merged(vertex)).for_each(|(out, link)| *out = link),
            slot => links.copy_from_slice(&found[slot as usize]),
        }
        Ok(())
    })?;
    Ok(lists)
}

/// Merges two sorted neighbor lists.
fn merge_sorted(
    a: impl Iterator<Item = Neighbor>,
    b: impl Iterator<Item = Neighbor>,
) -> impl Iterator<Item = Neighbor> {
    let (mut a, mut b) = (a.peekable(), b.peekable());
    std::iter::from_fn(move || {
        let is_next = |link: &Neighbor| a.peek().is_none_or(|other| link.key() < other.key());
        b.next_if(is_next).or_else(|| a.next())
    })
}
