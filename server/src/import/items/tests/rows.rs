//! Which rows are items, which field is their id, and how they merge.

use serde_json::{Value, json};

use super::{Import, column, imported, read, refusal};

#[track_caller]
fn values(content: &str, name: &str) -> (Value, String) {
    let (items, warnings) = read(content, Import::default()).unwrap();
    (column(&items, name), warnings)
}

#[test]
fn a_column_of_lists_has_one_separator() {
    for (cells, expected) in [
        (["tea, color|blue", "oak, home"], json!([["tea", "color|blue"], ["oak", "home"]])),
        (["Mugs; cups, tea", "oak, home"], json!([["Mugs; cups", "tea"], ["oak", "home"]])),
        (["Art|Mind, Body", "Mind, Body"], json!([["Art", "Mind, Body"], ["Mind, Body"]])),
        (["Li, Ann|Li, Bo", "Li, Cy|Wu"], json!([["Li, Ann", "Li, Bo"], ["Li, Cy", "Wu"]])),
        (["A &gt; B, C", "Kids&#8217; room"], json!([["A &gt; B", "C"], ["Kids&#8217; room"]])),
        (["['a|b', 'c']", "d, e"], json!([["a|b", "c"], ["d", "e"]])),
    ] {
        let (lists, _) =
            values(&format!("id,tags\n1,\"{}\"\n2,\"{}\"", cells[0], cells[1]), "tags");
        assert_eq!(lists, expected);
    }
}

#[test]
fn the_rows_of_variants_belong_to_the_product_above() {
    for content in [
        "Item Type,Product ID,Product Name,Product Code/SKU,Price\nProduct,1,Mug,M,5\n\
         SKU,2,[RB]Size=S,M-S,\nRule,9,,M-S,[ADD]2.00\nProduct,2,Shelf,S,8",
        "Item,id,Name,SKU,Price\nProduct,1,Mug,M,5\nVariant,7,,M-S,\nImage,2,,,\nProduct,2,Shelf,S,8",
        "Product ID [Non Editable],Title,SKU,Price\n1,Mug,M,5\n,,M-S,\n2,Shelf,S,8",
        "handleId,fieldType,name,sku,Price\n1,Product,Mug,,5\n1,Variant,,M,\n1,Variant,,M-S,\n\
         2,Product,Shelf,S,8",
    ] {
        let items = imported(content);
        assert_eq!(
            ["id", "aliases", "Price"].map(|name| column(&items, name)),
            [json!(["1", "2"]), json!([["M", "M-S"], ["S"]]), json!([5, 8])],
            "{content}"
        );
    }
    let magento = "sku,_store,_category,name\nM,,Home,Mug\n,,Sale,\n,de,,Becher\nS,,Home,Shelf";
    assert_eq!(
        imported(magento)[0],
        json!({"id": "M", "_category": ["Home", "Sale"], "name": "Mug"})
    );
    for row in [",Cap,5", ",,5", "NULL,Cap,5", "#N/A,Cap,5", "NA,Cap,5"] {
        let message = refusal(format!("id,title,price\n1,Mug,5\n{row}"), Import::default());
        assert!(message.contains("line 3: the id (id) is missing"), "{message}");
    }
    let mut skipping = Import::default();
    skipping.files.skip_bad_rows = true;
    let (items, _) = read("ID,title,sku\n1,Mug,M\n2,a,b,c\n,,X", skipping).unwrap();
    assert_eq!(column(&items, "aliases"), json!([["M"]]));
}

#[test]
fn a_placeholder_is_no_alias_and_a_word_among_words_is_an_id() {
    let aliases = values("ID,sku\n1,NULL\n2,#N/A\n3,A", "aliases").0;
    assert_eq!(aliases, json!([null, null, ["A"]]));
    assert_eq!(values("id\nDE\nNA\nFR", "id").0, json!(["DE", "NA", "FR"]));
}

#[test]
fn the_values_overrule_the_rank_of_an_ids_name_or_stop_the_import() {
    for content in [
        r#"[{"objectID": "1", "sku": "a"}, {"objectID": "2", "sku": "b"}]"#,
        r#"[{"objectID": "1", "sku": "a"}, {"objectID": "2"}]"#,
        "Post ID,SKU,Name\n1,a,Mug\n2,,Cap",
        "id,product_id,title\n1,7,Mug S\n2,7,Mug L",
        "{\"id\":\"1\",\"product_id\":7}\n{\"id\":\"2\",\"product_id\":8}",
    ] {
        assert_eq!(values(content, "id").0, json!(["1", "2"]), "{content}");
    }
    for content in [
        "id,product_id,title\n1,7,Mug\n2,8,Cap",
        "id,type,product_id\ne1,product.created,7\ne2,product.updated,7",
        "id,product_id,title\n5,7,Mug\n,8,Cap",
    ] {
        let message = refusal(content, Import::default());
        assert!(message.contains("--id-field \"product_id\""), "{message}");
    }
    assert!(!refusal(r#"{"kind": "list"}"#, Import::default()).contains("--id-field \""));
    assert!(refusal("101,Blue mug\n", Import::default()).contains("--columns"));
}

#[test]
fn several_titles_never_become_one_text_without_a_word() {
    for (content, expected, warning) in [
        ("sku,store_view,locale,name\nM,main,en,Mug\nM,main,de,Becher", json!("Mug"), "\"de\""),
        ("id,language,to,name\n1,en,eng,Mug\n1,en,deu,Becher", json!("Mug"), "\"deu\""),
        ("id,name\n1,Mug\n1,Becher", json!("Mug"), "keep the text of the first"),
        ("id,sku,name\n1,S,Tee S\n1,L,Tee L", json!(["Tee S", "Tee L"]), "form a list"),
        ("id,name,description\n1,Mug,Big\n1,Mug,Gross", json!("Mug"), "form a list"),
    ] {
        let (names, warnings) = values(content, "name");
        assert_eq!(names[0], expected, "{content}");
        assert!(warnings.contains(warning), "{warnings}");
    }
    assert_eq!(values("id,name,genre\n1,Up,Drama\n1,Up,Comedy", "name").1, "");
}

#[test]
fn a_row_with_no_text_is_left_out_if_its_id_is_unlike_the_others() {
    let table = |row| format!("sku,title,stock\nA1,Mug,2\n{row}\nB2,Shelf,3");
    for row in
        ["Bilanz,,5", "Exported on 31 Jan 2026,,", "Total,All products,5", ",Kitchen Total,2"]
    {
        let (ids, warnings) = values(&table(row), "id");
        assert_eq!(ids, json!(["A1", "B2"]), "{row}");
        assert!(warnings.contains("line 3 is left out"), "{warnings}");
    }
    for row in ["C3,,5", "POST,Postage,5", "orwell,1984,5"] {
        assert_eq!(imported(table(row)).len(), 3, "{row}");
    }
    assert_eq!(imported("sku,stock\nA,2\nKitchen Total,2\nB,3").len(), 2);
}

#[test]
fn woocommerces_line_breaks_are_read_as_such() {
    let text = |other| values(&format!("id,description,{other}\n1,a\\nb,x"), "description").0;
    assert_eq!([text("Visibility in catalog"), text("other")], [json!(["a\nb"]), json!(["a\\nb"])]);
}
