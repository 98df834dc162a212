//! Candidate rows for a dictionary, with incrementally updated projection errors.
//!
//! This is a partial pivoted Cholesky factorization of the rows' kernel matrix, computed one column
//! at a time. It only proposes pivots: the finder's admission rule accepts or rejects each.

use rand::RngExt;
use rand_pcg::Pcg64;

use super::lazy_greedy::ErrorBound;
use crate::dictionary::finder::DictionaryFinder;
use crate::error::Result;
use crate::kernel::AnyKernel;
use crate::kernel::evaluate::Plan;
use crate::memory;
use crate::parallel::Exec;
use crate::simd::tiles::*;
use crate::simd::*;

/// Rows per chunk. 1,000 high-dimensional rows then give work to two threads.
const CHUNK_ROWS: usize = 512;

/// The minimum number of factor columns that one reallocation adds.
const MIN_CAPACITY_GROWTH: usize = 64;

/// The cost, in multiply-adds, of appending one coordinate to a row, which is a cache miss.
const ACCEPT_COST: usize = 64;

/// A row's *position* is its index in the `rows` argument of `new`.
pub(super) struct PivotedCholesky<'a, K: AnyKernel> {
    chunks: Vec<Chunk<'a, K>>,
    row_count: usize,
    rank: usize,
    /// The number of allocated factor columns.
    capacity: usize,
    max_size: usize,
    tolerance: f64,
    plan: Plan,
}

struct Chunk<'a, K: AnyKernel> {
    rows: &'a [usize],
    samples: K::Members,
    coordinates: Vec<Panel>,
    /// The projection error of each row, or 0 if it is inactive (no longer admissible).
    errors: Vec<f64>,
    /// The sum of `errors`, divided by `CHUNK_ROWS` to prevent overflow.
    error_sum: f64,
    /// The largest of `errors`.
    max_error: f64,
    /// For each candidate of the last `evaluate_trials`, the factor column that it would add.
    trials: Block,
    /// For each trial column, its squared norm: the reduction in the total error.
    gains: Vec<f64>,
}

impl<K: AnyKernel> Chunk<'_, K> {
    /// Replaces each trial column that has a combination by that linear combination of itself and
    /// the column `accepted`.
    fn update_trials(&mut self, accepted: usize, combinations: &[Option<[f64; 2]>]) {
        let row_count = self.rows.len();
        let accepted = self.trials.row(accepted).to_vec();
        vectorized!(simd => for (trial, combination) in combinations.iter().enumerate() {
            let Some([own_weight, accepted_weight]) = *combination else { continue };
            let column = &mut self.trials.row_mut(trial)[..vectors(row_count)];
            let (mut squares, mut previous) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 0.0));
            for (entries, accepted) in column.iter_mut().zip(&accepted) {
                // The sum is one vector behind, since the last one may hold padding.
                squares = previous.mul_add(previous, squares);
                previous = entries.load(simd) * own_weight + accepted.load(simd) * accepted_weight;
                entries.store(previous);
            }
            let last = &flat(column)[(column.len() - 1) * LANES..row_count];
            self.gains[trial] = squares.reduce_sum() + last.iter().map(|z| z * z).sum::<f64>();
        });
    }

    fn update_summaries(&mut self, tolerance: f64) {
        for error in &mut self.errors {
            *error = if *error > tolerance { *error } else { 0.0 };
        }
        // Nonnegative floats have the same order as their bits, and an integer maximum vectorizes.
        let bits = self.errors.iter().map(|error| error.to_bits());
        self.max_error = f64::from_bits(vectorized!(_simd => bits.fold(0, u64::max)));
        self.error_sum = total::<Product>(
            &self.errors,
            &[1.0 / CHUNK_ROWS as f64; CHUNK_ROWS][..self.rows.len()],
        );
    }
}

impl<'a, K: AnyKernel> PivotedCholesky<'a, K> {
    pub fn new(
        finder: &DictionaryFinder<K>,
        batch: &K::Batch<'_>,
        rows: &'a [usize],
        exec: &Exec,
    ) -> Result<Self> {
        let kernel = &finder.kernel;
        let rank = finder.len();
        let chunk = |rows: &'a [usize]| Chunk {
            rows,
            samples: K::Members::default(),
            coordinates: vec![Panel::new(); vectors(rows.len())],
            errors: vec![0.0; rows.len()],
            error_sum: 0.0,
            max_error: 0.0,
            trials: Block::default(),
            gains: Vec::new(),
        };
        let mut candidates = Self {
            chunks: rows.chunks(CHUNK_ROWS).map(chunk).collect(),
            row_count: rows.len(),
            rank,
            capacity: 0,
            max_size: finder.max_size,
            tolerance: finder.tolerance,
            plan: kernel.plan(&finder.members),
        };
        candidates.reserve_column()?;
        let size = candidates.plan.rows.next_multiple_of(LANES);
        candidates.for_each(finder.projection_cost(), exec, |chunk| {
            let mut block = Block::default();
            let mut entries = vec![0.0; rank];
            chunk.coordinates.iter_mut().for_each(|panel| panel.resize(rank, Lanes::ZERO));
            for (start, rows) in (0..).step_by(size).zip(chunk.rows.chunks(size)) {
                finder.project(
                    batch,
                    rows,
                    &mut block,
                    &mut chunk.errors[start..][..rows.len()],
                )?;
                for (offset, &row) in rows.iter().enumerate() {
                    kernel.push_borrowed(&mut chunk.samples, batch, row)?;
                    finder.span.write_coordinates(flat(block.row(offset)), &mut entries);
                    let panel = &mut chunk.coordinates[(start + offset) / LANES];
                    panel
                        .iter_mut()
                        .zip(&entries)
                        .for_each(|(to, &from)| to.0[offset % LANES] = from);
                }
                exec.check_cancelled()?;
            }
            chunk.update_summaries(finder.tolerance);
            Ok(())
        })?;
        candidates.plan = kernel.plan(&candidates.chunks[0].samples);
        Ok(candidates)
    }

    /// The active rows, with their errors.
    pub fn active_bounds(&self) -> impl Iterator<Item = ErrorBound> {
        let rows = self.chunks.iter().flat_map(|chunk| chunk.rows.iter().zip(&chunk.errors));
        rows.map(|(&row, &error)| ErrorBound { row, error }).filter(|bound| bound.error > 0.0)
    }

    /// The first of the rows of largest error, with its position.
    pub fn find_max_error(&self) -> Option<(usize, ErrorBound)> {
        let max_error = self.chunks.iter().map(|chunk| chunk.max_error).fold(0.0, f64::max);
        let index =
            self.chunks.iter().position(|chunk| chunk.max_error == max_error && max_error > 0.0)?;
        let Chunk { rows, errors, .. } = &self.chunks[index];
        let offset = errors.iter().position(|&error| error == max_error)?;
        Some((index * CHUNK_ROWS + offset, ErrorBound { row: rows[offset], error: max_error }))
    }

    /// Draws `count` positions with probability proportional to their errors; none if no row is
    /// active.
    pub fn draw(&self, count: usize, rng: &mut Pcg64) -> Vec<usize> {
        let error_sums: Vec<f64> =
            self.chunks.iter().map(|chunk| chunk.error_sum / self.row_count as f64).collect();
        let sum: f64 = error_sums.iter().sum();
        let mut draw_one = || {
            let index = sample_index(&error_sums, 1.0, sum * rng.random::<f64>())?;
            let Chunk { errors, error_sum, .. } = &self.chunks[index];
            Some(
                index * CHUNK_ROWS
                    + sample_index(
                        errors,
                        1.0 / CHUNK_ROWS as f64,
                        error_sum * rng.random::<f64>(),
                    )?,
            )
        };
        (0..count).map_while(|_| draw_one()).collect()
    }

    /// Computes the trial column of each position in `candidates`.
    pub fn evaluate_trials(
        &mut self,
        finder: &DictionaryFinder<K>,
        batch: &K::Batch<'_>,
        candidates: &[usize],
        exec: &Exec,
    ) -> Result<()> {
        if candidates.is_empty() {
            return Ok(());
        }
        let mut rows = Vec::new();
        let mut scales = Vec::new();
        let mut negated = Vec::new();
        for &position in candidates {
            let chunk = &self.chunks[position / CHUNK_ROWS];
            let offset = position % CHUNK_ROWS;
            rows.push(chunk.rows[offset]);
            scales.push(1.0 / chunk.errors[offset].sqrt());
            negated.push(row_of(&chunk.coordinates, offset).map(|entry| -entry).collect());
        }
        // Each factor entry is read once, so this is memory-bound: 1 candidate costs as much as
        // `LANES`.
        self.for_each(rows.len().max(LANES) * (self.plan.cost + self.rank), exec, |chunk| {
            let row_count = chunk.rows.len();
            let trials = &mut chunk.trials;
            trials.reshape(rows.len(), row_count);
            finder.kernel.block(&chunk.samples, 0..row_count, batch, &rows, trials)?;
            let mut work = TrialColumns {
                coordinates: &chunk.coordinates,
                negated: &negated,
                scales: &scales,
                trials,
            };
            cover(&mut work, rows.len(), 0..vectors(row_count));
            let columns = (0..rows.len()).map(|trial| &flat(trials.row(trial))[..row_count]);
            chunk.gains = columns.map(|column| total::<Product>(column, column)).collect();
            Ok(())
        })
    }

    /// The index, in the `candidates` of the last `evaluate_trials`, of the active one that reduces
    /// the total error most.
    pub fn select_best(&self, candidates: &[usize]) -> Option<usize> {
        let gain = |trial: usize| self.chunks.iter().map(|chunk| chunk.gains[trial]).sum::<f64>();
        let active = (0..candidates.len()).filter(|&trial| self.error(candidates[trial]) > 0.0);
        active.max_by(|&a, &b| gain(a).total_cmp(&gain(b)))
    }

    fn error(&self, position: usize) -> f64 {
        self.chunks[position / CHUNK_ROWS].errors[position % CHUNK_ROWS]
    }

    /// Appends the column `trial` to the factor, for the new member at `position`. `competitors` is
    /// the whole candidate list if `select_best` will be called on it again, and otherwise empty.
    pub fn accept(
        &mut self,
        position: usize,
        trial: usize,
        competitors: &[usize],
        exec: &Exec,
    ) -> Result<()> {
        self.chunks[position / CHUNK_ROWS].errors[position % CHUNK_ROWS] = 0.0;
        // Orthogonalize each competitor's column against the new one, and rescale by its new error.
        let combination = |&competitor: &usize| {
            let overlap = flat(self.chunks[competitor / CHUNK_ROWS].trials.row(trial))
                [competitor % CHUNK_ROWS];
            let residual = self.error(competitor) - overlap * overlap;
            (residual > self.tolerance)
                .then(|| [(self.error(competitor) / residual).sqrt(), -overlap / residual.sqrt()])
        };
        let combinations: Vec<_> = competitors.iter().map(combination).collect();
        self.reserve_column()?;
        self.rank += 1;
        let tolerance = self.tolerance;
        self.for_each(ACCEPT_COST + 2 * competitors.len(), exec, |chunk| {
            let column = chunk.trials.row(trial);
            chunk
                .coordinates
                .iter_mut()
                .zip(column)
                .for_each(|(panel, &entries)| panel.push(entries));
            chunk.errors.iter_mut().zip(flat(column)).for_each(|(error, z)| *error -= z * z);
            chunk.update_summaries(tolerance);
            if !combinations.is_empty() {
                chunk.update_trials(trial, &combinations);
            }
            Ok(())
        })
    }

    /// Deactivates each row for which `passes`, given its index in the batch, returns false.
    pub fn retain(&mut self, mut passes: impl FnMut(usize) -> Result<bool>) -> Result<()> {
        for chunk in &mut self.chunks {
            for (&row, error) in chunk.rows.iter().zip(&mut chunk.errors) {
                if *error > 0.0 && !passes(row)? {
                    *error = 0.0;
                }
            }
            chunk.update_summaries(self.tolerance);
        }
        Ok(())
    }

    /// Reserves one more factor column. Growth is by 25%, since doubling could waste half of a
    /// large allocation.
    fn reserve_column(&mut self) -> Result<()> {
        if self.rank < self.capacity {
            return Ok(());
        }
        let capacity = self.max_size.min(self.rank + MIN_CAPACITY_GROWTH.max(self.rank / 4));
        let bytes = 8.0 * self.row_count as f64 * (capacity - self.capacity) as f64;
        let what = || format!("selecting {capacity} members from {} rows", self.row_count);
        memory::check_memory(
            bytes,
            what,
            "use fewer rows, a lower max_size or the random strategy",
        )?;
        for panel in self.chunks.iter_mut().flat_map(|chunk| &mut chunk.coordinates) {
            panel.reserve_exact(capacity - panel.len());
        }
        self.capacity = capacity;
        Ok(())
    }

    /// Runs `work` on each chunk. `cost` is the approximate number of multiply-adds per row.
    fn for_each(
        &mut self,
        cost: usize,
        exec: &Exec,
        work: impl Fn(&mut Chunk<'a, K>) -> Result<()> + Sync,
    ) -> Result<()> {
        let tasks = self.chunks.chunks_mut(self.plan.per_task(cost * CHUNK_ROWS));
        exec.for_each(tasks, || (), |(), chunks| chunks.iter_mut().try_for_each(&work))
    }
}

/// The first index at which the cumulative sum of `weights * scale` exceeds `target`. It never has
/// a weight of 0.
fn sample_index(weights: &[f64], scale: f64, mut target: f64) -> Option<usize> {
    let passed = weights.iter().position(|weight| {
        target -= weight * scale;
        target < 0.0
    });
    passed.or_else(|| weights.iter().rposition(|&weight| weight > 0.0))
}

/// Converts kernel values to trial columns, in place.
struct TrialColumns<'a> {
    coordinates: &'a [Panel],
    negated: &'a [Vec<f64>],
    scales: &'a [f64],
    trials: &'a mut Block,
}

impl Tiled for TrialColumns<'_> {
    #[inline(always)]
    fn tile<S: Simd, const R: usize, const P: usize>(&mut self, simd: S, row: usize, panel: usize) {
        let mut tile = Tile::<S, R, P>::load(simd, self.trials, row, panel);
        let panels = &self.coordinates[panel..];
        let rank = self.negated[row].len();
        tile.accumulate::<Product>(simd, panels, |r| &self.negated[row + r], 0..rank);
        for (sums, &scale) in tile.0.iter_mut().zip(&self.scales[row..row + R]) {
            for sum in sums {
                *sum *= scale;
            }
        }
        tile.store(self.trials, row, panel);
    }
}
