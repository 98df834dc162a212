//! Tests that need crate internals: each SIMD level, and a model's private state.

use ndarray::{Array2, s};

use super::regression::state::Learner;
use super::{DictionaryFinder, KernelRls, Strategy};
use crate::kernel::Builtin;
use crate::simd::at_each_level;
use crate::{Control, Result};

/// Returns the admissions, the selected rows and the numeric results of each operation.
fn run_all_operations(
    kernel: &Builtin,
    rows: &Array2<f64>,
) -> Result<(Vec<bool>, Vec<usize>, Vec<f64>)> {
    let control = Control::new().threads(1);
    let mut batched =
        DictionaryFinder::new(kernel.clone(), 45, 1e-3)?.with_control(control.clone());
    let (mut sequential, mut filled) = (batched.clone(), batched.clone());
    let admitted = batched.add_many(rows)?;
    for (row, &is_admitted) in rows.outer_iter().zip(&admitted) {
        assert_eq!(sequential.add(&row)?, is_admitted);
    }
    assert_eq!(sequential.to_bytes()?, batched.to_bytes()?);

    let selected = filled.fill(rows, Strategy::MeanError { seed: 0 })?;
    let mut model = KernelRls::new(kernel.clone(), 45, 1e-3)?.with_control(control.clone());
    model.partial_fit(rows, rows.slice(s![.., ..2]))?;
    let mut values = batched.projection_errors(rows)?;
    values.extend(model.predict(rows)?);
    let builder = KernelRls::builder().kernel(kernel.clone()).max_size(21).control(control);
    let mut tracker = builder.alpha(0.1).forgetting(0.99).build()?;
    tracker.partial_fit(rows, rows.slice(s![.., ..2]))?;
    let (means, deviations) = tracker.predict_with_std(rows.slice(s![..9, ..]))?;
    values.extend(means.into_iter().chain(deviations));
    Ok((admitted, selected, values))
}

#[test]
fn every_instruction_set_gives_the_same_results() {
    let rows = Array2::from_shape_fn((1501, 9), |(i, j)| {
        ((i * i + 7) as f64 * (j as f64 + 2.1).sqrt()).fract()
    });
    for kernel in [
        Builtin::rbf(0.5),
        Builtin::laplacian(0.5),
        Builtin::polynomial(0.5, 1.0, 3.0),
        Builtin::histogram_intersection(),
        Builtin::matern_per_column([0.3; 9], 1.5) + Builtin::linear(),
    ] {
        let expected = run_all_operations(&kernel, &rows).expect("valid input");
        at_each_level(|| {
            let (admitted, selected, values) =
                run_all_operations(&kernel, &rows).expect("valid input");
            assert!(admitted == expected.0 && selected == expected.1, "{kernel:?}");
            assert!(
                values.iter().zip(&expected.2).all(|(a, b)| (a - b).abs() < 1e-9),
                "{kernel:?}"
            );
        });
    }
}

#[test]
fn covariance_stays_positive_definite_after_a_million_updates() -> Result<()> {
    const SIZE: usize = 20;
    // The inputs drift, so members are replaced throughout the stream.
    let rows = Array2::from_shape_fn((1_000_000, 2), |(i, j)| {
        let drift = if j == 0 { i as f64 / 100.0 } else { 0.0 };
        drift + 4.0 * (i as f64 * (j as f64 + 2.1).sqrt()).fract()
    });
    let targets = rows.slice(s![.., ..1]).mapv(f64::sin);
    let builder = KernelRls::builder().kernel(Builtin::rbf(0.3)).max_size(SIZE);
    let mut model = builder.alpha(1e-3).forgetting(0.999).build()?;
    model.partial_fit(&rows, &targets)?;
    assert!((model.predict_one(&rows.row(999_999))? - targets[(999_999, 0)]).abs() < 0.1);

    let identity = model.finder().inverse_kernel_matrix()?.dot(&model.finder().kernel_matrix()?);
    assert!((identity - Array2::<f64>::eye(SIZE)).iter().all(|residual| residual.abs() < 1e-4));
    let Learner::Gaussian(posterior) = &model.state.learner else {
        panic!("expected a Gaussian learner")
    };
    let (variances, _) = crate::linalg::symmetric_eigen(posterior.covariance.to_array().view())?;
    assert!(variances.iter().all(|&variance| variance > 0.0), "{variances:?}");
    Ok(())
}
