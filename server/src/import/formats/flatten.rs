//! Makes nested values into the flat attributes of an item.

use anyhow::{Result, bail};
use serde_json::Value;

use crate::catalog::Attributes;
use crate::catalog::item::MAX_NAME_BYTES;
use crate::error::quoted;

/// Nested objects get dotted names, and the values of objects in a list form lists.
pub fn flatten(object: Attributes) -> Result<Attributes> {
    let is_nested =
        |value: &Value| value.is_object() || value.as_array().is_some_and(|list| !is_flat(list));
    if !object.values().any(is_nested) {
        return Ok(object);
    }
    let mut flat = Attributes::new();
    object.into_iter().try_for_each(|(name, value)| add(&mut flat, &name, value, false))?;
    Ok(flat)
}

fn is_flat(list: &[Value]) -> bool {
    !list.iter().any(|value| value.is_object() || value.is_array() || value.is_null())
}

fn add(flat: &mut Attributes, name: &str, value: Value, in_list: bool) -> Result<()> {
    if name.len() > MAX_NAME_BYTES {
        bail!("the name {} has over {MAX_NAME_BYTES} bytes", quoted(name));
    }
    match (value, flat.get_mut(name)) {
        (Value::Object(object), _) => {
            return object
                .into_iter()
                .try_for_each(|(key, value)| add(flat, &format!("{name}.{key}"), value, in_list));
        }
        (Value::Array(list), _) if !list.is_empty() => {
            return list.into_iter().try_for_each(|value| add(flat, name, value, true));
        }
        (Value::Null, _) | (Value::Array(_), Some(_)) => {}
        (value, Some(Value::Array(list))) => list.push(value),
        (value, Some(earlier)) => *earlier = Value::Array(vec![earlier.take(), value]),
        (value, None) => {
            let value =
                if in_list && !value.is_array() { Value::Array(vec![value]) } else { value };
            flat.insert(name.to_owned(), value);
        }
    }
    Ok(())
}
