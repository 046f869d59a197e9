#![cfg(test)]

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;

use half::f16;
use nextup_model::{Bundle, BundleTables, NameKey, NamePositions, Result};
use tempfile::TempDir;

const MANIFEST: &str = "format = 1\n[item]\nkind = 'table'\nids = 'items.ids'\n\
                        vectors = 'items.npy'\n[score]\nkind = 'dot'\n";

fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

fn numbers<const N: usize>(encode: fn(f32) -> [u8; N]) -> Vec<u8> {
    [1.0, 2.0, 3.0, 4.0, 0.5, -6.0].into_iter().flat_map(encode).collect()
}

struct InMemory(HashMap<NameKey, u64>);

impl NamePositions for InMemory {
    fn find(&self, key: NameKey) -> Option<u64> {
        self.0.get(&key).copied()
    }
}

/// Every row but the one called "skipped".
fn read(manifest: &str, ids: &str, vectors: &[u8]) -> Result<Vec<(String, Vec<f32>)>> {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("bundle.toml"), manifest).unwrap();
    fs::write(folder.path().join("items.ids"), ids).unwrap();
    fs::write(folder.path().join("items.npy"), vectors).unwrap();
    let bundle = Bundle::open(folder.path())?;
    let (mut positions, mut ids) = (HashMap::new(), Vec::new());
    bundle.for_each_name(|key, position, _, id| -> Result<()> {
        positions.insert(key, position);
        ids.extend((id != "skipped").then(|| id.to_owned()));
        Ok(())
    })?;
    let stored = BundleTables::open(&bundle, Arc::new(InMemory(positions)))?;
    ids.into_iter().map(|id| Ok((id.clone(), stored.item([&*id].into_iter())?.unwrap()))).collect()
}

#[test]
fn every_float_type_and_line_ending_gives_the_same_rows() {
    let expected = [("007".to_owned(), vec![1.0, 2.0]), ("c d".to_owned(), vec![0.5, -6.0])];
    let tables = [
        npy("<f4", "False", "(3, 2)", &numbers(f32::to_le_bytes)),
        npy(">f4", "False", "(3, 2)", &numbers(f32::to_be_bytes)),
        npy("<f2", "False", "(3, 2)", &numbers(|x| f16::from_f32(x).to_le_bytes())),
        npy("<f8", "False", "(3, 2)", &numbers(|x| f64::from(x).to_le_bytes())),
    ];
    for table in &tables {
        for ids in ["007\nskipped\nc d", "\u{feff}007\r\nskipped\r\nc d\r\n  \r\n"] {
            assert_eq!(read(MANIFEST, ids, table).unwrap(), expected);
        }
    }
}

#[test]
fn a_wrong_bundle_is_refused_with_its_cause() {
    let data = numbers(f32::to_le_bytes);
    let good = npy("<f4", "False", "(3, 2)", &data);
    let cases = [
        (MANIFEST.to_owned(), "a\nb", good.clone(), "2 ids"),
        (MANIFEST.to_owned(), "a\nb\nc", npy("<i4", "False", "(3, 2)", &data), "<i4"),
        (MANIFEST.to_owned(), "a\nb\nc", npy("<f4", "True", "(3, 2)", &data), "ascontiguousarray"),
        (MANIFEST.to_owned(), "a\nb\nc", npy("<f4", "False", "(6,)", &data), "shape"),
        (MANIFEST.to_owned(), "a\nb\nc", npy("<f4", "False", "(3, 2)", &data[..20]), "cut short"),
        (MANIFEST.to_owned(), "a\nb\nc", b"a,b\n1,2\n".to_vec(), "not a .npy"),
        (MANIFEST.replace("format = 1", "format = 2"), "a\nb\nc", good.clone(), "format 2"),
        (MANIFEST.replace("items.npy", "../items.npy"), "a\nb\nc", good.clone(), "outside"),
        (MANIFEST.replace("items.npy", "other.npy"), "a\nb\nc", good.clone(), "other.npy"),
        (MANIFEST.replace("ids =", "idz ="), "a\nb\nc", good.clone(), "idz"),
    ];
    for (manifest, ids, vectors, cause) in cases {
        let error = read(&manifest, ids, &vectors).unwrap_err().to_string();
        assert!(error.contains(cause), "{error} does not mention {cause}");
    }
}
