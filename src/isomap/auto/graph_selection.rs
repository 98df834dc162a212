//! Selection of the neighbor count, and of a plain or mutual graph.
//!
//! A candidate's *score* is its residual variance times its mean stretch factor against the densest
//! candidate. Removing any edge lowers the residual variance, so the stretch factor penalizes
//! removals. The sparsest candidate whose score ties with the lowest is selected.

use std::collections::BTreeMap;

use super::candidate::{Candidate, Verdict};
use super::connectivity::BASE_COUNT;
use super::elbow::{NEGLIGIBLE_RESIDUAL, find_elbow};
use super::landmark_distances::LandmarkDistances;
use super::neighbor_range::NeighborRange;
use super::stretch::Cuts;
use crate::error::Result;
use crate::isomap::graph::{GraphProblem, Neighborhood};
use crate::isomap::settings::{Disconnected, Isomap, Refine};
use crate::neighbors::QueryKind;
use crate::pairwise::sample::stratified_sample;
use crate::parallel::Exec;

/// The graph of `FIRST_COUNT` neighbors is evaluated first, and ends the search if its score is
/// below `ACCEPTED_SCORE`. A Swiss roll scores about 0.001 or less without shortcut edges, and 0.1
/// with one.
const FIRST_COUNT: usize = 10;
const ACCEPTED_SCORE: f64 = 2e-3;

/// The number of vertices that are embedded, and whose edges give the mean stretch factor.
const SAMPLE_SIZE: usize = 512;

/// The landmark count of a score, which gives a standard error of about 10%. Up to
/// `MAX_SMALL_VERTEX_COUNT`, all candidates are compared, with twice as many. Above it, candidates
/// that are unlikely to win are skipped.
const LANDMARKS: usize = 32;
const MAX_SMALL_VERTEX_COUNT: usize = 4096;

/// The sparsest graph's own irregularity causes a residual variance of up to this value, so it
/// cannot rule out a shortcut edge that causes less.
const MIN_SKIPPING_RESIDUAL: f64 = 0.03;

/// Scores within this ratio, or within [`NEGLIGIBLE_RESIDUAL`], count as a tie.
const TIE_RATIO: f64 = 1.03;

/// [`Refine::Local`] needs a rigid graph, and with 10 neighbors two regions can still rotate
/// against each other. So it starts from `RIGID_FIRST_COUNT`, and takes a sparser graph only if
/// that multiplies the score by at most `RIGID_RATIO`, as removing a shortcut edge does.
const RIGID_FIRST_COUNT: usize = 14;
const RIGID_RATIO: f64 = 0.4;

/// The columns in which candidates are compared: at most `MAX_COLUMNS`, and `ELBOW_COLUMNS` if the
/// component count is automatic too.
const MAX_COLUMNS: usize = 16;
const ELBOW_COLUMNS: usize = 8;

/// A candidate with a larger mean stretch factor against [`BASE_COUNT`] neighbors is path-like.
/// Removing the shortcut edges of a Swiss roll gives 1.1 at 1,000 points and up to 2.4 at 300. A
/// time series that circles a ring 16 times gives 7 to 30. Against more neighbors, the limit grows
/// as the cube root of their number. At 80 it is 4.1: an unrolled spiral gives 3.2, and a finely
/// sampled series that circles a ring 4 times gives 4.8 or more.
const MAX_STRETCH: f64 = 2.6;

/// Returns the selected graph, and every candidate from the densest to the sparsest.
pub(super) fn select_graph(
    problem: &GraphProblem<'_>,
    settings: &Isomap,
    exec: &Exec,
) -> Result<(Neighborhood, Vec<Candidate>)> {
    let range = NeighborRange::new(problem, settings, exec)?;
    let mut search = GraphSearch {
        sample: stratified_sample(&range.required.largest, SAMPLE_SIZE, 0),
        candidates: list_candidates(&range, settings),
        scores: BTreeMap::new(),
        range,
        problem,
        settings,
        exec,
    };
    let (selected, mut graph) = search.run()?;
    if graph.fitted_vertices.is_some() {
        graph = search.build_graph(selected, settings.disconnected)?;
    }
    Ok((graph, search.into_candidates(selected)))
}

fn list_candidates(range: &NeighborRange, settings: &Isomap) -> Vec<Candidate> {
    let kinds = [false, true].into_iter().filter(|&mutual| mutual || !settings.mutual);
    let with_count = |neighbors| {
        kinds.clone().map(move |mutual| Candidate {
            neighbors,
            mutual,
            residual_variance: f64::NAN,
            detour: f64::NAN,
            verdict: Verdict::NotTried,
        })
    };
    range.get_counts().flat_map(with_count).collect()
}

#[derive(Clone)]
struct Score {
    /// The residual variance for each number of columns.
    curve: Vec<f64>,
    /// The number of columns in which the graph would be embedded.
    column_count: usize,
    stretch: f64,
}

impl Score {
    fn get_value(&self, column_count: usize) -> f64 {
        self.curve[column_count - 1] * self.stretch
    }

    /// The values of `self` and `other`, both at the smaller of their column counts.
    fn compare(&self, other: &Self) -> [f64; 2] {
        [self, other].map(|score| score.get_value(self.column_count.min(other.column_count)))
    }

    fn is_accepted(&self) -> bool {
        self.get_value(self.column_count) < ACCEPTED_SCORE
    }
}

struct GraphSearch<'a> {
    problem: &'a GraphProblem<'a>,
    settings: &'a Isomap,
    range: NeighborRange,
    sample: Vec<u32>,
    candidates: Vec<Candidate>,
    /// The score of each evaluated candidate, by index.
    scores: BTreeMap<usize, Score>,
    exec: &'a Exec,
}

impl GraphSearch<'_> {
    /// Returns the index and the unbridged graph of the selected candidate.
    fn run(&mut self) -> Result<(usize, Neighborhood)> {
        let mut first = self.evaluate_first_candidate()?;
        if let Some((index, distances, score)) = first.take() {
            if self.can_end_search(&distances, &score)? {
                return Ok((index, distances.neighborhood));
            }
            // Its score is reused if it has as many landmarks as the others will.
            first = self.is_large().then_some((index, distances, score));
        }
        let landmark_count = if self.is_large() { LANDMARKS } else { 2 * LANDMARKS };
        let (distances, mut lowest) = self.evaluate(0, landmark_count)?;
        let (mut selected, mut graph) = (0, distances.neighborhood);
        let can_skip = self.is_large() && self.is_free_of_shortcuts(&lowest)?;
        for index in 1..self.candidates.len() {
            let count = self.candidates[index].neighbors;
            let is_new_count = count != self.candidates[index - 1].neighbors;
            let (distances, score) = match first.take_if(|first| first.0 == index) {
                Some((_, distances, score)) => (distances, score),
                None if can_skip => continue,
                // A fragmented graph has a misleadingly low score, and so has every sparser one.
                None if is_new_count && !self.range.is_connected(count, self.exec)? => {
                    let sparser = &mut self.candidates[index..];
                    sparser.iter_mut().for_each(|candidate| candidate.verdict = Verdict::InPieces);
                    break;
                }
                None => self.evaluate(index, landmark_count)?,
            };
            let [value, lowest_value] = score.compare(&lowest);
            if self.is_path_like(&score) {
                self.candidates[index].verdict = Verdict::Thread;
            } else if value > self.compute_max_value(lowest_value) {
                continue;
            } else if self.find_cuts(&distances, selected)? == Cuts::Loop {
                self.candidates[index].verdict = Verdict::TearsLoop;
            } else {
                (selected, graph) = (index, distances.neighborhood);
                if count <= FIRST_COUNT && score.is_accepted() {
                    break;
                }
                if value < lowest_value {
                    lowest = score;
                }
            }
        }
        Ok((selected, graph))
    }

    fn needs_rigidity(&self) -> bool {
        self.settings.refine == Some(Refine::Local)
    }

    /// The highest score at which a sparser candidate replaces a denser one of `lowest_value`.
    fn compute_max_value(&self, lowest_value: f64) -> f64 {
        match self.needs_rigidity() {
            true => RIGID_RATIO * lowest_value - NEGLIGIBLE_RESIDUAL,
            false => (TIE_RATIO * lowest_value).max(lowest_value + NEGLIGIBLE_RESIDUAL),
        }
    }

    /// Evaluates the candidate that may end the search early, if there is a connected one.
    fn evaluate_first_candidate(&mut self) -> Result<Option<(usize, LandmarkDistances, Score)>> {
        let count = if self.needs_rigidity() { RIGID_FIRST_COUNT } else { FIRST_COUNT };
        match self.candidates.iter().position(|candidate| candidate.neighbors == count) {
            Some(index) if self.range.is_connected(count, self.exec)? => {
                let (distances, score) = self.evaluate(index, LANDMARKS)?;
                Ok(Some((index, distances, score)))
            }
            _ => Ok(None),
        }
    }

    /// Whether the first candidate is so good that no other can be noticeably better.
    fn can_end_search(&self, distances: &LandmarkDistances, score: &Score) -> Result<bool> {
        if !score.is_accepted() || self.is_path_like(score) {
            return Ok(false);
        }
        Ok(match self.find_cuts(distances, 0)? {
            Cuts::None => true,
            Cuts::Loop => false,
            // On a curve, a cut shortcut can hide a cut loop.
            Cuts::Shortcut => !self.range.is_path_like,
        })
    }

    /// Whether the sparsest candidate has a higher residual variance than the `reference`. It lacks
    /// every shortcut edge that another candidate lacks, so then none can improve much.
    fn is_free_of_shortcuts(&mut self, reference: &Score) -> Result<bool> {
        if self.range.max_count > BASE_COUNT || self.candidates.len() == 1 {
            return Ok(false);
        }
        let (_, sparsest) = self.evaluate(self.candidates.len() - 1, LANDMARKS)?;
        let column = reference.column_count.min(sparsest.column_count) - 1;
        Ok((MIN_SKIPPING_RESIDUAL..sparsest.curve[column]).contains(&reference.curve[column]))
    }

    fn is_large(&self) -> bool {
        self.range.lists.len() > MAX_SMALL_VERTEX_COUNT
    }

    fn evaluate(
        &mut self,
        index: usize,
        landmark_count: usize,
    ) -> Result<(LandmarkDistances, Score)> {
        // Only one component is evaluated, which needs no search for bridges.
        let graph = self.build_graph(index, Disconnected::Largest)?;
        let fixed_columns = self.settings.components.map(|count| count.min(MAX_COLUMNS));
        let max_columns = fixed_columns.unwrap_or(ELBOW_COLUMNS);
        let distances =
            LandmarkDistances::new(graph, &self.sample, landmark_count, max_columns, self.exec)?;
        let curve = distances.compute_residual_variances(max_columns)?;
        let score = Score {
            column_count: fixed_columns.unwrap_or_else(|| find_elbow(&curve)),
            stretch: distances.compute_mean_stretch(&self.range.lists, self.range.max_count),
            curve,
        };
        self.candidates[index].verdict = Verdict::LessFlat;
        self.scores.insert(index, score.clone());
        Ok((distances, score))
    }

    fn build_graph(&self, index: usize, disconnected: Disconnected) -> Result<Neighborhood> {
        let Candidate { neighbors, mutual, .. } = self.candidates[index];
        let settings = Isomap { mutual, disconnected, ..self.settings.clone() };
        let rule = QueryKind::Nearest(neighbors);
        Neighborhood::new(self.problem, &self.range.lists, rule, &settings, self.exec)
    }

    fn is_path_like(&self, score: &Score) -> bool {
        let count_ratio = (self.range.max_count as f64 / BASE_COUNT as f64).max(1.0);
        score.stretch > MAX_STRETCH * count_ratio.cbrt()
    }

    /// Classifies the edges of the candidate at `denser_index` that the graph of `distances` has
    /// cut. Only [`BASE_COUNT`] neighbors are considered, because more would join the ends of an
    /// open curve into a loop.
    fn find_cuts(&self, distances: &LandmarkDistances, denser_index: usize) -> Result<Cuts> {
        let Candidate { neighbors, mutual, .. } = self.candidates[denser_index];
        let is_mutual = mutual && neighbors <= BASE_COUNT;
        distances.find_cuts(&self.range.lists, neighbors.min(BASE_COUNT), is_mutual, self.exec)
    }

    /// The candidates, with their scores in the column count of the `selected` one.
    fn into_candidates(self, selected: usize) -> Vec<Candidate> {
        let Self { mut candidates, scores, .. } = self;
        candidates[selected].verdict = Verdict::Chosen;
        let column_count = scores[&selected].column_count;
        for (index, score) in scores {
            candidates[index].residual_variance = score.curve[column_count - 1];
            candidates[index].detour = score.stretch;
        }
        candidates
    }
}
