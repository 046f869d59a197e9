//! Which columns name a row's user, and which ids stand for a guest.

use anyhow::{Result, bail};
use serde_json::Value;

use super::accounts::{self, GUEST_NUMBERS};
use super::{Chooser, flag};
use crate::error::quoted;
use crate::import::events::OptionalField;
use crate::import::events::cells::{flag_in, text_of};
use crate::import::events::table::{Column, Name, TableRow};

pub const USUAL_NAMES: &str =
    "user userid customerid customer visitorid reviewerid memberid email customeremail";
const ACCOUNT_NAMES: &str = "authenticatedusertoken uid username kundennummer kundennr";
const PEOPLE: &str = "user customer cust buyer shopper member account reader subscriber profile person \
    kunde kunden cliente";
const ID_WORDS: &str = "id number no nr num key code token uid uuid guid ref hash";
const QUALIFIERS: &str = "unique external context properties traits billing";
const VISITOR_NAMES: &str = "anonymousid userpseudoid clientid fullvisitorid visitor distinctid \
    domainuserid cookieid cookie deviceid sessionid session usersession gasessionid";
const NO_BUYERS: &str =
    "vendor seller supplier staff employee agent rep store shop merchant author";
/// Before `user_id`, they name somebody other than the one who acted.
const OTHER_PEOPLE: &str = "admin cashier owner creator by assigned target other friend referrer";
const NO_PEOPLE: &str = "line lineitem item product variant sku order row payment transaction category \
    brand currency zip postal coupon discount tax status invoice";
const GUESTS: [&str; 6] = [
    "guest",
    "anonymous",
    "unknown",
    "walk-in",
    "walk-in customer",
    "00000000-0000-0000-0000-000000000000",
];

/// The best first. A row's user is in the first that it has.
pub struct UserColumns<'a> {
    /// Each with whether its 0 is a guest.
    columns: Vec<(&'a Column, bool)>,
    guest_id: &'a OptionalField,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Usual(usize),
    Account(usize),
    Email,
    /// Such as `wp_user_id`.
    Prefixed,
    Visitor(usize),
    /// It has names, which two people may share.
    Doubtful,
}

pub enum RowUser<'a> {
    Known(Value, &'a Column),
    Guest,
    Missing,
}

impl<'a> UserColumns<'a> {
    pub fn choose(chooser: &mut Chooser<'a>, basket: Option<&Column>) -> Result<Self> {
        let (fields, rows) = (chooser.fields, u64::from(chooser.table.count()));
        let has_orders = basket.is_some_and(|basket| basket.filled * 2 > rows);
        let columns = match &fields.user {
            OptionalField::Usual => found(chooser, has_orders)?,
            field => Vec::from_iter(chooser.named(field)),
        };
        chooser.take(columns.iter().copied());
        // Data sets number their users from 0, and shops give that number to all guests.
        let zero_is_guest = |at: usize| {
            let name = &columns[at].name;
            let is_of_accounts = !name.is("visitorid") && name.leaf_rank(VISITOR_NAMES).is_none();
            is_of_accounts
                && (at + 1 < columns.len()
                    || has_orders && !name.is("user")
                    || name.has_word("customer"))
                || is_mostly_zero(columns[at])
        };
        let columns = (0..columns.len()).map(|at| (columns[at], zero_is_guest(at))).collect();
        let is_exact = chooser.table.is_own_form && fields.guest_id == OptionalField::Usual;
        let guest_id = if is_exact { &OptionalField::Ignored } else { &fields.guest_id };
        Ok(Self { columns, guest_id })
    }

    /// Once the other columns are chosen: without a user, a file must be one of baskets alone.
    pub fn check(&self, chooser: &mut Chooser, has_baskets: bool) -> Result<()> {
        if !self.columns.is_empty() || has_baskets && chooser.table.is_own_form {
            return Ok(());
        } else if !has_baskets {
            return Err(chooser.missing("user", "the user"));
        } else if chooser.fields.user == OptionalField::Ignored {
            return Ok(());
        }
        let may_be_user = |column: &&Column| {
            let name = &column.name;
            [PEOPLE, ID_WORDS, "name phone who"].iter().any(|words| name.has_word(words))
                && ![NO_BUYERS, NO_PEOPLE].iter().any(|words| name.has_word(words))
                && column.filled > 0
                && !column.counts_rows()
        };
        if let Some(column) = chooser.free().find(may_be_user) {
            bail!(
                "no column is clearly the user. If it is {}, pass {}; if the orders name no buyers, pass \
                 --user-field none",
                quoted(&column.name.text),
                flag("user", column)
            );
        }
        chooser.warnings.push(
            "no column names a user, so each order is a guest's; if one does, pass --user-field"
                .into(),
        );
        Ok(())
    }

    pub fn columns(&self) -> impl Iterator<Item = &'a Column> {
        self.columns.iter().map(|(column, _)| *column)
    }

    pub fn read(&self, row: &TableRow, is_exact: bool) -> Result<RowUser<'a>> {
        let mut user = RowUser::Missing;
        for &(column, zero_is_guest) in &self.columns {
            let Some(cell) = row.cell(column) else { continue };
            let is_exact = is_exact && cell.as_str().is_some_and(|text| !text.is_empty());
            let Some(id) = (if is_exact { Some(cell.clone()) } else { column.id_in(cell)? }) else {
                continue;
            };
            if !text_of(&id).is_some_and(|id| self.is_guest(&id, zero_is_guest)) {
                return Ok(RowUser::Known(id, column));
            }
            user = RowUser::Guest;
        }
        Ok(user)
    }

    /// Whether this cell of the column stands for a guest.
    pub fn is_guest_in(&self, column: &Column, text: &str) -> bool {
        let zero_is_guest =
            self.columns.iter().any(|(own, is_guest)| own.at == column.at && *is_guest);
        self.is_guest(&column.id(text), zero_is_guest)
    }

    fn is_guest(&self, id: &str, zero_is_guest: bool) -> bool {
        match self.guest_id {
            OptionalField::Ignored => false,
            OptionalField::Named(guest) => id == guest,
            OptionalField::Usual => {
                zero_is_guest && GUEST_NUMBERS.contains(&id)
                    || GUESTS.iter().any(|guest| guest.eq_ignore_ascii_case(id))
            }
        }
    }
}

pub fn is_named(name: &Name) -> bool {
    rank_of_name(name).is_some() || name.has_word("email mail")
}

fn found<'a>(chooser: &Chooser<'a>, has_orders: bool) -> Result<Vec<&'a Column>> {
    let has_emails = |column: &Column| {
        let is_email = |text: &str| {
            text.split_once('@')
                .is_some_and(|(_, host)| host.contains('.') && !text.contains([' ', '/']))
        };
        !column.name.has_word(NO_BUYERS) && column.share(is_email) >= 0.8
    };
    let rank = |column: &Column| {
        let is_email = || column.name.has_word("email mail") && has_emails(column);
        let rank = rank_of_name(&column.name).or_else(|| is_email().then_some(Rank::Email))?;
        // In orders, the device is the shop's till. One account in every row is the shop's own.
        let is_shops = has_orders && column.name.has_word("device")
            || column.name.has_word("account") && !column.varies && column.filled > 1;
        let is_answer = !column.name.has_word(ID_WORDS)
            && column.share(|text| flag_in(text).is_some() && text.parse::<f64>().is_err()) > 0.5;
        (matches!(rank, Rank::Usual(_)) || !(is_shops || is_answer || column.has_lists))
            .then_some(rank)
    };
    let mut ranked =
        Vec::from_iter(chooser.free().filter_map(|column| Some((rank(column)?, column))));
    if ranked.is_empty() {
        return Ok(Vec::from_iter(chooser.free().find(|column| has_emails(column))));
    }
    let repeats = |column: &Column| column.distinct().len() < column.sample.len();
    let has_repeats = ranked.iter().any(|(rank, column)| *rank <= Rank::Email && repeats(column));
    let has_people = ranked.iter().filter(|(rank, _)| *rank <= Rank::Email).count() > 1;
    let is_row_number = |column: &Column| column.counts_rows() && !repeats(column);
    ranked.retain(|(_, column)| {
        !(has_repeats && is_row_number(column) && column.filled == u64::from(chooser.table.count()))
    });
    for (rank, column) in &mut ranked {
        if has_people && column.share(|text| text.contains(' ')) > 0.5 {
            *rank = Rank::Doubtful;
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    let has_better = ranked.first().is_some_and(|(rank, _)| *rank < Rank::Prefixed);
    ranked.retain(|(rank, _)| !(has_better && *rank == Rank::Prefixed));
    let is_account = |(rank, column): &&(Rank, &Column)| {
        *rank < Rank::Email
            && column.filled > 0
            // Algolia's `userToken` is a visitor's, beside the account's `authenticatedUserToken`.
            && !column.name.has_word("email visitor visitorid token")
    };
    let accounts = Vec::from_iter(ranked.iter().filter(is_account).map(|(_, column)| *column));
    let staff = accounts::find_staff(&accounts).filter(|_| has_orders);
    let is_user = |column: &&Column| staff.is_none_or(|staff| staff.at != column.at);
    let accounts = Vec::from_iter(accounts.into_iter().filter(is_user));
    accounts::refuse_rivals(chooser.table, &accounts, has_orders)?;
    Ok(ranked.into_iter().map(|(_, column)| column).filter(is_user).collect())
}

fn rank_of_name(name: &Name) -> Option<Rank> {
    let is_account = name.has_word(PEOPLE) && name.has_only_words(&[PEOPLE, ID_WORDS, QUALIFIERS]);
    (name.rank(USUAL_NAMES).map(Rank::Usual))
        .or_else(|| name.rank(ACCOUNT_NAMES).map(Rank::Account))
        .or_else(|| is_account.then_some(Rank::Account(1)))
        .or_else(|| name.leaf_rank("userid customerid").map(|_| Rank::Account(usize::MAX)))
        .or_else(|| name.nested_rank(VISITOR_NAMES).map(Rank::Visitor))
        .or_else(|| {
            let is_other = [NO_BUYERS, OTHER_PEOPLE].iter().any(|words| name.has_word(words));
            (name.ends_in_pair("user customer", "id") && !is_other).then_some(Rank::Prefixed)
        })
}

/// No one user has a fifth of the rows, and five times as many as any of ten others.
fn is_mostly_zero(column: &Column) -> bool {
    let is_zero = |text: &str| GUEST_NUMBERS.contains(&&*column.id(text));
    let (zeros, distinct) = (column.share(is_zero), column.distinct());
    zeros >= 0.2
        && distinct.len() > 10
        && distinct.iter().all(|id| is_zero(id) || column.share(|text| text == *id) * 5.0 <= zeros)
}
