//! Lines of JSON that are about an item, but have an `id` of their own: Metarank's messages, and
//! the variants and pictures in Shopify's bulk export.

use serde_json::Value;

use crate::catalog::Attributes;
use crate::catalog::item::{ALIASES, ID};

/// Holds a line's own id until the rows are merged, since an import may have stored it as an item.
pub const OWN_ID: &str = "\u{1}id";
pub const METARANK_ITEM: &str = "item";
const METARANK_KIND: &str = "event";
const SHOPIFY_PARENT: &str = "__parentId";
const SHOPIFY_ID: &str = "gid://shopify/";

pub fn are_of_metarank(rows: &[&Attributes]) -> bool {
    rows.iter().all(|row| row.contains_key(METARANK_KIND))
        && rows.iter().any(|row| is_about_item(row) && row.contains_key(METARANK_ITEM))
}

pub fn is_about_item(message: &Attributes) -> bool {
    message.get(METARANK_KIND).is_some_and(|kind| kind == METARANK_ITEM)
}

/// `None` if it is about something else.
pub fn of_metarank(mut message: Attributes) -> Option<Attributes> {
    is_about_item(&message).then(|| message.shift_remove(METARANK_KIND))?;
    // A number may be the id of another item.
    let is_code = |id: &Value| id.as_str().is_some_and(|id| id.parse::<i64>().is_err());
    let own_id = message.shift_remove(ID).filter(is_code);
    message.extend(own_id.map(|id| (OWN_ID.into(), id)));
    Some(message)
}

/// A line that belongs to a product becomes a row of it, with names such as `ProductVariant.price`.
/// `None` if it belongs to a variant. Any other line stays as it is.
pub fn of_shopify(mut line: Attributes) -> Option<Attributes> {
    let kind_in = |name| line.get(name)?.as_str()?.strip_prefix(SHOPIFY_ID)?.split('/').next();
    let kind = match kind_in(SHOPIFY_PARENT) {
        Some("Product") => kind_in(ID).unwrap_or("part").to_owned(),
        Some("ProductVariant") => return None,
        _ => return Some(line),
    };
    let mut row = Attributes::from_iter([(ID.into(), line.shift_remove(SHOPIFY_PARENT)?)]);
    if kind == "ProductVariant" {
        let names = [ID, "sku"].into_iter().filter_map(|name| line.get(name).cloned());
        row.insert(ALIASES.into(), names.collect());
    }
    row.extend(line.shift_remove(ID).map(|id| (OWN_ID.into(), id)));
    row.extend(line.into_iter().map(|(name, value)| (format!("{kind}.{name}"), value)));
    Some(row)
}
