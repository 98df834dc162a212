//! Errors of embedded against geodesic distances. Each statistic takes one pass over the geodesics.

use ndarray::{Array2, Axis, aview1};

use crate::error::Result;
use crate::ids::{Position, Vertex};
use crate::isomap::embedding::Embedding;
use crate::isomap::geodesics::{
    Blocks, Scratch, WeightedIndex, importance_sample, stratified_sample,
};
use crate::linalg::{product, symmetric_eigen};
use crate::parallel::Exec;
use crate::paths::{Block, GROUP_SIZE};
use crate::simd::lanes::LANES;
use crate::simd::*;

/// Sources of a sampled statistic, which is then within a few percent of its value over all pairs.
const SAMPLED_SOURCE_COUNT: usize = 256;

/// Sources of the pilot sample that estimates each vertex's error for importance sampling.
const PILOT_SOURCE_COUNT: usize = 32;

/// A variance below this fraction of the sum of squares is rounding error, and counts as zero.
const MIN_RELATIVE_VARIANCE: f64 = 1e-12;

/// The columns count as principal axes if the scatter matrix's diagonal equals its eigenvalues to
/// within this fraction of the largest.
const PRINCIPAL_AXES_TOLERANCE: f64 = 1e-9;

/// The pairs that a statistic sums over: all pairs, or weighted sources against every vertex.
pub(crate) struct GeodesicPairs<'a> {
    blocks: Blocks<'a>,
    sources: WeightedPoints,
    targets: WeightedPoints,
}

/// Weighted vertices, with their coordinates in the distance unit of the blocks.
struct WeightedPoints {
    weights: Vec<f64>,
    coordinates: Array2<f64>,
}

/// `LANES` consecutive sources of a block, one per SIMD lane.
struct SourceBatch<'a, S: Simd> {
    simd: S,
    block: Block<'a>,
    /// The index in `block` of the first source.
    lane: usize,
    scale: f64,
    /// The weight of each source; 0 in lanes past the last source.
    weights: f64x8<S>,
    /// One vector per axis.
    coordinates: Vec<f64x8<S>>,
}

impl WeightedPoints {
    fn new(embedding: &Embedding, vertices: &[Vertex], weights: Vec<f64>) -> Self {
        let rows: Vec<_> = vertices.iter().map(|vertex| vertex.index()).collect();
        let coordinates = embedding.coordinates.select(Axis(0), &rows) / embedding.unit;
        Self { weights, coordinates: coordinates.as_standard_layout().into_owned() }
    }

    /// Every fitted vertex, in position order. `weights` is indexed by vertex.
    fn from_fitted_vertices(embedding: &Embedding, blocks: &Blocks<'_>, weights: &[f64]) -> Self {
        let order = blocks.paths.order();
        Self::new(embedding, order, order.iter().map(|vertex| weights[vertex.index()]).collect())
    }

    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = (f64, &[f64])> {
        let values = self.coordinates.as_slice().unwrap_or_default();
        self.weights.iter().copied().zip(values.chunks_exact(self.coordinates.ncols()))
    }
}

impl<S: Simd> SourceBatch<'_, S> {
    /// The geodesic distances from the sources to position `target`.
    #[inline(always)]
    fn load_geodesics(&self, target: usize) -> f64x8<S> {
        let group = self.block.get(self.lane / GROUP_SIZE, target);
        f64x8::from_slice(self.simd, &group[self.lane % GROUP_SIZE..][..LANES]) * self.scale
    }

    /// The squared embedded distances from the sources to `point`.
    #[inline(always)]
    fn squared_distances(&self, point: &[f64]) -> f64x8<S> {
        let mut squares = f64x8::splat(self.simd, 0.0);
        for (&source, &target) in self.coordinates.iter().zip(point) {
            squares = (source - target).mul_add(source - target, squares);
        }
        squares
    }
}

impl<'a> GeodesicPairs<'a> {
    /// The sources of `blocks` against every vertex. `source_weights` is the number of rows that
    /// each source represents; `None` requires every vertex as a source. `multiplicities` is
    /// indexed by vertex.
    pub fn new(
        embedding: &Embedding,
        blocks: Blocks<'a>,
        source_weights: Option<&[f64]>,
        multiplicities: &[f64],
    ) -> Self {
        let targets = WeightedPoints::from_fitted_vertices(embedding, &blocks, multiplicities);
        let weights = source_weights.unwrap_or(&targets.weights).to_vec();
        Self {
            sources: WeightedPoints::new(embedding, &blocks.source_vertices(), weights),
            targets,
            blocks,
        }
    }

    /// A seeded importance sample of sources on the graph of `blocks`, against every vertex.
    ///
    /// On heavy-tailed data a few rows dominate each sum, so the sampling probability grows with a
    /// vertex's squared norm and with its squared error in a pilot sample.
    pub fn sample(
        embedding: &Embedding,
        blocks: &Blocks<'a>,
        multiplicities: &[f64],
        exec: &Exec,
    ) -> Result<Self> {
        let targets = WeightedPoints::from_fitted_vertices(embedding, blocks, multiplicities);
        let pilot = stratified_sample(&targets.weights, PILOT_SOURCE_COUNT, 3);
        let pilot = Self::from_drawn(embedding, blocks, &pilot, targets);
        let errors: Vec<_> = pilot.sum_squared_errors(exec)?.iter().map(|sums| sums[0]).collect();
        let targets = pilot.targets;
        let squared_norm =
            |(_, point): (f64, &[f64])| point.iter().map(|value| value * value).sum();
        let squared_norms: Vec<f64> = targets.iter().map(squared_norm).collect();
        let drawn = importance_sample(
            &targets.weights,
            &[&squared_norms, &errors],
            SAMPLED_SOURCE_COUNT,
            4,
        );
        Ok(Self::from_drawn(embedding, blocks, &drawn, targets))
    }

    fn from_drawn(
        embedding: &Embedding,
        blocks: &Blocks<'a>,
        drawn: &[WeightedIndex],
        targets: WeightedPoints,
    ) -> Self {
        let positions = drawn.iter().map(|drawn| Position::new(drawn.index)).collect();
        let blocks = blocks.with_sources(positions, blocks.precision);
        let weights = drawn.iter().map(|drawn| drawn.weight).collect();
        Self {
            sources: WeightedPoints::new(embedding, &blocks.source_vertices(), weights),
            targets,
            blocks,
        }
    }

    /// Undoes the Procrustes rotation of `partial_fit`, so that the leading axes again have the
    /// largest variance.
    pub fn rotate_to_principal_axes(mut self) -> Result<Self> {
        let WeightedPoints { weights, coordinates } = &self.targets;
        let weighted = coordinates * &aview1(weights).insert_axis(Axis(1));
        let scatter = product(weighted.t(), coordinates.view());
        let (values, rotation) = symmetric_eigen(scatter.view())?;
        let differs = |(value, diagonal): (&f64, &f64)| {
            (value - diagonal).abs() > PRINCIPAL_AXES_TOLERANCE * values[0]
        };
        // With tied eigenvalues `rotation` is arbitrary, so apply it only if it is needed.
        if values.iter().zip(scatter.diag()).any(differs) {
            for points in [&mut self.sources, &mut self.targets] {
                points.coordinates = product(points.coordinates.view(), rotation.t());
            }
        }
        Ok(self)
    }

    #[inline(always)]
    fn load_batch<'b, S: Simd>(
        &self,
        simd: S,
        block: Block<'b>,
        first: usize,
    ) -> SourceBatch<'b, S> {
        let vector = |value: &dyn Fn(usize) -> Option<f64>| {
            let values: [_; LANES] = std::array::from_fn(|lane| value(first + lane).unwrap_or(0.0));
            f64x8::from_slice(simd, &values)
        };
        let WeightedPoints { weights, coordinates } = &self.sources;
        let axis = |axis| vector(&|source| coordinates.get((source, axis)).copied());
        SourceBatch {
            simd,
            block,
            lane: first % self.blocks.block_width(),
            scale: self.blocks.unit.recip(),
            weights: vector(&|source| weights.get(source).copied()),
            coordinates: (0..coordinates.ncols()).map(axis).collect(),
        }
    }

    /// The targets of block `index`, as (position, weight, coordinates, pair count). The pair count
    /// is 2 where a triangular pass omits the mirrored pair, and otherwise 1.
    #[inline(always)]
    fn iter_targets(&self, index: usize) -> impl Iterator<Item = (usize, f64, &[f64], f64)> {
        let sources = self.blocks.source_range(index);
        let (mirrored, end) = if self.blocks.is_triangular() {
            (sources.start, sources.end)
        } else {
            (0, usize::MAX)
        };
        self.targets.iter().take(end).enumerate().map(move |(target, (weight, point))| {
            (target, weight, point, if target < mirrored { 2.0 } else { 1.0 })
        })
    }

    /// Runs one pass, in which `add` accumulates each block into `total_count` totals.
    fn sum_blocks(
        &self,
        stage: &'static str,
        total_count: usize,
        add: impl Fn(usize, Block<'_>, &mut [f64]) + Sync,
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        let blocks = &self.blocks;
        let add = |index, scratch: &mut Scratch, totals: &mut [f64]| {
            add(index, blocks.get_block(index, scratch, exec)?, totals);
            Ok(())
        };
        exec.stage(stage, blocks.source_count(), || {
            blocks.sum_blocks(blocks.all_chunks(), total_count, |_| 0..total_count, add, exec)
        })
    }

    /// 1 - r^2 between geodesic and embedded distances of distinct rows, for each number of
    /// leading axes.
    pub fn residual_variance(&self, exec: &Exec) -> Result<Vec<f64>> {
        let axis_count = self.targets.coordinates.ncols();
        // For geodesic distances g and embedded distances e, the totals are the sums of e, e^2 and
        // e g for each axis, followed by the sums of g and g^2.
        let add = |index: usize, block: Block<'_>, totals: &mut [f64]| {
            vectorized!(simd => for first in self.blocks.source_range(index).step_by(LANES) {
                let (batch, zero) = (self.load_batch(simd, block, first), f64x8::splat(simd, 0.0));
                let (mut sums, mut geodesic_sums) = (vec![[zero; 3]; axis_count], [zero; 2]);
                for (target, weight, point, pair_count) in self.iter_targets(index) {
                    let (geodesic, pair_weight) = (batch.load_geodesics(target), weight * pair_count);
                    geodesic_sums[0] = geodesic.mul_add(pair_weight, geodesic_sums[0]);
                    geodesic_sums[1] = (geodesic * pair_weight).mul_add(geodesic, geodesic_sums[1]);
                    let mut square = zero;
                    for ((sums, &lhs), &rhs) in sums.iter_mut().zip(&batch.coordinates).zip(point) {
                        square = (lhs - rhs).mul_add(lhs - rhs, square);
                        let weighted = square.sqrt() * pair_weight;
                        sums[0] += weighted;
                        sums[1] = square.mul_add(pair_weight, sums[1]);
                        sums[2] = weighted.mul_add(geodesic, sums[2]);
                    }
                }
                for (total, &sum) in totals.iter_mut().zip(sums.as_flattened().iter().chain(&geodesic_sums)) {
                    *total += (sum * batch.weights).reduce_sum();
                }
            })
        };
        let totals = self.sum_blocks("residual variance", 3 * axis_count + 2, add, exec)?;

        let other_row_count = self.targets.weights.iter().sum::<f64>() - 1.0;
        let pair_count = (other_row_count * self.sources.weights.iter().sum::<f64>()).max(1.0);
        let variance = |sum: f64, squares: f64| {
            Some(squares - sum * sum / pair_count)
                .filter(|&variance| variance > MIN_RELATIVE_VARIANCE * squares)
        };
        let (g, gg) = (totals[3 * axis_count], totals[3 * axis_count + 1]);
        let residual = |&[e, ee, eg]: &[f64; 3]| match (variance(g, gg), variance(e, ee)) {
            (Some(geodesic), Some(embedded)) => {
                (1.0 - (eg - e * g / pair_count).powi(2) / (geodesic * embedded)).max(0.0)
            }
            // The correlation is undefined at zero variance: 0 if both are constant, else 1.
            (None, None) => 0.0,
            _ => 1.0,
        };
        Ok(totals.as_chunks().0.iter().map(residual).collect())
    }

    /// |B - Y Y'|_F / n, for the double-centered Gram matrix B of the geodesics, the embedding Y
    /// and n rows.
    ///
    /// B - Y Y' is the double-centered E = (e^2 - g^2) / 2. Accumulating E pair by pair avoids the
    /// cancellation in |B|_F^2 - sum of the squared eigenvalues.
    pub fn reconstruction_error(&self, exec: &Exec) -> Result<f64> {
        let (sources, targets) = (&self.sources.weights, &self.targets.weights);
        let padded_source_count = sources.len().next_multiple_of(LANES);
        // The totals are the sum of E^2, the row sums of E by source, and its column sums by
        // target.
        let add = |index: usize, block: Block<'_>, totals: &mut [f64]| {
            let (total, margins) = totals.split_at_mut(1);
            let (rows, columns) = margins.split_at_mut(padded_source_count);
            vectorized!(simd => for first in self.blocks.source_range(index).step_by(LANES) {
                let (batch, zero) = (self.load_batch(simd, block, first), f64x8::splat(simd, 0.0));
                let (mut squares, mut sums) = (zero, zero);
                for (target, weight, point, pair_count) in self.iter_targets(index) {
                    let geodesic = batch.load_geodesics(target);
                    let entry = (batch.squared_distances(point) - geodesic * geodesic) * 0.5;
                    let counted = entry * pair_count;
                    squares = (counted * weight).mul_add(entry, squares);
                    sums = counted.mul_add(weight, sums);
                    columns[target] += (counted * batch.weights).reduce_sum();
                }
                total[0] += (squares * batch.weights).reduce_sum();
                rows[first..][..LANES].copy_from_slice(sums.as_slice());
            })
        };
        let totals = self.sum_blocks(
            "reconstruction error",
            1 + padded_source_count + targets.len(),
            add,
            exec,
        )?;

        let (mut rows, mut columns) = (
            totals[1..][..padded_source_count].to_vec(),
            totals[1 + padded_source_count..].to_vec(),
        );
        if self.blocks.is_triangular() {
            // A vertex's row sum covers the earlier positions, and its column sum the later ones.
            for (row, column) in rows.iter_mut().zip(&mut columns) {
                *row = (*row + *column) / 2.0;
                *column = *row;
            }
        }
        let moment = |weights: &[f64], sums: &[f64], power| -> f64 {
            weights.iter().zip(sums).map(|(weight, sum)| weight * sum.powi(power)).sum()
        };
        let (source_total, target_total) =
            (moment(sources, &rows, 0), moment(targets, &columns, 0));
        let mean = moment(sources, &rows, 1) / (source_total * target_total);
        let margins =
            moment(sources, &rows, 2) / target_total + moment(targets, &columns, 2) / source_total;
        let mean_square = (totals[0] - margins) / (source_total * target_total) + mean * mean;
        Ok(mean_square.max(0.0).sqrt() * self.blocks.unit * self.blocks.unit)
    }

    /// For each position, RMS(e - g) / RMS(g) over the sources. Requires [`Self::sample`].
    pub fn point_errors(&self, exec: &Exec) -> Result<Vec<f64>> {
        let relative =
            |&[error, norm]: &[f64; 2]| if norm > 0.0 { (error / norm).sqrt() } else { 0.0 };
        Ok(self.sum_squared_errors(exec)?.iter().map(relative).collect())
    }

    /// For each position, the weighted sums of (e - g)^2 and of g^2 over the sources.
    fn sum_squared_errors(&self, exec: &Exec) -> Result<Vec<[f64; 2]>> {
        let add = |index: usize, block: Block<'_>, totals: &mut [f64]| {
            vectorized!(simd => for first in self.blocks.source_range(index).step_by(LANES) {
                let batch = self.load_batch(simd, block, first);
                for (target, _, point, _) in self.iter_targets(index) {
                    let geodesic = batch.load_geodesics(target);
                    let error = batch.squared_distances(point).sqrt() - geodesic;
                    totals[2 * target] += (error * error * batch.weights).reduce_sum();
                    totals[2 * target + 1] += (geodesic * geodesic * batch.weights).reduce_sum();
                }
            })
        };
        let totals = self.sum_blocks("point errors", 2 * self.targets.weights.len(), add, exec)?;
        Ok(totals.as_chunks().0.to_vec())
    }
}
