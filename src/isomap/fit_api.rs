//! The typed public API, for feature rows, precomputed distances, and samples of any type.

use std::path::Path;

use ndarray::{Array2, ArrayView2};

use super::embedding::Smoothing;
use super::input::{CallbackInput, Input};
use super::model::{Features, IsomapModel};
use super::settings::Isomap;
use crate::envelope::write_atomically;
use crate::error::{Result, ensure};
use crate::metric::Distance;
use crate::neighbors::{PairwiseDistances, Tiling, from_pair_function};
use crate::rows::Rows;

/// Type marker of a model that was fitted on precomputed distances.
#[derive(Clone, Copy, Debug)]
pub struct Precomputed;

/// The borrowed training samples of a model, and their distance function.
pub struct Samples<'a, T, D> {
    samples: Vec<&'a T>,
    distance: D,
}

/// Small enough that a tile's samples stay in cache, and that cancellation is prompt under a slow
/// distance function.
const TILING: Tiling = Tiling { queries: 8, candidates: 512, parallel: true, symmetric: true };

impl Isomap {
    /// Fits feature rows, dense or sparse. Equal rows count as one neighbor, and the order of the
    /// rows does not matter.
    pub fn fit<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<IsomapModel> {
        self.fit_input(Input::Features(rows.into()), None)
            .map(|model| model.with_reference(Features))
    }

    /// Fits samples of any type under a symmetric `distance`. [`Self::metric`] is ignored.
    ///
    /// ```
    /// let words = ["cold", "cord", "card", "ward", "warm"];
    /// let hamming =
    ///     |a: &&str, b: &&str| a.chars().zip(b.chars()).filter(|(a, b)| a != b).count() as f64;
    /// let model = isospan::Isomap::new().neighbors(1).fit_samples(&words, hamming)?;
    /// assert_eq!(model.geodesic_path(0, 4)?, [0, 1, 2, 3, 4]);
    /// # Ok::<(), isospan::Error>(())
    /// ```
    pub fn fit_samples<'a, T: Sync, D: Distance<T>>(
        &self,
        samples: &'a [T],
        distance: D,
    ) -> Result<IsomapModel<Samples<'a, T, D>>> {
        let samples: Vec<_> = samples.iter().collect();
        let model = {
            let pairs = make_pairs(&samples, &samples, &distance);
            self.fit_input(make_callback_input(samples.len(), &pairs), None)?
        };
        Ok(model.with_reference(Samples { samples, distance }))
    }

    /// Fits a square distance matrix. In a sparse matrix, only stored entries can become edges.
    pub fn fit_distances<'a>(
        &self,
        distances: impl Into<Rows<'a>>,
    ) -> Result<IsomapModel<Precomputed>> {
        self.fit_input(Input::Distances(distances.into()), None)
            .map(|model| model.with_reference(Precomputed))
    }
}

/// The distances from `queries` to `training`, by index.
fn make_pairs<T: Sync>(
    queries: &[&T],
    training: &[&T],
    distance: &impl Distance<T>,
) -> impl PairwiseDistances {
    from_pair_function(move |query, row| distance.distance(queries[query], training[row]))
}

fn make_callback_input(row_count: usize, pairs: &dyn PairwiseDistances) -> Input<'_> {
    Input::Callback(CallbackInput { row_count, rows: None, pairs, tiling: TILING })
}

impl IsomapModel<Features> {
    /// Embeds new rows. A training row maps to its training coordinates.
    pub fn transform<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<Array2<f64>> {
        self.transform_input(Input::Features(rows.into()))
    }

    /// Adds rows, and searches neighbors only for them. The result equals a fit on all rows so far,
    /// Procrustes-aligned to the previous embedding. An automatic component count is retained, and
    /// so is an automatic neighbor count once the model has 750 unique rows. On error, the model is
    /// unchanged.
    ///
    /// ```
    /// use isospan::{Isomap, ndarray::array};
    ///
    /// let mut model = Isomap::new().neighbors(1).components(1).fit(&array![[0.0], [1.0], [3.0]])?;
    /// model.partial_fit(&array![[-4.0]])?;
    /// assert!((model.embedding() - array![[0.0], [1.0], [3.0], [-4.0]]).abs().sum() < 1e-9);
    /// # Ok::<(), isospan::Error>(())
    /// ```
    pub fn partial_fit<'a>(&mut self, rows: impl Into<Rows<'a>>) -> Result<()> {
        self.add_rows(Input::Features(rows.into()), None, None)
    }

    /// The continuity of held-out rows, from the embedded ranks of each row's 15 nearest training
    /// rows. It is 1 at best, and about 0.5 by chance.
    pub fn score<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<f64> {
        self.score_input(Input::Features(rows.into()))
    }

    /// Each row's mean distance to its training neighbors, divided by those neighbors' mean
    /// distance to their own. It is about 1 on the training distribution. Where it is much larger,
    /// `transform` is unreliable.
    pub fn novelty<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<Vec<f64>> {
        self.novelty_input(Input::Features(rows.into()))
    }

    /// Reconstructs feature rows for embedded `points` from the nearest training rows, with
    /// [`Smoothing::Auto`].
    pub fn inverse_transform(&self, points: ArrayView2<'_, f64>) -> Result<Array2<f64>> {
        self.inverse_transform_with(points, Smoothing::Auto)
    }

    /// Like [`Self::inverse_transform`], with a neighbor count or another [`Smoothing`].
    pub fn inverse_transform_with(
        &self,
        points: ArrayView2<'_, f64>,
        smoothing: impl Into<Smoothing>,
    ) -> Result<Array2<f64>> {
        self.reconstruct(points, smoothing.into(), None)
    }

    /// Reads what [`Self::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let model = IsomapModel::decode(bytes)?;
        ensure!(model.has_features(), Format, "the saved Isomap model was not fitted on features");
        Ok(model.with_reference(Features))
    }

    /// Reads a file that [`Self::save`] wrote, or that Python's `Isomap.save` did.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_bytes(&std::fs::read(path)?)
    }

    /// Serializes the model, with its training rows, in a versioned format with a checksum.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.encode(self.description())
    }

    /// Writes [`Self::to_bytes`] to `path` atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_atomically(path.as_ref(), &self.to_bytes()?)
    }
}

impl<'a, T: Sync, D: Distance<T>> IsomapModel<Samples<'a, T, D>> {
    /// Adds samples, as for feature rows.
    pub fn partial_fit(&mut self, samples: &'a [T]) -> Result<()> {
        let Samples { samples: old_samples, distance } = self.reference();
        let all_samples: Vec<_> = old_samples.iter().copied().chain(samples).collect();
        let mut updated = self.without_reference();
        updated.add_rows(
            make_callback_input(
                all_samples.len(),
                &make_pairs(&all_samples, &all_samples, distance),
            ),
            None,
            None,
        )?;
        self.replace_fit(updated).samples = all_samples;
        Ok(())
    }

    /// Embeds new samples.
    pub fn transform(&self, samples: &[T]) -> Result<Array2<f64>> {
        self.with_input(samples, |input| self.transform_input(input))
    }

    /// The continuity of held-out samples, as for feature rows.
    pub fn score(&self, samples: &[T]) -> Result<f64> {
        self.with_input(samples, |input| self.score_input(input))
    }

    /// The novelty of each sample, as defined for feature rows.
    pub fn novelty(&self, samples: &[T]) -> Result<Vec<f64>> {
        self.with_input(samples, |input| self.novelty_input(input))
    }

    fn with_input<R>(&self, samples: &[T], method: impl FnOnce(Input<'_>) -> R) -> R {
        let Samples { samples: training, distance } = self.reference();
        let queries: Vec<_> = samples.iter().collect();
        method(make_callback_input(queries.len(), &make_pairs(&queries, training, distance)))
    }
}

impl IsomapModel<Precomputed> {
    /// Embeds new samples. `distances` has a row per sample and a column per training sample.
    pub fn transform<'a>(&self, distances: impl Into<Rows<'a>>) -> Result<Array2<f64>> {
        self.transform_input(Input::Distances(distances.into()))
    }

    /// The continuity of held-out samples, as for feature rows, from their distances.
    pub fn score<'a>(&self, distances: impl Into<Rows<'a>>) -> Result<f64> {
        self.score_input(Input::Distances(distances.into()))
    }

    /// The novelty of each sample, as defined for feature rows, from its distances.
    pub fn novelty<'a>(&self, distances: impl Into<Rows<'a>>) -> Result<Vec<f64>> {
        self.novelty_input(Input::Distances(distances.into()))
    }

    /// Writes the model to `path` atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_atomically(path.as_ref(), &self.encode(self.description())?)
    }

    /// Reads a saved model that was fitted on distances.
    pub fn load_precomputed(path: impl AsRef<Path>) -> Result<Self> {
        let model = IsomapModel::decode(&std::fs::read(path)?)?;
        ensure!(!model.has_features(), Format, "the saved Isomap model was fitted on features");
        Ok(model.with_reference(Precomputed))
    }
}
