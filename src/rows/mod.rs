//! Feature rows, dense or sparse, borrowed or owned.

pub(crate) mod columns;
mod select;
mod serialization;
mod values;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

pub(crate) use serialization::TypedRows;
pub use values::Element;
pub(crate) use values::{Values, widen, with_slice};

use crate::error::{Error, Result, ensure};

/// A matrix with one sample in each row.
///
/// Make dense rows with `into()` from an `ndarray` matrix or view of any [`Element`], and sparse
/// ones with [`Rows::sparse`]. A view in row-major order is borrowed, not copied.
#[derive(Clone, Debug)]
pub struct Rows<'a> {
    len: usize,
    width: usize,
    values: Values<'a>,
    pattern: Option<Pattern<'a>>,
    /// A lazily built `f64` copy of values that are stored in a smaller type.
    widened: OnceLock<Vec<f64>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Pattern<'a> {
    starts: Cow<'a, [usize]>,
    columns: Cow<'a, [u32]>,
}

/// One row of [`Rows`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row<'a> {
    pub(crate) width: usize,
    /// Every value of a dense row; the stored values of a sparse one.
    pub(crate) values: &'a [f64],
    /// For a sparse row, the strictly ascending column of each value.
    pub(crate) columns: Option<&'a [u32]>,
}

impl<'a> Rows<'a> {
    /// Compressed sparse rows: row `i` has `values[starts[i]..starts[i + 1]]`, in the same range of
    /// `columns`. Within a row, the columns must be strictly ascending.
    pub fn sparse(
        width: usize,
        starts: impl Into<Cow<'a, [usize]>>,
        columns: impl Into<Cow<'a, [u32]>>,
        values: impl Into<Cow<'a, [f64]>>,
    ) -> Result<Self> {
        Self::sparse_of(width, starts, columns, values.into())
    }

    /// Like [`Self::sparse`], for values of any [`Element`].
    pub fn sparse_of<T: Element>(
        width: usize,
        starts: impl Into<Cow<'a, [usize]>>,
        columns: impl Into<Cow<'a, [u32]>>,
        values: impl Into<Cow<'a, [T]>>,
    ) -> Result<Self> {
        let pattern = Pattern { starts: starts.into(), columns: columns.into() };
        let len = pattern.starts.len().saturating_sub(1);
        let rows = Self::from_parts(len, width, T::store(values.into()), Some(pattern));
        rows.check_structure()?;
        Ok(rows)
    }

    /// Requires `values.len() == len * width`.
    pub(crate) fn dense(len: usize, width: usize, values: impl Into<Cow<'a, [f64]>>) -> Self {
        Self::dense_of(len, width, values.into())
    }

    /// Like [`Self::dense`], for values of any type.
    pub(crate) fn dense_of<T: Element>(len: usize, width: usize, values: Cow<'a, [T]>) -> Self {
        Self::from_parts(len, width, T::store(values), None)
    }

    fn from_parts(
        len: usize,
        width: usize,
        values: Values<'a>,
        pattern: Option<Pattern<'a>>,
    ) -> Self {
        Self { len, width, values, pattern, widened: OnceLock::new() }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Whether only some values of each row are stored.
    pub fn is_sparse(&self) -> bool {
        self.pattern.is_some()
    }

    /// The fraction of the matrix's entries that are stored.
    pub(crate) fn density(&self) -> f64 {
        self.values.len() as f64 / (self.len as f64 * self.width as f64)
    }

    /// Iterates over the rows. If they are not `f64`, this caches an `f64` copy.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> + Clone {
        (0..self.len).map(|index| self.row(index))
    }

    /// Converts borrowed rows into owned ones.
    pub fn into_owned(self) -> Rows<'static> {
        let pattern = self.pattern.map(|pattern| Pattern {
            starts: pattern.starts.into_owned().into(),
            columns: pattern.columns.into_owned().into(),
        });
        Rows::from_parts(self.len, self.width, self.values.into_owned(), pattern)
    }

    /// The range of row `index` in the value array.
    #[inline]
    fn span(&self, index: usize) -> Range<usize> {
        match &self.pattern {
            None => index * self.width..(index + 1) * self.width,
            Some(pattern) => pattern.starts[index]..pattern.starts[index + 1],
        }
    }

    /// The offset in the value array of the sparse entry (`index`, `column`), if it is stored.
    #[inline]
    pub(crate) fn offset(&self, index: usize, column: usize) -> Option<usize> {
        let offset = self.columns(index).binary_search(&(column as u32)).ok()?;
        Some(self.span(index).start + offset)
    }

    #[inline]
    fn row_of<'b>(&'b self, span: Range<usize>, values: &'b [f64]) -> Row<'b> {
        let columns = self.pattern.as_ref().map(|pattern| &pattern.columns[span]);
        Row { width: self.width, values, columns }
    }

    /// Borrows row `index`. Unless the values are `f64`, this caches an `f64` copy of all rows;
    /// [`Self::read`] does not.
    #[inline]
    pub(crate) fn row(&self, index: usize) -> Row<'_> {
        let span = self.span(index);
        self.row_of(span.clone(), &self.values()[span])
    }

    /// Row `index`, converted into `buffer` unless it is `f64` already.
    #[inline]
    pub(crate) fn read<'b>(&'b self, index: usize, buffer: &'b mut Vec<f64>) -> Row<'b> {
        let span = self.span(index);
        if let Values::F64(values) = &self.values {
            return self.row_of(span.clone(), &values[span]);
        }
        self.values.widen_into(span.clone(), buffer);
        self.row_of(span, buffer)
    }

    /// All stored values in row-major order. Unless they are `f64`, this caches an `f64` copy.
    #[inline]
    pub(crate) fn values(&self) -> &[f64] {
        match &self.values {
            Values::F64(values) => values,
            stored => self.widened.get_or_init(|| {
                let mut converted = Vec::new();
                stored.widen_into(0..stored.len(), &mut converted);
                converted
            }),
        }
    }

    /// All stored values in their own type, row after row.
    pub(crate) fn stored(&self) -> &Values<'a> {
        &self.values
    }

    /// A copy of the rows `indices`, with the same element type.
    pub(crate) fn select(&self, indices: impl ExactSizeIterator<Item = usize>) -> Rows<'static> {
        with_slice!(&self.values, values => {
            self.gather(indices.map(|index| (&values[self.span(index)], self.columns(index))))
        })
    }

    /// A dense `f64` copy of the rows `indices`.
    pub(crate) fn copy_as_dense(&self, indices: &[u32]) -> Rows<'static> {
        let (mut values, mut buffer) = (vec![0.0; indices.len() * self.width], Vec::new());
        for (&index, out) in indices.iter().zip(values.chunks_mut(self.width)) {
            self.read(index as usize, &mut buffer).write_dense(out);
        }
        Rows::dense(indices.len(), self.width, values)
    }

    /// The number of values that a row stores.
    pub(crate) fn stored_count(&self, index: usize) -> usize {
        self.span(index).len()
    }

    fn columns(&self, index: usize) -> &[u32] {
        self.pattern.as_ref().map_or(&[], |pattern| &pattern.columns[self.span(index)])
    }

    /// Builds rows with the column count and storage format of `self`, from each row's values and
    /// column indices.
    fn gather<'b, T: Element>(
        &self,
        rows: impl ExactSizeIterator<Item = (&'b [T], &'b [u32])>,
    ) -> Rows<'static> {
        let len = rows.len();
        let mut values = Vec::with_capacity(if self.is_sparse() { 0 } else { len * self.width });
        let mut starts = vec![0];
        let mut columns = Vec::new();
        for (row, stored) in rows {
            values.extend_from_slice(row);
            if self.is_sparse() {
                columns.extend_from_slice(stored);
                starts.push(columns.len());
            }
        }
        let pattern =
            self.is_sparse().then(|| Pattern { starts: starts.into(), columns: columns.into() });
        Rows::from_parts(len, self.width, T::store(values.into()), pattern)
    }

    /// Fails, naming the row, if any value is NaN or infinite.
    pub(crate) fn check_finite(&self) -> Result<()> {
        // Without an early exit, the common case is one vectorized scan.
        let is_finite = match &self.values {
            Values::F64(values) => values.iter().fold(true, |all, x| all & x.is_finite()),
            Values::F32(values) => values.iter().fold(true, |all, x| all & x.is_finite()),
            Values::U8(_) | Values::I8(_) | Values::U16(_) | Values::I16(_) => true,
        };
        if is_finite {
            return Ok(());
        }
        let mut buffer = Vec::new();
        for index in 0..self.len {
            let values = self.read(index, &mut buffer).values;
            let has_nan = values.iter().any(|value| value.is_nan());
            ensure!(!has_nan, InvalidInput, "row {index} contains NaN");
            let has_infinity = values.iter().any(|value| value.is_infinite());
            ensure!(!has_infinity, InvalidInput, "row {index} contains infinity");
        }
        Ok(())
    }

    /// Validates the shape and, for sparse rows, the CSR structure.
    pub(crate) fn check_structure(&self) -> Result<()> {
        let Some(Pattern { starts, columns }) = &self.pattern else {
            let size = self.len.checked_mul(self.width);
            ensure!(
                size == Some(self.values.len()),
                InvalidInput,
                "the matrix has {} values, but its shape is {} by {}",
                self.values.len(),
                self.len,
                self.width
            );
            return Ok(());
        };
        ensure!(
            self.width < u32::MAX as usize,
            InvalidInput,
            "sparse rows can have at most {} columns",
            u32::MAX - 1
        );
        ensure!(
            starts.len().checked_sub(1) == Some(self.len)
                && starts[0] == 0
                && starts.is_sorted()
                && starts[self.len] == columns.len()
                && columns.len() == self.values.len(),
            InvalidInput,
            "the row starts of a sparse matrix must ascend from 0 to the number of its values"
        );
        for (index, &[start, end]) in starts.array_windows().enumerate() {
            let columns = &columns[start..end];
            let is_in_bounds = columns.last().is_none_or(|&last| (last as usize) < self.width);
            if is_in_bounds && columns.is_sorted_by(|a, b| a < b) {
                continue;
            }
            ensure!(
                !columns.contains(&u32::MAX),
                InvalidInput,
                "sparse row {index} has the column -1, which is the padding of a neighbor search \
                 that found too few; drop the padded entries before making the matrix"
            );
            return Err(Error::InvalidInput(format!(
                "the columns of sparse row {index} must be strictly ascending and below {}",
                self.width
            )));
        }
        Ok(())
    }
}

/// Rows are equal if their values are, whatever their element types.
impl PartialEq for Rows<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.len, self.width) == (other.len, other.width)
            && self.pattern == other.pattern
            && (0..self.values.len())
                .all(|position| self.values.get(position) == other.values.get(position))
    }
}

impl<'a, T: Element> From<ArrayView2<'a, T>> for Rows<'a> {
    fn from(view: ArrayView2<'a, T>) -> Self {
        let values = match view.to_slice() {
            Some(values) => Cow::Borrowed(values),
            None => view.iter().copied().collect(),
        };
        Self::dense_of(view.nrows(), view.ncols(), values)
    }
}

impl<'a, T: Element> From<&'a Array2<T>> for Rows<'a> {
    fn from(array: &'a Array2<T>) -> Self {
        array.view().into()
    }
}

impl<'a> From<&'a Rows<'_>> for Rows<'a> {
    fn from(rows: &'a Rows<'_>) -> Self {
        let pattern = rows.pattern.as_ref().map(|pattern| Pattern {
            starts: Cow::Borrowed(&*pattern.starts),
            columns: Cow::Borrowed(&*pattern.columns),
        });
        Self::from_parts(rows.len, rows.width, rows.values.borrowed(), pattern)
    }
}

impl<'a> From<&'a [f64]> for Row<'a> {
    #[inline]
    fn from(values: &'a [f64]) -> Self {
        Self { width: values.len(), values, columns: None }
    }
}

impl<'a> Row<'a> {
    /// The number of columns.
    pub fn width(self) -> usize {
        self.width
    }

    /// The stored values with their columns, ascending.
    #[inline]
    pub fn entries(self) -> impl ExactSizeIterator<Item = (usize, f64)> + Clone + 'a {
        let column = move |position: usize| {
            self.columns.map_or(position, |columns| columns[position] as usize)
        };
        self.values.iter().enumerate().map(move |(position, &value)| (column(position), value))
    }

    /// The value in one column.
    pub(crate) fn get(self, column: usize) -> f64 {
        let offset = self.columns.map_or(Ok(column), |all| all.binary_search(&(column as u32)));
        offset.map_or(0.0, |offset| self.values[offset])
    }

    /// Writes the values into their columns of `out`, whose others must be zero already.
    #[inline]
    pub(crate) fn write_dense(self, out: &mut [f64]) {
        match self.columns {
            None => out.copy_from_slice(self.values),
            Some(_) => self.entries().for_each(|(column, value)| out[column] = value),
        }
    }

    /// The row as a dense slice. A sparse row is expanded into `buffer`.
    #[inline]
    pub(crate) fn as_dense<'b>(self, buffer: &'b mut Vec<f64>) -> &'b [f64]
    where
        'a: 'b,
    {
        if self.columns.is_none() {
            return self.values;
        }
        buffer.clear();
        buffer.resize(self.width, 0.0);
        self.write_dense(buffer);
        buffer
    }

    /// Calls `visit(column, lhs, rhs)` for each column that either row stores, ascending.
    #[inline]
    pub(crate) fn zip(self, other: Row<'_>, mut visit: impl FnMut(usize, f64, f64)) {
        let column = |row: Row<'_>, position: usize| match row.columns {
            _ if position == row.values.len() => usize::MAX,
            Some(columns) => columns[position] as usize,
            None => position,
        };
        let (mut i, mut j) = (0, 0);
        while i < self.values.len() || j < other.values.len() {
            let (a, b) = (column(self, i), column(other, j));
            let lhs = if a <= b { self.values[i] } else { 0.0 };
            let rhs = if b <= a { other.values[j] } else { 0.0 };
            visit(a.min(b), lhs, rhs);
            i += usize::from(a <= b);
            j += usize::from(b <= a);
        }
    }
}
