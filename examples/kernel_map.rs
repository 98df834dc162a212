//! Compares the three strategies for selecting 15 features for an RBF kernel on a spiral.

use isospan::dictionary::{EmpiricalKernelMap, Strategy};
use isospan::kernel::Builtin;
use isospan::ndarray::Array2;

fn main() -> isospan::Result<()> {
    let rows = Array2::from_shape_fn((1000, 2), |(row, column)| {
        let angle = row as f64 / 100.0;
        angle / 3.0 * if column == 0 { angle.cos() } else { angle.sin() }
    });
    let kernel = Builtin::rbf(0.5);
    let exact = kernel.gram(&rows, &rows)?;

    let mut map = EmpiricalKernelMap::new(kernel, 15, 1e-6)?;
    for strategy in [
        Strategy::Random { sampling_size: 2000, seed: 0 },
        Strategy::MaxError,
        Strategy::MeanError { seed: 0 },
    ] {
        map.fit(&rows, strategy)?;
        let features = map.transform(&rows)?;
        let residual = &exact - features.dot(&features.t());
        let mean = residual.diag().sum() / 1000.0;
        let max_error = residual.fold(0.0, |max_error, value| value.abs().max(max_error));
        println!("mean error {mean:.3}, max {max_error:.3}: {strategy:?}");
    }
    Ok(())
}
