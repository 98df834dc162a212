//! The axes of an exact fit, by the fastest eigensolver and label type that meet the tolerance.
//!
//! A Nyström approximation from landmarks shows whether `u32` labels resolve the smallest column,
//! and preconditions the SPAM solver. Where that does not apply or converge, it supplies the start
//! vectors of Lanczos. Every result is verified on sampled rows in `f64`, and one that fails starts
//! the next attempt.

use ndarray::{Array2, ArrayView2, Axis, concatenate};

use super::nystrom::{Nystrom, NystromParams};
use super::scaling::{Axes, CenteredGram};
use super::verification::{find_largest_corrections, verify_rows};
use crate::eigen::{self, Goal, LowRank, Spam};
use crate::error::Result;
use crate::isomap::cluster::Cluster;
use crate::isomap::geodesics::{Blocks, Geodesics, Passes, stratified_sample};
use crate::isomap::settings::Isomap;
use crate::parallel::Exec;
use crate::paths::Precision;

/// The bound on the estimated relative error. With the safety factors of the estimates, it keeps
/// the true error below the guaranteed 1e-6: see `benches/isomap_accuracy.py`.
const TOLERANCE: f64 = 4e-7;

/// Up to `MAX_SMALL_FIT` vertices, `SMALL_FIT_TOLERANCE` takes no noticeable time.
const MAX_SMALL_FIT: usize = 256;
const SMALL_FIT_TOLERANCE: f64 = 1e-11;

/// Above `MAX_CACHED_VERTICES`, the default budget cannot cache expensive sweeps. The number of
/// passes then dominates the time, so Lanczos uses `UNCACHED_OVERSAMPLING`.
const MAX_CACHED_VERTICES: usize = 40_000;
const UNCACHED_OVERSAMPLING: usize = 28;
const OVERSAMPLING: usize = 4;

/// The landmarks required for each Lanczos start vector.
const LANDMARKS_PER_GUESS: usize = 3;

/// The rank of the Nyström approximation, beyond the number of Lanczos start vectors.
const EXTRA_RANK: usize = 43;

/// With many landmarks, the rank is at least one per `LANDMARKS_PER_RANK` of them. A rank above
/// `MAX_SPAM_RANK` costs more than it saves.
const LANDMARKS_PER_RANK: usize = 10;
const MAX_SPAM_RANK: usize = 104;

/// SPAM usually converges in one to three passes. After `MAX_SPAM_PASSES`, Lanczos takes over.
const MAX_SPAM_PASSES: usize = 7;

/// An error above this fraction of the correction comes from the passes' reduced precision, and
/// not from the Nyström approximation.
const STALL_RATIO: f64 = 0.5;

/// If sweeps are expensive, SPAM caches geodesics in 16 bits. Up to `MAX_FEW_COMPONENTS` it reads
/// them only once or twice, so it caches only those among `SPAM_CACHED_VERTICES`: 625 MB.
const MAX_FEW_COMPONENTS: usize = 3;
const SPAM_CACHED_VERTICES: usize = 25_000;

/// Quantization moves a coordinate by at most about `step * longest / rms`, with `rms` that of its
/// column. The errors mostly cancel, so `u32` is tried if that is at most this fraction of `rms`.
const MAX_QUANTIZATION_BOUND: f64 = 1e-5;

/// The relative error that reduced precision may leave in a column of a Lanczos result.
const MAX_ROUNDING_ERROR: f64 = 3e-7;

/// A gap below this fraction of the eigenvalue amplifies that error in inverse proportion.
const SMALL_GAP: f64 = 0.1;

pub(super) struct ExactSolver<'a> {
    pub geodesics: &'a Geodesics<'a>,
    pub settings: &'a Isomap,
    pub cluster: Option<&'a dyn Cluster>,
    pub exec: &'a Exec,
}

impl ExactSolver<'_> {
    /// The first `count` axes, and the precision of their geodesics. `warm_start` may hold
    /// approximate coordinates, with a row for each axis.
    pub fn compute_axes(
        &self,
        count: usize,
        warm_start: Option<Array2<f64>>,
    ) -> Result<(Axes, Precision)> {
        let Geodesics { blocks, masses, .. } = self.geodesics;
        let goal = self.get_goal(count);
        let model = self.build_model(goal)?;
        let mut quantized = model.as_ref().and_then(|model| self.select_u32(model, count));
        let sqrt_weights = ndarray::aview1(masses).sqrt();
        let to_guesses = |axes: &Axes| &axes.coordinates.t() * &sqrt_weights;

        let mut passes = 0;
        let mut guesses = warm_start.unwrap_or_else(|| Array2::zeros((0, masses.len())));
        guesses *= &sqrt_weights;
        if let Some(model) = model {
            if let (Some(precision), Some(block_size)) = (quantized, model.get_block_size(count)) {
                let spam = Spam::new(model, count, block_size);
                let (axes, is_accurate) = self.run_spam(spam, precision, goal)?;
                if is_accurate {
                    return Ok((axes, precision));
                }
                // The usual cause is a gap that amplifies the quantization error.
                (passes, guesses, quantized) = (axes.passes, to_guesses(&axes), None);
            } else {
                let selected = select_guesses(&model, goal, guesses.nrows());
                guesses =
                    concatenate![Axis(0), guesses, model.select_vectors(&selected, self.exec)?];
            }
        }

        let mut attempt = |blocks: &Blocks<'_>| -> Result<_> {
            let (axes, is_accurate) = self.run_lanczos(blocks, goal, guesses.view())?;
            passes += axes.passes;
            guesses = to_guesses(&axes);
            Ok((Axes { passes, ..axes }, is_accurate))
        };
        if let Some(precision) = quantized {
            // The error of a compressed cache is proportional to that of the start, so a second
            // attempt removes it.
            let blocks = blocks.with_precision(precision);
            let (blocks, attempts) = match blocks.is_sweep_expensive() {
                true => (blocks.with_compression(usize::MAX), 2),
                false => (blocks, 1),
            };
            let blocks = self.add_cache(blocks);
            for _ in 0..attempts {
                if let (axes, true) = attempt(&blocks)? {
                    return Ok((axes, precision));
                }
            }
        }
        let blocks = self.add_cache(blocks.with_precision(Precision::F64));
        Ok((attempt(&blocks)?.0, Precision::F64))
    }

    fn get_goal(&self, count: usize) -> Goal {
        let blocks = &self.geodesics.blocks;
        let vertex_count = blocks.source_count();
        let tolerance = if vertex_count <= MAX_SMALL_FIT { SMALL_FIT_TOLERANCE } else { TOLERANCE };
        let is_uncached = vertex_count > MAX_CACHED_VERTICES && blocks.is_sweep_expensive();
        Goal {
            count,
            oversampling: if is_uncached { UNCACHED_OVERSAMPLING } else { OVERSAMPLING },
            accuracy: self.settings.solver_accuracy().unwrap_or(tolerance),
            max_passes: self.settings.max_passes,
        }
    }

    fn add_cache<'b>(&self, blocks: Blocks<'b>) -> Blocks<'b> {
        blocks.with_pass_cache(self.settings.max_memory, self.exec.threads())
    }

    /// The Nyström approximation of the operator, if the fit has enough landmarks for `goal`.
    fn build_model(&self, goal: Goal) -> Result<Option<LowRank>> {
        let Some((landmarks, weights)) = &self.geodesics.start_landmarks else { return Ok(None) };
        if !(1..=landmarks.source_count() / LANDMARKS_PER_GUESS).contains(&goal.guesses()) {
            return Ok(None);
        }
        let landmarks = self.add_cache(landmarks.with_precision(landmarks.precision));
        let spam_rank = MAX_SPAM_RANK.min(landmarks.source_count() / LANDMARKS_PER_RANK);
        let params = NystromParams {
            component_count: goal.count,
            rank: spam_rank.max(goal.guesses() + EXTRA_RANK),
            sample: &stratified_sample(&self.geodesics.masses, usize::MAX, 0),
            probes: &[],
        };
        let nystrom = Nystrom::new(&Passes::new(&landmarks, None)?, weights, &params, self.exec)?;
        landmarks.release(self.exec)?;
        nystrom.into_low_rank(params.sample, self.exec).map(Some)
    }

    /// `u32` labels, if they are allowed and resolve column `count` of `model`.
    fn select_u32(&self, model: &LowRank, count: usize) -> Option<Precision> {
        let Geodesics { blocks, extent, start_landmarks, masses, .. } = self.geodesics;
        let is_allowed = start_landmarks.as_ref()?.0.precision != Precision::F64;
        let mean_square = model.values.get(count - 1)? / masses.iter().sum::<f64>();
        let precision = Precision::u32_for(extent.longest);
        let bound = (precision.step() / blocks.unit) * (extent.longest / blocks.unit);
        (is_allowed && bound <= MAX_QUANTIZATION_BOUND * mean_square).then_some(precision)
    }

    /// The axes, and whether they meet `goal`.
    fn run_spam(&self, mut spam: Spam, precision: Precision, goal: Goal) -> Result<(Axes, bool)> {
        let Geodesics { blocks, extent, masses, .. } = self.geodesics;
        let cached_count = match blocks.is_sweep_expensive() {
            true if goal.count <= MAX_FEW_COMPONENTS => SPAM_CACHED_VERTICES,
            true => usize::MAX,
            false => 0,
        };
        let blocks = blocks.with_precision(precision).with_compression(cached_count);
        let blocks = self.add_cache(blocks.with_approximate_sweeps(extent.longest));
        let passes = Passes::new(&blocks, self.cluster)?;
        let operator = CenteredGram::new(&passes, masses, self.exec)?;
        let max_passes = goal.max_passes.unwrap_or(usize::MAX).min(MAX_SPAM_PASSES);
        let mut has_restarted = false;
        let result = loop {
            let estimate = spam.iterate(&operator, self.exec)?;
            let mut axes = operator.compute_axes(&estimate.eigen, goal.count);
            if estimate.is_complete {
                let suspects = find_largest_corrections(&estimate, masses);
                let residuals = verify_rows(&mut axes, self.geodesics, &suspects, self.exec)?;
                let errors = residuals.estimate_errors(&axes);
                let amplified = &errors * &estimate.amplifications;
                if amplified.iter().all(|&error| error <= goal.accuracy) {
                    break (axes, true);
                }
                let correction_norm = estimate.corrections.pow2().sum().sqrt();
                if errors.iter().any(|&error| error > STALL_RATIO * correction_norm) {
                    if std::mem::replace(&mut has_restarted, true) {
                        break (axes, false);
                    }
                    spam.restart();
                }
            }
            if axes.passes >= max_passes {
                break (axes, false);
            }
        };
        blocks.release(self.exec)?;
        Ok(result)
    }

    /// The axes, and whether the precision of `blocks` has left them accurate.
    fn run_lanczos(
        &self,
        blocks: &Blocks<'_>,
        goal: Goal,
        guesses: ArrayView2<'_, f64>,
    ) -> Result<(Axes, bool)> {
        let passes = Passes::new(blocks, self.cluster)?;
        let operator = CenteredGram::new(&passes, &self.geodesics.masses, self.exec)?;
        let mut guesses = guesses.as_standard_layout().into_owned();
        operator.center(&mut guesses);
        let eigen = eigen::solve(&operator, guesses.view(), goal, self.exec)?;
        let mut axes = operator.compute_axes(&eigen, goal.count);

        let residuals = verify_rows(&mut axes, self.geodesics, &[], self.exec)?;
        let is_accurate = |axis: usize| {
            let (value, gap) = (eigen.values[axis], eigen.gaps[axis]);
            let rms = (value / operator.total_weight).sqrt();
            residuals.rms[axis] <= MAX_ROUNDING_ERROR * rms * (gap / (SMALL_GAP * value)).min(1.0)
        };
        let is_accurate = (0..eigen.values.len()).all(is_accurate);
        Ok((axes, is_accurate))
    }
}

/// The indices of the eigenvectors of `model` that fill a Lanczos start block after `used` others.
fn select_guesses(model: &LowRank, goal: Goal, used: usize) -> Vec<usize> {
    // After the requested ones, the eigenvalues of largest magnitude slow convergence most.
    let priority = |axis: usize| match axis < goal.count {
        true => f64::INFINITY,
        false => model.values[axis].abs(),
    };
    let mut indices: Vec<_> = (0..model.values.len()).collect();
    indices.sort_by(|&a, &b| priority(b).total_cmp(&priority(a)));
    indices.truncate(goal.guesses().saturating_sub(used));
    indices
}
