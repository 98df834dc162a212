//! Maximum a posteriori estimation by Levenberg-Marquardt, and model comparison by the Laplace
//! approximation.

use ndarray::{Array1, Array2, s};

use super::design::Design;
use super::likelihood::{Evaluation, Likelihood};
use super::parameters::{LOG_ALPHA_STD, Parameters};
use crate::error::Result;
use crate::linalg::cholesky::Cholesky;
use crate::parallel::Exec;

/// The optimizer stops when a full step would lower the cost by less than `TOLERANCE` nats.
const TOLERANCE: f64 = 0.25;

/// The maximum change of a parameter in one step. All parameters are logarithms or logits.
const MAX_STEP: f64 = 3.0;

/// An accepted step divides the damping by `DAMPING_FACTOR`, and a rejected one multiplies it by
/// `DAMPING_FACTOR^2`. A damping that is raised is at least `MIN_DAMPING`.
const DAMPING_FACTOR: f64 = 4.0;
const MIN_DAMPING: f64 = 0.25;

/// The hyperprior on the variance of the length scales: this number of pseudo-observations of 1.
const HYPERPRIOR_COUNT: f64 = 2.0;

/// The grid of log(alpha) on which the default kernel's likelihood is integrated.
const GRID_START: f64 = -8.0;
const GRID_STEP: f64 = 2.0;
const GRID_POINTS: u8 = 9;

pub(super) struct Estimate {
    pub parameters: Parameters,
    /// The negative log evidence: the likelihood integrated over the parameters.
    pub cost: f64,
    /// The effective number of parameters that the data determine.
    pub parameter_count: f64,
}

impl Estimate {
    /// Takes at most `max_iterations` steps from `parameters`.
    pub fn optimize(
        likelihood: &Likelihood,
        mut parameters: Parameters,
        max_iterations: usize,
        exec: &Exec,
    ) -> Result<Self> {
        let failed = |parameters| Self { parameters, cost: f64::INFINITY, parameter_count: 0.0 };
        let Some(mut current) = likelihood.evaluate(&parameters, exec)? else {
            return Ok(failed(parameters));
        };
        let mut damping = 0.0;
        for _ in 0..max_iterations {
            let Some(step) = find_step(&current, &parameters, &mut damping) else { break };
            let trial = Parameters { values: &parameters.values - &step, ..parameters.clone() };
            let cost = current.cost + parameters.prior_cost();
            let evaluation = likelihood.evaluate(&trial, exec)?;
            match evaluation.filter(|evaluation| evaluation.cost + trial.prior_cost() < cost) {
                Some(evaluation) => {
                    (current, parameters) = (evaluation, trial);
                    damping /= DAMPING_FACTOR;
                    update_scale_variance(&current, &mut parameters);
                }
                None => {
                    damping = (damping * DAMPING_FACTOR.powi(2)).max(MIN_DAMPING * DAMPING_FACTOR)
                }
            }
        }
        let Some(posterior) = factor_hessian(&current, &parameters, 0.0) else {
            return Ok(failed(parameters));
        };
        let occam_factor = posterior.log_determinant() - parameters.prior_precisions().ln().sum();
        let cost = current.cost + parameters.prior_cost() + 0.5 * occam_factor;
        let parameter_count = compute_determination(&posterior, &parameters).sum();
        Ok(Self { parameters, cost, parameter_count })
    }
}

fn factor_hessian(current: &Evaluation, parameters: &Parameters, damping: f64) -> Option<Cholesky> {
    let hessian = &current.information + Array2::from_diag(&parameters.prior_precisions());
    Cholesky::new(hessian.view(), damping)
}

/// The step to subtract, with `damping` raised until it is short enough; `None` at convergence.
fn find_step(
    current: &Evaluation,
    parameters: &Parameters,
    damping: &mut f64,
) -> Option<Array1<f64>> {
    let gradient = &current.gradient + parameters.prior_residuals() * parameters.prior_precisions();
    while damping.is_finite() {
        if let Some(hessian) = factor_hessian(current, parameters, *damping) {
            let step = hessian.solve_vector(&gradient);
            if 0.5 * step.dot(&gradient) < TOLERANCE {
                return None;
            }
            if step.iter().all(|change| change.abs() <= MAX_STEP) {
                return Some(step);
            }
        }
        *damping = (*damping * 2.0).max(MIN_DAMPING);
    }
    None
}

/// For each parameter, 1 - posterior variance / prior variance.
fn compute_determination(posterior: &Cholesky, parameters: &Parameters) -> Array1<f64> {
    1.0 - &posterior.inverse().diag() * parameters.prior_precisions()
}

/// MacKay's (1992) update of the prior variance of the length scales. It grows when few columns
/// matter, and shrinks toward one shared length scale when the data are weak.
fn update_scale_variance(current: &Evaluation, parameters: &mut Parameters) {
    let Some(posterior) = factor_hessian(current, parameters, 0.0) else { return };
    let deviations = s![parameters.scale_deviations()];
    let determined_count = compute_determination(&posterior, parameters).slice(deviations).sum();
    let square = parameters.values.slice(deviations).pow2().sum();
    parameters.scale_variance =
        (square + HYPERPRIOR_COUNT) / (determined_count.max(0.0) + HYPERPRIOR_COUNT);
}

/// The negative log evidence of the default kernel, and its parameters with the most likely alpha.
pub(super) fn integrate_default(
    design: &Design,
    likelihood: &Likelihood,
    exec: &Exec,
) -> Result<(f64, Parameters)> {
    let grid =
        Array1::from_iter((0..GRID_POINTS).map(|index| GRID_START + GRID_STEP * f64::from(index)));
    let candidates: Vec<_> =
        grid.iter().map(|&log_alpha| Parameters::default_kernel(design, log_alpha)).collect();
    let costs = Array1::from(likelihood.compute_costs(&candidates, exec)?)
        + 0.5 * (grid / LOG_ALPHA_STD).pow2();
    let best = (0..costs.len()).min_by(|&a, &b| costs[a].total_cmp(&costs[b])).unwrap_or(0);
    let density = GRID_STEP / (LOG_ALPHA_STD * std::f64::consts::TAU.sqrt());
    let integral = density * (costs[best] - &costs).exp().sum();
    Ok((costs[best] - integral.ln(), candidates[best].clone()))
}
