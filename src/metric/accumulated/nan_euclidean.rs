//! The Euclidean distance of rows with missing values.

use super::{Accumulator, Sums};
use crate::error::{Result, ensure};
use crate::metric::is_present;
use crate::rows::Rows;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct NanEuclidean {
    /// A value that is treated as NaN.
    pub missing_value: f64,
    pub squared: bool,
}

impl NanEuclidean {
    pub fn check_rows(rows: &Rows<'_>, missing_value: f64) -> Result<()> {
        let mut buffer = Vec::new();
        for index in 0..rows.len() {
            let row = rows.read(index, &mut buffer);
            let is_infinite = |value: &f64| value.is_infinite() && *value != missing_value;
            ensure!(
                !row.values.iter().any(is_infinite),
                InvalidInput,
                "row {index} contains infinity"
            );
            let has_zeros = row.values.len() < row.width && missing_value != 0.0;
            let has_values = has_zeros || row.values.iter().any(|&x| is_present(x, missing_value));
            ensure!(has_values, InvalidInput, "row {index} has no values: all are NaN or missing");
        }
        Ok(())
    }

    /// The number of columns that are present in both rows.
    #[inline(always)]
    fn count_present(self, counted: f64, column_count: f64) -> f64 {
        if self.missing_value == 0.0 { counted } else { column_count - counted }
    }
}

impl Accumulator for NanEuclidean {
    /// The second sum counts the missing columns. If `missing_value` is 0 it counts the present
    /// ones instead, because two zeros must add 0.
    #[inline(always)]
    fn column_terms(self, a: f64, b: f64, _weight: f64) -> Sums {
        let both = is_present(a, self.missing_value) & is_present(b, self.missing_value);
        let difference = if both { a - b } else { 0.0 };
        let (if_present, if_missing) =
            if self.missing_value == 0.0 { (1.0, 0.0) } else { (0.0, 1.0) };
        [difference * difference, if both { if_present } else { if_missing }, 0.0]
    }

    #[inline(always)]
    fn finish(self, [squares, counted, _]: Sums, column_count: f64) -> f64 {
        let square = squares / self.count_present(counted, column_count) * column_count;
        if self.squared { square } else { square.sqrt() }
    }

    /// The count in `sums[1]` has no rounding error.
    #[inline(always)]
    fn lower_bound(self, sums: Sums, error_bounds: Sums, column_count: f64) -> f64 {
        self.finish([(sums[0] - error_bounds[0]).max(0.0), sums[1], 0.0], column_count)
    }
}
