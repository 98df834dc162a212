//! The stress of one point against fixed points, and its minimization (multilateration).

use super::stress::MIN_EMBEDDED_DISTANCE;
use crate::simd::lanes::{LANES, Lanes};
use crate::simd::*;

/// A point has converged when a majorization step would lower its stress by less than this
/// fraction. It is then within about a thousandth of its RMS error from the minimum.
const TOLERANCE: f64 = 1e-6;

/// The stress, relative to the sum of w d^2, that rounding the distances to f32 can cause.
const ROUNDING_STRESS: f64 = 1e-14;

/// Most points need about 8 iterations. A point whose anchors are nearly collinear gains nothing
/// from more than this.
const MAX_ITERATIONS: usize = 100;

/// The longest step, in majorization steps.
const MAX_STEP_LENGTH: f64 = 50.0;

/// Fixed points, each with a weight u. At target distance d, an anchor's term has the weight
/// `w = u / max(d, distance_floor)^2`.
pub(super) struct Anchors {
    dimension: usize,
    distance_floor: f64,
    count: usize,
    /// For each group of `LANES` anchors: their weights u, which are 0 in the padding, followed by
    /// a vector per axis.
    groups: Vec<Lanes>,
}

impl Anchors {
    pub fn new(dimension: usize, distance_floor: f64) -> Self {
        Self { dimension, distance_floor, count: 0, groups: Vec::new() }
    }

    pub fn clear(&mut self) {
        self.count = 0;
        self.groups.clear();
    }

    pub fn push(&mut self, weight: f64, point: impl IntoIterator<Item = f64>) {
        let (start, lane) = (self.count / LANES * (self.dimension + 1), self.count % LANES);
        self.groups.resize(start + self.dimension + 1, Lanes::ZERO);
        let values = std::iter::once(weight).chain(point);
        self.groups[start..]
            .iter_mut()
            .zip(values)
            .for_each(|(group, value)| group.0[lane] = value);
        self.count += 1;
    }

    /// The sums of w and of w d^2. `distances` holds d for each anchor, padded to whole vectors.
    pub fn sum_weights(&self, distances: &[f32]) -> (f64, f64) {
        let groups = self.groups.chunks_exact(self.dimension + 1);
        vectorized!(simd => {
            let (mut weights, mut squares) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 0.0));
            for (group, distance) in groups.zip(distances.as_chunks::<LANES>().0) {
                let distance = f64x8::from_slice(simd, &distance.map(f64::from));
                let floored = distance.max(f64x8::splat(simd, self.distance_floor));
                let weight = group[0].load(simd) / (floored * floored);
                weights += weight;
                squares = (weight * distance).mul_add(distance, squares);
            }
            (weights.reduce_sum(), squares.reduce_sum())
        })
    }

    /// Returns the sum of w (e - d)^2 at `point`, and overwrites `gradient` with half its gradient.
    pub fn evaluate(&self, point: &[f64], distances: &[f32], gradient: &mut [f64]) -> f64 {
        vectorized!(simd => match self.dimension {
            // Fixed sizes keep the sums in registers.
            2 => self.accumulate(simd, &point[..2], distances, &mut [Lanes::ZERO; 2], gradient),
            _ => self.accumulate(simd, point, distances, &mut vec![Lanes::ZERO; point.len()], gradient),
        })
    }

    #[inline(always)]
    fn accumulate<S: Simd>(
        &self,
        simd: S,
        point: &[f64],
        distances: &[f32],
        sums: &mut [Lanes],
        gradient: &mut [f64],
    ) -> f64 {
        let groups = self.groups.chunks_exact(point.len() + 1);
        let mut total = f64x8::splat(simd, 0.0);
        for (group, distance) in groups.zip(distances.as_chunks::<LANES>().0) {
            let mut square = f64x8::splat(simd, MIN_EMBEDDED_DISTANCE * MIN_EMBEDDED_DISTANCE);
            for (anchor, &value) in group[1..].iter().zip(point) {
                let difference = anchor.load(simd) - value;
                square = difference.mul_add(difference, square);
            }
            let embedded = square.sqrt();
            let distance = f64x8::from_slice(simd, &distance.map(f64::from));
            let floored = distance.max(f64x8::splat(simd, self.distance_floor));
            let error = embedded - distance;
            // w (e - d) / e, in one division.
            let factor = group[0].load(simd) * error / (floored * floored * embedded);
            total = (factor * embedded).mul_add(error, total);
            for ((sum, anchor), &value) in sums.iter_mut().zip(&group[1..]).zip(point) {
                sum.store(sum.load(simd) - (anchor.load(simd) - value) * factor);
            }
        }
        for (gradient, sum) in gradient.iter_mut().zip(sums) {
            *gradient = sum.load(simd).reduce_sum();
        }
        total.reduce_sum()
    }

    /// Moves `point` to a local minimum, and returns the sums of w (e - d)^2 and of w d^2 there.
    ///
    /// It takes gradient steps of Barzilai-Borwein length. A step that fails is retried with the
    /// length of a majorization (SMACOF) step, which never raises the stress.
    pub fn minimize(&self, point: &mut [f64], distances: &[f32]) -> (f64, f64) {
        let (total_weight, weighted_squares) = self.sum_weights(distances);
        let mut buffers = vec![0.0; 3 * point.len()];
        let (gradient, trial) = buffers.split_at_mut(point.len());
        let (trial_point, trial_gradient) = trial.split_at_mut(point.len());
        let mut value = self.evaluate(point, distances, gradient);
        let mut step_length = 1.0;
        for _ in 0..MAX_ITERATIONS {
            let squared_norm: f64 = gradient.iter().map(|value| value * value).sum();
            if squared_norm / total_weight <= TOLERANCE * value + ROUNDING_STRESS * weighted_squares
            {
                break;
            }
            for ((trial, start), slope) in trial_point.iter_mut().zip(&*point).zip(&*gradient) {
                *trial = start - step_length * slope / total_weight;
            }
            let trial_value = self.evaluate(trial_point, distances, trial_gradient);
            if trial_value < value {
                let overlap: f64 = gradient.iter().zip(&*trial_gradient).map(|(a, b)| a * b).sum();
                let curvature = (1.0 - overlap / squared_norm) / step_length;
                step_length = if curvature > 0.0 { curvature.recip() } else { 2.0 * step_length };
                step_length = step_length.clamp(1.0, MAX_STEP_LENGTH);
                value = trial_value;
                point.copy_from_slice(trial_point);
                gradient.copy_from_slice(trial_gradient);
            } else if step_length > 1.0 {
                step_length = 1.0;
            } else {
                break;
            }
        }
        (value, weighted_squares)
    }

    /// Moves `point` onto the anchor with the smallest target distance, and returns that distance.
    pub fn move_to_nearest(&self, point: &mut [f64], distances: &[f32]) -> f32 {
        let distances = &distances[..self.count];
        // Nonnegative floats order as their bits do, and an integer minimum vectorizes.
        let min_bits = distances.iter().map(|distance| distance.to_bits()).min().unwrap_or(0);
        let nearest =
            distances.iter().position(|distance| distance.to_bits() == min_bits).unwrap_or(0);
        let axes = &self.groups[nearest / LANES * (self.dimension + 1) + 1..];
        point.iter_mut().zip(axes).for_each(|(value, axis)| *value = axis.0[nearest % LANES]);
        f32::from_bits(min_bits)
    }
}
