//! Answers queries in the order that suits an index, and returns the lists in the caller's order.

use std::ops::Range;
use std::sync::Mutex;

use super::{Filter, QueryKind, Search, check_search_memory};
use crate::adjacency::{Adjacency, Neighbor, inverse_permutation};
use crate::error::Result;
use crate::parallel::{Exec, lock, ranges};

/// The output lists that share one lock. Threads then seldom contend.
const LISTS_PER_LOCK: usize = 256;

pub(super) struct QueryOrder<'a> {
    /// A permutation of the positions in `search.queries`.
    pub positions: &'a [u32],
    /// The queries per task.
    pub batch_size: usize,
    pub search: Search<'a>,
    /// The size of the index.
    pub vertex_count: usize,
}

impl QueryOrder<'_> {
    /// The lists of all the queries. `answer` returns those of a range of `self.positions`.
    pub fn collect<S>(
        &self,
        exec: &Exec,
        scratch: impl Fn() -> S + Sync,
        answer: impl Fn(&mut S, Range<usize>) -> Result<Adjacency> + Sync,
    ) -> Result<Adjacency> {
        let Self { positions, batch_size, .. } = *self;
        let query_count = positions.len();
        if query_count == 1 {
            return answer(&mut scratch(), 0..1);
        }
        let batches = ranges(query_count, batch_size);
        let check_memory = |list_count, neighbor_count| {
            check_search_memory(Adjacency::bytes(list_count, neighbor_count), query_count)
        };
        let Some(list_size) = self.get_fixed_list_size() else {
            // These lists have no size limit, so memory is checked as they grow.
            let parts = exec.map(batches, scratch, |state, batch| {
                let part = answer(state, batch)?;
                check_memory(part.len(), part.entries().len()).map(|()| part)
            })?;
            check_memory(query_count, parts.iter().map(|part| part.entries().len()).sum())?;
            let steps = inverse_permutation(positions, query_count);
            let get_list =
                |step: u32| &parts[step as usize / batch_size][step as usize % batch_size];
            let mut lists = Adjacency::zeroed(steps.iter().map(|&step| get_list(step).len()));
            lists.update_lists(exec, |position, list| {
                list.copy_from_slice(get_list(steps[position]));
                Ok(())
            })?;
            return Ok(lists);
        };
        check_memory(query_count, query_count * list_size)?;
        let mut lists = Adjacency::zeroed(std::iter::repeat_n(list_size, query_count));
        let shards: Vec<Mutex<&mut [Neighbor]>> =
            lists.entries_mut().chunks_mut(LISTS_PER_LOCK * list_size).map(Mutex::new).collect();
        exec.for_each(batches, scratch, |state, batch| {
            let part = answer(state, batch.clone())?;
            for (&position, list) in positions[batch].iter().zip(part.iter()) {
                let mut shard = lock(&shards[position as usize / LISTS_PER_LOCK]);
                shard[position as usize % LISTS_PER_LOCK * list_size..][..list_size]
                    .copy_from_slice(list);
            }
            Ok(())
        })?;
        drop(shards);
        Ok(lists)
    }

    /// The neighbor count of every query, if it is known in advance.
    fn get_fixed_list_size(&self) -> Option<usize> {
        match (self.search.kind, self.search.filter) {
            (QueryKind::Nearest(count), Filter::None | Filter::Itself) => {
                (1..self.vertex_count).contains(&count).then_some(count)
            }
            _ => None,
        }
    }
}
