//! Search in a precomputed distance matrix, dense or sparse.

use super::{Search, Searchable, TopK, collect_batches};
use crate::adjacency::{Adjacency, NONE, Neighbor, inverse_permutation};
use crate::duplicates::UniqueRows;
use crate::error::{Result, ensure};
use crate::parallel::Exec;
use crate::precomputed::{Matrix, check_query_zero, check_row, rows_per_task};
use crate::rows::{Row, Rows};

/// The distances among the training samples.
pub(crate) struct PrecomputedSpace<'a> {
    pub matrix: Matrix<'a>,
    unique_rows: UniqueRows,
    /// For each vertex, the matrix rows that hold its distances.
    sources: Adjacency,
}

impl<'a> PrecomputedSpace<'a> {
    pub fn new(matrix: Matrix<'a>, unique_rows: UniqueRows) -> Self {
        // In an incomplete matrix, each duplicate may store distances that the others do not.
        let is_needed = |&(&vertex, row): &(&u32, u32)| {
            !matrix.is_complete || unique_rows.first[vertex as usize] == row
        };
        let rows = unique_rows.vertex.iter().zip(0..).filter(is_needed);
        let rows = rows.map(|(&vertex, row)| (vertex, Neighbor { index: row, distance: 0.0 }));
        let sources = Adjacency::from_pairs(unique_rows.first.len(), rows);
        Self { matrix, unique_rows, sources }
    }
}

impl Searchable for PrecomputedSpace<'_> {
    fn search(&self, search: Search<'_>, exec: &Exec) -> Result<Adjacency> {
        let batch_size = self.matrix.rows_per_task();
        select_neighbors(&self.unique_rows, search, batch_size, exec, |selector, buffer| {
            for source in &self.sources[selector.query as usize] {
                let row = source.index as usize;
                selector.push_row(self.matrix.read(row, buffer));
                self.matrix.one_sided(row).iter().for_each(|&entry| selector.push(entry));
            }
            Ok(())
        })
    }

    fn max_neighbor_count(&self) -> Option<usize> {
        self.matrix.max_neighbor_count()
    }
}

/// The distances from new samples (rows) to the training samples (columns).
pub(crate) struct PrecomputedQueries<'a> {
    rows: Rows<'a>,
    unique_rows: &'a UniqueRows,
    /// The distances from each vertex to its neighbors, if the model has them.
    training_lists: Option<&'a Adjacency>,
}

impl<'a> PrecomputedQueries<'a> {
    pub fn new(
        rows: Rows<'a>,
        unique_rows: &'a UniqueRows,
        training_lists: Option<&'a Adjacency>,
    ) -> Result<Self> {
        let (column_count, sample_count) = (rows.width(), unique_rows.vertex.len());
        ensure!(
            column_count == sample_count,
            InvalidInput,
            "precomputed distances need a column for each of the {sample_count} training samples, \
             not {column_count}"
        );
        Ok(Self { rows, unique_rows, training_lists })
    }

    /// Rejects a query at distance 0 from most of the distinct training samples, or from one whose
    /// neighbors are far from it.
    fn check_zeros(&self, query: u32, values: &[f64]) -> Result<()> {
        let first = &self.unique_rows.first;
        let zero_count = first.iter().filter(|&&row| values[row as usize] == 0.0).count();
        ensure!(
            zero_count <= (first.len() / 2).max(2),
            InvalidInput,
            "row {query} seems to use 0 for \"no edge\": it has {zero_count} zeros. Pass a sparse \
             matrix of the known distances, or use infinity for the others"
        );
        let Some(training_lists) = self.training_lists else { return Ok(()) };
        for (&row, neighbors) in first.iter().zip(training_lists.iter()) {
            if values[row as usize] == 0.0 {
                let as_row =
                    |entry: &Neighbor| (first[entry.index as usize] as usize, entry.distance);
                check_query_zero(
                    query as usize,
                    values,
                    row as usize,
                    neighbors.iter().map(as_row),
                )?;
            }
        }
        Ok(())
    }
}

impl Searchable for PrecomputedQueries<'_> {
    fn search(&self, search: Search<'_>, exec: &Exec) -> Result<Adjacency> {
        let batch_size = rows_per_task(&self.rows);
        select_neighbors(self.unique_rows, search, batch_size, exec, |selector, buffer| {
            let row = self.rows.read(selector.query as usize, buffer);
            check_row(selector.query as usize, row)?;
            selector.push_row(row);
            if selector.zero_count > 0 && row.columns.is_none() {
                self.check_zeros(selector.query, row.values)?;
            }
            Ok(())
        })
    }
}

/// Answers `search`. `push_distances` passes the selector all known distances of its current query.
fn select_neighbors(
    unique_rows: &UniqueRows,
    search: Search<'_>,
    batch_size: usize,
    exec: &Exec,
    push_distances: impl Fn(&mut Selector<'_>, &mut Vec<f64>) -> Result<()> + Sync,
) -> Result<Adjacency> {
    let allowed = search
        .candidates
        .map(|candidates| inverse_permutation(candidates, unique_rows.first.len()));
    let scratch = || (Selector::new(unique_rows, search, allowed.as_deref()), Vec::new());
    collect_batches(
        search.queries.len(),
        batch_size,
        exec,
        scratch,
        |(selector, buffer), batch, lists| {
            for &query in &search.queries[batch.clone()] {
                selector.query = query;
                push_distances(selector, buffer)?;
                selector.finish(lists);
            }
            exec.advance(batch.len())
        },
    )
}

/// Selects the neighbors of one query at a time, from its distances to training rows.
struct Selector<'a> {
    unique_rows: &'a UniqueRows,
    search: Search<'a>,
    allowed: Option<&'a [u32]>,
    query: u32,
    /// The zero distances pushed for the current query.
    zero_count: usize,
    top_k: TopK,
    /// If there are duplicates: the minimum distance pushed for each vertex, and the vertices
    /// pushed.
    min_distances: Vec<f64>,
    pushed_vertices: Vec<u32>,
}

impl<'a> Selector<'a> {
    fn new(unique_rows: &'a UniqueRows, search: Search<'a>, allowed: Option<&'a [u32]>) -> Self {
        let has_duplicates = unique_rows.first.len() < unique_rows.vertex.len();
        let min_distances =
            vec![f64::INFINITY; if has_duplicates { unique_rows.first.len() } else { 0 }];
        let top_k = TopK::new(search.kind);
        Self {
            unique_rows,
            search,
            allowed,
            query: 0,
            zero_count: 0,
            top_k,
            min_distances,
            pushed_vertices: Vec::new(),
        }
    }

    fn push_row(&mut self, row: Row<'_>) {
        for (offset, &distance) in row.values.iter().enumerate() {
            if distance <= self.top_k.threshold {
                let index = row.columns.map_or(offset as u32, |columns| columns[offset]);
                self.push(Neighbor { index, distance });
            }
        }
    }

    /// `entry.index` is a training row.
    #[inline]
    fn push(&mut self, entry: Neighbor) {
        let distance = if entry.distance > 0.0 { entry.distance } else { 0.0 };
        self.zero_count += usize::from(distance == 0.0);
        let vertex = self.unique_rows.vertex[entry.index as usize];
        let is_allowed = self.allowed.is_none_or(|allowed| allowed[vertex as usize] != NONE);
        if distance == f64::INFINITY
            || !is_allowed
            || self.search.filter.excludes(self.query, vertex)
        {
            return;
        }
        let Some(min_distance) = self.min_distances.get_mut(vertex as usize) else {
            return self.top_k.push(vertex, distance);
        };
        // A vertex's first distance keeps the threshold tight. The minimum ones are selected at the
        // end.
        if *min_distance == f64::INFINITY {
            self.pushed_vertices.push(vertex);
            self.top_k.push(vertex, distance);
        }
        *min_distance = min_distance.min(distance);
    }

    fn finish(&mut self, lists: &mut Adjacency) {
        if !self.pushed_vertices.is_empty() {
            self.top_k = TopK::new(self.search.kind);
        }
        for vertex in self.pushed_vertices.drain(..) {
            let distance =
                std::mem::replace(&mut self.min_distances[vertex as usize], f64::INFINITY);
            self.top_k.push(vertex, distance);
        }
        self.top_k.drain_into(self.search.kind, lists);
        self.zero_count = 0;
    }
}
