//! Which column of a file gives which field of an event, by its name and by its values.

mod accounts;
mod agreement;
pub mod baskets;
mod chooser;
mod item_column;
pub mod items;
pub mod kinds;
mod labels;
mod lists;
pub mod meaning;
pub mod money;
mod overruled;
pub mod users;
mod weight_column;
mod weights;

use anyhow::{Result, ensure};
pub use chooser::{Chooser, MOST_LISTED_COLUMNS, flag};
pub use item_column::ItemColumn;

use self::money::MoneyColumns;
use self::overruled::Overruled;
use self::users::UserColumns;
use self::weights::WeightColumns;
use super::statuses::StatusColumns;
use super::table::{Column, Name, Table};
use super::times::{self, TimeColumns};
use super::{EventFields, EventImport};
use crate::catalog::Catalog;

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
    /// One for each column of items.
    pub money: Vec<MoneyColumns<'a>>,
    pub overruled: Overruled<'a>,
    pub warnings: Vec<String>,
}

impl<'a> Layout<'a> {
    /// The item comes after the other ids, since its values may be in any column that is left.
    pub fn choose(
        table: &'a Table,
        import: &'a EventImport,
        catalog: Option<&Catalog>,
    ) -> Result<Self> {
        ensure!(table.count() > 0, "it has no rows that can be read");
        let fields = &import.fields;
        let mut chooser = Chooser::new(table, fields)?;
        let basket = chooser.choose(&fields.basket, |chooser| baskets::find(chooser))?;
        let users = UserColumns::choose(&mut chooser, basket)?;
        let kind = chooser.choose(&fields.kind, |chooser| {
            Ok(fields.fixed_kind.is_none().then(|| kinds::find(chooser, basket)).flatten())
        })?;
        let has_sales = basket.is_some() || money::has_sales(&chooser, kind);
        let statuses = StatusColumns::choose(&mut chooser, has_sales);
        // After the statuses, since the date of a refund is not that of its order.
        let time = TimeColumns::choose(&mut chooser, import.files.date_order)?;
        // An `id` column is as often the number of a row as the name of an event.
        let id = fields.id.as_deref().or(table.is_own_form.then_some("id"));
        let id = id.and_then(|name| table.column(name));
        let recommendation_id = chooser.best(|column| column.name.rank("recommendationid"));
        chooser.take(id.into_iter().chain(recommendation_id));
        if basket.is_none() {
            users.check(&mut chooser, false)?;
        }
        let items = items::choose(&mut chooser, catalog, basket)?;
        let item_columns = Vec::from_iter(items.iter().map(|item| item.column));
        let weights = WeightColumns::choose(&mut chooser, &item_columns, basket, kind)?;
        users.check(&mut chooser, basket.is_some())?;
        let money =
            item_columns.iter().map(|item| MoneyColumns::choose(&mut chooser, item, basket));
        let money = money.collect::<Result<_>>()?;
        let overruled = Overruled::find(table, &items, basket, kind)?;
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
            money,
            overruled,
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
    let other =
        has(fields.basket.name(), baskets::is_named) || has(fields.time.name(), times::is_named);
    user && item || (user || item) && other
}

/// Whether a column with this name may give a field.
pub fn is_wanted(fields: &EventFields, name: &str) -> bool {
    let usual = Name::new(name);
    fields.named().any(|(_, named)| named == name)
        || [users::is_named, items::is_named, times::is_named, baskets::is_named]
            .iter()
            .any(|is_named| is_named(&usual))
        || usual.is(kinds::USUAL_NAMES)
}
