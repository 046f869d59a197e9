//! A URL to import from. Any part of it but the host may be a secret, so only that is ever shown.

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use url::Url;

/// Shorter values, such as the `xml` of `format=xml`, are no secrets and may be words of a message.
const SHORTEST_SECRET: usize = 6;
const LONGEST_WORD: usize = 12;

#[derive(Clone)]
pub struct SecretUrl(Url);

impl SecretUrl {
    /// `None` for a path on disk.
    pub fn parse(path: &Path) -> Result<Option<Self>> {
        let text = path.to_string_lossy();
        let is_scheme = |scheme: &&str| scheme.trim().chars().all(|c| c.is_ascii_alphanumeric());
        let Some(scheme) = text.split_once("://").map(|(scheme, _)| scheme).filter(is_scheme)
        else {
            return Ok(None);
        };
        let url = Url::parse(&text).map_err(|error| anyhow!("the URL is not valid: {error}"))?;
        if !["http", "https"].contains(&url.scheme()) {
            bail!("a URL must start with http:// or https://, and not with {scheme}://");
        }
        // With a / in the password, the user would be taken for the host.
        if url.password().is_none() && url.port().is_some() && url.path().contains('@') {
            bail!(
                "the URL is unclear; write an @ in its path as %40, and a / in its password as %2F"
            );
        }
        Ok(Some(Self(url)))
    }

    /// For the request alone.
    pub fn expose(&self) -> &Url {
        &self.0
    }

    pub fn name(&self) -> String {
        format!("{}/…", self.0.origin().ascii_serialization())
    }

    /// A server may repeat a secret in its answer, which a message then quotes.
    pub fn hide_in(&self, text: String) -> String {
        let (url, query) = (&self.0, self.0.query().unwrap_or_default());
        let sent =
            query.split('&').map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        // A part of the path that is a plain word, such as `products`, may be a word of a message.
        let parts = url.path().split(['/', '.']).filter(|part| {
            part.len() > LONGEST_WORD || !part.bytes().all(|byte| byte.is_ascii_lowercase())
        });
        let sent = sent.chain([url.username(), url.path()]).chain(url.password()).chain(parts);
        let sent = Vec::from_iter(sent);
        let decoded = |value: &&str| {
            let pair = format!("={value}");
            String::from_iter(url::form_urlencoded::parse(pair.as_bytes()).map(|(_, value)| value))
        };
        let secrets = sent.iter().map(decoded).chain(sent.iter().map(|&value| value.into()));
        let secrets = secrets.filter(|secret| secret.len() >= SHORTEST_SECRET);
        secrets.fold(text, |text, secret| without_start(&text.replace(&secret, "…"), &secret))
    }
}

/// A message cuts a long text short, which may leave the start of a secret.
fn without_start(text: &str, secret: &str) -> String {
    const CUT: &str = "\"…";
    let hide = |piece: &str| {
        let before = piece.strip_suffix(CUT)?;
        let mut starts = (SHORTEST_SECRET..secret.len()).rev().filter_map(|end| secret.get(..end));
        Some(format!("{}{CUT}", starts.find_map(|start| before.strip_suffix(start))?))
    };
    text.split_inclusive(CUT).map(|piece| hide(piece).unwrap_or_else(|| piece.into())).collect()
}

/// Whether a path that is not on disk may be a URL that lacks its `https://`.
pub fn may_be_url(path: &Path) -> bool {
    let text = path.to_string_lossy();
    let (first, rest) = text.trim_start_matches("//").split_once('/').unwrap_or((&text, ""));
    let is_host = first.contains(':') || first.contains('.') && !rest.is_empty();
    text.contains('?') || is_host && !Path::new(first).exists()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_is_shown_has_a_secret() {
        let parse = |text: &str| SecretUrl::parse(Path::new(text));
        let url = parse("HTTPS://ann:hush%21hush@shop.test/hush/a.xml?key=quiet1&as=xml#hush");
        let url = url.unwrap().unwrap();
        assert_eq!(url.name(), "https://shop.test/…");
        assert_eq!(url.hide_in("xml: hush!hush quiet1".into()), "xml: … …");
        for bad in
            ["ftp://ann:hush@a/b", "http://ann:hu/sh@a/b", "http://hush:12/3@a/b", "http://[?hush"]
        {
            assert!(!parse(bad).err().unwrap().to_string().contains("hu"), "{bad}");
        }
        assert!(parse("exports/http://a").unwrap().is_none());
    }

    #[test]
    fn a_secret_is_hidden_in_the_path_and_where_a_message_cuts_it() {
        let long = "hush".repeat(30);
        let url = format!("http://shop.test/products/hush-42.csv?key={long}");
        let url = SecretUrl::parse(Path::new(&url)).unwrap().unwrap();
        for (text, shown) in [
            (crate::error::quoted(&format!("Bad key {long}")), "\"Bad key \"…"),
            ("no /products/hush-42.csv".into(), "no …"),
            ("no products for hush-42".into(), "no products for …"),
        ] {
            assert_eq!(url.hide_in(text), shown);
        }
        for url in ["ann:hush@shop", "shop.test/hush", "http:/shop/hush", "//a.test/b", "a?key=b"] {
            assert!(may_be_url(Path::new(url)), "{url}");
        }
        for path in ["items.csv", "./a/items.csv", "../items.csv", "/a.b/items.csv", "a/b.csv"] {
            assert!(!may_be_url(Path::new(path)), "{path}");
        }
    }
}
