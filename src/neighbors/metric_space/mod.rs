//! Feature rows under a built-in metric: their validation, deduplication and transform.

mod search;

use std::sync::OnceLock;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Index;
use crate::adjacency::{NONE, arange, inverse_permutation};
use crate::duplicates::{MergedRows, UniqueRows, find_metric_duplicates};
use crate::error::{Result, ensure};
use crate::metric::{Measure, Metric, MetricParams, PreparedMetric, WeightedMean};
use crate::parallel::{Exec, cached};
use crate::rows::{Rows, TypedRows};

/// The training rows of a model with a built-in metric, and their lazily built indexes.
pub(crate) struct MetricSpace {
    /// One row per vertex.
    pub rows: Rows<'static>,
    pub metric: Metric,
    /// The user's parameters, or those fitted to the rows.
    pub params: MetricParams,
    /// The rows that equal their vertex only up to the transform's rounding error, if any.
    pub merged_rows: Option<MergedRows>,
    has_fitted_params: bool,
    prepared: PreparedMetric,
    /// Whether the rows are in the transform's domain. ISOM 1 files did not require that.
    are_in_domain: bool,
    /// The input row of each vertex, for error messages. Empty if unknown.
    row_numbers: Vec<u32>,
    /// The transformed rows, if the metric has a transform.
    transformed: OnceLock<Option<Rows<'static>>>,
    full_index: OnceLock<Box<dyn Index>>,
    /// The index for queries that search a subset of the vertices. A model has only one such
    /// subset.
    subset_index: OnceLock<Box<dyn Index>>,
    weighted_mean: OnceLock<WeightedMean>,
}

impl MetricSpace {
    /// Validates `rows`, and creates one vertex for each set of duplicates.
    pub fn deduplicate(
        rows: &Rows<'_>,
        metric: Metric,
        params: &MetricParams,
        exec: &Exec,
    ) -> Result<(Self, UniqueRows)> {
        params.check(metric, rows.width())?;
        PreparedMetric::check_rows(metric, params, rows)?;
        let mut unique_rows = UniqueRows::find(rows, exec)?;
        let unique = copy_rows(rows, &unique_rows.first, exec)?;
        let mut space = Self::fit(unique, &unique_rows.multiplicities(), metric, params, exec)?;
        space.check_domain(rows)?;
        if space.prepared.merges_rows {
            let transformed = space.cached_transformed(exec)?;
            let representatives =
                find_metric_duplicates(&space.prepared, &space.rows, transformed, exec)?;
            let is_merged = |row: &u32| {
                let vertex = unique_rows.vertex[*row as usize];
                representatives[vertex as usize] != vertex
            };
            let row_numbers: Vec<_> = (0..rows.len() as u32).filter(is_merged).collect();
            let retained;
            (unique_rows, retained) = unique_rows.merge(&representatives);
            if retained.len() < representatives.len() {
                let retained = copy_rows(&space.rows, &retained, exec)?;
                space = Self::from_parts(retained, metric, space.params, space.has_fitted_params)?;
                if space.prepared.transform.as_ref().is_some_and(|item| item.merges_rows()) {
                    let rows = copy_rows(rows, &row_numbers, exec)?;
                    space.merged_rows = Some(MergedRows { row_numbers, rows });
                }
            }
        }
        space.row_numbers.clone_from(&unique_rows.first);
        Ok((space, unique_rows))
    }

    /// [`Self::deduplicate`] for the old rows, which `unique_rows` maps to vertices, followed by
    /// `new_rows`. Also returns whether the distances between old vertices are unchanged.
    pub fn with_added_rows(
        &self,
        unique_rows: &UniqueRows,
        new_rows: &Rows<'_>,
        exec: &Exec,
    ) -> Result<(Self, UniqueRows, bool)> {
        self.check(new_rows)?;
        let row_count = unique_rows.vertex.len() + new_rows.len();
        let element_size = self.rows.stored().element_size();
        let element_size = if element_size == new_rows.stored().element_size() {
            element_size
        } else {
            size_of::<f64>()
        };
        let values = self.rows.stored().len() as f64 / self.rows.len() as f64 * row_count as f64;
        super::check_search_memory(2.0 * element_size as f64 * values, row_count)?;
        let rows = match &self.merged_rows {
            Some(merged) => merged.restore_and_append(&self.rows, unique_rows, new_rows),
            None => self.rows.select_and_append(&unique_rows.vertex, new_rows),
        };
        let (space, all_unique) = Self::deduplicate(&rows, self.metric, &self.user_params(), exec)?;
        drop(rows);

        let renumbered = all_unique.map_old_vertices(unique_rows);
        let are_unchanged = |old: &Rows<'_>, new: &Rows<'_>| {
            let (mut lhs_buffer, mut rhs_buffer) = (Vec::new(), Vec::new());
            renumbered.iter().enumerate().all(|(vertex, &new_vertex)| {
                old.read(vertex, &mut lhs_buffer) == new.read(new_vertex as usize, &mut rhs_buffer)
            })
        };
        // A new row can replace an unequal duplicate as the representative of its vertex.
        let keeps_distances = !self.has_fitted_params
            && (!self.prepared.merges_rows || are_unchanged(&self.rows, &space.rows));
        if keeps_distances
            && let Some(index) = self.full_index.get()
            && matches!(space.prepared.measure, Measure::Norm(..))
            && let transformed = space.cached_transformed(exec)?
            && (self.prepared.transform.is_none()
                || are_unchanged(self.cached_transformed(exec)?, transformed))
        {
            let old_vertices = inverse_permutation(&renumbered, transformed.len());
            let mut added = arange(transformed.len());
            added.retain(|&vertex| old_vertices[vertex as usize] == NONE);
            if renumbered.len() + added.len() == transformed.len()
                && let Some(updated) =
                    index.with_added_rows(transformed, &renumbered, &added, exec)?
            {
                space.full_index.get_or_init(|| updated);
            }
        }
        Ok((space, all_unique, keeps_distances))
    }

    /// Validates `rows`, and makes row `i` vertex `i`.
    pub fn keep_duplicates(
        rows: &Rows<'_>,
        metric: Metric,
        params: &MetricParams,
        exec: &Exec,
    ) -> Result<Self> {
        params.check(metric, rows.width())?;
        PreparedMetric::check_rows(metric, params, rows)?;
        let unique_rows = UniqueRows::identity(rows.len())?;
        ensure!(rows.width() > 0, InvalidInput, "the rows have no columns");
        let space = Self::fit(
            copy_rows(rows, &unique_rows.first, exec)?,
            &unique_rows.multiplicities(),
            metric,
            params,
            exec,
        )?;
        space.check_domain(rows)?;
        Ok(Self { row_numbers: unique_rows.first, ..space })
    }

    /// Replaces each row by the first row that the transform maps to the same point, such as a
    /// positive multiple under the cosine distance. Their distances then tie exactly.
    pub fn with_equalized_duplicates(self, exec: &Exec) -> Result<Self> {
        if !self.prepared.merges_rows || self.prepared.transform.is_none() {
            return Ok(self);
        }
        let transformed = self.cached_transformed(exec)?;
        let representatives =
            find_metric_duplicates(&self.prepared, &self.rows, transformed, exec)?;
        if representatives == arange(self.rows.len()) {
            return Ok(self);
        }
        let rows = copy_rows(&self.rows, &representatives, exec)?;
        let space = Self::from_parts(rows, self.metric, self.params, self.has_fitted_params)?;
        Ok(Self { row_numbers: self.row_numbers, ..space })
    }

    #[cfg(test)]
    pub fn has_index(&self) -> bool {
        self.full_index.get().is_some()
    }

    fn fit(
        rows: Rows<'static>,
        multiplicities: &[f64],
        metric: Metric,
        params: &MetricParams,
        exec: &Exec,
    ) -> Result<Self> {
        let fitted = params.fit_missing(metric, &rows, multiplicities, exec)?;
        Self::from_parts(rows, metric, fitted, params.needs_fitting(metric))
    }

    /// Builds a space from deduplicated `rows` and fitted `params`.
    pub fn from_parts(
        rows: Rows<'static>,
        metric: Metric,
        params: MetricParams,
        has_fitted_params: bool,
    ) -> Result<Self> {
        ensure!(!rows.is_empty() && rows.width() > 0, InvalidInput, "there are no features");
        params.check(metric, rows.width())?;
        let prepared = PreparedMetric::new(metric, &params, &rows)?;
        let are_in_domain = prepared
            .transform
            .as_ref()
            .is_none_or(|transform| transform.check_domain(&rows).is_ok());
        Ok(Self {
            metric,
            params,
            has_fitted_params,
            are_in_domain,
            ..Self::with_prepared_metric(rows, prepared)
        })
    }

    /// Requires finite `points`.
    pub fn euclidean(points: Rows<'static>) -> Self {
        Self::with_prepared_metric(points, PreparedMetric::euclidean())
    }

    fn with_prepared_metric(rows: Rows<'static>, prepared: PreparedMetric) -> Self {
        Self {
            rows,
            metric: Metric::Euclidean,
            params: MetricParams::new(),
            merged_rows: None,
            has_fitted_params: false,
            prepared,
            are_in_domain: true,
            row_numbers: Vec::new(),
            transformed: OnceLock::new(),
            full_index: OnceLock::new(),
            subset_index: OnceLock::new(),
            weighted_mean: OnceLock::new(),
        }
    }

    /// Whether `params` were fitted to the rows, so that adding rows changes them.
    pub fn has_fitted_params(&self) -> bool {
        self.has_fitted_params
    }

    /// The parameters that the user passed to the fit.
    pub fn user_params(&self) -> MetricParams {
        if self.has_fitted_params { MetricParams::new() } else { self.params.clone() }
    }

    fn check_domain(&self, rows: &Rows<'_>) -> Result<()> {
        self.prepared.transform.as_ref().map_or(Ok(()), |transform| transform.check_domain(rows))
    }

    /// Validates query rows. The error names the first invalid row.
    pub fn check(&self, rows: &Rows<'_>) -> Result<()> {
        let (actual, expected) = (rows.width(), self.rows.width());
        ensure!(
            actual == expected,
            InvalidInput,
            "the rows have {actual} columns, but {expected} are expected"
        );
        PreparedMetric::check_rows(self.metric, &self.params, rows)?;
        if self.are_in_domain { self.check_domain(rows) } else { Ok(()) }
    }

    /// The transformed rows, and the measure that ranks their pairs by distance, up to rounding.
    pub fn transformed_rows(&self, exec: &Exec) -> Result<(&Rows<'static>, &Measure)> {
        Ok((self.cached_transformed(exec)?, &self.prepared.measure))
    }

    /// The mean of rows under this metric.
    pub fn weighted_mean(&self) -> &WeightedMean {
        self.weighted_mean.get_or_init(|| WeightedMean::new(self.metric, &self.params, &self.rows))
    }

    fn transform(&self, rows: &Rows<'_>, exec: &Exec) -> Result<Option<Rows<'static>>> {
        self.prepared.transform.as_ref().map(|transform| transform.apply(rows, exec)).transpose()
    }

    fn cached_transformed(&self, exec: &Exec) -> Result<&Rows<'static>> {
        Ok(cached(&self.transformed, || self.transform(&self.rows, exec))?
            .as_ref()
            .unwrap_or(&self.rows))
    }
}

/// Copies the rows `indices`, after a memory check.
fn copy_rows(rows: &Rows<'_>, indices: &[u32], exec: &Exec) -> Result<Rows<'static>> {
    // A sparse entry also has a 4-byte column index, and its vectors grow by doubling.
    let element_size = rows.stored().element_size();
    let bytes = if rows.is_sparse() { 2 * (element_size + 4) } else { element_size };
    crate::memory::check_memory(
        bytes as f64 * rows.stored().len() as f64,
        || format!("a copy of {} rows of {} columns", rows.len(), rows.width()),
        "use fewer rows or columns, or a narrower type",
    )?;
    rows.select_on(indices, exec)
}

/// For messages to a cluster's workers.
impl Serialize for MetricSpace {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (TypedRows::from(&self.rows), self.metric, &self.params, &self.row_numbers)
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for MetricSpace {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (rows, metric, params, row_numbers): (TypedRows<'_>, _, _, _) =
            Deserialize::deserialize(deserializer)?;
        let space =
            Rows::try_from(rows).and_then(|rows| Self::from_parts(rows, metric, params, false));
        Ok(Self { row_numbers, ..space.map_err(serde::de::Error::custom)? })
    }
}
