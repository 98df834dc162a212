//! Each index against an oracle that sorts all the distances.

use proptest::prelude::*;
use rand::{RngExt, SeedableRng};

use super::brute_force::BruteForce;
use super::clustered::{ClusteredIndex, find_clusters};
use super::ivf::{IvfIndex, Plan};
use super::kd_tree::KdTree;
use super::*;
use crate::Control;
use crate::adjacency::{Neighbor, arange};
use crate::duplicates::UniqueRows;
use crate::eigen::random_vectors;
use crate::metric::{Metric, MetricParams, Norm};
use crate::pairwise::RowMetric;
use crate::rows::Rows;
use crate::simd::at_each_level;
use crate::testing::seeded;

pub(crate) fn to_sparse(rows: &Rows<'_>) -> Rows<'static> {
    let (mut starts, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in rows.iter() {
        for (column, value) in row.entries().filter(|entry| entry.1 != 0.0) {
            columns.push(column as u32);
            values.push(value);
        }
        starts.push(values.len());
    }
    Rows::sparse(rows.width(), starts, columns, values).unwrap()
}

fn search_naively(norm: Norm, rows: &Rows<'_>, search: Search<'_>) -> Adjacency {
    let all = arange(rows.len());
    let list = |&query: &u32| {
        let others = search
            .candidates
            .unwrap_or(&all)
            .iter()
            .filter(|&&index| !search.filter.excludes(query, index));
        let neighbor = |&index: &u32| Neighbor {
            index,
            distance: norm.distance(rows.row(query as usize), rows.row(index as usize)),
        };
        let mut list: Vec<_> = others.map(neighbor).collect();
        list.sort_by_key(|neighbor| neighbor.key());
        list.retain(|neighbor| neighbor.distance <= search.kind.radius());
        list.truncate(search.kind.count());
        list
    };
    search.queries.iter().map(list).collect()
}

/// Small integers, for ties, duplicates and zeros, with some outliers and finely spaced values.
fn rows() -> impl Strategy<Value = Rows<'static>> {
    let value = prop_oneof![80 => (-2..3).prop_map(f64::from), 20 => -1.0..1.0, 1 => Just(1e7)];
    let affine_map =
        prop::sample::select(vec![(1.0, 0.0), (1.0, 1e8), (1e-170, 0.0), (1e120, 0.0)]);
    (1..150usize, prop::sample::select(vec![1, 2, 3, 9, 20, 131]), affine_map).prop_flat_map(
        move |(row_count, column_count, (scale, shift))| {
            let values = prop::collection::vec(
                value.clone().prop_map(move |value| value * scale + shift),
                row_count * column_count,
            );
            values.prop_map(move |values| Rows::dense(row_count, column_count, values))
        },
    )
}

/// Up to four clusters with ties, too far apart for 16-bit quantization, and some outliers.
fn clustered_rows() -> impl Strategy<Value = Rows<'static>> {
    let gap = prop::sample::select(vec![300.0, 1e7, 1e14]);
    (2..5u8, 5..12usize, gap, any::<u64>()).prop_map(|(clusters, column_count, gap, seed)| {
        let mut random = rand_pcg::Pcg32::seed_from_u64(seed);
        let mut values = Vec::new();
        for _ in 0..CLUSTERED_ROW_COUNT {
            let cluster = random.random_range(0..clusters);
            let spread = if random.random_range(0..40) == 0 { gap } else { 1.0 };
            for column in 0..column_count {
                let center = gap * f64::from(cluster >> (column % 2) & 1);
                values.push(center + spread * f64::from(random.random_range(-2..3)));
            }
        }
        Rows::dense(CLUSTERED_ROW_COUNT, column_count, values)
    })
}
const CLUSTERED_ROW_COUNT: usize = 640;

fn norms() -> impl Strategy<Value = Norm> {
    prop::sample::select(vec![Norm::L2, Norm::L1, Norm::LInf, Norm::Lp(3.0), Norm::Lp(1.5)])
}

fn query_kinds() -> impl Strategy<Value = QueryKind> {
    prop_oneof![
        (1..40usize).prop_map(QueryKind::Nearest),
        (0..4u8).prop_map(|radius| QueryKind::Within(radius.into()))
    ]
}

/// Checks the filters under which an index of all the rows may omit neighbors.
fn check_partial_searches(
    index: &dyn Index,
    norm: Norm,
    rows: &Rows<'_>,
    kind: QueryKind,
    component_count: u32,
) {
    let exec = Control::new().threads(1).start();
    let all = arange(rows.len());
    let labels: Vec<_> = all.iter().map(|row| row * component_count / all.len() as u32).collect();
    let filter = Filter::SameComponent(&labels);
    let search = Search { queries: &all, candidates: None, kind: QueryKind::Nearest(1), filter };
    let find_minimum_edges = |lists: Adjacency| {
        let mut edges = vec![None; component_count as usize];
        for (list, query) in lists.iter().zip(0u32..) {
            let edge = &mut edges[labels[query as usize] as usize];
            let key = |neighbor: &Neighbor| {
                (neighbor.key().0, query.min(neighbor.index), query.max(neighbor.index))
            };
            *edge = list.iter().map(key).chain(*edge).min();
        }
        edges
    };
    let actual = index.search(rows, rows, search, &exec).unwrap();
    assert_eq!(find_minimum_edges(actual), find_minimum_edges(search_naively(norm, rows, search)));

    // Each maximum distance equals that of a neighbor, to test the boundary.
    let search = Search { kind, filter: Filter::None, ..search };
    let expected = search_naively(norm, rows, search);
    let max_distances: Vec<_> = expected.iter().map(|list| list[list.len() / 2].distance).collect();
    let search = Search { filter: Filter::MaxDistance(&max_distances), ..search };
    let actual = index.search(rows, rows, search, &exec).unwrap();
    for (query, &max_distance) in max_distances.iter().enumerate() {
        let within = |neighbor: &&Neighbor| neighbor.distance <= max_distance;
        assert!(actual[query].iter().filter(within).eq(expected[query].iter().filter(within)));
    }
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn clustered_index_is_exact(rows in clustered_rows(), norm in norms(), kind in query_kinds(), component_count in 2..9u32) {
        let exec = Control::new().threads(1).start();
        let rows = rows.select(UniqueRows::find(&rows, &exec).unwrap().first.iter().map(|&row| row as usize));
        let all = arange(rows.len());
        let build_part = |part: &[u32]| build_index(&RowMetric::Norm(norm), &rows, part, &exec);
        let clusters = find_clusters(norm, &rows, &all);
        prop_assume!(!clusters.is_empty());
        let index = ClusteredIndex::new(norm, clusters, &rows, &all, build_part, &exec).unwrap();
        for kind in [kind, QueryKind::Nearest(CLUSTERED_ROW_COUNT / 2)] {
            let search = Search { queries: &all, candidates: None, kind, filter: Filter::Itself };
            prop_assert_eq!(index.search(&rows, &rows, search, &exec).unwrap(), search_naively(norm, &rows, search));
        }
        check_partial_searches(&index, norm, &rows, kind, component_count);
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn each_index_is_exact(
        rows in rows(),
        norm in norms(),
        kind in query_kinds(),
        excludes_self: bool,
        stride in 1..3usize,
        axes in 0..8usize,
        list_size in 2..40usize,
    ) {
        let (exec, all, sparse) = (Control::new().threads(1).start(), arange(rows.len()), to_sparse(&rows));
        let vertices: Vec<_> = all.iter().copied().step_by(stride).collect();
        let filter = if excludes_self { Filter::Itself } else { Filter::None };
        let search = Search { queries: &all, candidates: (stride > 1).then_some(&vertices), kind, filter };
        let expected = search_naively(norm, &rows, search);
        at_each_level(|| {
            let indexes: [(Box<dyn Index>, _); 4] = [
                (Box::new(IvfIndex::new(Plan::forced(norm, &rows, &vertices, axes, list_size, &exec), &rows, &vertices, &exec).unwrap()), &rows),
                (Box::new(KdTree::new(&RowMetric::Norm(norm), &rows, &vertices, &exec).unwrap()), &rows),
                (Box::new(BruteForce::new(&RowMetric::Norm(norm), &rows, &vertices, &exec).unwrap()), &rows),
                (build_index(&RowMetric::Norm(norm), &sparse, &vertices, &exec).unwrap(), &sparse),
            ];
            for (index, rows) in indexes {
                assert_eq!(index.search(rows, rows, search, &exec).unwrap(), expected);
            }
        });
    }

    #[test]
    fn filters_drop_no_required_neighbor(rows in rows(), norm in norms(), kind in query_kinds(), component_count in 1..6u32, axes in 0..8usize) {
        let (exec, all) = (Control::new().threads(1).start(), arange(rows.len()));
        let plan = Plan::forced(norm, &rows, &all, axes, 5, &exec);
        let indexes: [Box<dyn Index>; 3] = [
            Box::new(IvfIndex::new(plan, &rows, &all, &exec).unwrap()),
            Box::new(KdTree::new(&RowMetric::Norm(norm), &rows, &all, &exec).unwrap()),
            Box::new(BruteForce::new(&RowMetric::Norm(norm), &rows, &all, &exec).unwrap()),
        ];
        for index in indexes {
            check_partial_searches(index.as_ref(), norm, &rows, kind, component_count);
        }
    }

    #[test]
    fn ivf_index_with_added_rows_is_exact(rows in rows(), norm in norms(), kind in query_kinds(), axes in 0..8usize) {
        let (exec, all) = (Control::new().threads(1).start(), arange(rows.len()));
        let (added, old_rows): (Vec<_>, Vec<_>) = all.iter().partition(|&&row| row % 7 == 6);
        let old = rows.select(old_rows.iter().map(|&row| row as usize));
        let vertices = arange(old.len());
        let plan = Plan::forced(norm, &old, &vertices, axes, 5, &exec);
        let index = IvfIndex::new(plan, &old, &vertices, &exec).unwrap();
        let search = Search { queries: &vertices, candidates: None, kind, filter: Filter::Itself };
        index.search(&old, &old, search, &exec).unwrap();
        let index = index.with_added_rows(&rows, &old_rows, &added, &exec).unwrap().unwrap();
        let search = Search { queries: &all, ..search };
        prop_assert_eq!(index.search(&rows, &rows, search, &exec).unwrap(), search_naively(norm, &rows, search));
    }

    #[test]
    fn dense_and_sparse_rows_have_the_same_duplicates(rows in rows(), is_long in prop::bool::weighted(0.1)) {
        let row_count = if is_long { 13_000 } else { rows.len() };
        let rows = rows.select((0..row_count).map(|row| row % rows.len()));
        let exec = Control::new().start();
        let unique_rows = UniqueRows::find(&rows, &exec).unwrap();
        prop_assert_eq!(&UniqueRows::find(&to_sparse(&rows), &exec).unwrap().vertex, &unique_rows.vertex);
        prop_assert!(unique_rows.vertex.iter().zip(0..).all(|(&vertex, row)| unique_rows.first[vertex as usize] <= row));
        let first = |vertex: u32| rows.row(unique_rows.first[vertex as usize] as usize).values;
        prop_assert!((0..unique_rows.first.len() as u32).map(first).is_sorted_by(|a, b| a < b));
        prop_assert!(rows.iter().zip(&unique_rows.vertex).all(|(row, &vertex)| row.values == first(vertex)));
    }
}

#[test]
fn added_rows_extend_an_ivf_index_until_it_is_stale() {
    let exec = &Control::new().start();
    // Rank 2 in 40 columns, which an IVF index prunes well.
    let values = random_vectors(6000, 2, 1).dot(&random_vectors(2, 40, 2));
    let select = |range: std::ops::Range<usize>| Rows::from(&values).select(range);
    let (mut space, mut unique_rows) =
        MetricSpace::deduplicate(&select(0..4000), Metric::Euclidean, &MetricParams::new(), exec)
            .unwrap();
    let search = Search {
        queries: &[0, 7, 3999],
        candidates: None,
        kind: QueryKind::Nearest(5),
        filter: Filter::Itself,
    };
    space.search(search, exec).unwrap();
    for (added, is_extended) in [(4000..4001, true), (4001..4900, true), (4900..6000, false)] {
        (space, unique_rows, _) =
            space.with_added_rows(&unique_rows, &select(added), exec).unwrap();
        // Indexes are built lazily, so one that exists before any search was extended.
        assert_eq!(space.has_index(), is_extended);
        assert_eq!(
            space.search(search, exec).unwrap(),
            search_naively(Norm::L2, &space.rows, search)
        );
    }
}
