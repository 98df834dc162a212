//! The three kinds of input, and their conversion to a [`Searchable`] space.

use super::settings::{Isomap, MAX_AUTO_NEIGHBORS, Neighbors};
use crate::adjacency::Adjacency;
use crate::duplicates::{UniqueRows, find_matrix_duplicates};
use crate::error::{Error, Result};
use crate::neighbors::{
    CallableSpace, MetricSpace, PairwiseDistances, PrecomputedQueries, PrecomputedSpace,
    Searchable, Tiling,
};
use crate::parallel::Exec;
use crate::precomputed::{Matrix, RowHashes};
use crate::rows::Rows;

/// Training or query samples, as the caller passes them.
pub(crate) enum Input<'a> {
    /// Feature rows, compared by a built-in metric.
    Features(Rows<'a>),
    /// Precomputed distances: a row per sample, a column per training sample.
    Distances(Rows<'a>),
    Callback(CallbackInput<'a>),
}

/// Samples whose distances a user-supplied function computes.
pub(crate) struct CallbackInput<'a> {
    pub row_count: usize,
    /// The samples, if they are numeric rows. Equal rows are then merged without a distance call.
    pub rows: Option<Rows<'a>>,
    /// Distances from these samples to the training samples, both by row index.
    pub pairs: &'a dyn PairwiseDistances,
    pub tiling: Tiling,
}

impl CallbackInput<'_> {
    /// Groups equal numeric rows. Opaque samples are all treated as unique.
    fn find_unique_rows(&self, exec: &Exec) -> Result<UniqueRows> {
        self.rows.as_ref().map_or_else(
            || UniqueRows::identity(self.row_count),
            |rows| UniqueRows::find(rows, exec),
        )
    }
}

/// The unique training samples, and the space in which their neighbors are searched.
pub(super) struct TrainingSet<'a> {
    pub unique_rows: UniqueRows,
    pub row_hashes: RowHashes,
    /// False if added rows changed the distances between earlier rows, by refitting the metric's
    /// parameters.
    pub preserves_distances: bool,
    space: TrainingSpace<'a>,
}

enum TrainingSpace<'a> {
    /// Owned feature rows, which the fitted model retains.
    Features(Box<MetricSpace>),
    /// `Distances` and `Callback` borrow the caller's data, and are dropped after the fit.
    Distances(Box<dyn Searchable + 'a>),
    Callback(Box<dyn Searchable + 'a>),
}

impl TrainingSet<'_> {
    pub fn space(&self) -> &dyn Searchable {
        match &self.space {
            TrainingSpace::Features(features) => features.as_ref(),
            TrainingSpace::Distances(space) | TrainingSpace::Callback(space) => space.as_ref(),
        }
    }

    pub fn is_callback(&self) -> bool {
        matches!(self.space, TrainingSpace::Callback(_))
    }

    pub fn into_features(self) -> Option<MetricSpace> {
        match self.space {
            TrainingSpace::Features(features) => Some(*features),
            TrainingSpace::Distances(_) | TrainingSpace::Callback(_) => None,
        }
    }
}

impl<'a> Input<'a> {
    /// The number of samples.
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Features(rows) | Self::Distances(rows) => rows.len(),
            Self::Callback(callback) => callback.row_count,
        }
    }

    /// Validates the samples, merges duplicates, and builds their search space.
    pub(super) fn into_training_set(
        self,
        settings: &Isomap,
        exec: &Exec,
    ) -> Result<TrainingSet<'a>> {
        let neighbor_count = match settings.neighbors {
            Neighbors::Nearest(neighbor_count) => Some(neighbor_count),
            Neighbors::Auto => Some(MAX_AUTO_NEIGHBORS),
            Neighbors::Within(_) => None,
        };
        let mut row_hashes = RowHashes::default();
        let (unique_rows, space) = match self {
            Self::Features(rows) => {
                let (features, unique_rows) = MetricSpace::deduplicate(
                    &rows,
                    settings.metric,
                    &settings.metric_params,
                    exec,
                )?;
                (unique_rows, TrainingSpace::Features(Box::new(features)))
            }
            Self::Distances(matrix) => {
                let unmerged = UniqueRows::identity(matrix.len())?;
                let matrix = Matrix::new(matrix, exec)?;
                if neighbor_count.is_some() {
                    matrix.check_not_connectivity()?;
                }
                let (mut unique_rows, _) = unmerged.merge(&find_matrix_duplicates(&matrix, exec)?);
                row_hashes = matrix.hash_rows(unique_rows.first.len() < matrix.len(), exec)?;
                // The local minimum that a refinement reaches depends on the vertex order.
                if settings.refine.is_some() {
                    unique_rows = unique_rows.sort_by_distance_sum(&matrix, exec)?;
                }
                let space = PrecomputedSpace::new(matrix, unique_rows.clone());
                (unique_rows, TrainingSpace::Distances(Box::new(space)))
            }
            Self::Callback(callback) => {
                let mut unique_rows = callback.find_unique_rows(exec)?;
                let mut space =
                    CallableSpace::vertices(callback.pairs, callback.tiling, &unique_rows);
                // In a radius graph, duplicates do not displace other neighbors.
                if let Some(neighbor_count) = neighbor_count {
                    space = space.merge_duplicates(&mut unique_rows, neighbor_count, exec)?;
                }
                (unique_rows, TrainingSpace::Callback(Box::new(space)))
            }
        };
        Ok(TrainingSet { unique_rows, row_hashes, preserves_distances: true, space })
    }

    /// Extends the training set of a model that has `unique_rows` and `features`. `Features` input
    /// holds only the new rows; the other kinds hold all samples, the old ones first.
    pub(super) fn into_extended_training_set(
        self,
        unique_rows: &UniqueRows,
        features: Option<&MetricSpace>,
        settings: &Isomap,
        exec: &Exec,
    ) -> Result<TrainingSet<'a>> {
        let (unique_rows, preserves_distances, space) = match &self {
            Self::Features(rows) => {
                let (space, extended_rows, preserves_distances) = features
                    .ok_or_else(missing_features_error)?
                    .with_added_rows(unique_rows, rows, exec)?;
                (extended_rows, preserves_distances, TrainingSpace::Features(Box::new(space)))
            }
            Self::Callback(callback) => {
                let extended_rows = callback.find_unique_rows(exec)?.merge_like(unique_rows);
                let space =
                    CallableSpace::vertices(callback.pairs, callback.tiling, &extended_rows);
                if space.may_have_duplicates(unique_rows.vertex.len(), exec)? {
                    return self.into_training_set(settings, exec);
                }
                (extended_rows, true, TrainingSpace::Callback(Box::new(space)))
            }
            Self::Distances(_) => return self.into_training_set(settings, exec),
        };
        Ok(TrainingSet {
            unique_rows,
            row_hashes: RowHashes::default(),
            preserves_distances,
            space,
        })
    }

    /// Builds the space that searches these samples against a model's `unique_rows` and `features`.
    pub(super) fn into_queries(
        self,
        unique_rows: &'a UniqueRows,
        features: Option<&'a MetricSpace>,
        training_lists: Option<&'a Adjacency>,
    ) -> Result<Box<dyn Searchable + 'a>> {
        Ok(match (self, features) {
            (Self::Features(rows), Some(features)) => Box::new(features.queries(rows)?),
            (Self::Features(_), None) => return Err(missing_features_error()),
            (Self::Distances(matrix), _) => {
                Box::new(PrecomputedQueries::new(matrix, unique_rows, training_lists)?)
            }
            (Self::Callback(callback), _) => {
                Box::new(CallableSpace::queries(callback.pairs, callback.tiling, unique_rows))
            }
        })
    }
}

pub(super) fn missing_features_error() -> Error {
    Error::InvalidInput("this method requires a model that was fitted on feature rows".into())
}
