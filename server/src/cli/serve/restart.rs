//! Starts the server again, in the same process, after SIGBUS.
//!
//! The kernel sends that to a thread that reads a part of a mapped file that was cut off, or that
//! the disk cannot read. The thread has no way to go on. So the handler replaces the process with a
//! new run of the program, which reads every file before it serves it. The process id and the
//! listening socket stay, so new connections wait and are not refused.

#![allow(unsafe_code)]

use std::ffi::{CString, OsString, c_char, c_int};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::time::{Duration, Instant};
use std::{env, ptr};

use anyhow::{Context, Result};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{WaitOptions, wait};
use tokio::net::TcpListener;

use crate::store::DataDir;

/// Holds `PID:DESCRIPTOR`. The process id keeps a child from taking it for its own.
const HANDOVER: &str = "NEXTUP_RESTARTED_WITH";
const DATA_DIR: &str = "NEXTUP_DATA_DIR";
const TIME_FOR_WORKER_TO_END: Duration = Duration::from_secs(3);

/// All that the handler needs, since it may not allocate. The lists end with a null pointer.
struct Exec {
    program: CString,
    arguments: Vec<AtomicPtr<c_char>>,
    environment: Vec<AtomicPtr<c_char>>,
    listener: RawFd,
}

static EXEC: OnceLock<Exec> = OnceLock::new();

pub struct RestartOnBusError(());

impl RestartOnBusError {
    /// `listener` must stay open for as long as this is armed.
    pub fn prepare(listener: &TcpListener, dir: &DataDir) -> Result<Self> {
        let listener = listener.as_raw_fd();
        let handover = OsString::from(format!("{}:{listener}", std::process::id()));
        // The demo would otherwise make another temporary one.
        let own = [(HANDOVER.into(), handover), (DATA_DIR.into(), dir.path().into())];
        let inherited = env::vars_os().filter(|(name, _)| name != HANDOVER && name != DATA_DIR);
        let assignment = |(name, value): (OsString, OsString)| [name, value].join("=".as_ref());
        let program = env::current_exe().context("cannot find the nextup program")?;
        let exec = Exec {
            program: CString::new(program.into_os_string().into_vec())?,
            arguments: c_list(env::args_os())?,
            environment: c_list(inherited.chain(own).map(assignment))?,
            listener,
        };
        EXEC.get_or_init(|| exec);
        Ok(Self(()))
    }

    /// Call it only once the start is done, so that a fault in every start cannot become a loop.
    pub fn arm(&self) {
        set_handler(on_bus_error as extern "C" fn(c_int) as libc::sighandler_t);
    }

    pub fn disarm(&self) {
        set_handler(libc::SIG_DFL);
    }
}

/// The listening socket of the run before this one, if this is a restart.
pub async fn resume() -> Result<Option<TcpListener>> {
    let handover = env::var(HANDOVER).unwrap_or_default();
    let descriptor = handover.strip_prefix(&format!("{}:", std::process::id()));
    let Some(descriptor) = descriptor.and_then(|text| text.parse::<u16>().ok()) else {
        return Ok(None);
    };
    tracing::error!("a mapped file was cut short or cannot be read, so the server starts again");
    // SAFETY: the run before this one left that socket open for it, and nothing else here owns it.
    let listener = unsafe { std::net::TcpListener::from_raw_fd(descriptor.into()) };
    fcntl_setfd(&listener, FdFlags::CLOEXEC)?;
    // That run's worker is ending, since its pipe has closed. Nobody else would reap it.
    let since = Instant::now();
    while wait(WaitOptions::NOHANG).is_ok() && since.elapsed() < TIME_FOR_WORKER_TO_END {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(Some(TcpListener::from_std(listener)?))
}

/// The strings are never freed.
fn c_list(strings: impl Iterator<Item = OsString>) -> Result<Vec<AtomicPtr<c_char>>> {
    let pointers = strings.map(|string| Ok(CString::new(string.into_vec())?.into_raw()));
    pointers.chain([Ok(ptr::null_mut())]).map(|pointer| pointer.map(AtomicPtr::new)).collect()
}

fn set_handler(handler: libc::sighandler_t) {
    // SAFETY: all zeros is a valid `sigaction`, and `on_bus_error` is async-signal-safe.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler;
        // A blocked signal would stay blocked in the new run.
        action.sa_flags = libc::SA_NODEFER;
        libc::sigaction(libc::SIGBUS, &action, ptr::null_mut());
    }
}

extern "C" fn on_bus_error(_: c_int) {
    // SAFETY: these calls are all async-signal-safe. An `AtomicPtr` is laid out as a pointer, and
    // the lists and their strings are null-terminated and live for ever.
    unsafe {
        if let Some(Exec { program, arguments, environment, listener }) = EXEC.get() {
            libc::fcntl(*listener, libc::F_SETFD, 0);
            libc::execve(program.as_ptr(), arguments.as_ptr().cast(), environment.as_ptr().cast());
        }
        // The program is gone, so the signal takes its usual course.
        libc::signal(libc::SIGBUS, libc::SIG_DFL);
        libc::raise(libc::SIGBUS);
    }
}
