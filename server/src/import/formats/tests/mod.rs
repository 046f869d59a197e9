//! From a file, a zip or a folder to its rows.

mod choices;

use std::io::{Cursor, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::ReadContext;
use crate::import::Files;

fn rows_at(path: &Path, part: Option<&str>) -> Result<Value> {
    rows_with(path, Files { part: part.map(String::from), ..Files::default() })
}

/// As for `--replace`.
fn rows_with(path: &Path, files: Files) -> Result<Value> {
    let (folder, mut rows) = (tempfile::tempdir()?, Vec::new());
    let context = ReadContext {
        files: &Files { memory_bytes: 1 << 20, ..files },
        is_header: &|names| names.contains(&"id"),
        keeps_local_times: false,
        folder: folder.path(),
        progress: &(Arc::new(|_, _, _| ()) as _),
        pages: Default::default(),
    };
    context.rows(path, &mut |part, row| {
        row.values.map(|values| rows.push(values)).context(part.to_owned())
    })?;
    context.pages.check(true)?;
    Ok(rows.into())
}

fn file_with(content: impl AsRef<[u8]>) -> tempfile::NamedTempFile {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file
}

fn rows(content: impl AsRef<[u8]>) -> Result<Value> {
    rows_at(file_with(content).path(), None)
}

#[track_caller]
fn assert_refused(outcome: Result<Value>, words: &str) {
    let message = format!("{:#}", outcome.unwrap_err());
    assert!(message.contains(words), "{message}");
}

fn zipped(files: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content.as_ref()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// As a folder and as a zip.
fn rows_of_parts(files: &[(&str, &str)], part: Option<&str>) -> [Result<Value>; 2] {
    let (folder, mut zip) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    for (name, content) in files {
        std::fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        std::fs::write(folder.path().join(name), content).unwrap();
    }
    zip.write_all(&zipped(files)).unwrap();
    [folder.path(), zip.path()].map(|path| rows_at(path, part))
}

#[test]
fn quotes_are_read_as_each_program_writes_them_and_an_open_one_is_refused() {
    let expected = json!([{"id": "1", "text": "a \"b\", c"}, {"id": "2", "text": "5\" d"}]);
    for content in [
        "id,text\n1,\"a \"\"b\"\", c\"\n2,5\" d",
        "\"id\" , \"text\"\r\n1,  \"a \"\"b\"\", c\" \r\n \r\n2, \"5\"\" d\"",
        "id,text\n1,\"a \\\"b\\\", c\"\n2,\"5\\\" d\"\n",
    ] {
        assert_eq!(rows(content).unwrap(), expected, "{content}");
    }
    for rest in ["\"open", "\"open\n3,\"c\"\n", "\"open\"\"", "\"", "\"Big\" hat", "\"a\" or \"b\""]
    {
        assert_refused(rows(format!("id,text\r1,\"a\rb\"\r\r2,{rest}")), "line 5: a quote");
    }
    let late = format!("id,text\n{}2,\"5\\\" d\"", format!("1,{}\n", "a".repeat(999)).repeat(70));
    assert_refused(rows(late), "--backslash-quotes");
}

#[test]
fn json_of_python_and_of_apis_is_read() {
    let item = r#"{"id": -1, "a": NaN, "b": -Infinity, "c": "\" NaN"}"#;
    for content in [
        format!("{item}\n"),
        format!("[{item}]"),
        format!(r#"{{"nbHits": 1, "page": {{"of": [1]}}, "hits": [{item}], "query": ""}}"#),
    ] {
        assert_eq!(
            rows(&content).unwrap(),
            json!([{"id": -1, "a": null, "b": null, "c": "\" NaN"}])
        );
    }
    assert_refused(rows(format!("// Our items\n{item}")), "a comment");
    let long = format!(r#"{{"id": {{{} "": 1}}}}"#, r#""0": 1,"#.repeat(10_000));
    for frame in
        [r#"{"0": {"id": 1}, "1": {"id": 2}}"#, r#"{"columns": ["id"], "data": [[1]]}"#, &long]
    {
        assert_refused(rows(frame), "orient=\"records\"");
    }
}

#[test]
fn a_list_under_any_key_gives_the_rows_unless_its_object_is_one() {
    for content in [
        r#"{"Cursor": "", "orders": [{"id": 1}], "has_more": false}"#,
        "{\"select * from t\": [\n{\"id\": 1}\n]}",
        r#"{"data": {"orders": {"edges": [{"node": {"id": 1}}], "pageInfo": {}}}}"#,
        r#"[{"type": "header", "comment": "Export to JSON plugin for PHPMyAdmin"}, {"type": "database"},
            {"type": "table", "data": [{"id": 1}]}]"#,
    ] {
        assert_eq!(rows(content).unwrap(), json!([{"id": 1}]), "{content}");
    }
    let item = rows(r#"{"variants": [{"id": 2}], "id": 1}"#).unwrap();
    assert_eq!(item, json!([{"variants.id": [2], "id": 1}]));
    let long = format!(r#"{{"variants": [{{"id": "{}"}}], "id": 1}}"#, "a".repeat(70_000));
    assert_eq!(rows(long).unwrap()[0]["id"], 1);
}

#[test]
fn what_the_clients_of_databases_print_is_read() {
    for content in
        [" id | a\n----+---\n  1 | x\n(1 row)\n", "id,a\n---,-\n1,x\n\n(1 rows affected)\n"]
    {
        assert_eq!(rows(content).unwrap(), json!([{"id": "1", "a": "x"}]), "{content}");
    }
    assert_eq!(
        rows("id,a_id,a_id\n1,x,y").unwrap(),
        json!([{"id": "1", "a_id": "x", "a_id (2)": "y"}])
    );
    assert_refused(rows("id,a,id\n1,x,2"), "two columns");
}

#[test]
fn merchant_rss_and_atom_feeds_give_plain_names() {
    let merchant = r#"<feed xmlns="http://www.w3.org/2005/Atom" xmlns:ns0="http://base.google.com/ns/1.0">
        <title>Shop</title><entry><id>tag:1</id><ns0:id>007</ns0:id><title type="xhtml"><div>Blue <b>mug</b></div></title>
        <link href="/a?b=1&amp;c"/><link rel="enclosure" href="/a.jpg"/><author><name>Ann</name></author>
        <category term="tea"/><category term="blue"/><ns0:gtin/>
        <ns0:shipping><ns0:price>4 EUR</ns0:price></ns0:shipping></entry></feed>"#;
    let expected = json!([{"id": "007", "title": "Blue mug", "link": "/a?b=1&c", "link.enclosure": "/a.jpg",
        "author": "Ann", "category": ["tea", "blue"], "shipping.price": "4 EUR"}]);
    assert_eq!(rows(merchant).unwrap(), expected);

    let rss = r#"<?xml version="1.0" encoding="ISO-8859-1"?><!DOCTYPE rss SYSTEM "rss.dtd"><rss><channel>
        <item><title>Crème &#38; R&D&nbsp;</title><media:title>Photo</media:title><guid isPermaLink="false">a</guid></item>
        <item><link>/b</link><pubDate>Fri, 02 Jan 2026 09:30 EST</pubDate><content:encoded><![CDATA[<p>Hi</p>]]></content:encoded></item></channel></rss>"#;
    let expected = json!([{"id": "a", "title": "Crème & R&D&nbsp;", "media:title": "Photo", "guid": "a"},
        {"id": "/b", "link": "/b", "pubDate": "2026-01-02T14:30:00Z", "content": "<p>Hi</p>"}]);
    assert_eq!(rows(encoding_rs::WINDOWS_1252.encode(rss).0).unwrap(), expected);
    let events = rows(r#"<events><event user="ann"><item>7</item></event></events>"#).unwrap();
    assert_eq!(events, json!([{"user": "ann", "item": "7"}]));
}

#[test]
fn each_language_of_a_field_gets_a_name_of_its_own() {
    for (content, names) in [
        (
            r#"{"id": null, "name": [{"locale": "en", "value": "Mug"}, {"locale": "de", "value": "Becher"}]}"#,
            ["name.en", "name.de"],
        ),
        (
            r#"<shop><product><name xml:lang="en">Mug</name><name xml:lang="de">Becher</name></product></shop>"#,
            ["name", "name.de"],
        ),
        (
            r#"<shop><product><name lang="en">Mug</name><name locale="de">Becher</name></product></shop>"#,
            ["name", "name.de"],
        ),
        (
            r#"<shop><product><title><language id="1">Mug</language><language id="2">Becher</language></title></product></shop>"#,
            ["title.1", "title.2"],
        ),
    ] {
        assert_eq!(rows(content).unwrap(), json!([{names[0]: "Mug", names[1]: "Becher"}]));
    }
}

#[test]
fn xml_that_is_cut_short_or_declares_entities_is_refused() {
    for (content, words) in [
        ("<rss><channel><item><id>1</id></item>\n".into(), "line 2: the XML is cut short"),
        ("<rss><channel><item><id>1</id></chan".into(), "not valid XML"),
        (r#"<!DOCTYPE rss [<!ENTITY x SYSTEM "other.txt">]><rss><item><id>&x;</id></item></rss>"#.into(), "entities"),
        ("<!doctype html><html><meta charset=utf-8></html>".into(), "web page"),
        (format!("<?xml version=\"1.0\"?>{}", "<a>".repeat(100)), "nested"),
        (format!("<rss><item/><item><id>{}", "a".repeat(3 << 20)), "1048576 bytes"),
    ] {
        assert_refused(rows(content), words);
    }
}

#[test]
fn the_parts_of_a_folder_or_a_zip_are_one_table() {
    let files = [
        ("brand=A%2FB+C/part-00001-4f2a.csv", "id\n2"),
        ("brand=A%2FB+C/part-00000-4f2a.csv", "id\n1"),
        ("brand=A%2FB+C/.part-00000-4f2a.csv.crc", "crc"),
        ("brand=__HIVE_DEFAULT_PARTITION__/more.csv", "id\n3"),
        ("_SUCCESS", ""),
        ("~$open.xlsx", "Ann"),
        ("empty.csv", ""),
        ("README.txt", "Hello"),
        ("images/1.jpg", "JFIF"),
    ];
    let expected = json!([{"id": "1", "brand": "A/B+C"}, {"id": "2", "brand": "A/B+C"}, {"id": "3", "brand": null}]);
    assert_eq!(rows_of_parts(&files, None).map(Result::unwrap), [expected.clone(), expected]);

    assert_eq!(rows(zipped(&[("./licenses.csv", "id\n1")])).unwrap(), json!([{"id": "1"}]));

    let spark = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/imports/spark-parts");
    let events = rows_at(&spark, None).unwrap();
    assert_eq!(
        [&events[0]["item_id"], &events[1]["item_id"], &events[2]],
        [&json!(101), &json!(103), &json!(null)]
    );
}

#[test]
fn files_that_are_not_one_table_are_refused_until_one_is_chosen() {
    let files = [("ml/movies.csv", "id,title\n1,a"), ("ml/tags.csv", "id,tag\n1,b,c")];
    rows_of_parts(&files, None)
        .into_iter()
        .for_each(|rows| assert_refused(rows, "--part \"ml/movies.csv\""));
    for rows in rows_of_parts(&files, Some("ml/movies.csv")) {
        assert_eq!(rows.unwrap(), json!([{"id": "1", "title": "a"}]));
    }
    rows_of_parts(&files, Some("tags.csv"))
        .into_iter()
        .for_each(|rows| assert_refused(rows, "ml/tags.csv"));
    let delta = [("_delta_log/0.json", "{}"), ("part-0.csv", "id\n1")];
    rows_of_parts(&delta, None).into_iter().for_each(|rows| assert_refused(rows, "Delta"));

    let zip = zipped(&files[..1]);
    assert_refused(rows(zipped(&[("inner.zip", &zip)])), "within a zip");
    assert_refused(rows(&zip[..zip.len() - 9]), "cut short");
}
