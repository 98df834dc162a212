//! Tests of the three path methods against each other. Integer lengths make the sums exact.

use proptest::prelude::*;

use super::distance_rows::MAX_UNPREPROCESSED_SOURCES;
use super::*;
use crate::Control;
use crate::graph::Graph;
use crate::simd::at_each_level;
use crate::testing::seeded;

fn distances(graph: &Graph, sources: &[usize], method: PathMethod) -> Vec<f64> {
    let mut out = vec![0.0; sources.len() * graph.len()];
    fill_distance_rows(graph, sources, method, &mut out, &Control::new().threads(1).start())
        .unwrap();
    out
}

/// Random graphs, often disconnected: from chains, which contract completely, to expanders, which
/// leave a core.
fn graphs() -> impl Strategy<Value = Graph> {
    let len = prop_oneof![1..40usize, 600..750usize];
    (len, 1..9usize, prop::sample::select(vec![3usize, 30, 1000])).prop_flat_map(
        |(len, degree, max_offset)| {
            let edge = (0..len, 0..max_offset, 0..9u32)
                .prop_map(move |(a, step, length)| (a, (a + step) % len, f64::from(length)));
            prop::collection::vec(edge, len * degree)
                .prop_map(move |edges| Graph::from_edges(len, edges).unwrap())
        },
    )
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn the_methods_agree_at_each_simd_level(graph in graphs()) {
        let all: Vec<_> = (0..graph.len()).collect();
        let expected = distances(&graph, &all, PathMethod::Dijkstra);
        at_each_level(|| {
            assert!(distances(&graph, &all, PathMethod::Auto) == expected);
            let few = distances(&graph, &all[..all.len().min(MAX_UNPREPROCESSED_SOURCES)], PathMethod::Auto);
            assert!(expected.starts_with(&few));
            assert!(distances(&graph, &all, PathMethod::FloydWarshall) == expected);
        });
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    /// Short edge lists over three vertices are often symmetric, or nearly so.
    #[test]
    fn edges_may_come_in_any_order_and_from_either_end(
        edges in prop::collection::vec((0..3usize, 0..3usize, prop::sample::select(vec![0.0, 1.0])), 0..6),
    ) {
        let graph = Graph::from_edges(3, edges.clone()).unwrap();
        for a in 0..3 {
            let shortest = |b| {
                let matching = edges.iter().filter(|edge| a != b && [(a, b), (b, a)].contains(&(edge.0, edge.1)));
                Some((b, matching.map(|edge| edge.2).reduce(f64::min)?))
            };
            prop_assert!(graph.neighbors(a).eq((0..3).filter_map(shortest)));
        }
    }
}

#[test]
fn scattered_sources_match_dijkstra_on_large_core() {
    let len = 60_000;
    let edge = |index: usize| (index % len, index * index % 59_999, (index % 11) as f64);
    let graph = Graph::from_edges(len, (0..8 * len).map(edge)).unwrap();
    let sources: Vec<_> =
        (0..len).step_by(len / MAX_UNPREPROCESSED_SOURCES - 1).chain([0]).collect();
    assert!(
        distances(&graph, &sources, PathMethod::Auto)
            == distances(&graph, &sources, PathMethod::Dijkstra)
    );
}

/// `graph` plus a path through all vertices, which makes it connected.
fn make_connected(graph: &Graph) -> Graph {
    let len = graph.len();
    let edges = (0..len).flat_map(|a| graph.neighbors(a).map(move |(b, length)| (a, b, length)));
    Graph::from_edges(len, edges.chain((1..len).map(|a| (a - 1, a, 20.0)))).unwrap()
}

proptest! {
    #![proptest_config(seeded(16))]

    /// With a quantization step of 1, integer lengths are not rounded, so every lane type must be
    /// exact.
    #[test]
    fn integer_lanes_agree_with_dijkstra(graph in graphs(), stride in 1..12usize) {
        let (graph, exec) = (make_connected(&graph), Control::new().threads(1).start());
        let len = graph.len();
        let paths = Paths::new(ReorderedGraph::new(&graph, &exec).unwrap(), PathMethod::Auto, len, &exec).unwrap();
        for precision in [Precision::F64, Precision::U32(1.0), Precision::U16(1.0)] {
            let sources: Vec<_> = (0..len).step_by(stride).take(precision.sources()).map(Position::new).collect();
            let rows: Vec<_> = sources.iter().map(|&source| paths.vertex(source).index()).collect();
            let expected = distances(&graph, &rows, PathMethod::Dijkstra);
            at_each_level(|| {
                let mut workspace = Workspace::default();
                let labels = paths.sweep(&sources, precision, &[], len, &mut workspace, &exec).unwrap();
                let block = Block::new(labels, precision);
                for (lane, row) in expected.chunks(len).enumerate() {
                    let actual = |vertex| block.get(lane / GROUP_SIZE, paths.position(Vertex::new(vertex)).index())[lane % GROUP_SIZE];
                    assert!((0..len).map(actual).eq(row.iter().copied()));
                }
            });
        }
    }

    #[test]
    fn voronoi_partition_assigns_nearest_center(graph in graphs(), stride in 1..40usize) {
        let (graph, exec) = (make_connected(&graph), Control::new().start());
        let len = graph.len();
        let longest = ReorderedGraph::unordered(&graph).unwrap().distance_scale().longest;
        let centers: Vec<_> = (0..len).step_by(stride).collect();
        let rows = distances(&graph, &centers, PathMethod::Dijkstra);
        prop_assert!(rows.iter().all(|&distance| distance <= longest));
        let mut cells = VoronoiPartition::new(&graph.adjacency, longest);
        for batch in centers.chunks(5) {
            cells.add(&batch.iter().map(|&center| center as u32).collect::<Vec<_>>(), &exec).unwrap();
        }
        for vertex in 0..len {
            let nearest = rows.chunks(len).map(|row| row[vertex]).fold(f64::INFINITY, f64::min);
            prop_assert_eq!(rows[cells.center_index(vertex) * len + vertex], nearest);
        }
    }
}

/// A grid with diagonals is a surface, so its top is contracted with a distance table. Integer
/// lengths give ties and zero-length edges, and a gap in the grid gives two connected components.
#[test]
fn table_contraction_matches_dijkstra_on_grids() {
    let exec = Control::new().start();
    for (side, modulus, gap) in [(30, 1, 30), (34, 7, 34), (34, 1000, 9), (28, 2, 28)] {
        let len = side * side;
        let edge = |index: usize| {
            let (vertex, (down, right)) = (index / 4, [(0, 1), (1, 0), (1, 1), (0, 2)][index % 4]);
            let (row, column) = (vertex / side + down, vertex % side + right);
            let length = (index * index / 7 % modulus) as f64 + f64::from(modulus == 1);
            let is_edge = row < side && column < side && (row != gap || down == 0);
            is_edge.then_some((vertex, row * side + column, length))
        };
        let graph = Graph::from_edges(len, (0..4 * len).filter_map(edge)).unwrap();
        let ordered = ReorderedGraph::new(&graph, &exec).unwrap().adjacency;
        let (_, top) = contraction::contract(ordered, len as f64 / 32.0, &exec).unwrap();
        assert!(!top.is_empty(), "side {side} does not reach the table");
        let sources: Vec<_> = (0..len).collect();
        let expected = distances(&graph, &sources, PathMethod::Dijkstra);
        assert!(distances(&graph, &sources, PathMethod::Auto) == expected, "side {side}");
    }
}
