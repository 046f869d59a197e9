//! Files in, JSON Lines out.

use serde_json::{Value, json};

use crate::support::*;

const CSV: &str = "id,title,price,tags,zip,sale\n007,\"Crème, \"\"fine\"\"\",1.5,a|b,01234,true\n8,1984,2,,98765,FALSE\n";

fn expected() -> Vec<Value> {
    vec![
        json!({"id": "007", "title": "Crème, \"fine\"", "price": 1.5, "tags": ["a", "b"], "zip": "01234", "sale": true}),
        json!({"id": "8", "title": "1984", "price": 2, "zip": "98765", "sale": false}),
    ]
}

#[track_caller]
fn imported(content: impl AsRef<[u8]>, flags: &[&str]) -> Vec<Value> {
    let shop = Shop::new();
    shop.write("file", content);
    shop.json(&[&["import", "items", "file"], flags].concat());
    shop.export()
}

#[test]
fn the_flags_say_how_a_file_is_read() {
    assert_eq!(
        imported(encoding_rs::WINDOWS_1252.encode(CSV).0, &["--encoding", "windows-1252"]),
        expected()
    );
    let (header, rows) = CSV.split_once('\n').unwrap();
    assert_eq!(imported(rows, &["--columns", header]), expected());
    assert_eq!(
        imported("id\tname\n1\t\"Big\" hat\n", &["--no-quoting"]),
        [json!({"id": "1", "name": "\"Big\" hat"})]
    );
    assert_eq!(
        imported("code,id,ean\n5,x,4001", &["--id-field", "code", "--alias-field", "ean"]),
        [json!({"id": "5", "source_id": "x", "ean": 4001, "aliases": ["4001"]})]
    );
}

#[test]
fn export_reads_back_unchanged_also_from_a_pipe() {
    let shop = Shop::new();
    shop.write("file", CSV);
    assert_eq!(shop.json(&["import", "items", "file", "--dry-run"])["items"], 2);
    assert_eq!(shop.export().len(), 0);
    assert_eq!(shop.json(&["import", "items", "file"])["added"], 2);
    shop.write("export", shop.text(&["export", "items"]));
    let stdin = std::fs::File::open(shop.path("export")).unwrap();
    let output = shop.command(&["import", "items", "-", "--json"]).stdin(stdin).output().unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["unchanged"], 2);
}

#[test]
fn a_bad_file_is_refused_with_its_line_and_changes_nothing() {
    let shop = Shop::new();
    shop.import([json!({"id": "1", "title": "before"})]);
    let huge = format!("id,title\n1,a\n2,\"{}", "x".repeat(2 << 20));
    for (content, words) in [
        (&b"id,title\r\n1,a\r\n\r\n2,b,c\r\n"[..], &["line 4", "3 cells"][..]),
        (b"id,title\n1,\"two\nlines\"\n,b\n", &["line 4", "id"]),
        (b"id,title\n1,a\n2,\"open\n3,c\n", &["line 3", "never closed"]),
        (b"id,title\n1,\"Big\" hat\n", &["line 2", "--no-quoting"]),
        (b"id,title\n1,a\n2,cr\xe8me\n", &["line 3", "--encoding"]),
        (b"code,title\n1,a\n", &["\"code\"", "--id-field"]),
        (b"id,title,title\n1,a,b\n", &["line 1", "two columns"]),
        (b"id,title\n", &["no rows"]),
        (b"", &["no rows"]),
        (b"{\"id\": 1}\n\n{\"id\": 2,}\n", &["line 3", "JSON"]),
        (b"{\"id\": 1}\n{\"id\": 2.5}\n", &["line 2", "integer"]),
        (b"[{\"id\": 1},\n{\"id\": 2.5}]", &["line 2", "integer"]),
        (b"[{\"id\": 1},\n{\"id\" 2}]", &["line 2", "JSON"]),
        (b"\x1f\x8b\x08\x00", &["file"]),
        (huge.as_bytes(), &["line 3", "1048576"]),
    ] {
        shop.write("file", content);
        shop.refuses(&["import", "items", "items.jsonl", "file"], words);
    }
    assert_eq!(shop.export(), [json!({"id": "1", "title": "before"})]);
    assert_eq!(std::fs::read_dir(shop.path("nextup-data/imports")).unwrap().count(), 0);

    shop.write("file", "id,title\n2,a\n3,b,c\n4,d\n");
    let output = shop.run(&["import", "items", "file", "--skip-bad-rows"]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("line 3"));
    assert_eq!(ids(&shop.export().into()), ["1", "2", "4"]);
}

#[test]
fn an_import_killed_while_it_is_stored_is_completed() {
    const ITEMS: u64 = 20_000;
    let shop = Shop::of_colors();
    shop.write(
        "file",
        (0..ITEMS).fold("id,title\n".to_owned(), |file, id| file + &format!("{id},red\n")),
    );
    let server = shop.serve(&["--no-worker"]);
    let items = || server.status()["items"].count() - 3;
    let mut import = shop.command(&["import", "items", "file"]).spawn().unwrap();
    eventually("the first batch", || (items() > 0).then_some(()));
    import.kill().unwrap();
    import.wait().unwrap();
    assert!(items() < ITEMS, "the import ended before it was killed");
    eventually("the rest", || (items() == ITEMS).then_some(()));
}
