//! What shops, recommenders and data frames write.

use serde_json::json;

use super::{Import, column, fixture, imported, read, refusal, summarized};
use crate::import::{Files, FirstRow};

fn export(name: &str) -> Vec<u8> {
    fixture(&format!("imports/{name}"))
}

#[test]
fn each_export_gives_its_items() {
    for (file, name, expected) in [
        ("algolia-records.json", "id", json!(["p1", "p2"])),
        ("brotli.parquet", "id", json!(["101", "102"])),
        ("export.zip", "title", json!(["Blue mug", "Oak shelf", "Wool scarf"])),
        ("goodreads.csv", "ISBN", json!(["0100000001", null])),
        ("goodreads.csv", "ISBN13", json!(["9780100000001", null])),
        ("magento.csv", "name", json!(["Blue mug", "Oak shelf"])),
        ("magento.csv", "description", json!(["<p>A stoneware mug</p>", "<p>Solid</p>"])),
        ("merchant-feed.xml", "id", json!(["101", "102"])),
        ("merchant-feed.xml", "price", json!([9.5, 80.0])),
        ("metarank-items.jsonl", "id", json!(["101", "102"])),
        ("metarank-items.jsonl", "title", json!(["Blue mug", "Oak shelf"])),
        ("pandas-float-id-items.csv", "id", json!(["101", "102"])),
        ("pandas-float-id-items.csv", "tags", json!([["a", "b"], []])),
        ("pandas-numpy-list.csv", "tags", json!([["tea", "blue"], ["oak", "home"]])),
        ("pandas-range-index.parquet", "id", json!(["1", "2", "3"])),
        ("presta.csv", "Categories (x,y,z...)", json!([["Kitchen", "Sale"], ["Home"]])),
        ("presta.csv", "Tags (x,y,z...)", json!([["tea", "blue"], ["oak"]])),
        ("presta.csv", "aliases", json!([["MUG-1"], ["SH-1"]])),
        ("python-nan.jsonl", "price", json!([9.5, null])),
    ] {
        assert_eq!(column(&imported(export(file)), name), expected, "{file}");
    }
    assert!(
        refusal(export("pandas-default.json"), Import::default()).contains("orient=\"records\"")
    );
}

#[test]
fn the_text_is_found_by_the_words_of_its_name_or_else_by_its_values() {
    for (content, expected) in [
        (export("hm-articles.csv"), &["prod_name", "detail_desc"][..]),
        (
            "id,a,b,c\n1,in stock,Blue mug,A mug for tea\n2,in stock,Oak shelf,A shelf for books"
                .into(),
            &["b", "c"],
        ),
        ("id,a,b\n1,red,https://a.test/1\n2,blue,https://a.test/2".into(), &[]),
    ] {
        assert_eq!(summarized(content, Import::default()).unwrap().1.text_fields, expected);
    }
}

#[test]
fn the_id_is_chosen_by_its_values_and_the_advice_for_a_doubt_works() {
    for content in [
        "ID,SKU,Name\n,a,Mug\n,b,Shelf",
        "album_id,track_id,name\n1,a,Salt\n1,b,Road",
        r#"{"_id": {"$oid": "a"}}
{"_id": {"$oid": "b"}}"#,
    ] {
        assert_eq!(column(&imported(content), "id"), json!(["a", "b"]), "{content}");
    }
    for (content, fields) in [
        ("id,item_id,title\n0,a,Mug\n1,b,Shelf", &["item_id", "id"][..]),
        ("album_id,track_id\nx,a\ny,b", &["album_id", "track_id"]),
        (",title,price\n0,Blue mug,1.5\n1,Oak shelf,2.5", &["column 1"]),
        ("title,price\nBlue mug,1.5\nOak shelf,2.5", &[]),
    ] {
        let message = refusal(content, Import::default());
        assert_eq!(message.matches("--id-field \"").count(), fields.len(), "{message}");
        for field in fields {
            assert!(message.contains(&format!("--id-field {field:?}")), "{message}");
            let import = Import { id_field: Some((*field).into()), ..Import::default() };
            assert_eq!(read(content, import).unwrap().0.len(), 2);
        }
    }
}

#[test]
fn a_header_that_columns_renames_is_no_item() {
    let with = |first_row| {
        let columns = Some(vec!["id".into(), "title".into()]);
        Import { files: Files { columns, first_row, ..Files::default() }, ..Import::default() }
    };
    let count = |content: &[u8], first_row| read(content, with(first_row)).unwrap().0.len();
    let file = export("columns-header.csv");
    assert!(refusal(&file, with(None)).contains("--first-row header"));
    assert_eq!([count(&file, Some(FirstRow::Header)), count(&file, Some(FirstRow::Data))], [2, 3]);
    assert_eq!([count(b"sku,name\nA-1,Mug", None), count(b"mug,Mug\ncap,Cap", None)], [1, 2]);
}

#[test]
fn ids_aliases_and_lists_survive_a_data_frame() {
    let items = imported(
        "product_id,sku,sizes,brand\n7.0,41.0,['S' 'M'],nan\n8.0,nan,[],Norda\n7,42.0,['L'],",
    );
    assert_eq!(column(&items, "id"), json!(["7", "8"]));
    assert_eq!(column(&items, "aliases"), json!([["41", "42"], null]));
    assert_eq!(column(&items, "sizes"), json!([["S", "M", "L"], []]));
    assert_eq!(column(&items, "brand"), json!([null, "Norda"]));
    // The last row decides, however many come before it.
    let versions = String::from_iter((0..1001).map(|number| format!("{number}.0\n")));
    assert_eq!(imported(format!("id\n{versions}7.1"))[0]["id"], "0.0");
    assert_eq!(imported("id,price\n=\"0100\",=\"9.5\""), [json!({"id": "0100", "price": 9.5})]);
    assert_eq!(column(&imported("[{\"id\": 7.0}, {\"id\": \"8.0\"}]"), "id"), json!(["7", "8.0"]));
}

#[test]
fn translations_do_not_merge_and_another_can_be_chosen() {
    let titles = |content: &[u8], language: Option<&str>| {
        let import = Import { language: language.map(String::from), ..Import::default() };
        read(content, import).map(|(items, warnings)| (column(&items, "name"), warnings))
    };
    let table = b"id,market,name\n1,fr-FR,Tasse\n1,de-DE,Becher\n2,de-DE,Regal\n2,fr-FR,Etagere\n3,de-DE,Schal";
    let (first, warning) = titles(table, None).unwrap();
    assert_eq!(first, json!(["Tasse", "Etagere", "Schal"]));
    assert!(warning.contains("--language \"de-de\""), "{warning}");
    assert_eq!(titles(table, Some("de")).unwrap().0, json!(["Becher", "Regal", "Schal"]));
    assert!(titles(table, Some("it")).unwrap_err().to_string().contains("\"de-de\""));

    let import = Import { language: Some("de".into()), ..Import::default() };
    let mug = &read(export("magento.csv"), import).unwrap().0[0];
    assert_eq!((&mug["name"], &mug["price"]), (&json!("Blauer Becher"), &json!(9.5)));
    let stock = imported("id,store_id,name,qty\n1,1,Mug,5\n1,2,Mug,6");
    assert_eq!(stock[0]["qty"], json!([5, 6]));
}

#[test]
fn a_later_message_of_metarank_overrides_an_earlier_one() {
    let more = r#"{"event": "user", "id": "e-3", "user": "ann", "fields": []}
{"event": "item", "id": "e-4", "item": "101", "fields": [{"name": "price", "value": 8}]}"#;
    let items = imported([export("metarank-items.jsonl"), more.into()].concat());
    assert_eq!(column(&items, "price"), json!([8, 9.5]));
}

#[test]
fn the_variants_in_shopifys_bulk_export_belong_to_their_product() {
    let [product, variant] =
        ["Product/1", "ProductVariant/5"].map(|id| format!("gid://shopify/{id}"));
    let lines = [
        json!({"id": product, "title": "Mug"}),
        json!({"id": variant, "title": "Small", "sku": "M-S", "price": "9.50", "__parentId": product}),
        json!({"key": "care", "__parentId": variant}),
    ];
    let expected = json!({"id": product, "title": "Mug", "aliases": [variant, "M-S"],
        "ProductVariant.title": "Small", "ProductVariant.sku": "M-S", "ProductVariant.price": 9.5});
    assert_eq!(
        imported(lines.map(|line| line.to_string().replace('/', "\\/")).join("\n")),
        [expected]
    );
}

#[test]
fn a_row_of_totals_is_left_out_and_an_item_named_total_is_not() {
    for totals in ["Total:,,3", ",Grand Total,3", "Total (2),2 items,$3", "Summe,,3"] {
        let (items, warnings) =
            read(format!("id,title,price\n1.0,Total,1\n2.0,b,2\n{totals}"), Import::default())
                .unwrap();
        assert_eq!(column(&items, "id"), json!(["1", "2"]), "{totals}");
        assert!(warnings.contains("line 4 is left out"), "{warnings}");
    }
    assert_eq!(imported(",id,title\n0,1.0,a\n1,2.0,b\nTotal,3.0,").len(), 2);
    assert_eq!(imported("id,title\ntotal,Total Recall\nsum:1,").len(), 2);
}
