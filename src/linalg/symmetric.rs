//! Tridiagonalization of a symmetric matrix that is given by its lower triangle.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::tridiag::{tridiag_in_place, tridiag_in_place_scratch};
use faer::linalg::householder::{
    apply_block_householder_sequence_transpose_on_the_left_in_place_scratch as reflect_scratch,
    apply_block_householder_sequence_transpose_on_the_left_in_place_with_conj as reflect,
};
use faer::linalg::qr::no_pivoting::factor::recommended_block_size;
use faer::{Conj, Mat, Par};
use ndarray::ArrayView2;

use super::borrow;

/// A system A X = B as T (Q' X) = Q' B, with Q orthogonal and T tridiagonal. Adding a multiple of
/// the identity to A adds the same to T, so each such system then takes linear time.
pub(crate) struct Tridiagonal {
    pub diagonal: Vec<f64>,
    /// The entry to the left of each diagonal one; 0 for the first.
    pub beside: Vec<f64>,
    /// The columns of Q' B.
    pub sides: Vec<Vec<f64>>,
}

impl Tridiagonal {
    pub fn of(matrix: ArrayView2<'_, f64>, sides: ArrayView2<'_, f64>) -> Self {
        let len = matrix.nrows();
        let mut reduced = borrow(matrix).to_owned();
        let mut sides = borrow(sides).to_owned();
        if len > 1 {
            let block = recommended_block_size::<f64>(len, len);
            let mut factors = Mat::zeros(block, len - 1);
            let scratch = tridiag_in_place_scratch::<f64>(len, Par::Seq, Default::default());
            let mut buffer =
                MemBuffer::new(scratch.or(reflect_scratch::<f64>(len - 1, block, sides.ncols())));
            let stack = MemStack::new(&mut buffer);
            tridiag_in_place(
                reduced.as_mut(),
                factors.as_mut(),
                Par::Seq,
                stack,
                Default::default(),
            );
            let reflectors = reduced.submatrix(1, 0, len - 1, len - 1);
            let moved = sides.subrows_mut(1, len - 1);
            reflect(reflectors, factors.as_ref(), Conj::No, moved, Par::Seq, stack);
        }
        Self {
            diagonal: (0..len).map(|at| reduced[(at, at)]).collect(),
            beside: (0..len).map(|at| if at > 0 { reduced[(at, at - 1)] } else { 0.0 }).collect(),
            sides: sides.col_iter().map(|side| side.iter().copied().collect()).collect(),
        }
    }
}
