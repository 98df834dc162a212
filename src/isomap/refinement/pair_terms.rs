//! The stress terms of all pairs of some weighted points.

use ndarray::Array2;

use super::anchors::Anchors;
use super::laplacian::Laplacian;
use super::stress::Terms;
use crate::error::Result;
use crate::isomap::geodesics::stratified_sample;
use crate::parallel::Exec;

/// Terms per parallel task: about 200 microseconds, which amortizes starting a thread.
pub(super) const TERMS_PER_TASK: usize = 1 << 17;

/// The terms of each point that are sampled for the preconditioner.
const SAMPLED_TERM_COUNT: usize = 8;

/// Points i and j at distance d have the weight `u_i u_j / max(d, distance_floor)^2`.
pub(super) struct PairTerms {
    /// u: the number of rows that each point represents.
    pub weights: Vec<f64>,
    /// Symmetric, with the rows padded to whole vectors. Only the diagonal is 0.
    pub distances: Array2<f32>,
    pub distance_floor: f64,
}

impl PairTerms {
    /// The anchors at the row-major `points`.
    pub fn to_anchors(&self, points: &[f64]) -> Anchors {
        let dimension = points.len() / self.weights.len();
        let mut anchors = Anchors::new(dimension, self.distance_floor);
        for (&weight, point) in self.weights.iter().zip(points.chunks_exact(dimension)) {
            anchors.push(weight, point.iter().copied());
        }
        anchors
    }
}

impl Terms for PairTerms {
    fn evaluate(&self, points: &[f64], gradient: &mut [f64], exec: &Exec) -> Result<f64> {
        let dimension = points.len() / self.weights.len();
        let anchors = self.to_anchors(points);
        let chunk_length = TERMS_PER_TASK.div_ceil(self.weights.len());
        let evaluate_chunk = |_: &mut (), (chunk, gradient): (usize, &mut [f64])| {
            let mut total = 0.0;
            for (gradient, index) in
                gradient.chunks_exact_mut(dimension).zip(chunk * chunk_length..)
            {
                let point = &points[index * dimension..][..dimension];
                let weight = self.weights[index];
                total +=
                    weight * anchors.evaluate(point, get_row(&self.distances, index), gradient);
                gradient.iter_mut().for_each(|value| *value *= weight);
            }
            Ok(total)
        };
        let chunks = gradient.chunks_mut(chunk_length * dimension).enumerate();
        Ok(exec.map(chunks, || (), evaluate_chunk)?.iter().sum())
    }

    /// An upper bound, if any distance is below the floor.
    fn sum_weighted_squares(&self) -> f64 {
        self.weights.iter().sum::<f64>().powi(2) - self.weights.iter().map(|u| u * u).sum::<f64>()
    }

    /// Splits each point's weights into a uniform part, whose Laplacian is nearly diagonal, and an
    /// excess on the nearer points, from which it samples terms in proportion to their weight. The
    /// sample lets the multigrid find tight clusters, for which a diagonal is ill-conditioned.
    fn build_laplacian(&self, exec: &Exec) -> Result<Laplacian> {
        let total_weight: f64 = self.weights.iter().sum();
        let (mut shifts, mut entries, mut excess) = (Vec::new(), Vec::new(), Vec::new());
        for (index, &own_weight) in self.weights.iter().enumerate() {
            let square = |&distance: &f32| f64::from(distance).max(self.distance_floor).powi(2);
            let terms = self.weights.iter().zip(get_row(&self.distances, index).iter().map(square));
            let uniform = total_weight / terms.clone().map(|(u, square)| u * square).sum::<f64>();
            shifts.push(own_weight * total_weight * uniform);
            excess.clear();
            excess.extend(terms.map(|(u, square)| u * (square.recip() - uniform).max(0.0)));
            excess[index] = 0.0;
            let sample = stratified_sample(&excess, SAMPLED_TERM_COUNT, index as u64);
            for term in sample.iter().filter(|term| term.weight > 0.0) {
                // Both ends of a pair sample it, so each contributes half.
                let weight = (own_weight * term.weight / 2.0) as f32;
                let [lhs, rhs] = [index as u32, term.index as u32];
                entries.extend([(lhs, (rhs, weight)), (rhs, (lhs, weight))]);
            }
            exec.check_cancelled()?;
        }
        Ok(Laplacian::new(shifts, entries.iter().copied()))
    }
}

/// Requires a matrix in standard layout.
pub(super) fn get_row(matrix: &Array2<f32>, row: usize) -> &[f32] {
    matrix.row(row).to_slice().unwrap_or_default()
}
