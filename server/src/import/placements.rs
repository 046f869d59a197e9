//! Imports what `nextup export placements` wrote.

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::files::open_text;
use crate::catalog::item::{count_values, name_from};
use crate::error::quoted;
use crate::generation::registry;
use crate::keyed::Keyed;
use crate::placement::{Definition, Edit, Editor, MOST_SNAPSHOT_BYTES};
use crate::store::Database;

/// More than all placements together may have, and what an import's memory can hold parsed.
const MOST_VALUES: usize = 50_000;

/// Saves all or none. Returns how many there are, and how many differ from what was saved.
pub async fn import_placements(database: &Database, path: &Path) -> Result<(usize, usize)> {
    let saving = async {
        let (mut placements, kept) = (read(path)?, registry::list(database).await?);
        // An export has no generations, so after a move the one that it names is gone.
        for (name, Definition { request, .. }) in &mut placements {
            let named =
                request.get("generation").and_then(|named| name_from(named, "generation").ok());
            if let Some(named) = named.filter(|named| registry::find(kept.clone(), named).is_err())
            {
                tracing::warn!(
                    "there is no generation {}, so the placement {} gets the active one",
                    quoted(&named),
                    quoted(name)
                );
                request.shift_remove("generation");
            }
        }
        anyhow::Ok((placements.len(), Editor::new(database).put_all(placements).await?))
    };
    saving.await.with_context(|| format!("nothing was imported: {}", path.display()))
}

fn read(path: &Path) -> Result<Vec<(String, Definition)>> {
    let mut json = Vec::new();
    open_text(path)?.take(MOST_SNAPSHOT_BYTES + 1).read_to_end(&mut json)?;
    ensure!(
        json.len() as u64 <= MOST_SNAPSHOT_BYTES && count_values(&json) <= MOST_VALUES,
        "it is larger than all placements together may be"
    );
    let (mut placements, mut names) = (Vec::new(), HashSet::new());
    for edit in serde_json::Deserializer::from_slice(&json).into_iter() {
        let Keyed::<Edit>(mut edit) =
            edit.context("expected the lines of `nextup export placements`")?;
        let name = edit
            .name
            .take()
            .with_context(|| format!("placement {} has no name", names.len() + 1))?;
        ensure!(names.insert(name.clone()), "it has the placement {} twice", quoted(&name));
        placements.push((name, edit.into()));
    }
    Ok(placements)
}
