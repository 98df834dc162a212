//! The search under each metric, against an oracle that sorts all the distances.

use proptest::prelude::*;
use rand::{RngExt, SeedableRng};

use super::tests::to_sparse;
use super::*;
use crate::Control;
use crate::adjacency::{Neighbor, arange};
use crate::metric::{Metric, MetricParams};
use crate::rows::Rows;
use crate::simd::at_each_level;
use crate::testing::seeded;

const NORMS: [Metric; 4] =
    [Metric::Chebyshev, Metric::Euclidean, Metric::Manhattan, Metric::Minkowski(3.0)];

const FORMULAS: [Metric; 13] = [
    Metric::BrayCurtis,
    Metric::Canberra,
    Metric::Dice,
    Metric::Hamming,
    Metric::Jaccard,
    Metric::Matching,
    Metric::Minkowski(0.5),
    Metric::NanEuclidean,
    Metric::Periodic,
    Metric::RogersTanimoto,
    Metric::RussellRao,
    Metric::SokalSneath,
    Metric::Yule,
];

/// Small integers, for ties and duplicates, with a varying fraction of zeros and a few outliers.
fn rows() -> impl Strategy<Value = Rows<'static>> {
    let column_counts = prop::sample::select(vec![1, 2, 3, 9, 70, 300]);
    let zeros = prop::sample::select(vec![0, 100, 5000]);
    let affine_maps = vec![(1.0, 0.0), (1.0, 0.0), (1.0, 1e8), (1e-100, 0.0), (1e100, 0.0)];
    let shapes = (1..150usize, column_counts, zeros, prop::sample::select(affine_maps), 0..3u8);
    shapes.prop_flat_map(|(row_count, column_count, zeros, (scale, shift), signs)| {
        let value = prop_oneof![80 => (-2..3).prop_map(f64::from), 20 => -1.0..1.0, 1 => Just(1e7)];
        let mapped = value.prop_map(move |value: f64| match signs {
            0 => value * scale + shift,
            1 => value.abs() * scale + shift,
            _ => f64::from(value > 0.0),
        });
        let value = prop_oneof![100 => mapped, zeros + 1 => Just(0.0)];
        prop::collection::vec(value, row_count * column_count)
            .prop_map(move |values| Rows::dense(row_count, column_count, values))
    })
}

fn params(metric: Metric, column_count: usize, vary: bool) -> MetricParams {
    let cycle =
        |values: &[f64]| values.iter().copied().cycle().take(column_count).collect::<Vec<_>>();
    match (metric, vary) {
        (Metric::Periodic, false) => MetricParams::new().periods([3.0]),
        (Metric::Periodic, true) => MetricParams::new().periods(cycle(&[4.0, f64::INFINITY, 0.7])),
        (Metric::NanEuclidean, true) => MetricParams::new().missing_value(2.0),
        // A weighted norm scales the rows, and the rounding would break the oracle's ties.
        (_, true) if !NORMS.contains(&metric) => {
            MetricParams::new().weights(cycle(&[0.3, 2.0, 0.0, 1.0]))
        }
        _ => MetricParams::new(),
    }
}

/// `None` if some distance is undefined.
fn search_naively(space: &MetricSpace, search: Search<'_>) -> Option<Adjacency> {
    let (rows, measure) = space.transformed_rows(&Control::new().start()).unwrap();
    let all = arange(rows.len());
    let vertices = search.candidates.unwrap_or(&all);
    let list = |&query: &u32| {
        let to_neighbor = |&index: &u32| {
            let [a, b] = [query, index].map(|row| rows.row(row as usize));
            Neighbor {
                index,
                distance: measure.distance_map().distance(measure.reduced_distance(a, b)),
            }
        };
        let mut neighbors: Vec<_> = vertices.iter().map(to_neighbor).collect();
        if neighbors.iter().any(|neighbor| neighbor.distance.is_nan()) {
            return None;
        }
        neighbors.retain(|neighbor| !search.filter.excludes(query, neighbor.index));
        neighbors.sort_by_key(|neighbor| neighbor.key());
        neighbors.retain(|neighbor| neighbor.distance <= search.kind.radius());
        neighbors.truncate(search.kind.count());
        Some(neighbors)
    };
    search.queries.iter().map(list).collect()
}

fn assert_same_neighbors(actual: &Adjacency, expected: &Adjacency) {
    assert_eq!(actual.len(), expected.len());
    for (actual, expected) in actual.iter().zip(expected.iter()) {
        let agree = |(a, b): (&Neighbor, &Neighbor)| {
            let is_close =
                a.distance == b.distance || (a.distance - b.distance).abs() <= 1e-12 * b.distance;
            a.index == b.index && is_close
        };
        let are_same = actual.len() == expected.len() && actual.iter().zip(expected).all(agree);
        assert!(are_same, "actual {actual:?}\nexpected {expected:?}");
    }
}

fn query_kinds() -> impl Strategy<Value = QueryKind> {
    let radii = prop::sample::select(vec![0.0, 0.5, 1.0, 3.0]);
    prop_oneof![3 => (1..40usize).prop_map(QueryKind::Nearest), 1 => radii.prop_map(QueryKind::Within)]
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(400) })]

    #[test]
    fn each_metric_is_searched_exactly(
        rows in rows(),
        metric in prop::sample::select([&NORMS[..], &FORMULAS].concat()),
        vary: bool,
        kind in query_kinds(),
        excludes_self: bool,
        stride in 1..3usize,
    ) {
        let exec = Control::new().threads(1).start();
        let params = params(metric, rows.width(), vary);
        let space = |rows: &Rows<'_>| MetricSpace::keep_duplicates(rows, metric, &params, &exec);
        let all = arange(rows.len());
        let vertices: Vec<_> = all.iter().copied().step_by(stride).collect();
        let filter = if excludes_self { Filter::Itself } else { Filter::None };
        let search = Search { queries: &all, candidates: (stride > 1).then_some(&vertices), kind, filter };
        let expected = space(&rows).ok().and_then(|space| search_naively(&space, search));
        prop_assume!(expected.is_some());
        at_each_level(|| {
            for rows in [&rows, &to_sparse(&rows)] {
                let actual = space(rows).unwrap().search(search, &exec).unwrap();
                assert_same_neighbors(&actual, expected.as_ref().unwrap());
            }
        });
    }

    #[test]
    fn minimum_outgoing_edge_of_each_component_is_found(
        rows in rows(),
        metric in prop::sample::select(vec![Metric::Periodic, Metric::Euclidean, Metric::Canberra]),
        vary: bool,
    ) {
        let exec = Control::new().threads(1).start();
        let params = params(metric, rows.width(), vary);
        let space = MetricSpace::keep_duplicates(&to_sparse(&rows), metric, &params, &exec).unwrap();
        let all = arange(rows.len());
        let labels: Vec<_> = all.iter().map(|vertex| vertex % 7).collect();
        let filter = Filter::SameComponent(&labels);
        let search = Search { queries: &all, candidates: None, kind: QueryKind::Nearest(1), filter };
        let actual = space.search(search, &exec).unwrap();
        let expected = search_naively(&space, search).unwrap();
        for component in 0..7 {
            let find_min_distance = |lists: &Adjacency| {
                let neighbors = lists.iter().skip(component).step_by(7).flatten();
                neighbors.map(|neighbor| neighbor.distance).fold(f64::MAX, f64::min)
            };
            let (actual, expected) = (find_min_distance(&actual), find_min_distance(&expected));
            prop_assert!((actual - expected).abs() <= 1e-9 * expected + 1e-14, "{actual}, {expected}");
        }
    }
}

/// Three clusters of integers, a `gap` apart in the first columns, and each row's cluster.
fn far_clusters(gap: f64, far_columns: usize, seed: u64) -> (Rows<'static>, Vec<u32>) {
    let (row_count, column_count) = (330, 8);
    let mut random = rand_pcg::Pcg32::seed_from_u64(seed);
    let labels: Vec<u32> = (0..row_count).map(|_| random.random_range(0..3)).collect();
    let mut value = |offset: usize| {
        let is_far = offset % column_count < far_columns;
        let center = if is_far { gap * f64::from(labels[offset / column_count]) } else { 0.0 };
        center
            + if offset.is_multiple_of(column_count) {
                0.0
            } else {
                f64::from(random.random_range(0..6))
            }
    };
    let values: Vec<_> = (0..row_count * column_count).map(&mut value).collect();
    (Rows::dense(row_count, column_count, values), labels)
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(60) })]

    #[test]
    fn clusters_far_apart_keep_their_neighbors_and_their_bridges(
        metric in prop::sample::select(
            [&NORMS[..], &[Metric::BrayCurtis, Metric::Canberra, Metric::NanEuclidean, Metric::Periodic]].concat()
        ),
        gap in prop::sample::select(vec![1e4, 1e9]),
        far_columns in prop::sample::select(vec![1, 8]),
        seed: u64,
    ) {
        let exec = Control::new().threads(1).start();
        let (rows, labels) = far_clusters(gap, far_columns, seed);
        let params = match metric {
            Metric::Periodic => MetricParams::new().periods([3.0 * gap]),
            _ => MetricParams::new(),
        };
        let space = MetricSpace::keep_duplicates(&rows, metric, &params, &exec).unwrap();
        let all = arange(rows.len());
        let search = Search { queries: &all, candidates: None, kind: QueryKind::Nearest(5), filter: Filter::Itself };
        assert_same_neighbors(&space.search(search, &exec).unwrap(), &search_naively(&space, search).unwrap());

        let search = Search { kind: QueryKind::Nearest(1), filter: Filter::SameComponent(&labels), ..search };
        let actual = space.search(search, &exec).unwrap();
        let expected = search_naively(&space, search).unwrap();
        for component in 0..3 {
            let find_min_distance = |lists: &Adjacency| {
                let own = lists.iter().zip(&labels).filter(|pair| *pair.1 == component);
                own.flat_map(|pair| pair.0).map(|neighbor| neighbor.distance).fold(f64::MAX, f64::min)
            };
            prop_assert!((find_min_distance(&actual) / find_min_distance(&expected) - 1.0).abs() < 1e-13);
        }
    }
}
