//! NaN entries, as in a triangular matrix whose other half was left blank.

use super::matrix::{Layout, detect_layout};
use super::rounding::check_entries;
use crate::error::{Result, ensure};
use crate::rows::{Row, Rows};

/// Requires that each NaN in `row`, which is row `index` of the square matrix `rows`, has a finite
/// mirror entry.
pub(super) fn check_blanks(rows: &Rows<'_>, index: usize, row: Row<'_>) -> Result<()> {
    let mut blanks = row.entries().filter(|entry| entry.1.is_nan()).peekable();
    // The zeros in the empty half of a triangular matrix are not distances.
    let is_triangular =
        blanks.peek().is_some() && matches!(detect_layout(rows), Layout::Upper | Layout::Lower);
    for (column, _) in blanks {
        ensure!(
            column != index,
            InvalidInput,
            "the distance between row {index} and itself is NaN; pass 0 on the diagonal"
        );
        let offset = match rows.is_sparse() {
            true => rows.offset(column, index),
            false => Some(column * rows.len() + index),
        };
        let mirror = offset.map(|offset| rows.stored().get(offset));
        ensure!(
            !is_triangular && mirror.is_some_and(f64::is_finite),
            InvalidInput,
            "the distance between rows {index} and {column} is NaN, and entry ({column}, {index}) \
             does not hold it either; pass infinity for an unknown distance"
        );
    }
    Ok(())
}

/// Like [`check_row`](super::check_row), for a row of the square matrix `rows`, in which a NaN may
/// stand for its mirror entry.
pub(crate) fn check_square_row(rows: &Rows<'_>, index: usize, row: Row<'_>) -> Result<()> {
    check_entries(index, row, f64::is_nan)?;
    check_blanks(rows, index, row)
}
