//! Fuzzes every entry point that builds a graph, with arbitrary rows, distances and edges.

#![no_main]

use isospan::ndarray::Array2;
use isospan::{
    Control, Disconnected, Graph, Isomap, Metric, Neighbors, PathMethod, Rows, classical_scaling,
    geodesic_distances,
};

/// Maps the highest bytes to extreme values, and the others to integers below 16.
fn decode_value(byte: u8) -> f64 {
    let extremes = [
        f64::NAN,
        f64::INFINITY,
        f64::MAX,
        f64::MIN,
        5e-324,
        1e-300,
        1e-160,
        1e139,
        1e8,
        0.1,
        -0.0,
        -1e-17,
        -1.0,
    ];
    extremes.get(usize::from(!byte)).copied().unwrap_or(f64::from(byte % 16))
}

fn select_option<T: Copy>(byte: u8, options: &[T]) -> T {
    options[usize::from(byte) % options.len()]
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&[kind, size, k, metric, disconnected, method, flags, components], data)) =
        data.split_first_chunk()
    else {
        return;
    };
    let (control, column_count) = (Control::new().threads(1), 1 + usize::from(size % 12));
    let method =
        select_option(method, &[PathMethod::Auto, PathMethod::Dijkstra, PathMethod::FloydWarshall]);
    let disconnected = select_option(
        disconnected,
        &[Disconnected::Bridge, Disconnected::BridgeAll, Disconnected::Largest],
    );
    let mut isomap = Isomap::new()
        .neighbors(select_option(
            flags >> 4,
            &[Neighbors::Nearest(k.into()), Neighbors::Within(decode_value(k)), Neighbors::Auto],
        ))
        .metric(select_option(
            metric,
            &[
                Metric::Euclidean,
                Metric::SquaredEuclidean,
                Metric::Manhattan,
                Metric::Chebyshev,
                Metric::Cosine,
                Metric::Correlation,
                Metric::BrayCurtis,
                Metric::Canberra,
                Metric::Hamming,
                Metric::Jaccard,
                Metric::NanEuclidean,
                Metric::Minkowski(decode_value(metric)),
                Metric::Rbf(decode_value(metric)),
            ],
        ))
        .disconnected(disconnected)
        .components(usize::from(components % 6))
        .mutual(flags & 1 == 1)
        .conformal(flags & 2 == 2)
        .path_method(method)
        .control(control.clone());
    if flags & 4 == 4 {
        isomap = isomap.landmarks(usize::from(components / 8));
    }
    let row_count = if kind % 4 == 0 { data.len() / column_count } else { column_count };
    let matrix = Array2::from_shape_fn((row_count, column_count), |(i, j)| {
        data.get(i * column_count + j).map_or(0.0, |&byte| decode_value(byte))
    });
    let stored = || matrix.indexed_iter().filter(|entry| *entry.1 != 0.0);
    let starts: Vec<_> =
        (0..=row_count).map(|row| stored().take_while(|entry| entry.0.0 < row).count()).collect();
    let (columns, values): (Vec<_>, Vec<_>) =
        stored().map(|((_, column), &value)| (column as u32, value)).unzip();
    let rows = if flags & 8 == 8 {
        Rows::sparse(column_count, starts, columns, values).unwrap()
    } else {
        Rows::from(&matrix)
    };
    let assert_finite =
        |coordinates: Array2<f64>| assert!(coordinates.iter().all(|value| value.is_finite()));
    match kind % 4 {
        0 => {
            let Ok(model) = isomap.fit(&rows) else { return };
            assert_finite(model.embedding());
            drop((
                model.transform(&(&matrix + 0.5)).map(assert_finite),
                model.residual_variance(),
                model.reconstruction_error(),
            ));
            drop(model.inverse_transform((model.embedding() * 0.9).view()));
            let mut updated = model;
            if updated.partial_fit(&(&matrix * 2.0)).is_ok() {
                assert_finite(updated.embedding());
            }
        }
        1 => drop(isomap.fit_distances(&rows).and_then(|model| {
            // A row with no stored distance to the largest component has NaN coordinates.
            let allows_nan = disconnected == Disconnected::Largest;
            let assert_embedded = |coordinates: Array2<f64>| {
                assert_finite(coordinates.mapv(|x| if allows_nan && x.is_nan() { 0.0 } else { x }))
            };
            assert_embedded(model.embedding());
            model.transform(&rows).map(assert_embedded)
        })),
        2 => drop(
            classical_scaling(matrix.view(), 2, &control).map(|result| assert_finite(result.0)),
        ),
        _ => {
            // A chain makes the graph large enough to be contracted.
            let row_count = 3 * usize::from(size);
            let edges = data.as_chunks().0.iter().map(|&[a, b, length]| {
                (3 * usize::from(a), 3 * usize::from(b), decode_value(length))
            });
            let Ok(graph) =
                Graph::from_edges(row_count, edges.chain((1..row_count).map(|a| (a - 1, a, 1.0))))
            else {
                return;
            };
            let sources: Vec<_> = (0..row_count).step_by(40).collect();
            let [actual, expected] = [PathMethod::Auto, PathMethod::Dijkstra].map(|method| {
                geodesic_distances(&graph, Some(&sources), method, &control).unwrap()
            });
            assert!(actual.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-12 * b));
        }
    }
});
