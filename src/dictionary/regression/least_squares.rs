//! The KRLS recursion of Engel, Mannor and Meir (2004): unregularized least squares.
//!
//! A sample's features are its coordinates in the span at the time of its arrival, and 0 for later
//! members. Without a prior there is no initial covariance, so each sample updates a triangular
//! factor of the problem by Givens rotations.

use ndarray::{ArrayView1, ArrayView2};

use super::noise::NoiseScale;
use crate::dictionary::finder::{Projection, Span};
use crate::linalg::ldl::{Ldl, Rotations};
use crate::simd::tiles::*;

/// A least-squares problem, reduced to L' w = b.
#[derive(Clone, Debug, Default)]
pub(crate) struct LeastSquares {
    /// The features' Gram matrix.
    pub factor: Ldl,
    /// A row -b for each target. These are further rows of I - L, and rotate with it.
    sides: Vec<Panel>,
    /// Buffers that let `learn` run without allocating.
    features: Vec<Lanes>,
    rotations: Rotations,
    residuals: Vec<f64>,
}

impl LeastSquares {
    /// `sides` holds the right-hand side b of each target, concatenated, or is empty if all are
    /// zero.
    pub fn new(factor: Ldl, target_count: usize, sides: &[f64]) -> Self {
        let member_count = factor.len();
        let mut panels =
            vec![vec![Lanes::ZERO; member_count.next_multiple_of(LANES)]; vectors(target_count)];
        for (index, side) in sides.iter().enumerate() {
            let target = index / member_count;
            panels[target / LANES][index % member_count].0[target % LANES] = -side;
        }
        Self { factor, sides: panels, ..Self::default() }
    }

    /// The right-hand side b of `target`.
    pub fn side(&self, target: usize) -> impl Iterator<Item = f64> {
        row_of(&self.sides, target).take(self.factor.len()).map(|entry| -entry)
    }

    /// The weights of one target's features.
    pub(super) fn solve(&self, target: usize) -> Vec<Lanes> {
        let mut weights = zeros(self.factor.len());
        flat_mut(&mut weights).iter_mut().zip(self.side(target)).for_each(|(to, b)| *to = b);
        self.factor.solve_transposed(&mut weights);
        weights
    }

    /// Adds a sample of weight 1 / `variance`. If it has just become a member, `span` has one more
    /// row than the factor. Returns each target's error before the update.
    pub(super) fn learn(
        &mut self,
        span: &Span,
        sample: Projection<'_>,
        targets: ArrayView1<'_, f64>,
        variance: f64,
        noise: &mut [NoiseScale],
        is_bounded: bool,
    ) -> &[f64] {
        let member_count = self.factor.len();
        let Self { factor, sides, features, rotations, residuals } = self;
        residuals.clear();
        features.resize(vectors(member_count), Lanes::ZERO);
        span.write_coordinates(&flat(sample.solution)[..member_count], flat_mut(features));
        factor.rotate_in(features, 0, variance, rotations);
        // A new member has one more feature, which fits the residual of its targets exactly.
        let new_feature = (span.len() > member_count).then(|| sample.error.sqrt());
        let mut targets = targets.iter().copied();
        for (panel, noise) in sides.iter_mut().zip(noise.chunks_mut(LANES)) {
            let entries = Lanes(std::array::from_fn(|_| targets.next().unwrap_or(0.0)));
            let residual = rotations.extend_to(panel, entries);
            residuals.extend(&residual.0[..noise.len()]);
            if let Some(new_feature) = new_feature {
                panel.resize((member_count + 1).next_multiple_of(LANES), Lanes::ZERO);
                panel[member_count] = Lanes(residual.0.map(|residual| -residual / new_feature));
                continue;
            }
            for (noise, residual) in noise.iter_mut().zip(residual.0) {
                noise.add(residual * residual / rotations.inverse_weight, 1.0, is_bounded);
            }
        }
        if let Some(new_feature) = new_feature {
            let pivot = sample.error / rotations.inverse_weight;
            factor.push(rotations.new_row(new_feature), pivot);
        }
        residuals
    }

    /// Writes the leverage f' inv(Gram) f of each row f: its prediction variance divided by the
    /// noise variance.
    pub(super) fn leverages(&self, coordinates: ArrayView2<'_, f64>, out: &mut [f64]) {
        let mut block = Block::default();
        block.reshape(coordinates.nrows(), self.factor.len());
        for (index, row) in coordinates.outer_iter().enumerate() {
            flat_mut(block.row_mut(index)).iter_mut().zip(row).for_each(|(to, &from)| *to = from);
        }
        self.factor.solve(&mut block, coordinates.nrows());
        self.factor.squared_norms(&block, self.factor.len(), out);
    }
}
