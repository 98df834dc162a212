//! The serialized form of a kernel: a flat list, so that decoding needs no recursion.

use serde::{Deserialize, Serialize};

use super::builtin::{Builtin, MAX_FORMULAS};
use super::formula::Formula as Runtime;
use super::warp::Warp;
use crate::error::{Error, Result, ensure};

/// The nodes of the kernel expression, in postfix order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedKernel(pub Vec<Node>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Node {
    pub formula: Formula,
    pub offsets: Vec<f64>,
    pub column_gammas: Option<Vec<f64>>,
}

/// Variants are serialized by index, so append new ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Formula {
    Rbf(f64),
    Laplacian(f64),
    Linear,
    Polynomial(f64, f64, f64),
    Sigmoid(f64, f64),
    HistogramIntersection,
    Matern(f64, f64),
    Sum,
    Product,
    Scaled(f64),
    /// Applies to the preceding node: the slope, knots and values of each column's warp.
    Warps(Vec<(f64, Vec<f64>, Vec<f64>)>),
}

impl From<&Builtin> for SavedKernel {
    fn from(kernel: &Builtin) -> Self {
        let mut nodes: Vec<Node> =
            kernel.parts.iter().flat_map(|part| Self::from(part).0).collect();
        let formula = match kernel.formula {
            Runtime::Rbf { gamma } => Formula::Rbf(gamma),
            Runtime::Laplacian { gamma } => Formula::Laplacian(gamma),
            Runtime::Linear => Formula::Linear,
            Runtime::Polynomial { gamma, coef0, degree } => {
                Formula::Polynomial(gamma, coef0, degree)
            }
            Runtime::Sigmoid { gamma, coef0 } => Formula::Sigmoid(gamma, coef0),
            Runtime::HistogramIntersection => Formula::HistogramIntersection,
            Runtime::Matern { gamma, nu } => Formula::Matern(gamma, nu),
            Runtime::Sum => Formula::Sum,
            Runtime::Product => Formula::Product,
            Runtime::Scaled { factor } => Formula::Scaled(factor),
        };
        nodes.push(Node {
            formula,
            offsets: kernel.offsets.clone(),
            column_gammas: kernel.column_gammas.clone(),
        });
        if let Some(warps) = kernel.warps.clone() {
            let fields = warps.into_iter().map(|warp| (warp.slope, warp.knots, warp.values));
            let formula = Formula::Warps(fields.collect());
            nodes.push(Node { formula, offsets: Vec::new(), column_gammas: None });
        }
        Self(nodes)
    }
}

impl TryFrom<SavedKernel> for Builtin {
    type Error = Error;

    fn try_from(SavedKernel(nodes): SavedKernel) -> Result<Self> {
        ensure!(nodes.len() <= 2 * MAX_FORMULAS, Format, "its kernel has too many parts");
        let mut stack: Vec<Self> = Vec::new();
        for Node { formula, offsets, column_gammas } in nodes {
            let formula = match formula {
                Formula::Rbf(gamma) => Runtime::Rbf { gamma },
                Formula::Laplacian(gamma) => Runtime::Laplacian { gamma },
                Formula::Linear => Runtime::Linear,
                Formula::Polynomial(gamma, coef0, degree) => {
                    Runtime::Polynomial { gamma, coef0, degree }
                }
                Formula::Sigmoid(gamma, coef0) => Runtime::Sigmoid { gamma, coef0 },
                Formula::HistogramIntersection => Runtime::HistogramIntersection,
                Formula::Matern(gamma, nu) => Runtime::Matern { gamma, nu },
                Formula::Sum => Runtime::Sum,
                Formula::Product => Runtime::Product,
                Formula::Scaled(factor) => Runtime::Scaled { factor },
                Formula::Warps(fields) => {
                    let kernel = stack
                        .pop()
                        .ok_or_else(|| Error::Format("its warps have no kernel".into()))?;
                    let warps = fields.into_iter().map(|(slope, knots, values)| Warp {
                        slope,
                        knots,
                        values,
                    });
                    stack.push(kernel.warped(warps.collect()));
                    continue;
                }
            };
            let parts = stack.split_off(stack.len().saturating_sub(formula.part_count()));
            stack.push(Self { formula, offsets, column_gammas, parts, warps: None });
        }
        let kernel = stack.pop().filter(|_| stack.is_empty());
        let kernel = kernel.ok_or_else(|| Error::Format("it does not have one kernel".into()))?;
        kernel.check_parameters()?;
        Ok(kernel)
    }
}
