//! Zero-copy views of NumPy arrays as [`Rows`], in their own element type.

use std::borrow::Cow;

use ndarray::{Dimension, Ix1, Ix2};
use numpy::{PyArray, PyArrayMethods, PyReadonlyArray, PyReadonlyArray1};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::Rows;

/// What `isospan._arrays.as_native_rows` returns.
pub(super) enum PyRows<'py> {
    Dense(PyValues<'py, Ix2>),
    /// The column count, then CSR `indptr`, `indices` and `data`.
    Sparse(usize, PyReadonlyArray1<'py, usize>, PyReadonlyArray1<'py, u32>, PyValues<'py, Ix1>),
}

// A derived extraction would build an exception for each variant that does not match, which costs
// more than a single-row call.
impl<'py> FromPyObject<'_, 'py> for PyRows<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if !object.is_instance_of::<PyTuple>() {
            return PyValues::new(&object).map(Self::Dense);
        }
        let (column_count, indptr, indices, values): (_, _, _, Bound<'py, PyAny>) =
            object.extract()?;
        Ok(Self::Sparse(column_count, indptr, indices, PyValues::new(&values)?))
    }
}

macro_rules! values {
    ($($variant:ident($element:ty)),*) => {
        /// An array of any [`Element`](crate::Element).
        pub(super) enum PyValues<'py, D: Dimension> {
            $($variant(PyReadonlyArray<'py, $element, D>)),*
        }

        impl<'py, D: Dimension> PyValues<'py, D> {
            fn new(object: &Bound<'py, PyAny>) -> PyResult<Self> {
                $(if let Ok(array) = object.cast::<PyArray<$element, D>>() {
                    return Ok(Self::$variant(array.try_readonly()?));
                })*
                Err(PyTypeError::new_err("expected an array of floats or small integers"))
            }
        }

        impl PyRows<'_> {
            pub fn rows(&self) -> PyResult<Rows<'_>> {
                Ok(match self {
                    $(Self::Dense(PyValues::$variant(array)) => array.as_array().into(),)*
                    $(Self::Sparse(column_count, indptr, indices, PyValues::$variant(values)) => {
                        let values = Cow::Borrowed(values.as_slice()?);
                        Rows::sparse_of(*column_count, indptr.as_slice()?, indices.as_slice()?, values)?
                    })*
                })
            }
        }
    };
}
values!(F64(f64), F32(f32), U8(u8), I8(i8), U16(u16), I16(i16));
