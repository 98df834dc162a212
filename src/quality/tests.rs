//! Each method of counting ranks against an oracle that sorts all the distances.

use proptest::prelude::*;

use super::dispatch::{rank_callback, rank_tiles};
use super::duplicates::DuplicateGroups;
use super::*;
use crate::adjacency::{Adjacency, Neighbor, arange};
use crate::metric::Norm;
use crate::neighbors::tests::to_sparse;
use crate::pairwise::panels::{NormKernel, PackedRows};
use crate::pairwise::sparse::{SparseNorm, SparseSource};
use crate::pairwise::{F64Source, Operands, RowMetric, Tiling};
use crate::simd::at_each_level;
use crate::testing::seeded;

/// Integers, for ties, duplicates and zeros, with some outliers and finely spaced values.
fn rows() -> impl Strategy<Value = Rows<'static>> {
    let value = prop_oneof![400 => (-2..3).prop_map(f64::from), 100 => -1.0..1.0, 1 => Just(1e7)];
    let affine_map =
        prop::sample::select(vec![(1.0, 0.0), (1.0, 1e8), (1e-170, 0.0), (1e120, 0.0)]);
    let row_count = prop_oneof![3 => 3..100usize, 1 => 300..700usize];
    (row_count, prop::sample::select(vec![1, 2, 3, 20]), affine_map).prop_flat_map(
        move |(row_count, column_count, (scale, shift))| {
            let value = value.clone().prop_map(move |value| value * scale + shift);
            let values = prop::collection::vec(value, row_count * column_count);
            values.prop_map(move |values| Rows::dense(row_count, column_count, values))
        },
    )
}

/// The `count` rows that follow each row, whatever their distances.
fn make_targets(row_count: usize, count: usize) -> Adjacency {
    let target = |row: usize, step: usize| Neighbor {
        index: ((row + step) % row_count) as u32,
        distance: 0.0,
    };
    (0..row_count).map(|row| (1..=count).map(move |step| target(row, step))).collect()
}

fn score_naively(norm: Norm, rows: &Rows<'_>, targets: &Adjacency) -> f64 {
    let (row_count, count) = (rows.len(), targets[0].len());
    let mut total = 0;
    for (query, targets) in targets.iter().enumerate() {
        let key = |row: usize| (norm.distance(rows.row(query), rows.row(row)).to_bits(), row);
        let mut order: Vec<_> = (0..row_count).filter(|&row| row != query).map(key).collect();
        order.sort_unstable();
        for target in targets {
            let rank = 1 + order.binary_search(&key(target.index as usize)).unwrap();
            total += rank.saturating_sub(count);
        }
    }
    1.0 - 2.0 * total as f64 / (row_count * count * (2 * row_count - 3 * count - 1)) as f64
}

proptest! {
    #![proptest_config(seeded(80))]

    #[test]
    fn each_rank_method_is_exact(
        rows in rows(),
        norm in prop::sample::select(vec![Norm::L2, Norm::L2, Norm::L1, Norm::LInf, Norm::Lp(3.0), Norm::Lp(1.5)]),
        count in prop_oneof![1..8usize, 40..60usize],
        symmetric: bool,
    ) {
        let exec = &Control::new().threads(1).start();
        let targets = &make_targets(rows.len(), count.min((rows.len() - 1) / 2));
        let expected = score_naively(norm, &rows, targets);
        let assert_exact = |penalty: Penalty| assert!((penalty.score() - expected).abs() < 1e-14);
        let (metric, all) = (&RowMetric::Norm(norm), &arange(rows.len()));
        let operands = Operands::symmetric(&rows, all);
        let packed = PackedRows::new(Box::new(NormKernel::new(norm, &rows, all)), &rows, all, exec).unwrap();
        at_each_level(|| {
            assert_exact(RankTree::new(norm, &rows, exec).unwrap().rank_own_rows(targets, exec).unwrap());
            assert_exact(rank_tiles(&packed.rank_source(metric, operands), targets.clone(), exec).unwrap());
        });
        assert_exact(rank_tiles(&F64Source::new(metric, operands), targets.clone(), exec).unwrap());
        let groups = DuplicateGroups::find(&rows, exec).unwrap();
        let tree = RankTree::with_groups(norm, &rows, Some(&groups), exec).unwrap();
        assert_exact(tree.rank_own_rows(targets, exec).unwrap());
        if norm != Norm::LInf {
            let rows = to_sparse(&rows);
            let kernel = &SparseNorm::new(norm, &rows, all, false).unwrap();
            let source = SparseSource { kernel, metric, operands: Operands::symmetric(&rows, all) };
            assert_exact(rank_tiles(&source, targets.clone(), exec).unwrap());
        }
        let pairs = |queries: &[u32], others: &[u32], out: &mut Vec<f64>| {
            for &query in queries {
                let distance_to = |&row: &u32| norm.distance(rows.row(query as usize), rows.row(row as usize));
                out.extend(others.iter().map(distance_to));
            }
            Ok(())
        };
        let tiling = Tiling { queries: 7, candidates: 33, parallel: true, symmetric };
        assert_exact(rank_callback(&pairs, tiling, targets, exec).unwrap());
    }
}
