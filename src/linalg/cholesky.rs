//! The Cholesky factorization A = L L', and triangular systems.

use faer::linalg::solvers::{DenseSolveCore, Llt, Solve};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{MatMut, Par, Side};
use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis};

use super::borrow;

pub(crate) struct Cholesky(Llt<f64>);

impl Cholesky {
    /// Factors the symmetric matrix with the lower triangle of `matrix`, plus `shift` times the
    /// identity. Returns `None` unless that is positive definite.
    pub fn new(matrix: ArrayView2<'_, f64>, shift: f64) -> Option<Self> {
        let mut shifted = borrow(matrix).to_owned();
        (0..matrix.nrows()).for_each(|index| shifted[(index, index)] += shift);
        shifted.llt(Side::Lower).ok().map(Self)
    }

    /// L.
    pub fn to_lower(&self) -> Array2<f64> {
        let lower = self.0.L();
        Array2::from_shape_fn(lower.shape(), |(i, j)| if j <= i { lower[(i, j)] } else { 0.0 })
    }

    pub fn log_determinant(&self) -> f64 {
        2.0 * self.0.L().diagonal().column_vector().iter().map(|pivot| pivot.ln()).sum::<f64>()
    }

    /// inv(A) `rhs`.
    pub fn solve(&self, rhs: ArrayView2<'_, f64>) -> Array2<f64> {
        let solution = self.0.solve(borrow(rhs));
        Array2::from_shape_fn(rhs.dim(), |index| solution[index])
    }

    /// inv(A) `rhs`.
    pub fn solve_vector(&self, rhs: &Array1<f64>) -> Array1<f64> {
        self.solve(rhs.view().insert_axis(Axis(1))).remove_axis(Axis(1))
    }

    /// inv(A).
    pub fn inverse(&self) -> Array2<f64> {
        let inverse = self.0.inverse();
        let mut values = Vec::with_capacity(inverse.nrows() * inverse.ncols());
        (0..inverse.ncols()).for_each(|column| values.extend(inverse.col_as_slice(column)));
        Array2::from_shape_vec(inverse.shape(), values).expect("a square matrix")
    }
}

fn borrow_mut(view: ArrayViewMut2<'_, f64>) -> MatMut<'_, f64> {
    let (row_count, column_count) = view.dim();
    let values = view.into_slice().expect("a row-major matrix");
    MatMut::from_row_major_slice_mut(values, row_count, column_count)
}

/// Replaces the row-major `rhs` by inv(`lower`) `rhs`.
pub(crate) fn solve_lower(lower: ArrayView2<'_, f64>, rhs: ArrayViewMut2<'_, f64>) {
    solve_lower_triangular_in_place(borrow(lower), borrow_mut(rhs), Par::Seq);
}

/// The inverse of a lower triangular matrix.
pub(crate) fn invert_lower(lower: ArrayView2<'_, f64>) -> Array2<f64> {
    let mut inverse = Array2::zeros(lower.dim());
    invert_lower_triangular(borrow_mut(inverse.view_mut()), borrow(lower), Par::Seq);
    inverse
}
