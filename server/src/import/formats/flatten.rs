//! Makes nested values into the flat attributes of an item.

use anyhow::{Result, bail};
use serde_json::Value;

use crate::catalog::Attributes;
use crate::catalog::item::{MAX_NAME_BYTES, name_from};
use crate::error::quoted;

/// Where Metarank and Magento list attributes as pairs, and the key of each pair's name.
const PAIR_LISTS: [(&str, &str); 2] = [("fields", "name"), ("custom_attributes", "attribute_code")];

/// Nested objects get dotted names, and the values of objects in a list form lists.
pub fn flatten(mut object: Attributes) -> Result<Attributes> {
    let is_nested =
        |value: &Value| value.is_object() || value.as_array().is_some_and(|list| !is_flat(list));
    if !object.values().any(is_nested) {
        return Ok(object);
    }
    PAIR_LISTS.into_iter().for_each(|(list, key)| lift_pairs(&mut object, list, key));
    let mut flat = Attributes::new();
    object.into_iter().try_for_each(|(name, value)| add(&mut flat, &name, value, false))?;
    Ok(flat)
}

/// A pair whose name the object has already keeps the list's name before its own.
fn lift_pairs(object: &mut Attributes, list: &str, key: &str) {
    let pair =
        |pair: &Value| Some((pair.get(key)?.as_str()?.to_owned(), pair.get("value")?.clone()));
    let pairs = object.get(list).and_then(Value::as_array);
    let Some(pairs) = pairs.and_then(|pairs| pairs.iter().map(pair).collect::<Option<Vec<_>>>())
    else {
        return;
    };
    if !pairs.is_empty() {
        object.shift_remove(list);
    }
    for (name, value) in pairs {
        let name = if object.contains_key(&name) { format!("{list}.{name}") } else { name };
        object.insert(name, value);
    }
}

/// Such as `{"locale": "de", "value": "Hut"}`, which gets a name of its own, as `name.de`.
fn translation(name: &str, entry: &Value) -> Option<(String, Value)> {
    let text = ["value", "data", "text"].iter().find_map(|key| entry.get(key))?;
    // PrestaShop numbers its languages.
    let number = entry.get("id").filter(|_| name == "name" || name.starts_with("description"));
    let language =
        ["locale", "language", "lang"].iter().find_map(|key| entry.get(key)).or(number)?;
    Some((name_from(language, "").ok()?, text.as_str()?.into()))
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
            if let Some(texts) = list.iter().map(|entry| translation(name, entry)).collect() {
                return add(flat, name, Value::Object(texts), in_list);
            }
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
