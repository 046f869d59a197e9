//! `nextup import`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::{Args, Subcommand};
use encoding_rs::Encoding;

use super::output::{Meter, Output, plain};
use super::settings::Settings;
use crate::budget::ModelNeeds;
use crate::catalog::Written;
use crate::import::spelling::Convention;
use crate::import::{
    self, EventFields, EventImport, Files, Import, ImportedEvents, ImportedItems, OnImportProgress,
    Phase, RatingField, RatingScale,
};
use crate::serving::wait_for_server;
use crate::store::{DataDir, Database};

#[derive(Subcommand)]
pub enum ImportCommand {
    /// Add or replace items from CSV, TSV, JSON, JSON Lines, Parquet or xlsx, gzipped or not
    Items {
        /// The field that holds the id [default: id, or another usual name]
        #[arg(long, value_name = "F")]
        id_field: Option<String>,
        /// A field with further names for the item, such as its variants' SKUs
        #[arg(long, value_name = "F")]
        alias_field: Option<String>,
        /// Also delete the items that the files lack
        #[arg(long)]
        replace: bool,
        #[command(flatten)]
        files: FileArguments,
    },
    /// Add events from CSV, TSV, JSON, JSON Lines, Parquet or xlsx, gzipped or not
    Events {
        #[command(flatten)]
        fields: FieldArguments,
        #[command(flatten)]
        files: FileArguments,
    },
    /// Add the tombstones of erased and merged users that `export departures` wrote, after their events
    Departures {
        /// `-` is standard input
        file: PathBuf,
    },
}

#[derive(Args)]
pub struct FileArguments {
    /// `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    /// Such as windows-1252 [default: UTF-8, or what a byte-order mark says]
    #[arg(long, value_name = "E", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// Names for the columns of a file with no header
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    columns: Option<Vec<String>>,
    /// Read quotes in CSV and TSV as plain text
    #[arg(long)]
    no_quoting: bool,
    /// The sheet of a workbook [default: the first]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The decimal mark [default: what the cells show]
    #[arg(long, value_name = "point|comma", value_parser = |name: &str| convention(name, ["point", "comma"]))]
    decimal: Option<Convention>,
    /// Whether the day or the month comes first [default: what the cells show]
    #[arg(long, value_name = "dmy|mdy", value_parser = |name: &str| convention(name, ["dmy", "mdy"]))]
    date_order: Option<Convention>,
    /// Check the files, show the first items, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// Report each bad row and go on
    #[arg(long)]
    skip_bad_rows: bool,
}

#[derive(Args)]
pub struct FieldArguments {
    /// [default: user, or another usual name]
    #[arg(long, value_name = "F")]
    user_field: Option<String>,
    /// An item's id or alias [default: item, or another usual name]
    #[arg(long, value_name = "F")]
    item_field: Option<String>,
    /// [default: time, or another usual name]
    #[arg(long, value_name = "F")]
    time_field: Option<String>,
    /// The type of every event, such as purchase
    #[arg(long = "type", value_name = "T", conflicts_with = "type_field")]
    kind: Option<String>,
    /// [default: type, or another usual name]
    #[arg(long, value_name = "F")]
    type_field: Option<String>,
    /// Negative is a dislike, and 0 an impression [default: weight]
    #[arg(long, value_name = "F")]
    weight_field: Option<String>,
    /// Low ratings become dislikes, and high ones likes; `none` ignores them [default: rating, or another usual name]
    #[arg(long, value_name = "F|none")]
    rating_field: Option<RatingField>,
    /// The lowest and the highest rating [default: what each file's ratings show]
    #[arg(long, value_name = "1-5", allow_hyphen_values = true)]
    rating_scale: Option<RatingScale>,
    /// What the lines of one order share [default: basket, or another usual name]
    #[arg(long, value_name = "F")]
    basket_field: Option<String>,
    /// A name for each event, which is then stored once [default: rows go by their content]
    #[arg(long, value_name = "F")]
    id_field: Option<String>,
}

pub async fn run(settings: &Settings, output: Output, command: ImportCommand) -> Result<()> {
    let dir = settings.dir()?;
    let open = async |files: &Files| {
        settings.budget().require(ModelNeeds::default())?;
        files.check()?;
        Database::open(&dir).await
    };
    match command {
        ImportCommand::Items { id_field, alias_field, replace, files } => {
            let text_fields = settings.choice().text_fields.unwrap_or_default();
            let import = Import {
                files: files.within(settings),
                id_field,
                alias_field,
                text_fields,
                replace,
            };
            let database = open(&import.files).await?;
            let imported = import.run(&database, &dir, show_import()).await?;
            wait_for_server(&database, &dir).await?;
            output.print(&imported, || describe_items(&imported))
        }
        ImportCommand::Events { fields, files } => {
            let import = EventImport {
                files: files.within(settings),
                fields: fields.into(),
                kept_from: settings.events_kept_from(),
            };
            let database = open(&import.files).await?;
            let imported = import.run(&database, &dir, show_import()).await?;
            if !imported.dry_run {
                settings.expire_events(&database).await?;
                wait_for_server(&database, &dir).await?;
            }
            output.print(&imported, || describe_events(&imported))
        }
        ImportCommand::Departures { file } => {
            let (rows, added) =
                import::import_tombstones(&Database::open(&dir).await?, &dir, &file).await?;
            output.print(&serde_json::json!({"rows": rows, "added": added}), || {
                format!("{rows} departures: {added} added")
            })
        }
    }
}

/// Opens a catalogue that exists, with no import left half done.
pub async fn open_complete(dir: &DataDir) -> Result<Database> {
    let database = Database::open_existing(dir).await?;
    import::finish_interrupted(&database, dir, show_import()).await?;
    Ok(database)
}

pub fn describe_items(imported: &ImportedItems) -> String {
    let ImportedItems { rows, items, written: Written { added, replaced, unchanged, .. }, .. } =
        imported;
    let stored = format!("{added} added, {replaced} replaced, {unchanged} unchanged");
    let outcome = outcome(imported.skipped_rows, imported.dry_run, stored);
    let text = if imported.text_fields.is_empty() {
        "none found".into()
    } else {
        imported.text_fields.join(", ")
    };
    let id = imported.id_field.as_deref().unwrap_or_default();
    let aliases = imported
        .alias_field
        .as_ref()
        .map(|field| format!("; aliases: {field}"))
        .unwrap_or_default();
    let deleted = match imported.deleted {
        0 => String::new(),
        count => {
            format!(", {count} {}", if imported.dry_run { "would be deleted" } else { "deleted" })
        }
    };
    let summary = format!(
        "{items} items from {rows} rows{outcome}{deleted} (id: {id}; text: {text}{aliases})"
    );
    let preview =
        imported.preview.iter().map(|item| serde_json::Value::from(item.clone()).to_string());
    Vec::from_iter(preview.chain([summary]).map(|line| plain(&line))).join("\n")
}

pub fn describe_events(imported: &ImportedEvents) -> String {
    let ImportedEvents { rows, users, added, duplicates, unused_columns, .. } = imported;
    let mut stored = format!("{added} added, {duplicates} stored already");
    if imported.corrected > 0 {
        stored += &format!(", {} corrected", imported.corrected);
    }
    for (count, reason) in [
        (imported.erased, "their users were erased"),
        (imported.expired, "they are past --event-retention"),
    ] {
        if count > 0 {
            stored += &format!(", {count} left out since {reason}");
        }
    }
    let outcome = outcome(imported.skipped_rows, imported.dry_run, stored);
    let used = imported
        .fields
        .iter()
        .map(|(field, column)| format!("{field}: {}", column.as_str().unwrap_or_default()));
    let unused =
        (!unused_columns.is_empty()).then(|| format!("not used: {}", unused_columns.join(", ")));
    let fields = Vec::from_iter(used.chain(unused)).join("; ");
    let mut summary = format!("{rows} events of {users} users{outcome} ({fields})");
    for ratings in &imported.ratings {
        let (scale, likes, dislikes) = (&ratings.scale, ratings.likes, ratings.dislikes);
        summary += &format!(
            ". Ratings on the scale {scale} gave {likes} likes, and {dislikes} dislikes below its middle"
        );
    }
    if imported.corrected > 0 {
        summary += ". Run `nextup reindex --full` to learn from the corrected events";
    }
    plain(&summary)
}

fn outcome(skipped_rows: u64, dry_run: bool, stored: String) -> String {
    let skipped =
        if skipped_rows > 0 { format!(", {skipped_rows} bad rows skipped") } else { String::new() };
    format!("{skipped}: {}", if dry_run { "nothing was stored" } else { &stored })
}

pub fn show_import() -> OnImportProgress {
    let meter = Meter::new();
    Arc::new(move |phase, done, total| {
        let (label, detail) = match phase {
            Phase::Reading => ("reading", ByteSize(done).to_string()),
            Phase::Merging => ("merging", format!("{done} rows")),
            Phase::Sending => ("sending", ByteSize(done).to_string()),
            Phase::Storing => ("storing", ByteSize(done).to_string()),
        };
        meter.show(label, total.map_or(0.0, |total| done as f64 / total.max(1) as f64), detail);
    })
}

fn encoding(label: &str) -> Result<&'static Encoding> {
    let known = Encoding::for_label_no_replacement(
        label.trim_end_matches("-sig").replace("latin-", "latin").as_bytes(),
    );
    known.context(
        "expected the name of an encoding, such as utf-8, utf-16le, windows-1252 or shift_jis",
    )
}

fn convention(name: &str, [first, second]: [&str; 2]) -> Result<Convention> {
    let known = [(first, Convention::PointOrDay), (second, Convention::CommaOrMonth)];
    let found = known.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|(_, convention)| convention).with_context(|| format!("expected {first} or {second}"))
}

impl FileArguments {
    fn within(self, settings: &Settings) -> Files {
        let Self {
            paths,
            encoding,
            columns,
            no_quoting,
            sheet,
            decimal,
            date_order,
            dry_run,
            skip_bad_rows,
        } = self;
        let memory_bytes = settings.budget().reader_bytes();
        Files {
            paths,
            encoding,
            columns,
            no_quoting,
            sheet,
            decimal,
            date_order,
            memory_bytes,
            skip_bad_rows,
            dry_run,
        }
    }
}

impl From<FieldArguments> for EventFields {
    fn from(arguments: FieldArguments) -> Self {
        Self {
            user: arguments.user_field,
            item: arguments.item_field,
            time: arguments.time_field,
            kind: arguments.type_field,
            weight: arguments.weight_field,
            basket: arguments.basket_field,
            id: arguments.id_field,
            rating: arguments.rating_field.unwrap_or_default(),
            rating_scale: arguments.rating_scale,
            fixed_kind: arguments.kind,
        }
    }
}
