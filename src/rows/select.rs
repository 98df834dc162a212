//! Row selection and concatenation.

use super::{Element, Pattern, Rows, with_slice};
use crate::error::Result;
use crate::parallel::Exec;

/// Target number of values copied per parallel task.
const VALUES_PER_TASK: usize = 1 << 18;

impl Rows<'_> {
    /// Like [`Self::select`], in parallel. Requires at least one column.
    pub(crate) fn select_on(&self, selected: &[u32], exec: &Exec) -> Result<Rows<'static>> {
        if self.is_sparse() {
            return Ok(self.select(selected.iter().map(|&row| row as usize)));
        }
        with_slice!(&self.values, values => self.select_dense(values, selected, exec))
    }

    fn select_dense<T: Element>(
        &self,
        values: &[T],
        selected: &[u32],
        exec: &Exec,
    ) -> Result<Rows<'static>> {
        let width = self.width;
        let batch = VALUES_PER_TASK.div_ceil(width);
        let mut copy = vec![T::default(); selected.len() * width];
        exec.each(
            selected.chunks(batch).zip(copy.chunks_mut(batch * width)),
            |(selected, copy)| {
                for (&row, out) in selected.iter().zip(copy.chunks_exact_mut(width)) {
                    out.copy_from_slice(&values[row as usize * width..][..width]);
                }
            },
        )?;
        Ok(Rows::dense_of(selected.len(), width, copy.into()))
    }

    /// The rows `selected` of `self`, followed by all rows of `appended`, which has the same column
    /// count. The result is sparse if `self` is. It has their common element type, or else `f64`.
    pub(crate) fn select_and_append(&self, selected: &[u32], appended: &Rows<'_>) -> Rows<'static> {
        let same_type =
            with_slice!(&self.values, values => self.stack_same_type(values, selected, appended));
        same_type.unwrap_or_else(|| self.stack_as_f64(selected, appended))
    }

    fn stack_same_type<T: Element>(
        &self,
        values: &[T],
        selected: &[u32],
        appended: &Rows<'_>,
    ) -> Option<Rows<'static>> {
        let added =
            T::slice(&appended.values).filter(|_| self.is_sparse() == appended.is_sparse())?;
        let row = |index: usize| match selected.get(index) {
            Some(&row) => (&values[self.span(row as usize)], self.columns(row as usize)),
            None => (
                &added[appended.span(index - selected.len())],
                appended.columns(index - selected.len()),
            ),
        };
        Some(self.gather((0..selected.len() + appended.len).map(row)))
    }

    fn stack_as_f64(&self, selected: &[u32], appended: &Rows<'_>) -> Rows<'static> {
        let len = selected.len() + appended.len;
        let mut values = Vec::with_capacity(if self.is_sparse() { 0 } else { len * self.width });
        let mut starts = vec![0];
        let mut columns = Vec::new();
        let mut buffer = Vec::new();
        let selected_rows = selected.iter().map(|&row| (self, row as usize));
        for (rows, row) in selected_rows.chain((0..appended.len).map(|row| (appended, row))) {
            let row = rows.read(row, &mut buffer);
            if self.is_sparse() {
                for (column, value) in row.entries().filter(|entry| entry.1 != 0.0) {
                    columns.push(column as u32);
                    values.push(value);
                }
                starts.push(values.len());
            } else {
                let start = values.len();
                values.resize(start + self.width, 0.0);
                row.write_dense(&mut values[start..]);
            }
        }
        let pattern =
            self.is_sparse().then(|| Pattern { starts: starts.into(), columns: columns.into() });
        Rows::from_parts(len, self.width, super::Values::F64(values.into()), pattern)
    }
}
