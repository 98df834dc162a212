//! Diagnostics of a finished fit: distance errors, and the novelty and score of new samples.

mod distance_errors;
mod novelty;
mod score;
