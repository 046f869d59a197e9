//! Importing a file again whose ids were once stored as it spells them.

use serde_json::{Value, json};

use super::{Import, Shop, fixture, quiet};
use crate::catalog::{Catalog, Event, EventWeights, Events, Item};

impl Shop {
    fn put(&self, ids: &[&str]) {
        let item =
            |id| Item::from_stored(&json!({"id": id}).to_string()).unwrap().stored().unwrap();
        let items = Vec::from_iter(ids.iter().map(item));
        self.runtime.block_on(Catalog::new(&self.database).put(&items)).unwrap();
    }

    /// How many were added, replaced, unchanged and deleted, and how many there are.
    fn import(&self, content: impl AsRef<[u8]>, replace: bool) -> [u64; 5] {
        let import = self.with_file(content, Import { replace, ..Import::default() });
        let done = self.runtime.block_on(import.run(&self.database, &self.dir, quiet())).unwrap();
        let count = self.runtime.block_on(Catalog::new(&self.database).state()).unwrap().items;
        [
            done.written.added,
            done.written.replaced,
            done.written.unchanged,
            done.deleted,
            count as u64,
        ]
    }

    fn id_of(&self, name: &str) -> Value {
        let json = self.runtime.block_on(Catalog::new(&self.database).get(name)).unwrap();
        serde_json::from_str::<Value>(&json.unwrap()).unwrap()["id"].take()
    }
}

#[test]
fn an_item_under_an_old_id_is_renamed_and_keeps_that_as_an_alias() {
    let shop = Shop::new();
    for (file, old_ids, replace) in [
        ("pandas-float-id-items.csv", ["101.0", "102.0"], false),
        ("metarank-items.jsonl", ["e-0001", "e-0002"], true),
    ] {
        let (content, catalog) =
            (fixture(&format!("imports/{file}")), Catalog::new(&shop.database));
        ["101", "102"].iter().for_each(|id| _ = shop.runtime.block_on(catalog.delete(id)));
        shop.put(&old_ids);
        assert_eq!(shop.import(&content, replace), [0, 2, 0, 0, 2], "{file}");
        assert_eq!(shop.import(&content, replace), [0, 0, 2, 0, 2], "{file}");
        assert_eq!(old_ids.map(|id| shop.id_of(id)), ["101", "102"]);
    }
}

#[test]
fn events_under_an_old_spelling_find_an_item_that_comes_after_them() {
    let shop = Shop::new();
    let event = json!({"user": "ann", "item": "=\"0100\""});
    let event = Event::from_object(event.as_object().unwrap()).unwrap();
    let (events, weights) = (Events::new(&shop.database), EventWeights::default());
    shop.runtime.block_on(events.add(vec![event], &weights)).unwrap();
    shop.import("handle,sku\nmug,=\"0100\"", false);
    assert_eq!([shop.id_of("0100"), shop.id_of("=\"0100\"")], ["mug", "mug"]);
    shop.import("handle,sku\nmug,0100", false);
    assert_eq!(shop.id_of("=\"0100\""), "mug");
}

#[test]
fn a_catalogue_keeps_the_field_that_its_ids_came_from() {
    let shop = Shop::new();
    shop.put(&["1", "2", "a", "b"]);
    assert_eq!(shop.import("id,book_id\n1,70\n2,80", false), [0, 2, 0, 0, 4]);
    assert_eq!(shop.import("objectID,sku\n70,a\n80,b", false), [0, 2, 0, 0, 4]);
    assert_eq!(shop.import("Product ID [Non Editable],SKU\n7,a\n8,b", false), [0, 2, 0, 0, 4]);
}
