//! A running server, and requests to it.

use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::net::TcpStream;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};
use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request};

use super::{Shop, eventually, ids};

pub const ADMIN_KEY: &str = "test-admin-key";

pub struct Server {
    pub url: String,
    /// Kept open, so that the server can go on writing to it.
    _stdout: Lines<BufReader<ChildStdout>>,
    process: Child,
    agent: ureq::Agent,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub json: Value,
}

impl Reply {
    /// Checks that this is a problem of that status, whose detail has `word` in it.
    #[track_caller]
    pub fn is_problem(&self, status: u16, word: &str) {
        assert_eq!((self.status, &self.json["status"]), (status, &json!(status)), "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert!(self.json["code"].is_string());
        assert!(
            self.json["detail"].as_str().unwrap().contains(word),
            "{word} not in {}",
            self.text
        );
    }
}

impl Server {
    pub fn start(mut command: Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut stdout = BufReader::new(process.stdout.take().unwrap()).lines();
        let first = stdout.next().expect("the server did not start").unwrap();
        let agent =
            ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        Self {
            url: first.strip_prefix("listening on ").unwrap().into(),
            _stdout: stdout,
            process,
            agent,
        }
    }

    /// Like [`Shop::serve`], after shell commands that set its limits.
    pub fn start_after(shell: &str, shop: &Shop, arguments: &[&str]) -> Self {
        let script = format!("{shell} && exec \"$@\"");
        let command = ["-c", &script, "sh", env!("CARGO_BIN_EXE_nextup"), "serve"];
        Self::start(shop.command_of("sh".as_ref(), &[&command, arguments].concat()))
    }

    pub fn ready(self) -> Self {
        eventually("ready", || {
            let reply = self.send("GET", "/readyz", None, "");
            assert!(!reply.text.contains("failed"), "{}", reply.text);
            (reply.status == 200).then_some(())
        });
        self
    }

    pub fn send(&self, method: &str, path: &str, key: Option<&str>, body: &str) -> Reply {
        let bearer = key.map(|key| format!("Bearer {key}"));
        self.send_with(
            method,
            path,
            bearer.as_deref().map(|key| ("authorization", key)).as_slice(),
            body,
        )
    }

    pub fn send_with(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Reply {
        self.try_send(method, path, headers, body).unwrap()
    }

    /// Like `call`. `None` if no answer comes.
    pub fn try_call(&self, method: &str, path: &str, body: Value) -> Option<Reply> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.try_send(method, path, &[("authorization", &format!("Bearer {ADMIN_KEY}"))], &body)
            .ok()
    }

    fn try_send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Result<Reply, ureq::Error> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        let (parts, mut body) = self.agent.run(request.body(body).unwrap())?.into_parts();
        let text = body.read_to_string()?;
        let json = serde_json::from_str(&text).unwrap_or_default();
        Ok(Reply { status: parts.status.as_u16(), headers: parts.headers, text, json })
    }

    /// With the admin key. A null body is none.
    pub fn call(&self, method: &str, path: &str, body: Value) -> Reply {
        self.try_call(method, path, body).expect("no answer")
    }

    #[track_caller]
    pub fn ok(&self, method: &str, path: &str, body: Value) -> Value {
        let reply = self.call(method, path, body);
        assert!((200..300).contains(&reply.status), "{method} {path}: {}", reply.text);
        reply.json
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.ok("GET", path, Value::Null)
    }

    pub fn status(&self) -> Value {
        self.get("/v1/admin/status")
    }

    #[track_caller]
    pub fn recommend(&self, request: Value) -> Value {
        self.ok("POST", "/v1/recommend", request)
    }

    #[track_caller]
    pub fn recommended(&self, request: Value) -> Vec<String> {
        ids(&self.recommend(request)["items"])
    }

    pub fn wait_until_nothing_is_pending(&self) {
        eventually("no pending items", || (self.status()["pending_items"] == 0).then_some(()));
    }

    pub fn start_job(&self, request: Value) -> u64 {
        let reply = self.call("POST", "/v1/admin/reindex", request);
        assert_eq!(reply.status, 202, "{}", reply.text);
        reply.json["id"].as_u64().unwrap()
    }

    /// The job, once it is as `wanted`. If it ends otherwise, the test fails.
    #[track_caller]
    pub fn job_when(&self, id: u64, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually("the job", || {
            let job = self.call("GET", &format!("/v1/admin/jobs/{id}"), Value::Null).json;
            assert!(wanted(&job) || job["finished_at"].is_null(), "{job}");
            wanted(&job).then_some(job)
        })
    }

    #[track_caller]
    pub fn job_ends(&self, id: u64, status: &str) -> Value {
        self.job_when(id, |job| job["status"] == status)
    }

    #[track_caller]
    pub fn reindex(&self, request: Value) -> Value {
        self.job_ends(self.start_job(request), "succeeded")
    }

    pub fn generations(&self) -> Vec<String> {
        ids(&self.get("/v1/admin/generations")["generations"])
    }

    /// The server's only child, once it runs as a worker. Between fork and exec it does not.
    pub fn worker(&self) -> Option<i32> {
        let tasks = fs::read_dir(format!("/proc/{}/task", self.process.id())).unwrap();
        tasks.flatten().find_map(|task| {
            let pid = fs::read_to_string(task.path().join("children")).ok()?.trim().parse().ok()?;
            let command = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
            command.split('\0').any(|argument| argument == "--attached").then_some(pid)
        })
    }

    pub fn kill_worker(&self) {
        let pid = eventually("a worker", || self.worker());
        _ = kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL);
        eventually("the worker's end", || (self.worker() != Some(pid)).then_some(()));
    }

    /// Sets one of its soft limits, or with `None` raises that as far as it goes.
    pub fn limit(&self, resource: Resource, soft: Option<u64>) {
        let maximum = getrlimit(resource).maximum;
        let limit = Rlimit { current: soft.or(maximum), maximum };
        prlimit(Some(Pid::from_child(&self.process)), resource, limit).unwrap();
    }

    pub fn is_running(&self) -> bool {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.process.id())).unwrap();
        !stat.contains(") Z ")
    }

    pub fn connect(&self) -> TcpStream {
        TcpStream::connect(self.url.replace("http://", "")).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub fn wait(mut self) -> ExitStatus {
        self.process.wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Ok(None) = self.process.try_wait() {
            self.signal(Signal::TERM);
            _ = self.process.wait();
        }
    }
}
