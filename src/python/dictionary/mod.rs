//! Bindings for kernels and dictionaries.

mod callable;
mod finder;
mod kernel;
mod map;
mod model;
mod novelty;
mod regression;
mod samples;
mod shared;

use pyo3::prelude::*;

pub(super) use self::kernel::{BuiltinKernel, Description};

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<kernel::BuiltinKernel>()?;
    module.add_class::<finder::Finder>()?;
    module.add_class::<map::Map>()?;
    module.add_class::<novelty::Novelty>()?;
    module.add_class::<regression::Rls>()
}
