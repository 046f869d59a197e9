//! Whether the answers of an API that an import has read are all of its pages.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde_json::Value;

use super::json_keys::is_among;

const TOTALS: &str = "total count totalcount totalresults totalitems totalelements totalrecords \
    nbhits odatacount";
const PAGE_COUNTS: &str = "pages totalpages nbpages pagecount lastpage";
const CURSORS: &str = "next cursor nextcursor nextpage nextpagetoken nexttoken nexturl nextpageurl \
    nextlink odatanextlink";
const FLAGS: &str = "hasmore hasnext hasnextpage";
/// Objects that have such keys. Elsewhere a count may be that of a facet.
const HOLDERS: &str = "meta metadata pagination paging page pageinfo info links cursor cursors";

/// What stands beside one list.
#[derive(Default)]
pub struct Page {
    pub rows: u64,
    total: u64,
    count: u64,
    has_cursor: bool,
    /// It wins over a cursor, which some APIs give on the last page too.
    has_more: Option<bool>,
}

impl Page {
    pub fn note(&mut self, key: &str, value: &Value) {
        let number = value.as_u64().or_else(|| value.as_str()?.parse().ok());
        if is_among(TOTALS, key) {
            self.total = self.total.max(number.unwrap_or(0));
        } else if is_among(PAGE_COUNTS, key) {
            self.count = self.count.max(number.unwrap_or(0));
        } else if is_among(FLAGS, key) {
            self.has_more = value.as_bool();
        } else if is_among(CURSORS, key) {
            self.has_cursor |= number.map_or(value == true || is_text(value), |number| number > 0);
        }
    }

    /// The key by which a value within the object `outer` is noted, as in `"total": {"value": 9}`.
    pub fn key_within<'a>(outer: &'a str, inner: &'a str) -> &'a str {
        match inner {
            _ if is_among(HOLDERS, outer) => inner,
            "value" | "href" | "after" => outer,
            _ => "",
        }
    }
}

fn is_text(value: &Value) -> bool {
    value.as_str().is_some_and(|text| !text.is_empty())
}

/// Pages that state the same total belong together.
#[derive(Default)]
pub struct Pages(RefCell<BTreeMap<Option<u64>, Series>>);

#[derive(Default)]
struct Series {
    rows: u64,
    read: u64,
    count: u64,
    has_last: bool,
}

impl Pages {
    pub(super) fn add(&self, page: &Page) {
        let mut all = self.0.borrow_mut();
        // A smaller one counts only its own page.
        let series = all.entry(Some(page.total).filter(|&total| total > page.rows)).or_default();
        series.rows += page.rows;
        series.read += 1;
        series.count = series.count.max(page.count);
        series.has_last |= !page.has_more.unwrap_or(page.has_cursor);
    }

    /// Once all files are read. `replaces` says whether what they lack would be deleted.
    pub fn check(&self, replaces: bool) -> Result<()> {
        for (total, Series { rows, read, count, has_last }) in self.0.take() {
            let sign = match total {
                Some(total) if rows < total => format!("has {rows} of {total} rows"),
                _ if read < count => format!("has {read} of {count} pages"),
                None if !has_last => "points to a next page".into(),
                Some(total) if !has_last && rows != total => "points to a next page".into(),
                _ => continue,
            };
            if replaces {
                bail!(
                    "nothing was imported: the JSON {sign}, and the items of the other pages would \
                     be deleted. Give all pages at once, or leave out --replace or --refresh-every"
                );
            }
            tracing::warn!("the JSON {sign}; import the other pages too");
        }
        Ok(())
    }
}
