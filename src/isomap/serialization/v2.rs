//! Version 2 of the format. The order of the fields and variants here is the format.

use std::borrow::Cow;

use ndarray::{Array1, Array2};
use serde::{Deserialize, Serialize};

use crate::kernel::serialization::SavedKernel;
use crate::rows::TypedRows;

#[derive(Serialize, Deserialize)]
pub(super) struct Model<'a> {
    /// Python's metadata, as JSON. Empty for a model that was saved from Rust.
    pub description: String,
    pub settings: Settings,
    pub graph: Graph<'a>,
    pub embedding: Embedding,
    pub features: Option<Features<'a>>,
    pub choices: Choices,
    /// A hash of each row of a precomputed training matrix. Empty for other input.
    pub row_hashes: Vec<u64>,
}

/// The evidence behind the automatic settings. A list is empty if its setting was explicit.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Choices {
    pub candidates: Vec<Candidate>,
    pub curve: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Candidate {
    pub neighbors: usize,
    pub mutual: bool,
    pub residual_variance: f64,
    pub detour: f64,
    pub verdict: Verdict,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Verdict {
    Chosen,
    LessFlat,
    InPieces,
    TearsLoop,
    Thread,
    NotTried,
}

/// The settings as passed. `None` means automatic selection, or no limit.
#[derive(Serialize, Deserialize)]
pub(super) struct Settings {
    pub neighbors: Option<Rule>,
    pub components: Option<usize>,
    pub approximate: bool,
    pub disconnected: Disconnected,
    pub mutual: bool,
    pub conformal: bool,
    pub landmarks: Option<Landmarks>,
    pub max_memory: usize,
    pub path_method: PathMethod,
    pub accuracy: Option<f64>,
    pub max_passes: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Graph<'a> {
    pub first_rows: Cow<'a, [u32]>,
    pub vertices: Cow<'a, [u32]>,
    /// Each vertex's edges to vertices with a larger index.
    pub edges: Lists,
    pub labels: Cow<'a, [u32]>,
    pub fitted_vertices: Option<Vec<u32>>,
    /// `rule` and `mutual` are the effective values, which differ from the settings after automatic
    /// selection.
    pub rule: Rule,
    pub mutual: bool,
    /// For a mutual or conformal graph, each vertex's maximum and mean neighbor distance.
    pub scales: Vec<(f64, f64)>,
    /// For a mutual or conformal graph, the directed neighbor lists.
    pub neighbors: Option<Lists>,
    pub recall: f64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Embedding {
    pub landmark_rows: Option<Vec<usize>>,
    pub sources: Vec<u32>,
    pub unit: f64,
    pub precision: Precision,
    pub weights: Array2<f64>,
    pub origin: Array1<f64>,
    pub coordinates: Array2<f64>,
    pub eigenvalues: Vec<f64>,
    pub passes: usize,
    /// NaN if it is not known.
    pub landmark_error: f64,
}

/// The number type of geodesics: f64, or u32 (`Fine`) or u16 (`Coarse`) with a quantization step.
#[derive(Serialize, Deserialize)]
pub(super) enum Precision {
    Full,
    Fine(f64),
    Coarse(f64),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Features<'a> {
    pub rows: TypedRows<'a>,
    pub metric: Metric,
    /// As passed, or as fitted to the data.
    pub params: MetricParams,
    pub has_fitted_params: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct MetricParams {
    pub weights: Option<Vec<f64>>,
    pub variances: Option<Vec<f64>>,
    pub inverse_covariance: Option<Array2<f64>>,
    pub periods: Option<Vec<f64>>,
    pub missing_value: Option<f64>,
    pub squared: bool,
}

/// Adjacency lists: the length of each list, and then all (vertex, weight) entries.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Lists {
    pub counts: Vec<u32>,
    pub links: Vec<(u32, f64)>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Rule {
    Nearest(usize),
    Within(f64),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Disconnected {
    Bridge,
    BridgeAll,
    Largest,
    Fail,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Landmarks {
    Count(usize),
    Rows(Vec<usize>),
    Auto,
}

#[derive(Serialize, Deserialize)]
pub(super) enum PathMethod {
    Auto,
    Dijkstra,
    FloydWarshall,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Metric {
    Euclidean,
    SquaredEuclidean,
    Manhattan,
    Chebyshev,
    Minkowski(f64),
    Cosine,
    Rbf(f64),
    Laplacian(f64),
    Correlation,
    StandardizedEuclidean,
    Mahalanobis,
    Haversine,
    Periodic,
    NanEuclidean,
    BrayCurtis,
    Canberra,
    Hamming,
    Jaccard,
    Dice,
    Matching,
    RogersTanimoto,
    RussellRao,
    SokalSneath,
    Yule,
    Kernel(SavedKernel),
    Angular,
}

impl<L: Iterator<Item = (u32, f64)>> FromIterator<L> for Lists {
    fn from_iter<I: IntoIterator<Item = L>>(lists: I) -> Self {
        let mut all = Self::default();
        for list in lists {
            let before = all.links.len();
            all.links.extend(list);
            all.counts.push((all.links.len() - before) as u32);
        }
        all
    }
}
