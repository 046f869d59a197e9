//! Which column of a file gives which field of an event, by its name and by its values.

mod chooser;
mod item_column;
pub mod items;
pub mod kinds;
pub mod users;
mod weights;

use anyhow::{Result, ensure};
pub use chooser::{Chooser, MOST_LISTED_COLUMNS, flag};
pub use item_column::ItemColumn;

use self::users::UserColumns;
use self::weights::WeightColumns;
use super::statuses::StatusColumns;
use super::table::{Column, Name, Table};
use super::times::{self, TimeColumns};
use super::{EventFields, EventImport};
use crate::catalog::Catalog;

pub const BASKET_NAMES: &str = "basket basketid orderid invoice invoiceno transactionid";
const OTHER_BASKET_NAMES: &str = "ordernumber orderno ordernr ordernum ordername incrementid \
    orderincrementid idorder orderreference orderref amazonorderid invoicenumber invoiceid receiptid \
    receiptnumber bestellnummer";

pub struct Layout<'a> {
    pub users: UserColumns<'a>,
    pub items: Vec<ItemColumn<'a>>,
    pub time: Option<TimeColumns<'a>>,
    pub kind: Option<&'a Column>,
    pub weights: WeightColumns<'a>,
    pub basket: Option<&'a Column>,
    pub id: Option<&'a Column>,
    pub recommendation_id: Option<&'a Column>,
    pub statuses: StatusColumns<'a>,
    /// The columns that give none of these.
    pub rest: Vec<&'a Column>,
    pub warnings: Vec<String>,
}

impl<'a> Layout<'a> {
    /// The item comes last, since its values may be in any column that is left.
    pub fn choose(
        table: &'a Table,
        import: &'a EventImport,
        catalog: Option<&Catalog>,
    ) -> Result<Self> {
        ensure!(table.count() > 0, "it has no rows that can be read");
        let fields = &import.fields;
        let mut chooser = Chooser::new(table, fields)?;
        let basket = chooser.choose(&fields.basket, |chooser| Ok(find_basket(chooser)))?;
        let users = UserColumns::choose(&mut chooser, basket);
        let time = TimeColumns::choose(&mut chooser, import.files.date_order)?;
        let kind = chooser.choose(&fields.kind, |chooser| {
            Ok(fields.fixed_kind.is_none().then(|| kinds::find(chooser)).flatten())
        })?;
        let weights = WeightColumns::choose(&mut chooser, basket, kind)?;
        let statuses = StatusColumns::choose(&mut chooser);
        // An `id` column is as often the number of a row as the name of an event.
        let id = fields.id.as_deref().or(table.is_own_form.then_some("id"));
        let id = id.and_then(|name| table.column(name));
        let recommendation_id = chooser.best(|column| column.name.rank("recommendationid"));
        chooser.take(id.into_iter().chain(recommendation_id));
        if basket.is_none() {
            users.check(&mut chooser, false)?;
        }
        let items = items::choose(&mut chooser, catalog)?;
        users.check(&mut chooser, basket.is_some())?;
        let rest = chooser.free().collect();
        let warnings = chooser.warnings;
        Ok(Self {
            users,
            items,
            time,
            kind,
            weights,
            basket,
            id,
            recommendation_id,
            statuses,
            rest,
            warnings,
        })
    }
}

/// Whether a row is a header: it has the names of two fields, one of them the user or the item.
pub fn is_header(fields: &EventFields, names: &[&str]) -> bool {
    let names = Vec::from_iter(names.iter().map(|name| Name::new(name)));
    let has = |named: Option<&str>, is_usual: fn(&Name) -> bool| {
        names.iter().any(|name| named.map_or_else(|| is_usual(name), |named| named == name.text))
    };
    let (user, item) =
        (has(fields.user.name(), users::is_named), has(fields.item.as_deref(), items::is_named));
    let other = has(fields.basket.name(), |name| basket_rank(name).is_some())
        || has(fields.time.name(), times::is_named);
    user && item || (user || item) && other
}

/// Whether a column with this name may give a field.
pub fn is_wanted(fields: &EventFields, name: &str) -> bool {
    let usual = Name::new(name);
    fields.named().any(|(_, named)| named == name)
        || [users::is_named, items::is_named, times::is_named]
            .iter()
            .any(|is_named| is_named(&usual))
        || usual.is(kinds::USUAL_NAMES)
        || basket_rank(&usual).is_some()
}

fn find_basket<'a>(chooser: &Chooser<'a>) -> Option<&'a Column> {
    // Shopify and WooCommerce list an order's lines within it, and give the order a plain name.
    let is_of_lines =
        |column: &Column| column.name.starts_with("lineitem") && items::is_named(&column.name);
    let has_lines = chooser.table.columns.iter().any(is_of_lines);
    // The lists of Magento and PrestaShop call it `ID`, and have its status and its total.
    let has = |word| chooser.free().any(|column| column.name.has_word(word));
    let is_list = has("status") && has("total");
    let is_order_id = |column: &Column| {
        let is_padded = column.share(|text| text.len() > 1 && text.starts_with('0')) == 1.0;
        column.name.is("id")
            && (is_padded || !column.counts_rows() || column.distinct().len() < column.sample.len())
    };
    let by_name = |column: &Column| {
        let plain = column.name.rank("name number id").filter(|_| has_lines);
        // `order` may also be the place of an event in its history.
        let is_order = column.name.is("order")
            && (column.name.has_word("number")
                || !column.counts_rows() && column.share(|text| text.len() > 3) > 0.5);
        let rank = match (plain, basket_rank(&column.name)) {
            (Some(0), _) => (0, 0),
            (_, Some(rank)) => (1, rank),
            (Some(rank), _) => (2, rank),
            _ if is_order => (3, 0),
            _ => (is_list && is_order_id(column)).then_some((4, 0))?,
        };
        (!column.has_lists).then_some(rank)
    };
    // A payment's id is missing where an order was paid in cash.
    let fullest =
        chooser.free().filter(|column| by_name(column).is_some()).map(|column| column.filled).max();
    chooser.best(|column| {
        Some((
            Some(column.filled) < fullest
                && (column.filled == 0 || column.name.has_word("transaction")),
            by_name(column)?,
        ))
    })
}

fn basket_rank(name: &Name) -> Option<usize> {
    let usual = BASKET_NAMES.split(' ').count();
    (name.rank(BASKET_NAMES))
        .or_else(|| Some(usual + name.rank(OTHER_BASKET_NAMES)?))
        .or_else(|| name.leaf_rank("orderid transactionid").map(|_| usize::MAX))
        .or_else(|| {
            (name.has_word("properties ecommerce") && name.ends_in_pair("order transaction", "id"))
                .then_some(usize::MAX)
        })
}
