//! Times the crate's Isomap.
//!
//! `cargo bench --bench isomap_driver -- DATA ROWS LANDMARKS THREADS...` times each stage of a fit
//! at each thread count. DATA is `roll` or `high-dimensional`, and 0 LANDMARKS means an exact fit.
//!
//! Without arguments it times each method on rows of three `f64` from stdin, for
//! `isomap_corners.py`.

use std::f64::consts::PI;
use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use isospan::ndarray::{Array2, s};
use isospan::{Control, Isomap, Landmarks, Result};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

const USAGE: &str = "arguments: roll|high-dimensional ROWS LANDMARKS THREADS...";

/// The seconds and the result of the median run of `work`, out of those that start within
/// `seconds`.
fn repeat_for<T>(seconds: f64, mut work: impl FnMut() -> Result<T>) -> Result<(f64, T)> {
    let mut runs: Vec<(f64, T)> = Vec::new();
    let first_start = Instant::now();
    while runs.is_empty() || first_start.elapsed().as_secs_f64() < seconds {
        let start = Instant::now();
        let result = std::hint::black_box(work()?);
        runs.push((start.elapsed().as_secs_f64(), result));
    }
    runs.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(runs.swap_remove(runs.len() / 2))
}

fn print_time<T>(name: &str, mut work: impl FnMut() -> Result<T>) -> Result<()> {
    let (seconds, ()) =
        repeat_for(0.2, || work().map(|result| drop(std::hint::black_box(result))))?;
    println!("{name} {seconds}");
    Ok(())
}

fn time_methods() -> Result<()> {
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    let values: Vec<f64> = bytemuck::pod_collect_to_vec(&bytes);
    let rows = Array2::from(values.as_chunks::<3>().0.to_vec());
    let isomap = Isomap::new().neighbors(8);
    let model = isomap.fit(&rows)?;
    print_time("fit", || isomap.fit(&rows))?;
    print_time("transform", || model.transform(rows.slice(s![..1, ..])))?;
    print_time("inverse_transform", || model.inverse_transform(model.embedding().view()))?;
    print_time("residual_variance", || model.residual_variance())?;
    print_time("reconstruction_error", || model.reconstruction_error())?;
    print_time("geodesic_path", || model.geodesic_path(0, 1))
}

fn make_roll(row_count: usize, rng: &mut Pcg64Mcg) -> Array2<f64> {
    let make_row = |_| {
        let angle = 1.5 * PI * (1.0 + 2.0 * rng.random::<f64>());
        [angle * angle.cos(), 21.0 * rng.random::<f64>(), angle * angle.sin()]
    };
    Array2::from((0..row_count).map(make_row).collect::<Vec<_>>())
}

/// 50 independent columns whose scales decay as a power law, like principal components of images.
fn make_high_dimensional(row_count: usize, rng: &mut Pcg64Mcg) -> Array2<f64> {
    Array2::from_shape_fn((row_count, 50), |(_, column)| {
        (rng.random::<f64>() - rng.random::<f64>()) / (1.0 + column as f64).powf(0.8)
    })
}

/// Describes a fit: the seconds from the start of each stage to the next, and the number of passes.
fn time_stages(isomap: &Isomap, rows: &Array2<f64>, threads: usize) -> Result<String> {
    let starts = Arc::new(Mutex::new(vec![("input", Instant::now())]));
    let recorded = Arc::clone(&starts);
    let control = Control::new().threads(threads).on_progress(move |progress| {
        let mut starts = recorded.lock().unwrap();
        if starts.last().is_some_and(|&(stage, _)| stage != progress.stage) {
            starts.push((progress.stage, Instant::now()));
        }
        Ok(())
    });
    let model = isomap.clone().control(control).fit(rows)?;
    let mut starts = starts.lock().unwrap();
    starts.push(("", Instant::now()));
    let stages = starts.array_windows().map(|[(stage, start), (_, end)]| {
        format!("{stage} {:.3} s, ", (*end - *start).as_secs_f64())
    });
    Ok(format!("{}{} passes", stages.collect::<String>(), model.passes()))
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|text| text != "--bench").collect();
    let Some((data, numbers)) = arguments.split_first() else { return time_methods() };
    let numbers: Vec<usize> = numbers.iter().map(|text| text.parse().expect(USAGE)).collect();
    let [row_count, landmark_count, ref thread_counts @ ..] = numbers[..] else {
        panic!("{USAGE}")
    };
    let rng = &mut Pcg64Mcg::seed_from_u64(0);
    let rows = match data.as_str() {
        "roll" => make_roll(row_count, rng),
        "high-dimensional" => make_high_dimensional(row_count, rng),
        _ => panic!("{USAGE}"),
    };
    let mut isomap = Isomap::new().neighbors(10);
    if landmark_count > 0 {
        isomap = isomap.landmarks(Landmarks::Farthest(landmark_count));
    }
    for &threads in thread_counts {
        let (seconds, stages) = repeat_for(1.0, || time_stages(&isomap, &rows, threads))?;
        println!("{data}, {row_count} rows, {threads} threads: {seconds:.3} s ({stages})");
    }
    Ok(())
}
