//! The worker side of a distributed fit.

use super::cluster::{JobKind, MESSAGE, TaskResult};
use super::geodesics::{Blocks, Request};
use crate::error::Result;
use crate::neighbors::{Filter, MetricSpace, Search, Searchable};
use crate::parallel::{Exec, cores};

/// The state that a worker retains between requests.
pub(crate) struct Job(JobKind<Blocks<'static>, MetricSpace>);

impl Job {
    pub fn new(bytes: &[u8], max_cache_bytes: Option<usize>) -> Result<Self> {
        Ok(Self(match MESSAGE.decode::<JobKind<Blocks<'_>, _>>(bytes)? {
            JobKind::Passes(blocks) => {
                let limit = blocks.limit.min(max_cache_bytes.unwrap_or(usize::MAX));
                JobKind::Passes(blocks.with_pass_cache(limit, cores()))
            }
            job => job,
        }))
    }

    /// Runs task `task` of the `task_count` tasks of `request`.
    pub fn run(
        &self,
        request: &[u8],
        task: usize,
        task_count: usize,
        exec: &Exec,
    ) -> Result<TaskResult> {
        match &self.0 {
            JobKind::Passes(blocks) => {
                let request: Request = MESSAGE.decode(request)?;
                request
                    .evaluate(blocks, blocks.assign_chunks(task, task_count), exec)
                    .map(TaskResult::Sum)
            }
            JobKind::Search(features) => {
                let row_count = features.rows.len();
                let queries: Vec<_> = (task * row_count / task_count
                    ..(task + 1) * row_count / task_count)
                    .map(|vertex| vertex as u32)
                    .collect();
                let search = Search {
                    queries: &queries,
                    candidates: None,
                    kind: MESSAGE.decode(request)?,
                    filter: Filter::Itself,
                };
                Ok(TaskResult::Chunks(vec![MESSAGE.encode(&features.search(search, exec)?)?]))
            }
        }
    }
}
