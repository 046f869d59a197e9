//! A file that is imported again with other columns.

use super::*;

#[tokio::test]
async fn other_flags_correct_a_files_events_and_add_none() {
    let file = "user,item,who,time,later\n\
        ann,1,cy,2026-01-01,2026-01-03\nann,1,cy,2026-01-01,2026-01-03\nbo,2|3,di,2026-01-02,2026-01-04\n";
    let steps: [&[&str]; 5] =
        [&[], &["--type purchase"], &["--time-field later"], &["--user-field who"], &[]];
    let store = Store::with_catalog().await;
    for (number, flags) in steps.into_iter().enumerate() {
        let imported = store.import_as(file, flags).await.unwrap();
        let fresh = Store::with_catalog().await;
        fresh.import_as(file, flags).await.unwrap();
        assert_eq!(store.lines().await, fresh.lines().await, "{flags:?}");
        assert_eq!((imported.added, imported.corrected), if number == 0 { (4, 0) } else { (0, 4) });
    }
}

#[tokio::test]
async fn a_catalogue_that_changes_the_column_of_items_doubles_nothing() {
    let (store, file) = (Store::new().await, "user,product_id,sku\nann,77,MUG-1\nbo,78,MUG-1\n");
    store.import(file).await;
    let item = Item::from_stored(r#"{"id": "MUG-1"}"#).unwrap().stored().unwrap();
    Catalog::new(&store.database).put(&[item]).await.unwrap();
    store.import(file).await;
    assert_eq!(store.owners().await, ["ann MUG-1", "bo MUG-1"]);
}

#[tokio::test]
async fn two_named_columns_of_items_or_two_types_are_both_meant() {
    let (store, file) = (Store::with_catalog().await, "user,seen,bought\nann,101,102\n");
    for flags in [
        ["--item-field seen", "--type view"],
        ["--item-field bought", "--type view"],
        ["--item-field bought", "--type purchase"],
    ] {
        assert_eq!(store.import_as(file, &flags).await.unwrap().added, 1);
    }
}

#[tokio::test]
async fn a_type_that_the_settings_weigh_gets_no_weight_of_0() {
    let store = Store::with_catalog().await;
    let path = store.folder.path().join("file");
    std::fs::write(&path, "user,item,type\nann,1,remove_from_cart\nbo,2,impression\n").unwrap();
    let import = EventImport {
        files: Files { paths: vec![path], ..Files::default() },
        weights: "remove_from_cart=-1".parse().unwrap(),
        ..EventImport::default()
    };
    import.run(&store.database, &store.dir, Arc::new(|_, _, _| ())).await.unwrap();
    assert_eq!(store.weights().await, [None, Some(0.0)]);
}
