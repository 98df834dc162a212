//! The public record of a graph that automatic selection evaluated.

/// A graph that [`Neighbors::Auto`](crate::Neighbors::Auto) considered. Its scores are NaN if it
/// was not evaluated.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Candidate {
    /// The number of neighbors.
    pub neighbors: usize,
    /// Whether it is a mutual k-nearest-neighbor graph.
    pub mutual: bool,
    /// The residual variance of a pilot fit on a few landmarks.
    pub residual_variance: f64,
    /// The mean stretch factor: over the edges of the reference graph, this graph's shortest-path
    /// distance between the endpoints divided by the edge's weight.
    pub detour: f64,
    /// Whether it was selected and, if not, why.
    pub verdict: Verdict,
}

/// The outcome for a [`Candidate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It was selected.
    Chosen,
    /// Another graph has a lower product of residual variance and stretch factor.
    LessFlat,
    /// It disconnects vertices that the reference graph connects.
    InPieces,
    /// It cuts a closed loop of the data open.
    TearsLoop,
    /// It is path-like, as the graph of a smooth time series can be: its stretch factor exceeds the
    /// limit.
    Thread,
    /// It was skipped, because the other scores showed that it could not be noticeably better.
    NotTried,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Chosen => "chosen",
            Self::LessFlat => "higher residual variance",
            Self::InPieces => "falls into pieces",
            Self::TearsLoop => "tears a loop",
            Self::Thread => "falls into a thread",
            Self::NotTried => "not tried",
        })
    }
}
