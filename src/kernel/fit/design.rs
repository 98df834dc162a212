//! The data that a kernel is fitted to: a random subset of the distinct rows, standardized.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::parameters::{Parameters, Smoothness};
use super::{FitData, compare_rows};
use crate::error::Result;
use crate::kernel::bandwidth::ColumnStats;
use crate::kernel::members::Members;
use crate::kernel::{Builtin, Warp};
use crate::linalg;
use crate::rows::Rows;
use crate::simd::tiles::{Block, flat};

/// The maximum size of the subset. Its density sets the shortest length scale that blocks of
/// neighbors reveal, and a model of about 1,000 members resolves no shorter one.
const MAX_ROWS: usize = 8192;

/// Up to this number of columns, each has its own length scale and warp. With more, at most
/// `MAX_SCREENED_COLUMNS` that correlate with a target do, and the rest share one length scale.
const MAX_INDIVIDUAL_COLUMNS: usize = 128;
const MAX_SCREENED_COLUMNS: usize = 32;

/// More targets are replaced by this number of random combinations, which bounds the cost.
const MAX_TARGETS: usize = 4;

/// The maximum number of segments of a rank transform, and the minimum number of rows in each.
const MAX_SEGMENTS: usize = 32;
const MIN_SEGMENT_ROWS: usize = 8;

/// Standardized values are clamped to this magnitude, which bounds the rounding in the gradient.
const MAX_STANDARDIZED: f64 = 1e6;

pub(super) struct Design {
    /// The gamma of each column in the default kernel.
    pub default_gammas: Vec<f64>,
    /// The columns with their own length scale.
    columns: Vec<usize>,
    /// Those columns, centered and multiplied by the square root of their default gamma.
    raw: Array2<f64>,
    /// The rank transform of each of `columns`, in the column's own units; empty without ranks.
    rank_warps: Vec<Warp>,
    /// The ranks, scaled like `raw`.
    ranks: Array2<f64>,
    /// The rows, and a kernel whose gammas select the columns that share a length scale.
    shared: Option<(Rows<'static>, Builtin)>,
    /// Standardized targets that are not constant.
    pub targets: Array2<f64>,
    /// The reciprocal of each row's weight, for a mean weight of 1.
    pub noise_factors: Array1<f64>,
}

/// The rows' coordinates for some parameters, and the derivative of each by its mixing logit.
pub(super) struct Embedding {
    pub points: Array2<f64>,
    pub mix_derivatives: Array2<f64>,
}

impl Design {
    pub fn new(data: &FitData<'_, Rows<'_>>, use_ranks: bool) -> Result<Self> {
        let mut samples = merge_duplicates(data);
        let stats = ColumnStats::compute_for(data.batch, &samples)?;
        let default_gammas = stats.gammas();
        let mut rng = Pcg64::seed_from_u64(0);
        let samples = &*samples.partial_shuffle(&mut rng, MAX_ROWS).0;
        let mean_weight = samples.iter().map(|sample| sample.1).sum::<f64>() / samples.len() as f64;
        let noise_factors: Array1<f64> =
            samples.iter().map(|sample| (mean_weight / sample.1).min(1e12)).collect();
        let rows: Vec<usize> = samples.iter().map(|sample| sample.0).collect();
        let weights = noise_factors.recip();
        let targets = standardize_targets(data.targets.select(Axis(0), &rows), &weights, &mut rng);
        let rows = data.batch.select(rows.into_iter());

        let mut columns: Vec<usize> =
            (0..rows.width()).filter(|&column| default_gammas[column] > 0.0).collect();
        let mut shared = None;
        if columns.len() > MAX_INDIVIDUAL_COLUMNS {
            columns = screen_columns(&rows, targets.view(), &default_gammas);
            let mut gammas = default_gammas.clone();
            columns.iter().for_each(|&column| gammas[column] = 0.0);
            shared = Some(Builtin::rbf_per_column(gammas));
        }
        let shape = (rows.len(), columns.len());
        let mut raw =
            Array2::from_shape_fn(shape, |(row, index)| rows.row(row).get(columns[index]));
        // A warped row is dense, so the cost of warps must be bounded by the column count.
        let use_ranks = use_ranks && rows.width() <= MAX_INDIVIDUAL_COLUMNS;
        let mut ranks = Array2::zeros((rows.len(), if use_ranks { columns.len() } else { 0 }));
        let mut rank_warps = Vec::new();
        for (index, mut values) in raw.columns_mut().into_iter().enumerate() {
            let factor = default_gammas[columns[index]].sqrt();
            let mut sorted = values.to_vec();
            sorted.sort_unstable_by(f64::total_cmp);
            if use_ranks {
                let warp = fit_rank_warp(&sorted, stats.scale(columns[index]));
                ranks.column_mut(index).assign(&values.map(|&x| factor * warp.interpolate(x)));
                rank_warps.push(warp);
            }
            let median = sorted[sorted.len() / 2];
            values.mapv_inplace(|x| {
                (factor * (x - median)).clamp(-MAX_STANDARDIZED, MAX_STANDARDIZED)
            });
        }
        let shared = shared.map(|kernel| (rows, kernel));
        Ok(Self { default_gammas, columns, raw, rank_warps, ranks, shared, targets, noise_factors })
    }

    pub fn row_count(&self) -> usize {
        self.raw.nrows()
    }

    /// The number of length scales. A shared one is the last.
    pub fn scale_count(&self) -> usize {
        self.columns.len() + usize::from(self.shared.is_some())
    }

    pub fn warp_count(&self) -> usize {
        self.rank_warps.len()
    }

    /// Whether there are enough rows, and both a column and a target vary.
    pub fn is_informative(&self) -> bool {
        self.row_count() > 2 && self.scale_count() > 0 && self.targets.ncols() > 0
    }

    /// For each column with its own length scale, its entry of `gammas` divided by its default.
    pub fn compute_gamma_ratios(&self, gammas: &[f64]) -> impl Iterator<Item = f64> {
        self.columns.iter().map(|&column| gammas[column] / self.default_gammas[column])
    }

    /// The coordinates of `rows` in the columns with their own length scale.
    pub fn embed(&self, rows: &[usize], parameters: &Parameters) -> Embedding {
        let mut points = Array2::zeros((rows.len(), self.columns.len()));
        let mut mix_derivatives = Array2::zeros((rows.len(), self.warp_count()));
        for index in 0..self.columns.len() {
            let factor = parameters.scale(index).sqrt();
            let mix = (index < self.warp_count()).then(|| parameters.mix(index));
            for (position, &row) in rows.iter().enumerate() {
                let mut value = self.raw[(row, index)];
                if let Some((raw_part, rank_part)) = mix {
                    let rank = self.ranks[(row, index)];
                    mix_derivatives[(position, index)] =
                        factor * raw_part * rank_part * (rank - value);
                    value = raw_part * value + rank_part * rank;
                }
                points[(position, index)] = factor * value;
            }
        }
        Embedding { points, mix_derivatives }
    }

    pub fn embed_all(&self, parameters: &Parameters) -> Array2<f64> {
        self.embed(&Vec::from_iter(0..self.row_count()), parameters).points
    }

    /// The squared distances between `rows` in the columns that share a length scale, if any do.
    pub fn compute_shared_distances(&self, rows: &[usize]) -> Option<Array2<f64>> {
        let (all_rows, kernel) = self.shared.as_ref()?;
        Some(compute_squared_distances(kernel, &all_rows.select(rows.iter().copied())))
    }

    /// The kernel on raw rows that `parameters` describe.
    pub fn to_kernel(&self, parameters: &Parameters) -> Builtin {
        let is_rbf = parameters.smoothness == Smoothness::Infinite;
        // The limit of the Matérn kernel is exp(-r² / 2).
        let factor = if is_rbf { 0.5 } else { 1.0 };
        let scale = |index, gamma: f64| (factor * parameters.scale(index) * gamma).min(f64::MAX);
        let mut gammas = self.default_gammas.clone();
        if self.shared.is_some() {
            gammas.iter_mut().for_each(|gamma| *gamma = scale(self.columns.len(), *gamma));
        }
        for (index, &column) in self.columns.iter().enumerate() {
            gammas[column] = scale(index, self.default_gammas[column]);
        }
        let kernel = match is_rbf {
            true => Builtin::rbf_per_column(gammas),
            false => Builtin::matern_per_column(gammas, parameters.smoothness.nu()),
        };
        if self.rank_warps.is_empty() {
            return kernel;
        }
        let identity = Warp { slope: 1.0, knots: vec![0.0], values: vec![0.0] };
        let mut warps = vec![identity; self.default_gammas.len()];
        for (index, (&column, ranks)) in self.columns.iter().zip(&self.rank_warps).enumerate() {
            let (slope, rank_part) = parameters.mix(index);
            let values = ranks.values.iter().map(|rank| rank_part * rank).collect();
            warps[column] = Warp { slope, knots: ranks.knots.clone(), values };
        }
        kernel.warped(warps)
    }
}

/// The sums over columns of the radial `kernel`, for each pair of `rows`.
pub(super) fn compute_squared_distances(kernel: &Builtin, rows: &Rows<'_>) -> Array2<f64> {
    let row_count = rows.len();
    let mut members = Members::default();
    rows.iter().for_each(|row| members.push(kernel, row));
    let mut block = Block::default();
    block.reshape(row_count, row_count);
    members.write_sums(kernel, 0, 0..row_count, rows, &Vec::from_iter(0..row_count), &mut block);
    let mut values = Vec::with_capacity(row_count * row_count);
    (0..row_count).for_each(|row| values.extend_from_slice(&flat(block.row(row))[..row_count]));
    Array2::from_shape_vec((row_count, row_count), values).expect("a square matrix")
}

/// Row indices and weights. Equal rows whose targets all agree, as in a bootstrap sample, become
/// one row with their total weight, since they would otherwise imply zero noise.
fn merge_duplicates(data: &FitData<'_, Rows<'_>>) -> Vec<(usize, f64)> {
    let weight = |&row: &usize| data.weights.map_or(1.0, |weights| weights[row]);
    let mut samples = Vec::new();
    for group in data.rows.chunk_by(|&a, &b| compare_rows(data.batch, a, b).is_eq()) {
        if group[1..].iter().all(|&row| data.targets.row(row) == data.targets.row(group[0])) {
            samples.push((group[0], group.iter().map(weight).sum()));
        } else {
            samples.extend(group.iter().map(|row| (*row, weight(row))));
        }
    }
    samples
}

/// Centers and scales the targets that vary, and reduces them to at most `MAX_TARGETS`.
fn standardize_targets(
    mut targets: Array2<f64>,
    weights: &Array1<f64>,
    rng: &mut Pcg64,
) -> Array2<f64> {
    let mut varying = Vec::new();
    for (index, mut values) in targets.columns_mut().into_iter().enumerate() {
        // Subtracting one of the values first makes a constant target exactly 0.
        let first = values[0];
        values -= first;
        let mean = values.dot(weights) / weights.sum();
        values -= mean;
        let magnitude = values.abs().mean().unwrap_or(0.0);
        if magnitude.is_normal() {
            values /= magnitude;
            varying.push(index);
        }
    }
    let targets = targets.select(Axis(1), &varying).as_standard_layout().into_owned();
    if varying.len() <= MAX_TARGETS {
        return targets;
    }
    let mixing =
        Array2::from_shape_simple_fn((varying.len(), MAX_TARGETS), || rng.random_range(-1.0..1.0));
    linalg::product(targets.view(), mixing.view())
}

/// Sure independence screening (Fan and Lv, 2008): the columns whose correlation with a target is
/// clearly above the maximum that noise gives. It takes one pass over the stored values.
fn screen_columns(rows: &Rows<'_>, targets: ArrayView2<'_, f64>, gammas: &[f64]) -> Vec<usize> {
    let row_count = rows.len() as f64;
    let mut scores = vec![0.0_f64; rows.width()];
    for target in targets.columns() {
        let target = &target - target.mean().unwrap_or(0.0);
        // For each column: the sums of x, x y, (x y)² and x y².
        let mut sums = vec![[0.0; 4]; rows.width()];
        for (row, &y) in rows.iter().zip(&target) {
            for (column, x) in row.entries() {
                let terms = [x, x * y, (x * y).powi(2), x * y * y];
                sums[column].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            }
        }
        let target_square = target.dot(&target);
        for (score, [x, xy, xy_square, xyy]) in scores.iter_mut().zip(sums) {
            // The empirical variance of the sum, so that one extreme row cannot select a column.
            let mean = x / row_count;
            let variance = xy_square - 2.0 * mean * xyy + mean * mean * target_square;
            if variance > 0.0 {
                *score = score.max(xy * xy / variance);
            }
        }
    }
    let varying = (0..rows.width()).filter(|&column| gammas[column] > 0.0);
    let threshold = 2.0 * (varying.clone().count() as f64 * targets.ncols() as f64).ln() + 4.0;
    let mut columns: Vec<usize> = varying.filter(|&column| scores[column] > threshold).collect();
    columns.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    columns.truncate(MAX_SCREENED_COLUMNS);
    columns
}

/// The empirical distribution function of `sorted`, interpolated between quantiles with ties
/// averaged. Without ties its values have a mean of 0 and a standard deviation of `scale`.
fn fit_rank_warp(sorted: &[f64], scale: f64) -> Warp {
    let segment_count = (sorted.len() / MIN_SEGMENT_ROWS).clamp(1, MAX_SEGMENTS);
    let quantile = |index| sorted[index * (sorted.len() - 1) / segment_count];
    let mut knots: Vec<f64> = (0..=segment_count).map(quantile).collect();
    knots.dedup();
    let rank = |knot: &f64| {
        let below = sorted.partition_point(|value| value < knot);
        let through = sorted.partition_point(|value| value <= knot);
        ((below + through) as f64 / (2 * sorted.len()) as f64 - 0.5) * 12_f64.sqrt() * scale
    };
    Warp { slope: 0.0, values: knots.iter().map(rank).collect(), knots }
}
