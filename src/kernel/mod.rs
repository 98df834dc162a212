//! Kernels: the [`Builtin`] ones on rows of numbers, and the [`Kernel`] trait for your own.
//!
//! ```
//! use isospan::kernel::Builtin;
//! use isospan::ndarray::array;
//!
//! let kernel = Builtin::polynomial(1.0, 1.0, 2.0);
//! assert_eq!(kernel.value(&[1.0, 2.0], &[3.0, 4.0])?, 144.0);
//!
//! let rows = array![[1.0, 0.0], [0.0, 2.0]];
//! assert_eq!(kernel.gram(&rows, &rows)?, array![[4.0, 1.0], [1.0, 25.0]]);
//! # Ok::<(), isospan::Error>(())
//! ```

mod bandwidth;
pub(crate) mod builtin;
mod custom;
mod dense;
pub(crate) mod evaluate;
mod evaluate_builtin;
pub(crate) mod fit;
mod formula;
pub(crate) mod gram;
pub(crate) mod input;
mod math;
pub(crate) mod members;
pub(crate) mod serialization;
mod sparse;
mod terms;
mod warp;

pub use builtin::Builtin;
pub use custom::{FromFn, Kernel, from_fn};
pub use evaluate::AnyKernel;
pub use formula::Formula;
pub use input::{AsSample, AsSamples};
pub use warp::Warp;
