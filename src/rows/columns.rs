//! An inverted index of sparse rows: one posting list per column.

use rustc_hash::FxHashMap;

/// The initial capacity of a posting list that grows.
const FIRST_CAPACITY: usize = 2;

/// Slots per entry above which the index is compacted. Doubling leaves fewer than 4, so only
/// removals exceed it.
const MAX_SLOTS_PER_ENTRY: usize = 8;

/// Columns below this index are looked up in a direct table of at most 1 MB, and the others in a
/// hash map.
const TABLE_COLUMNS: usize = 1 << 18;

/// The number of list headers that fit in the L1 cache.
const CACHED_LISTS: usize = 1024;

/// For each column in use, the rows that store a value there, ascending.
///
/// All posting lists share two flat arrays. A list that exceeds its capacity moves to the end.
#[derive(Clone, Debug)]
pub(crate) struct ColumnIndex {
    /// The list index of each column below [`TABLE_COLUMNS`].
    table: Vec<u32>,
    hashed: FxHashMap<u32, u32>,
    /// List 0 stays empty, and represents every unused column. That avoids an unpredictable branch.
    lists: Vec<List>,
    entries: usize,
    rows: Vec<u32>,
    values: Vec<f64>,
}

#[derive(Clone, Copy, Debug, Default)]
struct List {
    start: usize,
    len: u32,
    capacity: u32,
}

/// One stored value.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub row: u32,
    pub column: u32,
    pub value: f64,
}

/// The rows that store a value in one column, and those values.
#[derive(Clone, Copy)]
pub(crate) struct Column<'a> {
    pub rows: &'a [u32],
    pub values: &'a [f64],
}

impl Default for ColumnIndex {
    fn default() -> Self {
        Self {
            table: Vec::new(),
            hashed: FxHashMap::default(),
            lists: vec![List::default()],
            entries: 0,
            rows: Vec::new(),
            values: Vec::new(),
        }
    }
}

impl ColumnIndex {
    /// An approximate upper bound on the bytes per entry.
    pub const BYTES_PER_ENTRY: usize = 64;

    /// Builds an index with no spare capacity. Within a column, `entries` must ascend by row.
    pub fn new(entries: impl Iterator<Item = Entry> + Clone) -> Self {
        let mut index = Self::with_column_capacity(entries.clone().map(|entry| entry.column));
        entries.for_each(|entry| index.push(entry));
        index
    }

    /// An empty index with one slot for each item of `columns`.
    pub fn with_column_capacity(columns: impl Iterator<Item = u32>) -> Self {
        let mut index = Self::default();
        // The table holds each column's entry count first, and its list index afterwards.
        columns.for_each(|column| *index.list_index_mut(column) += 1);
        let used = index.table.iter().filter(|&&count| count > 0).count() + index.hashed.len();
        // Unused columns write to the next free list too, which saves a branch on each.
        index.lists.resize(used + 2, List::default());
        let mut next = 1;
        let mut slots = 0;
        index.table.iter_mut().chain(index.hashed.values_mut()).for_each(|list_index| {
            let capacity = *list_index;
            index.lists[next as usize] = List { start: slots, len: 0, capacity };
            *list_index = next * u32::from(capacity > 0);
            next += u32::from(capacity > 0);
            slots += capacity as usize;
        });
        index.lists.pop();
        Self { rows: vec![0; slots], values: vec![0.0; slots], ..index }
    }

    #[inline(always)]
    fn list_index(&self, column: u32) -> usize {
        let list_index = match column as usize {
            offset @ ..TABLE_COLUMNS => self.table.get(offset),
            _ => self.hashed.get(&column),
        };
        list_index.map_or(0, |&list_index| list_index as usize)
    }

    #[inline(always)]
    fn list_index_mut(&mut self, column: u32) -> &mut u32 {
        let offset = column as usize;
        if offset >= TABLE_COLUMNS {
            return self.hashed.entry(column).or_default();
        }
        if offset >= self.table.len() {
            self.table.resize((offset + 1).next_power_of_two(), 0);
        }
        &mut self.table[offset]
    }

    /// Doubles the capacity of the list of `column`, and returns the list's index.
    #[cold]
    fn grow(&mut self, column: u32) -> usize {
        if self.list_index(column) == 0 {
            *self.list_index_mut(column) = self.lists.len() as u32;
            self.lists.push(List::default());
        }
        let list_index = self.list_index(column);
        let list = &mut self.lists[list_index];
        let old = list.start..list.start + list.len as usize;
        let capacity = FIRST_CAPACITY.max(2 * old.len()).min(u32::MAX as usize);
        list.start = self.rows.len();
        list.capacity = capacity as u32;
        self.rows.extend_from_within(old.clone());
        self.values.extend_from_within(old);
        self.rows.resize(list.start + capacity, 0);
        self.values.resize(list.start + capacity, 0.0);
        list_index
    }

    /// Adds an entry, whose row must come after the others of its column.
    #[inline(always)]
    pub fn push(&mut self, entry: Entry) {
        let mut list_index = self.list_index(entry.column);
        if self.lists[list_index].len == self.lists[list_index].capacity {
            list_index = self.grow(entry.column);
        }
        let list = &mut self.lists[list_index];
        let slot = list.start + list.len as usize;
        self.rows[slot] = entry.row;
        self.values[slot] = entry.value;
        list.len += 1;
        self.entries += 1;
    }

    /// Touches the list headers of `columns` in a branch-free loop, so that their cache misses
    /// overlap.
    #[inline]
    pub fn prefetch(&self, columns: &[u32]) {
        if self.lists.len() > CACHED_LISTS {
            let lens = columns.iter().map(|&column| self.lists[self.list_index(column)].len);
            std::hint::black_box(lens.fold(0, u32::max));
        }
    }

    /// Adds a row that comes after the others.
    pub fn push_row(&mut self, row: u32, columns: &[u32], values: &[f64]) {
        self.prefetch(columns);
        for (&column, &value) in columns.iter().zip(values) {
            self.push(Entry { row, column, value });
        }
    }

    /// Deletes `row`, whose entries are in `columns`, and decrements the later row indices.
    pub fn remove_row(&mut self, row: u32, columns: &[u32]) {
        for &column in columns {
            let list_index = self.list_index(column);
            let list = &mut self.lists[list_index];
            let end = list.start + list.len as usize;
            let Ok(offset) = self.rows[list.start..end].binary_search(&row) else { continue };
            let slot = list.start + offset;
            self.rows.copy_within(slot + 1..end, slot);
            self.values.copy_within(slot + 1..end, slot);
            list.len -= 1;
            self.entries -= 1;
        }
        self.rows.iter_mut().for_each(|other| *other -= u32::from(*other > row));
        if self.rows.len() > MAX_SLOTS_PER_ENTRY * self.entries {
            *self = Self::new(self.entries());
        }
    }

    /// The posting list of `column`, which is empty if no row stores it.
    #[inline(always)]
    pub fn column(&self, column: usize) -> Column<'_> {
        let list = &self.lists[self.list_index(column as u32)];
        let slots = list.start..list.start + list.len as usize;
        Column { rows: &self.rows[slots.clone()], values: &self.values[slots] }
    }

    fn entries(&self) -> impl Iterator<Item = Entry> + Clone {
        (0..self.table.len() as u32).chain(self.hashed.keys().copied()).flat_map(|column| {
            let stored = self.column(column as usize).iter();
            stored.map(move |(row, value)| Entry { row: row as u32, column, value })
        })
    }
}

impl<'a> Column<'a> {
    /// Each row with its value.
    #[inline(always)]
    pub fn iter(self) -> impl Iterator<Item = (usize, f64)> + Clone + 'a {
        self.rows.iter().zip(self.values).map(|(&row, &value)| (row as usize, value))
    }

    /// The entries whose row index is in `rows`.
    #[inline]
    pub fn within(self, rows: std::ops::Range<usize>) -> Self {
        let start = self.rows.partition_point(|&row| (row as usize) < rows.start);
        let end = self.rows.partition_point(|&row| (row as usize) < rows.end);
        Self { rows: &self.rows[start..end], values: &self.values[start..end] }
    }
}
