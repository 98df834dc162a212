//! Scans the inverted lists for a block of nearby queries, on one thread.

use super::InvertedList;
use super::dot_i16::{Line, PANEL, TILE, Vectors, bound_kth_score, dot, score_panel};
use super::probe_list::{ProbeList, PruningRule};
use super::query::{AssignedQuery, Query, SearchContext};
use super::residual_codes::{
    BYTE_PANEL, ResidualCodes, ResidualQuery, filter_byte_panel, pad_to_lines,
};
use super::scalar_quantizer::{QuantizedRows, squared_distance};
use crate::adjacency::{Adjacency, NONE};
use crate::error::Result;
use crate::metric::Norm;
use crate::neighbors::find_shared_label;
use crate::parallel::Exec;
use crate::simd::*;

/// A first pass probes the lists whose lower bound is within `FIRST_PASS_FRACTION` of a query's
/// threshold. That tightens the threshold, which then prunes many of the other lists.
const FIRST_PASS_FRACTION: f32 = 0.25;
/// Pairs are refined in batches of `MAX_PENDING_PAIRS`, and at the end of each list.
const MAX_PENDING_PAIRS: usize = 256;
/// The bits of the first of two queries, in a mask of [`filter_byte_panel`].
const EVEN_BITS: u64 = u64::MAX / 3;
/// Lists scanned between cancellation checks.
const LISTS_PER_CANCELLATION_CHECK: usize = 64;

/// The number of code comparisons and of quantized-row comparisons.
#[derive(Clone, Copy, Default)]
pub(super) struct ScanStats {
    pub codes: usize,
    pub quantized: usize,
}

impl ScanStats {
    pub fn add(&mut self, other: Self) {
        self.codes += other.codes;
        self.quantized += other.quantized;
    }
}

pub(super) struct Scanner<'a> {
    context: &'a SearchContext<'a>,
    queries: Vec<Query>,
    codes: Vectors,
    /// The codes for scoring. In approximate search, their residual norms are scaled down.
    scoring_codes: Vectors,
    /// One query's scores in its assigned list, and a buffer for [`bound_kth_score`].
    scores: Vec<Line>,
    maxima: Vec<i32>,
    /// `scoring_codes`, each padded to whole lines.
    padded_codes: Vec<Line>,
    /// `(query, threshold)` of the queries that scan the current list's 8-bit codes.
    byte_queries: Vec<(u32, u16)>,
    byte_tile: [ResidualQuery; TILE],
    quantized: QuantizedRows,
    /// `(panel, mask)` for the panels in which a pair passed, with one bit per query and vector.
    hits: Vec<(usize, u64)>,
    /// `(query, slot, squared distance)` of the pairs that passed the code scan.
    pending: Vec<(u32, u32, f32)>,
    /// Buffers for a query and a vertex, converted to f64.
    buffers: [Vec<f64>; 2],
    pub stats: ScanStats,
}

impl<'a> Scanner<'a> {
    pub fn new(context: &'a SearchContext<'a>) -> Self {
        Self {
            context,
            queries: Vec::new(),
            codes: Vectors::zeros(0, context.index.encoder.word_count()),
            scoring_codes: Vectors::zeros(0, context.index.encoder.word_count()),
            scores: Vec::new(),
            maxima: Vec::new(),
            padded_codes: Vec::new(),
            byte_queries: Vec::new(),
            byte_tile: bytemuck::Zeroable::zeroed(),
            quantized: QuantizedRows::default(),
            hits: Vec::new(),
            pending: Vec::new(),
            buffers: Default::default(),
            stats: ScanStats::default(),
        }
    }

    /// Returns the neighbors of `block`, which is sorted by assigned list. `codes` holds the codes
    /// of all queries of the search, unless they are stored in the index.
    pub fn run(
        &mut self,
        block: &[AssignedQuery],
        codes: Option<&Vectors>,
        probe_list: &mut ProbeList,
        exec: &Exec,
    ) -> Result<Adjacency> {
        self.load(block, codes);
        let mut list_queries = Vec::with_capacity(block.len());
        let mut first = 0;
        probe_list.clear();
        for group in block.chunk_by(|a, b| a.assigned_list == b.assigned_list) {
            let assigned_list = group[0].assigned_list as usize;
            let range = first..first + group.len();
            first = range.end;
            list_queries.clear();
            list_queries.extend(range.clone().map(|query| query as u32));
            self.scan_list(assigned_list, &mut list_queries, true);
            let (queries, context) = (&self.queries, self.context);
            let radius = |query: usize| queries[query].radius;
            let excluded = context.components.as_ref().and_then(|components| {
                let label = find_shared_label(
                    components.labels,
                    queries[range.clone()].iter().map(|query| query.row),
                );
                (label != NONE).then_some((label, &components.list_labels))
            });
            let is_excluded = |list: usize| {
                excluded.is_some_and(|(label, list_labels)| list_labels[list] == label)
            };
            probe_list.add(
                context.index,
                context.pruning,
                assigned_list,
                &self.codes,
                range,
                radius,
                is_excluded,
            );
        }

        probe_list.sort();
        for fraction in [FIRST_PASS_FRACTION, 1.0] {
            for (count, probe) in probe_list.probes().iter_mut().enumerate() {
                probe.take_within(&mut list_queries, |query| fraction * self.queries[query].radius);
                self.scan_list(probe.list, &mut list_queries, false);
                if count % LISTS_PER_CANCELLATION_CHECK == 0 {
                    exec.check_cancelled()?;
                }
            }
        }
        self.finish()
    }

    fn load(&mut self, block: &[AssignedQuery], codes: Option<&Vectors>) {
        let SearchContext { index, search, .. } = *self.context;
        self.codes.words.clear();
        for query in block {
            match codes {
                Some(all) => self.codes.words.extend_from_slice(all.get(query.position as usize)),
                None => {
                    let list = &index.lists[query.assigned_list as usize];
                    self.codes.words.extend(list.codes.vector(query.slot as usize));
                }
            }
        }
        self.scoring_codes.words.clone_from(&self.codes.words);
        if let PruningRule::Approximate(params) = self.context.pruning {
            index.encoder.scale_residuals(&mut self.scoring_codes, params.residual_cosine);
        }
        self.padded_codes.clear();
        self.padded_codes.extend(self.scoring_codes.iter().flat_map(pad_to_lines));
        let rows: Vec<_> =
            block.iter().map(|query| search.queries[query.position as usize]).collect();
        self.quantized.clear();
        index.quantizer.append_quantized(&mut self.quantized, self.context.queries, &rows);

        let error_bound = if index.norm == Norm::L2 {
            index.quantizer.error_bound * index.quantizer.step
        } else {
            0.0
        };
        self.queries.resize_with(block.len(), Query::default);
        for (offset, query) in self.queries.iter_mut().enumerate() {
            query.row = rows[offset];
            query.square = dot(self.codes.get(offset), self.codes.get(offset));
            let scoring_code = self.scoring_codes.get(offset);
            query.scoring_square = dot(scoring_code, scoring_code);
            query.candidates.reset(
                search.kind,
                search.max_distance(block[offset].position as usize),
                error_bound,
            );
            query.convert_threshold(index);
        }
    }

    /// Scans `list` for `list_queries`. `is_first` is true for their assigned list.
    fn scan_list(&mut self, list: usize, list_queries: &mut Vec<u32>, is_first: bool) {
        if let Some(components) = &self.context.components {
            list_queries.retain(|&query| {
                let query = &mut self.queries[query as usize];
                let label = components.labels[query.row as usize];
                query.sync_threshold(&components.thresholds[label as usize], self.context.index);
                components.list_labels[list] != label
            });
        }
        if list_queries.is_empty() {
            return;
        }
        let list = &self.context.index.lists[list];
        self.hits.resize(self.hits.len().max(list.vertices.len() / PANEL + 2), (0, 0));
        self.stats.codes += list_queries.len() * list.vertices.len();
        vectorized!(simd => {
            if is_first {
                for query in list_queries.drain(..) {
                    self.scan_nearest_first(simd, query, list);
                }
            } else if let Some(residuals) = &list.residuals {
                self.scan_residuals(simd, list, residuals, list_queries);
            }
            for tile in list_queries.chunks(TILE) {
                match *tile {
                    [a] => self.scan_tile(simd, [a], 1, list),
                    [a, b] => self.scan_tile(simd, [a, b], 2, list),
                    _ => {
                        let padded = [tile[0], tile[1], tile[2], tile[tile.len() - 1]];
                        self.scan_tile(simd, padded, tile.len(), list)
                    }
                }
            }
            self.refine(simd, list);
        });
    }

    /// Scans a query's assigned list. The highest scores are refined first, which sets a tight
    /// threshold with far fewer candidates than the list's own order would.
    #[inline(always)]
    fn scan_nearest_first<S: Simd>(&mut self, simd: S, query: u32, list: &InvertedList) {
        list.codes.compute_scores(simd, self.scoring_codes.get(query as usize), &mut self.scores);
        // The query itself may be in the list.
        let seed_count = self.context.search.kind.count().saturating_add(1);
        let seed_score = bound_kth_score(simd, &self.scores, seed_count, &mut self.maxima);
        for (lowest, highest) in [(seed_score, i32::MAX), (i32::MIN, seed_score)] {
            let lowest = lowest.max(self.queries[query as usize].min_score);
            for (panel, scores) in self.scores.iter().enumerate() {
                let scores = i32x16::load_array_ref(simd, &scores.0);
                let mask = (scores.simd_ge(lowest) & scores.simd_lt(highest)).to_bitmask();
                for slot in bits(mask).map(|lane| panel * PANEL + lane) {
                    if slot < list.vertices.len() {
                        self.pending.push((query, slot as u32, 0.0));
                    }
                }
            }
            self.refine(simd, list);
        }
    }

    /// Scans the 8-bit codes for the queries whose radius suits them, and removes those queries
    /// from `list_queries`.
    #[inline(always)]
    fn scan_residuals<S: Simd>(
        &mut self,
        simd: S,
        list: &InvertedList,
        residuals: &ResidualCodes,
        list_queries: &mut Vec<u32>,
    ) {
        self.byte_queries.clear();
        let mut retained = 0;
        for offset in 0..list_queries.len() {
            let index = list_queries[offset];
            match residuals.convert_radius(self.queries[index as usize].scoring_radius) {
                Some(threshold) => self.byte_queries.push((index, threshold)),
                None => {
                    list_queries[retained] = index;
                    retained += 1;
                }
            }
        }
        list_queries.truncate(retained);
        // A tile that is at most half full is scanned as quickly with 16 bits.
        let remainder = self.byte_queries.len() % TILE;
        if remainder <= TILE / 2 {
            let last = self.byte_queries.drain(self.byte_queries.len() - remainder..);
            list_queries.extend(last.map(|(index, _)| index));
        }
        let stride = self.codes.word_count.div_ceil(PANEL);
        for first in (0..self.byte_queries.len()).step_by(TILE) {
            let mut tile = [0; TILE];
            let count = TILE.min(self.byte_queries.len() - first);
            for row in 0..TILE {
                let (index, threshold) = self.byte_queries[first + row.min(count - 1)];
                let code = &self.padded_codes[index as usize * stride..][..stride];
                residuals.encode_query(simd, code, threshold, &mut self.byte_tile[row]);
                tile[row] = index;
            }
            let valid_mask = if count == TILE { u64::MAX } else { EVEN_BITS };
            let mut hit_count = 0;
            for (index, panel) in residuals.panels().enumerate() {
                let masks = filter_byte_panel(simd, &self.byte_tile, panel);
                for (half, mask) in [masks[0], masks[1] & valid_mask].into_iter().enumerate() {
                    self.hits[hit_count] = (2 * index + half, mask);
                    hit_count += usize::from(mask != 0);
                }
            }
            for &(position, mask) in &self.hits[..hit_count] {
                for pair in bits(mask) {
                    let slot = position / 2 * BYTE_PANEL + pair / 2;
                    if slot < list.vertices.len() {
                        let row = position % 2 * 2 + pair % 2;
                        self.pending.push((tile[row], slot as u32, 0.0));
                    }
                }
            }
            if self.pending.len() >= MAX_PENDING_PAIRS {
                self.refine(simd, list);
            }
        }
    }

    /// Scans the codes of `list` for the first `count` queries of `tile`.
    #[inline(always)]
    fn scan_tile<S: Simd, const ROWS: usize>(
        &mut self,
        simd: S,
        tile: [u32; ROWS],
        count: usize,
        list: &InvertedList,
    ) {
        let valid_mask = u64::MAX >> (64 - count * PANEL);
        let mut codes = [&[][..]; ROWS];
        let mut min_scores = [0; ROWS];
        for row in 0..ROWS {
            codes[row] = self.scoring_codes.get(tile[row] as usize);
            min_scores[row] = self.queries[tile[row] as usize].min_score;
        }
        let mut hit_count = 0;
        for (index, panel) in list.codes.iter().enumerate() {
            let mask = filter_panel(simd, codes, min_scores, panel) & valid_mask;
            self.hits[hit_count] = (index, mask);
            hit_count += usize::from(mask != 0);
        }
        for &(panel, mask) in &self.hits[..hit_count] {
            for pair in bits(mask) {
                let slot = panel * PANEL + pair % PANEL;
                if slot < list.vertices.len() {
                    self.pending.push((tile[pair / PANEL % ROWS], slot as u32, 0.0));
                }
            }
        }
        if self.pending.len() >= MAX_PENDING_PAIRS {
            self.refine(simd, list);
        }
    }

    /// Refines the pending pairs with their scalar-quantized distances.
    #[inline(always)]
    fn refine<S: Simd>(&mut self, simd: S, list: &InvertedList) {
        self.stats.quantized += self.pending.len();
        // Branchless, so that the CPU can overlap consecutive distances.
        let mut retained = 0;
        for offset in 0..self.pending.len() {
            let (query, slot, _) = self.pending[offset];
            let square = squared_distance(
                simd,
                self.quantized.get(query as usize),
                list.quantized.get(slot as usize),
            );
            self.pending[retained] = (query, slot, square);
            retained += usize::from(square <= self.queries[query as usize].max_square);
        }
        for offset in 0..retained {
            let (query, slot, square) = self.pending[offset];
            // Earlier pairs may have lowered the threshold.
            if square <= self.queries[query as usize].max_square {
                self.add_candidate(query as usize, list, slot as usize, square);
            }
        }
        self.pending.clear();
    }

    #[inline(never)]
    fn add_candidate(&mut self, offset: usize, list: &InvertedList, slot: usize, square: f32) {
        let (context, index) = (self.context, self.context.index);
        let query = &mut self.queries[offset];
        let vertex = list.vertices[slot];
        if context.search.filter.excludes(query.row, vertex) {
            return;
        }
        let is_clamped = self.quantized.is_clamped(offset) || list.quantized.is_clamped(slot);
        let estimate = match index.norm {
            Norm::L2 if !is_clamped => f64::from(square).sqrt() * index.quantizer.step,
            _ => context.exact_distances_from(query.row, &mut self.buffers)(vertex),
        };
        if query.candidates.push(vertex, estimate) {
            query.convert_threshold(index);
        }
        if query.candidates.needs_rerank() {
            query.candidates.rerank(context.exact_distances_from(query.row, &mut self.buffers));
        }
    }

    fn finish(&mut self) -> Result<Adjacency> {
        let mut results = Adjacency::default();
        for query in &mut self.queries {
            if let Some(components) = &self.context.components {
                let label = components.labels[query.row as usize];
                query.sync_threshold(&components.thresholds[label as usize], self.context.index);
            }
            let neighbors = query
                .candidates
                .rerank(self.context.exact_distances_from(query.row, &mut self.buffers));
            results.push(neighbors.iter().copied());
        }
        Ok(results)
    }
}

/// Returns a mask with one bit per query and vector of `panel`, set if `score >=
/// min_scores[query]`.
#[inline(always)]
fn filter_panel<S: Simd, const ROWS: usize>(
    simd: S,
    queries: [&[i32]; ROWS],
    min_scores: [i32; ROWS],
    panel: &[Line],
) -> u64 {
    let scores = score_panel(simd, queries, panel);
    let mut below = 0;
    for row in 0..ROWS {
        below |= scores[row].simd_lt(min_scores[row]).to_bitmask() << (row * PANEL);
    }
    !below
}
