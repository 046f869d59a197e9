//! The flags that say how files are read, for `nextup import` and for `nextup serve --events`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use encoding_rs::Encoding;

use crate::cli::settings::Settings;
use crate::import::spelling::{Convention, DateOrder};
use crate::import::{
    DownloadLimits, EventFields, Files, FirstRow, Import, OptionalField, Quoting, RatingScale,
};

#[derive(Args)]
pub struct FileArguments {
    /// A file, a folder of parts or a URL. `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    format: FormatArguments,
    /// Check the files, show the first items or events, and store nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args, Debug, Default, PartialEq)]
pub struct FormatArguments {
    /// Such as windows-1252 [default: UTF-8, or what a byte-order mark says]
    #[arg(long, value_name = "E", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// Names for the columns of a file with no header
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    columns: Option<Vec<String>>,
    /// Beside --columns, what the first row is [default: what its cells show]
    #[arg(long, value_name = "header|data", requires = "columns", hide_possible_values = true)]
    first_row: Option<FirstRow>,
    /// Read \" within quotes as a quote, as Spark writes it [default: what the first rows show]
    #[arg(long, conflicts_with = "no_quoting")]
    backslash_quotes: bool,
    /// Read quotes in CSV and TSV as plain text
    #[arg(long)]
    no_quoting: bool,
    /// The sheet of a workbook [default: the first]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The file or folder to read within a zip or a folder, or the list within JSON or XML
    #[arg(long, value_name = "NAME")]
    part: Option<String>,
    /// The decimal mark [default: what the cells show]
    #[arg(long, value_name = "point|comma", value_parser = decimal_mark)]
    decimal: Option<Convention>,
    /// Whether the day, the month or the year comes first [default: what the cells show]
    #[arg(long, value_name = "dmy|mdy|ymd")]
    date_order: Option<DateOrder>,
    /// Report each bad row and go on
    #[arg(long)]
    skip_bad_rows: bool,
}

#[derive(Args, Debug, Default, PartialEq)]
pub struct FieldArguments {
    /// With `none`, each order is a guest's [default: each row's user id, email or visitor id]
    #[arg(long, value_name = "F|none")]
    user_field: Option<OptionalField>,
    /// The user that stands for every guest [default: `guest`, and in orders 0]
    #[arg(long, value_name = "ID|none", allow_hyphen_values = true)]
    guest_id: Option<OptionalField>,
    /// An item's id or alias [default: the column whose values the catalogue has]
    #[arg(long, value_name = "F")]
    item_field: Option<String>,
    /// [default: the most precise time in the file]
    #[arg(long, value_name = "F|none")]
    time_field: Option<OptionalField>,
    /// The type of every event, such as purchase
    #[arg(long = "type", value_name = "T", conflicts_with = "type_field")]
    kind: Option<String>,
    /// [default: the column that names the action]
    #[arg(long, value_name = "F|none")]
    type_field: Option<OptionalField>,
    /// Negative is a dislike, and 0 an impression [default: weight]
    #[arg(long, value_name = "F|none")]
    weight_field: Option<OptionalField>,
    /// Low ratings become dislikes, and high ones likes; `none` ignores them [default: rating, or another usual name]
    #[arg(long, value_name = "F|none")]
    rating_field: Option<OptionalField>,
    /// The lowest and the highest rating [default: what each file's ratings show]
    #[arg(long, value_name = "1-5", allow_hyphen_values = true)]
    rating_scale: Option<RatingScale>,
    /// The money that a line brought; `none` ignores it [default: a line's total, or its price times its quantity]
    #[arg(long, value_name = "F|none")]
    value_field: Option<OptionalField>,
    /// What the lines of one order share [default: basket, or another usual name]
    #[arg(long, value_name = "F|none")]
    basket_field: Option<OptionalField>,
    /// What says that an order is cancelled; `none` keeps all orders [default: status, or another usual name]
    #[arg(long, value_name = "F|none")]
    status_field: Option<OptionalField>,
    /// A name for each event, which is then stored once [default: rows go by their content]
    #[arg(long, value_name = "F")]
    id_field: Option<String>,
}

#[derive(Args, Debug, Default, PartialEq)]
pub struct ItemArguments {
    /// A field with further names for the item, such as its variants' SKUs
    #[arg(long, value_name = "F")]
    alias_field: Option<String>,
    /// The language or store view to read, where an item has rows in several [default: the default view, else the first]
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
}

impl ItemArguments {
    pub fn import(self, files: Files, settings: &Settings) -> Import {
        let Self { alias_field, language } = self;
        let text_fields = settings.choice().text_fields.unwrap_or_default();
        Import { files, alias_field, language, text_fields, ..Import::default() }
    }
}

impl FieldArguments {
    pub fn take_id_field(&mut self) -> Option<String> {
        self.id_field.take()
    }
}

impl FileArguments {
    pub fn within(self, settings: &Settings) -> Files {
        Files { dry_run: self.dry_run, ..self.format.for_files(self.paths, settings) }
    }
}

impl FormatArguments {
    pub fn for_files(self, paths: Vec<PathBuf>, settings: &Settings) -> Files {
        Files {
            paths,
            downloads: Vec::new(),
            download_limits: DownloadLimits {
                timeout: settings.download_timeout,
                bytes: settings.download_limit.0,
            },
            encoding: self.encoding,
            columns: self.columns,
            first_row: self.first_row,
            quoting: match (self.no_quoting, self.backslash_quotes) {
                (true, _) => Quoting::None,
                (_, true) => Quoting::Backslash,
                _ => Quoting::Doubled,
            },
            part: self.part,
            sheet: self.sheet,
            decimal: self.decimal,
            date_order: self.date_order,
            memory_bytes: settings.budget().reader_bytes(),
            skip_bad_rows: self.skip_bad_rows,
            dry_run: false,
        }
    }
}

impl From<FieldArguments> for EventFields {
    fn from(arguments: FieldArguments) -> Self {
        Self {
            user: arguments.user_field.unwrap_or_default(),
            item: arguments.item_field,
            time: arguments.time_field.unwrap_or_default(),
            kind: arguments.type_field.unwrap_or_default(),
            weight: arguments.weight_field.unwrap_or_default(),
            basket: arguments.basket_field.unwrap_or_default(),
            id: arguments.id_field,
            rating: arguments.rating_field.unwrap_or_default(),
            value: arguments.value_field.unwrap_or_default(),
            status: arguments.status_field.unwrap_or_default(),
            guest_id: arguments.guest_id.unwrap_or_default(),
            rating_scale: arguments.rating_scale,
            fixed_kind: arguments.kind,
        }
    }
}

fn encoding(label: &str) -> Result<&'static Encoding> {
    let known = Encoding::for_label_no_replacement(
        label.trim_end_matches("-sig").replace("latin-", "latin").as_bytes(),
    );
    known.context(
        "expected the name of an encoding, such as utf-8, utf-16le, windows-1252 or shift_jis",
    )
}

fn decimal_mark(name: &str) -> Result<Convention> {
    let known = [("point", Convention::PointOrDay), ("comma", Convention::CommaOrMonth)];
    let found = known.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|(_, convention)| convention).context("expected point or comma")
}
