//! Makes an entry of an XML feed into flat values, under the names that a table would have.

use std::collections::HashMap;

use anyhow::Result;
use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value;

use super::flatten::flatten;
use crate::catalog::Attributes;
use crate::catalog::item::ID;

const GOOGLE: &str = "://base.google.com/ns/1.0";
/// Elements of RSS's extensions, and their plain names.
const RENAMED: [(&str, &str); 3] =
    [("dc:creator", "author"), ("dc:subject", "category"), ("content:encoded", "content")];
/// Tags within these are markup, and not fields.
const PROSE: [&str; 4] = ["title", "description", "summary", "content"];
/// They say how an element's text is written.
const NOTATIONS: [&str; 3] = ["type", "isPermaLink", "domain"];
const LANGUAGES: [&str; 4] = ["xml:lang", "lang", "language", "locale"];

#[derive(Clone, Copy, PartialEq)]
pub enum Vocabulary {
    /// That of the entry itself.
    Own,
    /// `g:title` is the title, even beside a plain one.
    Google,
    /// Its elements keep their prefix, so that `media:title` is not taken for the title.
    Other,
}

impl Vocabulary {
    pub fn of(namespace: &str, name: &str, own_namespace: &str) -> Self {
        if namespace.trim_end_matches('/').ends_with(GOOGLE) || name.starts_with("g:") {
            Self::Google
        } else if namespace == own_namespace && (!namespace.is_empty() || !name.contains(':')) {
            Self::Own
        } else {
            Self::Other
        }
    }
}

pub struct Element {
    vocabulary: Vocabulary,
    name: String,
    language: Option<String>,
    attributes: Attributes,
    children: Vec<Element>,
    text: String,
    /// Where in its parent's text it stands.
    place: usize,
}

impl Element {
    pub fn new(vocabulary: Vocabulary, name: &str, local_name: &str) -> Self {
        let renamed = RENAMED.iter().find(|(known, _)| *known == name).map(|(_, plain)| *plain);
        let name =
            if vocabulary == Vocabulary::Other { renamed.unwrap_or(name) } else { local_name };
        let (language, attributes, children, text) = Default::default();
        Self { vocabulary, name: name.into(), language, attributes, children, text, place: 0 }
    }

    pub fn add_attribute(&mut self, name: &str, value: &str) {
        if LANGUAGES.contains(&name) && !value.trim().is_empty() {
            self.language = Some(value.trim().into());
        }
        if !name.starts_with("xml") && !value.trim().is_empty() {
            self.attributes.insert(name.into(), value.trim().into());
        }
    }

    pub fn add_text(&mut self, text: &str) {
        self.text += text;
    }

    pub fn add_child(&mut self, child: Self) {
        self.children.push(Self { place: self.text.len(), ..child });
    }

    pub fn lacks_id(&self) -> bool {
        !self.is_product() && !self.children.iter().any(|child| child.name == ID)
    }

    fn is_product(&self) -> bool {
        self.children.iter().any(|child| child.vocabulary == Vocabulary::Google)
    }

    pub fn has_google_id(&self) -> bool {
        self.children.iter().any(|child| child.vocabulary == Vocabulary::Google && child.name == ID)
    }

    /// An entry of RSS may have no id but its `guid` or its link.
    pub fn into_values(self, is_plain_feed: bool) -> Result<Attributes> {
        let is_product = self.is_product();
        let mut values = flatten(self.fields())?;
        if is_plain_feed && !is_product && !values.contains_key(ID) {
            let id = ["guid", "rdf:about", "link"].iter().find_map(|name| values.get(*name));
            let id = id.cloned().unwrap_or_default();
            values.shift_insert(0, ID.into(), id);
        }
        // RSS writes dates as mail does, with zones such as EST.
        if let Some(Value::String(date)) = values.get_mut("pubDate")
            && let Ok(time) = DateTimeParser::new().relaxed_weekday(true).parse_timestamp(&*date)
        {
            *date = time.to_string();
        }
        Ok(values)
    }

    fn fields(self) -> Attributes {
        let (mut fields, mut google) = (self.attributes, Attributes::new());
        let mut languages = HashMap::new();
        for mut child in self.children {
            // The first language of a field keeps the plain name.
            let first =
                languages.entry(child.name.clone()).or_insert_with(|| child.language.clone());
            if let Some(language) = child.language.as_ref().filter(|_| child.language != *first) {
                child.name = format!("{}.{language}", child.name);
            }
            let target =
                if child.vocabulary == Vocabulary::Google { &mut google } else { &mut fields };
            for (name, value) in child.entries() {
                match target.get_mut(&name) {
                    None => _ = target.insert(name, value),
                    Some(Value::Array(list)) => list.push(value),
                    Some(earlier) => *earlier = vec![earlier.take(), value].into(),
                }
            }
        }
        fields.extend(google);
        fields
    }

    fn entries(mut self) -> Vec<(String, Value)> {
        let name = std::mem::take(&mut self.name);
        if let Some(texts @ [_, ..]) =
            self.children.iter().map(Self::translation).collect::<Option<Vec<_>>>().as_deref()
        {
            return texts
                .iter()
                .map(|(language, text)| (format!("{name}.{language}"), (*text).into()))
                .collect();
        }
        if !self.text.trim().is_empty() || PROSE.contains(&&*name) && !self.children.is_empty() {
            let text = Value::from(self.all_text().trim());
            let kept = self
                .attributes
                .into_iter()
                .filter(|(key, _)| !NOTATIONS.contains(&&**key) && !LANGUAGES.contains(&&**key));
            let mut entries =
                Vec::from_iter(kept.map(|(key, value)| (format!("{name}.{key}"), value)));
            entries.insert(0, (name, text));
            return entries;
        }
        let mut fields = self.fields();
        // Atom's way to write a link, a category and an author.
        let (name, main) = match (&*name, fields.get("rel").and_then(Value::as_str)) {
            ("link", Some(relation)) if relation != "alternate" => {
                (format!("link.{relation}"), "href")
            }
            ("link", _) => (name, "href"),
            ("category", _) => (name, "term"),
            ("author", _) => (name, "name"),
            _ => (name, ""),
        };
        let value = fields.remove(main).or((!fields.is_empty()).then(|| fields.into()));
        Vec::from_iter(value.map(|value| (name, value)))
    }

    /// PrestaShop puts each text in `<language id="1">`.
    fn translation(&self) -> Option<(&str, &str)> {
        let language = self.attributes.get("id").filter(|_| self.name == "language")?;
        Some((language.as_str()?, self.text.trim()))
    }

    /// With that of its children, which are markup.
    fn all_text(&self) -> String {
        let (mut text, mut start) = (String::new(), 0);
        for child in &self.children {
            text += &format!("{} {} ", &self.text[start..child.place], child.all_text());
            start = child.place;
        }
        text += &self.text[start..];
        if self.children.is_empty() {
            text
        } else {
            Vec::from_iter(text.split_whitespace()).join(" ")
        }
    }
}
