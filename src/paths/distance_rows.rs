//! Rows of the geodesic distance matrix, in `f64`.

use super::label_correcting::{LabelCorrectingSearch, OneLane};
use super::lanes::Lane;
use super::{PathMethod, Paths, Precision, ReorderedGraph, Workspace};
use crate::adjacency::Adjacency;
use crate::error::{Result, ensure};
use crate::graph::Graph;
use crate::ids::Vertex;
use crate::parallel::Exec;

/// Reordering and contracting a graph cost as much as this number of single-source searches.
pub(super) const MAX_UNPREPROCESSED_SOURCES: usize = 48;

/// Target adjacency entries per task, which batches the searches of a small graph.
const ENTRIES_PER_TASK: usize = 1 << 17;

/// Columns transposed at a time, so that their labels stay in the L1 cache.
const TILE_COLUMNS: usize = 64;

/// Validates `sources` against the vertex count `len`, and checks the memory for the result.
pub(crate) fn check_distance_rows(len: usize, sources: &[usize]) -> Result<()> {
    let count = sources.len();
    for &source in sources {
        ensure!(source < len, InvalidInput, "source {source} is outside a graph of {len} vertices");
    }
    let describe = || format!("a {count} by {len} matrix of geodesic distances");
    crate::memory::check_memory(
        8.0 * count as f64 * len as f64,
        describe,
        "get some rows at a time with geodesic_distances(graph, sources=...)",
    )
}

/// Fills `out` with a row of distances for each source. Requires [`check_distance_rows`].
pub(crate) fn fill_distance_rows(
    graph: &Graph,
    sources: &[usize],
    method: PathMethod,
    out: &mut [f64],
    exec: &Exec,
) -> Result<()> {
    let reordered = match (sources.len() <= MAX_UNPREPROCESSED_SOURCES, method) {
        (true, PathMethod::Auto) => return search_per_source(&graph.adjacency, sources, out, exec),
        (true, _) => ReorderedGraph::unordered(graph)?,
        (false, _) => ReorderedGraph::new(graph, exec)?,
    };
    sweep_blocks(&Paths::new(reordered, method, sources.len(), exec)?, sources, out, exec)
}

/// Like [`fill_distance_rows`], with one search per source and no preprocessing.
fn search_per_source(
    adjacency: &Adjacency,
    sources: &[usize],
    out: &mut [f64],
    exec: &Exec,
) -> Result<()> {
    let batch = ENTRIES_PER_TASK.div_ceil(adjacency.entries().len().max(1));
    let tasks = sources.chunks(batch).zip(out.chunks_mut(batch * adjacency.len().max(1)));
    exec.stage("geodesics", sources.len(), || {
        exec.for_each(tasks, LabelCorrectingSearch::default, |search, (sources, rows)| {
            for (&source, row) in sources.iter().zip(rows.chunks_mut(adjacency.len())) {
                row.fill(f64::INFINITY);
                row[source] = 0.0;
                let entries = &[source as u32];
                search.run(OneLane::<f64>::new(1.0), adjacency, entries, row, exec)?;
            }
            exec.advance(sources.len())
        })
    })
}

fn sweep_blocks(paths: &Paths<'_>, sources: &[usize], out: &mut [f64], exec: &Exec) -> Result<()> {
    let positions = sources.iter().map(|&source| paths.position(Vertex::new(source)));
    let mut rows: Vec<_> = positions.zip(out.chunks_mut(paths.len().max(1))).collect();
    rows.sort_unstable_by_key(|row| row.0);
    exec.stage("geodesics", sources.len(), || {
        exec.for_each(rows.chunks_mut(f64::COUNT), Workspace::default, |workspace, rows| {
            let sources: Vec<_> = rows.iter().map(|row| row.0).collect();
            let distances =
                paths.sweep(&sources, Precision::F64, &[], paths.len(), workspace, exec)?;
            for (tile, positions) in paths.position.chunks(TILE_COLUMNS).enumerate() {
                for (lane, (_, row)) in rows.iter_mut().enumerate() {
                    for (out, position) in row[tile * TILE_COLUMNS..].iter_mut().zip(positions) {
                        *out = distances[position.index()].lanes::<f64>()[lane];
                    }
                }
            }
            exec.advance(rows.len())
        })
    })
}
