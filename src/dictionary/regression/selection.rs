//! Selection of a regression's members by greedy forward selection on the targets.
//!
//! Each round draws candidates where both the residual and the projection error are large, and
//! admits a block of those that are most correlated with the residual, as in the matching pursuit
//! of Keerthi and Chu (2005).

use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use rand::seq::index;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::moments::{Sums, TargetScalers};
use super::training::TrainingRows;
use super::working_set::{RowState, WorkingSet};
use crate::dictionary::finder::{DictionaryFinder, Span};
use crate::error::Result;
use crate::kernel::AnyKernel;
use crate::linalg::cholesky::Cholesky;
use crate::linalg::gram::{add_lower_gram, mirror};
use crate::linalg::product;
use crate::memory;
use crate::parallel::Exec;

/// The working set has `WORKING_ROWS_PER_MEMBER` rows per member, and at least `MIN_WORKING_ROWS`.
const WORKING_ROWS_PER_MEMBER: usize = 8;
const MIN_WORKING_ROWS: usize = 2048;

/// A round adds a quarter of the current member count, within these bounds.
const MIN_BLOCK_MEMBERS: usize = 16;
const MAX_BLOCK_MEMBERS: usize = 96;

/// Candidates per new member. Each costs a kernel value for every row of the working set.
const CANDIDATES_PER_MEMBER: usize = 3;

/// A row is drawn in proportion to its projection error times its squared residual plus this
/// fraction of the mean squared residual, so that well-fitted regions are still explored.
const EXPLORATION: f64 = 0.5;

/// The squared norm of a candidate's new feature, over the rows, in units of its projection error.
/// The selection is insensitive to it.
const FEATURE_NORM: f64 = 10.0;

/// A pivot must exceed this fraction of the candidates' median error, which keeps the factor
/// stable.
const MIN_RELATIVE_PIVOT: f64 = 0.01;

/// A projection error below this fraction of k(x, x) may be rounding error.
const MIN_RELATIVE_ERROR: f64 = 256.0 * f64::EPSILON;

/// With an automatic size, selection stops after `MAX_STALLED_ROUNDS` consecutive rounds in which
/// the squared error falls more slowly than the member count to the power -`MIN_ELASTICITY`.
const MAX_STALLED_ROUNDS: usize = 2;
const MIN_ELASTICITY: f64 = 0.02;

/// An automatic tolerance is divided by `TOLERANCE_STEP` if the members leave more than
/// `MIN_UNEXPLAINED` of the targets' sum of squares, and one row below it would remove more than
/// `MIN_GAIN_FRACTION` of that and `MIN_GAIN_VARIANCES` times the mean squared residual. This
/// recovers a column on a much smaller scale than the others under a dot-product kernel.
const TOLERANCE_STEP: f64 = 1e3;
const MIN_UNEXPLAINED: f64 = 1e-3;
const MIN_GAIN_FRACTION: f64 = 0.01;
const MIN_GAIN_VARIANCES: f64 = 10.0;

pub(super) struct SelectionOptions {
    /// Selection may stop between these member counts, if more members do not help.
    pub min_members: usize,
    pub max_members: usize,
    /// An estimate of the ridge penalty.
    pub alpha: Option<f64>,
    pub is_tolerance_automatic: bool,
}

impl SelectionOptions {
    /// Whether the targets guide the selection. They need not if every row can be a member.
    fn is_guided(&self, row_count: usize) -> bool {
        row_count > self.min_members
    }
}

pub(super) struct Selection {
    /// The members' rows, in order.
    pub members: Vec<usize>,
    /// The sums over all rows except `remaining_rows`.
    pub sums: Sums,
    pub remaining_rows: Vec<usize>,
    /// The fraction of rows that could still become members, if the targets guided the selection.
    /// It is 0 if the members span all rows, since their choice then does not matter.
    pub rejected_fraction: f64,
}

/// The ridge regression on the current members.
struct Fit {
    /// For a row of mean weight.
    ridge: f64,
    /// The inner products of the members' features with the residuals of each guiding target.
    feature_products: Array2<f64>,
    /// Each guiding target's weighted sum of squared residuals.
    squared_errors: Array1<f64>,
    /// Each row's weighted squared residuals, relative to their means.
    relative_residuals: Vec<f64>,
}

struct Selector<'a, 'b, K: AnyKernel> {
    working_set: WorkingSet<'a, 'b, K>,
    options: &'a SelectionOptions,
    tolerance: f64,
    rng: Pcg64,
    /// The members' positions in the working set.
    members: Vec<usize>,
    /// The rows of the Cholesky factor of their kernel matrix that each round added.
    factor_blocks: Vec<Array2<f64>>,
}

impl<K: AnyKernel> DictionaryFinder<K> {
    /// Fills an empty dictionary with members for `training`.
    pub(super) fn select_for_targets(
        &mut self,
        training: &TrainingRows<'_, '_, K>,
        scalers: &TargetScalers,
        options: &SelectionOptions,
        exec: &Exec,
    ) -> Result<Selection> {
        let TrainingRows { batch, labels, rows } = *training;
        let max_members = options.max_members.min(rows.len());
        let mut rng = Pcg64::seed_from_u64(0);
        let working_count = MIN_WORKING_ROWS.max(WORKING_ROWS_PER_MEMBER * max_members);
        let (working_rows, remaining_rows) = split_randomly(rows, working_count, &mut rng);
        let row_length =
            max_members + CANDIDATES_PER_MEMBER * MAX_BLOCK_MEMBERS + labels.targets.ncols();
        let bytes = 8.0 * (working_rows.len() + 4 * max_members) as f64 * row_length as f64;
        let operation = || format!("selecting up to {max_members} members");
        memory::check_memory(bytes, operation, "lower max_size")?;

        let working = training.with_rows(&working_rows);
        let mut selector = Selector {
            working_set: WorkingSet::new(&self.kernel, &working, scalers, max_members, exec)?,
            options,
            tolerance: self.tolerance,
            rng,
            members: Vec::new(),
            factor_blocks: Vec::new(),
        };
        exec.stage("members", max_members, || selector.run(exec))?;

        let states = selector.working_set.collect_states();
        let self_values: Vec<f64> =
            selector.members.iter().map(|&position| states[position].self_value).collect();
        let members: Vec<usize> =
            selector.members.iter().map(|&position| working_rows[position]).collect();
        let rounding_factor = self.kernel.rounding_factor(&selector.working_set.samples[0]);
        let span =
            Span::from_cholesky(selector.assemble_factor().view(), &self_values, rounding_factor);
        let sums = selector.working_set.into_sums();
        self.tolerance = selector.tolerance;
        let Some(span) = span else {
            // The kernel matrix is singular to working precision, so test each admission in turn.
            let members = self.select_members(batch, rows, exec)?;
            let sums = Sums::zeros(self.len(), labels.targets.ncols());
            return Ok(Selection {
                members,
                sums,
                remaining_rows: rows.to_vec(),
                rejected_fraction: 0.0,
            });
        };
        members.iter().try_for_each(|&row| self.kernel.push(&mut self.members, batch, row))?;
        self.span = span;
        let is_guided = options.is_guided(states.len());
        let rejected = states
            .iter()
            .filter(|state| is_guided && state.error > state.min_pivot(self.tolerance));
        let rejected_fraction = rejected.count() as f64 / states.len() as f64;
        Ok(Selection { members, sums, remaining_rows, rejected_fraction })
    }
}

/// `count` random elements of `rows` and the others, each in their original order.
fn split_randomly(rows: &[usize], count: usize, rng: &mut Pcg64) -> (Vec<usize>, Vec<usize>) {
    let mut is_drawn = vec![false; rows.len()];
    index::sample(rng, rows.len(), count.min(rows.len()))
        .into_iter()
        .for_each(|index| is_drawn[index] = true);
    let select = |drawn: bool| {
        rows.iter().zip(&is_drawn).filter(|pair| *pair.1 == drawn).map(|pair| *pair.0).collect()
    };
    (select(true), select(false))
}

impl<K: AnyKernel> Selector<'_, '_, K> {
    fn run(&mut self, exec: &Exec) -> Result<()> {
        let SelectionOptions { min_members, max_members, .. } = *self.options;
        let mut states = self.working_set.collect_states();
        let is_guided = self.options.is_guided(states.len());
        let mut previous: Option<(usize, Array1<f64>)> = None;
        let mut stalled_rounds = 0;
        while self.members.len() < max_members.min(states.len()) {
            let member_count = self.members.len();
            let fit = if is_guided { self.fit_ridge(&states)? } else { None };
            if let Some(fit) = &fit {
                let current = (member_count, fit.squared_errors.clone());
                let is_stalled = previous
                    .replace(current)
                    .is_some_and(|previous| fit.is_stalled(member_count, previous));
                stalled_rounds = if is_stalled { stalled_rounds + 1 } else { 0 };
                if stalled_rounds >= MAX_STALLED_ROUNDS && member_count >= min_members {
                    break;
                }
            }
            let (block_members, candidate_count) = match is_guided {
                true => {
                    let block_members = (member_count / 4)
                        .clamp(MIN_BLOCK_MEMBERS, MAX_BLOCK_MEMBERS)
                        .min(max_members - member_count);
                    (block_members, CANDIDATES_PER_MEMBER * block_members)
                }
                false => ((2 * member_count).clamp(2 * MIN_BLOCK_MEMBERS, MAX_BLOCK_MEMBERS), 0),
            };
            let positions = self.draw(
                &states,
                fit.as_ref(),
                self.tolerance,
                candidate_count.max(block_members),
            );
            if !positions.is_empty() {
                self.admit_block(&positions, &states, fit.as_ref(), block_members)?;
                exec.advance(self.members.len() - member_count)?;
                states = self.working_set.collect_states();
            } else if self.is_tolerance_too_high(&states)? {
                self.tolerance /= TOLERANCE_STEP;
            } else {
                break;
            }
        }
        Ok(())
    }

    /// Fits the current members, or returns `None` if their sums overflow.
    fn fit_ridge(&mut self, states: &[RowState]) -> Result<Option<Fit>> {
        let Sums { gram, cross, .. } = &self.working_set.sums;
        let row_count = states.len() as f64;
        let mean_weight = states.iter().map(|state| state.weight / row_count).sum::<f64>();
        // The signal outside the span acts as noise.
        let mean_error =
            states.iter().map(|state| state.weight * state.error / row_count).sum::<f64>();
        let ridge = self.options.alpha.unwrap_or(self.tolerance * mean_weight) + mean_error;
        let ridge = ridge.max(MIN_RELATIVE_ERROR * gram.diag().sum());
        let Some(cholesky) = Cholesky::new(gram.view(), ridge) else { return Ok(None) };
        let coefficients = cholesky.solve(cross.select(Axis(1), &self.working_set.guides).view());
        let weights = Array1::from_iter(states.iter().map(|state| state.weight));
        let squares = self.working_set.update_residuals(coefficients.view())?.pow2()
            * weights.insert_axis(Axis(1));
        let squared_errors = squares.sum_axis(Axis(0));
        let inverse_means = invert(&squared_errors) * (row_count / squared_errors.len() as f64);
        let relative_residuals = squares.dot(&inverse_means).to_vec();
        Ok(Some(Fit {
            ridge: ridge / mean_weight,
            feature_products: coefficients * ridge,
            squared_errors,
            relative_residuals,
        }))
    }

    /// Draws up to `count` positions with errors above `tolerance`, without replacement (Efraimidis
    /// and Spirakis, 2006). They are returned in ascending order.
    fn draw(
        &mut self,
        states: &[RowState],
        fit: Option<&Fit>,
        tolerance: f64,
        count: usize,
    ) -> Vec<usize> {
        let mut keys = Vec::new();
        for (position, state) in states.iter().enumerate() {
            let uniform: f64 = self.rng.random();
            if state.error > state.min_pivot(tolerance) {
                let residual = fit.map_or(0.0, |fit| fit.relative_residuals[position]);
                keys.push((-uniform.ln() / (state.error * (residual + EXPLORATION)), position));
            }
        }
        if keys.len() > count {
            keys.select_nth_unstable_by(count, |a, b| a.0.total_cmp(&b.0));
        }
        let mut positions: Vec<usize> = keys.iter().take(count).map(|key| key.1).collect();
        positions.sort_unstable();
        positions
    }

    /// The inner product of each candidate's new feature, before it is normalized, with the
    /// residuals of each guiding target divided by their norm.
    fn correlate(products: Array2<f64>, features: ArrayView2<'_, f64>, fit: &Fit) -> Array2<f64> {
        (products - product(features.t(), fit.feature_products.view()))
            * invert(&fit.squared_errors).sqrt()
    }

    /// Admits up to `max_count` of the candidates at `positions` by pivoted Cholesky factorization.
    fn admit_block(
        &mut self,
        positions: &[usize],
        states: &[RowState],
        fit: Option<&Fit>,
        max_count: usize,
    ) -> Result<()> {
        let products = self.working_set.evaluate_candidates(positions)?;
        let (kernel_matrix, features) = self.working_set.gather_candidates(positions);
        let mut explained = Array2::zeros(kernel_matrix.dim());
        add_lower_gram(explained.view_mut(), features.view());
        mirror(explained.view_mut());
        let schur_complement = kernel_matrix - explained;
        let mut correlations =
            fit.map(|fit| (Self::correlate(products, features.view(), fit), fit.ridge));

        let mut errors = schur_complement.diag().to_owned();
        let mut sorted = errors.to_vec();
        let median = *sorted.select_nth_unstable_by(errors.len() / 2, f64::total_cmp).1;
        let min_pivot = |index: usize| states[positions[index]].min_pivot(self.tolerance);
        let thresholds: Vec<f64> = (0..positions.len())
            .map(|index| min_pivot(index).max(MIN_RELATIVE_PIVOT * median))
            .collect();
        let mut new_features = Array2::zeros((max_count, positions.len()));
        let mut selected = Vec::new();
        while selected.len() < max_count {
            let score = |index: usize| match &correlations {
                Some((values, ridge)) => {
                    values.row(index).dot(&values.row(index))
                        / errors[index]
                        / (ridge + FEATURE_NORM * errors[index])
                }
                None => 0.0,
            };
            let admissible =
                (0..positions.len()).filter(|&index| errors[index] > thresholds[index]);
            let scored = admissible.map(|index| (score(index), errors[index], index));
            let Some((_, error, best)) =
                scored.max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)))
            else {
                break;
            };
            let (earlier, mut later) = new_features.view_mut().split_at(Axis(0), selected.len());
            let mut feature = later.row_mut(0);
            feature.assign(&schur_complement.row(best));
            earlier.outer_iter().for_each(|row| feature.scaled_add(-row[best], &row));
            feature /= error.sqrt();
            errors.zip_mut_with(&feature, |error, value| *error -= value * value);
            errors[best] = 0.0;
            if let Some((values, _)) = &mut correlations {
                let normalized = &values.row(best) / error.sqrt();
                for (mut column, factor) in values.columns_mut().into_iter().zip(normalized) {
                    column.scaled_add(-factor, &feature);
                }
            }
            selected.push(best);
        }

        let new_features = new_features.slice(s![..selected.len(), ..]);
        let parts = [features.view(), new_features].map(|part| part.select(Axis(1), &selected));
        let factor_rows = ndarray::concatenate![Axis(1), parts[0].t(), parts[1].t()]
            .as_standard_layout()
            .into_owned();
        self.working_set.append(&selected, factor_rows.view())?;
        self.factor_blocks.push(factor_rows);
        self.members.extend(selected.iter().map(|&index| positions[index]));
        // Rounding can leave a candidate's running error above its threshold, and its pivot below.
        let excluded =
            if selected.is_empty() { Vec::from_iter(0..positions.len()) } else { selected };
        excluded.into_iter().for_each(|index| self.working_set.exclude(positions[index]));
        Ok(())
    }

    /// Whether a row whose error is below an automatic tolerance would clearly improve the fit.
    fn is_tolerance_too_high(&mut self, states: &[RowState]) -> Result<bool> {
        let is_stationary = states.iter().all(|state| state.self_value == states[0].self_value);
        if !self.options.is_tolerance_automatic || is_stationary {
            return Ok(false);
        }
        let positions = self.draw(states, None, 0.0, MIN_BLOCK_MEMBERS);
        let zeros = Array2::zeros((self.members.len(), self.working_set.guides.len()));
        if positions.is_empty() {
            return Ok(false);
        }
        let weights = Array1::from_iter(states.iter().map(|state| state.weight));
        let total_squares = weights.dot(&self.working_set.update_residuals(zeros.view())?.pow2());
        let Some(fit) = self.fit_ridge(states)? else { return Ok(false) };
        let products = self.working_set.evaluate_candidates(&positions)?;
        let correlations = Self::correlate(
            products,
            self.working_set.gather_candidates(&positions).1.view(),
            &fit,
        );
        // A new feature's squared norm is at most the total error, so this bounds its gain below.
        let total_error: f64 = states.iter().map(|state| state.weight * state.error).sum();
        let min_gain = MIN_GAIN_FRACTION.max(MIN_GAIN_VARIANCES / states.len() as f64).min(0.5);
        Ok(correlations.indexed_iter().any(|((index, target), value)| {
            fit.squared_errors[target] > MIN_UNEXPLAINED * total_squares[target]
                && value * value > min_gain * states[positions[index]].error * total_error
        }))
    }

    /// The Cholesky factor of the members' kernel matrix.
    fn assemble_factor(&self) -> Array2<f64> {
        let mut factor = Array2::zeros((self.members.len(), self.members.len()));
        for block in &self.factor_blocks {
            let end = block.ncols();
            factor.slice_mut(s![end - block.nrows()..end, ..end]).assign(block);
        }
        factor
    }
}

impl RowState {
    /// The error that the row must exceed to become a member.
    fn min_pivot(&self, tolerance: f64) -> f64 {
        tolerance.max(MIN_RELATIVE_ERROR * self.self_value)
    }
}

impl Fit {
    /// Whether no target has improved enough since `previous`: a member count and squared errors.
    fn is_stalled(&self, member_count: usize, previous: (usize, Array1<f64>)) -> bool {
        let required_ratio = (previous.0 as f64 / member_count as f64).powf(MIN_ELASTICITY);
        self.squared_errors
            .iter()
            .zip(previous.1)
            .all(|(&error, previous)| error >= required_ratio * previous)
    }
}

/// The reciprocals of `values`, with 0 for a value of 0.
fn invert(values: &Array1<f64>) -> Array1<f64> {
    values.mapv(|value| if value.is_normal() { value.recip() } else { 0.0 })
}
