//! Where things are kept: the data dir, the database, the object store, and the plumbing for them.

mod array;
mod cluster;
mod data_dir;
mod database;
pub mod files;
mod members;
mod name_index;
mod objects;
mod outage;
mod paged;
mod row_set;
mod scratch;
mod strings;
mod threads;

pub use array::ArrayWriter;
pub use cluster::{Cluster, Member, MemberRole, ReplicaPosition};
pub use data_dir::{DataDir, Lock, LockKind};
pub use database::{
    Database, DatabaseUrl, On, Param, Sql, Transaction, now_millis, sql, timestamp,
};
pub use members::Members;
pub use name_index::NameIndex;
pub use objects::{NoSuchObject, ObjectUrl, Objects};
pub use outage::{is_outage, retry_in_outage};
pub use paged::{PagedArray, PagedBits, Pages, RowMap};
pub use row_set::RowSet;
pub use scratch::{Array, NoRoom, Scratch};
pub use strings::{Strings, StringsWriter};
pub use threads::blocking;
