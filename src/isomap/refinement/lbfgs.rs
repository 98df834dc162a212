//! Preconditioned L-BFGS (Nocedal, 1980) with a backtracking line search.

use std::collections::VecDeque;

use crate::error::Result;
use crate::parallel::Exec;

/// Correction pairs in the history.
const HISTORY_LENGTH: usize = 8;

/// The Armijo constant: the fraction of the predicted decrease that a step must achieve.
const SUFFICIENT_DECREASE: f64 = 1e-4;

/// If a step fails at this fraction of its length, the objective is at its rounding error.
const MIN_STEP_LENGTH: f64 = 1e-4;

/// Convergence is tested over this number of iterations, since a single step can be short.
const WINDOW_LENGTH: usize = 5;

/// Vector entries per parallel task: about 100 microseconds, which amortizes starting a thread.
const ENTRIES_PER_TASK: usize = 1 << 17;

pub(super) trait Objective {
    /// Returns the value at `point`, and overwrites `gradient`.
    fn evaluate(&self, point: &[f64], gradient: &mut [f64], exec: &Exec) -> Result<f64>;

    /// Multiplies `vector` by an approximation of the inverse Hessian.
    fn precondition(&self, vector: &mut [f64], exec: &Exec) -> Result<()>;
}

/// The solver has converged when its last `WINDOW_LENGTH` iterations have lowered the value by at
/// most `absolute_tolerance + relative_tolerance * value`.
pub(super) struct StoppingRule {
    pub max_iterations: usize,
    pub relative_tolerance: f64,
    pub absolute_tolerance: f64,
}

/// A step, the change in the gradient over it, and their inner product.
#[derive(Default)]
struct Correction {
    step: Vec<f64>,
    gradient_change: Vec<f64>,
    curvature: f64,
}

/// Moves `point` to a local minimum and returns its value. Each iteration lowers the value.
pub(super) fn minimize(
    objective: &dyn Objective,
    point: &mut Vec<f64>,
    rule: StoppingRule,
    exec: &Exec,
) -> Result<f64> {
    let mut gradient = vec![0.0; point.len()];
    let mut value = objective.evaluate(point, &mut gradient, exec)?;
    let mut history = VecDeque::<Correction>::new();
    let mut values = vec![value];
    let mut trial_point = point.clone();
    let mut next = Correction::default();
    for _ in 0..rule.max_iterations {
        let Correction { step, gradient_change: trial_gradient, .. } = &mut next;
        step.clone_from(&gradient);
        let slope = apply_inverse_hessian(objective, &history, &gradient, step, exec)?;
        trial_gradient.resize(point.len(), 0.0);

        let mut step_length = 1.0;
        let trial_value = loop {
            if step_length < MIN_STEP_LENGTH || slope.is_nan() || slope <= 0.0 {
                break None;
            }
            for ((trial, start), step) in trial_point.iter_mut().zip(&*point).zip(&*step) {
                *trial = start - step_length * step;
            }
            let trial_value = objective.evaluate(&trial_point, trial_gradient, exec)?;
            if trial_value < value - SUFFICIENT_DECREASE * step_length * slope {
                break Some(trial_value);
            }
            // The minimum of the interpolating parabola, within the usual safeguards.
            let excess = trial_value - value + step_length * slope;
            let fraction = step_length * slope / (2.0 * excess);
            step_length *= if fraction.is_nan() { 0.1 } else { fraction.clamp(0.1, 0.5) };
        };
        match trial_value {
            Some(trial_value) => value = trial_value,
            None if history.is_empty() => break,
            None => {
                history.clear();
                continue;
            }
        }
        std::mem::swap(point, &mut trial_point);
        for ((change, gradient), step) in trial_gradient.iter_mut().zip(&mut gradient).zip(step) {
            (*change, *gradient) = (*change - *gradient, *change);
            *step *= -step_length;
        }
        next.curvature = dot(&next.step, &next.gradient_change);
        if next.curvature > 0.0 {
            let oldest = (history.len() == HISTORY_LENGTH).then(|| history.pop_front());
            history.push_back(std::mem::replace(&mut next, oldest.flatten().unwrap_or_default()));
        } else {
            history.clear();
        }

        exec.expect_at_least(WINDOW_LENGTH);
        exec.advance(1)?;
        values.push(value);
        let tolerance = rule.absolute_tolerance + rule.relative_tolerance * value;
        if values.iter().nth_back(WINDOW_LENGTH).is_some_and(|earlier| earlier - value <= tolerance)
        {
            break;
        }
    }
    Ok(value)
}

/// The two-loop recursion on `vector`, a copy of `gradient`. Returns `gradient . vector`.
fn apply_inverse_hessian(
    objective: &dyn Objective,
    history: &VecDeque<Correction>,
    gradient: &[f64],
    vector: &mut [f64],
    exec: &Exec,
) -> Result<f64> {
    // Each update is fused with the next inner product, which halves the passes over `vector`.
    let mut coefficients = Vec::with_capacity(history.len());
    let mut update = (0.0, gradient);
    for correction in history.iter().rev() {
        let coefficient = update_and_dot(vector, update, &correction.step, exec)?;
        coefficients.push(coefficient / correction.curvature);
        update = (-coefficient / correction.curvature, &correction.gradient_change);
    }
    update_and_dot(vector, update, update.1, exec)?;
    objective.precondition(vector, exec)?;
    update = (0.0, gradient);
    for (correction, coefficient) in history.iter().zip(coefficients.iter().rev()) {
        let projection = update_and_dot(vector, update, &correction.gradient_change, exec)?;
        update = (coefficient - projection / correction.curvature, &correction.step);
    }
    update_and_dot(vector, update, gradient, exec)
}

/// Adds `scale * addend` to `vector`, and returns `vector . other`.
fn update_and_dot(
    vector: &mut [f64],
    (scale, addend): (f64, &[f64]),
    other: &[f64],
    exec: &Exec,
) -> Result<f64> {
    let inputs = addend.chunks(ENTRIES_PER_TASK).zip(other.chunks(ENTRIES_PER_TASK));
    let update = |_: &mut (), (vector, (addend, other)): (&mut [f64], (&[f64], &[f64]))| {
        vector.iter_mut().zip(addend).for_each(|(value, addend)| *value += scale * addend);
        Ok(dot(vector, other))
    };
    Ok(exec.map(vector.chunks_mut(ENTRIES_PER_TASK).zip(inputs), || (), update)?.iter().sum())
}

pub(super) fn dot(lhs: &[f64], rhs: &[f64]) -> f64 {
    ndarray::aview1(lhs).dot(&ndarray::aview1(rhs))
}
