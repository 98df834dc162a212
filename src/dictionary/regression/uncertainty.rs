//! The predictive standard deviation and covariance.
//!
//! The variance of an observation has three parts: the noise, the uncertainty of the weights, and
//! the projection error, which is the variance of the signal outside the members' span.

use ndarray::{Array2, Array3, ArrayView2, ArrayViewMut2, Axis, s};

use super::model::KernelRls;
use super::state::Learner;
use crate::error::Result;
use crate::kernel::gram::{against_members, for_each_block};
use crate::kernel::{AnyKernel, AsSamples};
use crate::linalg::gram::{add_lower_gram, mirror};
use crate::linalg::{add_product, product};
use crate::memory::{allocate, check_result_memory};
use crate::parallel::Exec;
use crate::simd::tiles::{Block, Product, flat, flat_mut, total};

/// The row count above which copying the covariance to a dense matrix for GEMM is faster.
const MIN_ROWS_FOR_DENSE_COVARIANCE: usize = 32;

/// The factors that convert variances in the kernel's units to the squared units of one target.
#[derive(Clone, Copy)]
struct Scales {
    /// For the noise and the uncertainty of the weights.
    within_span: f64,
    /// For the projection error.
    outside_span: f64,
}

impl<K: AnyKernel> KernelRls<K> {
    /// The predictions, and the standard deviation of a new observation about each. It includes the
    /// noise of a sample of mean weight.
    pub fn predict_with_std(
        &self,
        samples: impl AsSamples<K>,
    ) -> Result<(Array2<f64>, Array2<f64>)> {
        self.predict_batch_with_std(&samples.batch(), true, &self.finder.control.start())
    }

    /// The predictions, and the standard deviation of the function about each, without the noise.
    pub fn predict_with_function_std(
        &self,
        samples: impl AsSamples<K>,
    ) -> Result<(Array2<f64>, Array2<f64>)> {
        self.predict_batch_with_std(&samples.batch(), false, &self.finder.control.start())
    }

    /// The predictions, and their covariance, indexed by two samples and a target.
    pub fn predict_with_covariance(
        &self,
        samples: impl AsSamples<K>,
        include_noise: bool,
    ) -> Result<(Array2<f64>, Array3<f64>)> {
        self.predict_batch_with_covariance(
            &samples.batch(),
            include_noise,
            &self.finder.control.start(),
        )
    }

    pub(crate) fn predict_batch_with_std(
        &self,
        batch: &K::Batch<'_>,
        include_noise: bool,
        exec: &Exec,
    ) -> Result<(Array2<f64>, Array2<f64>)> {
        let target_count = self.targets();
        let row_count = K::count(batch);
        check_result_memory(row_count, 4 * target_count)?;
        let mut both = allocate(row_count, 2 * target_count)?;
        let mut covariance = None;
        if let Learner::Gaussian(posterior) = &self.state.learner
            && row_count >= MIN_ROWS_FOR_DENSE_COVARIANCE
        {
            check_result_memory(posterior.covariance.len(), posterior.covariance.len())?;
            covariance = Some(posterior.covariance.to_array());
        }
        let scales: Vec<Scales> =
            (0..target_count).map(|target| self.compute_scales(target)).collect();
        let noise = self.compute_noise(include_noise);
        let predict = |rows: &[usize], block: &mut Block, out: ArrayViewMut2<'_, f64>| {
            let (means, mut deviations) = out.split_at(Axis(1), target_count);
            self.write_means(batch, rows, block, means)?;
            let covariance = covariance.as_ref().map(|matrix| matrix.view());
            let (within, outside) = self.compute_variances(batch, rows, block, covariance)?;
            for ((index, target), deviation) in deviations.indexed_iter_mut() {
                let Scales { within_span, outside_span } = scales[target];
                *deviation = f64::sqrt(
                    within_span * (within[index] + noise) + outside_span * outside[index],
                );
            }
            Ok(())
        };
        let plan = self.finder.kernel.plan(&self.finder.members);
        let row_cost = 3 * self.finder.projection_cost();
        exec.stage("predictions", row_count, || {
            for_each_block(plan, row_cost, both.view_mut(), exec, predict)
        })?;
        let (means, deviations) = both.view().split_at(Axis(1), target_count);
        Ok((means.as_standard_layout().into_owned(), deviations.as_standard_layout().into_owned()))
    }

    pub(crate) fn predict_batch_with_covariance(
        &self,
        batch: &K::Batch<'_>,
        include_noise: bool,
        exec: &Exec,
    ) -> Result<(Array2<f64>, Array3<f64>)> {
        let (row_count, target_count) = (K::count(batch), self.targets());
        check_result_memory(
            row_count,
            row_count.saturating_mul(target_count + 2) + 4 * self.finder.len(),
        )?;
        let means = self.predict_batch(batch, exec)?;
        let mut coordinates = allocate(row_count, self.finder.len())?;
        self.finder.write_coordinates(batch, coordinates.view_mut(), exec)?;

        let kernel = &self.finder.kernel;
        let mut samples = K::Members::default();
        (0..row_count).try_for_each(|row| kernel.push_borrowed(&mut samples, batch, row))?;
        let mut outside = allocate(row_count, row_count)?;
        exec.stage("kernel", row_count, || {
            against_members(kernel, &samples, batch, outside.view_mut(), true, exec)
        })?;
        add_product(outside.view_mut(), -1.0, coordinates.view(), coordinates.t());
        outside.diag_mut().mapv_inplace(|error| error.max(0.0));
        exec.check_cancelled()?;
        let mut within = self.compute_weight_covariance(coordinates.view());
        let noise = self.compute_noise(include_noise);
        within.diag_mut().mapv_inplace(|variance| variance.max(0.0) + noise);

        let mut covariance = Array3::zeros((row_count, row_count, target_count));
        for matrix in [&mut within, &mut outside] {
            mirror(matrix.view_mut());
        }
        for (target, mut out) in covariance.axis_iter_mut(Axis(2)).enumerate() {
            let Scales { within_span, outside_span } = self.compute_scales(target);
            out.scaled_add(within_span, &within);
            out.scaled_add(outside_span, &outside);
        }
        Ok((means, covariance))
    }

    /// The noise variance of a sample of mean weight, or 0 unless `include_noise`.
    fn compute_noise(&self, include_noise: bool) -> f64 {
        match self.state.learner {
            _ if !include_noise => 0.0,
            Learner::LeastSquares(_) => 1.0 / self.state.mean_weight,
            Learner::Gaussian(_) => self.state.noise_variance() / self.state.mean_weight,
        }
    }

    /// Each sample's variance from the uncertainty of the weights, and its projection error.
    /// `block` must hold the samples' kernel values.
    fn compute_variances(
        &self,
        batch: &K::Batch<'_>,
        rows: &[usize],
        block: &mut Block,
        covariance: Option<ArrayView2<'_, f64>>,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        let span = &self.finder.span;
        let [mut self_values, mut within, mut outside] = [(); 3].map(|()| vec![0.0; rows.len()]);
        self.finder.kernel.diagonal(batch, rows, &mut self_values)?;
        span.factor().solve(block, rows.len());
        span.write_errors(block, span.len(), &self_values, &mut outside);
        let mut features = Array2::zeros((rows.len(), span.len() + 1));
        for (index, row) in features.outer_iter_mut().enumerate() {
            span.write_coordinates(
                flat(block.row(index)),
                &mut row.into_slice().expect("a row")[1..],
            );
        }
        match &self.state.learner {
            Learner::LeastSquares(problem) => {
                problem.leverages(features.slice(s![.., 1..]), &mut within)
            }
            Learner::Gaussian(posterior) => {
                features.column_mut(0).fill(f64::from(posterior.has_intercept));
                posterior.add_variances(
                    features,
                    self.state.drift(self.settings),
                    covariance,
                    &mut within,
                );
            }
        }
        Ok((within, outside))
    }

    /// At least the lower triangle of the covariance that the uncertainty of the weights gives the
    /// predictions for the rows of `coordinates`.
    fn compute_weight_covariance(&self, coordinates: ArrayView2<'_, f64>) -> Array2<f64> {
        let (row_count, member_count) = coordinates.dim();
        match &self.state.learner {
            Learner::LeastSquares(problem) => {
                let mut block = Block::default();
                block.reshape(row_count, member_count);
                for (index, row) in coordinates.outer_iter().enumerate() {
                    flat_mut(block.row_mut(index))
                        .iter_mut()
                        .zip(row)
                        .for_each(|(to, &from)| *to = from);
                }
                problem.factor.solve(&mut block, row_count);
                let whitened = Array2::from_shape_fn((member_count, row_count), |(member, row)| {
                    flat(block.row(row))[member] * problem.factor.weights()[member].sqrt()
                });
                let mut covariance = Array2::zeros((row_count, row_count));
                add_lower_gram(covariance.view_mut(), whitened.view());
                covariance
            }
            Learner::Gaussian(posterior) => {
                let drift = self.state.drift(self.settings);
                let mut features = Array2::from_elem(
                    (row_count, member_count + 1),
                    f64::from(posterior.has_intercept),
                );
                features.slice_mut(s![.., 1..]).assign(&(&coordinates * drift.forgetting.sqrt()));
                let gains = product(features.view(), posterior.covariance.to_array().view());
                let mut covariance = product(gains.view(), features.t());
                if drift.forgetting < 1.0 {
                    covariance += drift.level;
                    add_product(
                        covariance.view_mut(),
                        1.0 - drift.forgetting,
                        coordinates,
                        coordinates.t(),
                    );
                }
                covariance
            }
        }
    }

    fn compute_scales(&self, target: usize) -> Scales {
        let noise = self.state.noise.get(target).copied().unwrap_or_default();
        if let Learner::LeastSquares(_) = self.state.learner
            && !self.finder.is_empty()
        {
            // Least squares has no prior signal variance, so estimate it from the weights.
            let weights = self.state.coordinate_weights(target);
            let signal = total::<Product>(&weights, &weights) / weights.len() as f64;
            return Scales { within_span: noise.mean, outside_span: signal.min(f64::MAX) };
        }
        // Before the first residual, the first target's magnitude is the only scale available.
        let square = self.state.intercept(target).powi(2);
        let guess = if square > 0.0 { square } else { 1.0 } / self.state.kernel_scale.value();
        let scale = if noise.count > 0.0 { noise.mean } else { guess };
        Scales { within_span: scale, outside_span: scale }
    }
}
