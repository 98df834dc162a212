//! Aggregation-based algebraic multigrid with the K-cycle of Notay and Vassilevski (2008).
//!
//! Unlike a sparse factorization, it has no fill-in, so its memory is linear on any graph.

use super::laplacian::{ColumnPair, Laplacian};
use crate::error::Result;
use crate::parallel::Exec;

/// The damping of the Jacobi smoother. Any value below 1 converges on a Laplacian.
const JACOBI_DAMPING: f64 = 0.9;

/// A coarse level gets two Krylov iterations if it has at most this fraction of the entries of the
/// level above, and otherwise one. The work of a cycle is then linear in the entries.
const MAX_KRYLOV_FRACTION: f64 = 0.3;

/// Below this fraction of its initial value, the energy of a search direction is rounding error.
const MIN_RELATIVE_ENERGY: f64 = 1e-20;

pub(super) struct Multigrid {
    matrix: Laplacian,
    /// 0 where the diagonal is 0.
    inverse_diagonal: Vec<f64>,
    /// The aggregate of each vertex, and the next level. `None` if `matrix` is diagonal.
    coarse: Option<(Vec<u32>, Box<Multigrid>)>,
}

impl Multigrid {
    pub fn new(matrix: Laplacian, exec: &Exec) -> Result<Self> {
        exec.check_cancelled()?;
        let invert = |diagonal: f64| if diagonal > 0.0 { diagonal.recip() } else { 0.0 };
        let inverse_diagonal =
            (0..matrix.len()).map(|row| invert(matrix.diagonal_entry(row))).collect();
        let mut coarse = None;
        if matrix.entry_count() > 0 {
            let (aggregates, aggregate_count) = matrix.aggregate();
            let level = Self::new(matrix.coarsen(&aggregates, aggregate_count), exec)?;
            coarse = Some((aggregates, Box::new(level)));
        }
        Ok(Self { matrix, inverse_diagonal, coarse })
    }

    pub fn inverse_diagonal(&self) -> &[f64] {
        &self.inverse_diagonal
    }

    /// Overwrites the row-major right-hand sides in `values` with approximate solutions: those of
    /// `iteration_count` conjugate gradient iterations or, for 0, of one cycle.
    pub fn solve(&self, values: &mut [f64], iteration_count: usize, exec: &Exec) -> Result<()> {
        let column_count = values.len() / self.matrix.len();
        for first in (0..column_count).step_by(2) {
            // An odd last column is paired with itself.
            let second = (first + 1).min(column_count - 1);
            let rows = values.chunks_exact(column_count);
            let rhs: Vec<_> = rows.map(|row| [row[first], row[second]]).collect();
            let solution = match iteration_count {
                0 => self.run_cycle(&rhs, exec)?,
                _ => self.run_conjugate_gradients(rhs, iteration_count, exec)?,
            };
            for (row, pair) in values.chunks_exact_mut(column_count).zip(solution) {
                [row[first], row[second]] = pair;
            }
        }
        Ok(())
    }

    /// Pre-smoothing, the coarse correction and post-smoothing, from a zero initial guess.
    fn run_cycle(&self, rhs: &[ColumnPair], exec: &Exec) -> Result<Vec<ColumnPair>> {
        let smooth =
            |(rhs, inverse): (&ColumnPair, &f64)| rhs.map(|value| JACOBI_DAMPING * inverse * value);
        let mut solution: Vec<_> = rhs.iter().zip(&self.inverse_diagonal).map(smooth).collect();
        let Some((aggregates, coarse)) = &self.coarse else { return Ok(solution) };

        let mut product = vec![[0.0; 2]; rhs.len()];
        self.matrix.multiply(&solution, &mut product, exec)?;
        let mut coarse_rhs = vec![[0.0; 2]; coarse.matrix.len()];
        for ((&aggregate, rhs), product) in aggregates.iter().zip(rhs).zip(&product) {
            add_scaled(&mut coarse_rhs[aggregate as usize], 1.0, subtract(rhs, product));
        }
        let fraction = coarse.matrix.entry_count() as f64 / self.matrix.entry_count() as f64;
        let iteration_count = if fraction <= MAX_KRYLOV_FRACTION { 2 } else { 1 };
        let correction = coarse.run_conjugate_gradients(coarse_rhs, iteration_count, exec)?;
        for (solution, &aggregate) in solution.iter_mut().zip(aggregates) {
            add_scaled(solution, 1.0, correction[aggregate as usize]);
        }

        self.matrix.multiply(&solution, &mut product, exec)?;
        let residuals = rhs.iter().zip(&product).map(|(rhs, product)| subtract(rhs, product));
        for ((solution, residual), &inverse) in
            solution.iter_mut().zip(residuals).zip(&self.inverse_diagonal)
        {
            add_scaled(solution, JACOBI_DAMPING * inverse, residual);
        }
        Ok(solution)
    }

    /// Flexible conjugate gradients (Notay, 2000), preconditioned by a cycle, from a zero guess.
    fn run_conjugate_gradients(
        &self,
        mut residual: Vec<ColumnPair>,
        iteration_count: usize,
        exec: &Exec,
    ) -> Result<Vec<ColumnPair>> {
        let mut solution = vec![[0.0; 2]; residual.len()];
        let mut product = solution.clone();
        let mut previous: Option<(Vec<ColumnPair>, f64)> = None;
        let mut min_energy = None;
        for _ in 0..iteration_count {
            let mut direction = self.run_cycle(&residual, exec)?;
            if let Some((previous, energy)) = &previous {
                let scale = -dot(&direction, &product) / energy;
                add_scaled_vector(&mut direction, scale, previous);
            }
            self.matrix.multiply(&direction, &mut product, exec)?;
            let energy = dot(&direction, &product);
            if energy <= *min_energy.get_or_insert(MIN_RELATIVE_ENERGY * energy) {
                break;
            }
            let step_length = dot(&direction, &residual) / energy;
            add_scaled_vector(&mut solution, step_length, &direction);
            add_scaled_vector(&mut residual, -step_length, &product);
            previous = Some((direction, energy));
        }
        Ok(solution)
    }
}

fn subtract(lhs: &ColumnPair, rhs: &ColumnPair) -> ColumnPair {
    [lhs[0] - rhs[0], lhs[1] - rhs[1]]
}

fn add_scaled(sum: &mut ColumnPair, scale: f64, addend: ColumnPair) {
    *sum = [sum[0] + scale * addend[0], sum[1] + scale * addend[1]];
}

fn add_scaled_vector(sums: &mut [ColumnPair], scale: f64, addends: &[ColumnPair]) {
    sums.iter_mut().zip(addends).for_each(|(sum, &addend)| add_scaled(sum, scale, addend));
}

fn dot(lhs: &[ColumnPair], rhs: &[ColumnPair]) -> f64 {
    super::lbfgs::dot(lhs.as_flattened(), rhs.as_flattened())
}
