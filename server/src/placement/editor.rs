//! Saves placements. Each change is a new version, and the earlier ones stay.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::definition::{Definition, Variant, check_name, to_json};
use super::snapshot::Snapshot;
use crate::catalog::Catalog;
use crate::error::{ApiError, ErrorCode, api_bail, quoted};
use crate::store::{Database, On, Transaction, now_millis, sql, timestamp};

#[derive(Clone)]
pub struct Editor {
    database: Database,
}

#[derive(Serialize, ToSchema)]
pub struct SavedPlacement {
    pub name: String,
    /// Send it back with a change, which is then refused if someone else has saved meanwhile.
    pub version: i64,
    pub updated_at: Timestamp,
    #[serde(flatten)]
    #[schema(value_type = Object)]
    pub definition: Definition,
}

#[derive(Serialize, ToSchema)]
#[schema(as = PlacementVersion)]
pub struct Version {
    pub version: i64,
    pub created_at: Timestamp,
    /// Null where the placement was deleted.
    pub definition: Option<Definition>,
}

/// The version that a change was made to, and the error to give if that is no longer the live one.
/// Version 0 stands for no placement.
#[derive(Clone, Copy)]
pub struct Expected(pub i64, pub ErrorCode);

type Row = (String, i64, i64, Option<String>);
const ROWS: &str = "SELECT name, version, created_at, json FROM placement_versions";

impl Editor {
    pub fn new(database: &Database) -> Self {
        Self { database: database.clone() }
    }

    pub async fn get(&self, name: &str) -> Result<SavedPlacement> {
        live(&self.database, name).await?.ok_or_else(|| no_such_placement(name).into())
    }

    /// By name.
    pub async fn all(&self) -> Result<Vec<SavedPlacement>> {
        let rows = sql(format!("{ROWS} WHERE is_live ORDER BY name")).all(&self.database).await?;
        rows.into_iter().map(saved).collect()
    }

    pub async fn names(&self) -> Result<Vec<String>> {
        sql("SELECT name FROM placement_versions WHERE is_live ORDER BY name")
            .values(&self.database)
            .await
    }

    /// Those before `before`, newest first. They outlast a deletion. A name that was never saved has none.
    pub async fn versions(&self, name: &str, before: i64, limit: u32) -> Result<Vec<Version>> {
        let rows =
            sql(format!("{ROWS} WHERE name = $1 AND version < $2 ORDER BY version DESC LIMIT $3"));
        let rows: Vec<Row> = rows.bind(name).bind(before).bind(limit).all(&self.database).await?;
        let version = |(_, version, created_at, json): Row| {
            let definition = json.as_deref().map(serde_json::from_str).transpose()?;
            Ok(Version { version, created_at: timestamp(created_at), definition })
        };
        rows.into_iter().map(version).collect()
    }

    pub async fn put(
        &self,
        name: &str,
        mut definition: Definition,
        expected: Option<Expected>,
    ) -> Result<SavedPlacement> {
        self.check(name, &mut definition).await?;
        let mut transaction = self.database.write().await?;
        write(&mut transaction, name, Some(&definition), expected).await?;
        let saved = live(&mut transaction, name).await?.ok_or_else(|| no_such_placement(name))?;
        Snapshot::commit(transaction).await.map(|()| saved)
    }

    /// Saves all or none. Returns how many differ from what was saved before.
    pub async fn put_all(&self, mut placements: Vec<(String, Definition)>) -> Result<usize> {
        for (name, definition) in &mut placements {
            let checked = self.check(name, definition).await;
            checked.map_err(|error| {
                ApiError::from(error).within(format_args!("{}: ", quoted(name)))
            })?;
        }
        let (mut transaction, mut changed) = (self.database.write().await?, 0);
        for (name, definition) in &placements {
            changed += usize::from(write(&mut transaction, name, Some(definition), None).await?);
        }
        Snapshot::commit(transaction).await.map(|()| changed)
    }

    /// Saves an earlier version again, as the newest.
    pub async fn restore(
        &self,
        name: &str,
        version: i64,
        expected: Option<Expected>,
    ) -> Result<SavedPlacement> {
        let found = self.versions(name, version.saturating_add(1), 1).await?.pop();
        match found.filter(|found| found.version == version).map(|found| found.definition) {
            Some(Some(definition)) => self.put(name, definition, expected).await,
            Some(None) => api_bail!(
                InvalidRequest,
                "version {version} is a deletion; restore the one before it"
            ),
            None => api_bail!(NotFound, "the placement {} has no version {version}", quoted(name)),
        }
    }

    pub async fn delete(&self, name: &str, expected: Option<Expected>) -> Result<()> {
        let mut transaction = self.database.write().await?;
        if !write(&mut transaction, name, None, expected).await? {
            return Err(no_such_placement(name).into());
        }
        Snapshot::commit(transaction).await
    }

    /// Checks it against the catalogue too.
    pub async fn variant_of(&self, definition: &Definition) -> Result<Variant> {
        let (variant, catalog) = (definition.check()?, Catalog::new(&self.database));
        for (name, field) in &variant.attributes {
            catalog.require_attribute(field, name).await?;
        }
        Ok(variant)
    }

    async fn check(&self, name: &str, definition: &mut Definition) -> Result<()> {
        check_name(name, "a placement's name")?;
        definition.fix_times();
        to_json(definition)?;
        self.variant_of(definition).await.map(drop)
    }
}

pub(super) async fn live(on: impl Into<On<'_>>, name: &str) -> Result<Option<SavedPlacement>> {
    let row = sql(format!("{ROWS} WHERE name = $1 AND is_live")).bind(name).optional(on).await?;
    row.map(saved).transpose()
}

/// Adds a version, unless that would change nothing. With no definition, it is a deletion.
pub(super) async fn write(
    transaction: &mut Transaction,
    name: &str,
    definition: Option<&Definition>,
    expected: Option<Expected>,
) -> Result<bool> {
    let latest = sql(format!("{ROWS} WHERE name = $1 ORDER BY version DESC LIMIT 1")).bind(name);
    let (_, version, _, before): Row =
        latest.optional(&mut *transaction).await?.unwrap_or_default();
    let live = if before.is_some() { version } else { 0 };
    if let Some(Expected(seen, code)) = expected.filter(|expected| expected.0 != live) {
        let now = if live == 0 { "does not exist".into() } else { format!("is at version {live}") };
        return Err(code
            .because(format!(
                "this change is to version {seen}, but the placement {} {now}, so someone else has changed it; read it again",
                quoted(name)
            ))
            .into());
    }
    let json = definition.map(to_json).transpose()?;
    if json == before {
        return Ok(false);
    }
    let earlier =
        sql("UPDATE placement_versions SET is_live = FALSE WHERE name = $1 AND version = $2");
    earlier.bind(name).bind(version).execute(&mut *transaction).await?;
    let insert = sql("INSERT INTO placement_versions (name, version, is_live, json, created_at)
        VALUES ($1, $2, $3, $4, $5)");
    let insert = insert.bind(name).bind(version + 1).bind(json.is_some()).bind(json);
    insert.bind(now_millis()).execute(transaction).await.map(|_| true)
}

fn saved((name, version, created_at, json): Row) -> Result<SavedPlacement> {
    let definition = serde_json::from_str(&json.unwrap_or_default())?;
    Ok(SavedPlacement { name, version, updated_at: timestamp(created_at), definition })
}

fn no_such_placement(name: &str) -> ApiError {
    ErrorCode::NotFound.because(format!("no placement is saved under the name {}", quoted(name)))
}
