//! Orthonormal bases.

use ndarray::{Array2, ArrayView2};

/// An orthonormal basis of the same shape as `rows` whose span contains theirs, by QR. Requires no
/// more rows than columns.
pub(crate) fn orthonormal_rows(rows: ArrayView2<'_, f64>) -> Array2<f64> {
    let basis = super::borrow(rows.t()).qr().compute_thin_Q();
    Array2::from_shape_fn(rows.dim(), |(row, column)| basis[(column, row)])
}
