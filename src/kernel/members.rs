//! The members of a dictionary with a built-in kernel.

use std::ops::Range;

use super::builtin::Builtin;
use super::dense;
use super::formula::{Formula, with_term};
use super::sparse::SparseMembers;
use super::terms::{AbsoluteDifference, SquaredDifference};
use super::warp::warp_rows;
use crate::error::Result;
use crate::memory;
use crate::rows::columns::ColumnIndex;
use crate::rows::{Row, Rows};
use crate::simd::tiles::{Block, LANES, Lanes, Panel, remove_row, row_of};

/// Sparse rows are stored as dense panels, which are faster than an inverted index, if they have at
/// most `ALWAYS_DENSE_COLUMNS` columns, or at most `MAX_DENSE_COLUMNS` columns and a density of at
/// least 1 / `MAX_DENSE_SPARSITY`.
const ALWAYS_DENSE_COLUMNS: usize = 32;
const MAX_DENSE_COLUMNS: usize = 4096;
const MAX_DENSE_SPARSITY: usize = 8;

/// Sparse rows pushed between memory checks.
const MEMORY_CHECK_INTERVAL: usize = 256;

/// Stored rows. The first row fixes the column count, the storage layout, and whether the rows are
/// returned as sparse.
#[derive(Clone, Debug, Default)]
pub(crate) struct Members {
    len: usize,
    width: usize,
    sparse: bool,
    panels: Vec<Panel>,
    /// Inverted index that holds the rows instead of `panels`, if present.
    index: Option<SparseMembers>,
    /// The rows as each warped leaf kernel sees them, by leaf index. They are incomplete in a store
    /// whose kernel has changed, which can only be read back.
    warped: Vec<Members>,
}

impl Members {
    /// An empty store with an explicit column count and layout.
    pub(crate) fn empty(width: usize, sparse: bool, indexed: bool) -> Self {
        Self {
            len: 0,
            width,
            sparse,
            panels: Vec::new(),
            index: indexed.then(SparseMembers::default),
            warped: Vec::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The column count, or 0 before the first row.
    #[inline]
    pub(crate) fn width(&self) -> usize {
        self.width
    }

    pub(crate) fn is_sparse(&self) -> bool {
        self.sparse
    }

    #[inline]
    pub(super) fn is_indexed(&self) -> bool {
        self.index.is_some()
    }

    /// Bytes to check for before pushing `row`, including the pushes up to the next check.
    pub(super) fn bytes_needed(&self, row: Row<'_>) -> f64 {
        let indexed = if self.width == 0 { row.columns.is_some() } else { self.is_indexed() };
        if indexed && self.len % MEMORY_CHECK_INTERVAL == MEMORY_CHECK_INTERVAL - 1 {
            (MEMORY_CHECK_INTERVAL * ColumnIndex::BYTES_PER_ENTRY) as f64 * row.values.len() as f64
        } else if !indexed && self.len.is_multiple_of(LANES) {
            size_of::<Lanes>() as f64 * row.width as f64
        } else {
            0.0
        }
    }

    /// An empty store whose layout suits `row`.
    fn with_layout_for(row: Row<'_>) -> Self {
        let is_dense = row.width
            <= (MAX_DENSE_SPARSITY * row.values.len())
                .clamp(ALWAYS_DENSE_COLUMNS, MAX_DENSE_COLUMNS);
        let sparse = row.columns.is_some();
        Self::empty(row.width, sparse, sparse && !is_dense)
    }

    /// An empty store, with capacity for `rows` if they will be held in an inverted index.
    pub(super) fn with_column_capacity(rows: &Rows<'_>) -> Result<Self> {
        let mut members = rows.iter().next().map(Self::with_layout_for).unwrap_or_default();
        if let Some(index) = &mut members.index {
            let bytes = ColumnIndex::BYTES_PER_ENTRY as f64 * rows.values().len() as f64;
            let what = || format!("an index of {} sparse rows", rows.len());
            memory::check_memory(bytes, what, "use fewer rows")?;
            *index = SparseMembers::with_column_capacity(rows);
        }
        Ok(members)
    }

    pub(super) fn push(&mut self, kernel: &Builtin, row: Row<'_>) {
        if self.width == 0 {
            *self = Self::with_layout_for(row);
        }
        let mut leaf_count = 0;
        kernel.for_each_leaf(&mut |leaf| {
            leaf_count += 1;
            let Some(warps) = leaf.warps() else { return };
            self.warped.resize_with(self.warped.len().max(leaf_count), Self::default);
            let warped = warp_rows(warps, [row].into_iter());
            self.warped[leaf_count - 1].push(&Builtin::linear(), warped.row(0));
        });
        if let Some(index) = &mut self.index {
            index.push(kernel, row);
        } else {
            if self.len.is_multiple_of(LANES) {
                self.panels.push(vec![Lanes::ZERO; self.width]);
            }
            let (panel, lane) = (&mut self.panels[self.len / LANES], self.len % LANES);
            row.entries().for_each(|(column, value)| panel[column].0[lane] = value);
        }
        self.len += 1;
    }

    pub(super) fn remove(&mut self, member: usize) {
        for warped in &mut self.warped {
            if warped.len == self.len { warped.remove(member) } else { *warped = Self::default() }
        }
        match &mut self.index {
            Some(index) => index.remove(member),
            None => remove_row(&mut self.panels, self.len, member),
        }
        self.len -= 1;
    }

    /// Writes the sums over columns of `leaf`, which is number `leaf_index` in the kernel
    /// expression.
    #[inline]
    pub(super) fn write_sums(
        &self,
        leaf: &Builtin,
        leaf_index: usize,
        columns: Range<usize>,
        batch: &Rows<'_>,
        rows: &[usize],
        out: &mut Block,
    ) {
        match leaf.warps() {
            _ if columns.is_empty() => {}
            None => self.write_unwarped_sums(leaf, leaf_index, columns, batch, rows, out),
            Some(warps) => {
                let warped = warp_rows(warps, rows.iter().map(|&row| batch.row(row)));
                let rows = Vec::from_iter(0..rows.len());
                self.warped[leaf_index].write_unwarped_sums(leaf, 0, columns, &warped, &rows, out);
            }
        }
    }

    fn write_unwarped_sums(
        &self,
        leaf: &Builtin,
        leaf_index: usize,
        columns: Range<usize>,
        batch: &Rows<'_>,
        rows: &[usize],
        out: &mut Block,
    ) {
        let panels = &self.panels;
        match (&self.index, leaf.column_gammas()) {
            (Some(index), gammas) => with_term!(leaf.formula, T => {
                index.write_sums::<T>(gammas, leaf_index, columns, batch, rows, out)
            }),
            (None, None) => with_term!(leaf.formula, T => {
                dense::write_sums::<T, false>(&[], panels, columns, batch, rows, out)
            }),
            (None, Some(gammas)) if matches!(leaf.formula, Formula::Laplacian { .. }) => {
                dense::write_sums::<AbsoluteDifference, true>(
                    gammas, panels, columns, batch, rows, out,
                )
            }
            (None, Some(gammas)) => dense::write_sums::<SquaredDifference, true>(
                gammas, panels, columns, batch, rows, out,
            ),
        }
    }

    /// A copy of all members in their storage layout, for serialization.
    pub(crate) fn to_stored_rows(&self) -> Rows<'static> {
        self.copy_rows(0..self.len, self.is_indexed())
    }

    /// A copy of `members`, sparse if the first row was sparse.
    pub(crate) fn to_rows(&self, members: Range<usize>) -> Rows<'static> {
        self.copy_rows(members, self.sparse)
    }

    fn copy_rows(&self, members: Range<usize>, sparse: bool) -> Rows<'static> {
        let mut values = Vec::new();
        if !sparse {
            members.clone().for_each(|member| values.extend(row_of(&self.panels, member)));
            return Rows::dense(members.len(), self.width, values);
        }
        let mut starts = vec![0];
        let mut columns = Vec::new();
        for member in members {
            let mut store = |(column, value): (usize, f64)| {
                if value != 0.0 {
                    columns.push(column as u32);
                    values.push(value);
                }
            };
            match &self.index {
                Some(index) => index.row(member, self.width).entries().for_each(&mut store),
                None => row_of(&self.panels, member).enumerate().for_each(&mut store),
            }
            starts.push(values.len());
        }
        Rows::sparse(self.width, starts, columns, values).expect("members are valid rows")
    }
}
