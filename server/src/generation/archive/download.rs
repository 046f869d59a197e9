//! Downloads a generation into a partial folder, verifies each file, and renames the folder.

use std::path::Path;

use anyhow::{Result, bail};
use fs_err as fs;

use super::keys::{MARKER, object_of};
use crate::error::{ErrorCode, api_bail};
use crate::generation::checksums::Checksum;
use crate::generation::{Checksums, MANIFEST, MODEL, Manifest, WORDS};
use crate::store::{DataDir, NoSuchObject, Objects, blocking, files};

/// In a partial folder, what it is to hold.
const LISTING: &str = "fetching.json";
const TRIES_FOR_A_FILE: usize = 2;

/// Replaces all that `folder` holds. After a failure, a second call goes on where the first stopped.
pub async fn run(
    objects: &Objects,
    dir: &DataDir,
    id: i64,
    files: &Checksums,
    folder: &Path,
) -> Result<()> {
    let partial = dir.partial_generation(id);
    let (dir, wanted, staging) = (dir.clone(), files.clone(), partial.clone());
    blocking(move || prepare(&dir, &wanted, &staging)).await?;
    for (name, checksum) in files.iter() {
        if !download_file(objects, id, checksum, &partial.join(name)).await? {
            api_bail!(
                IntegrityCheck,
                "the object store's copy of {name} has changed since it was written"
            );
        }
    }
    let folder = folder.to_owned();
    blocking(move || {
        files::remove_folder(&folder)?;
        fs::remove_file(partial.join(LISTING))?;
        Ok(fs::rename(&partial, &folder)?)
    })
    .await
}

/// False if the file keeps arriving with the wrong checksum.
async fn download_file(
    objects: &Objects,
    id: i64,
    checksum: &Checksum,
    path: &Path,
) -> Result<bool> {
    for _ in 0..TRIES_FOR_A_FILE {
        // A whole file may be a link to another generation's, which is read-only.
        if !has_length(path, checksum) {
            match objects.download(&object_of(id, checksum), checksum.bytes, path).await {
                Err(error) if error.is::<NoSuchObject>() => {
                    return Err(missing(objects, error).await);
                }
                downloaded => downloaded?,
            }
        }
        let read = path.to_owned();
        let found = blocking(move || files::sync(&read).and_then(|()| Ok(Checksum::of(&read)?)));
        if found.await? == *checksum {
            return Ok(true);
        }
        fs::remove_file(path)?;
    }
    Ok(false)
}

fn has_length(path: &Path, checksum: &Checksum) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.len() == checksum.bytes)
}

async fn missing(objects: &Objects, error: anyhow::Error) -> anyhow::Error {
    match objects.get(MARKER).await {
        Ok(_) => ErrorCode::IntegrityCheck.because(error).into(),
        Err(other) if other.is::<NoSuchObject>() => {
            let advice =
                "check --object-store, or if it is lost, run `nextup reindex --model MODEL`";
            ErrorCode::NotFound
                .because(format!("the object store has nothing of this database; {advice}"))
                .into()
        }
        Err(other) => other,
    }
}

/// Makes the folders, and links the files that another generation has already.
fn prepare(dir: &DataDir, files: &Checksums, partial: &Path) -> Result<()> {
    let (note, listing) = (partial.join(LISTING), serde_json::to_vec(files)?);
    if fs::read(&note).is_ok_and(|earlier| earlier == listing) {
        return Ok(());
    }
    files::recreate_folder(partial)?;
    if let Some(free) = files::free_bytes(partial).filter(|&free| free < files.bytes_of("")) {
        let (needed, free) = (bytesize::ByteSize(files.bytes_of("")), bytesize::ByteSize(free));
        bail!("it takes {needed} of disk, but {} has {free} free", dir.path().display());
    }
    let others = files::children(&dir.generations())?.into_iter();
    let others = Vec::from_iter(
        others.filter_map(|other| Some((Manifest::read(&other).ok()?.checksums, other))),
    );
    // A job that goes on from a checkpoint may still write to its other files.
    let is_finished = files.get(MANIFEST).is_some();
    for (name, checksum) in files.iter() {
        let path = partial.join(name);
        fs::create_dir_all(path.parent().unwrap_or(partial))?;
        let identical = others.iter().find(|(theirs, other)| {
            (is_finished || [MODEL, WORDS].iter().any(|part| Path::new(name).starts_with(part)))
                && theirs.get(name) == Some(checksum)
                && has_length(&other.join(name), checksum)
        });
        // A link that fails only costs a download.
        _ = identical.map(|(_, other)| fs::hard_link(other.join(name), &path));
    }
    Ok(fs::write(&note, listing)?)
}
