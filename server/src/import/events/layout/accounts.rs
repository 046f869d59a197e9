//! Tells apart two columns that each name an account.

use anyhow::{Result, bail};

use super::agreement::Agreement;
use super::flag;
use crate::error::quoted;
use crate::import::events::table::{Column, Table};

pub const GUEST_NUMBERS: [&str; 2] = ["0", "-1"];
const OWN_NAMES: &str = "user userid";

/// Beside a customer that more orders have, a `user_id` is whoever entered the order, as it is
/// beside Shopify's nested `customer.id`.
pub fn find_staff<'a>(accounts: &[&'a Column]) -> Option<&'a Column> {
    let user = accounts.iter().find(|column| column.name.is(OWN_NAMES))?;
    let customer = accounts.iter().find(|column| column.name.has_word("customer cust buyer"))?;
    (customer.filled > user.filled || customer.name.parent().is_some()).then_some(user)
}

/// Fails if another id makes other people of the same rows than the best does. Outside orders, a
/// `user_id` is not in doubt, since it may well belong to a larger account.
pub fn refuse_rivals(table: &Table, accounts: &[&Column], has_orders: bool) -> Result<()> {
    let [best, others @ ..] = accounts else { return Ok(()) };
    let is_rival = |other: &&&Column| {
        (has_orders || !best.name.is(OWN_NAMES))
            && (other.name.has_word("id number no nr key uuid") || other.name.is("customerid"))
    };
    for other in others.iter().filter(is_rival) {
        if group_differently(table, best, other)? {
            bail!(
                "{} and {} may each be the user, and group the rows differently; choose with {} or {}",
                quoted(&best.name.text),
                quoted(&other.name.text),
                flag("user", best),
                flag("user", other)
            );
        }
    }
    Ok(())
}

fn group_differently(table: &Table, one: &Column, other: &Column) -> Result<bool> {
    let differs = |key, value| {
        let agreement = Agreement::without(table, key, value, |id| GUEST_NUMBERS.contains(&id));
        agreement.map(Agreement::is_poor)
    };
    Ok(differs(one, other)? || differs(other, one)?)
}
