//! The fitted model that Rust and Python callers hold.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2};

use super::auto::Candidate;
use super::cluster::Cluster;
use super::embedding::Smoothing;
use super::fit::Fit;
use super::input::Input;
use super::serialization;
use super::settings::Isomap;
use crate::error::Result;
use crate::graph::Graph;
use crate::parallel::Control;
use crate::rows::Rows;

/// Type marker of a model that was fitted on feature rows, and stores them.
#[derive(Clone, Copy, Debug)]
pub struct Features;

/// A fitted Isomap. `R` is the kind of training data that new samples are compared with:
/// [`Features`], [`Samples`](super::Samples) or [`Precomputed`](super::Precomputed).
///
/// Cloning is cheap: clones share the fitted state.
#[derive(Clone)]
pub struct IsomapModel<R = Features> {
    fit: Arc<Fit>,
    reference: R,
    control: Control,
    /// The JSON metadata that Python saved with the model. Saving from Rust preserves it.
    description: Arc<str>,
}

impl Isomap {
    /// The common entry point of all `fit` methods.
    pub(crate) fn fit_input(
        &self,
        input: Input<'_>,
        cluster: Option<&dyn Cluster>,
    ) -> Result<IsomapModel<()>> {
        let fit = Fit::new(input, self, cluster, &self.control.start())?;
        Ok(IsomapModel {
            fit: Arc::new(fit),
            reference: (),
            control: self.control.clone(),
            description: Arc::default(),
        })
    }
}

impl IsomapModel<()> {
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let (fit, description) = serialization::decode(bytes)?;
        Ok(Self {
            fit: Arc::new(fit),
            reference: (),
            control: Control::new(),
            description: description.into(),
        })
    }

    /// Decodes a version 1 model whose metric was computed in Python, which stored the `rows`.
    /// `restore` builds the metric space from the unique ones.
    #[cfg(feature = "python")]
    pub(crate) fn decode_with_rows(
        bytes: &[u8],
        rows: &Rows<'_>,
        restore: impl FnOnce(Rows<'static>) -> Result<crate::neighbors::MetricSpace>,
    ) -> Result<Self> {
        let (mut fit, _) = serialization::decode(bytes)?;
        let unique_rows = &fit.neighborhood.unique_rows;
        crate::error::ensure!(
            rows.len() == unique_rows.vertex.len(),
            Format,
            "the number of stored rows does not match the model"
        );
        let features = restore(rows.select(unique_rows.first.iter().map(|&row| row as usize)))?;
        fit.settings.metric = features.metric;
        fit.settings.metric_params = features.user_params();
        fit.features = Some(features);
        let description = Arc::default();
        Ok(Self { fit: Arc::new(fit), reference: (), control: Control::new(), description })
    }

    pub(super) fn with_reference<R>(self, reference: R) -> IsomapModel<R> {
        IsomapModel {
            fit: self.fit,
            reference,
            control: self.control,
            description: self.description,
        }
    }
}

impl<R> IsomapModel<R> {
    /// The coordinates of the training samples, a row per sample. Each column's entry of largest
    /// magnitude is positive, unless rows were added later. A column whose eigenvalue is not
    /// positive is zero.
    pub fn embedding(&self) -> Array2<f64> {
        self.fit.embedding.expand_to_rows(&self.fit.neighborhood.unique_rows)
    }

    /// The eigenvalue of each column, descending.
    pub fn eigenvalues(&self) -> &[f64] {
        &self.fit.embedding.eigenvalues
    }

    /// The neighborhood graph, including bridges. Each duplicate row is joined to its first
    /// occurrence by an edge of weight 0.
    pub fn graph(&self) -> Graph {
        let without_monitor = self.control.without_monitor().start();
        self.fit
            .neighborhood
            .to_row_graph(&without_monitor)
            .expect("only a monitor can cancel the call")
    }

    /// Like [`Self::graph`], but returns an error if the result would not fit in memory.
    #[cfg(feature = "python")]
    pub(crate) fn checked_graph(&self) -> Result<Graph> {
        self.fit.neighborhood.check_row_graph_memory()?;
        Ok(self.graph())
    }

    /// Each sample's connected component before bridging, numbered from zero.
    pub fn component_labels(&self) -> Vec<usize> {
        self.fit.neighborhood.row_labels()
    }

    /// The row indices of the landmarks, or `None` if none were requested.
    pub fn landmarks(&self) -> Option<&[usize]> {
        self.fit.landmark_rows.as_deref()
    }

    /// The estimated relative error of the coordinates against an exact fit, after orthogonal
    /// Procrustes alignment. It is 0 for an exact fit, and NaN for a landmark model that was saved
    /// in format version 1.
    pub fn landmark_error(&self) -> f64 {
        self.fit.embedding.landmark_error
    }

    /// After a [refinement](Isomap::refine), sqrt(sum w (e - d)^2 / sum w d^2) over its pairs, for
    /// their weights w, embedded distances e and target distances d. Otherwise `None`.
    pub fn stress(&self) -> Option<f64> {
        self.fit.refinement.as_ref().map(|refinement| refinement.stress)
    }

    /// The neighbor count, as passed or as selected. `None` for a radius graph.
    pub fn neighbors(&self) -> Option<usize> {
        self.fit.neighborhood.edge_rule.neighbor_count()
    }

    /// The recall of the neighbor search, estimated on a sample of rows. 1 for an exact search.
    pub fn neighbor_recall(&self) -> f64 {
        self.fit.neighborhood.recall
    }

    /// Whether the graph is a mutual k-nearest-neighbor graph, as passed or as selected.
    pub fn is_mutual(&self) -> bool {
        self.fit.neighborhood.edge_rule.mutual
    }

    /// The graphs that [`Neighbors::Auto`](super::Neighbors::Auto) evaluated. Empty for other
    /// settings.
    pub fn candidates(&self) -> &[Candidate] {
        &self.fit.selection.candidates
    }

    /// The residual variances, for up to 20 columns, from whose elbow [`Isomap::auto_components`]
    /// selected the component count. Empty for other settings.
    pub fn elbow_curve(&self) -> &[f64] {
        &self.fit.selection.curve
    }

    /// The number of passes over the geodesic distances that the eigensolver made.
    pub fn passes(&self) -> usize {
        self.fit.embedding.passes
    }

    /// 1 - r^2, where r is the correlation of geodesic and embedded distances, for each number of
    /// leading columns. With landmarks, it is estimated from a fixed random sample of sources.
    pub fn residual_variance(&self) -> Result<Vec<f64>> {
        self.fit.residual_variance(&self.control.start())
    }

    /// The Frobenius norm of the difference between the centered Gram matrices of the geodesics and
    /// of the embedding, divided by the sample count. With landmarks, it is estimated from a
    /// sample.
    pub fn reconstruction_error(&self) -> Result<f64> {
        self.fit.reconstruction_error(&self.control.start())
    }

    /// For each training sample, RMS(embedded distance - geodesic distance) / RMS(geodesic
    /// distance), over a fixed random sample of the others. NaN for a sample outside the fitted
    /// connected component.
    pub fn point_errors(&self) -> Result<Vec<f64>> {
        self.fit.point_errors(&self.control.start())
    }

    /// The row indices along a shortest path from `start` to `end`, both included.
    pub fn geodesic_path(&self, start: usize, end: usize) -> Result<Vec<usize>> {
        self.fit.neighborhood.shortest_row_path(start, end, &self.control.start())
    }

    /// Replaces the threads and the progress callback that later calls use.
    #[must_use]
    pub fn with_control(self, control: Control) -> Self {
        Self { control, ..self }
    }

    pub(super) fn reference(&self) -> &R {
        &self.reference
    }

    pub(super) fn without_reference(&self) -> IsomapModel<()> {
        IsomapModel {
            fit: Arc::clone(&self.fit),
            reference: (),
            control: self.control.clone(),
            description: Arc::clone(&self.description),
        }
    }

    /// Replaces the fit by that of `other`. The caller must update the returned reference to match.
    pub(super) fn replace_fit(&mut self, other: IsomapModel<()>) -> &mut R {
        self.fit = other.fit;
        &mut self.reference
    }

    /// The settings of the fit.
    #[cfg(feature = "python")]
    pub(crate) fn settings(&self) -> &Isomap {
        &self.fit.settings
    }

    #[cfg(feature = "python")]
    pub(crate) fn column_count(&self) -> usize {
        let features = self.fit.features.as_ref();
        features.map_or(self.fit.neighborhood.row_count(), |features| features.rows.width())
    }

    #[cfg(feature = "python")]
    pub(crate) fn row_count(&self) -> usize {
        self.fit.neighborhood.row_count()
    }

    pub(crate) fn description(&self) -> &str {
        &self.description
    }

    pub(crate) fn has_features(&self) -> bool {
        self.fit.features.is_some()
    }

    /// Adds samples, in the form that [`Fit::with_added_rows`] takes. `settings`, if passed,
    /// replace those of the fit. On error, the model is unchanged.
    pub(crate) fn add_rows(
        &mut self,
        input: Input<'_>,
        settings: Option<&Isomap>,
        cluster: Option<&dyn Cluster>,
    ) -> Result<()> {
        let settings = settings.unwrap_or(&self.fit.settings);
        self.fit =
            Arc::new(self.fit.with_added_rows(input, settings, cluster, &self.control.start())?);
        Ok(())
    }

    /// The training rows at the indices `rows`, if the model stores feature rows.
    #[cfg(feature = "python")]
    pub(crate) fn training_rows(&self, rows: &[usize]) -> Option<Rows<'static>> {
        let vertices = &self.fit.neighborhood.unique_rows.vertex;
        let selected = rows.iter().map(|&row| Some(*vertices.get(row)? as usize));
        let selected: Vec<_> = selected.collect::<Option<_>>()?;
        Some(self.fit.features.as_ref()?.rows.select(selected.into_iter()))
    }

    pub(crate) fn transform_input(&self, input: Input<'_>) -> Result<Array2<f64>> {
        self.fit.transform(input, &self.control.start())
    }

    pub(crate) fn score_input(&self, input: Input<'_>) -> Result<f64> {
        self.fit.score(input, &self.control.start())
    }

    pub(crate) fn novelty_input(&self, input: Input<'_>) -> Result<Vec<f64>> {
        self.fit.novelty(input, &self.control.start())
    }

    /// `training` supplies the training rows of a model with a callback metric, which stores none.
    pub(crate) fn reconstruct(
        &self,
        points: ArrayView2<'_, f64>,
        smoothing: Smoothing,
        training: Option<&Rows<'_>>,
    ) -> Result<Array2<f64>> {
        self.fit.inverse_transform(points, smoothing, training, &self.control.start())
    }

    /// Serializes the model. `description` is stored verbatim: Python's parameters and feature
    /// names.
    pub(crate) fn encode(&self, description: &str) -> Result<Vec<u8>> {
        serialization::encode(&self.fit, description)
    }
}

impl<R> std::fmt::Debug for IsomapModel<R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("IsomapModel")
            .field("eigenvalues", &self.eigenvalues())
            .finish_non_exhaustive()
    }
}
