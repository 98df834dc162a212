//! Randomized subspace iteration (Halko, Martinsson and Tropp, 2011): approximate eigenpairs of
//! largest magnitude, in a fixed number of passes.

use ndarray::{Array2, Axis};

use super::operator::{NOISE, Operator};
use super::orthonormal::{Orthonormal, random_vectors};
use crate::error::Result;
use crate::linalg::{product, symmetric_eigen};
use crate::parallel::Exec;

/// Power iterations before the Rayleigh-Ritz step. More do not improve a landmark embedding.
const ITERATIONS: usize = 3;

/// Vectors beyond `count`, so that the last requested ones converge too.
const OVERSAMPLING: usize = 12;

/// A Ritz vector that mixes eigenvalues of both signs has a Ritz value below `MIN_RAYLEIGH_RATIO`
/// times the norm of its product.
const MIN_RAYLEIGH_RATIO: f64 = 0.5;

/// At most `count` Ritz values, by decreasing magnitude, and their vectors. Values at the level of
/// rounding error are omitted.
pub(crate) fn find_dominant_eigenpairs(
    operator: &dyn Operator,
    count: usize,
    exec: &Exec,
) -> Result<(Vec<f64>, Array2<f64>)> {
    let (len, block_size) = (operator.len(), (count + OVERSAMPLING).next_multiple_of(8));
    let vectors = if 2 * block_size >= len {
        Array2::eye(len)
    } else {
        let mut vectors = random_vectors(block_size, len, 0);
        for _ in 0..ITERATIONS {
            let products = operator.apply(vectors.view(), exec)?;
            vectors = Orthonormal::new(len).orthonormalized(products, exec)?;
        }
        vectors
    };
    let products = operator.apply(vectors.view(), exec)?;
    let (values, weights) = symmetric_eigen(product(vectors.view(), products.t()).view())?;
    let products = product(weights.view(), products.view());
    let norm = values[0].abs().max(values[values.len() - 1].abs());
    let is_reliable = |&index: &usize| {
        let row = products.row(index);
        values[index].abs() > (NOISE * norm).max(MIN_RAYLEIGH_RATIO * row.dot(&row).sqrt())
    };
    let mut selected: Vec<_> = (0..values.len()).filter(is_reliable).collect();
    selected.sort_by(|&a, &b| values[b].abs().total_cmp(&values[a].abs()));
    selected.truncate(count);
    let weights = weights.select(Axis(0), &selected).as_standard_layout().into_owned();
    Ok((
        selected.iter().map(|&index| values[index]).collect(),
        product(weights.view(), vectors.view()),
    ))
}
