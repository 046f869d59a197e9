//! Conditions on items' attributes. docs/api.md has the language.

mod cell;
mod condition;
mod item_in_view;
mod parse;

pub use cell::{Cell, Column, cells_of};
pub use condition::Filter;
pub use parse::Parser;
