//! The index against a scan of the same documents, and what sketches make of titles.

use rand::prelude::*;
use serde_json::{Value, json};

use super::fold::{Folded, Spelling};
use super::*;
use crate::store::{RowSet, files};

fn item(json: Value) -> Item {
    Item::from_stored(&json.to_string()).unwrap()
}

#[test]
fn case_accents_and_forms_are_folded_and_other_scripts_keep_their_marks() {
    for (text, words) in [
        ("KÄSE, Crème-Brûlée ka\u{308}se", "kase creme brulee kase"),
        ("Straße Łódź İstanbul ØL Œuf", "strasse lodz istanbul ol oeuf"),
        ("ΚΑΦΈΣ καφές Ёлка", "καφεσ καφεσ елка"),
        ("ＷＨ１０ Acme™ Zahn\u{ad}pasta ﬁlm", "wh10 acme zahnpasta film"),
        ("قَهْوَة किताब", "قهوة किताब"),
        ("iPhone用ｹｰｽ", "iphone 用けー けーす ーす す"),
        ("title:(a OR b)* 🙂", "title a or b"),
    ] {
        assert_eq!(Vec::from_iter(Folded::new(text, Spelling::Bare).words(3)).join(" "), words);
    }
}

#[test]
fn the_index_agrees_with_a_scan_across_parts_segments_and_writers() {
    let mut rng = StdRng::seed_from_u64(1);
    let mut text = |length| -> String {
        let letters = ['a', 'a', 'b', 'b', 'e', 'ä', '1', '東', '京', ' ', '-'];
        (0..length).map(|_| letters.choose(&mut rng).unwrap()).collect()
    };
    let items = Vec::from_iter(
        (0..60).map(|_| item(json!({"id": "x", "title": text(16), "tag": text(9)}))),
    );
    let fields = TextFields::default();
    let documents = Vec::from_iter(items.iter().map(|i| Document::of(&ItemParts::of(i, &fields))));

    // Each document is then a part, and a merge takes a few.
    let folder = tempfile::tempdir().unwrap();
    let written = (0..).zip(documents.chunks(35)).flat_map(|(number, documents)| {
        let mut writer = WordIndexWriter::create(folder.path(), number, 600 << 10).unwrap();
        documents.iter().for_each(|document| writer.push(document).unwrap());
        writer.finish().unwrap()
    });
    number_segments(folder.path(), &Vec::from_iter(written)).unwrap();
    let segments = files::children(&folder.path().join(index::FOLDER)).unwrap().len();
    assert!((2..20).contains(&segments), "{segments}");

    let (index, mut matches) = (WordIndex::open(folder.path()).unwrap(), 0);
    let among = RowSet::from_iter((0..60).filter(|row| row % 7 > 0));
    use Pattern::*;
    let kinds = [TitleWord, TitlePrefix, InTitle, OtherWord, OtherPrefix];
    for word in QueryWord::of_search(&text(600)) {
        for pattern in word.patterns(&kinds) {
            let test = pattern.test();
            let expected =
                Vec::from_iter(among.iter().filter(|&r| test(documents[r as usize].as_str())));
            let found = index.find(std::slice::from_ref(&pattern), &among).unwrap();
            assert_eq!(Vec::from_iter(found.iter()), expected, "{pattern:?}");
            matches += expected.len();
        }
    }
    assert!(matches > 500, "{matches}");
}

#[test]
fn a_few_rows_are_sought_in_a_long_list() {
    let (folder, fields) = (tempfile::tempdir().unwrap(), TextFields::default());
    let document = |id| Document::of(&ItemParts::of(&item(json!({"id": id})), &fields));
    let (documents, mut writer) = (
        ["a", "a", "b"].map(document),
        WordIndexWriter::create(folder.path(), 0, 1 << 30).unwrap(),
    );
    documents.iter().cycle().take(6300).for_each(|document| writer.push(document).unwrap());
    number_segments(folder.path(), &writer.finish().unwrap()).unwrap();
    let among = RowSet::from_iter([0, 2, 3, 5, 4000, 6298, 6299, 7000]);
    let found =
        WordIndex::open(folder.path()).unwrap().find(&[Pattern::OtherWord("a".into())], &among);
    assert_eq!(Vec::from_iter(found.unwrap().iter()), [0, 3, 4000, 6298]);
}

#[test]
fn sketches_join_compounds_and_labels_but_only_the_named_text_fields() {
    let items = [
        json!({"id": "a", "title": "Frischkäse", "aisle": "Dairy"}),
        json!({"id": "b", "title": "Käse", "aisle": "Cheese"}),
        json!({"id": "c", "title": "Milch", "aisle": "Dairy"}),
    ];
    let cosines = |fields: &[&str]| {
        let (folder, fields) =
            (tempfile::tempdir().unwrap(), fields.iter().map(|&name| name.into()));
        let (fields, read) = (TextFields(fields.collect()), items.iter().cloned().map(item));
        let items = Vec::from_iter(read.clone());
        let item_of = |row| Ok(items[row as usize].clone());
        write(folder.path(), items.len() as u32, &item_of, &fields, LEAST_WRITER_BYTES).unwrap();
        let sketches = Sketches::open(folder.path(), 3).unwrap();
        let first = sketches.get(0).unwrap();
        assert!(first.hashes().all(|hash| sketches.rows_with(hash).contains(&0)));
        let query = SketchQuery::new([(first, 0.5)].into_iter());
        Vec::from_iter((0..).zip(read).map(|(row, item)| {
            let sketch = sketches.get(row).unwrap();
            assert!(*sketch == sketches.sketch_of(&ItemParts::of(&item, &fields)));
            assert!(
                query.cosines(sketch).iter().all(|fast| (fast - first.cosine(sketch)).abs() < 0.01)
            );
            first.cosine(sketch)
        }))
    };
    let (all, titles) = (cosines(&[]), cosines(&["title"]));
    assert!(all[0] > 0.99 && all[1] > 0.1 && all[2] > 0.05, "{all:?}");
    assert!(titles[1] > all[1] && titles[2] == 0.0, "{titles:?}");
}
