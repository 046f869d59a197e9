//! Rows of a table that belong to the product above them: BigCommerce's variants, rules and
//! pictures, which have ids of their own, and Squarespace's and Magento 1's, which have none.

use serde_json::Value;

use super::totals::is_figure;
use crate::catalog::{Attributes, words_of_name};

const PRODUCT: &str = "product";
const CHILD_KINDS: [&str; 6] = ["sku", "variant", "rule", "image", "video", "media"];
/// In Magento 1's export, which has this column, a row with no SKU always continues a product.
const MAGENTO_STORE: &str = "_store";

#[derive(Default)]
pub struct Children {
    /// The column that says whether a row is a product.
    kind: Option<String>,
    /// The id of the last row, unless that was no item's.
    pub above: Option<Value>,
}

impl Children {
    /// `example` has the first value of each column.
    pub fn of(example: &Attributes) -> Self {
        // A row that names its parent need not stand below it.
        let has_parents = example.keys().any(|name| words_of_name(name).contains(&"parent".into()));
        let kind = example.iter().find(|(_, value)| is_among(value, &[PRODUCT]));
        Self { kind: kind.filter(|_| !has_parents).map(|(name, _)| name.clone()), above: None }
    }

    pub fn has_child_kind(&self, row: &Attributes) -> bool {
        let kind = self.kind.as_ref().and_then(|name| row.get(name));
        kind.is_some_and(|kind| is_among(kind, &CHILD_KINDS))
    }

    /// Gives a child's row the id of its product. Returns whether it had another one, or none.
    pub fn adopt(&self, row: &mut Attributes, id: &str, title: Option<&str>) -> bool {
        let (Some(above), Some(title)) = (&self.above, title) else { return false };
        let cell = |name: &str| row.get(name).filter(|value| !value.is_null());
        let has_title = cell(title).is_some_and(|title| !is_option(title));
        let kind = self.kind.as_deref().and_then(cell);
        let is_child = match (kind, cell(id)) {
            (Some(_), _) => self.has_child_kind(row) && !has_title,
            (None, Some(_)) => false,
            (None, None) if row.contains_key(MAGENTO_STORE) => {
                !has_title || cell(MAGENTO_STORE).is_some()
            }
            // A row of figures alone may be one of totals.
            (None, None) => !has_title && !row.values().all(is_figure),
        };
        if !is_child {
            return false;
        }
        row.retain(|name, value| Some(name) != self.kind.as_ref() && !is_option(value));
        row.insert(id.into(), above.clone()).as_ref() != Some(above)
    }
}

fn is_among(value: &Value, words: &[&str]) -> bool {
    value.as_str().is_some_and(|cell| words.iter().any(|word| cell.eq_ignore_ascii_case(word)))
}

/// BigCommerce writes a variant's name like `[RB]Size=Small`, and a rule's price like `[ADD]2.00`.
fn is_option(value: &Value) -> bool {
    let parts = value.as_str().and_then(|cell| cell.strip_prefix('[')?.split_once(']'));
    parts.is_some_and(|(code, rest)| {
        code.bytes().all(|byte| byte.is_ascii_uppercase())
            && (rest.contains('=') || rest.starts_with(|c: char| c.is_ascii_digit()))
    })
}
