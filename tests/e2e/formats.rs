//! The formats and spellings in which catalogues and logs come.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};

use crate::support::*;

fn gzipped(content: &[u8]) -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(content).unwrap();
    gzip.finish().unwrap()
}

/// From standard input.
#[track_caller]
fn imported(what: &str, content: impl AsRef<[u8]>, flags: &[&str]) -> Vec<Value> {
    let shop = Shop::new();
    shop.write("file", content);
    let mut command = shop.command(&[&["import", what, "-"], flags].concat());
    let output = command.stdin(fs::File::open(shop.path("file")).unwrap()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    shop.lines(&["export", what])
}

fn file(name: &str) -> Vec<u8> {
    fs::read(fixture("files").join(name)).unwrap()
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
        assert_eq!(imported("items", &content, &[]), expected, "{shown}");
        assert_eq!(imported("items", gzipped(&content), &[]), expected, "{shown}");
    }
}

#[test]
fn every_format_gives_the_same_events() {
    let time = "2026-01-02T00:00:00Z";
    let expected = [
        json!({"user": "1", "item": "007", "time": time}),
        json!({"user": "2", "item": "8", "time": time}),
    ];
    let files: [(Vec<u8>, &[&str]); 6] = [
        (file("events.parquet"), &[]),
        (file("shop.xlsx"), &["--sheet", "Orders"]),
        (
            "1::007::5::1767312000\n2::8::3::1767312000".into(),
            &["--columns", "user,item,stars,time"],
        ),
        (
            "user_id:token\titem_id:token\ttimestamp:float\n1\t007\t1767312000\n2\t8\t1767312000.0"
                .into(),
            &[],
        ),
        ("user, item, date\n1, 007, 20260102\n2, 8, 46024".into(), &[]),
        (json!(expected).to_string().into(), &[]),
    ];
    for (content, flags) in files {
        assert_eq!(imported("events", content, flags), expected, "{flags:?}");
    }
}

#[test]
fn amounts_and_dates_go_by_what_their_column_shows() {
    let clean = imported(
        "items",
        "id,price,stock,zip,added\n1,1250.5,1200,01234,2026-01-02\n2,19.99,n/a,98765,2026-01-31\n",
        &[],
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
        assert_eq!(
            imported("items", format!("id;price;stock;zip;added\n{rows}"), &[]),
            clean,
            "{rows}"
        );
    }
    let shop = Shop::new();
    shop.write("file", "id,title,price,added\n1,a,5,46024\n2,b,ask,46025\nTotal,,5,\n");
    shop.write_lines("exact", [json!({"id": "3", "price": "5"})]);
    let warnings = shop.json(&["import", "items", "file", "exact"])["warnings"].to_string();
    assert!(
        ["totals", "ask", "dates", "form of an export"].iter().all(|word| warnings.contains(word)),
        "{warnings}"
    );
    assert_eq!(ids(&shop.export().into()), ["1", "2", "3"]);
    let texts =
        "{\"asin\": \"a\", \"price\": \"$5.50\"}\n{\"asin\": \"b\", \"price\": \"on request\"}";
    assert_eq!(
        imported("items", texts, &[]),
        [json!({"id": "a", "price": 5.5}), json!({"id": "b", "price": "on request"})]
    );
    assert_eq!(imported("items", "id,price,sizes\n1,9.5,\"38,40\"", &[])[0]["sizes"], "38,40");
    assert_eq!(imported("items", "id,price\n1,5 EUR\n2,6 USD", &[])[0]["price"], "5 EUR");
}

#[test]
fn what_can_be_read_in_two_ways_is_refused_with_the_flag_that_settles_it() {
    let shop = Shop::new();
    for (what, content, flag, value, field, expected) in [
        (
            "items",
            "id;added\n1;2026-01-01\n2;01/02/2026",
            "--date-order",
            "dmy",
            "added",
            json!("2026-02-01"),
        ),
        ("items", "id;stock\n1;5\n2;1,200", "--decimal", "point", "stock", json!(1200)),
        (
            "events",
            "user;item;time\na;x;1\nb;x;1/2/26 9:30",
            "--date-order",
            "mdy",
            "time",
            json!("2026-01-02T09:30:00Z"),
        ),
    ] {
        shop.write("file", content);
        shop.refuses(&["import", what, "file"], &["line 3", flag]);
        assert_eq!(imported(what, content, &[flag, value])[1][field], expected);
    }
    let log = imported("events", "user,item,time\na,x,1/2/2026\na,y,1/2/2026\na,z,1/13/2026", &[]);
    assert_eq!(log[1], json!({"user": "a", "item": "y", "time": "2026-01-02T00:00:00Z"}));
    shop.write("file", "{\"session_id\": \"s\", \"item\": \"x\"}\n{\"user_id\": \"a\", \"session_id\": \"t\", \"item\": \"x\"}");
    shop.refuses(&["import", "events", "file"], &["line 2", "--user-field"]);
}

#[test]
fn a_shops_variants_become_one_product_that_its_orders_join() {
    let shop = Shop::new();
    shop.write(
        "products.csv",
        "Handle,Title,Body (HTML),Variant SKU,Variant Inventory Qty\n\
         hat,Hat,\"<p class=\"\"green\"\">red&nbsp;red</p><style>green</style>\",'0041,0\nhat,,,H-2,3\ncap,green,,C-1,0\n",
    );
    let summary = shop.text(&["import", "items", "products.csv"]);
    assert!(
        summary.contains("id: Handle; text: Title, Body (HTML); aliases: Variant SKU"),
        "{summary}"
    );
    assert_eq!(shop.export()[0]["aliases"], json!(["0041", "H-2"]));
    shop.write(
        "orders.csv",
        "Name,Email,Created at,Lineitem sku\n#1001,a@example.com,2026-01-31 09:30:00 -0500,'0041\n",
    );
    assert_eq!(shop.json(&["import", "events", "orders.csv"])["unknown_items"], 0);
    assert_eq!(
        shop.export_events(),
        [
            json!({"user": "a@example.com", "item": "0041", "time": "2026-01-31T14:30:00Z", "basket": "#1001"})
        ]
    );

    let server = shop.serve(&TINY_ENCODER).ready();
    assert_eq!(
        server.recommended(json!({"filter": {"Variant Inventory Qty": {"$gt": 0}}})),
        ["hat"]
    );
    assert_eq!(server.recommended(json!({"filter": {"id": {"$nin": ["H-2"]}}})), ["cap"]);
    let score = |text: &str| {
        server.recommend(json!({"text": text, "candidates": ["hat"]}))["items"][0]["score"].clone()
    };
    assert_eq!(score("green"), score("blue"), "markup reached the encoder");
}

#[test]
fn replace_deletes_what_the_file_lacks_and_never_on_a_doubt() {
    let shop = Shop::of_colors();
    let (server, replace) = (shop.serve(&[]).ready(), ["import", "items", "file", "--replace"]);
    shop.write("file", "id,title\n");
    shop.refuses(&replace, &["no rows"]);
    shop.write("file", "id,title\nred,red\ngreen,a,b\n");
    assert_eq!(shop.json(&[&replace[..], &["--skip-bad-rows"]].concat())["deleted"], 0);
    shop.write("file", "id,title\nred,red\n");
    let preview = shop.json(&[&replace[..], &["--dry-run"]].concat());
    assert_eq!(
        (&preview["deleted"], &preview["preview"]),
        (&json!(2), &json!([{"id": "red", "title": "red"}]))
    );
    assert_eq!(server.status()["items"], 3);
    assert_eq!(shop.json(&replace)["deleted"], 2);
    assert_eq!(
        (server.recommended(json!({})), &server.status()["items"]),
        (vec!["red".into()], &json!(1))
    );
}

#[test]
fn an_export_is_read_back_as_it_is_whatever_its_text_looks_like() {
    let shop = Shop::of_colors();
    let item =
        json!({"id": "'1", "price": "1,200 USD", "added": "1/2/2026", "tags": "a, b", "sku": "x"});
    shop.serve(&["--no-worker"]).ok("PUT", "/v1/items", json!([item]));
    assert_eq!(imported("items", shop.text(&["export", "items"]), &[]), shop.export());
}

#[test]
fn files_past_the_limits_are_refused_under_a_cap_on_memory_and_time() {
    let shop = Shop::new()
        .with("NEXTUP_MEMORY_BUDGET", "128MiB")
        .limited_to(64 * MIB)
        .limited_to_cpu_seconds(60);
    let mut workbook = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    workbook.start_file("xl/sharedStrings.xml", zip::write::SimpleFileOptions::default()).unwrap();
    workbook.write_all("<si><t>a</t></si>".repeat(500_000).as_bytes()).unwrap();
    let long_line = gzipped(&[b'x'; 1 << 20]).repeat(200);
    let mut damaged = file("items.parquet");
    damaged[4..200].fill(0x15);
    for (content, flags, word) in [
        ([gzipped(b"id,title\n1,"), long_line.clone()].concat(), &[][..], "1048576 bytes"),
        ([gzipped(b"[{\"id\": \""), long_line.clone()].concat(), &[], "1048576 bytes"),
        ([gzipped(b"{\"id\": \""), long_line].concat(), &["--skip-bad-rows"], "500 times"),
        (format!("{}1{}", "{\"a\":".repeat(5000), "}".repeat(5000)).into_bytes(), &[], "recursion"),
        (format!("id{}\n", ",".repeat(20_000)).into_bytes(), &[], "10000 cells"),
        (workbook.finish().unwrap().into_inner(), &[], "--memory-budget"),
        (damaged, &[], "Parquet"),
        (file("shop.xlsx")[..2000].to_vec(), &[], "xlsx"),
    ] {
        shop.write("file", content);
        assert!(
            !shop
                .refuses(&[&["import", "items", "file"], flags].concat(), &[word])
                .contains("panicked")
        );
    }
}

#[test]
fn the_habits_of_other_programs_are_read_as_they_were_meant() {
    let key = "f0f1f2f3-f4f5-f6f7-f8f9-fafbfcfdfeff";
    let odd = json!({"id": "12345678901234567", "expires": "9999-12-31", "key": key});
    assert_eq!(imported("items", file("odd.parquet"), &[]), [odd]);
    assert_eq!(imported("items", file("shop.xlsx"), &["--decimal", "comma"])[0]["price"], 19.99);
    for content in [
        "id,text\n1,\"Sizes\nSKU | Size | Width | Depth\nlid, base, handle, screws\"\n2,b\n",
        "id,text\n1,a\n\u{feff}id,text\n2,b\n",
        "a,wide,note\nid,text\n1,a\n2,b\n",
    ] {
        assert_eq!(ids(&imported("items", content, &[]).into()), ["1", "2"], "{content}");
    }
    for (name, cell) in [
        ("tags", r"Home &amp; Garden, Pots\, Pans"),
        ("tags", "['Home & Garden', 'Pots, Pans']"),
        ("genres", r#"[{""name"": ""Home & Garden""}, {""name"": ""Pots, Pans""}]"#),
        ("class:token_seq", "'Home & Garden', 'Pots, Pans'"),
    ] {
        let item = &imported("items", format!("id,{name}\n1,\"{cell}\""), &[])[0];
        assert_eq!(item[name], json!(["Home & Garden", "Pots, Pans"]), "{cell}");
    }
    assert_eq!(imported("events", "user,sku\na,'41-A", &[])[0]["item"], "41-A");
    let shop = Shop::new();
    for (what, content, word) in [
        ("items", "id;Preis;Version\n1;1.299;2.0", "--decimal"),
        ("items", "id,title\n4.00638E+12,a", "rounded"),
        ("events", "user,item\nNULL,a", "user is missing"),
    ] {
        shop.write("file", content);
        shop.refuses(&["import", what, "file"], &[word]);
    }
}
