//! Tensors of the types that graphs declare.

use std::borrow::Cow;
use std::fmt::Debug;

use half::f16;
use ort::value::{DynValue, PrimitiveTensorElementType, Tensor, TensorElementType};

use crate::{Error, Result};

pub fn tensor(
    shape: Vec<usize>,
    numbers: impl Iterator<Item = f64>,
    element: TensorElementType,
) -> Result<DynValue> {
    match element {
        TensorElementType::Bool => of(shape, numbers.map(|x| x != 0.0)),
        TensorElementType::Int32 => of(shape, numbers.map(|x| x as i32)),
        TensorElementType::Int64 => of(shape, numbers.map(|x| x as i64)),
        TensorElementType::Float16 => of(shape, numbers.map(f16::from_f64)),
        TensorElementType::Float32 => of(shape, numbers.map(|x| x as f32)),
        TensorElementType::Float64 => of(shape, numbers),
        other => Err(Error::Inference(format!("an input of type {other} cannot be fed"))),
    }
}

fn of<T: PrimitiveTensorElementType + Clone + Debug + 'static>(
    shape: Vec<usize>,
    numbers: impl Iterator<Item = T>,
) -> Result<DynValue> {
    let mut cells = Vec::with_capacity(shape.iter().product());
    cells.extend(numbers);
    Ok(Tensor::from_array((shape, cells))?.into_dyn())
}

/// An output's shape and numbers.
pub fn floats(value: &DynValue) -> Result<(Vec<i64>, Cow<'_, [f32]>)> {
    Ok(match value.dtype().tensor_type() {
        Some(TensorElementType::Float16) => {
            let (shape, halves) = value.try_extract_tensor::<f16>()?;
            (shape.to_vec(), halves.iter().map(|half| half.to_f32()).collect())
        }
        Some(TensorElementType::Float64) => {
            let (shape, doubles) = value.try_extract_tensor::<f64>()?;
            (shape.to_vec(), doubles.iter().map(|&double| double as f32).collect())
        }
        _ => {
            let (shape, numbers) = value.try_extract_tensor::<f32>()?;
            (shape.to_vec(), Cow::Borrowed(numbers))
        }
    })
}
