//! Times the k-nearest-neighbor graph of ann-search-rs's IVF index, for `benches/high_dimensional.py`.
//!
//! Usage: `ann-search-peer COLUMN_COUNT NEIGHBOR_COUNT < rows`, with row-major little-endian f32
//! rows. Prints the seconds to build the index and search all rows, `nprobe`, and the recall.

use std::error::Error;
use std::io::Read;
use std::time::Instant;

use ann_search_rs::prelude::Verbosity::Quiet;
use ann_search_rs::{build_ivf_index, query_ivf_index, query_ivf_self};

/// The recall of isospan's approximate search.
const TARGET_RECALL: f64 = 0.995;
/// Rows on which `nprobe` is tuned. The tuning is not timed.
const SAMPLE_SIZE: usize = 1000;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Result<Vec<usize>, _> =
        std::env::args().skip(1).map(|text| text.parse()).collect();
    let [column_count, neighbor_count] = arguments?[..] else {
        return Err("usage: ann-search-peer COLUMN_COUNT NEIGHBOR_COUNT < rows".into());
    };
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    let values: Vec<f32> = bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
    let row_count = values.len() / column_count;
    // Each row finds itself first.
    let k = neighbor_count + 1;

    let start = Instant::now();
    let rows = (&values[..], row_count, column_count);
    let index = build_ivf_index(rows, None, None, "euclidean", 0, Quiet)?;
    let build_time = start.elapsed();

    let sample_rows = values.chunks(column_count).step_by(row_count.div_ceil(SAMPLE_SIZE));
    let sample: Vec<f32> = sample_rows.flatten().copied().collect();
    let queries = (&sample[..], sample.len() / column_count, column_count);
    let search_sample = |nprobe| -> Result<Vec<Vec<f32>>, Box<dyn Error>> {
        let (_, distances) = query_ivf_index(queries, &index, k, Some(nprobe), true, Quiet)?;
        Ok(distances.ok_or("the search returned no distances")?)
    };
    let ground_truth = search_sample(row_count.isqrt())?;
    let mut nprobe = 1;
    let recall = loop {
        let recall = compute_recall(&search_sample(nprobe)?, &ground_truth);
        if recall >= TARGET_RECALL {
            break recall;
        }
        nprobe += nprobe.div_ceil(8);
    };

    let start = Instant::now();
    query_ivf_self(&index, k, Some(nprobe), true, Quiet)?;
    println!("{} {nprobe} {recall}", (build_time + start.elapsed()).as_secs_f64());
    Ok(())
}

/// The fraction of true neighbors that were found, excluding each query itself. Ties count as hits.
fn compute_recall(found: &[Vec<f32>], ground_truth: &[Vec<f32>]) -> f64 {
    let mut hit_count = 0;
    let mut expected_count = 0;
    for (found, expected) in found.iter().zip(ground_truth) {
        let threshold = expected[expected.len() - 1];
        hit_count += found[1..].iter().filter(|&&distance| distance <= threshold).count();
        expected_count += expected.len() - 1;
    }
    hit_count as f64 / expected_count as f64
}
