//! Evaluating the built-in kernels.

use std::cmp::Ordering;
use std::ops::Range;

use super::bandwidth::{ColumnStats, are_too_narrow};
use super::builtin::Builtin;
use super::evaluate::{Evaluate, Plan};
use super::fit::{FitData, FitOptions, FittedKernel, compare_rows, fit_kernel};
use super::formula::{Formula, with_term};
use super::members::Members;
use super::terms::{Product, row_sum};
use super::warp::warp_rows;
use crate::error::{Result, ensure};
use crate::memory;
use crate::parallel::Exec;
use crate::rows::{Row, Rows};
use crate::simd::tiles::{Block, LANES, flat, flat_mut, total, vectors};

/// Samples per block: enough for the largest register tiles, and few enough to stay in cache.
const BLOCK_ROWS: usize = 32;

/// Approximate multiply-adds per value: for the formula after a dense sum, and in total with an
/// inverted index.
const FINISH_COST: usize = 40;
const SPARSE_COST: usize = 200;

impl Builtin {
    /// An upper bound on the kernel values and their sums over columns, for rows with a squared
    /// norm up to `squared_norm`. It is only tight enough to detect overflow.
    #[inline]
    fn value_bound(&self, squared_norm: f64, is_operand: bool) -> f64 {
        let part = |index: usize| self.parts[index].value_bound(squared_norm, true);
        let value_bound = match self.formula {
            // An infinite distance gives a value of 0, but times a gamma of 0 it gives NaN.
            _ if self.column_gammas.is_some() && !(4.0 * squared_norm).is_finite() => f64::INFINITY,
            Formula::Rbf { .. } | Formula::Laplacian { .. } | Formula::Matern { .. } => 1.0,
            Formula::Polynomial { gamma, coef0, degree } => {
                let base = gamma.abs() * squared_norm + coef0.abs();
                // `powf` costs as much as a sum over a short row, so skip it when overflow is
                // impossible.
                let cannot_overflow = !is_operand && base < 1e15 && degree <= 16.0;
                squared_norm.max(if cannot_overflow { 1e240 } else { base.powf(degree) })
            }
            Formula::Linear | Formula::Sigmoid { .. } | Formula::HistogramIntersection => {
                squared_norm.max(1.0)
            }
            Formula::Sum => part(0) + part(1),
            Formula::Product => part(0) * part(1),
            Formula::Scaled { factor } => factor * part(0),
        };
        value_bound + self.shift().abs()
    }

    #[inline]
    fn is_bounded(&self, squared_norm: f64) -> bool {
        (2.0 * self.value_bound(squared_norm, false)).is_finite()
    }

    #[inline(always)]
    fn is_finite_on(&self, values: &[f64]) -> bool {
        let squared_norm = total::<Product>(values, values);
        squared_norm.is_finite() && self.is_bounded(squared_norm)
    }

    fn check_rows(&self, batch: &Rows<'_>, rows: Range<usize>) -> Result<()> {
        for row in rows.filter(|&row| !self.is_finite_on(batch.row(row).values)) {
            let values = batch.row(row).values;
            if !values.iter().all(|value| value.is_finite()) {
                return batch.check_finite();
            }
            ensure!(
                self.is_bounded(total::<Product>(values, values)),
                InvalidInput,
                "the kernel overflows on row {row}; scale the data down"
            );
        }
        Ok(())
    }

    /// The column count that per-column gammas or warps require, if there are any.
    #[inline]
    fn required_width(&self) -> Option<usize> {
        self.column_counts().next().or_else(|| self.parts.iter().find_map(Self::required_width))
    }

    /// The value of a composite kernel, given those of its first and last parts.
    #[inline(always)]
    fn combine(&self, first: f64, last: f64) -> f64 {
        match self.formula {
            Formula::Scaled { factor } => factor * last,
            Formula::Product => first * last,
            _ => first + last,
        }
    }

    /// The value for two validated rows. `row` is the index to report in an error.
    pub(crate) fn evaluate_pair(&self, a: Row<'_>, b: Row<'_>, row: usize) -> Result<f64> {
        if let Some((last, others)) = self.parts.split_last() {
            let first = others.first().map_or(Ok(0.0), |first| first.evaluate_pair(a, b, row))?;
            return Ok(self.combine(first, last.evaluate_pair(a, b, row)?) + self.shift());
        }
        let warped = self.warps().map(|warps| warp_rows(warps, [a, b].into_iter()));
        let (a, b) = warped.as_ref().map_or((a, b), |rows| (rows.row(0), rows.row(1)));
        let mut value = [with_term!(self.formula, T => row_sum::<T>(a, b, self.column_gammas()))];
        self.formula.apply_to_values(self.shift(), &mut value);
        self.check_real(&value, row)?;
        Ok(value[0])
    }

    /// Rejects a non-integer power of a negative base, which `check` cannot detect.
    #[inline]
    fn check_real(&self, values: &[f64], row: usize) -> Result<()> {
        ensure!(
            !self.formula.is_fractional() || values.iter().all(|value| value.is_finite()),
            InvalidInput,
            "the kernel is NaN for row {row}: a negative number has no fractional power"
        );
        Ok(())
    }

    /// Evaluates a leaf kernel, which is number `leaf_index` in the kernel expression.
    #[inline]
    fn evaluate_leaf(&self, leaf_index: usize, pairs: &Pairs<'_>, out: &mut Block) -> Result<()> {
        let Pairs { members, columns, batch, rows } = pairs;
        let span = pairs.span();
        members.write_sums(self, leaf_index, columns.clone(), batch, rows, out);
        let (sums, stride) = out.rows_mut(rows.len());
        self.formula.apply_to_block(self.shift(), sums, stride, span.clone());
        if self.formula.is_fractional() {
            for (offset, &row) in rows.iter().enumerate() {
                let values = flat_mut(&mut out.row_mut(offset)[..span.end]);
                self.check_real(&values[columns.clone()], row)?;
                values[columns.end..].iter_mut().filter(|x| x.is_nan()).for_each(|x| *x = 0.0);
            }
        }
        Ok(())
    }

    /// Evaluates any kernel expression, and advances `leaf_index` past its leaves.
    fn evaluate_expression(
        &self,
        leaf_index: &mut usize,
        pairs: &Pairs<'_>,
        out: &mut Block,
    ) -> Result<()> {
        let Some((last, others)) = self.parts.split_last() else {
            *leaf_index += 1;
            return self.evaluate_leaf(*leaf_index - 1, pairs, out);
        };
        let span = pairs.span();
        let mut first_values = Block::default();
        first_values.reshape(pairs.rows.len(), span.len() * LANES);
        if let Some(first) = others.first() {
            first.evaluate_expression(leaf_index, pairs, out)?;
            for offset in 0..pairs.rows.len() {
                first_values.row_mut(offset).copy_from_slice(&out.row(offset)[span.clone()]);
            }
        }
        last.evaluate_expression(leaf_index, pairs, out)?;
        let shift = self.shift();
        for offset in 0..pairs.rows.len() {
            let values = flat_mut(&mut out.row_mut(offset)[span.clone()]);
            for (value, &first) in values.iter_mut().zip(flat(first_values.row(offset))) {
                *value = self.combine(first, *value) + shift;
            }
        }
        Ok(())
    }

    #[inline]
    fn leaf_count(&self) -> usize {
        self.parts.iter().map(Self::leaf_count).sum::<usize>().max(1)
    }
}

/// A range of members, each paired with `rows` of `batch`.
struct Pairs<'a> {
    members: &'a Members,
    columns: Range<usize>,
    batch: &'a Rows<'a>,
    rows: &'a [usize],
}

impl Pairs<'_> {
    /// The indices of the SIMD vectors that hold `columns`.
    #[inline]
    fn span(&self) -> Range<usize> {
        self.columns.start / LANES..vectors(self.columns.end)
    }
}

impl Evaluate for Builtin {
    type Batch<'a> = Rows<'a>;
    type Members = Members;

    fn validate(&self) -> Result<()> {
        self.check_parameters()
    }

    fn count(batch: &Rows<'_>) -> usize {
        batch.len()
    }

    #[inline]
    fn plan(&self, members: &Members) -> Plan {
        let indexed = members.is_indexed();
        let leaf_cost = if indexed { SPARSE_COST } else { members.width() + FINISH_COST };
        let cost = if self.parts.is_empty() { leaf_cost } else { leaf_cost * self.leaf_count() };
        Plan { rows: BLOCK_ROWS, cost, divisible: !indexed, parallel: true }
    }

    fn rounding_factor(&self, members: &Members) -> f64 {
        // Rounding error grows as the square root of a sum's length. The error of a distance is
        // relative, so it is negligible for the nearly dependent samples where it would matter.
        let length_factor = ((members.width().min(1 << 16) as f64).sqrt() / 8.0).max(1.0);
        match self.formula {
            Formula::Rbf { .. } | Formula::Laplacian { .. } | Formula::Matern { .. } => 1.0,
            Formula::Polynomial { degree, .. } => length_factor * (degree / 3.0).max(1.0),
            Formula::Linear | Formula::Sigmoid { .. } | Formula::HistogramIntersection => {
                length_factor
            }
            Formula::Sum | Formula::Product | Formula::Scaled { .. } => {
                self.parts.iter().map(|part| part.rounding_factor(members)).sum()
            }
        }
    }

    fn can_fail_in_evaluation(&self) -> bool {
        self.formula.is_fractional() || self.parts.iter().any(Self::can_fail_in_evaluation)
    }

    #[inline]
    fn check(&self, members: &Members, batch: &Rows<'_>, rows: Range<usize>) -> Result<()> {
        let width = batch.width();
        let expected = members.width();
        ensure!(width > 0, InvalidInput, "a sample must have at least one feature");
        ensure!(
            expected == 0 || width == expected,
            InvalidInput,
            "a sample has {width} features, but the expected length is {expected}"
        );
        if let Some(gammas) = self.required_width() {
            ensure!(
                width == gammas,
                InvalidInput,
                "a sample has {width} features, but the kernel has a gamma for each of {gammas}"
            );
        }
        if !batch.is_sparse()
            && self.is_finite_on(&batch.values()[rows.start * width..rows.end * width])
        {
            return Ok(());
        }
        self.check_rows(batch, rows)
    }

    #[inline]
    fn diagonal(&self, batch: &Rows<'_>, rows: &[usize], out: &mut [f64]) -> Result<()> {
        if self.formula.is_radial() {
            out.fill(1.0 + self.shift());
            return Ok(());
        }
        if let Some((last, others)) = self.parts.split_last() {
            let mut first_values = vec![0.0; rows.len()];
            others.iter().try_for_each(|first| first.diagonal(batch, rows, &mut first_values))?;
            last.diagonal(batch, rows, out)?;
            for (value, first) in out.iter_mut().zip(first_values) {
                *value = self.combine(first, *value) + self.shift();
            }
            return Ok(());
        }
        for (rows, out) in rows.chunks(LANES).zip(out.chunks_mut(LANES)) {
            for (sum, &row) in out.iter_mut().zip(rows) {
                let values = batch.row(row).values;
                *sum = with_term!(self.formula, T => total::<T>(values, values));
            }
            self.formula.apply_to_values(self.shift(), out);
            rows.iter().zip(out).try_for_each(|(&row, value)| self.check_real(&[*value], row))?;
        }
        Ok(())
    }

    #[inline]
    fn block(
        &self,
        members: &Members,
        columns: Range<usize>,
        batch: &Rows<'_>,
        rows: &[usize],
        out: &mut Block,
    ) -> Result<()> {
        let pairs = Pairs { members, columns, batch, rows };
        if self.parts.is_empty() {
            return self.evaluate_leaf(0, &pairs, out);
        }
        self.evaluate_expression(&mut 0, &pairs, out)
    }

    fn push(&self, members: &mut Members, batch: &Rows<'_>, row: usize) -> Result<()> {
        let operation = || format!("storing rows of {} columns", batch.width());
        memory::check_memory(
            members.bytes_needed(batch.row(row)),
            operation,
            "use sparse or fewer rows",
        )?;
        members.push(self, batch.row(row));
        Ok(())
    }

    fn as_rows<'b>(batch: &'b Self::Batch<'_>) -> Option<&'b Rows<'b>> {
        Some(batch)
    }

    fn as_builtin(&self) -> Option<&Self> {
        Some(self)
    }

    fn from_builtin(kernel: Self) -> Option<Self> {
        Some(kernel)
    }

    fn remove(members: &mut Members, index: usize) {
        members.remove(index);
    }

    fn as_batch<'a>(members: &'a Members) -> Rows<'a>
    where
        Self: 'a,
    {
        members.to_rows(0..members.len())
    }

    fn default_for(batch: &Rows<'_>, weights: Option<&[f64]>) -> Result<Option<Self>> {
        Ok(Some(Self::rbf_per_column(ColumnStats::compute(batch, weights)?.gammas())))
    }

    fn fit_to(
        data: &FitData<'_, Rows<'_>>,
        options: &FitOptions<'_, Self>,
        exec: &Exec,
    ) -> Result<Option<FittedKernel<Self>>> {
        fit_kernel(data, options, exec).map(Some)
    }

    fn compare_samples(batch: &Rows<'_>, left: usize, right: usize) -> Ordering {
        compare_rows(batch, left, right)
    }

    fn is_constant(&self) -> bool {
        self.column_gammas().is_some_and(|gammas| gammas.iter().all(|&gamma| gamma == 0.0))
    }

    fn needs_refit(&self, batch: &Rows<'_>) -> Result<bool> {
        let Some(gammas) = self.column_gammas() else { return Ok(false) };
        are_too_narrow(batch, gammas)
    }
}
