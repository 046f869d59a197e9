use tempfile::TempDir;

use super::*;
use crate::catalog::links::HOUR;
use crate::store::Scratch;

fn empty(folder: &TempDir, stored: Option<&StoredLive>) -> Live {
    Live::new(&Scratch::new(folder.path(), 0), Trend::new(None, None), stored).unwrap()
}

fn like<'a>(
    item: Result<u32, &'a str>,
    time: i64,
    earlier: &[Result<u32, &'a str>],
) -> LiveEvent<'a> {
    let earlier = earlier.iter().map(|&other| (other, 1.0, false)).collect();
    LiveEvent { item, weight: 1.0, time: Some(time), is_repeat: false, is_onward: false, earlier }
}

fn pairs(live: &Live, row: u32) -> Vec<(Option<u32>, f32)> {
    let item = live.item(row).unwrap();
    let [left, _] = item.left_of_pairs(live.now());
    item.pairs().iter().map(|pair| (pair.key.row(), pair.decayed[0] * left)).collect()
}

/// Enough events on another item to move the clock.
fn pass_to(live: &mut Live, time: i64) {
    (0..31).for_each(|_| live.add(&like(Ok(99), time, &[])).unwrap());
}

#[test]
fn counts_and_pairs_fade_by_the_events_time_and_a_late_event_counts_as_the_old_one_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let mut live = empty(&folder, None);
    (0..8).for_each(|_| live.add(&like(Ok(2), 0, &[Ok(1)])).unwrap());
    pass_to(&mut live, 2 * HOUR);
    (0..4).for_each(|_| live.add(&like(Ok(2), HOUR, &[Ok(1)])).unwrap());
    let item = live.item(2).unwrap();
    assert_eq!((item.counts(live.now())[1], item.age(live.now())), (4.0, Some(2 * HOUR)));
    assert_eq!((pairs(&live, 1), pairs(&live, 2)), (vec![(Some(2), 4.0)], vec![(Some(1), 2.0)]));
}

#[test]
fn only_a_step_within_a_visit_is_onward_and_direct_and_both_fade() {
    let folder = tempfile::tempdir().unwrap();
    let mut live = empty(&folder, None);
    for is_onward in [true, true, false, false, false, false] {
        live.add(&LiveEvent { is_onward, ..like(Ok(2), 0, &[Ok(1), Ok(0)]) }).unwrap();
    }
    pass_to(&mut live, HOUR);
    live.add(&like(Ok(3), HOUR, &[Ok(1)])).unwrap();
    let direct = |row| live.item(row).unwrap().pairs()[0].direct[0];
    assert_eq!([0, 1, 2].map(direct), [0.0, 1.0, 0.0]);
    let [all, onward] = live.item(2).unwrap().all_and_onward_counts(HOUR);
    assert_eq!((all[1], onward[1]), (3.0, 1.0));
}

#[test]
fn repeats_and_great_weights_count_as_one_user() {
    let folder = tempfile::tempdir().unwrap();
    let mut live = empty(&folder, None);
    for is_repeat in [false, true, true] {
        live.add(&LiveEvent { weight: 1000.0, is_repeat, ..like(Ok(2), 0, &[Ok(1)]) }).unwrap();
    }
    assert_eq!(
        (live.item(2).unwrap().counts(0), pairs(&live, 1)),
        ([1.0; 4], vec![(Some(2), 1.0)])
    );
}

#[test]
fn an_item_that_comes_after_its_events_gets_their_counts_and_pairs() {
    let folder = tempfile::tempdir().unwrap();
    let mut live = empty(&folder, None);
    (0..3).for_each(|_| live.add(&like(Err("breaking"), 0, &[Ok(1)])).unwrap());
    assert_eq!(pairs(&live, 1), [(None, 3.0)]);
    assert!(live.leaders().all(|mut rows| rows.next().is_none()));
    live.adopt("breaking", 7).unwrap();
    assert_eq!((pairs(&live, 1), pairs(&live, 7)), (vec![(Some(7), 3.0)], vec![(Some(1), 1.5)]));
    assert!(live.leaders().all(|rows| rows.eq([7])));
}

#[test]
fn a_stored_state_goes_on_as_the_running_one_does() {
    let folder = tempfile::tempdir().unwrap();
    let event = |n: u32| like(Ok(n * n % 97), i64::from(n) * 60_000, &[Ok(n % 89), Ok(n % 5)]);
    let mut running = empty(&folder, None);
    (0..500).for_each(|n| running.add(&event(n)).unwrap());
    running.write(&folder.path().join("live")).unwrap();
    let mut reopened =
        empty(&folder, Some(&StoredLive::open(&folder.path().join("live")).unwrap()));
    let [a, b] = [&mut running, &mut reopened].map(|live| {
        (500..600).for_each(|n| live.add(&event(n)).unwrap());
        let leaders = Vec::from_iter(live.leaders().flatten());
        (live.now(), live.traffic(), leaders, pairs(live, 1))
    });
    assert_eq!(a, b);
}
