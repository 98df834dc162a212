//! The client side of a distributed fit. The caller supplies the scheduler.

use serde::{Deserialize, Serialize};

use crate::envelope::Format;
use crate::error::Result;
use crate::parallel::Exec;

/// Messages are exchanged within one fit, between processes of the same version.
pub(super) const MESSAGE: Format = Format { tag: *b"TASK", name: "cluster message", version: 1 };

/// The result of one task, or the reduction of several.
pub(crate) enum TaskResult {
    /// Reduced by elementwise addition.
    Sum(Vec<f64>),
    /// Reduced by concatenation, in task order.
    Chunks(Vec<Vec<u8>>),
}

pub(crate) trait Cluster: Sync {
    /// Sends the serialized `job` to the workers, replacing the current job.
    fn broadcast(&self, job: &[u8]) -> Result<()>;

    /// Starts a request on the current job, in at most `max_tasks` tasks.
    fn start(&self, request: &[u8], max_tasks: usize) -> Result<()>;

    /// Waits briefly, then returns the fraction of tasks completed and, once all are, their reduced
    /// result.
    fn poll(&self) -> Result<(f64, Option<TaskResult>)>;
}

/// The state that workers retain between requests: geodesic blocks, or rows to search.
#[derive(Serialize, Deserialize)]
pub(super) enum JobKind<B, F> {
    Passes(B),
    Search(F),
}

/// Serializes `job` and sends it to the workers.
pub(super) fn broadcast_job(
    cluster: &dyn Cluster,
    job: &JobKind<impl Serialize, impl Serialize>,
) -> Result<()> {
    cluster.broadcast(&MESSAGE.encode(job)?)
}

/// Runs `request` in at most `max_tasks` tasks, advancing the progress stage by `total` units.
pub(super) fn run_request(
    cluster: &dyn Cluster,
    request: &impl Serialize,
    max_tasks: usize,
    total: usize,
    exec: &Exec,
) -> Result<TaskResult> {
    cluster.start(&MESSAGE.encode(request)?, max_tasks)?;
    let mut reported = 0;
    loop {
        let (fraction, result) = cluster.poll()?;
        let done = reported.max((fraction * total as f64) as usize);
        exec.advance(done - std::mem::replace(&mut reported, done))?;
        if let Some(result) = result {
            return Ok(result);
        }
    }
}
