//! The finder: its admission rule, and the single-sample and batch algorithms that apply it.

mod admission;
mod project;
mod rejection;
mod rejection_scratch;
mod rollback;
mod sequential;
mod span;
mod stream;

pub(super) use admission::Admission;
pub use admission::DictionaryFinder;
pub(crate) use admission::WhenFull;
pub(super) use sequential::SequentialScratch;
pub(super) use span::{MemberState, Projection, Span};
