//! Turns items into tokens by a token recipe.

use std::borrow::Cow;

use serde_json::Value;
use tokenizers::Tokenizer;

use crate::bundle::{Content, TokenRecipe};
use crate::text::clip;
use crate::{Error, Fields, Result};

/// These say which item it is, and are not among its attributes.
const NAMES: [&str; 2] = ["id", "aliases"];

#[derive(Clone, Copy, Default)]
pub struct Token {
    pub id: u32,
    pub kind: u32,
    /// From 1. The prefix and the suffix have 0.
    pub item: u32,
}

impl TokenRecipe {
    /// Takes no more of `items` than there is room for.
    pub(crate) fn apply(
        &self,
        tokenizer: &Tokenizer,
        mut items: impl Iterator<Item = Result<Fields>>,
    ) -> Result<Vec<Token>> {
        let frame =
            |ids: &[u32]| Vec::from_iter(ids.iter().map(|&id| Token { id, kind: 0, item: 0 }));
        let (mut tokens, limit) = (frame(&self.prefix), self.max_tokens - self.suffix.len());
        let mut item = 0;
        while tokens.len() < limit
            && let Some(fields) = items.next().transpose()?
        {
            item += 1;
            for group in &self.groups {
                let end = limit.min(tokens.len().saturating_add(group.max_tokens.unwrap_or(limit)));
                for piece in &group.pieces {
                    let left = end - tokens.len();
                    let ids = piece.content.ids(tokenizer, &fields, left)?;
                    let ids = ids.iter().take(left);
                    tokens.extend(ids.map(|&id| Token { id, kind: piece.kind, item }));
                }
            }
        }
        tokens.extend(frame(&self.suffix));
        Ok(tokens)
    }

    /// Whether the recipe reads the field, which stands at this place among the attributes.
    pub(crate) fn reads(&self, name: &str, place: Option<usize>) -> bool {
        let mut pieces = self.groups.iter().flat_map(|group| &group.pieces);
        pieces.any(|piece| match &piece.content {
            Content::Field(field) => field == name,
            Content::Template(template) => template.contains(&format!("{{{name}}}")),
            // The attributes before it decide its place.
            Content::NameAt(at) | Content::ValueAt(at) => place.is_some_and(|place| place <= *at),
            Content::Text(_) | Content::Ids(_) => false,
        })
    }
}

impl Content {
    /// At least the first `wanted`, if there are so many.
    fn ids(&self, tokenizer: &Tokenizer, fields: &Fields, wanted: usize) -> Result<Vec<u32>> {
        let at = |place: usize| attributes(fields).nth(place);
        let text = match self {
            Self::Ids(ids) => return Ok(ids.clone()),
            Self::Text(text) => Cow::from(text),
            Self::Field(name) => fields.get(name).map(text_of).unwrap_or_default(),
            Self::Template(template) => fill(template, fields).into(),
            Self::NameAt(place) => at(*place).map(|(name, _)| name.into()).unwrap_or_default(),
            Self::ValueAt(place) => at(*place).map(|(_, value)| text_of(value)).unwrap_or_default(),
        };
        let encoded = tokenizer.encode_fast(clip(&text, wanted), false);
        let rejected =
            |error: tokenizers::Error| Error::Rejected { input: 0, detail: error.to_string() };
        Ok(encoded.map_err(rejected)?.get_ids().to_vec())
    }
}

pub fn attributes(fields: &Fields) -> impl Iterator<Item = (&String, &Value)> {
    fields.iter().filter(|(name, _)| !NAMES.contains(&name.as_str()))
}

pub fn text_of(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => Cow::default(),
        Value::String(text) => text.into(),
        Value::Array(values) => Vec::from_iter(values.iter().map(text_of)).join(" ").into(),
        other => other.to_string().into(),
    }
}

fn fill(template: &str, fields: &Fields) -> String {
    let (mut filled, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once('{')
        && let Some((name, after)) = after.split_once('}')
    {
        filled.extend([before, &fields.get(name).map(text_of).unwrap_or_default()]);
        rest = after;
    }
    filled + rest
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn groups_and_the_whole_are_cut_apart_and_the_suffix_stays() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/tiny-encoder");
        let tokenizer = crate::text::load_tokenizer(format!("{path}/tokenizer.json").as_ref());
        let tokenizer = tokenizer.unwrap();
        let recipe: TokenRecipe = toml::from_str(
            r#"tokenizer = ""
            max_tokens = 9
            prefix = [90]
            suffix = [91]
            groups = [
              { pieces = [{ name_at = 0, type = 1 }, { value_at = 0, type = 2 }], max_tokens = 3 },
              { pieces = [{ field = "absent" }, { template = "find {tags}", type = 3 }] },
            ]"#,
        )
        .unwrap();
        let item =
            json!({"id": "a", "thing": "red red red", "tags": ["green", "blue"], "price": 1});
        let items = std::iter::repeat_with(|| Ok(item.as_object().unwrap().clone()));

        let tokens = recipe.apply(&tokenizer, items).unwrap();

        let word = |token: &Token| tokenizer.id_to_token(token.id).unwrap_or(token.id.to_string());
        let shown =
            tokens.iter().map(|token| format!("{}:{}:{}", word(token), token.kind, token.item));
        assert_eq!(
            Vec::from_iter(shown).join(" "),
            "90:0:0 thing:1:1 red:2:1 red:2:1 find:3:1 green:3:1 blue:3:1 thing:1:2 91:0:0"
        );
        assert!(recipe.reads("thing", Some(0)) && recipe.reads("tags", Some(1)));
        assert!(!recipe.reads("price", Some(2)) && !recipe.reads("id", None));
    }
}
