//! Bindings of the three steps of Isomap as separate functions.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;

use super::input::PyInput;
use super::settings::{PySettings, path_method};
use crate::Graph;
use crate::adjacency::Adjacency;
use crate::duplicates::UniqueRows;
use crate::paths::{check_distance_rows, fill_distance_rows};
use crate::python::convert::{PyRows, PyRun};

pub(super) type Indices<'py> = Bound<'py, PyArray1<isize>>;

/// The (data, indices, indptr) arrays of a CSR matrix.
pub(super) type Csr<'py> = (Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<i32>>, Indices<'py>);

pub(super) fn indices(py: Python<'_>, values: impl IntoIterator<Item = usize>) -> Indices<'_> {
    PyArray1::from_iter(py, values.into_iter().map(|value| value as isize))
}

/// Copies `graph` to NumPy's CSR arrays, after a memory check.
pub(super) fn csr<'py>(py: Python<'py>, graph: &Graph) -> PyResult<Csr<'py>> {
    let links = graph.adjacency.entries().iter();
    let describe = || format!("a sparse matrix of {} entries", links.len());
    crate::memory::check_memory(
        Adjacency::bytes(graph.len(), links.len()),
        describe,
        "free some memory",
    )?;
    Ok((
        PyArray1::from_iter(py, links.clone().map(|link| link.distance)),
        PyArray1::from_iter(py, links.map(|link| link.index as i32)),
        indices(py, graph.adjacency.starts().iter().copied()),
    ))
}

#[pyfunction]
pub(super) fn neighborhood_graph<'py>(
    py: Python<'py>,
    input: PyInput<'py>,
    settings: PySettings,
    run: PyRun,
) -> PyResult<(Csr<'py>, Indices<'py>)> {
    let isomap = input.configure(settings.isomap()?)?.control(run.control());
    let input = input.borrow()?;
    let (graph, labels) = py.detach(|| isomap.graph_of_input(input))?;
    Ok((csr(py, &graph)?, indices(py, labels)))
}

#[pyfunction]
pub(super) fn geodesic_distances<'py>(
    py: Python<'py>,
    graph: PyRows<'py>,
    sources: Option<Vec<usize>>,
    method: &str,
    run: PyRun,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (rows, method, control) = (graph.rows()?, path_method(method)?, run.control());
    let graph = py.detach(|| Graph::from_matrix(rows))?;
    let sources = sources.unwrap_or_else(|| (0..graph.len()).collect());
    check_distance_rows(graph.len(), &sources)?;
    // NumPy requests huge pages, which halves the time to fill a large matrix.
    let distances = py
        .import("numpy")?
        .call_method1("empty", ((sources.len(), graph.len()),))?
        .cast_into::<PyArray2<f64>>()?;
    let mut writable = distances.readwrite();
    let out = writable.as_slice_mut()?;
    py.detach(|| fill_distance_rows(&graph, &sources, method, out, &control.start()))?;
    Ok(distances)
}

#[pyfunction]
pub(super) fn classical_scaling<'py>(
    py: Python<'py>,
    distances: PyRows<'py>,
    components: usize,
    run: PyRun,
) -> PyResult<(Bound<'py, PyArray2<f64>>, Vec<f64>)> {
    let (distances, control) = (distances.rows()?, run.control());
    let (coordinates, eigenvalues) =
        py.detach(|| crate::classical_scaling(distances, components, &control))?;
    Ok((coordinates.into_pyarray(py), eigenvalues))
}

/// The index of the first occurrence of each unique row, in lexicographic order of the rows.
#[pyfunction]
pub(super) fn find_unique_rows<'py>(py: Python<'py>, rows: PyRows<'py>) -> PyResult<Indices<'py>> {
    let rows = rows.rows()?;
    let unique_rows =
        py.detach(|| UniqueRows::find(&rows, &crate::Control::new().threads(1).start()))?;
    Ok(indices(py, unique_rows.first.into_iter().map(|row| row as usize)))
}
