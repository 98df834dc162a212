//! Precomputed distance matrices: validation, and the meaning of missing entries.
//!
//! [`Matrix::new`] validates a square matrix. In a [`Matrix`], a distance that is stored in one
//! direction is known in both, even if the other holds NaN. Infinity means unknown, and the
//! diagonal is ignored.

mod blanks;
mod matrix;
mod rounding;
mod row_hashes;
mod row_stats;
mod symmetrize;
mod validation;
mod zeros;

pub(crate) use blanks::check_square_row;
pub(crate) use matrix::{Matrix, rows_per_task};
pub(crate) use rounding::{SINGLE_ROUNDING, check_row, clamp_rounding, invalid_distance_error};
pub(crate) use row_hashes::RowHashes;
pub(crate) use zeros::check_query_zero;
