//! What a bundle has on file: tables, vocabularies and user fields. No table is held in memory.

mod matrix;
mod names;
mod projection;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use self::matrix::Matrix;
use self::names::MOST_LINE_BYTES;
pub use self::names::{NameKey, NamePositions, for_each_line, hash};
use self::projection::Projection;
use crate::bundle::{TableSpec, UserTower};
use crate::{Bundle, Error, Fields, Result};

pub struct BundleTables {
    positions: Arc<dyn NamePositions>,
    items: Option<VectorTable>,
    from_content: Option<Projection>,
    users: Option<VectorTable>,
    gram: Option<Matrix>,
    user_fields: Option<UserFields>,
}

struct VectorTable {
    ids: u64,
    vectors: Matrix,
    bias: Option<Matrix>,
}

struct UserFields {
    name: u64,
    path: PathBuf,
    file: File,
}

impl BundleTables {
    /// Reads only the headers of tables.
    pub fn open(bundle: &Bundle, positions: Arc<dyn NamePositions>) -> Result<Self> {
        let (manifest, folder) = (bundle.manifest(), bundle.folder());
        let table = |spec: Option<_>| spec.map(|spec| VectorTable::open(bundle, spec)).transpose();
        let gram = match &manifest.user {
            UserTower::Als(spec) => Some(Matrix::open(&folder.join(&spec.gram))?),
            _ => None,
        };
        let user_fields = manifest.user_fields.as_ref().map(|name| {
            let path = folder.join(name);
            let file = File::open(&path).map_err(Error::io(&path))?;
            Result::<_>::Ok(UserFields { name: hash(name), path, file })
        });
        let items = table(manifest.item_table())?;
        let from_content = manifest.item_table().and_then(|spec| spec.from_content.as_ref());
        let from_content = from_content
            .zip(items.as_ref())
            .map(|(file, items)| Projection::read(&folder.join(file), items.vectors.width()));
        Ok(Self {
            positions,
            items,
            from_content: from_content.transpose()?,
            users: table(manifest.user_table())?,
            gram,
            user_fields: user_fields.transpose()?,
        })
    }

    /// The rows and the width of the item table, without its bias.
    pub fn item_shape(&self) -> Option<(u64, usize)> {
        self.items.as_ref().map(|table| (table.vectors.rows(), table.vectors.width()))
    }

    /// Checks that the users' tables fit items of this width.
    pub fn check_width(&self, bundle: &Bundle, dim: usize) -> Result<()> {
        let widths = [
            ("the user table", self.users.as_ref().map(|table| table.vectors.width())),
            ("gram", self.gram.as_ref().map(Matrix::width)),
            ("gram", self.gram.as_ref().map(|gram| gram.rows() as usize)),
        ];
        for (name, width) in widths {
            if let Some(width) = width.filter(|&width| width != dim) {
                let detail = format!("{name} has width {width}, but the items have {dim}");
                return Err(Error::invalid(bundle.folder(), detail));
            }
        }
        Ok(())
    }

    /// The row of the first of `names` that has one, followed by its bias if the table has one.
    pub fn item<'a>(&self, mut names: impl Iterator<Item = &'a str>) -> Result<Option<Vec<f32>>> {
        let Some(table) = &self.items else { return Ok(None) };
        let row = names.find_map(|name| self.positions.find([table.ids, hash(name)]));
        row.map(|row| table.read(row)).transpose()
    }

    /// The width of the content vectors that the bundle can turn into item vectors, if it can.
    pub fn content_width(&self) -> Option<usize> {
        self.from_content.as_ref().map(Projection::content_width)
    }

    /// The vector of an item that the table lacks. `None` unless `content` has that width.
    pub fn item_from_content(&self, content: &[f32]) -> Option<Vec<f32>> {
        self.from_content.as_ref()?.apply(content)
    }

    pub(crate) fn user(&self, name: u64) -> Result<Option<Vec<f32>>> {
        let Some(table) = &self.users else { return Ok(None) };
        self.positions.find([table.ids, name]).map(|row| table.read(row)).transpose()
    }

    /// Gives the id of each user that has a row in the user table or stored fields, once.
    pub fn for_each_user<E: From<Error>>(
        &self,
        bundle: &Bundle,
        mut take: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
        let table = self.users.as_ref().map(|table| table.ids);
        let fields = self.user_fields.as_ref().map(|fields| fields.name);
        bundle.for_each_name(|[list, user], _, _, id| {
            let is_in_table =
                || table.is_some_and(|ids| self.positions.find([ids, user]).is_some());
            if Some(list) == table || Some(list) == fields && !is_in_table() {
                take(id)
            } else {
                Ok(())
            }
        })
    }

    /// At most `count` rows, from all over the user table.
    pub(crate) fn some_users(&self, count: usize) -> Result<Vec<Vec<f32>>> {
        let Some(table) = &self.users else { return Ok(Vec::new()) };
        let (rows, count) = (table.vectors.rows(), count.max(1));
        (0..rows).step_by((rows as usize).div_ceil(count)).map(|row| table.read(row)).collect()
    }

    pub(crate) fn token(&self, vocabulary: &str, token: u64) -> Option<u64> {
        self.positions.find([hash(vocabulary), token])
    }

    /// Its rows, end to end.
    pub(crate) fn gram(&self) -> Result<Vec<f32>> {
        let mut numbers = Vec::new();
        if let Some(gram) = &self.gram {
            (0..gram.rows()).try_for_each(|row| gram.read(row, &mut numbers))?;
        }
        Ok(numbers)
    }

    pub(crate) fn user_fields(&self, user: u64) -> Result<Fields> {
        let Some(UserFields { name, path, file }) = &self.user_fields else {
            return Ok(Fields::new());
        };
        let Some(start) = self.positions.find([*name, user]) else { return Ok(Fields::new()) };
        let (mut line, mut block) = (Vec::new(), [0; 4096]);
        while (line.len() as u64) < MOST_LINE_BYTES {
            let read = file.read_at(&mut block, start + line.len() as u64);
            let rest = block[..read.map_err(Error::io(path))?].split(|&byte| byte == b'\n').next();
            line.extend(rest.unwrap_or_default());
            if rest.is_none_or(|rest| rest.len() < block.len()) {
                break;
            }
        }
        serde_json::from_slice(&line).map_err(|error| Error::invalid(path, error))
    }
}

impl Bundle {
    /// Gives each id of the item table with its vector, which must be `width` wide.
    pub(crate) fn for_each_item_vector(
        &self,
        width: usize,
        mut take: impl FnMut(&str, &[f32]),
    ) -> Result<()> {
        let Some(spec) = self.manifest().item_table() else { return Ok(()) };
        let table = VectorTable::open(self, spec)?;
        if table.vectors.width() != width {
            let detail = format!("it has width {}, not {width}", table.vectors.width());
            return Err(Error::invalid(&self.folder().join(&spec.vectors), detail));
        }
        self.for_each_name(|[list, _], row, _, id| {
            if list == table.ids {
                take(id, &table.read(row)?[..width]);
            }
            Ok(())
        })
    }
}

impl VectorTable {
    fn open(bundle: &Bundle, spec: &TableSpec) -> Result<Self> {
        let vectors = Matrix::open(&bundle.folder().join(&spec.vectors))?;
        let bias = spec.bias.as_ref().map(|file| {
            let path = bundle.folder().join(file);
            let (bias, rows) = (Matrix::open_column(&path)?, vectors.rows());
            if bias.rows() != rows {
                let detail =
                    format!("it has {} rows, but {} has {rows}", bias.rows(), spec.vectors);
                return Err(Error::invalid(&path, detail));
            }
            Ok(bias)
        });
        Ok(Self { ids: hash(&spec.ids), bias: bias.transpose()?, vectors })
    }

    fn read(&self, row: u64) -> Result<Vec<f32>> {
        let mut numbers = Vec::with_capacity(self.vectors.width() + 1);
        self.vectors.read(row, &mut numbers)?;
        self.bias.iter().try_for_each(|bias| bias.read(row, &mut numbers))?;
        Ok(numbers)
    }
}
