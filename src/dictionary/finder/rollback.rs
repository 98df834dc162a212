//! Restores a finder's state after a failed update.

use std::mem;

use super::admission::DictionaryFinder;
use super::span::Span;
use crate::error::{Error, Result};
use crate::kernel::AnyKernel;

/// A finder's state before an update.
pub(crate) struct Snapshot<K: AnyKernel> {
    /// `None` if the kernel was not replaced.
    kernel: Option<K>,
    tolerance: f64,
    members: K::Members,
    span: Span,
}

impl<K: AnyKernel> DictionaryFinder<K> {
    /// Removes all members, replaces the kernel if `kernel` is `Some`, and returns the old state.
    pub(crate) fn reset(&mut self, kernel: Option<K>) -> Snapshot<K> {
        Snapshot {
            kernel: kernel.map(|kernel| mem::replace(&mut self.kernel, kernel)),
            tolerance: self.tolerance,
            members: mem::take(&mut self.members),
            span: mem::take(&mut self.span),
        }
    }

    /// A copy of the state, if a batch of `row_count` samples can fail during kernel evaluation
    /// after earlier samples have modified the finder.
    pub(crate) fn snapshot_if_fallible(&self, row_count: usize) -> Option<Snapshot<K>> {
        (row_count > 1 && self.kernel.can_fail_in_evaluation()).then(|| Snapshot {
            kernel: None,
            tolerance: self.tolerance,
            members: self.members.clone(),
            span: self.span.clone(),
        })
    }

    /// Runs `change` for a batch of `row_count` samples, and rolls back on `Error::InvalidInput`.
    pub(crate) fn rollback_on_invalid_input<R>(
        &mut self,
        row_count: usize,
        change: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<R> {
        let snapshot = self.snapshot_if_fallible(row_count);
        let result = change(self);
        if let (Err(Error::InvalidInput(_)), Some(snapshot)) = (&result, snapshot) {
            self.rollback(snapshot);
        }
        result
    }

    pub(crate) fn rollback(&mut self, snapshot: Snapshot<K>) {
        if let Some(kernel) = snapshot.kernel {
            self.kernel = kernel;
        }
        self.tolerance = snapshot.tolerance;
        self.members = snapshot.members;
        self.span = snapshot.span;
    }
}
