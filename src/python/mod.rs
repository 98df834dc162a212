//! The extension module `isospan._core`. Each binding converts its arguments, releases the GIL,
//! calls the core, and maps its errors to Python exceptions.

mod convert;
mod dictionary;
mod files;
mod isomap;
mod rows;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(convert::cores, module)?)?;
    module.add_function(wrap_pyfunction!(files::write_file, module)?)?;
    isomap::register(module)?;
    dictionary::register(module)
}
