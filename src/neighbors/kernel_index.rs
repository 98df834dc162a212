//! Brute-force search under a kernel's distance.

use super::{CallbackSearch, Index, Search, Searchable, Tiling};
use crate::adjacency::{Adjacency, arange};
use crate::error::Result;
use crate::metric::KernelDistance;
use crate::parallel::Exec;
use crate::rows::Rows;

/// Values per side of a tile. Packing a row costs dozens of kernel values, so tiles are large.
const TILE_VALUES: usize = 1 << 18;
const MIN_TILE_ROWS: usize = 8;
const MAX_TILE_ROWS: usize = 512;

pub(crate) fn choose_kernel_tiling(rows: &Rows<'_>) -> Tiling {
    let values_per_row = 1 + rows.stored().len() / rows.len();
    let side = (TILE_VALUES / values_per_row).clamp(MIN_TILE_ROWS, MAX_TILE_ROWS);
    Tiling { queries: side, candidates: side, parallel: true, symmetric: true }
}

impl Index for KernelDistance {
    fn search(
        &self,
        rows: &Rows<'_>,
        queries: &Rows<'_>,
        search: Search<'_>,
        exec: &Exec,
    ) -> Result<Adjacency> {
        let pairs = |query_indices: &[u32], vertices: &[u32], out: &mut Vec<f64>| {
            self.fill_tile(queries, query_indices, rows, vertices, out)
        };
        let tiling = choose_kernel_tiling(rows);
        CallbackSearch { distances: &pairs, tiling, row_numbers: &arange(rows.len()) }
            .search(search, exec)
    }
}
