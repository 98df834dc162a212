//! Per-row statistics for validation, computed in one pass over the matrix.

use crate::rows::Row;
use crate::simd::vectorized;

/// A row's diagonal entry, and the range and count of its finite off-diagonal entries.
#[derive(Clone, Copy)]
pub(crate) struct RowStats {
    /// Zero if it is not stored, infinite or NaN.
    pub diagonal: f64,
    pub min: f64,
    pub max: f64,
    pub count: usize,
    /// Whether some entry is NaN.
    pub has_nan: bool,
}

impl RowStats {
    pub fn new(index: usize, row: Row<'_>) -> Self {
        let diagonal_offset = match row.columns {
            Some(columns) => columns.binary_search(&(index as u32)).ok(),
            None => Some(index),
        };
        let diagonal = diagonal_offset.map_or(0.0, |offset| row.values[offset]);
        let mut stats = Self {
            diagonal: if diagonal < f64::INFINITY { diagonal } else { 0.0 },
            min: f64::INFINITY,
            max: 0.0,
            count: 0,
            has_nan: diagonal.is_nan(),
        };
        match diagonal_offset {
            Some(offset) => {
                stats.include(&row.values[..offset]);
                stats.include(&row.values[offset + 1..]);
            }
            None => stats.include(row.values),
        }
        stats
    }

    fn include(&mut self, values: &[f64]) {
        let (chunks, remainder) = values.as_chunks::<8>();
        match vectorized!(_ => finite_range(chunks)) {
            Some([min, max]) => {
                self.min = self.min.min(min);
                self.max = self.max.max(max);
                self.count += 8 * chunks.len();
                self.include_each(remainder);
            }
            None => self.include_each(values),
        }
    }

    fn include_each(&mut self, values: &[f64]) {
        self.has_nan |= values.iter().any(|value| value.is_nan());
        for &value in values.iter().filter(|&&value| value < f64::INFINITY) {
            self.min = self.min.min(value);
            self.max = self.max.max(value);
            self.count += 1;
        }
    }
}

/// The minimum and maximum of `chunks`, or `None` if some value is not finite.
#[inline(always)]
fn finite_range(chunks: &[[f64; 8]]) -> Option<[f64; 2]> {
    let mut min = [f64::INFINITY; 8];
    let mut max = [0.0; 8];
    // Stays zero unless a value is infinite or NaN.
    let mut nan_probe = [0.0; 8];
    for values in chunks {
        for lane in 0..8 {
            let value = values[lane];
            min[lane] = if value < min[lane] { value } else { min[lane] };
            max[lane] = if value > max[lane] { value } else { max[lane] };
            nan_probe[lane] += 0.0 * value;
        }
    }
    let min = min.into_iter().fold(f64::INFINITY, f64::min);
    (nan_probe == [0.0; 8]).then(|| [min, max.into_iter().fold(0.0, f64::max)])
}
