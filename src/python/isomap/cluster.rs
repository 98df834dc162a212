//! Bindings for distributed fits: the client's Python session, and a worker's Rust job.

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::{IntoPyObjectExt, pybacked::PyBackedBytes};

use crate::error::Result;
use crate::isomap::{Cluster, Job, TaskResult};
use crate::memory::with_resident_limit;
use crate::python::convert::PyRun;

/// An `isospan._isomap.cluster.Session`.
#[derive(FromPyObject)]
pub(super) struct PyCluster(Py<PyAny>);

#[derive(FromPyObject)]
enum PyTaskResult<'py> {
    Sum(PyReadonlyArray1<'py, f64>),
    Chunks(Vec<PyBackedBytes>),
}

impl Cluster for PyCluster {
    fn broadcast(&self, job: &[u8]) -> Result<()> {
        Ok(Python::attach(|py| self.0.call_method1(py, "broadcast", (job,)).map(drop))?)
    }

    fn start(&self, request: &[u8], max_tasks: usize) -> Result<()> {
        Ok(Python::attach(|py| self.0.call_method1(py, "start", (request, max_tasks)).map(drop))?)
    }

    fn poll(&self) -> Result<(f64, Option<TaskResult>)> {
        Python::attach(|py| {
            let (progress, result): (f64, Option<PyTaskResult<'_>>) =
                self.0.bind(py).call_method0("poll")?.extract()?;
            let result = result.map(|result| match result {
                PyTaskResult::Sum(sums) => TaskResult::Sum(sums.as_array().to_vec()),
                PyTaskResult::Chunks(chunks) => {
                    TaskResult::Chunks(chunks.iter().map(|chunk| chunk.to_vec()).collect())
                }
            });
            Ok((progress, result))
        })
    }
}

#[pyclass(frozen, module = "isospan._core")]
pub(super) struct ClusterJob(Job);

#[pymethods]
impl ClusterJob {
    /// `memory_budget` limits the bytes of cached geodesics, if the worker has a memory limit.
    #[new]
    #[pyo3(signature = (bytes, memory_budget=None))]
    fn new(
        py: Python<'_>,
        bytes: PyReadonlyArray1<'_, u8>,
        memory_budget: Option<usize>,
    ) -> PyResult<Self> {
        let bytes = bytes.as_slice()?;
        Ok(Self(py.detach(|| Job::new(bytes, memory_budget))?))
    }

    /// Returns an array or a list, so that Python's `+` combines the results of two tasks.
    /// `resident_limit` is the size in bytes that the worker process must stay below.
    fn run(
        &self,
        py: Python<'_>,
        request: PyReadonlyArray1<'_, u8>,
        task: usize,
        tasks: usize,
        resident_limit: Option<u64>,
        run: PyRun,
    ) -> PyResult<Py<PyAny>> {
        let (request, control) = (request.as_slice()?, run.control());
        let run_task = || self.0.run(request, task, tasks, &control.start());
        match py.detach(|| with_resident_limit(resident_limit, run_task))? {
            TaskResult::Sum(sums) => sums.into_pyarray(py).into_py_any(py),
            TaskResult::Chunks(chunks) => chunks.into_py_any(py),
        }
    }
}
