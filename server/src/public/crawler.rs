//! Knows the crawlers that say what they are.
//!
//! The published lists also name HTTP libraries and headless browsers. A site's own apps and tests
//! use those, and their events would be lost.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

/// Most have one of these words, or give the address of a page about themselves.
const WORDS: &str = r"bot(\b|_)|crawl|spider|scrap(er|y)|slurp|https?://";
/// Those that run a page's scripts, and have none of the words.
const NAMES: &str = "googleother|google-(inspectiontool|read-aloud|safety)|google page speed|\
    mediapartners-google|bingpreview|facebookexternalhit|meta-external|lighthouse|pingdom|gtmetrix|\
    ptst/|prerender|sitebulb|datadogsynthetics";
/// A make of phones.
const NO_CRAWLER: &str = "cubot";

static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let mut pattern = RegexBuilder::new(&format!("{NO_CRAWLER}|{WORDS}|{NAMES}"));
    pattern.case_insensitive(true).unicode(false).dfa_size_limit(64 << 10);
    pattern.build().expect("the pattern is valid")
});

pub fn is_crawler(user_agent: &[u8]) -> bool {
    let mut found = PATTERN.find_iter(user_agent);
    found.any(|word| !word.as_bytes().eq_ignore_ascii_case(NO_CRAWLER.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHROME: &str = "AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36";

    #[test]
    fn crawlers_are_told_from_people_and_programs() {
        for crawler in [
            "(compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
            "Googlebot",
            "(compatible; bingbot/2.0)",
            "AdsBot-Google-Mobile",
            "(compatible; Baiduspider-render/2.0)",
            "(compatible; GoogleOther)",
            "(compatible; Google-InspectionTool/1.0;)",
            "Chrome-Lighthouse",
            "ChatGPT-User/1.0; +https://openai.com/bot",
            "facebookexternalhit/1.1",
        ] {
            assert!(is_crawler(format!("Mozilla/5.0 {CHROME} {crawler}").as_bytes()), "{crawler}");
        }
        for other in [
            &*format!("Mozilla/5.0 (Linux; Android 10; CUBOT X30) {CHROME}"),
            &format!("Mozilla/5.0 (Linux; Android 9; CUBOT_P30) {CHROME}"),
            "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) GSA/380.0 Mobile Safari/604.1",
            "Mozilla/5.0 (X11; Linux x86_64) HeadlessChrome/140.0.0.0",
            "okhttp/4.12.0",
            "curl/8.5.0",
            "",
        ] {
            assert!(!is_crawler(other.as_bytes()), "{other}");
        }
    }
}
