//! Unrolls a Swiss roll, with progress reports, and embeds a new point.

use std::f64::consts::PI;

use isospan::ndarray::{Array2, array};
use isospan::{Control, Isomap};

fn main() -> isospan::Result<()> {
    // The R2 low-discrepancy sequence covers the sheet evenly.
    let point = |index: f64| {
        let t = 1.5 * PI * (1.0 + 2.0 * (index * 0.754_877_666_2).fract());
        [t * t.cos(), 21.0 * (index * 0.569_840_291).fract(), t * t.sin()]
    };
    let rows = Array2::from((0..5000).map(|index| point(f64::from(index))).collect::<Vec<_>>());

    let control = Control::new().on_progress(|progress| {
        if progress.done == progress.total {
            eprintln!("finished: {}", progress.stage);
        }
        Ok(())
    });
    let model = Isomap::new().neighbors(10).auto_components().control(control).fit(&rows)?;

    println!("residual variance by dimension: {:.5?}", model.residual_variance()?);
    println!("coordinates of a new point: {:.2}", model.transform(&array![[6.3, 10.0, 0.0]])?);
    println!("the path from row 0 to row 1 has {} rows", model.geodesic_path(0, 1)?.len());
    Ok(())
}
