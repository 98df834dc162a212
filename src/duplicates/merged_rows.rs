//! The rows that were merged into a vertex with different values.

use super::UniqueRows;
use crate::adjacency::arange;
use crate::rows::Rows;

/// Merging within a rounding error is not transitive, so added rows can change which of the old
/// rows are duplicates. `partial_fit` needs their original values to equal a fit on all rows.
pub(crate) struct MergedRows {
    /// The input row number of each of `rows`.
    pub row_numbers: Vec<u32>,
    pub rows: Rows<'static>,
}

impl MergedRows {
    /// Whether these rows can belong to an input of `row_count` rows and `column_count` columns.
    pub fn is_consistent(&self, row_count: usize, column_count: usize) -> bool {
        (self.rows.len(), self.rows.width()) == (self.row_numbers.len(), column_count)
            && self.row_numbers.iter().all(|&row| (row as usize) < row_count)
    }

    /// Returns the original input rows, followed by `new_rows`.
    pub fn restore_and_append(
        &self,
        vertex_rows: &Rows<'_>,
        unique_rows: &UniqueRows,
        new_rows: &Rows<'_>,
    ) -> Rows<'static> {
        let mut sources = unique_rows.vertex.clone();
        for (&row, source) in self.row_numbers.iter().zip(vertex_rows.len() as u32..) {
            sources[row as usize] = source;
        }
        let stored = vertex_rows.select_and_append(&arange(vertex_rows.len()), &self.rows);
        stored.select_and_append(&sources, new_rows)
    }
}
