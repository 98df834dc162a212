//! Metrics, precomputed distances and saved models, through the public Rust API.

use isospan::kernel::Builtin;
use isospan::ndarray::{Array2, Axis, array};
use isospan::{
    Control, Error, Graph, Isomap, IsomapModel, Metric, MetricParams, PathMethod, Rows,
    classical_scaling, geodesic_distances,
};

const LINE: [f64; 6] = [0.0, 1.0, 3.0, 6.0, 10.0, 15.0];

fn build_matrix(entry: impl Fn(usize, usize, f64) -> f64) -> Array2<f64> {
    Array2::from_shape_fn((6, 6), |(a, b)| entry(a, b, (LINE[a] - LINE[b]).abs()))
}

fn assert_is_line(embedding: &Array2<f64>) {
    let mean = LINE.iter().sum::<f64>() / 6.0;
    assert!(embedding.iter().zip(LINE).all(|(y, x)| (y - (x - mean)).abs() < 1e-9), "{embedding}");
}

/// A low-discrepancy sequence in [0, 1).
fn make_rows(rows: usize, columns: usize) -> Array2<f64> {
    Array2::from_shape_fn((rows, columns), |(row, column)| {
        ((row + 1) as f64 * (column as f64 + 1.3).sqrt()).fract()
    })
}

#[test]
fn triangular_incomplete_and_rounded_matrices_equal_full_matrix() -> Result<(), Error> {
    let (isomap, control) = (Isomap::new().neighbors(2).components(1), Control::new());
    let upper = build_matrix(|a, b, distance| if a < b { distance } else { 0.0 });
    let rounded = build_matrix(|a, b, distance| if a == b { -1.2e-7 } else { distance });
    let incomplete =
        build_matrix(|_, _, distance| if distance > 9.0 { f64::INFINITY } else { distance });
    for distances in [&upper, &rounded, &incomplete] {
        let model = isomap.fit_distances(distances)?;
        assert_is_line(&model.embedding());
        assert_is_line(&model.transform(distances)?);
        let graph = Graph::from_matrix(distances)?;
        let geodesics = geodesic_distances(&graph, None, PathMethod::Auto, &control)?;
        assert_is_line(&classical_scaling(&geodesics, 1, &control)?.0);
    }
    assert_is_line(&classical_scaling(&upper, 1, &control)?.0);
    Ok(())
}

#[test]
fn ambiguous_matrix_is_rejected_with_cause() -> Result<(), Error> {
    let zeros = build_matrix(|_, _, distance| if distance > 5.0 { 0.0 } else { distance });
    let similar = build_matrix(|_, _, distance| (-distance).exp());
    let ones = Rows::sparse(3, vec![0, 1, 2, 3], vec![1, 0, 1], vec![1.0; 3])?;
    for (rows, cause) in
        [((&zeros).into(), "no edge"), ((&similar).into(), "similarity"), (ones, "hops")]
    {
        let error = Isomap::new().fit_distances(rows).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    Ok(())
}

#[test]
fn samples_at_distance_zero_are_duplicates() -> Result<(), Error> {
    let samples: Vec<_> = LINE.iter().flat_map(|&x| [x; 3]).collect();
    let isomap = Isomap::new().neighbors(2).components(1);
    let model = isomap.fit_samples(&samples, |a: &f64, b: &f64| (a - b).abs())?;
    assert_is_line(&model.embedding().select(Axis(0), &[1, 4, 7, 10, 13, 16]));
    assert_eq!(model.component_labels(), [0; 18]);
    Ok(())
}

#[test]
fn save_and_load_preserve_metric() -> Result<(), Error> {
    let path = std::env::temp_dir().join(format!("isospan-metrics-{}", std::process::id()));
    let rows = make_rows(120, 2);
    let new = &rows * 0.99;
    for (metric, params) in [
        (Metric::Mahalanobis, MetricParams::new()),
        (Metric::Haversine, MetricParams::new()),
        (Metric::Kernel, MetricParams::new().kernel(Builtin::matern(0.5, 2.5) + Builtin::linear())),
        (Metric::Periodic, MetricParams::new().periods([1.0, f64::INFINITY])),
        (Metric::Canberra, MetricParams::new().weights([1.0, 3.0])),
    ] {
        let model = Isomap::new().metric(metric).metric_params(params).fit(&rows)?;
        model.save(&path)?;
        let difference = IsomapModel::load(&path)?.transform(&new)? - model.transform(&new)?;
        assert!(difference.iter().all(|value| value.abs() < 1e-9), "{metric:?}");
        assert!(IsomapModel::load_precomputed(&path).is_err());
    }
    let upper = build_matrix(|a, b, distance| if a < b { distance } else { 0.0 });
    Isomap::new().neighbors(2).components(1).fit_distances(&upper)?.save(&path)?;
    assert_is_line(&IsomapModel::load_precomputed(&path)?.transform(&upper)?);
    Ok(std::fs::remove_file(path)?)
}

#[test]
fn boolean_metric_accepts_u8_rows() -> Result<(), Error> {
    let sets = array![[1u8, 1, 0, 0], [1, 1, 1, 0], [0, 0, 1, 1]];
    let graph = Isomap::new().neighbors(1).metric(Metric::Jaccard).neighborhood_graph(&sets)?;
    assert_eq!(graph.edges().collect::<Vec<_>>(), [(0, 1, 1.0 / 3.0), (1, 2, 0.75)]);
    Ok(())
}
