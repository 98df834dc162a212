//! The crate's one error type.

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range, or conflicts with another.
    #[error("{0}")]
    InvalidParameter(String),
    /// The input is invalid. The message names the row or pair.
    #[error("{0}")]
    InvalidInput(String),
    /// The neighborhood graph has several connected components, and bridging them is disabled or
    /// impossible.
    #[error(
        "the number of connected components of the neighborhood graph is {components} > 1; {advice}"
    )]
    Disconnected {
        /// The number of connected components.
        components: usize,
        /// A suggested remedy.
        advice: &'static str,
    },
    /// The eigensolver reached its limit on passes before its tolerance.
    #[error("the eigensolver did not converge in {passes} passes; raise max_iter or tol")]
    NotConverged {
        /// The number of passes made.
        passes: usize,
    },
    /// An allocation would exceed the available memory.
    #[error("{what} needs {} of memory, and {} is available; {advice}", format_bytes(*needed), format_bytes(*available))]
    OutOfMemory {
        /// A description of the allocation.
        what: String,
        /// The size of the allocation, in bytes.
        needed: u64,
        /// The memory available to the process, in bytes.
        available: u64,
        /// A suggested remedy.
        advice: &'static str,
    },
    /// A progress callback cancelled the call.
    #[error("cancelled")]
    Cancelled,
    /// Serialized data is corrupt, of another model type, or of a newer format version.
    #[error("{0}")]
    Format(String),
    /// A file could not be read or written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// A computation panicked, which is a bug in this crate or in one that it uses.
    #[error("an internal computation panicked, which is a bug in isospan: {0}")]
    Panicked(String),
    /// A user-defined metric, kernel or callback returned an error.
    #[error(transparent)]
    Callback(Box<dyn std::error::Error + Send + Sync>),
}

fn format_bytes(bytes: u64) -> String {
    match bytes as f64 {
        bytes @ 1e9.. => format!("{:.1} GB", bytes / 1e9),
        bytes => format!("{:.1} MB", bytes / 1e6),
    }
}

/// Returns `Error::$kind` with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::$kind(format!($($message)+)));
        }
    }};
}
pub(crate) use ensure;
