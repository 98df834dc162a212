//! Tests of graph construction against a map of edges.

use std::collections::BTreeMap;

use proptest::prelude::*;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::Control;
use crate::testing::seeded;

/// Random lists with distances in {0, 1, 2}, so that the two directions of an edge often agree and
/// often differ.
fn random_lists(len: usize, max_degree: usize, max_offset: usize, seed: u64) -> Adjacency {
    let mut random = rand_pcg::Pcg32::seed_from_u64(seed);
    let list = |vertex: usize| {
        let mut neighbors: Vec<Neighbor> = Vec::new();
        for _ in 0..random.random_range(0..=max_degree) {
            let to = (vertex + random.random_range(0..=2 * max_offset) + len * max_offset
                - max_offset)
                % len;
            if to != vertex && neighbors.iter().all(|neighbor| neighbor.index != to as u32) {
                neighbors.push(Neighbor {
                    index: to as u32,
                    distance: random.random_range(0..3).into(),
                });
            }
        }
        neighbors
    };
    (0..len).map(list).collect()
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn graph_and_components_match_naive_construction(
        (len, max_degree) in prop::sample::select(vec![(1, 3), (9, 2), (300, 120), (9000, 12), (50_000, 2)]),
        count in 1..100usize,
        max_offset in prop::sample::select(vec![3, 60, 9000]),
        seed: u64,
    ) {
        let exec = Control::new().start();
        let lists = random_lists(len, max_degree, max_offset, seed);
        let mut edges = BTreeMap::new();
        for (a, neighbors) in lists.iter().enumerate() {
            for neighbor in neighbors.iter().take(count) {
                for ends in [(a, neighbor.index as usize), (neighbor.index as usize, a)] {
                    let length = edges.entry(ends).or_insert(neighbor.distance);
                    *length = length.min(neighbor.distance);
                }
            }
        }
        let graph = build_neighbor_graph(&lists, count, false, &exec).unwrap();
        let neighbors = (0..len).flat_map(|a| graph.neighbors(a).map(move |(b, length)| ((a, b), length)));
        prop_assert!(neighbors.eq(edges.clone()));

        let mut labels = vec![NONE; len];
        let mut next = 0;
        for start in 0..len {
            let mut stack = vec![start];
            let is_new = labels[start] == NONE;
            while let Some(vertex) = stack.pop() {
                if labels[vertex] == NONE {
                    labels[vertex] = next;
                    stack.extend(graph.neighbors(vertex).map(|(other, _)| other));
                }
            }
            next += u32::from(is_new);
        }
        prop_assert_eq!(Components::new(&graph, &exec).unwrap().labels, labels);

        let edges: Vec<_> = graph.edges().map(|(a, b, length)| Edge::new(a as u32, b as u32, length)).collect();
        let (some, others) = edges.split_at(edges.len() / 3);
        prop_assert_eq!(Graph::new(len, some, &exec).unwrap().with_edges(others, &exec).unwrap(), graph);
    }
}
