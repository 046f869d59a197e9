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
            &["--columns", "user,item,other,time"],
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
            "user;item;time\na;x;1767225600\nb;x;1/2/26 9:30",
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
fn a_bad_row_in_a_folder_is_named_with_its_file() {
    let shop = Shop::new();
    fs::create_dir(shop.path("parts")).unwrap();
    shop.write("parts/1.csv", "user,item_id,time\nann,a,2026-01-02\nann,b,2026-01-03\n");
    shop.write("parts/2.csv", "user,item_id,time\nbob,,2026-01-02\n");
    for what in ["items", "events"] {
        shop.refuses(&["import", what, "parts"], &["parts: \"2.csv\", line 2"]);
    }
}

#[test]
fn text_under_names_that_say_nothing_is_found_by_its_values() {
    let shop = Shop::new();
    shop.write("file", "id,a,b\n1,x,red red\n2,x,green green\n");
    shop.json(&["import", "items", "file"]);
    let warnings = shop.reindex(&TINY_ENCODER)["warnings"].to_string();
    assert!(warnings.contains(r#"the text is taken from [\"b\"]"#), "{warnings}");
}
