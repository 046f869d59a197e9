//! Where each name stands in the bundle's id lists, vocabularies and user fields: one sorted file.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use nextup_index::mapped::Mapped;
use nextup_model::{Bundle, BundleTables, NameKey, NamePositions};

use crate::error::{api_bail, quoted};
use crate::store::ArrayWriter;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct NamePosition {
    key: NameKey,
    position: u64,
}

pub struct BundleNames(Mapped<NamePosition>);

impl BundleNames {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self(Mapped::open_any_length(path)?))
    }

    pub fn tables(self, bundle: &Bundle) -> Result<BundleTables> {
        Ok(BundleTables::open(bundle, Arc::new(self))?)
    }

    pub fn write(path: &Path, bundle: &Bundle) -> Result<Self> {
        let mut writer = ArrayWriter::create(path)?;
        bundle.for_each_name(|key, position, _, _| writer.push(NamePosition { key, position }))?;
        let mut entries = writer.finish()?;
        entries.sort_unstable_by_key(|entry| entry.key);
        if let Some(pair) = entries.windows(2).find(|pair| pair[0].key == pair[1].key) {
            bundle.for_each_name(|key, _, file, name| -> Result<()> {
                if key == pair[0].key {
                    api_bail!(Model, "{file} has {} twice", quoted(name));
                }
                Ok(())
            })?;
        }
        entries.finish()?;
        Self::open(path)
    }
}

impl NamePositions for BundleNames {
    fn find(&self, key: NameKey) -> Option<u64> {
        let at = self.0.binary_search_by_key(&key, |entry| entry.key).ok()?;
        Some(self.0[at].position)
    }
}
