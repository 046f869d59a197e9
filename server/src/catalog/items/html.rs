//! Reduces HTML to the text that a reader sees.

use std::borrow::Cow;

use html5gum::{DefaultEmitter, Token, Tokenizer};

const SIGNS_OF_TAGS: [&str; 8] = ["</", "/>", "<br", "<BR", "<p>", "<P>", "<li>", "<img "];
const HIDDEN: [&[u8]; 2] = [b"script", b"style"];
/// Any other tag separates words.
const INLINE: [&[u8]; 10] =
    [b"a", b"b", b"i", b"u", b"em", b"strong", b"span", b"font", b"sub", b"sup"];

/// Text with no sign of a tag keeps a `<`, as in "sizes <M", and only has its entities decoded.
pub fn to_text(text: &str) -> Cow<'_, str> {
    let html = if SIGNS_OF_TAGS.iter().any(|sign| text.contains(sign)) {
        Cow::from(text)
    } else if text.contains('&') && text.contains(';') {
        text.replace('<', "&lt;").into()
    } else {
        return text.into();
    };
    let mut emitter = DefaultEmitter::<()>::default();
    emitter.naively_switch_states(true);
    let (mut seen, mut is_hidden) = (Vec::new(), false);
    for Ok(token) in Tokenizer::new_with_emitter(&*html, emitter) {
        let (name, opens) = match &token {
            Token::StartTag(tag) => (&tag.name[..], true),
            Token::EndTag(tag) => (&tag.name[..], false),
            Token::String(words) if !is_hidden => {
                seen.extend_from_slice(words);
                continue;
            }
            _ => continue,
        };
        is_hidden = opens && HIDDEN.contains(&name);
        seen.extend((!INLINE.contains(&name)).then_some(b' '));
    }
    Vec::from_iter(String::from_utf8_lossy(&seen).split_whitespace()).join(" ").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_scripts_and_entities_go_and_plain_text_stays() {
        let html = "<style>p{}</style><p>W<b>ar</b>m&nbsp;&amp; soft</p><ul><li>Wool<li>Silk</ul><script>if (a<b) x()</script>";
        assert_eq!(to_text(html), "Warm & soft Wool Silk");
        assert_eq!(to_text("sizes <M &amp; up"), "sizes <M & up");
        assert_eq!(to_text("R&D  <3"), "R&D  <3");
    }
}
