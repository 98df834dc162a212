//! An inverted file (IVF) index, as in faiss, for high-dimensional rows, with exact and approximate
//! search.
//!
//! A pair goes through up to four stages, each more expensive and more accurate than the last. The
//! first three compute lower bounds on the Euclidean distance, so they never drop a neighbor.
//!
//! 1. [`kmeans`] partitions the rows' [`pca_codes`] into inverted lists. A query skips every list
//!    whose bounding ball or [`hyperplane_bounds`] exceed its threshold, so there is no `nprobe`.
//! 2. It scans the codes of the remaining lists, as 8-bit [`residual_codes`] where those suffice.
//! 3. It refines the survivors with a 16-bit [`scalar_quantizer`], and retains [`candidates`].
//! 4. It reranks the candidates by their exact distances.
//!
//! [`approximate`] search makes stages 1 and 2 prune more aggressively. [`autotune`] selects the
//! code length, or decides that brute force is faster.

mod approximate;
mod autotune;
mod candidates;
mod cost_model;
mod dot_i16;
mod hyperplane_bounds;
mod kmeans;
mod pca_codes;
mod probe_list;
mod query;
mod residual_codes;
mod scalar_quantizer;
mod scan;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

pub(super) use approximate::{approximate_without_pruning, can_approximate_without_pruning};
pub(super) use autotune::Plan;

use self::dot_i16::{Line, PANEL, Panels, Vectors, compute_squared_distance};
use self::hyperplane_bounds::HyperplaneBounds;
use self::kmeans::{Clustering, group_by_label};
use self::pca_codes::PcaEncoder;
use self::probe_list::{ProbeList, PruningRule};
use self::query::{AssignedQuery, ComponentFilter, SearchContext};
use self::residual_codes::{MAX_RESIDUAL_COLUMNS, ResidualCodes};
use self::scalar_quantizer::{QuantizedRows, ScalarQuantizer};
use self::scan::{ScanStats, Scanner};
use super::far_components::search_far_components;
use super::query_order::QueryOrder;
use super::{Approximate, Index, Search, with_dense_queries};
use crate::adjacency::{Adjacency, NONE, inverse_permutation};
use crate::error::Result;
use crate::metric::Norm;
use crate::pairwise::RowMetric;
use crate::parallel::{Exec, cached, lock};
use crate::rows::Rows;

/// A block of queries is scanned together, so that each list is loaded once. It has about
/// `BLOCK_VALUES` values, to fit the L2 cache, and a query count in `BLOCK_SIZE_RANGE`.
const BLOCK_VALUES: usize = 1 << 17;
const BLOCK_SIZE_RANGE: std::ops::RangeInclusive<usize> = 256..=1024;
/// Code-centroid comparisons per task when codes are assigned to lists.
const PAIRS_PER_TASK: usize = 1 << 20;
/// The minimum queries per block, and the minimum block count, for load balancing.
const MIN_BLOCK_SIZE: usize = 16;
const MIN_BLOCK_COUNT: usize = 8;
/// A single query is memory-bound, and costs as much as `SINGLE_QUERY_COST` queries in a block.
const SINGLE_QUERY_COST: usize = 8;
/// If at least `1 / LOOKUP_RATIO` of the rows are queries, their stored codes are reused.
const LOOKUP_RATIO: usize = 32;
/// The growth factor beyond which the index is retrained, since centroids and PCA axes drift.
const MAX_GROWTH: f64 = 1.25;

pub(super) struct IvfIndex {
    norm: Norm,
    /// The largest ratio of a vector's Euclidean norm to its `norm`.
    l2_factor: f64,
    encoder: PcaEncoder,
    code_error_bound: f64,
    quantizer: ScalarQuantizer,
    centroids: Vectors,
    centroid_panels: Panels,
    lists: Vec<InvertedList>,
    /// The radius of each list's bounding ball around its centroid.
    radii: Vec<[f32; PANEL]>,
    /// Computed once `served_query_count` is large enough to amortize them.
    hyperplanes: OnceLock<HyperplaneBounds>,
    served_query_count: AtomicUsize,
    /// All-zero hyperplane offsets: the bisectors between centroids.
    bisectors: Vec<Line>,
    vertex_count: usize,
    /// The vertex count when the index was trained.
    trained_count: usize,
}

#[derive(Clone)]
struct InvertedList {
    vertices: Vec<u32>,
    codes: Panels,
    /// `None` if the rows have more than [`MAX_RESIDUAL_COLUMNS`].
    residuals: Option<ResidualCodes>,
    quantized: QuantizedRows,
    radius: f32,
}

impl InvertedList {
    fn empty(word_count: usize) -> Self {
        let codes = Panels::new(&Vectors::zeros(0, word_count));
        Self {
            vertices: Vec::new(),
            codes,
            residuals: None,
            quantized: QuantizedRows::default(),
            radius: 0.0,
        }
    }

    fn extend(
        &mut self,
        centroid: &[i32],
        vertices: &[u32],
        codes: &Vectors,
        quantizer: &ScalarQuantizer,
        rows: &Rows<'_>,
    ) {
        let square = |code| compute_squared_distance(centroid, code);
        let max_square = codes.iter().map(square).max().unwrap_or(0);
        self.radius = self.radius.max((max_square as f32).sqrt());
        self.vertices.extend_from_slice(vertices);
        self.codes.extend(codes);
        if !vertices.is_empty() && rows.width() <= MAX_RESIDUAL_COLUMNS {
            self.residuals = Some(ResidualCodes::new(centroid, &self.codes));
        }
        quantizer.append_quantized(&mut self.quantized, rows, vertices);
    }
}

impl IvfIndex {
    /// Requires dense rows and at least one vertex.
    pub fn new(plan: Plan, rows: &Rows<'_>, vertices: &[u32], exec: &Exec) -> Result<Self> {
        let Plan { norm, encoder, quantizer, list_size } = plan;
        super::check_search_memory(
            bytes_per_vertex(&encoder, &quantizer) * vertices.len() as f64,
            vertices.len(),
        )?;
        let codes = encoder.encode(rows, vertices, exec)?;
        let Clustering { centroids, members } = Clustering::new(&codes, list_size, exec)?;
        let lists = exec.map(
            members.iter().enumerate(),
            || (),
            |_, (list_index, members)| {
                let list_vertices: Vec<_> =
                    members.iter().map(|&member| vertices[member as usize]).collect();
                let mut list = InvertedList::empty(codes.word_count);
                list.extend(
                    centroids.get(list_index),
                    &list_vertices,
                    &codes.select(members),
                    &quantizer,
                    rows,
                );
                Ok(list)
            },
        )?;
        Ok(Self::from_lists(norm, encoder, quantizer, centroids, lists, vertices.len()))
    }

    fn from_lists(
        norm: Norm,
        encoder: PcaEncoder,
        quantizer: ScalarQuantizer,
        centroids: Vectors,
        lists: Vec<InvertedList>,
        trained_count: usize,
    ) -> Self {
        let radii = |lists: &[InvertedList]| {
            std::array::from_fn(|lane| lists.get(lane).map_or(0.0, |list| list.radius))
        };
        Self {
            norm,
            l2_factor: cost_model::l2_factor(norm, encoder.ball.center.len()),
            code_error_bound: encoder.error_bound(),
            encoder,
            quantizer,
            centroid_panels: Panels::new(&centroids),
            centroids,
            radii: lists.chunks(PANEL).map(radii).collect(),
            hyperplanes: OnceLock::new(),
            served_query_count: AtomicUsize::new(0),
            bisectors: vec![Line([0; PANEL]); lists.len().div_ceil(PANEL)],
            vertex_count: lists.iter().map(|list| list.vertices.len()).sum(),
            lists,
            trained_count,
        }
    }

    /// The exact pruning rule for a search of `query_count` queries.
    fn select_exact_pruning(&self, query_count: usize, exec: &Exec) -> Result<PruningRule<'_>> {
        // Computing the hyperplane bounds costs as much as one unpruned query per list.
        let cost = query_count.max(SINGLE_QUERY_COST);
        if self.hyperplanes.get().is_none()
            && self.served_query_count.fetch_add(cost, Relaxed) + cost < self.lists.len()
        {
            return Ok(PruningRule::Ball);
        }
        let hyperplanes = cached(&self.hyperplanes, || {
            let mut hyperplanes = HyperplaneBounds::empty(self.lists.len())?;
            let members: Vec<_> = self.lists.iter().map(|list| &list.codes).collect();
            hyperplanes.update(&self.centroids, &members, exec)?;
            Ok(hyperplanes)
        })?;
        Ok(PruningRule::Hyperplane(hyperplanes))
    }

    /// The coarse quantizer: returns the list with the nearest centroid for each code.
    fn assign(&self, codes: &Vectors, exec: &Exec) -> Result<Vec<u32>> {
        let word_count = codes.word_count;
        let batch = PAIRS_PER_TASK.div_ceil(self.lists.len()).max(MIN_BLOCK_SIZE);
        let nearest = |_: &mut (), words: &[i32]| {
            Ok(self.centroid_panels.find_nearest(&Vectors { word_count, words: words.to_vec() }))
        };
        Ok(exec.map(codes.words.chunks(batch * word_count), || (), nearest)?.concat())
    }

    /// Returns the queries sorted by assigned list, and their codes unless the index stores them.
    fn assign_queries(
        &self,
        context: &SearchContext<'_>,
        exec: &Exec,
    ) -> Result<(Vec<AssignedQuery>, Option<Vectors>)> {
        let queries = context.search.queries;
        super::check_search_memory(32.0 * queries.len() as f64, queries.len())?;
        let mut assigned = Vec::with_capacity(queries.len());
        let may_be_vertices =
            std::ptr::eq(context.rows, context.queries) && queries.len() <= self.vertex_count;
        if may_be_vertices && queries.len() * LOOKUP_RATIO >= context.rows.len() {
            let positions = inverse_permutation(queries, context.rows.len());
            for (list, assigned_list) in self.lists.iter().zip(0..) {
                let members = list.vertices.iter().zip(0..);
                let all = members.map(|(&vertex, slot)| AssignedQuery {
                    position: positions[vertex as usize],
                    assigned_list,
                    slot,
                });
                assigned.extend(all.filter(|query| query.position != NONE));
            }
            if assigned.len() == queries.len() {
                return Ok((assigned, None));
            }
            assigned.clear();
        }
        let codes = self.encoder.encode(context.queries, queries, exec)?;
        let assignments = self.assign(&codes, exec)?;
        assigned.extend(assignments.into_iter().zip(0..).map(|(assigned_list, position)| {
            AssignedQuery { position, assigned_list, slot: NONE }
        }));
        assigned.sort_by_key(|query| query.assigned_list);
        Ok((assigned, Some(codes)))
    }

    /// Requires dense queries. Blocks do not depend on the thread count, so neither do approximate
    /// results.
    fn search_dense(
        &self,
        rows: &Rows<'_>,
        queries: &Rows<'_>,
        search: Search<'_>,
        pruning: PruningRule<'_>,
        exec: &Exec,
    ) -> Result<(Adjacency, ScanStats)> {
        let context = SearchContext {
            index: self,
            rows,
            queries,
            search,
            pruning,
            components: ComponentFilter::new(self, search.filter),
        };
        let (assigned, codes) = self.assign_queries(&context, exec)?;
        let max_block_size =
            (BLOCK_VALUES / rows.width()).clamp(*BLOCK_SIZE_RANGE.start(), *BLOCK_SIZE_RANGE.end());
        let block = (assigned.len() / MIN_BLOCK_COUNT).clamp(MIN_BLOCK_SIZE, max_block_size);
        let scratch = || (Scanner::new(&context), ProbeList::default());
        let positions: Vec<_> = assigned.iter().map(|query| query.position).collect();
        let order = QueryOrder {
            positions: &positions,
            batch_size: block,
            search,
            vertex_count: self.vertex_count,
        };
        let stats = Mutex::new(ScanStats::default());
        let results = order.collect(exec, scratch, |(scanner, probe_list), block| {
            let results = scanner.run(&assigned[block], codes.as_ref(), probe_list, exec)?;
            lock(&stats).add(std::mem::take(&mut scanner.stats));
            exec.advance(results.len())?;
            Ok(results)
        })?;
        let stats = *lock(&stats);
        Ok((results, stats))
    }
}

/// Peak bytes per vertex while the index is built.
fn bytes_per_vertex(encoder: &PcaEncoder, quantizer: &ScalarQuantizer) -> f64 {
    (quantizer.stride() * size_of::<Line>() + 11 * encoder.word_count() + 32) as f64
}

impl Index for IvfIndex {
    fn search(
        &self,
        rows: &Rows<'_>,
        queries: &Rows<'_>,
        search: Search<'_>,
        exec: &Exec,
    ) -> Result<Adjacency> {
        if let Some(edges) =
            search_far_components(&RowMetric::Norm(self.norm), rows, queries, search, exec)?
        {
            return Ok(edges);
        }
        let pruning = self.select_exact_pruning(search.queries.len(), exec)?;
        with_dense_queries(queries, search, |queries, search| {
            Ok(self.search_dense(rows, queries, search, pruning, exec)?.0)
        })
    }

    fn supports_approximate(&self, rows: &Rows<'_>) -> bool {
        rows.len() >= approximate::MIN_VERTICES
    }

    fn approximate(
        &self,
        rows: &Rows<'_>,
        count: usize,
        exec: &Exec,
    ) -> Result<Option<Approximate>> {
        approximate::search(self, rows, count, f64::INFINITY, exec)
    }

    fn with_added_rows(
        &self,
        rows: &Rows<'_>,
        renumbered: &[u32],
        added: &[u32],
        exec: &Exec,
    ) -> Result<Option<Box<dyn Index>>> {
        let vertex_count = self.vertex_count + added.len();
        if rows.is_sparse() || vertex_count as f64 > MAX_GROWTH * self.trained_count as f64 {
            return Ok(None);
        }
        super::check_search_memory(
            bytes_per_vertex(&self.encoder, &self.quantizer) * vertex_count as f64,
            vertex_count,
        )?;
        let codes = self.encoder.encode(rows, added, exec)?;
        let members =
            group_by_label(0..added.len() as u32, &self.assign(&codes, exec)?, self.lists.len());
        let updated = exec.map(
            self.lists.iter().zip(&members).enumerate(),
            || (),
            |_, (list_index, (old, members))| {
                let mut list = old.clone();
                list.vertices.iter_mut().for_each(|vertex| *vertex = renumbered[*vertex as usize]);
                let list_vertices: Vec<_> =
                    members.iter().map(|&member| added[member as usize]).collect();
                let codes = codes.select(members);
                list.extend(
                    self.centroids.get(list_index),
                    &list_vertices,
                    &codes,
                    &self.quantizer,
                    rows,
                );
                Ok((list, Panels::new(&codes)))
            },
        )?;
        let (lists, added_codes): (Vec<_>, Vec<_>) = updated.into_iter().unzip();
        let (encoder, quantizer) = (self.encoder.clone(), self.quantizer.clone());
        let mut index = Self::from_lists(
            self.norm,
            encoder,
            quantizer,
            self.centroids.clone(),
            lists,
            self.trained_count,
        );
        if let Some(old) = self.hyperplanes.get() {
            let mut hyperplanes = HyperplaneBounds::empty(self.lists.len())?;
            hyperplanes.clone_from(old);
            hyperplanes.update(&self.centroids, &added_codes.iter().collect::<Vec<_>>(), exec)?;
            index.hyperplanes = hyperplanes.into();
        }
        Ok(Some(Box::new(index)))
    }
}
