//! The placements that count the money which browsers report. Anyone can report any sum.

use anyhow::Result;

use super::sums::code_of;
use crate::store::{Transaction, sql};

/// From now on, only these placements do.
pub async fn trust_browser_values(
    transaction: &mut Transaction,
    placements: &[&str],
) -> Result<()> {
    sql("DELETE FROM trusting_placements").execute(&mut *transaction).await?;
    for name in placements {
        let insert =
            sql("INSERT INTO trusting_placements (code) VALUES ($1) ON CONFLICT DO NOTHING");
        insert.bind(code_of(name)).execute(&mut *transaction).await?;
    }
    Ok(())
}

pub(super) async fn are_trusted_by(transaction: &mut Transaction, code: i64) -> Result<bool> {
    let trusts = sql("SELECT EXISTS (SELECT 1 FROM trusting_placements WHERE code = $1)");
    trusts.bind(code).value(transaction).await
}
