//! An HTTP client that takes little of the cores that it shares with the server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use rand::prelude::*;
use serde_json::json;

#[derive(Args)]
pub struct Options {
    address: SocketAddr,
    /// One a line
    bodies: PathBuf,
    connections: u32,
    #[arg(long, default_value = "/v1/recommend")]
    path: String,
    /// Send so many a second at random moments, and count latency from when each was due
    #[arg(long)]
    rate: Option<f64>,
}

pub fn run(options: &Options) -> Result<()> {
    let request = |body: &str| {
        format!(
            "POST {} HTTP/1.1\r\nHost: {}\r\nContent-Type: application/json\r\n\
             Content-Length: {}\r\n\r\n{body}",
            options.path,
            options.address,
            body.len()
        )
    };
    let requests = Vec::from_iter(std::fs::read_to_string(&options.bodies)?.lines().map(request));
    let (requests, stop, started) = (&requests, &AtomicBool::new(false), Instant::now());
    let latencies = std::thread::scope(|scope| {
        let start = |seed| scope.spawn(move || send(options, requests, seed, stop));
        let clients = Vec::from_iter((0..options.connections.into()).map(start));
        _ = std::io::stdin().read(&mut [0]);
        stop.store(true, Relaxed);
        let ended = clients
            .into_iter()
            .map(|client| client.join().map_err(|_| anyhow!("a client panicked"))?);
        ended.collect::<Result<Vec<_>>>()
    })?
    .concat();
    let per_second = latencies.len() as f64 / started.elapsed().as_secs_f64();
    let millis = Vec::from_iter(latencies.iter().map(|latency| latency.as_secs_f32() * 1e3));
    println!("{}", json!({"per_second": per_second, "millis": millis}));
    Ok(())
}

fn send(
    options: &Options,
    requests: &[String],
    seed: u64,
    stop: &AtomicBool,
) -> Result<Vec<Duration>> {
    let mut stream = BufReader::new(TcpStream::connect(options.address)?);
    stream.get_ref().set_nodelay(true)?;
    let (mut rng, mut due, mut latencies) =
        (StdRng::seed_from_u64(seed), Instant::now(), Vec::new());
    while latencies.is_empty() || !stop.load(Relaxed) {
        if let Some(rate) = options.rate {
            let usual_pause = f64::from(options.connections) / rate;
            due += Duration::from_secs_f64(-(1.0 - rng.random::<f64>()).ln() * usual_pause);
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
        } else {
            due = Instant::now();
        }
        let request = requests.choose(&mut rng).context("there are no bodies")?;
        stream.get_mut().write_all(request.as_bytes())?;
        read_answer(&mut stream)?;
        latencies.push(due.elapsed());
    }
    Ok(latencies)
}

/// A refusal is quick, and would flatter the server. So one ends the run.
fn read_answer(stream: &mut impl BufRead) -> Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(stream.read_line(&mut head)? > 0, "the server closed the connection");
    }
    head.make_ascii_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length:"));
    let mut body = vec![0; length.context("the answer has no length")?.trim().parse()?];
    stream.read_exact(&mut body)?;
    ensure!(head.starts_with("http/1.1 200"), "{head}{}", String::from_utf8_lossy(&body));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_are_read_one_by_one_and_a_refusal_is_an_error() {
        let mut stream: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}\
            HTTP/1.1 429 Too Many Requests\r\ncontent-length: 4\r\n\r\nbusy";
        read_answer(&mut stream).unwrap();
        assert!(read_answer(&mut stream).unwrap_err().to_string().ends_with("busy"));
        assert!(read_answer(&mut stream).is_err());
    }
}
