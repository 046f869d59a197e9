//! Downloads from a Hub of the test's own, on loopback.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use tempfile::TempDir;

use super::*;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

struct Hub {
    settings: HubSettings,
    folder: TempDir,
    requests: Receiver<String>,
}

fn answer(status: u16, length: usize, body: &str) -> String {
    format!("HTTP/1.1 {status} _\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}")
}

fn listing() -> String {
    let json = format!(r#"{{"sha": "{COMMIT}", "siblings": [{{"rfilename": "a b/weights"}}]}}"#);
    answer(200, json.len(), &json)
}

impl Hub {
    /// Gives each connection the next answer and leaves it open, so that a short answer stalls.
    fn answering(answers: Vec<String>) -> Self {
        let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let mut open = Vec::new();
            for answer in answers {
                let (mut stream, _) = listener.accept().unwrap();
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                _ = sender
                    .send(Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n"));
                stream.write_all(answer.as_bytes()).unwrap();
                open.push(stream);
            }
        });
        let folder = TempDir::new().unwrap();
        let settings = HubSettings {
            endpoint,
            timeout: Duration::from_secs(2),
            first_pause: Duration::from_millis(1),
            ..HubSettings::read(
                |name| (name == "HF_TOKEN").then(|| "key".into()),
                folder.path().into(),
            )
        };
        Self { settings, folder, requests }
    }

    fn open(&self, revision: Option<&str>) -> Result<Snapshot<'_>> {
        let model =
            HubModel { owner: "o".into(), name: "n".into(), revision: revision.map(String::from) };
        Snapshot::open(&self.settings, &model, self.folder.path(), Arc::new(|_, _| ()))
    }

    fn weights(&self, revision: Option<&str>) -> Result<String> {
        let snapshot = self.open(revision)?;
        snapshot.download("a b/weights")?;
        Ok(fs::read_to_string(snapshot.folder.join("a b/weights")).unwrap())
    }
}

#[test]
fn a_stalled_download_goes_on_from_where_it_stopped() {
    let hub = Hub::answering(vec![
        answer(503, 0, ""),
        listing(),
        answer(200, 10, "0123"),
        answer(429, 0, ""),
        answer(206, 6, "456789"),
    ]);
    assert_eq!(hub.weights(None).unwrap(), "0123456789");
    let last = hub.requests.try_iter().last().unwrap();
    assert!(last.starts_with(&format!("GET /o/n/resolve/{COMMIT}/a%20b/weights ")), "{last}");
    assert!(last.contains("range: bytes=4-") && last.contains("authorization: Bearer key"));
}

#[test]
fn a_part_is_never_taken_for_the_file_nor_joined_to_a_whole_one() {
    let hub = Hub::answering(vec![listing(), answer(200, 10, "0123")]);
    assert!(hub.weights(None).unwrap_err().to_string().contains("Check the network"));

    // This one ignores the range.
    let second = Hub::answering(vec![answer(200, 10, "0123456789")]);
    let hub =
        Hub { settings: HubSettings { endpoint: second.settings.endpoint, ..hub.settings }, ..hub };
    assert_eq!(hub.weights(Some(COMMIT)).unwrap(), "0123456789");
}

#[test]
fn a_refusal_is_not_retried_and_the_token_does_not_follow_a_redirect() {
    let hub = Hub::answering(vec![answer(401, 0, ""), listing()]);
    assert!(hub.weights(None).unwrap_err().to_string().contains("HF_TOKEN"));
    assert_eq!(hub.requests.try_iter().count(), 1);

    let files = Hub::answering(vec![answer(200, 2, "ok")]);
    let moved = format!("HTTP/1.1 302 _\r\nlocation: {}/x\r\n\r\n", files.settings.endpoint);
    assert_eq!(Hub::answering(vec![listing(), moved]).weights(None).unwrap(), "ok");
    assert!(!files.requests.recv().unwrap().contains("Bearer"));
}

#[test]
fn offline_it_reads_the_cache_and_asks_nothing() {
    let mut hub = Hub::answering(vec![listing(), answer(200, 2, "ok"), listing()]);
    hub.weights(None).unwrap();
    let offline = |name: &str| (name == "HF_HUB_OFFLINE").then(|| "true".into());
    let endpoint = hub.settings.endpoint.clone();
    hub.settings = HubSettings { endpoint, ..HubSettings::read(offline, hub.folder.path().into()) };
    assert_eq!(hub.weights(None).unwrap(), "ok");
    for absent in [hub.weights(Some("other")).map(drop), hub.open(None).unwrap().download("more")] {
        assert!(absent.unwrap_err().to_string().contains("HF_HUB_OFFLINE"));
    }

    // Hugging Face's tools keep no listing, but a reference.
    let references = hub.settings.cache.join("models--o--n/refs");
    fs::create_dir(&references).unwrap();
    fs::write(references.join("other"), COMMIT).unwrap();
    assert_eq!(hub.open(Some("other")).unwrap().files, ["a b/weights"]);
    assert_eq!(hub.requests.try_iter().count(), 2);
}

#[test]
fn a_commit_cannot_name_a_path() {
    let json = r#"{"sha": "../../elsewhere", "siblings": []}"#;
    let hub = Hub::answering(vec![answer(200, json.len(), json)]);
    assert!(hub.weights(None).unwrap_err().to_string().contains("names no commit"));
}
