//! Files that can be read in more than one way.

use serde_json::json;

use super::{assert_refused, file_with, rows, rows_at, rows_of_parts, rows_with, zipped};
use crate::import::Files;

#[test]
fn the_only_list_with_ids_gives_the_rows() {
    for content in [
        r#"{"kind": "list", "resources": [{"id": 1}]}"#,
        r#"{"title": "Blog", "authors": [{"name": "Ann"}], "items": [{"id": 1}]}"#,
        r#"{"took": NaN, "hits": {"total": {"value": 1}, "hits": [{"id": 1}]}}"#,
    ] {
        assert_eq!(rows(content).unwrap(), json!([{"id": 1}]), "{content}");
    }
    let item = r#"{"id": 1, "related": [{"id": 2}]}"#;
    let [folder, zip] = rows_of_parts(&[("1.json", item), ("2.json", item)], None);
    for rows in [folder, zip, rows(format!("[{item}]")), rows(format!("{item}\n{item}"))] {
        assert_eq!(rows.unwrap()[0]["id"], 1);
    }
}

#[test]
fn a_doubtful_list_is_read_once_it_is_named() {
    let long = format!(r#"{{"id": "{}"}},"#, "a".repeat(1000)).repeat(2200);
    for (content, list) in [
        (r#"{"id": "export", "entries": [{"id": "1"}]}"#, "entries"),
        (r#"{"id": "export", "rows": [{"id": "1"}], "notes": [{"by": "Ann"}]}"#, "rows"),
        (r#"{"brands": [{"id": 2}], "shop": {"a.b": [{"id": "1"}]}}"#, "shop.a.b"),
        (&format!(r#"{{"id": 0, "new": [{{"id": "1"}}], "old": [{long} {{}}]}}"#), "new"),
        (r#"<a><tags><item id="2"/></tags><goods><item id="1"/></goods></a>"#, "goods"),
        (r#"<a><offer id="2"/><product id="1"/></a>"#, "product"),
    ] {
        let file = file_with(content);
        assert_refused(rows_at(file.path(), None), &format!("--part {list:?}"));
        assert_eq!(rows_at(file.path(), Some(list)).unwrap(), json!([{"id": "1"}]));
        assert_refused(rows_at(file.path(), Some("other")), "no list \"other\"");
    }
}

#[test]
fn only_all_pages_may_replace_the_catalogue() {
    let page = |beside: &str| format!(r#"{{"products": [{{"id": 1}}], {beside}}}"#);
    for (first, last) in [
        (r#""total": 2"#, r#""total": 2"#),
        (r#""count": 1, "next": "p2""#, r#""count": 1, "next": null"#),
        (r#""links": {"next": {"href": "p2"}}"#, r#""links": {}"#),
        (r#""meta": {"pagination": {"total_pages": 2}}"#, r#""facets": {"count": 9}"#),
        (r#""has_more": true"#, r#""has_more": false, "cursor": "end""#),
    ] {
        assert_refused(rows(page(first)), "other pages");
        for rows in rows_of_parts(&[("1.json", &page(first)), ("2.json", &page(last))], None) {
            assert_eq!(rows.unwrap(), json!([{"id": 1}, {"id": 1}]), "{first}");
        }
    }
}

#[test]
fn parts_are_one_table_by_their_columns_and_their_names() {
    let (table, object) = ("id,name\n1,a", r#"{"id": 1, "name": "a"}"#);
    for (files, is_one) in [
        ([("views.csv", table), ("purchases.csv", table)], true),
        ([("products_a.csv", table), ("products_b.csv", "name,id\nb,2")], true),
        ([("mugs.jsonl", object), ("caps.jsonl", r#"{"id": 2}"#)], true),
        ([("mugs.jsonl", object), ("stock.jsonl", r#"{"id": 2, "left": 1}"#)], false),
        ([("products.csv", table), ("categories.csv", table)], false),
        ([("table1.csv", table), ("table2.csv", "id,stars\n1,5")], false),
        ([("part-1.csv", table), ("part-2.csv", "2,b")], false),
    ] {
        for rows in rows_of_parts(&files, None) {
            if is_one {
                assert_eq!(rows.unwrap().as_array().unwrap().len(), 2);
            } else {
                assert_refused(rows, "not one table");
            }
        }
    }
}

#[test]
fn a_first_row_that_may_be_a_header_is_asked_about() {
    let read = |content: &str| {
        let columns = Some(vec!["id".into(), "title".into()]);
        rows_with(file_with(content).path(), Files { columns, ..Files::default() })
    };
    for content in ["0,1\n7,Mug", "col1,col2\nA1,Mug", "Code,Label\nMUG,Mug", "mug,free\ncap-3,5"] {
        assert_refused(read(content), "--first-row");
    }
    for content in ["0,1\n0,5", "1,2\n3,4", "A1,A2\nA3,A1", "tag,Gift label\ncap,Cap"] {
        assert_eq!(read(content).unwrap().as_array().unwrap().len(), 2, "{content}");
    }
}

#[test]
fn a_link_is_no_id_in_a_merchant_feed() {
    let (product, other) = ("<item><g:id>1</g:id></item>", "<item><link>/b</link></item>");
    let read = rows(format!("<rss>{product}{other}</rss>"));
    assert_eq!(read.unwrap(), json!([{"id": "1"}, {"link": "/b"}]));
    assert_refused(rows(format!("<rss>{other}{product}</rss>")), "line 1 has none");
}

#[test]
fn a_cell_beyond_the_headings_of_a_sheet_gets_a_name() {
    let cell = |at, text| format!(r#"<c r="{at}" t="inlineStr"><is><t>{text}</t></is></c>"#);
    let sheet = format!(
        r#"<worksheet><sheetData><row r="1">{}</row><row r="2">{}{}</row></sheetData></worksheet>"#,
        cell("A1", "id"),
        cell("A2", "1"),
        cell("C2", "note")
    );
    let link = |kind, target| {
        format!(
            r#"<Relationships><Relationship Id="a" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let workbook = zipped(&[
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/a.xml")),
        (
            "xl/workbook.xml",
            r#"<workbook><sheets><sheet name="a" r:id="a"/></sheets></workbook>"#.into(),
        ),
        ("xl/worksheets/a.xml", sheet),
    ]);
    assert_eq!(rows(workbook).unwrap(), json!([{"id": "1", "column 3": "note"}]));
}
