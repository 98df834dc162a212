//! The solver on matrices whose eigenvalues are known.

use proptest::prelude::*;

use super::*;
use crate::Control;
use crate::testing::seeded;

struct Diagonal(ndarray::Array1<f64>);

impl Operator for Diagonal {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn apply(&self, vectors: ArrayView2<'_, f64>, _: &Exec) -> Result<Array2<f64>> {
        Ok(&vectors * &self.0)
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn finds_algebraically_largest_eigenvalues(
        mut values in prop::collection::vec(prop_oneof![Just(0.0), (-30..4).prop_map(f64::from), -1.0..9.0], 60..400),
        count in 1..9usize,
    ) {
        let operator = Diagonal(values.clone().into());
        let goal = Goal { count, oversampling: 4, accuracy: 1e-9, max_passes: None };
        let no_guesses = Array2::zeros((0, values.len()));
        let eigen = solve(&operator, no_guesses.view(), goal, &Control::new().start()).unwrap();
        values.sort_by(|a, b| b.total_cmp(a));
        for ((actual, expected), vector) in eigen.values.iter().zip(values).zip(eigen.vectors.outer_iter()) {
            prop_assert!((actual - expected).abs() < 1e-9);
            prop_assert!((&vector * &operator.0 - &vector * expected).iter().all(|residual| residual.abs() < 1e-5));
        }
    }
}

proptest! {
    #![proptest_config(seeded(36))]

    /// The guesses are exact eigenvectors, but not those of the largest eigenvalues.
    #[test]
    fn finds_repeated_eigenvalue_missing_from_guesses(
        multiplicity in 2..=10usize,
        extra_count in 0..4usize,
        planted in prop::sample::select(vec![1.05, 2.0, 1e4]),
        decay in prop::sample::select(vec![0.3, 0.9, 0.99]),
        accuracy in prop::sample::select(vec![1e-7, 1e-12]),
    ) {
        let len = 700;
        let value = |index: usize| if index < multiplicity { planted } else { f64::powi(decay, (index - multiplicity) as i32) };
        let operator = Diagonal((0..len).map(value).collect());
        let goal = Goal { count: multiplicity + extra_count, oversampling: 4, accuracy, max_passes: None };
        let guesses = Array2::eye(len).slice(s![multiplicity..multiplicity + goal.guesses(), ..]).to_owned();
        let eigen = solve(&operator, guesses.view(), goal, &Control::new().start()).unwrap();
        for (index, actual) in eigen.values.iter().enumerate() {
            prop_assert!((actual / value(index) - 1.0).abs() < 1e-6, "{:?}", eigen.values);
        }
    }
}

#[test]
fn finds_multiplicity_above_block_size() {
    let value = |index: usize| if index < 40 { 3.0 } else { 100.0 / (10 + index) as f64 };
    let operator = Diagonal((0..1200).map(value).collect());
    let goal = Goal { count: 60, oversampling: 4, accuracy: 1e-7, max_passes: None };
    let eigen = solve(&operator, Array2::zeros((0, 1200)).view(), goal, &Control::new().start());
    let values = eigen.unwrap().values;
    assert!((0..60).all(|index| (values[index] - value(index)).abs() < 1e-9));
}

#[test]
fn dominant_eigenpairs_include_both_signs() {
    let operator = Diagonal((0..300).map(|index| f64::powi(-0.7, index)).collect());
    let (values, vectors) =
        find_dominant_eigenpairs(&operator, 10, &Control::new().start()).unwrap();
    for index in 0..10 {
        assert!((values[index] - operator.0[index]).abs() < 1e-9);
        assert!((vectors[[index, index]].abs() - 1.0).abs() < 1e-9);
    }
}

/// Runs SPAM on a diagonal operator, with the given eigenvalue of the model at each unit vector.
fn run_spam(operator: &Diagonal, model: &[(usize, f64)], passes: usize) -> Estimate {
    let exec = &Control::new().start();
    // The model's eigenvectors have an error of about 1e-3.
    let mut vectors = random_vectors(model.len(), operator.len(), 1) * 2e-4;
    model.iter().enumerate().for_each(|(row, &(index, _))| vectors[[row, index]] = 1.0);
    let mut basis = Orthonormal::new(operator.len());
    basis.extend(&basis.orthonormalized(vectors, exec).unwrap());
    let model = LowRank { values: model.iter().map(|pair| pair.1).collect(), vectors: basis };
    let block_size = model.get_block_size(2).unwrap();
    let mut spam = Spam::new(model, 2, block_size);
    (0..passes).map(|_| spam.iterate(operator, exec).unwrap()).reduce(|_, last| last).unwrap()
}

#[test]
fn spam_converges_at_the_rate_of_the_model_error() {
    let value = |index: usize| 0.5f64.powi(index as i32);
    let operator = Diagonal((0..300).map(value).collect());
    let model: Vec<_> = (0..10).map(|index| (index, value(index))).collect();
    for (passes, tolerance) in [(1, 2e-5), (2, 1e-7)] {
        let estimate = run_spam(&operator, &model, passes);
        let errors = estimate.eigen.vectors.abs() - Array2::<f64>::eye(300).slice(s![..2, ..]);
        assert!(errors.iter().all(|error| error.abs() < tolerance));
        assert!(estimate.is_complete);
    }
}

#[test]
fn spam_detects_eigenvalue_missing_from_model() {
    let value = |index: usize| 0.5f64.powi(index as i32);
    let model: Vec<_> = (0..10).map(|index| (index, value(index))).collect();
    for (index, missing) in (200..).zip([0.51, 1.0, 100.0].repeat(5)) {
        let mut operator = Diagonal((0..300).map(value).collect());
        operator.0[index] = missing;
        assert!((1..=2).all(|passes| !run_spam(&operator, &model, passes).is_complete));
    }
}
