use ndarray::{Array2, Axis, s};

use super::edge_terms::EdgeTerms;
use super::multigrid::Multigrid;
use super::pair_terms::PairTerms;
use super::stress::{MIN_DISTANCE_FLOOR, Terms};
use crate::eigen::random_vectors;
use crate::graph::Graph;
use crate::parallel::Control;

const POINT_COUNT: usize = 13;

/// The terms of a complete graph, as edges and as pairs.
fn create_complete_terms() -> (EdgeTerms, PairTerms) {
    let noise = random_vectors(POINT_COUNT, POINT_COUNT, 1);
    let mut distances = Array2::zeros((POINT_COUNT, 16));
    let symmetric = (&noise + &noise.t()).mapv(|value| value as f32 + 1.1);
    distances.slice_mut(s![.., ..POINT_COUNT]).assign(&symmetric);
    distances.diag_mut().fill(0.0);
    let edges = symmetric.indexed_iter().map(|((a, b), &length)| (a, b, f64::from(length)));
    let edges = Graph::from_edges(POINT_COUNT, edges).unwrap().adjacency;
    let pairs = PairTerms {
        weights: vec![1.0; POINT_COUNT],
        distances,
        distance_floor: MIN_DISTANCE_FLOOR,
    };
    (EdgeTerms { edges, distance_floor: 1e-3 }, pairs)
}

#[test]
fn edge_and_pair_terms_match_finite_differences() {
    let exec = Control::new().threads(1).start();
    let (edge_terms, pair_terms) = create_complete_terms();
    for dimension in 1..=5 {
        let points = random_vectors(POINT_COUNT, dimension, 2).flatten().to_vec();
        let mut gradient = points.clone();
        let mut evaluate =
            |points: &[f64]| edge_terms.evaluate(points, &mut gradient, &exec).unwrap();
        let expected_value = evaluate(&points);
        let differentiate = |index: usize| {
            let mut moved = points.clone();
            moved[index] += 1e-7;
            (evaluate(&moved) - expected_value) / 4e-7
        };
        let expected: Vec<_> = (0..points.len()).map(differentiate).collect();
        crate::simd::at_each_level(|| {
            for terms in [&edge_terms as &dyn Terms, &pair_terms] {
                let value = terms.evaluate(&points, &mut gradient, &exec).unwrap();
                assert!((value - expected_value).abs() < 1e-10);
                assert!(gradient.iter().zip(&expected).all(|(lhs, rhs)| (lhs - rhs).abs() < 1e-3));
            }
        });
    }
}

#[test]
fn multigrid_solves_grid_laplacian_in_few_iterations() {
    const SIDE: usize = 60;
    let exec = Control::new().start();
    let lengths = random_vectors(2, SIDE * SIDE, 3) + 1.0;
    let edges = lengths.indexed_iter().filter_map(|((axis, vertex), &length)| {
        let (neighbor, index) = [(vertex + 1, vertex % SIDE), (vertex + SIDE, vertex / SIDE)][axis];
        (index + 1 < SIDE).then_some((vertex, neighbor, length))
    });
    let edges = Graph::from_edges(SIDE * SIDE, edges).unwrap().adjacency;
    let terms = EdgeTerms { edges, distance_floor: 0.1 };
    let smooth =
        |(vertex, axis): (usize, usize)| ((vertex / SIDE * (axis + 1)) as f64 / 20.0).sin();
    let expected = Array2::from_shape_fn((SIDE * SIDE, 3), smooth);
    let mut actual = Array2::from_shape_fn(expected.dim(), |(vertex, axis)| {
        let difference = |other: u32| expected[[vertex, axis]] - expected[[other as usize, axis]];
        terms.edges[vertex].iter().map(|&edge| terms.weight(edge) * difference(edge.index)).sum()
    });
    let multigrid = Multigrid::new(terms.build_laplacian(&exec).unwrap(), &exec).unwrap();
    multigrid.solve(actual.as_slice_mut().unwrap(), 20, &exec).unwrap();
    // The solution is unique up to a constant.
    assert!((actual - expected).std_axis(Axis(0), 0.0).iter().all(|&error| error < 1e-5));
}
