//! Tables as people save them, and the types of their columns.

use std::io::Write;

use serde_json::{Value, json};

use super::{Import, fixture, imported, read};
use crate::import::Files;
use crate::import::spelling::Convention;

const CSV: &str = "id,title,price,tags,zip,sale\n007,\"Crème, \"\"fine\"\"\",1.5,a|b,01234,true\n8,1984,2,,98765,FALSE\n";

fn expected() -> Vec<Value> {
    vec![
        json!({"id": "007", "title": "Crème, \"fine\"", "price": 1.5, "tags": ["a", "b"], "zip": "01234", "sale": true}),
        json!({"id": "8", "title": "1984", "price": 2, "zip": "98765", "sale": false}),
    ]
}

fn file(name: &str) -> Vec<u8> {
    fixture(&format!("files/{name}"))
}

fn gzipped(content: &[u8]) -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(content).unwrap();
    gzip.finish().unwrap()
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let delimited = |delimiter: &str| {
        CSV.replace(',', delimiter).replace(&format!("Crème{delimiter}"), "Crème,")
    };
    let lines = expected().iter().map(|item| format!("{item}\r\n\r\n")).collect::<String>();
    for content in [
        CSV.into(),
        format!("\u{feff}{}", CSV.replace('\n', "\r\n")).into(),
        CSV.replace('\n', "\r").into(),
        format!("\n{},,,,,\n", CSV.replace(",title,", ", title ,").replace('\n', "\n\n")).into(),
        CSV.trim_end().into(),
        delimited("\t").into(),
        delimited(";").into(),
        format!("\u{feff}{CSV}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        gzipped(CSV.as_bytes()),
        format!("\u{feff}{lines}").into(),
    ] {
        assert_eq!(imported(&content), expected(), "{}", String::from_utf8_lossy(&content));
    }
}

#[test]
fn nested_objects_are_flattened_and_rows_that_share_an_id_merge() {
    let nested = r#"{"asin": 5, "id": "x", "size": {"w": 1}, "offers": [{"price": 2}, {"price": 3}], "gone": null}"#;
    let flat = json!({"id": "5", "source_id": "x", "size.w": 1, "offers.price": [2, 3]});
    assert_eq!(
        read(nested, Import { id_field: Some("asin".into()), ..Import::default() }).unwrap().0,
        [flat]
    );

    let variants = "Handle,Title,SKU,Price\nhat,Hat,h1,5\ncap,Cap,,1\nhat,,h2,5\nhat,,h3,6\n";
    let hat = json!({"id": "hat", "Title": "Hat", "SKU": ["h1", "h2", "h3"], "Price": [5, 6], "aliases": ["h1", "h2", "h3"]});
    assert_eq!(
        read(variants, Import { alias_field: Some("SKU".into()), ..Import::default() }).unwrap().0,
        [hat, json!({"id": "cap", "Title": "Cap", "Price": 1})]
    );
}

#[test]
fn every_format_gives_the_same_items_gzipped_or_not() {
    let expected = [
        json!({"id": "007", "title": "Crème", "price": 19.99, "weight": 1.125, "added": "2026-01-02",
               "seen": "2026-01-02T09:30:00Z", "tags": ["a", "b"], "size.w": 1}),
        json!({"id": "8", "title": "1984", "price": 2}),
    ];
    let table = "id,title,price,weight,added,seen,tags,size.w\n007,Crème,19.99,1.125,2026-01-02,2026-01-02T09:30:00Z,a|b,1\n8,1984,2,,,,,\n";
    for content in [
        table.replace(',', "::").into_bytes(),
        format!("sep=;\n\"Our\" products;;\nID;17\n\n{}", table.replace(',', " ; ")).into_bytes(),
        json!(expected).to_string().into_bytes(),
        format!("{:#}", json!({"products": expected, "next": null})).into_bytes(),
        format!("{:#}\n{:#}", expected[0], expected[1]).into_bytes(),
        file("items.parquet"),
        file("shop.xlsx"),
    ] {
        let shown = String::from_utf8_lossy(&content[..40]);
        assert_eq!(imported(&content), expected, "{shown}");
        assert_eq!(imported(gzipped(&content)), expected, "{shown}");
    }
}

#[test]
fn amounts_and_dates_go_by_what_their_column_shows() {
    let clean = imported(
        "id,price,stock,zip,added\n1,1250.5,1200,01234,2026-01-02\n2,19.99,n/a,98765,2026-01-31\n",
    );
    assert_eq!(
        clean[1],
        json!({"id": "2", "price": 19.99, "stock": "n/a", "zip": "98765", "added": "2026-01-31"})
    );
    for rows in [
        "1;1.250,5 €;1.200;01234;02.01.2026\n2;19,99 €;n/a;98765;31.01.2026",
        "1;$1,250.50;1,200;01234;1/2/2026\n2;$19.99;n/a;98765;1/31/2026",
        "1;1250.5 USD;1200;'01234;2 Jan 2026\n2;19.99 USD;n/a;98765;January 31, 2026",
    ] {
        assert_eq!(imported(format!("id;price;stock;zip;added\n{rows}")), clean, "{rows}");
    }
    let table = "id,title,price,added\n1,a,5,46024\n2,b,ask,46025\nTotal,,5,\n";
    let (items, warnings) = read(table, Import::default()).unwrap();
    assert_eq!(items.len(), 2);
    assert!(["totals", "ask", "dates"].iter().all(|word| warnings.contains(word)), "{warnings}");
    let (_, warnings) = read(r#"{"id":"3","price":"5"}"#, Import::default()).unwrap();
    assert!(warnings.contains("form of an export"), "{warnings}");
    let texts =
        "{\"asin\": \"a\", \"price\": \"$5.50\"}\n{\"asin\": \"b\", \"price\": \"on request\"}";
    assert_eq!(
        imported(texts),
        [json!({"id": "a", "price": 5.5}), json!({"id": "b", "price": "on request"})]
    );
    assert_eq!(imported("id,price,sizes\n1,9.5,\"38,40\"")[0]["sizes"], "38,40");
    assert_eq!(imported("id,price\n1,5 EUR\n2,6 USD")[0]["price"], "5 EUR");
}

#[test]
fn the_habits_of_other_programs_are_read_as_they_were_meant() {
    let key = "f0f1f2f3-f4f5-f6f7-f8f9-fafbfcfdfeff";
    let odd = json!({"id": "12345678901234567", "expires": "9999-12-31", "key": key});
    assert_eq!(imported(file("odd.parquet")), [odd]);
    let files = Files { decimal: Some(Convention::CommaOrMonth), ..Files::default() };
    let (items, _) = read(file("shop.xlsx"), Import { files, ..Import::default() }).unwrap();
    assert_eq!(items[0]["price"], 19.99);
    let files = Files { date_order: "ymd".parse().ok(), ..Files::default() };
    let (items, _) = read("id,date\n1,26/01/31", Import { files, ..Import::default() }).unwrap();
    assert_eq!(items[0]["date"], "2026-01-31");
    for content in [
        "id,text\n1,\"Sizes\nSKU | Size | Width | Depth\nlid, base, handle, screws\"\n2,b\n",
        "id,text\n1,a\n\u{feff}id,text\n2,b\n",
        "a,wide,note\nid,text\n1,a\n2,b\n",
    ] {
        let items = imported(content);
        assert_eq!(Vec::from_iter(items.iter().map(|item| &item["id"])), ["1", "2"], "{content}");
    }
    for (name, cell) in [
        ("tags", r"Home &amp; Garden, Pots\, Pans"),
        ("tags", "['Home & Garden', 'Pots, Pans']"),
        ("genres", r#"[{""name"": ""Home & Garden""}, {""name"": ""Pots, Pans""}]"#),
        ("class:token_seq", "'Home & Garden', 'Pots, Pans'"),
    ] {
        let item = &imported(format!("id,{name}\n1,\"{cell}\""))[0];
        assert_eq!(item[name], json!(["Home & Garden", "Pots, Pans"]), "{cell}");
    }
}

#[test]
fn a_cell_or_an_id_that_is_in_doubt_is_refused() {
    let late_id = "{\"sku\": \"s\"}\n{\"id\": \"a\", \"sku\": \"t\"}\n";
    let skipping = |id_field| {
        let files = Files { skip_bad_rows: true, ..Files::default() };
        Import { files, id_field, ..Import::default() }
    };
    for (content, import, cause) in [
        ("id;Preis;Version\n1;1.299;2.0", Import::default(), "--decimal"),
        ("id,title\n4.00638E+12,a", Import::default(), "rounded"),
        (late_id, skipping(None), "line 2 has an \"id\""),
    ] {
        let error = format!("{:#}", read(content, import).unwrap_err());
        assert!(error.contains(cause), "{error}");
    }
    let (items, _) = read(late_id, skipping(Some("id".into()))).unwrap();
    assert_eq!(items, [json!({"id": "a", "sku": "t"})]);
}
