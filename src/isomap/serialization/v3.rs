//! Version 3 of the format. The order of the fields and variants here is the format.

use serde::{Deserialize, Serialize};

use super::v2;
use crate::rows::TypedRows;

#[derive(Serialize, Deserialize)]
pub(super) struct Model<'a> {
    /// After a refinement, its coordinates and eigenvalues are the refined ones.
    pub base: v2::Model<'a>,
    pub refinement: Option<Refinement>,
    /// The row numbers and the values of the rows that equal their vertex only up to rounding.
    pub merged_rows: Option<(Vec<u32>, TypedRows<'a>)>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Refinement {
    pub stress: f64,
    pub terms: QueryTerms,
}

#[derive(Serialize, Deserialize)]
pub(super) enum QueryTerms {
    /// The distance floor of the weights, in the embedding's unit.
    Local(f64),
    /// The vertex and the weight of each pivot.
    Global(Vec<(u32, f64)>),
}

impl<'a> From<v2::Model<'a>> for Model<'a> {
    fn from(base: v2::Model<'a>) -> Self {
        Self { base, refinement: None, merged_rows: None }
    }
}
