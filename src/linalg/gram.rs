//! Symmetric rank-k updates (SYRK), at half the cost of a general product.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, MatMut, MatRef, Par};
use ndarray::{ArrayView2, ArrayViewMut2};

use crate::parallel::ranges;

/// `out += a' * a` on and below the diagonal, for matrices contiguous by rows.
pub(crate) fn add_lower_gram(out: ArrayViewMut2<'_, f64>, a: ArrayView2<'_, f64>) {
    let (rows, columns) = a.dim();
    let a = MatRef::from_row_major_slice(a.to_slice().expect("contiguous rows"), rows, columns);
    let values = out.into_slice().expect("contiguous rows");
    // The lower triangle by rows is the upper by columns, which is the order that faer writes in.
    let out = MatMut::from_column_major_slice_mut(values, columns, columns);
    let full = BlockStructure::Rectangular;
    matmul(
        out,
        BlockStructure::TriangularUpper,
        Accum::Add,
        a.transpose(),
        full,
        a,
        full,
        1.0,
        Par::Seq,
    );
}

/// Copies the lower triangle of a square matrix over the upper.
pub(crate) fn mirror(matrix: ArrayViewMut2<'_, f64>) {
    let (len, values) = (matrix.nrows(), matrix.into_slice().expect("a row-major matrix"));
    for rows in ranges(len, 16) {
        for column in rows.start..len {
            for row in rows.start..rows.end.min(column) {
                values[row * len + column] = values[column * len + row];
            }
        }
    }
}
