//! Dense linear algebra on `ndarray` views: the only user of faer. Every call runs on one thread.

pub(crate) mod cholesky;
pub(crate) mod gram;
pub(crate) mod ldl;
mod orthonormal;
pub(crate) mod symmetric;

use faer::{Accum, MatMut, MatRef, Par};
use ndarray::{Array2, ArrayView2, ArrayViewMut2};

pub(crate) use orthonormal::orthonormal_rows;

use crate::error::{Error, Result};

/// Borrows `view` as a faer matrix. Requires it to be contiguous in row-major or column-major
/// order.
fn borrow(view: ArrayView2<'_, f64>) -> MatRef<'_, f64> {
    let (rows, columns) = view.dim();
    match view.to_slice() {
        Some(values) => MatRef::from_row_major_slice(values, rows, columns),
        None => {
            let values = view.reversed_axes().to_slice().expect("a contiguous matrix");
            MatRef::from_column_major_slice(values, rows, columns)
        }
    }
}

/// `out += scale * a * b`, for matrices contiguous by rows or by columns.
pub(crate) fn add_product(
    out: ArrayViewMut2<'_, f64>,
    scale: f64,
    a: ArrayView2<'_, f64>,
    b: ArrayView2<'_, f64>,
) {
    if !out.is_standard_layout() {
        return add_product(out.reversed_axes(), scale, b.t(), a.t());
    }
    let (rows, columns) = out.dim();
    let values = out.into_slice().expect("a contiguous matrix");
    let out = MatMut::from_row_major_slice_mut(values, rows, columns);
    faer::linalg::matmul::matmul(out, Accum::Add, borrow(a), borrow(b), scale, Par::Seq);
}

/// `a * b`, for matrices contiguous by rows or by columns.
pub(crate) fn product(a: ArrayView2<'_, f64>, b: ArrayView2<'_, f64>) -> Array2<f64> {
    let mut out = Array2::zeros((a.nrows(), b.ncols()));
    add_product(out.view_mut(), 1.0, a, b);
    out
}

/// The eigenvalues of a symmetric matrix, descending, and its eigenvectors, one in each row.
pub(crate) fn symmetric_eigen(matrix: ArrayView2<'_, f64>) -> Result<(Vec<f64>, Array2<f64>)> {
    let n = matrix.nrows();
    let eigen = borrow(matrix)
        .self_adjoint_eigen(faer::Side::Lower)
        .map_err(|_| Error::NotConverged { passes: 1 })?;
    let (values, vectors) = (eigen.S(), eigen.U());
    Ok((
        (0..n).rev().map(|i| values[i]).collect(),
        Array2::from_shape_fn((n, n), |(i, j)| vectors[(j, n - 1 - i)]),
    ))
}

/// The orthogonal polar factor U V' of a square matrix: the solution of the orthogonal Procrustes
/// problem.
pub(crate) fn nearest_orthogonal(matrix: ArrayView2<'_, f64>) -> Result<Array2<f64>> {
    let svd = borrow(matrix).svd().map_err(|_| Error::NotConverged { passes: 1 })?;
    let [left, right] =
        [svd.U(), svd.V()].map(|side| Array2::from_shape_fn(matrix.dim(), |(i, j)| side[(i, j)]));
    Ok(product(left.view(), right.t()))
}
