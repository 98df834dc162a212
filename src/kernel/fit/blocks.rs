//! The blocks of rows over which the likelihood is a product.

use ndarray::ArrayView2;

/// Up to this row count, the likelihood is exact. A block of n rows takes n³ multiply-adds.
const MAX_SINGLE_BLOCK_ROWS: usize = 384;

/// Rows per random block, and the maximum number of such blocks. The information about a weak
/// signal grows with the number of pairs within blocks.
const RANDOM_BLOCK_ROWS: usize = 256;
const MAX_RANDOM_BLOCKS: usize = 4;

/// Rows per block of nearest neighbors, when the blocks cover only a subset of the rows.
const LOCAL_BLOCK_ROWS: usize = 128;

/// Random blocks that stay beside the local ones, so that long length scales remain determined.
const RETAINED_RANDOM_BLOCKS: usize = 2;

/// Blocks of consecutive rows, which are in random order.
pub(super) fn split_randomly(row_count: usize, max_rows: usize) -> Vec<Vec<usize>> {
    let row_count = row_count.min(max_rows).min(MAX_RANDOM_BLOCKS * RANDOM_BLOCK_ROWS);
    let block_count =
        if row_count <= MAX_SINGLE_BLOCK_ROWS { 1 } else { row_count.div_ceil(RANDOM_BLOCK_ROWS) };
    let rows: Vec<usize> = (0..row_count).collect();
    rows.chunks(row_count.div_ceil(block_count)).map(<[usize]>::to_vec).collect()
}

/// Disjoint blocks of nearest neighbors among `points`, with at most `max_rows` rows in all.
pub(super) fn split_locally(
    points: ArrayView2<'_, f64>,
    mut blocks: Vec<Vec<usize>>,
    max_rows: usize,
) -> Vec<Vec<usize>> {
    let row_count = points.nrows();
    let mut block_rows = LOCAL_BLOCK_ROWS;
    if row_count <= max_rows {
        blocks.clear();
        block_rows = row_count.div_ceil(row_count.div_ceil(MAX_SINGLE_BLOCK_ROWS));
    }
    blocks.truncate(RETAINED_RANDOM_BLOCKS.min(blocks.len() / 2));
    let mut used_rows: usize = blocks.iter().map(Vec::len).sum();
    let mut remaining: Vec<(f64, usize)> = (used_rows..row_count).map(|row| (0.0, row)).collect();
    while used_rows < max_rows
        && let Some(center) = remaining.iter().map(|&(_, row)| row).min()
    {
        let center = points.row(center);
        for (distance, row) in &mut remaining {
            *distance = points.row(*row).iter().zip(center).map(|(a, b)| (a - b).powi(2)).sum();
        }
        let size = block_rows.min(remaining.len());
        remaining.select_nth_unstable_by(size - 1, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let mut block: Vec<usize> = remaining.drain(..size).map(|(_, row)| row).collect();
        block.sort_unstable();
        blocks.push(block);
        used_rows += size;
    }
    blocks
}
