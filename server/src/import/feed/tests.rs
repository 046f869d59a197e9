//! Refreshes against a server on this machine, whose answers each test writes out.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::*;
use crate::import::DownloadLimits;

const HOUR: Duration = Duration::from_secs(3600);
const THREE: &str = "id,title\n1,a\n2,b\n3,c\n";

struct Site {
    feed: Feed,
    /// The last is repeated. With none, the server stays silent.
    answers: Arc<Mutex<Vec<String>>>,
    last_request: Arc<Mutex<String>>,
    database: Database,
    dir: DataDir,
    _folder: TempDir,
}

impl Site {
    async fn new() -> Self {
        let (folder, listener) =
            (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let url =
            format!("http://ann:hushhush@{}/hush.csv?key=hush-key", listener.local_addr().unwrap());
        let (answers, last_request) = <(Arc<Mutex<Vec<String>>>, Arc<Mutex<String>>)>::default();
        let (next, seen) = (answers.clone(), last_request.clone());
        tokio::spawn(async move {
            let mut silent = Vec::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (mut stream, mut request) = (BufReader::new(stream), String::new());
                while stream.read_line(&mut request).await.unwrap() > 2 {}
                *seen.lock() = request;
                let answer = match &mut *next.lock() {
                    answers if answers.len() > 1 => Some(answers.remove(0)),
                    answers => answers.first().cloned(),
                };
                match answer {
                    Some(answer) => _ = stream.write_all(answer.as_bytes()).await,
                    None => silent.push(stream),
                }
            }
        });
        let download_limits = DownloadLimits { bytes: 1000, ..DownloadLimits::default() };
        let files = Files { paths: vec![url.into()], download_limits, ..Files::default() };
        let import = Import { files, replace: true, ..Import::default() };
        let feed = Feed { import, flags: String::new(), every: Some(HOUR), lease: HOUR };
        let dir = DataDir::new(folder.path()).unwrap();
        let database = Database::open(&dir).await.unwrap();
        Self { feed, answers, last_request, database, dir, _folder: folder }
    }

    /// The catalogue's revision and size afterwards, and the problem.
    async fn refresh(&self, answers: impl IntoIterator<Item = &str>) -> (i64, i64, Option<String>) {
        *self.answers.lock() =
            answers.into_iter().map(|answer| format!("HTTP/1.1 {answer}")).collect();
        self.feed.refresh(&self.database, &self.dir, true).await.unwrap();
        let state = Catalog::new(&self.database).state().await.unwrap();
        (state.revision, state.items, feed_problem(&self.database).await.unwrap())
    }
}

fn ok(body: &str) -> String {
    let length = body.len();
    format!("200 OK\r\nETag: \"{length}\"\r\nContent-Length: {length}\r\n\r\n{body}")
}

/// Only the end of the connection says where it ends.
fn unframed(body: &str) -> String {
    format!("200 OK\r\nETag: \"whole\"\r\nConnection: close\r\n\r\n{body}")
}

#[tokio::test]
async fn the_catalogue_follows_its_feed_and_only_when_that_changes() {
    let site = Site::new().await;
    assert_eq!(site.refresh([&*ok(THREE)]).await, (3, 3, None));
    assert!(matches!(
        site.feed.refresh(&site.database, &site.dir, false).await,
        Ok(Refresh::NotNow)
    ));
    Catalog::new(&site.database).delete("3").await.unwrap();
    assert_eq!(site.refresh(["304 Not Modified\r\n\r\n"]).await, (4, 2, None));
    let request = site.last_request.lock().clone();
    for part in ["?key=hush-key", "if-none-match: \"21\"", "Basic YW5uOmh1c2hodXNo"] {
        assert!(request.contains(part), "{request}");
    }
    assert_eq!(site.refresh([&*ok(THREE)]).await, (4, 2, None));
    assert_eq!(site.refresh([&*ok("id,title\n1,a\n4,d\n5,e\n")]).await, (7, 3, None));
}

#[tokio::test]
async fn a_bad_feed_changes_nothing_and_its_problem_has_no_secret() {
    let mut site = Site::new().await;
    site.refresh([&*ok(THREE)]).await;
    for (answer, cause) in [
        ("500 Oops\r\n\r\n".into(), "500"),
        ("206 Partial Content\r\n\r\nid\n1\n2\n".into(), "206"),
        (
            "302 Found\r\nLocation: /again?key=hush-key\r\nConnection: close\r\n\r\n".into(),
            "redirects",
        ),
        ("200 OK\r\nContent-Length: 99\r\n\r\nid,title\n1,x\n2,y\n".into(), "cut short"),
        ("200 OK\r\nTransfer-Encoding: chunked\r\n\r\n7\r\nid\n1\n2\n\r\n".into(), "cut short"),
        ("200 OK\r\nContent-Length: 1001\r\n\r\n".into(), "--download-limit"),
        ("nonsense".into(), "cannot download"),
        (unframed(&"id\n1\n".repeat(300)), "--download-limit"),
        (ok("id,title\n1,x\n2,y"), "cut short"),
        (unframed("id,title\n1,a\n2,b\n3,"), "within a line"),
        (unframed("id,title\n1,a\n2,b\n"), "no longer says"),
        (ok("Not found: /hush.csv\nSorry\n"), "Not found"),
        (ok("id,title\n1,x\n"), "delete 2 of the 3"),
        (ok("id,title\n"), "no rows"),
        (ok("No such key: hush-key\nTry again\n"), "No such key"),
    ] {
        let (revision, _, problem) = site.refresh([&*answer]).await;
        let problem = problem.unwrap_or_default();
        assert!(revision == 3 && problem.contains(cause) && !problem.contains("hush"), "{problem}");
    }
    assert!(!site.last_request.lock().contains("referer"));
    assert_eq!(site.refresh([&*ok(THREE)]).await, (3, 3, None));
    site.feed.import.files.download_limits.timeout = Duration::from_millis(20);
    assert!(site.refresh([]).await.2.unwrap().contains("--download-timeout"));
}

#[tokio::test]
async fn lines_of_no_known_length_count_only_if_they_come_twice() {
    let site = Site::new().await;
    let lines =
        |count| unframed(&String::from_iter((0..count).map(|id| format!("{{\"id\": {id}}}\n"))));
    assert_eq!(site.refresh([&*lines(3)]).await, (3, 3, None));
    let (revision, _, problem) = site.refresh([&*lines(2), &lines(3)]).await;
    assert!(revision == 3 && problem.unwrap().contains("two downloads differ"));
    assert_eq!(site.refresh([&*lines(2)]).await, (4, 2, None));
    site.refresh([&*lines(2)]).await;
    assert!(!site.last_request.lock().contains("if-none-match"));
}

#[tokio::test]
async fn the_advice_for_a_feed_that_seems_cut_short_works() {
    let mut site = Site::new().await;
    site.feed.flags = "some".into();
    site.refresh([&*ok(THREE)]).await;
    let changed = unframed("id,title\n1,a\n2,b\n3,d");
    assert!(site.refresh([&*changed]).await.2.unwrap().contains("with the flags"));
    let import = site.feed.import.clone();
    import.run(&site.database, &site.dir, Arc::new(|_, _, _| ())).await.unwrap();
    assert_eq!(site.refresh([&*changed]).await, (4, 3, None));
}

#[tokio::test]
async fn a_skipped_row_that_holds_up_deletions_is_a_problem_while_the_feed_has_it() {
    let mut site = Site::new().await;
    site.feed.import.files.skip_bad_rows = true;
    assert_eq!(site.refresh([&*ok(&format!("{THREE},d\n"))]).await, (3, 3, None));
    let lacking = ok("id,title\n1,a\n2,b\n,d\n");
    for answer in [&lacking, &lacking, "304 Not Modified\r\n\r\n"] {
        let (_, items, problem) = site.refresh([answer]).await;
        assert!(items == 3 && problem.unwrap().contains("1 items that it lacks"));
    }
}

#[tokio::test]
async fn one_server_has_the_turn_and_one_that_lost_it_records_nothing() {
    let site = Site::new().await;
    let database = &site.database;
    let lapsed = Turn::take(database, "a".into(), Duration::ZERO, false).await.unwrap().unwrap();
    let turn = Turn::take(database, "b".into(), HOUR, false).await.unwrap().unwrap();
    assert!(Turn::take(database, "a".into(), HOUR, true).await.unwrap().is_none());
    turn.set_imported(Some("new".into())).await.unwrap();
    assert!(lapsed.set_imported(Some("old".into())).await.is_err());
    lapsed.end(Some("late"), HOUR).await.unwrap();
    assert_eq!(
        (turn.imported().await.unwrap(), feed_problem(database).await.unwrap()),
        (None, None)
    );
}
