//! Isomap's bindings.

mod cluster;
mod input;
mod metric;
mod model;
mod quality;
mod settings;
mod steps;

use pyo3::prelude::*;

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<model::IsomapModel>()?;
    module.add_class::<cluster::ClusterJob>()?;
    module.add_function(wrap_pyfunction!(metric::get_metric_table, module)?)?;
    module.add_function(wrap_pyfunction!(metric::convert_gram_tile, module)?)?;
    module.add_function(wrap_pyfunction!(quality::trustworthiness, module)?)?;
    module.add_function(wrap_pyfunction!(quality::continuity, module)?)?;
    module.add_function(wrap_pyfunction!(quality::estimate_dimension, module)?)?;
    module.add_function(wrap_pyfunction!(steps::neighborhood_graph, module)?)?;
    module.add_function(wrap_pyfunction!(steps::find_unique_rows, module)?)?;
    module.add_function(wrap_pyfunction!(steps::geodesic_distances, module)?)?;
    module.add_function(wrap_pyfunction!(steps::classical_scaling, module)?)
}
