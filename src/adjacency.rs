//! Adjacency lists in compressed sparse row (CSR) form, for graphs and for search results.

use bytemuck::Zeroable;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::parallel::{Exec, ranges};

/// Target number of entries per parallel task: large enough to amortize scheduling.
const ENTRIES_PER_TASK: usize = 1 << 15;

/// One entry of an adjacency list: a neighbor's index and its distance (the edge weight). Packed
/// into 12 bytes, because shortest-path sweeps are limited by memory bandwidth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, Zeroable)]
#[repr(C, packed(4))]
pub(crate) struct Neighbor {
    pub index: u32,
    pub distance: f64,
}

impl Neighbor {
    /// A sort key: by distance, then by index. Distances are nonnegative, so their bit patterns
    /// sort in the same order.
    #[inline(always)]
    pub fn key(self) -> (u64, u32) {
        (self.distance.to_bits(), self.index)
    }

    /// Sorts `neighbors` by [`Self::key`].
    pub fn sort(neighbors: &mut [Self]) {
        neighbors.sort_unstable_by_key(|neighbor| neighbor.key());
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Adjacency {
    starts: Vec<usize>,
    entries: Vec<Neighbor>,
}

impl Adjacency {
    /// The size in bytes of `list_count` lists with `entry_count` entries in total.
    pub fn bytes(list_count: usize, entry_count: usize) -> f64 {
        (size_of::<usize>() * list_count) as f64 + size_of::<Neighbor>() as f64 * entry_count as f64
    }

    pub fn with_capacity(list_count: usize, entry_count: usize) -> Self {
        let mut starts = Vec::with_capacity(list_count + 1);
        starts.push(0);
        Self { starts, entries: Vec::with_capacity(entry_count) }
    }

    /// Builds `list_count` lists from `(list index, entry)` pairs, keeping their order in each
    /// list.
    pub fn from_pairs(
        list_count: usize,
        pairs: impl Iterator<Item = (u32, Neighbor)> + Clone,
    ) -> Self {
        let (starts, entries) = group_by_key(list_count, pairs);
        Self { starts, entries }
    }

    /// Zero-filled lists with the lengths `sizes`. The pages are not touched until they are
    /// written.
    pub fn zeroed(sizes: impl ExactSizeIterator<Item = usize>) -> Self {
        let mut starts = Self::with_capacity(sizes.len(), 0).starts;
        let mut total = 0;
        starts.extend(sizes.map(|size| {
            total += size;
            total
        }));
        Self { starts, entries: bytemuck::zeroed_vec(total) }
    }

    /// The number of lists that hold about [`ENTRIES_PER_TASK`] entries.
    pub fn lists_per_task(&self) -> usize {
        ENTRIES_PER_TASK.div_ceil(1 + self.entries.len() / self.len().max(1))
    }

    /// Splits the lists into disjoint mutable chunks of `lists_per_chunk` lists.
    pub fn chunks_mut(&mut self, lists_per_chunk: usize) -> Vec<AdjacencyChunk<'_>> {
        let mut remaining = self.entries.as_mut_slice();
        let starts = &self.starts;
        let chunk = |lists: std::ops::Range<usize>| {
            let entries;
            (entries, remaining) = std::mem::take(&mut remaining)
                .split_at_mut(starts[lists.end] - starts[lists.start]);
            AdjacencyChunk { first: lists.start, starts: &starts[lists.start..=lists.end], entries }
        };
        ranges(starts.len() - 1, lists_per_chunk).map(chunk).collect()
    }

    /// Calls `update(list index, entries)` for each list, in parallel.
    pub fn update_lists(
        &mut self,
        exec: &Exec,
        update: impl Fn(usize, &mut [Neighbor]) -> Result<()> + Sync,
    ) -> Result<()> {
        exec.for_each(
            self.chunks_mut(self.lists_per_task()),
            || (),
            |_, mut chunk| chunk.lists().try_for_each(|list| update(list, chunk.list_mut(list))),
        )
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[cfg(feature = "python")]
    pub fn starts(&self) -> &[usize] {
        &self.starts
    }

    pub fn entries(&self) -> &[Neighbor] {
        &self.entries
    }

    pub fn entries_mut(&mut self) -> &mut [Neighbor] {
        &mut self.entries
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[Neighbor]> + Clone {
        self.iter_from(0)
    }

    #[inline(always)]
    pub fn iter_from(&self, first: usize) -> impl ExactSizeIterator<Item = &[Neighbor]> + Clone {
        self.starts[first..].array_windows().map(|&[start, end]| &self.entries[start..end])
    }

    /// Appends a list, and returns its entries.
    pub fn push(&mut self, entries: impl IntoIterator<Item = Neighbor>) -> &mut [Neighbor] {
        let start = self.entries.len();
        self.entries.extend(entries);
        self.starts.push(self.entries.len());
        &mut self.entries[start..]
    }

    pub fn append(&mut self, other: &Self) {
        let offset = self.entries.len();
        self.starts.extend(other.starts[1..].iter().map(|start| start + offset));
        self.entries.extend_from_slice(&other.entries);
    }

    /// A copy of the lists with the indices `order`, in that order.
    pub fn select(&self, order: &[u32]) -> Self {
        let mut selected =
            Self::with_capacity(order.len(), self.entries.len() / self.len().max(1) * order.len());
        for &list in order {
            selected.push(self[list as usize].iter().copied());
        }
        selected
    }

    /// A copy with each list truncated to `max_len` entries.
    pub fn truncated(&self, max_len: usize, exec: &Exec) -> Result<Self> {
        let mut truncated = Self::zeroed(self.iter().map(|entries| entries.len().min(max_len)));
        truncated.update_lists(exec, |list, entries| {
            entries.copy_from_slice(&self[list][..entries.len()]);
            Ok(())
        })?;
        Ok(truncated)
    }

    /// Replaces each entry's `index` by `new_indices[index]`.
    pub fn reindexed(mut self, new_indices: &[u32]) -> Self {
        self.entries.iter_mut().for_each(|entry| entry.index = new_indices[entry.index as usize]);
        self
    }

    /// Keeps only the entries for which `keep(list index, entry)` is true.
    pub fn retain(&mut self, keep: impl Fn(usize, Neighbor) -> bool) {
        let mut start = 0;
        let mut retained_count = 0;
        for (list, end) in self.starts[1..].iter_mut().enumerate() {
            for offset in start..*end {
                let entry = self.entries[offset];
                self.entries[retained_count] = entry;
                retained_count += usize::from(keep(list, entry));
            }
            start = *end;
            *end = retained_count;
        }
        self.entries.truncate(retained_count);
        self.entries.shrink_to_fit();
    }
}

/// A mutable view of consecutive lists of an [`Adjacency`].
pub(crate) struct AdjacencyChunk<'a> {
    first: usize,
    starts: &'a [usize],
    entries: &'a mut [Neighbor],
}

impl AdjacencyChunk<'_> {
    /// The indices of the lists in this chunk.
    pub fn lists(&self) -> std::ops::Range<usize> {
        self.first..self.first + self.starts.len() - 1
    }

    #[inline(always)]
    pub fn list_mut(&mut self, list: usize) -> &mut [Neighbor] {
        let offset = list - self.first;
        &mut self.entries
            [self.starts[offset] - self.starts[0]..self.starts[offset + 1] - self.starts[0]]
    }
}

impl Default for Adjacency {
    fn default() -> Self {
        Self::with_capacity(0, 0)
    }
}

impl std::ops::Index<usize> for Adjacency {
    type Output = [Neighbor];

    #[inline(always)]
    fn index(&self, list: usize) -> &[Neighbor] {
        &self.entries[self.starts[list]..self.starts[list + 1]]
    }
}

impl<L: IntoIterator<Item = Neighbor>> FromIterator<L> for Adjacency {
    fn from_iter<I: IntoIterator<Item = L>>(lists: I) -> Self {
        let mut adjacency = Self::default();
        for list in lists {
            adjacency.push(list);
        }
        adjacency
    }
}

/// The sentinel for a missing index.
pub(crate) const NONE: u32 = u32::MAX;

/// The indices `0..len`.
pub(crate) fn arange(len: usize) -> Vec<u32> {
    (0..len as u32).collect()
}

/// For each index in `0..len`, its position in `order`, or [`NONE`] if it is absent.
pub(crate) fn inverse_permutation(order: &[u32], len: usize) -> Vec<u32> {
    let mut positions = vec![NONE; len];
    for (position, &index) in order.iter().enumerate() {
        positions[index as usize] = position as u32;
    }
    positions
}

/// A stable counting sort of `(list index, entry)` pairs into CSR layout: the `list_count + 1`
/// offsets, and the entries.
pub(crate) fn group_by_key<T: Copy + Default>(
    list_count: usize,
    pairs: impl Iterator<Item = (u32, T)> + Clone,
) -> (Vec<usize>, Vec<T>) {
    let mut starts = vec![0; list_count + 2];
    pairs.clone().for_each(|(list, _)| starts[list as usize + 2] += 1);
    for list in 2..starts.len() {
        starts[list] += starts[list - 1];
    }
    let mut entries = vec![T::default(); starts[list_count + 1]];
    pairs.for_each(|(list, entry)| {
        let next = &mut starts[list as usize + 1];
        entries[*next] = entry;
        *next += 1;
    });
    starts.pop();
    (starts, entries)
}
