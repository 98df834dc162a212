//! Parallel construction of a graph's adjacency lists.
//!
//! A vertex's list is the union of entries that are already listed for it, and of messages from
//! other vertices. Each producer partitions its messages into buckets of consecutive destination
//! vertices, and one thread fills the lists of a bucket.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::adjacency::{Adjacency, NONE, Neighbor};
use crate::error::Result;
use crate::parallel::{Exec, ranges};

/// Minimum entries per bucket: a smaller bucket does not amortize a thread.
const MIN_BUCKET_ENTRIES: usize = 1 << 14;
/// Maximum bucket count, since every bucket reads from every producer.
const MAX_BUCKETS: usize = 256;

/// A destination vertex, and an entry for its list.
pub(super) type Message = (u32, Neighbor);

/// The messages of one producer, partitioned by destination bucket.
struct Outbox {
    starts: Vec<usize>,
    messages: Vec<Message>,
}

impl Outbox {
    fn new(emitted: &[Message], shift: u32, bucket_count: usize) -> Self {
        let bucket = |entry: &Message| entry.0 as usize >> shift;
        let mut starts = vec![0; bucket_count + 2];
        emitted.iter().for_each(|entry| starts[bucket(entry) + 2] += 1);
        for offset in 2..starts.len() {
            starts[offset] += starts[offset - 1];
        }
        let mut messages = vec![Message::default(); emitted.len()];
        for entry in emitted {
            let next = &mut starts[bucket(entry) + 1];
            messages[*next] = *entry;
            *next += 1;
        }
        Self { starts, messages }
    }

    fn get_bucket(&self, bucket: usize) -> &[Message] {
        &self.messages[self.starts[bucket]..self.starts[bucket + 1]]
    }
}

/// For each of `len` vertices, the entries of `listed(vertex)` and of the messages to it, sorted by
/// neighbor index. Of parallel edges the shortest is kept.
///
/// `emit` appends the messages of a vertex range. `entry_count` estimates the total number of
/// entries.
pub(super) fn assemble<List: ExactSizeIterator<Item = Neighbor>>(
    len: usize,
    entry_count: usize,
    listed: impl Fn(usize) -> List + Sync,
    emit: impl Fn(Range<usize>, &mut Vec<Message>) + Sync,
    exec: &Exec,
) -> Result<Adjacency> {
    let target_bucket_count = (entry_count / MIN_BUCKET_ENTRIES).clamp(1, MAX_BUCKETS);
    let bucket_size = len.div_ceil(target_bucket_count).next_power_of_two();
    let bucket_count = len.div_ceil(bucket_size);
    let outboxes = exec.map(ranges(len, bucket_size), Vec::new, |emitted, vertices| {
        emitted.clear();
        emit(vertices, emitted);
        Ok(Outbox::new(emitted, bucket_size.ilog2(), bucket_count))
    })?;
    let received =
        |bucket: usize| outboxes.iter().flat_map(move |outbox| outbox.get_bucket(bucket));

    let mut sizes = vec![0u32; len];
    exec.each(sizes.chunks_mut(bucket_size).enumerate(), |(bucket, sizes)| {
        let first = bucket * bucket_size;
        sizes
            .iter_mut()
            .zip(first..)
            .for_each(|(size, vertex)| *size = listed(vertex).len() as u32);
        received(bucket).for_each(|entry| sizes[entry.0 as usize - first] += 1);
    })?;

    let mut lists = Adjacency::zeroed(sizes.iter().map(|&size| size as usize));
    let has_parallel_edges = AtomicBool::new(false);
    let chunks = lists.chunks_mut(bucket_size).into_iter().zip(sizes.chunks_mut(bucket_size));
    exec.each(chunks.enumerate(), |(bucket, (mut chunk, unfilled))| {
        let first = bucket * bucket_size;
        received(bucket).for_each(|&(vertex, entry)| {
            let unfilled = &mut unfilled[vertex as usize - first];
            *unfilled -= 1;
            chunk.list_mut(vertex as usize)[*unfilled as usize] = entry;
        });
        for vertex in chunk.lists() {
            let list = chunk.list_mut(vertex);
            list.iter_mut().zip(listed(vertex)).for_each(|(slot, entry)| *slot = entry);
            list.sort_unstable_by_key(|entry| entry.index);
            if mark_parallel_edges(list) {
                has_parallel_edges.store(true, Relaxed);
            }
        }
    })?;
    if has_parallel_edges.into_inner() {
        lists.retain(|_, entry| entry.index != NONE);
    }
    Ok(lists)
}

/// Writes the minimum distance into the last entry of each neighbor, and sets the index of its
/// other entries to [`NONE`]. Returns whether there were any. Requires a sorted `list`.
fn mark_parallel_edges(list: &mut [Neighbor]) -> bool {
    let mut has_parallel_edges = false;
    for offset in 1..list.len() {
        if list[offset - 1].index == list[offset].index {
            list[offset].distance = list[offset].distance.min(list[offset - 1].distance);
            list[offset - 1].index = NONE;
            has_parallel_edges = true;
        }
    }
    has_parallel_edges
}
