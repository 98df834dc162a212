//! Trustworthiness and continuity (Venna and Kaski, 2001), for an embedding from any method.
//!
//! Both find each row's neighbors in one space, and rank these *targets* among all the rows in the
//! other. A rank is a count of nearer rows, so nothing is sorted and no distance matrix is stored.

mod dispatch;
mod duplicates;
mod input_space;
mod kd_tree;
mod penalty;
#[cfg(test)]
mod tests;

pub(crate) use input_space::Kind as OriginalKind;
pub use input_space::Original;
pub(crate) use kd_tree::RankTree;
pub(crate) use penalty::Penalty;

use crate::error::{Result, ensure};
use crate::metric::Metric;
use crate::parallel::Control;
use crate::rows::Rows;

/// A neighbor takes a list entry, and a target, an interval and a count in a `RankCounter`.
const BYTES_PER_NEIGHBOR: f64 = 56.0;
const BYTES_PER_ROW: f64 = 160.0;

/// The extent to which neighbors in `embedding` are also near in `original`: 1 at best, and about
/// 0.5 for a random embedding. Rows at equal distances are ranked by their index.
///
/// `neighbors` must be less than half the number of rows.
///
/// ```
/// use isospan::{Control, Metric, Original, ndarray::array, trustworthiness};
///
/// let rows = array![[0.0, 0.0], [1.0, 0.0], [3.0, 0.0], [0.4, 5.0]];
/// let embedding = array![[0.0], [1.0], [3.0], [0.4]];
/// let original = Original::rows(&rows, Metric::Euclidean);
/// assert_eq!(trustworthiness(original, &embedding, 1, &Control::new())?, 0.5);
/// # Ok::<(), isospan::Error>(())
/// ```
pub fn trustworthiness<'a>(
    original: Original<'_>,
    embedding: impl Into<Rows<'a>>,
    neighbors: usize,
    control: &Control,
) -> Result<f64> {
    let embedding = Original::rows(embedding, Metric::Euclidean);
    check_row_counts(&original, &embedding)?;
    score_ranks(embedding, original, neighbors, control)
}

/// The extent to which neighbors in `original` stay near in `embedding`. It is
/// [`trustworthiness`] with the roles of the two spaces swapped.
pub fn continuity<'a>(
    original: Original<'_>,
    embedding: impl Into<Rows<'a>>,
    neighbors: usize,
    control: &Control,
) -> Result<f64> {
    let embedding = Original::rows(embedding, Metric::Euclidean);
    check_row_counts(&original, &embedding)?;
    score_ranks(original, embedding, neighbors, control)
}

fn check_row_counts(original: &Original<'_>, embedding: &Original<'_>) -> Result<()> {
    let (expected, actual) = (original.len(), embedding.len());
    ensure!(
        expected == actual,
        InvalidInput,
        "the original data has {expected} rows, but the embedding has {actual}"
    );
    Ok(())
}

/// Finds neighbors in `searched`, and scores their ranks in `ranked`.
fn score_ranks(
    searched: Original<'_>,
    ranked: Original<'_>,
    neighbors: usize,
    control: &Control,
) -> Result<f64> {
    let row_count = searched.len();
    ensure!(row_count <= i32::MAX as usize, InvalidInput, "there can be at most {} rows", i32::MAX);
    ensure!(
        0 < neighbors && neighbors < row_count.div_ceil(2),
        InvalidParameter,
        "n_neighbors ({neighbors}) should be at least 1 and less than n_samples / 2 ({})",
        row_count as f64 / 2.0
    );
    crate::memory::check_memory(
        row_count as f64 * (BYTES_PER_ROW + BYTES_PER_NEIGHBOR * neighbors as f64),
        || format!("ranking {neighbors} neighbors of each of {row_count} rows"),
        "use fewer neighbors",
    )?;
    let exec = &control.start();
    let searched = searched.prepare(exec)?;
    let ranked = ranked.prepare(exec)?;
    let targets =
        exec.stage("neighbors", row_count, || searched.find_neighbors(neighbors, exec))?;
    drop(searched);
    Ok(exec.stage("ranks", row_count, || ranked.rank_targets(targets, exec))?.score())
}
