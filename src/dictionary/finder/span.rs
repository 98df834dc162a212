//! The span of a dictionary's members, represented by the factorization K = L D L' of their kernel
//! matrix.
//!
//! A sample whose kernel values against the members are k has the *solution* u = inv(L) k, the
//! *coordinates* u / sqrt(D) in an orthonormal basis, and the *coefficients* inv(K) k on the
//! members.

use ndarray::{Array1, ArrayView1, ArrayView2};

use crate::linalg::cholesky::invert_lower;
use crate::linalg::ldl::Ldl;
use crate::simd::tiles::{Block, Lanes, flat, flat_mut, zeros};

/// The relative difference below which two strengths are tied, since it can be rounding error.
pub(crate) const TIE_TOLERANCE: f64 = 1e-12;

/// A diagonal entry of inv(K) is recomputed when `update_magnitude` exceeds it by this factor,
/// which bounds the cancellation error.
const MAX_UPDATE_RATIO: f64 = 1e3;

/// The rounding error of a projection error, relative to the squared sum of the terms that cancel.
const RELATIVE_ROUNDING_ERROR: f64 = 2.0 * f64::EPSILON;

/// A lower bound on the rounding error, which prevents overflow in inv(K).
const MIN_ROUNDING_ERROR: f64 = 1e-280;

/// Incrementally updated values of one member.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MemberState {
    /// sqrt(K\[i, i\]).
    pub norm: f64,
    /// inv(K)\[i, i\], the reciprocal of the member's strength.
    pub inverse_diagonal: f64,
    /// The sum of the absolute updates to `inverse_diagonal` since it was last recomputed.
    pub update_magnitude: f64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Span {
    factor: Ldl,
    members: Vec<MemberState>,
    /// 1 / sqrt(D).
    scales: Vec<f64>,
    weakest: usize,
}

/// A sample's projection onto the span.
#[derive(Clone, Copy)]
pub(crate) struct Projection<'a> {
    /// k(x, x).
    pub self_value: f64,
    pub error: f64,
    pub solution: &'a [Lanes],
}

impl Span {
    /// `members` must have one entry for each row of `factor`.
    pub fn from_parts(factor: Ldl, members: Vec<MemberState>) -> Self {
        let mut span = Self { factor, members, ..Self::default() };
        span.update_derived(0);
        span
    }

    /// The span of members whose kernel matrix has the Cholesky factor `lower` and the diagonal
    /// `self_values`. Returns `None` unless each member's projection error onto the earlier ones
    /// exceeds `rounding_factor` times its rounding error.
    pub fn from_cholesky(
        lower: ArrayView2<'_, f64>,
        self_values: &[f64],
        rounding_factor: f64,
    ) -> Option<Self> {
        let inverse = invert_lower(lower);
        let inverse_roots = lower.diag().recip();
        let mut factor = Ldl::default();
        let mut inverse_diagonal = Array1::zeros(self_values.len());
        for (index, (row, inverse_row)) in lower.outer_iter().zip(inverse.outer_iter()).enumerate()
        {
            factor.push(
                row.iter().zip(&inverse_roots).map(|(entry, scale)| entry * scale),
                row[index].powi(2),
            );
            inverse_diagonal
                .zip_mut_with(&inverse_row, |sum: &mut f64, entry| *sum += entry * entry);
        }
        let members =
            self_values.iter().zip(inverse_diagonal).map(|(self_value, inverse_diagonal)| {
                MemberState {
                    norm: self_value.sqrt(),
                    inverse_diagonal,
                    update_magnitude: inverse_diagonal,
                }
            });
        let span = Self::from_parts(factor, members.collect());
        let mut coefficients = zeros(span.len());
        let is_admissible = |(index, row): (usize, ArrayView1<'_, f64>)| {
            let root = lower[(index, index)];
            flat_mut(&mut coefficients)[..index]
                .iter_mut()
                .zip(row)
                .for_each(|(out, entry)| *out = entry * root);
            root * root > rounding_factor * span.rounding_error(self_values[index], &coefficients)
        };
        inverse.outer_iter().enumerate().all(is_admissible).then_some(span)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.members.len()
    }

    #[inline]
    pub fn factor(&self) -> &Ldl {
        &self.factor
    }

    pub fn members(&self) -> &[MemberState] {
        &self.members
    }

    /// The index and the strength of the oldest member of minimum strength. The span must not be
    /// empty.
    #[inline]
    pub fn weakest(&self) -> (usize, f64) {
        (self.weakest, 1.0 / self.members[self.weakest].inverse_diagonal)
    }

    /// Writes each solution's projection error onto the first `member_count` members, which must be
    /// all of them or a multiple of `LANES`. `self_value` holds each sample's k(x, x).
    #[inline]
    pub fn write_errors(
        &self,
        solutions: &Block,
        member_count: usize,
        self_value: &[f64],
        out: &mut [f64],
    ) {
        self.factor.squared_norms(solutions, member_count, out);
        // An indefinite kernel can make the difference negative, or NaN by overflow.
        out.iter_mut()
            .zip(self_value)
            .for_each(|(error, self_value)| *error = (self_value - *error).max(0.0));
    }

    /// Writes the first min(`solution.len()`, `out.len()`) coordinates.
    pub fn write_coordinates(&self, solution: &[f64], out: &mut [f64]) {
        for ((out, entry), scale) in out.iter_mut().zip(solution).zip(&self.scales) {
            *out = entry * scale;
        }
    }

    pub fn coefficients(&self, solution: &[Lanes]) -> Vec<Lanes> {
        let mut coefficients = zeros(self.len());
        let scaled = flat(solution).iter().zip(self.factor.weights()).map(|(u, weight)| u * weight);
        flat_mut(&mut coefficients).iter_mut().zip(scaled).for_each(|(out, value)| *out = value);
        self.factor.solve_transposed(&mut coefficients);
        coefficients
    }

    /// Converts `weights` on the coordinates to the equivalent weights on the members' kernel
    /// values.
    pub fn dual_coefficients(&self, weights: impl IntoIterator<Item = f64>) -> Vec<Lanes> {
        let mut dual = zeros(self.len());
        let scaled = weights.into_iter().zip(&self.scales).map(|(weight, scale)| weight * scale);
        flat_mut(&mut dual).iter_mut().zip(scaled).for_each(|(out, value)| *out = value);
        self.factor.solve_transposed(&mut dual);
        dual
    }

    /// An estimate of the rounding error in the projection error of a sample with `coefficients`.
    pub fn rounding_error(&self, self_value: f64, coefficients: &[Lanes]) -> f64 {
        let terms =
            flat(coefficients).iter().zip(&self.members).map(|(a, entry)| a.abs() * entry.norm);
        let magnitude = self_value.sqrt() + terms.sum::<f64>();
        RELATIVE_ROUNDING_ERROR * magnitude * magnitude + MIN_ROUNDING_ERROR
    }

    /// Appends `sample` as the last member.
    pub fn push(&mut self, sample: Projection<'_>, coefficients: &[Lanes]) {
        let inverse_diagonal = 1.0 / sample.error;
        for (entry, coefficient) in self.members.iter_mut().zip(flat(coefficients)) {
            let change = coefficient * inverse_diagonal * coefficient;
            entry.inverse_diagonal += change;
            entry.update_magnitude += change;
        }
        let row: Vec<f64> =
            flat(sample.solution).iter().zip(self.factor.weights()).map(|(u, w)| u * w).collect();
        self.factor.push(row, sample.error);
        self.members.push(MemberState {
            norm: sample.self_value.sqrt(),
            inverse_diagonal,
            update_magnitude: inverse_diagonal,
        });
        self.update_derived(self.len() - 1);
    }

    /// Removes the member at `index`. Returns the direction that the span loses, which is
    /// orthogonal to all other members, in the old coordinates from `index` on.
    pub fn remove(&mut self, index: usize) -> Vec<f64> {
        let unit = self.factor.solve_unit(index);
        let coordinates = flat(unit.row(0)).iter().zip(&self.scales).map(|(u, scale)| u * scale);
        let direction = coordinates.skip(index).collect();
        let column = self.coefficients(unit.row(0));
        let strength = 1.0 / flat(&column)[index];
        for (entry, cross_term) in self.members.iter_mut().zip(flat(&column)) {
            let change = cross_term * strength * cross_term;
            entry.inverse_diagonal -= change;
            entry.update_magnitude += change;
        }
        self.members.remove(index);
        self.factor.remove(index);
        for (index, entry) in self.members.iter_mut().enumerate() {
            if entry.update_magnitude > MAX_UPDATE_RATIO * entry.inverse_diagonal {
                let column = self.factor.solve_unit(index);
                let inverse_diagonal = std::slice::from_mut(&mut entry.inverse_diagonal);
                self.factor.squared_norms(&column, self.factor.len(), inverse_diagonal);
                entry.update_magnitude = entry.inverse_diagonal;
            }
        }
        self.update_derived(index);
        direction
    }

    /// Updates `scales` and `weakest` after the pivots from index `changed` on were modified.
    fn update_derived(&mut self, changed: usize) {
        self.scales.truncate(changed);
        let weights = &self.factor.weights()[changed..self.members.len()];
        self.scales.extend(weights.iter().map(|weight| weight.sqrt()));
        let max_inverse_diagonal =
            self.members.iter().map(|entry| entry.inverse_diagonal).fold(0.0, f64::max);
        let is_weakest = |entry: &MemberState| {
            entry.inverse_diagonal >= max_inverse_diagonal * (1.0 - TIE_TOLERANCE)
        };
        self.weakest = self.members.iter().position(is_weakest).unwrap_or(0);
    }
}
