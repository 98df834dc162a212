//! Lower bounds on a [`Formula`] for sparse rows.

use super::{InvertedIndex, SparseKernel, collect_column_stats};
use crate::error::Result;
use crate::metric::accumulated::{Accumulator, Formula, Sums, with_accumulator};
use crate::rows::{Row, Rows};
use crate::simd::vectorized;

pub(crate) struct SparseFormula {
    formula: Formula,
    index: InvertedIndex,
    /// For each of the three sums, its value for every row against a zero row.
    row_sums: [Vec<f64>; 3],
    /// Those sums, with the absolute value of each term.
    row_magnitudes: [Vec<f64>; 3],
}

/// The sums of `terms(column, value)` outside the common columns, and the sums of their absolute
/// values. The second and third may have terms of either sign, so their magnitudes include the
/// common columns.
fn sum_against_zero(
    row: Row<'_>,
    index: &InvertedIndex,
    terms: &dyn Fn(usize, f64) -> Sums,
) -> [Sums; 2] {
    let [mut sums, mut magnitudes] = [[0.0; 3]; 2];
    for (column, value) in row.entries() {
        let is_common = index.is_common(column);
        for (sum, term) in terms(column, value).into_iter().enumerate() {
            sums[sum] += if is_common { 0.0 } else { term };
            magnitudes[sum] += if is_common && sum == 0 { 0.0 } else { term.abs() };
        }
    }
    [sums, magnitudes]
}

impl SparseFormula {
    pub fn new(formula: &Formula, rows: &Rows<'_>, vertices: &[u32]) -> Result<Self> {
        let index =
            InvertedIndex::new(rows, vertices, &collect_column_stats(rows, vertices)?, &|value| {
                value
            });
        let terms = |column, value| {
            with_accumulator!(formula.kind, accumulator => {
                accumulator.column_terms(0.0, value, formula.parameters.get(column))
            })
        };
        let [mut row_sums, mut row_magnitudes]: [[Vec<f64>; 3]; 2] = Default::default();
        let mut buffer = Vec::new();
        for &vertex in vertices {
            let [sums, magnitudes] =
                sum_against_zero(rows.read(vertex as usize, &mut buffer), &index, &terms);
            for sum in 0..3 {
                row_sums[sum].push(sums[sum]);
                row_magnitudes[sum].push(magnitudes[sum]);
            }
        }
        Ok(Self { formula: formula.clone(), index, row_sums, row_magnitudes })
    }

    /// Adds the corrections of the columns shared with `query`. A scatter gains nothing from SIMD,
    /// so this is compiled once per metric.
    #[inline(never)]
    fn add_corrections(
        &self,
        accumulator: impl Accumulator,
        query: Row<'_>,
        [first, second, third]: [&mut [f64]; 3],
    ) {
        for (column, a) in query.entries().filter(|entry| entry.1 != 0.0) {
            let parameter = self.formula.parameters.get(column);
            let lhs = accumulator.column_terms(a, 0.0, parameter);
            for (row, b) in self.index.postings.column(column).iter() {
                let shared = accumulator.column_terms(a, b, parameter);
                let rhs = accumulator.column_terms(0.0, b, parameter);
                first[row] += shared[0] - lhs[0] - rhs[0];
                second[row] += shared[1] - lhs[1] - rhs[1];
                third[row] += shared[2] - lhs[2] - rhs[2];
            }
        }
    }

    /// A shared column's term is at most twice the two terms that it replaces, or else belongs to a
    /// sum of positive terms. So with N values in the two rows, each of the fewer than 4 N
    /// additions has an error of at most `EPSILON / 2` times (4 times the magnitudes plus the sum
    /// itself).
    #[inline(always)]
    fn fill_with<A: Accumulator>(
        &self,
        accumulator: A,
        query: Row<'_>,
        out: &mut [f64],
        scratch: &mut Vec<f64>,
    ) {
        let Formula { parameters, weight_sum, .. } = &self.formula;
        let row_count = out.len();
        out.copy_from_slice(&self.row_sums[0]);
        scratch.clear();
        self.row_sums[1..].iter().for_each(|sums| scratch.extend_from_slice(sums));
        let (second, third) = scratch.split_at_mut(row_count);
        let third = &mut third[..row_count];
        self.add_corrections(accumulator, query, [out, second, third]);
        for (&column, values) in self.index.common_columns.iter().zip(&self.index.common_values) {
            let (a, parameter) = (query.get(column), parameters.get(column));
            for (row, &b) in values[..row_count].iter().enumerate() {
                let terms = accumulator.column_terms(a, b, parameter);
                out[row] += terms[0];
                second[row] += terms[1];
                third[row] += terms[2];
            }
        }
        let query_terms = |column, a| accumulator.column_terms(a, 0.0, parameters.get(column));
        let [query_sums, query_magnitudes] = sum_against_zero(query, &self.index, &query_terms);
        let is_exact = A::SUMS_ARE_COUNTS && !self.formula.has_weights();
        let rounding_error = if is_exact { 0.0 } else { self.rounding_error(query.values.len()) };
        let [a, b, c] = &self.row_magnitudes;
        let magnitudes = [&a[..row_count], &b[..row_count], &c[..row_count]];
        for row in 0..row_count {
            let mut sums = [out[row], second[row], third[row]];
            let mut errors = [0.0; 3];
            for sum in 0..3 {
                sums[sum] += query_sums[sum];
                errors[sum] = rounding_error
                    * (query_magnitudes[sum] + magnitudes[sum][row] + sums[sum].abs());
            }
            out[row] = accumulator.lower_bound(sums, errors, *weight_sum);
        }
    }
}

impl SparseKernel for SparseFormula {
    fn fill(&self, query: Row<'_>, out: &mut [f64], scratch: &mut Vec<f64>) {
        with_accumulator!(self.formula.kind, accumulator => {
            vectorized!(_ => self.fill_with(accumulator, query, out, scratch))
        });
    }

    fn rounding_error(&self, stored_count: usize) -> f64 {
        16.0 * (stored_count + self.index.max_stored_count + 4) as f64 * f64::EPSILON
    }
}
