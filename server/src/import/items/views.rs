//! Languages and store views. An item that has rows in several is read in one, so that they do not
//! merge into one text.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use crate::catalog::{Attributes, usual_name};

/// Magento's. A row of a store view has only what differs from the default, be that text or not.
const STORE_VIEW_NAMES: [&str; 2] = ["storeviewcode", "storeview"];
const MAGENTO_1_STORE_VIEW: &str = "_store";
const LANGUAGE_NAMES: [&str; 19] = [
    "locale",
    "language",
    "lang",
    "languagecode",
    "langcode",
    "localecode",
    "contentlanguage",
    "idlang",
    "langid",
    "languageid",
    "sprache",
    "langue",
    "idioma",
    "lingua",
    "taal",
    "storecode",
    "storeid",
    "idshop",
    "store",
];
/// A column of these is one of languages, whatever its name.
const LANGUAGES: &str = "ar bg cs da de el en es et fi fr he hr hu it ja ko lt lv nb nl no pl pt ro \
    ru sk sl sv th tr uk vi zh \
    ara ces chi dan deu dut eng fin fra fre ger ita jpn kor nld nor pol por rus spa swe tur zho";
const MOST_FIELDS: usize = 4;
const DEFAULT_VIEWS: [&str; 3] = ["default", "admin", "0"];
/// The name that all of those get, and that a row with none has.
pub const DEFAULT: &str = "";

pub struct ViewField {
    pub name: String,
    pub is_store_view: bool,
    /// The first that is not the default.
    pub first: Option<String>,
}

impl ViewField {
    /// `example` has all of the rows' fields.
    pub fn all_of(rows: &[&Attributes], example: &Attributes) -> Vec<Self> {
        let names = || example.keys().map(String::as_str);
        let has_languages = |name: &&str| {
            let mut cells =
                rows.iter().filter_map(|row| row.get(*name)).filter(|cell| !cell.is_null());
            !example[*name].is_null() && cells.all(|cell| cell.as_str().is_some_and(is_language))
        };
        let store_view = usual_name(&STORE_VIEW_NAMES, names())
            .or_else(|| names().find(|&name| name == MAGENTO_1_STORE_VIEW));
        let named = LANGUAGE_NAMES.iter().filter_map(|usual| usual_name(&[usual], names()));
        let found = store_view.into_iter().chain(named).chain(names().filter(has_languages));
        let field = |name: &str| {
            let is_store_view = Some(name) == store_view;
            let mut field = Self { name: name.into(), is_store_view, first: None };
            field.first = rows.iter().map(|row| field.view_of(row)).find(|view| view != DEFAULT);
            field
        };
        IndexSet::<&str>::from_iter(found).into_iter().take(MOST_FIELDS).map(field).collect()
    }

    pub fn view_of(&self, row: &Attributes) -> String {
        let view = match row.get(&self.name) {
            Some(Value::String(text)) => text.to_lowercase(),
            Some(Value::Number(number)) => number.to_string(),
            _ => DEFAULT.into(),
        };
        if DEFAULT_VIEWS.contains(&view.as_str()) { DEFAULT.into() } else { view }
    }
}

/// Such as `de` or `en_US`.
fn is_language(code: &str) -> bool {
    let (language, region) = code.split_once(['-', '_']).unwrap_or((code, ""));
    region.len() <= 4 && LANGUAGES.split(' ').any(|known| known.eq_ignore_ascii_case(language))
}

/// `de` also stands for `de-AT`.
pub fn is_meant(view: &str, wanted: &str) -> bool {
    let wanted = wanted.to_lowercase();
    view.strip_prefix(&wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '_']))
        || view == DEFAULT && DEFAULT_VIEWS.contains(&wanted.as_str())
}

/// The view to read an item in, or `None` if its rows are not translations and all merge. `texts`
/// has a hash of its text in each of its views, and `main` is the first view of the import.
pub fn choose<'a>(
    texts: &'a IndexMap<String, Option<u64>>,
    is_store_view: bool,
    wanted: Option<&str>,
    main: Option<&str>,
) -> Option<&'a str> {
    let mut hashes = texts.values().flatten();
    let is_translated = hashes.next().is_some_and(|first| hashes.any(|other| other != first));
    let rank = |(view, text): &(&String, &Option<u64>)| {
        let is_wanted = wanted.is_some_and(|wanted| is_meant(view, wanted));
        let lacks_text = is_translated && text.is_none();
        (!is_wanted, lacks_text, *view != DEFAULT, Some(view.as_str()) != main)
    };
    let best = texts.iter().min_by_key(rank).map(|(view, _)| view.as_str());
    best.filter(|_| texts.len() > 1 && (is_translated || is_store_view))
}
