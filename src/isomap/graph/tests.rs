//! Compares incrementally updated graphs with graphs built from scratch.

use ndarray::{Array2, s};
use proptest::prelude::*;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::isomap::input::Input;
use crate::metric::Metric;
use crate::testing::seeded;

/// Three clusters of rows near a plane. Integer values produce duplicates and ties.
fn make_rows(row_count: usize, column_count: usize, grid_size: u32, seed: u64) -> Array2<f64> {
    let mut random = rand_pcg::Pcg32::seed_from_u64(seed);
    let mut rows = Array2::zeros((row_count, column_count));
    for mut row in rows.outer_iter_mut() {
        let cluster = random.random_range(0..3) * 2 * grid_size;
        let plane =
            [cluster + random.random_range(1..grid_size), random.random_range(1..grid_size)];
        for (column, value) in row.iter_mut().enumerate() {
            *value =
                f64::from(plane[column % 2] + random.random_range(0..2) * u32::from(column > 1));
        }
    }
    rows
}

fn check_incremental_graph(
    rows: &Array2<f64>,
    ends: &[usize],
    rule: QueryKind,
    settings: &Isomap,
    drops_neighbor_lists: bool,
) {
    let exec = settings.control.start();
    let input = |start: usize, end: usize| Input::Features(rows.slice(s![start..end, ..]).into());
    let build_from_scratch = |end: usize| {
        let training = input(0, end).into_training_set(settings, &exec).unwrap();
        let problem = GraphProblem::new(&training, false, None);
        let lists = problem.search_neighbors(rule, &exec).unwrap();
        let neighborhood = Neighborhood::new(&problem, &lists, rule, settings, &exec).unwrap();
        (neighborhood, training.into_features())
    };
    let (mut old, mut features) = build_from_scratch(ends[0]);
    for span in ends.windows(2) {
        if drops_neighbor_lists {
            old.neighbor_lists = None;
        }
        let training = input(span[0], span[1])
            .into_extended_training_set(&old.unique_rows, features.as_ref(), settings, &exec)
            .unwrap();
        let updated = old
            .with_added_rows(&GraphProblem::new(&training, false, None), settings, &exec)
            .unwrap();
        let old_to_new = updated.unique_rows.map_old_vertices(&old.unique_rows);
        let expected = build_from_scratch(span[1]).0;
        assert_eq!(updated.unique_rows.vertex, expected.unique_rows.vertex);
        for (row, &vertex) in old.unique_rows.vertex.iter().enumerate() {
            assert_eq!(old_to_new[vertex as usize], updated.unique_rows.vertex[row]);
        }
        assert_eq!(
            (&updated.labels, &updated.fitted_vertices),
            (&expected.labels, &expected.fitted_vertices)
        );
        assert_eq!(updated.graph.edges().count(), expected.graph.edges().count());
        for (actual_edge, expected_edge) in updated.graph.edges().zip(expected.graph.edges()) {
            assert_eq!((actual_edge.0, actual_edge.1), (expected_edge.0, expected_edge.1));
            assert!((actual_edge.2 - expected_edge.2).abs() <= 1e-11 * expected_edge.2);
        }
        (old, features) = (updated, training.into_features());
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn incremental_graph_equals_full_rebuild(
        batches in prop::collection::vec(1..70usize, 2..5),
        column_count in prop::sample::select(vec![2, 3, 20]),
        grid_size in prop::sample::select(vec![4, 12]),
        rule in prop_oneof![3 => (1..12usize).prop_map(QueryKind::Nearest), 1 => Just(QueryKind::Within(3.0))],
        metric in prop::sample::select(vec![
            Metric::Euclidean, Metric::Manhattan, Metric::Cosine, Metric::Rbf(2.0),
            Metric::Canberra, Metric::StandardizedEuclidean,
        ]),
        disconnected in prop::sample::select(vec![Disconnected::Bridge, Disconnected::BridgeAll, Disconnected::Largest]),
        (mutual, conformal, drops_neighbor_lists, seed) in any::<(bool, bool, bool, u64)>(),
    ) {
        let ends: Vec<_> = (1..=batches.len()).map(|count| 20 + batches[..count].iter().sum::<usize>()).collect();
        let rows = make_rows(ends[ends.len() - 1], column_count, grid_size, seed);
        let settings = Isomap { metric, mutual, conformal, disconnected, ..Isomap::new() };
        check_incremental_graph(&rows, &ends, rule, &settings, drops_neighbor_lists);
    }
}

#[test]
fn incremental_graph_with_ivf_index_equals_full_rebuild() {
    let rows = make_rows(8000, 40, 60, 0);
    check_incremental_graph(
        &rows,
        &[6000, 6001, 7100, 8000],
        QueryKind::Nearest(8),
        &Isomap::new(),
        false,
    );
}
