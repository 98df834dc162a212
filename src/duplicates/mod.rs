//! Duplicate detection. All the duplicates of a sample map to one vertex of the graph.
//!
//! - [`UniqueRows::find`]: rows with equal values.
//! - [`find_metric_duplicates`]: unequal rows that a built-in metric maps to the same point.
//! - [`find_matrix_duplicates`] and [`DuplicateTest`]: samples known only by their distances.

mod distance_test;
mod matrix;
mod matrix_order;
mod merged_rows;
mod metric_duplicates;
mod unique_rows;

pub(crate) use distance_test::{DuplicateSets, DuplicateTest};
pub(crate) use matrix::find_matrix_duplicates;
pub(crate) use merged_rows::MergedRows;
pub(crate) use metric_duplicates::find_metric_duplicates;
pub(crate) use unique_rows::UniqueRows;
