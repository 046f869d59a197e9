//! Seeded property tests of the parsers: what is written reads back, and no damage causes a panic.

#![cfg(test)]

mod checks;

use nextup::import::spelling::{Convention, amount, date};
use rand::prelude::*;
use serde_json::{Value, json};

const PIECES: [&str; 24] = [
    ",", ";", "\t", "|", "::", "\"", "\n", "\r\n", " ", "{", "}", "[", "]", "é", "’", "\0", "-",
    ".", "/", ":", "1", "00", "e9", "<b>",
];

fn text(rng: &mut StdRng) -> String {
    (0..rng.random_range(0..6)).map(|_| *PIECES.choose(rng).unwrap()).collect()
}

/// Each sample as it is, and many times with a few bytes removed, changed or put in.
fn damaged(samples: &[&[u8]], times: usize, check: impl Fn(&[u8])) {
    let mut rng = StdRng::seed_from_u64(1);
    for (sample, time) in
        samples.iter().flat_map(|sample| (0..times).map(move |time| (sample, time)))
    {
        let mut bytes = sample.to_vec();
        for _ in 0..time % 4 {
            let at = rng.random_range(0..=bytes.len());
            let end = bytes.len().min(at + rng.random_range(0..3));
            let new = if rng.random() {
                text(&mut rng).into_bytes()
            } else {
                (at..end).map(|_| rng.random()).collect()
            };
            bytes.splice(at..end, new);
        }
        check(&bytes);
    }
}

#[test]
fn any_cells_read_back_under_any_delimiter_and_as_json() {
    let mut rng = StdRng::seed_from_u64(2);
    for round in 0..200 {
        let rows =
            Vec::from_iter((0..5).map(|id| [id.to_string(), format!("a{}z", text(&mut rng))]));
        let expected =
            Value::from_iter(rows.iter().map(|[id, cell]| json!({"id": id, "cell": cell})));
        let mut table =
            csv::WriterBuilder::new().delimiter(b",;\t|"[round % 4]).from_writer(Vec::new());
        table.write_record(["id", "cell"]).unwrap();
        rows.iter().for_each(|row| table.write_record(row).unwrap());
        for content in [table.into_inner().unwrap(), format!("{expected:#}").into_bytes()] {
            assert_eq!(
                json!(checks::rows(&content)),
                expected,
                "{:?}",
                String::from_utf8_lossy(&content)
            );
        }
    }
}

#[test]
fn any_amount_and_date_reads_back_under_its_convention() {
    let mut rng = StdRng::seed_from_u64(3);
    for _ in 0..2000 {
        let (thousands, rest, cents) =
            (rng.random_range(1..1000), rng.random_range(0..1000), rng.random_range(0..100));
        let day = jiff::Timestamp::from_second(rng.random_range(0..3_000_000_000)).unwrap();
        for (convention, [group, mark], order) in [
            (Convention::PointOrDay, [',', '.'], "%-d/%-m/%Y %H:%M:%S"),
            (Convention::CommaOrMonth, ['.', ','], "%m/%d/%Y %-I:%M:%S %p"),
        ] {
            let number = amount(&format!("{thousands}{group}{rest:03}{mark}{cents:02} EUR"))
                .unwrap()
                .readings
                .under(None);
            assert_eq!(
                number.unwrap().as_f64(),
                format!("{thousands}{rest:03}.{cents:02}").parse().ok()
            );
            let iso =
                date(&day.strftime(order).to_string(), false).unwrap().under(Some(convention));
            assert_eq!(iso.unwrap(), day.strftime("%FT%T").to_string());
        }
    }
}

#[test]
fn no_damaged_file_causes_a_panic() {
    let samples: [&[u8]; 14] = [
        b"Title\r\n\r\nid;title\r\n1; \"a \"\"b\"\"\r\nc\" \r\n2;<p>d&amp;</p>\r\n",
        b"id::title\n1::a\n",
        b"{\"id\":\"1\",\"a\":{\"b\":[{\"c\":1},null]}}\n{\"id\":2}\n",
        b"{\n\"items\": [\n{\"id\": 1},\n{\"id\": 2}],\n\"next\": 3}",
        b"{\n\"id\": 1\n}\n{\n\"id\": 2\n}",
        include_bytes!("../fixtures/files/items.parquet"),
        include_bytes!("../fixtures/files/shop.xlsx"),
        b"\x1ca=1\nid,tags\n1,['a' np.str_('\\xe9')]\x1cb\nid,tags\n2,\"[{'name': 'c'}]\"",
        b"id,title\n1,\"a \\\"b\\\"\"\n",
        b"{\"count\": 1, \"hits\": [{\"id\": NaN, \"fields\": [{\"name\": \"a\", \"value\": -1}]}]}",
        b"<feed><entry><id>1</id><title>a <b>&#38;</b></title><link href='/a'/></entry></feed>",
        include_bytes!("../fixtures/imports/merchant-feed.xml"),
        include_bytes!("../fixtures/imports/export.zip"),
        include_bytes!("../fixtures/imports/pandas-range-index.parquet"),
    ];
    assert!(samples.iter().all(|sample| !checks::rows(sample).is_empty()));
    damaged(&samples, 160, |bytes| _ = checks::rows(bytes));
}

#[test]
fn no_damaged_cell_or_filter_causes_a_panic() {
    let cells = [
        "-$1,250.50",
        "1 250,5 €",
        "1.5E+01",
        "Fri, 2nd Jan 26 9:30 PM +0100",
        "1/2/2026",
        "now-3d",
        "view=1,buy=5",
    ];
    damaged(&cells.map(str::as_bytes), 3000, |bytes| {
        checks::spellings(&String::from_utf8_lossy(bytes))
    });
    let filter = br#"{"price":{"$gte":1,"$nin":[2]},"$or":[{"added":{"$lt":"now-3d"}},{"sale":{"$exists":true}}]}"#;
    damaged(&[filter], 5000, checks::filter);
}
