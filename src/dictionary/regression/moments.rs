//! Sufficient statistics of a batch for a ridge regression on its features.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::effective_count::{add_to_hash, count_independent};
use super::settings::Labels;
use super::training::TrainingRows;
use crate::dictionary::finder::{DictionaryFinder, Span};
use crate::error::{Result, ensure};
use crate::kernel::AnyKernel;
use crate::linalg;
use crate::linalg::gram::{add_lower_gram, mirror};
use crate::memory;
use crate::parallel::Exec;
use crate::simd::tiles::{Block, flat, flat_mut};

/// Rows per matrix product: enough for peak throughput, and within the L2 cache.
const PRODUCT_ROWS: usize = 256;

/// Minimum rows per task, in total and per member, so that reducing the tasks' results is cheap.
const TASK_ROWS: usize = 1024;
const TASK_ROWS_PER_MEMBER: usize = 2;

/// Square matrices held per thread, including results queued for the ordered reduction.
const MATRICES_PER_THREAD: f64 = 4.0;

/// The rounding error of a Gram matrix's eigenvalues, relative to its trace.
const ROUNDING: f64 = 8.0 * f64::EPSILON;

/// A deferred solve costs as much as 2 rows per member, so it needs more to be faster.
const MIN_DEFERRED_ROWS_PER_MEMBER: usize = 4;

/// The maximum ratio of a deferred solve's worst-case error to the median projection error.
const MAX_DEFERRAL_ERROR: f64 = 0.01;

/// Rows per triangular solve: the smallest block that reaches full throughput.
const SOLVE_ROWS: usize = 32;

/// Standardizes a target: (y - center) / scale.
#[derive(Clone, Copy)]
pub(super) struct TargetScaler {
    pub center: f64,
    pub scale: f64,
}

pub(super) struct TargetScalers {
    pub scalers: Vec<TargetScaler>,
    pub total_weight: f64,
    /// The weighted sum of squares of each standardized target.
    pub squares: Vec<f64>,
}

/// Weighted sums over some rows, whose features are F.
pub(super) struct Sums {
    /// F'F; only the lower triangle is valid.
    pub gram: Array2<f64>,
    /// F' times a column of ones and then the standardized targets.
    pub cross: Array2<f64>,
    /// The weighted projection error of each row, or of a random subset of them.
    pub errors: Vec<f64>,
    /// The hash and the index of each row.
    pub hashes: Vec<(u64, usize)>,
}

/// The sums over a whole batch. With an intercept, features and targets are centered.
pub(super) struct Moments {
    pub targets: TargetScalers,
    /// The feature means that were subtracted.
    pub center: Array1<f64>,
    /// F'F; only the lower triangle is valid.
    pub gram: Array2<f64>,
    /// The rounding error of the eigenvalues of `gram`.
    pub rounding: f64,
    /// F'Y.
    pub cross: Array2<f64>,
    /// The median weighted projection error. Outliers would dominate the mean.
    pub projection_error: f64,
    /// The number of samples, with duplicates counted once.
    pub independent_count: usize,
}

impl TargetScalers {
    /// `rows` must not be empty.
    pub fn fit(labels: Labels<'_>, rows: &[usize], has_intercept: bool) -> Self {
        let total_weight: f64 = rows.iter().map(|&row| labels.weight(row)).sum();
        let fit_target = |target: ndarray::ArrayView1<'_, f64>| {
            let values = rows.iter().map(|&row| (target[row], labels.weight(row)));
            let mut center = 0.0;
            if has_intercept {
                // Summing offsets from the first value makes the mean of a constant target exact.
                let first = target[rows[0]];
                let offsets =
                    values.clone().map(|(y, weight)| (y - first) * (weight / total_weight));
                center = first + offsets.sum::<f64>();
            }
            let largest = values.clone().map(|(y, _)| (y - center).abs()).fold(0.0, f64::max);
            let scale = if largest > 0.0 { largest } else { 1.0 };
            let square: f64 =
                values.map(|(y, weight)| weight * ((y - center) / scale).powi(2)).sum();
            (TargetScaler { center, scale }, square)
        };
        let (scalers, squares) = labels.targets.columns().into_iter().map(fit_target).unzip();
        Self { scalers, total_weight, squares }
    }

    /// For each of `rows`, a 1 and then its standardized targets.
    pub fn build_right_sides(&self, labels: Labels<'_>, rows: &[usize]) -> Array2<f64> {
        Array2::from_shape_fn((rows.len(), self.scalers.len() + 1), |(index, column)| {
            let Some(target) = column.checked_sub(1) else { return 1.0 };
            let TargetScaler { center, scale } = self.scalers[target];
            (labels.targets[(rows[index], target)] - center) / scale
        })
    }
}

impl Sums {
    pub fn zeros(member_count: usize, target_count: usize) -> Self {
        Self {
            gram: Array2::zeros((member_count, member_count)),
            cross: Array2::zeros((member_count, target_count + 1)),
            errors: Vec::new(),
            hashes: Vec::new(),
        }
    }

    /// Adds the rows of `training`, with their features on the members of `finder`. If `may_defer`,
    /// the triangular solve may be applied to the sums instead of each row, which halves the cost.
    pub fn add_rows<K: AnyKernel>(
        &mut self,
        finder: &DictionaryFinder<K>,
        training: &TrainingRows<'_, '_, K>,
        scalers: &TargetScalers,
        may_defer: bool,
        exec: &Exec,
    ) -> Result<()> {
        let TrainingRows { batch, labels, rows } = *training;
        let DictionaryFinder { kernel, members, span, .. } = finder;
        let (member_count, target_count) = (finder.len(), labels.targets.ncols());
        let plan = kernel.plan(members);
        let thread_bytes = MATRICES_PER_THREAD
            * 8.0
            * (member_count + PRODUCT_ROWS) as f64
            * (member_count + target_count) as f64;
        let operation = || format!("fitting {target_count} targets on {member_count} members");
        memory::check_memory(2.0 * thread_bytes, operation, "lower max_size")?;
        let exec =
            if plan.parallel { exec.with_scratch(thread_bytes) } else { exec.with_threads(1) };

        let is_deferred = may_defer
            && rows.len() >= MIN_DEFERRED_ROWS_PER_MEMBER * member_count
            && self.is_deferral_accurate(span, scalers.total_weight);

        let sum_task = |block: &mut Block, task: &[usize]| {
            let mut sums = Self::zeros(member_count, target_count);
            let part_rows = PRODUCT_ROWS.next_multiple_of(plan.rows).min(task.len());
            let mut features = Array2::zeros((part_rows, member_count));
            let (mut self_values, mut errors) = (vec![0.0; plan.rows], vec![0.0; plan.rows]);
            for part in task.chunks(part_rows) {
                let mut right_sides = scalers.build_right_sides(labels, part);
                let mut outputs =
                    features.axis_iter_mut(Axis(0)).zip(right_sides.axis_iter_mut(Axis(0)));
                for rows in part.chunks(plan.rows) {
                    block.reshape(rows.len(), member_count);
                    kernel.block(members, 0..member_count, batch, rows, block)?;
                    for (offset, &row) in rows.iter().enumerate() {
                        let values = flat(block.row(offset))[..member_count].iter().enumerate();
                        let hash = values
                            .fold(0, |hash, (member, &value)| add_to_hash(hash, member, value));
                        sums.hashes.push((hash, row));
                    }
                    if !is_deferred {
                        kernel.diagonal(batch, rows, &mut self_values[..rows.len()])?;
                        span.factor().solve(block, rows.len());
                        span.write_errors(
                            block,
                            member_count,
                            &self_values,
                            &mut errors[..rows.len()],
                        );
                    }
                    for ((offset, &row), (mut features, mut right_side)) in
                        rows.iter().enumerate().zip(&mut outputs)
                    {
                        let weight = labels.weight(row);
                        let values = &flat(block.row(offset))[..member_count];
                        let out = features.as_slice_mut().expect("a row");
                        if is_deferred {
                            out.copy_from_slice(values);
                        } else {
                            sums.errors.push(weight * errors[offset]);
                            span.write_coordinates(values, out);
                        }
                        if weight != 1.0 {
                            features *= weight.sqrt();
                            right_side *= weight.sqrt();
                        }
                    }
                }
                let features = features.slice(s![..part.len(), ..]);
                add_lower_gram(sums.gram.view_mut(), features);
                linalg::add_product(sums.cross.view_mut(), 1.0, features.t(), right_sides.view());
                exec.advance(part.len())?;
            }
            Ok(sums)
        };
        let tasks = rows.chunks(TASK_ROWS.max(TASK_ROWS_PER_MEMBER * member_count));
        if !is_deferred {
            return exec.fold(tasks, Block::default, sum_task, |sums| self.add(sums));
        }
        let mut total = Self::zeros(member_count, target_count);
        exec.fold(tasks, Block::default, sum_task, |sums| total.add(sums))?;
        mirror(total.gram.view_mut());
        total.gram = solve_rows(span, solve_rows(span, total.gram.view(), &exec)?.t(), &exec)?;
        total.cross = solve_rows(span, total.cross.t(), &exec)?.reversed_axes();
        self.add(total);
        Ok(())
    }

    fn add(&mut self, other: Self) {
        self.gram += &other.gram;
        self.cross += &other.cross;
        self.errors.extend(other.errors);
        self.hashes.extend(other.hashes);
    }

    /// Whether sums of raw kernel values, whose rounding error the solve amplifies by inv(K), are
    /// accurate compared with the median projection error of the rows so far, which acts as noise.
    fn is_deferral_accurate(&self, span: &Span, total_weight: f64) -> bool {
        let max_norm = span.members().iter().map(|member| member.norm).fold(0.0, f64::max);
        let inverse_trace: f64 = span.members().iter().map(|member| member.inverse_diagonal).sum();
        let error_bound = f64::EPSILON * total_weight * max_norm.powi(4) * inverse_trace;
        let larger = self.errors.iter().filter(|&&error| MAX_DEFERRAL_ERROR * error > error_bound);
        2 * larger.count() > self.errors.len()
    }
}

/// The coordinates in `span` for each row of kernel values in `matrix`.
fn solve_rows(span: &Span, matrix: ArrayView2<'_, f64>, exec: &Exec) -> Result<Array2<f64>> {
    let mut out = Array2::zeros(matrix.dim());
    let tasks = matrix
        .axis_chunks_iter(Axis(0), SOLVE_ROWS)
        .zip(out.axis_chunks_iter_mut(Axis(0), SOLVE_ROWS));
    exec.for_each(tasks, Block::default, |block, (rows, mut out)| {
        block.reshape(rows.nrows(), span.len());
        for (index, row) in rows.outer_iter().enumerate() {
            flat_mut(block.row_mut(index)).iter_mut().zip(row).for_each(|(to, &from)| *to = from);
        }
        span.factor().solve(block, rows.nrows());
        for (index, out) in out.outer_iter_mut().enumerate() {
            span.write_coordinates(flat(block.row(index)), out.into_slice().expect("a row"));
        }
        Ok(())
    })?;
    Ok(out)
}

impl Moments {
    /// `sums` must cover at least one row.
    pub fn new(
        sums: Sums,
        targets: TargetScalers,
        labels: Labels<'_>,
        has_intercept: bool,
    ) -> Result<Self> {
        let Sums { mut gram, cross, mut errors, mut hashes } = sums;
        let rounding = ROUNDING * gram.diag().sum();
        ensure!(
            rounding.is_finite(),
            InvalidInput,
            "the kernel's values overflow; scale the data down"
        );
        let mut center = Array1::zeros(gram.nrows());
        if has_intercept {
            center = &cross.column(0) / targets.total_weight;
            for (mut row, &mean) in gram.outer_iter_mut().zip(&center) {
                row.scaled_add(-mean * targets.total_weight, &center);
            }
        }
        // Centered targets sum to zero, so centering the features would not change F'Y.
        let cross = cross.slice(s![.., 1..]).as_standard_layout().into_owned();
        let independent_count = count_independent(&mut hashes, labels.targets);
        let middle = errors.len() / 2;
        let projection_error = *errors.select_nth_unstable_by(middle, f64::total_cmp).1;
        Ok(Self { targets, center, gram, rounding, cross, projection_error, independent_count })
    }
}
