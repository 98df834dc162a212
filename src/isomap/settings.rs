//! The settings of an Isomap fit, and their validation.

use crate::error::{Result, ensure};
use crate::metric::{Metric, MetricParams};
use crate::parallel::Control;
use crate::paths::PathMethod;

/// The default bound on the relative coordinate error of an exact fit.
const DEFAULT_ACCURACY: f64 = 1e-6;

/// The largest neighbor count that [`Neighbors::Auto`] evaluates.
pub(super) const MAX_AUTO_NEIGHBORS: usize = 80;

/// The rule that decides which samples share an edge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Neighbors {
    /// A k-nearest-neighbor graph with this k: two samples are joined if either is among the
    /// other's k nearest.
    Nearest(usize),
    /// A radius graph: two samples are joined if their distance is at most this value.
    Within(f64),
    /// The default. Selects among plain and mutual graphs of 5 to 20 neighbors, or up to 80 if 20
    /// leave the graph disconnected or path-like. It takes the sparsest graph with about the lowest
    /// product of residual variance and stretch factor.
    Auto,
}

impl From<usize> for Neighbors {
    fn from(count: usize) -> Self {
        Self::Nearest(count)
    }
}

/// How to handle a graph with several connected components.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Disconnected {
    /// Join the components along a minimum spanning tree of their closest pairs.
    #[default]
    Bridge,
    /// Join every two components at their closest pair.
    BridgeAll,
    /// Fit the largest component, and embed the other samples as `transform` would.
    Largest,
    /// Fail with [`Error::Disconnected`](crate::Error::Disconnected).
    Fail,
}

/// The stress that a fit minimizes, starting from classical scaling. A pair at distance d has the
/// weight 1 / d^2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refine {
    /// The stress of the graph's edges. It unfolds a flat manifold that has holes or is not convex.
    Local,
    /// The stress of all geodesic distances. It lays out curved data and networks.
    Global,
}

/// The source samples of landmark Isomap. Geodesics are computed from these only.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Landmarks {
    /// This number of landmarks, sampled with probability proportional to the squared geodesic
    /// distance from the earlier ones (k-means++ seeding).
    Farthest(usize),
    /// The samples at these row indices.
    Rows(Vec<usize>),
    /// Enough landmarks to reduce the estimated error to [`Isomap::accuracy`], by default 0.01. The
    /// fit is exact if that is cheaper.
    Auto,
}

impl From<usize> for Landmarks {
    fn from(count: usize) -> Self {
        Self::Farthest(count)
    }
}

impl From<Vec<usize>> for Landmarks {
    fn from(rows: Vec<usize>) -> Self {
        Self::Rows(rows)
    }
}

/// The settings of an Isomap fit. They are validated when the fit starts.
///
/// ```
/// use isospan::{Isomap, ndarray::Array2};
///
/// // A half circle unrolls into a line of length pi.
/// let arc = Array2::from_shape_fn((101, 2), |(row, column)| {
///     let angle = std::f64::consts::PI * row as f64 / 100.0;
///     if column == 0 { angle.cos() } else { angle.sin() }
/// });
/// let line = Isomap::new().neighbors(2).components(1).fit(&arc)?.embedding();
/// assert!(((line[[0, 0]] - line[[100, 0]]).abs() - std::f64::consts::PI).abs() < 1e-3);
/// # Ok::<(), isospan::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Isomap {
    pub(crate) neighbors: Neighbors,
    /// `None` selects the elbow of the residual variance.
    pub(crate) components: Option<usize>,
    pub(crate) metric: Metric,
    pub(crate) metric_params: MetricParams,
    pub(crate) approximate: bool,
    pub(crate) disconnected: Disconnected,
    pub(crate) mutual: bool,
    pub(crate) conformal: bool,
    pub(crate) landmarks: Option<Landmarks>,
    pub(crate) refine: Option<Refine>,
    pub(crate) max_memory: usize,
    pub(crate) path_method: PathMethod,
    pub(crate) accuracy: Option<f64>,
    pub(crate) max_passes: Option<usize>,
    pub(crate) control: Control,
}

impl Default for Isomap {
    fn default() -> Self {
        Self {
            neighbors: Neighbors::Auto,
            components: Some(2),
            metric: Metric::Euclidean,
            metric_params: MetricParams::new(),
            approximate: false,
            disconnected: Disconnected::Bridge,
            mutual: false,
            conformal: false,
            landmarks: None,
            refine: None,
            max_memory: 1 << 31,
            path_method: PathMethod::Auto,
            accuracy: None,
            max_passes: None,
            control: Control::new(),
        }
    }
}

impl Isomap {
    /// Exact Isomap with the Euclidean metric, [`Neighbors::Auto`] and 2 components.
    pub fn new() -> Self {
        Self::default()
    }

    /// The neighbor count k, or another [`Neighbors`] rule.
    pub fn neighbors(self, neighbors: impl Into<Neighbors>) -> Self {
        Self { neighbors: neighbors.into(), ..self }
    }

    /// The embedding dimension.
    pub fn components(self, count: usize) -> Self {
        Self { components: Some(count), ..self }
    }

    /// Selects the embedding dimension, up to 20, at the elbow of the residual variance.
    pub fn auto_components(self) -> Self {
        Self { components: None, ..self }
    }

    /// The distance between feature rows.
    pub fn metric(self, metric: Metric) -> Self {
        Self { metric, ..self }
    }

    /// The metric's weights, periods or other parameters. By default it has none.
    pub fn metric_params(self, metric_params: MetricParams) -> Self {
        Self { metric_params, ..self }
    }

    /// Allows an approximate neighbor search, which stops at an estimated recall of 99.5%.
    pub fn approximate(self, approximate: bool) -> Self {
        Self { approximate, ..self }
    }

    /// How to handle a graph with several connected components.
    pub fn disconnected(self, disconnected: Disconnected) -> Self {
        Self { disconnected, ..self }
    }

    /// Keeps an edge only if each endpoint is a neighbor of the other, or if it is in the minimum
    /// spanning forest.
    pub fn mutual(self, mutual: bool) -> Self {
        Self { mutual, ..self }
    }

    /// Conformal Isomap: divides each edge weight by the geometric mean of its endpoints' mean
    /// neighbor distances.
    pub fn conformal(self, conformal: bool) -> Self {
        Self { conformal, ..self }
    }

    /// Landmark Isomap, with a landmark count, a list of row indices, or [`Landmarks::Auto`].
    pub fn landmarks(self, landmarks: impl Into<Landmarks>) -> Self {
        Self { landmarks: Some(landmarks.into()), ..self }
    }

    /// Refines the classical solution by minimizing its stress. By default there is no refinement.
    pub fn refine(self, refine: Refine) -> Self {
        Self { refine: Some(refine), ..self }
    }

    /// The memory limit in bytes for cached geodesics and per-thread scratch buffers; 2 GiB by
    /// default. It affects the running time, not the result.
    pub fn max_memory(self, bytes: usize) -> Self {
        Self { max_memory: bytes, ..self }
    }

    /// The shortest-path algorithm.
    pub fn path_method(self, path_method: PathMethod) -> Self {
        Self { path_method, ..self }
    }

    /// The relative error allowed in the coordinates. By default it is below 1e-6, or 0.01 for
    /// [`Landmarks::Auto`].
    pub fn accuracy(self, accuracy: f64) -> Self {
        Self { accuracy: Some(accuracy), ..self }
    }

    /// Fails with [`Error::NotConverged`](crate::Error::NotConverged) if a run of the eigensolver
    /// needs more passes over the geodesics than this. Most need 2 to 5.
    pub fn max_passes(self, passes: usize) -> Self {
        Self { max_passes: Some(passes), ..self }
    }

    /// Threads, progress and cancellation, for the fit and for the model's own methods.
    pub fn control(self, control: Control) -> Self {
        Self { control, ..self }
    }

    /// The eigensolver's tolerance, or `None` for its default. A loose tolerance for
    /// [`Landmarks::Auto`] does not apply when that fit falls back to exact Isomap.
    pub(super) fn solver_accuracy(&self) -> Option<f64> {
        self.accuracy
            .filter(|_| self.landmarks != Some(Landmarks::Auto) || !self.allows_reduced_precision())
    }

    /// Whether the requested accuracy allows geodesics to be quantized to integers.
    pub(super) fn allows_reduced_precision(&self) -> bool {
        self.accuracy.is_none_or(|accuracy| accuracy >= DEFAULT_ACCURACY)
    }

    pub(super) fn check(&self, row_count: usize) -> Result<()> {
        match self.neighbors {
            Neighbors::Nearest(count) => {
                ensure!(count > 0, InvalidParameter, "the number of neighbors must be at least 1")
            }
            Neighbors::Within(radius) => ensure!(
                radius >= 0.0,
                InvalidParameter,
                "the radius must be at least 0, not {radius}"
            ),
            Neighbors::Auto => {}
        }
        let components = self.components.unwrap_or(1);
        ensure!(components > 0, InvalidParameter, "the number of components must be at least 1");
        ensure!(
            self.max_passes != Some(0),
            InvalidParameter,
            "the number of passes must be at least 1"
        );
        ensure!(
            self.accuracy.is_none_or(|accuracy| accuracy > 0.0),
            InvalidParameter,
            "the accuracy must be positive"
        );
        match &self.landmarks {
            Some(Landmarks::Farthest(count)) => {
                check_landmark_count(*count, row_count, components)?
            }
            Some(Landmarks::Rows(landmark_rows)) => {
                check_landmark_count(landmark_rows.len(), row_count, components)?;
                for row in landmark_rows {
                    ensure!(
                        *row < row_count,
                        InvalidParameter,
                        "landmark {row} is not among the {row_count} rows"
                    );
                }
            }
            Some(Landmarks::Auto) | None => {}
        }
        let describe = || format!("an embedding of {row_count} rows in {components} components");
        crate::memory::check_memory(
            48.0 * (row_count as f64 + 16.0) * components as f64,
            describe,
            "use fewer components",
        )
    }
}

/// Rejects `count <= components` unless every vertex is a landmark: L points span at most L - 1
/// dimensions.
pub(super) fn check_landmark_count(
    count: usize,
    vertex_count: usize,
    components: usize,
) -> Result<()> {
    ensure!(
        count > components || count >= vertex_count,
        InvalidParameter,
        "{components} components need more than {components} distinct landmarks, and there are {count}"
    );
    Ok(())
}
