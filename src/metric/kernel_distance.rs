//! The distance in a kernel's feature space: `sqrt(k(a, a) + k(b, b) - 2 k(a, b))`.

use ndarray::Array2;

use crate::error::{Result, ensure};
use crate::kernel::Builtin;
use crate::kernel::evaluate::Evaluate;
use crate::parallel::{Control, Exec};
use crate::rows::{Row, Rows};

/// A squared distance below this fraction of `k(a, a) + k(b, b)` has at most 5 significant digits.
const MIN_RELATIVE_SQUARE: f64 = 1e-11;
/// A squared distance that is negative by more than this fraction is not a rounding error.
const MAX_RELATIVE_ERROR: f64 = 1e-9;
/// Distinct rows may lose their distance to cancellation in this fraction of a tile's pairs.
const MAX_CANCELLED_FRACTION: f64 = 0.02;

/// The distance of a built-in kernel that is not a function of one norm, computed from Gram tiles.
#[derive(Clone)]
pub(crate) struct KernelDistance(Builtin);

impl KernelDistance {
    pub fn new(kernel: &Builtin) -> Self {
        // An offset cancels in the distance, and would only cost precision.
        Self(Builtin { offsets: Vec::new(), ..kernel.clone() })
    }

    /// The distance between two rows, or NaN if the kernel is undefined for them.
    pub fn distance(&self, a: Row<'_>, b: Row<'_>) -> f64 {
        let value = |a, b| self.0.evaluate_pair(a, b, 0).unwrap_or(f64::NAN);
        let square = value(a, a) + value(b, b) - 2.0 * value(a, b);
        if square < 0.0 { 0.0 } else { square.sqrt() }
    }

    /// The kernel's value for each row of `lhs` and each row of `rhs`.
    pub fn compute_gram(&self, lhs: &Rows<'_>, rhs: &Rows<'_>, exec: &Exec) -> Result<Array2<f64>> {
        let mut gram = Array2::zeros((lhs.len(), rhs.len()));
        let exec = Control::new().threads(exec.threads()).start();
        self.0.write_gram(lhs, rhs, gram.view_mut(), &exec)?;
        Ok(gram)
    }

    /// Appends the distances from `query_rows[queries]` to `rows[vertices]`, in row-major order.
    pub fn fill_tile(
        &self,
        query_rows: &Rows<'_>,
        queries: &[u32],
        rows: &Rows<'_>,
        vertices: &[u32],
        out: &mut Vec<f64>,
    ) -> Result<()> {
        let exec = Control::new().threads(1).start();
        let lhs = query_rows.select_on(queries, &exec)?;
        let rhs = rows.select_on(vertices, &exec)?;
        let start = out.len();
        out.extend(self.compute_gram(&lhs, &rhs, &exec)?.into_raw_vec_and_offset().0);
        let diagonals = [&self.compute_diagonal(&lhs)?[..], &self.compute_diagonal(&rhs)?];
        convert_gram_to_distances(&mut out[start..], diagonals, std::ptr::eq(query_rows, rows))
    }

    fn compute_diagonal(&self, rows: &Rows<'_>) -> Result<Vec<f64>> {
        let mut diagonal = vec![0.0; rows.len()];
        self.0.diagonal(rows, &Vec::from_iter(0..rows.len()), &mut diagonal)?;
        Ok(diagonal)
    }
}

/// Replaces a row-major tile of kernel values by distances. `diagonals` holds `k(x, x)` for the
/// tile's rows and for its columns.
///
/// If the samples `are_distinct`, fails when cancellation leaves many of their distances near 0.
pub(crate) fn convert_gram_to_distances(
    tile: &mut [f64],
    [row_diagonal, column_diagonal]: [&[f64]; 2],
    are_distinct: bool,
) -> Result<()> {
    let mut cancelled_count = 0;
    let mut is_indefinite = false;
    for (values, k_aa) in tile.chunks_mut(column_diagonal.len().max(1)).zip(row_diagonal) {
        for (value, k_bb) in values.iter_mut().zip(column_diagonal) {
            let magnitude = k_aa + k_bb;
            let square = magnitude - 2.0 * *value;
            cancelled_count += usize::from(square.abs() < MIN_RELATIVE_SQUARE * magnitude);
            is_indefinite |= square < -MAX_RELATIVE_ERROR * magnitude.abs();
            *value = if square < 0.0 { 0.0 } else { square }.sqrt();
        }
    }
    // Each row may meet itself, and one duplicate.
    let allowed_count =
        2 * row_diagonal.len() + (MAX_CANCELLED_FRACTION * tile.len() as f64) as usize;
    ensure!(
        !are_distinct || cancelled_count <= allowed_count,
        InvalidInput,
        "the kernel's distances between distinct rows are lost in rounding, because k(a, b) is \
         nearly k(a, a). Center the data, or change the kernel's scale"
    );
    ensure!(
        !is_indefinite,
        InvalidInput,
        "the kernel is not positive definite: k(a, a) + k(b, b) - 2 k(a, b) is negative for some rows"
    );
    Ok(())
}
