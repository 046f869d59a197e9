//! Feeds in XML: Google Merchant, RSS and Atom, and plain lists of elements such as `<product>`.
//!
//! The parser reads no DTD and opens no file, so no entity is ever fetched or expanded.

use anyhow::{Context, Result, anyhow, bail};
use encoding_rs::Encoding;
use quick_xml::escape::{resolve_xml_entity, unescape};
use quick_xml::events::{BytesStart, Event};
use quick_xml::name::ResolveResult;
use quick_xml::{NsReader, Reader};

use super::feed_entry::{Element, Vocabulary};
use super::input::{Input, NOT_UTF8};
use super::position::Position;
use super::source::{Source, other_table};
use super::{OnRow, Row, Typing};
use crate::catalog::item::MAX_ITEM_VALUES;
use crate::error::quoted;

const ROW_NAMES: [&str; 9] =
    ["item", "entry", "product", "offer", "shopitem", "article", "event", "record", "row"];
const FEED_ROOTS: [&str; 3] = ["rss", "feed", "RDF"];
/// As in `<catalog><shop><offers><offer>`.
const MOST_ABOVE_ROW: usize = 3;
const MOST_DEPTH: usize = 64;
const MOST_NAME_LETTERS: usize = 256;

pub fn is_xml(preview: &[u8]) -> bool {
    match preview.trim_ascii_start() {
        [b'<', b'?' | b'!', ..] => true,
        // A table's first column may be named <id>.
        text @ [b'<', letter, ..] => {
            letter.is_ascii_alphabetic()
                && text.windows(2).any(|pair| pair == b"</" || pair == b"/>")
        }
        _ => false,
    }
}

/// A declaration that can be read as ASCII is not in UTF-16, whatever it says.
pub fn declared_encoding(preview: &[u8]) -> Option<&'static Encoding> {
    let end = preview.strip_prefix(b"<?xml")?.iter().position(|&byte| byte == b'>')?;
    let declaration = str::from_utf8(&preview[..end + 6]).ok()?;
    let Ok(Event::Decl(declaration)) = Reader::from_str(declaration).read_event() else {
        return None;
    };
    Encoding::for_label(declaration.encoding()?.ok()?.as_bytes()).map(Encoding::output_encoding)
}

pub fn read(input: Input, source: Source, take: OnRow) -> Result<()> {
    let (position, mut buffer) = (Position::default(), Vec::new());
    let mut parser = NsReader::from_reader(position.track(input.content, 2));
    parser.config_mut().expand_empty_elements = true;
    // Many feeds leave the & in their links as it is.
    parser.config_mut().allow_dangling_amp = true;
    let mut document = Document { source, ..Document::default() };
    loop {
        buffer.clear();
        let line = position.line();
        let (namespace, event) = match parser.read_resolved_event_into(&mut buffer) {
            Ok(resolved) => resolved,
            Err(quick_xml::Error::Encoding(_)) => bail!("line {line}: {NOT_UTF8}"),
            Err(quick_xml::Error::Io(error)) => bail!("line {line}: {error}"),
            Err(error) => bail!("line {line}: it is not valid XML: {error}"),
        };
        if event == Event::Eof {
            return document.end().with_context(|| format!("line {line}"));
        }
        let row = document.take(namespace, event, line).with_context(|| format!("line {line}"))?;
        if document.open.is_empty() {
            position.start_row();
        }
        row.map(&mut *take).transpose()?;
    }
}

#[derive(Default)]
struct Document<'a> {
    source: Source<'a>,
    is_feed: bool,
    /// The elements that are open outside a row.
    above: Vec<String>,
    /// A row, and the elements that are open within it.
    open: Vec<Element>,
    row_line: u64,
    row_namespace: String,
    row_values: usize,
    /// The name of the first row that was read, and of the element around it.
    first: Option<[String; 2]>,
    /// The open row is not in the list that `--part` names.
    is_left_out: bool,
    /// Whether an entry has had a `g:id`, so that a link is no id.
    is_merchant: bool,
    /// That of the first entry that had only its link or its `guid` for an id.
    line_without_id: Option<u64>,
}

impl Document<'_> {
    fn take(&mut self, namespace: ResolveResult, event: Event, line: u64) -> Result<Option<Row>> {
        match event {
            Event::Start(tag) => self.start(namespace, &tag, line)?,
            Event::End(_) => return self.close(),
            Event::Text(text) => self.add_text(&text.xml10_content()),
            Event::CData(text) => self.add_text(&text.xml10_content()),
            Event::GeneralRef(name) => match (name.resolve_char_ref(), resolve_xml_entity(&name)) {
                (Ok(Some(character)), _) => self.add_text(character.encode_utf8(&mut [0; 4])),
                (_, Some(text)) => self.add_text(text),
                // HTML's, such as &nbsp;, are decoded with the rest of an item's HTML.
                _ => self.add_text(&format!("&{};", &*name)),
            },
            Event::DocType(text) if text.contains("<!ENTITY") => {
                bail!("it declares entities, which are not read; save it with their text in place")
            }
            _ => {}
        }
        Ok(None)
    }

    fn start(&mut self, namespace: ResolveResult, tag: &BytesStart, line: u64) -> Result<()> {
        let (local, name) = (tag.local_name(), tag.name());
        let (local, name): (&str, &str) = (local.as_ref(), name.as_ref());
        let namespace = if let ResolveResult::Bound(bound) = namespace { bound.0 } else { "" };
        if self.above.len() + self.open.len() >= MOST_DEPTH {
            bail!("its elements are nested over {MOST_DEPTH} deep");
        } else if self.above.is_empty() && self.open.is_empty() {
            if local.eq_ignore_ascii_case("html") {
                bail!("this is a web page, and not a feed");
            }
            self.is_feed = FEED_ROOTS.contains(&local);
        }
        if self.open.is_empty() {
            let names = if self.is_feed { &ROW_NAMES[..2] } else { &ROW_NAMES };
            let is_row = names.iter().any(|row| local.eq_ignore_ascii_case(row));
            if !(is_row && (1..=MOST_ABOVE_ROW).contains(&self.above.len())) {
                self.above.push(local.chars().take(MOST_NAME_LETTERS).collect());
                return Ok(());
            }
            self.choose(local)?;
            (self.row_line, self.row_namespace, self.row_values) = (line, namespace.into(), 0);
        }
        let vocabulary = Vocabulary::of(namespace, name, &self.row_namespace);
        let mut element = Element::new(vocabulary, name, local);
        for attribute in tag.attributes().take(MAX_ITEM_VALUES) {
            let attribute = attribute.map_err(|error| anyhow!("it is not valid XML: {error}"))?;
            let value = unescape(&attribute.value).unwrap_or_else(|_| attribute.value.clone());
            element.add_attribute(attribute.key.as_ref(), &value);
            self.row_values += 1;
        }
        self.row_values += 1;
        if self.row_values > MAX_ITEM_VALUES {
            bail!("a row has over {MAX_ITEM_VALUES} values");
        }
        self.open.push(element);
        Ok(())
    }

    /// Rows are of one list, unless they or the elements around them are named for other things.
    fn choose(&mut self, name: &str) -> Result<()> {
        let parent = self.above.last().map_or("", String::as_str);
        self.is_left_out = self.source.list.is_some_and(|list| list != parent && list != name);
        if self.is_left_out {
            return Ok(());
        }
        let [first, first_parent] = self.first.get_or_insert_with(|| [name.into(), parent.into()]);
        if !first.eq_ignore_ascii_case(name) || other_table(first_parent) != other_table(parent) {
            let lists =
                if first_parent == parent { [&**first, name] } else { [&**first_parent, parent] };
            bail!(
                "it lists both <{first}> in <{first_parent}> and <{name}> in <{parent}>. {}",
                self.source.advice(&lists)
            );
        }
        Ok(())
    }

    fn close(&mut self) -> Result<Option<Row>> {
        let Some(element) = self.open.pop() else {
            self.above.pop();
            return Ok(None);
        };
        if let Some(parent) = self.open.last_mut() {
            parent.add_child(element);
            return Ok(None);
        } else if self.is_left_out {
            return Ok(None);
        }
        self.is_merchant |= element.has_google_id();
        if let Some(line) = self.line_without_id.filter(|_| self.is_merchant) {
            bail!("this entry has a g:id, and the one in line {line} has none; give it one");
        }
        let is_plain_feed = self.is_feed && !self.is_merchant;
        if is_plain_feed && element.lacks_id() {
            self.line_without_id.get_or_insert(self.row_line);
        }
        let values = element.into_values(is_plain_feed);
        Ok(Some(Row { line: self.row_line, typing: Typing::Cells, values }))
    }

    fn add_text(&mut self, text: &str) {
        self.open.last_mut().into_iter().for_each(|element| element.add_text(text));
    }

    fn end(&self) -> Result<()> {
        if self.above.len() + self.open.len() > 0 {
            bail!("the XML is cut short: it ends within an element");
        } else if let Some(list) = self.source.list.filter(|_| self.first.is_none()) {
            bail!("it has no list {}; check --part", quoted(list));
        } else if self.first.is_none() && !self.is_feed {
            bail!("this XML is no RSS or Atom feed, and lists none of the elements {ROW_NAMES:?}");
        }
        Ok(())
    }
}
