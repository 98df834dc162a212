//! The errors of a fit's embedded distances against its geodesic distances.

use crate::error::Result;
use crate::isomap::distortion::GeodesicPairs;
use crate::isomap::fit::Fit;
use crate::parallel::Exec;

impl Fit {
    pub fn residual_variance(&self, exec: &Exec) -> Result<Vec<f64>> {
        self.select_pairs(exec)?.rotate_to_principal_axes()?.residual_variance(exec)
    }

    pub fn reconstruction_error(&self, exec: &Exec) -> Result<f64> {
        self.select_pairs(exec)?.reconstruction_error(exec)
    }

    /// The relative RMS distance error of each row. NaN for rows outside the fitted component.
    pub fn point_errors(&self, exec: &Exec) -> Result<Vec<f64>> {
        let (blocks, unique) =
            (&self.out_of_sample_map(exec)?.blocks, &self.neighborhood.unique_rows);
        self.check_pairs_memory()?;
        let pairs = GeodesicPairs::sample(&self.embedding, blocks, &unique.multiplicities(), exec)?;
        let mut vertex_errors = vec![f64::NAN; unique.first.len()];
        for (vertex, error) in blocks.paths.order().iter().zip(pairs.point_errors(exec)?) {
            vertex_errors[vertex.index()] = error;
        }
        Ok(unique.vertex.iter().map(|&vertex| vertex_errors[vertex as usize]).collect())
    }

    /// Per vertex, `GeodesicPairs` holds its coordinates twice, and about 16 weights and sums.
    fn check_pairs_memory(&self) -> Result<()> {
        let (vertex_count, column_count) = self.embedding.coordinates.dim();
        let value_count = vertex_count as f64 * (2 * column_count + 16) as f64
            + self.neighborhood.row_count() as f64;
        let describe = || format!("evaluating an embedding of {vertex_count} rows");
        crate::memory::check_memory(8.0 * value_count, describe, "free some memory")
    }

    /// All pairs for an exact fit. A landmark fit samples new sources, since its landmarks would be
    /// a biased sample.
    fn select_pairs(&self, exec: &Exec) -> Result<GeodesicPairs<'static>> {
        let blocks = &self.out_of_sample_map(exec)?.blocks;
        self.check_pairs_memory()?;
        let multiplicities = &self.neighborhood.unique_rows.multiplicities();
        if !blocks.is_triangular() {
            return GeodesicPairs::sample(&self.embedding, blocks, multiplicities, exec);
        }
        let uncached = blocks.with_precision(blocks.precision);
        Ok(GeodesicPairs::new(&self.embedding, uncached, None, multiplicities))
    }
}
