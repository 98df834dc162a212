//! The posterior of a sparse online Gaussian process (Csató and Opper, 2002), updated by a Kalman
//! filter.
//!
//! A sample's *features* p are a 1, or a 0 if there is no intercept, and then its coordinates in
//! the span. A prediction is p·w. The vector w is normal, with a mean for each target and one
//! covariance S. Its prior is flat for the intercept and N(0, I) for the rest.

use ndarray::{Array2, ArrayView1, ArrayView2, s};

use super::covariance::{Covariance, Rotation};
use crate::linalg;
use crate::simd::tiles::{Lanes, Product, flat, flat_mut, total, vectors, zeros};

#[derive(Clone, Debug)]
pub(crate) struct Posterior {
    pub has_intercept: bool,
    /// For each target, the intercept and then a weight for each member.
    pub means: Vec<Vec<f64>>,
    pub covariance: Covariance,
}

/// The process noise: how the weights change between two samples.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Drift {
    /// The factor of back-to-the-prior forgetting: each member's weight moves a fraction 1 -
    /// `forgetting` toward its prior.
    pub forgetting: f64,
    /// The variance of one step of the intercept, which has no prior and follows a random walk.
    pub level: f64,
}

impl Drift {
    /// `level_variance` is the intercept's counterpart of the weights' prior variance.
    pub fn new(forgetting: f64, level_variance: f64) -> Self {
        Self { forgetting, level: (1.0 - forgetting) * level_variance }
    }
}

/// The Kalman update for one sample. Its buffers are reused to avoid allocation.
#[derive(Clone, Debug, Default)]
pub(super) struct Update {
    /// The factor that forgetting applies to each weight: sqrt(`forgetting`), or 1 for the
    /// intercept.
    decay: Vec<Lanes>,
    pub drift: Drift,
    features: Vec<Lanes>,
    decayed_features: Vec<Lanes>,
    /// S p after forgetting: the Kalman gain times `variance`.
    gain: Vec<Lanes>,
    /// The predictive variance of `errors`.
    pub variance: f64,
    /// The innovation of each target: its value minus its prediction.
    pub errors: Vec<f64>,
}

impl Update {
    /// Resizes the buffers for `member_count` members, and returns the slice for the sample's
    /// coordinates.
    pub fn coordinates(&mut self, member_count: usize) -> &mut [f64] {
        for vector in [&mut self.features, &mut self.decayed_features, &mut self.gain] {
            vector.clear();
            vector.resize(vectors(member_count + 1), Lanes::ZERO);
        }
        &mut flat_mut(&mut self.features)[1..=member_count]
    }

    /// The posterior mean of the weights of `target` after this update, given their prior `mean`.
    #[inline]
    pub fn mean_after(&self, target: usize, mean: &[f64]) -> impl Iterator<Item = f64> {
        let step = self.errors[target] / self.variance;
        let parts = mean.iter().zip(flat(&self.decay)).zip(flat(&self.gain));
        parts.map(move |((mean, decay), gain)| mean * decay + gain * step)
    }
}

impl Posterior {
    /// No members and no targets.
    pub fn new(has_intercept: bool) -> Self {
        let mut covariance = Covariance::default();
        covariance.push([], 0.0);
        Self { has_intercept, means: Vec::new(), covariance }
    }

    /// Updates a model with an intercept by its first sample, in the limit of an infinite prior
    /// variance of the intercept. If the sample became a member, `admitted` is its k(x, x).
    pub(super) fn initialize(
        &mut self,
        targets: ArrayView1<'_, f64>,
        variance: f64,
        admitted: Option<f64>,
    ) {
        self.means = targets.iter().map(|&target| vec![target]).collect();
        self.covariance.diagonal[0] = variance;
        if let Some(self_value) = admitted {
            self.means.iter_mut().for_each(|mean| mean.push(0.0));
            self.covariance.push([-self_value.sqrt()], 1.0);
        }
    }

    /// Completes `update`, whose coordinates must be written. `unexplained_variance` is the
    /// variance of the noise plus that of the signal outside the span.
    pub(super) fn prepare(
        &self,
        update: &mut Update,
        targets: ArrayView1<'_, f64>,
        unexplained_variance: f64,
        drift: Drift,
    ) {
        let forgetting = drift.forgetting;
        let weight_count = self.covariance.len();
        let Update { decay, features, decayed_features, gain, .. } = update;
        decay.clear();
        decay.resize(vectors(weight_count), Lanes([forgetting.sqrt(); _]));
        flat_mut(decay)[0] = 1.0;
        flat_mut(features)[0] = f64::from(self.has_intercept);
        let decay = &flat(decay)[..weight_count];
        let features = &flat(features)[..weight_count];
        for ((out, feature), decay) in
            flat_mut(decayed_features).iter_mut().zip(features).zip(decay)
        {
            *out = feature * decay;
        }
        // With G = diag(`decay`), forgetting maps S to G S G plus the process noise.
        self.covariance.multiply(decayed_features, gain);
        let gain = &mut flat_mut(gain)[..weight_count];
        for ((gain, feature), decay) in gain.iter_mut().zip(features).zip(decay).skip(1) {
            *gain = *gain * decay + (1.0 - forgetting) * feature;
        }
        gain[0] += drift.level;
        update.drift = drift;
        update.variance = unexplained_variance + total::<Product>(features, gain).max(0.0);
        let predict =
            |mean: &[f64]| total::<Product>(&flat(decayed_features)[..weight_count], mean);
        update.errors.clear();
        update.errors.extend(targets.iter().zip(&self.means).map(|(y, mean)| y - predict(mean)));
    }

    /// Applies forgetting, and then the measurement update.
    pub(super) fn apply(&mut self, update: &Update) {
        for (mean, error) in self.means.iter_mut().zip(&update.errors) {
            let step = error / update.variance;
            let changes = flat(&update.decay).iter().zip(flat(&update.gain));
            for (mean, (decay, gain)) in mean.iter_mut().zip(changes) {
                *mean = *mean * decay + gain * step;
            }
        }
        self.covariance.scale_and_subtract(&update.decay, &update.gain, update.variance);
        let forgotten = 1.0 - update.drift.forgetting;
        self.covariance.diagonal[0] += update.drift.level;
        self.covariance.diagonal[1..].iter_mut().for_each(|variance| *variance += forgotten);
    }

    /// Appends the weight of the last updated sample, which became a member with
    /// `projection_error`.
    pub(super) fn push(&mut self, update: &Update, projection_error: f64) {
        let scale = projection_error.sqrt() / update.variance;
        for (mean, error) in self.means.iter_mut().zip(&update.errors) {
            mean.push(scale * error);
        }
        let entries = flat(&update.gain).iter().map(|gain| -scale * gain);
        self.covariance.push(entries, 1.0 - projection_error / update.variance);
    }

    /// Marginalizes out `member`. `rotations` eliminate the direction that `Span::remove` returned.
    pub(super) fn remove(&mut self, member: usize, rotations: &[Rotation]) {
        let first = member + 1;
        for mean in &mut self.means {
            let mut carried = mean.remove(first);
            for (entry, rotation) in mean[first..].iter_mut().zip(rotations) {
                *entry = rotation.apply(&mut carried, *entry);
            }
        }
        self.covariance.rotate_out(first, rotations);
    }

    /// Adds to `out` the variance of p·w for each row p of `features`, after one step of `drift`.
    /// `dense` is S as a full matrix, if there are enough rows to amortize the copy.
    pub(super) fn add_variances(
        &self,
        mut features: Array2<f64>,
        drift: Drift,
        dense: Option<ArrayView2<'_, f64>>,
        out: &mut [f64],
    ) {
        if drift.forgetting < 1.0 {
            let mut coordinates = features.slice_mut(s![.., 1..]);
            for (row, out) in coordinates.outer_iter().zip(out.iter_mut()) {
                *out += drift.level + (1.0 - drift.forgetting) * row.dot(&row);
            }
            coordinates *= drift.forgetting.sqrt();
        }
        let features = features.view();
        let rows = features.outer_iter().zip(out);
        if let Some(dense) = dense {
            for ((row, out), gain) in rows.zip(linalg::product(features, dense).outer_iter()) {
                *out += row.dot(&gain).max(0.0);
            }
            return;
        }
        let mut padded = zeros(features.ncols());
        let mut gain = padded.clone();
        for (row, out) in rows {
            flat_mut(&mut padded).iter_mut().zip(row).for_each(|(to, &from)| *to = from);
            self.covariance.multiply(&padded, &mut gain);
            *out += total::<Product>(flat(&padded), flat(&gain)).max(0.0);
        }
    }
}
