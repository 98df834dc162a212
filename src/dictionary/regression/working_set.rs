//! The rows from which members are selected, with their features for the members so far.
//!
//! The features are a partial Cholesky factor of the rows' kernel matrix. It grows by a block of
//! members at a time, so that all the work is in matrix products.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::effective_count::add_to_hash;
use super::moments::{Sums, TargetScalers};
use super::training::TrainingRows;
use crate::error::Result;
use crate::kernel::AnyKernel;
use crate::linalg::cholesky::solve_lower;
use crate::linalg::{add_product, product};
use crate::parallel::Exec;
use crate::simd::tiles::{Block, flat};

/// Rows per parallel task: enough for the full speed of a matrix product.
const CHUNK_ROWS: usize = 512;

/// From this row count, there are at least two tasks.
const MIN_PARALLEL_ROWS: usize = 200;

/// The maximum number of targets that guide the selection.
const MAX_GUIDING_TARGETS: usize = 8;

/// Rows are identified by their *position* in `training.rows`.
pub(super) struct WorkingSet<'a, 'b, K: AnyKernel> {
    kernel: &'a K,
    training: &'a TrainingRows<'a, 'b, K>,
    chunks: Vec<Chunk>,
    /// The samples of each chunk.
    pub samples: Vec<K::Members>,
    exec: Exec,
    /// The columns of `sums.cross` for the guiding targets.
    pub guides: Vec<usize>,
    /// The sums over these rows. Its per-row vectors are filled by `into_sums`.
    pub sums: Sums,
}

struct Chunk {
    weights: Array1<f64>,
    /// A column of ones and then the standardized targets.
    right_sides: Array2<f64>,
    self_values: Vec<f64>,
    errors: Array1<f64>,
    hashes: Vec<u64>,
    /// A row for each member.
    features: Array2<f64>,
    /// A column for each guiding target.
    residuals: Array2<f64>,
    /// The kernel values of the current candidates, a row for each.
    candidate_values: Array2<f64>,
}

/// A row's current state.
#[derive(Clone, Copy)]
pub(super) struct RowState {
    pub weight: f64,
    pub self_value: f64,
    pub error: f64,
}

impl<'a, 'b, K: AnyKernel> WorkingSet<'a, 'b, K> {
    pub fn new(
        kernel: &'a K,
        training: &'a TrainingRows<'a, 'b, K>,
        scalers: &TargetScalers,
        max_members: usize,
        exec: &Exec,
    ) -> Result<Self> {
        let TrainingRows { batch, labels, rows } = *training;
        let target_count = labels.targets.ncols();
        let guides: Vec<usize> =
            (1..=target_count).step_by(target_count.div_ceil(MAX_GUIDING_TARGETS)).collect();
        let plan = kernel.plan(&K::Members::default());
        let exec = exec.with_threads(if plan.parallel { exec.threads() } else { 1 });
        let create = |(): &mut (), rows: &[usize]| {
            let mut samples = K::Members::default();
            rows.iter().try_for_each(|&row| kernel.push_borrowed(&mut samples, batch, row))?;
            let mut self_values = vec![0.0; rows.len()];
            kernel.diagonal(batch, rows, &mut self_values)?;
            let right_sides = scalers.build_right_sides(labels, rows);
            let storage = Vec::with_capacity(max_members * rows.len());
            let chunk = Chunk {
                weights: rows.iter().map(|&row| labels.weight(row)).collect(),
                residuals: right_sides.select(Axis(1), &guides),
                right_sides,
                errors: self_values.iter().map(|value| value.max(0.0)).collect(),
                self_values,
                hashes: vec![0; rows.len()],
                features: Array2::from_shape_vec((0, rows.len()), storage).expect("no values"),
                candidate_values: Array2::zeros((0, rows.len())),
            };
            Ok((chunk, samples))
        };
        let (chunks, samples) = exec.map(split_evenly(rows), || (), create)?.into_iter().unzip();
        let sums = Sums::zeros(0, target_count);
        Ok(Self { kernel, training, chunks, samples, exec, guides, sums })
    }

    pub fn member_count(&self) -> usize {
        self.sums.gram.nrows()
    }

    /// The state of each row, by position.
    pub fn collect_states(&self) -> Vec<RowState> {
        let states = self.chunks.iter().flat_map(|chunk| {
            let fields = chunk.weights.iter().zip(&chunk.self_values).zip(&chunk.errors);
            fields.map(|((&weight, &self_value), &error)| RowState { weight, self_value, error })
        });
        states.collect()
    }

    /// Sets the residuals for `coefficients`, which has a column for each guiding target, and
    /// returns them by position.
    pub fn update_residuals(&mut self, coefficients: ArrayView2<'_, f64>) -> Result<Array2<f64>> {
        let guides = &self.guides;
        self.exec.each(&mut self.chunks, |chunk| {
            chunk.residuals = chunk.right_sides.select(Axis(1), guides);
            add_product(chunk.residuals.view_mut(), -1.0, chunk.features.t(), coefficients);
        })?;
        let parts: Vec<_> = self.chunks.iter().map(|chunk| chunk.residuals.view()).collect();
        Ok(ndarray::concatenate(Axis(0), &parts).expect("equal column counts"))
    }

    /// Makes the rows at `positions` the candidates. Returns the weighted inner product of each
    /// one's kernel values with each column of residuals.
    pub fn evaluate_candidates(&mut self, positions: &[usize]) -> Result<Array2<f64>> {
        let Self { kernel, training, exec, .. } = self;
        let rows: Vec<usize> = positions.iter().map(|&position| training.rows[position]).collect();
        let evaluate = |block: &mut Block, (chunk, samples): (&mut Chunk, &K::Members)| {
            let row_count = chunk.weights.len();
            let mut values =
                std::mem::take(&mut chunk.candidate_values).into_raw_vec_and_offset().0;
            values.clear();
            for part in rows.chunks(kernel.plan(samples).rows) {
                exec.check_cancelled()?;
                block.reshape(part.len(), row_count);
                kernel.block(samples, 0..row_count, training.batch, part, block)?;
                (0..part.len()).for_each(|index| {
                    values.extend_from_slice(&flat(block.row(index))[..row_count])
                });
            }
            chunk.candidate_values =
                Array2::from_shape_vec((rows.len(), row_count), values).expect("complete rows");
            let weighted = &chunk.residuals * &chunk.weights.view().insert_axis(Axis(1));
            Ok(product(chunk.candidate_values.view(), weighted.view()))
        };
        let mut total = Array2::zeros((rows.len(), self.guides.len()));
        let tasks = self.chunks.iter_mut().zip(&self.samples);
        exec.fold(tasks, Block::default, evaluate, |part: Array2<f64>| total += &part)?;
        Ok(total)
    }

    /// The candidates' kernel matrix, and their features with a column for each. `positions` must
    /// be those passed to `evaluate_candidates`.
    pub fn gather_candidates(&self, positions: &[usize]) -> (Array2<f64>, Array2<f64>) {
        let locations: Vec<_> = positions.iter().map(|&position| self.locate(position)).collect();
        let gather = |row_count: usize, select: fn(&Chunk) -> &Array2<f64>| {
            Array2::from_shape_fn((row_count, positions.len()), |(row, candidate)| {
                let (chunk, offset) = locations[candidate];
                select(&self.chunks[chunk])[(row, offset)]
            })
        };
        (
            gather(positions.len(), |chunk| &chunk.candidate_values),
            gather(self.member_count(), |chunk| &chunk.features),
        )
    }

    /// Adds a feature for each of the candidates at the indices `selected`. `factor_rows` are their
    /// rows of the Cholesky factor of the members' kernel matrix.
    pub fn append(&mut self, selected: &[usize], factor_rows: ArrayView2<'_, f64>) -> Result<()> {
        let old_count = self.member_count();
        let old_part = factor_rows.slice(s![.., ..old_count]).to_owned();
        let new_part = factor_rows.slice(s![.., old_count..]).to_owned();
        let extend = |(): &mut (), chunk: &mut Chunk| {
            let mut features = chunk.candidate_values.select(Axis(0), selected);
            for (member, values) in (old_count..).zip(features.outer_iter()) {
                let pairs = chunk.hashes.iter_mut().zip(values);
                pairs.for_each(|(hash, &value)| *hash = add_to_hash(*hash, member, value));
            }
            add_product(features.view_mut(), -1.0, old_part.view(), chunk.features.view());
            solve_lower(new_part.view(), features.view_mut());
            for feature in features.outer_iter() {
                // An indefinite kernel can make the difference negative.
                chunk.errors.zip_mut_with(&feature, |error, value| {
                    *error = (*error - value * value).max(0.0)
                });
            }
            chunk.features.append(Axis(0), features.view()).expect("equal row lengths");
            features *= &chunk.weights;
            Ok((
                product(features.view(), chunk.features.t()),
                product(features.view(), chunk.right_sides.view()),
            ))
        };
        let mut sums = Sums::zeros(factor_rows.ncols(), self.sums.cross.ncols() - 1);
        sums.gram.slice_mut(s![..old_count, ..old_count]).assign(&self.sums.gram);
        sums.cross.slice_mut(s![..old_count, ..]).assign(&self.sums.cross);
        let mut gram = sums.gram.slice_mut(s![old_count.., ..]);
        let mut cross = sums.cross.slice_mut(s![old_count.., ..]);
        self.exec.fold(
            &mut self.chunks,
            || (),
            extend,
            |part: (Array2<f64>, Array2<f64>)| {
                gram += &part.0;
                cross += &part.1;
            },
        )?;
        self.sums = sums;
        Ok(())
    }

    /// Excludes the row at `position` from later draws, by setting its projection error to 0.
    pub fn exclude(&mut self, position: usize) {
        let (chunk, offset) = self.locate(position);
        self.chunks[chunk].errors[offset] = 0.0;
    }

    pub fn into_sums(mut self) -> Sums {
        let states = self.collect_states();
        self.sums.errors = states.iter().map(|state| state.weight * state.error).collect();
        let hashes = self.chunks.iter().flat_map(|chunk| chunk.hashes.iter().copied());
        self.sums.hashes = hashes.zip(self.training.rows.iter().copied()).collect();
        self.sums
    }

    /// The chunk index and the offset in it.
    fn locate(&self, position: usize) -> (usize, usize) {
        let chunk_rows = self.chunks[0].weights.len();
        (position / chunk_rows, position % chunk_rows)
    }
}

/// Chunks of nearly equal length, at most `CHUNK_ROWS`. `rows` must not be empty.
fn split_evenly(rows: &[usize]) -> std::slice::Chunks<'_, usize> {
    let min_chunk_count = if rows.len() < MIN_PARALLEL_ROWS { 1 } else { 2 };
    rows.chunks(rows.len().div_ceil(rows.len().div_ceil(CHUNK_ROWS).max(min_chunk_count)))
}
