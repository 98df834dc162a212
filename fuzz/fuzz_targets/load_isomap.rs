//! Fuzzes the Isomap loader, on each input unchanged and with its checksum corrected.

#![no_main]

use isospan::ndarray::Array2;
use isospan::{Control, IsomapModel};

#[path = "../../tests/rust/forged.rs"]
#[allow(dead_code, reason = "only the resealing is shared")]
mod forged;

fn load_and_use(file: &[u8]) {
    let Ok(model) = IsomapModel::from_bytes(file) else { return };
    let model = model.with_control(Control::new().threads(1));
    drop((model.graph(), model.component_labels(), model.to_bytes()));
    drop((model.residual_variance(), model.reconstruction_error(), model.geodesic_path(0, 1)));
    drop((model.point_errors(), model.transform(&Array2::<f64>::ones((2, 3)))));
    drop(model.clone().partial_fit(&Array2::<f64>::ones((2, 3))));
    // `inverse_transform` returns dense rows, so skip sparse models with a huge column count.
    if model.transform(&Array2::<f64>::zeros((1, 3))).is_ok() {
        drop(model.inverse_transform((model.embedding() + 0.5).view()));
    }
}

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    load_and_use(file);
    load_and_use(&forged::resealed(file));
});
