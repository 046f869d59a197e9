//! One immutable file for each finished pass, with all that training needs to go on from there.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::items::Items;
use super::optimizer::State;
use super::schedule::{Pass, best};
use super::tensors::{self, TensorFile, named};
use super::weights::{WIDTH, Weights};
use crate::{Error, Result};

/// A file is written here first, and renamed when it is whole.
const UNFINISHED: &str = "unfinished";

#[derive(Serialize, Deserialize)]
struct Note {
    passes: Vec<Pass>,
    steps: u64,
    events: u64,
}

pub struct Checkpoints {
    pub folder: PathBuf,
}

/// The weights of one pass, as they are exported.
pub struct Trained {
    pub weights: Weights,
    file: TensorFile,
}

fn name(pass: u32) -> String {
    format!("pass-{pass}.safetensors")
}

/// Those of the last pass and of the best one.
pub fn files(passes: &[Pass]) -> Vec<String> {
    let needed = best(passes).into_iter().chain(passes.last().filter(|last| !last.is_best));
    needed.map(|pass| name(pass.number)).collect()
}

impl Checkpoints {
    fn numbers(&self) -> Result<Vec<u32>> {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(&self.folder).map_err(Error::io(&self.folder))? {
            let name = entry.map_err(Error::io(&self.folder))?.file_name();
            let number = name.to_str().and_then(|name| name.strip_prefix("pass-"));
            numbers.extend(
                number.and_then(|rest| rest.strip_suffix(".safetensors")?.parse::<u32>().ok()),
            );
        }
        Ok(numbers)
    }

    fn open(&self, pass: u32) -> Result<TensorFile> {
        TensorFile::open(&self.folder.join(name(pass)))
    }

    /// The files of the pass before stay too, since the caller may not yet have recorded this one.
    pub fn save(&self, state: &State, items: &Items, passes: &[Pass]) -> Result<()> {
        let note = Note { passes: passes.to_vec(), steps: state.steps, events: items.events };
        let note =
            serde_json::to_string(&note).map_err(|error| Error::invalid(&self.folder, error))?;
        let own = [
            ("own".to_owned(), WIDTH, state.own.vectors.as_flattened()),
            ("squares".to_owned(), 1, &state.own.squares),
        ];
        let all = named("weights.", &state.weights)
            .chain(named("average.", &state.average))
            .chain(named("means.", &state.means))
            .chain(named("variances.", &state.variances));
        let (unfinished, name) = (self.folder.join(UNFINISHED), name(passes.len() as u32));
        fs::create_dir_all(&unfinished).map_err(Error::io(&unfinished))?;
        tensors::write(&unfinished.join(&name), all.chain(own), Some(note))?;
        fs::rename(unfinished.join(&name), self.folder.join(&name))
            .map_err(Error::io(&unfinished))?;
        sync(&self.folder)?;
        fs::remove_dir_all(&unfinished).map_err(Error::io(&unfinished))?;

        let kept = [files(passes), files(&passes[..passes.len() - 1])].concat();
        for old in self.numbers()?.into_iter().map(self::name).filter(|old| !kept.contains(old)) {
            let path = self.folder.join(old);
            fs::remove_file(&path).map_err(Error::io(&path))?;
        }
        Ok(())
    }

    /// Sets the state to that of the last pass, and returns the passes. There may be none.
    pub fn resume(&self, state: &mut State, items: &Items) -> Result<Vec<Pass>> {
        let Some(last) = self.numbers()?.into_iter().max() else { return Ok(Vec::new()) };
        let file = self.open(last)?;
        let note: Note =
            serde_json::from_str(&file.note()?).map_err(|error| file.invalid(error))?;
        if note.events != items.events {
            let detail = format!("it is of {} events, but there are {}", note.events, items.events);
            return Err(file.invalid(detail));
        }
        file.read_into("weights.", &mut state.weights)?;
        file.read_into("average.", &mut state.average)?;
        file.read_into("means.", &mut state.means)?;
        file.read_into("variances.", &mut state.variances)?;
        let slots = items.rows.len();
        state.own.vectors.as_flattened_mut().copy_from_slice(file.tensor("own", slots, WIDTH)?);
        state.own.squares.copy_from_slice(file.tensor("squares", slots, 1)?);
        state.steps = note.steps;
        Ok(note.passes)
    }

    pub fn trained(&self, pass: &Pass, items: &Items) -> Result<Trained> {
        let (file, mut weights) =
            (self.open(pass.number)?, Weights::zeros(items.data.content_width()));
        file.read_into("average.", &mut weights)?;
        Ok(Trained { weights, file })
    }
}

impl Trained {
    pub fn own(&self, items: &Items) -> Result<&[[f32; WIDTH]]> {
        Ok(self.file.tensor("own", items.rows.len(), WIDTH)?.as_chunks().0)
    }
}

fn sync(folder: &Path) -> Result<()> {
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(Error::io(folder))
}
