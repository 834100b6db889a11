//! The kernel timer that freezes the engine of a primary whose agent is stalled.
//!
//! A timer can signal only its own process. So a small *watchdog* process has a timer that kills it, and holds the write
//! end of a pipe. The kernel sends SIGSTOP to the engine when that pipe closes. None of this needs a running process.

use std::{
    io::{self, PipeReader, Read, Write},
    mem,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    ptr,
    time::Duration,
};

use larder_protocol::{failover::Time, launch::AGENT_PROGRAM};
use tokio::process::{Child, Command};

use crate::{
    process::signal,
    redis::clock::{self, CLOCK},
};

/// From the kernel's fcntl.h. The libc crate does not have it.
const F_SETSIG: libc::c_int = 10;

/// A request is one of these bytes, and a deadline in nanoseconds. The watchdog confirms all but the first.
const POSTPONE: u8 = 0;
const SET: u8 = 1;
const RESUME: u8 = 2;

#[derive(Default)]
pub struct FenceTimer {
    watchdog: Option<Watchdog>,
    /// The engine that was frozen, until [`take_expiry`](Self::take_expiry) is called.
    expired: Option<libc::pid_t>,
}

struct Watchdog {
    /// First, so that it is closed before the process is killed.
    pipe: PipeReader,
    requests: UnixStream,
    engine: libc::pid_t,
    deadline: Time,
    _process: Child,
}

impl FenceTimer {
    /// Arms the timer for the engine with this process ID. If that fails, the timer expires at once.
    pub fn set(&mut self, engine: libc::pid_t, deadline: Time) {
        let result = match &mut self.watchdog {
            // If the watchdog is slow to postpone its timer, the engine is frozen early, which is safe.
            Some(watchdog) => watchdog.request(if deadline < watchdog.deadline { SET } else { POSTPONE }, deadline),
            None => Watchdog::start(engine).and_then(|it| self.watchdog.insert(it).request(SET, deadline)),
        };
        self.expire_on_error(engine, result);
    }

    /// While a timer is armed, the watchdog sends the signal, so that it cannot come after the timer's own.
    pub fn resume_engine(&mut self, engine: libc::pid_t) {
        if let Some(watchdog) = &mut self.watchdog {
            let result = watchdog.request(RESUME, watchdog.deadline);
            self.expire_on_error(engine, result);
        } else if self.expired != Some(engine) {
            signal(engine, libc::SIGCONT);
        }
    }

    pub fn disarm(&mut self) {
        if let Some(watchdog) = self.watchdog.take() {
            // SAFETY: a plain system call on our own descriptor.
            unsafe { libc::fcntl(watchdog.pipe.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) };
            self.expired = watchdog.has_ended().then_some(watchdog.engine).or(self.expired);
        }
    }

    /// The engine that the timer has frozen since the last call, if any.
    pub fn take_expiry(&mut self) -> Option<libc::pid_t> {
        if self.watchdog.as_ref().is_some_and(Watchdog::has_ended) {
            self.disarm();
        }
        self.expired.take()
    }

    fn expire_on_error(&mut self, engine: libc::pid_t, result: io::Result<()>) {
        if let Err(error) = result {
            tracing::warn!(%error, "the fence timer's process has ended, or does not answer");
            (self.watchdog, self.expired) = (None, Some(engine));
            signal(engine, libc::SIGSTOP);
        }
    }
}

impl Watchdog {
    fn start(engine: libc::pid_t) -> io::Result<Self> {
        let ((pipe, held_end), (requests, their_end)) = (io::pipe()?, UnixStream::pair()?);
        for (command, value) in
            [(libc::F_SETOWN, engine), (F_SETSIG, libc::SIGSTOP), (libc::F_SETFL, libc::O_ASYNC | libc::O_NONBLOCK)]
        {
            // SAFETY: a plain system call on our own descriptor.
            check(unsafe { libc::fcntl(pipe.as_raw_fd(), command, value) })?;
        }
        let mut command = Command::new(AGENT_PROGRAM);
        command.args(["fence-timer", &engine.to_string()]).stdin(OwnedFd::from(their_end)).stdout(held_end);
        Ok(Self { pipe, requests, engine, deadline: Time::ZERO, _process: command.kill_on_drop(true).spawn()? })
    }

    /// Blocks until the watchdog confirms, since the agent's next action may rely on the deadline. The wait ends with
    /// the deadline, so the agent is there to freeze the engine itself.
    fn request(&mut self, kind: u8, deadline: Time) -> io::Result<()> {
        self.deadline = deadline;
        self.requests.write_all(&[&[kind], &(deadline.as_nanos() as u64).to_le_bytes()[..]].concat())?;
        if kind == POSTPONE {
            return Ok(());
        }
        self.requests.set_read_timeout(Some(deadline.saturating_sub(clock::now()).max(Duration::from_millis(1))))?;
        self.requests.read_exact(&mut [0])
    }

    fn has_ended(&self) -> bool {
        (&self.pipe).read(&mut [0]).is_ok()
    }
}

/// The watchdog's main function. It ends when the agent does.
pub fn run_watchdog(engine: libc::pid_t) -> io::Result<()> {
    let mut agent = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (mut timer, mut request) = (ptr::null_mut(), [0; 9]);
    // SAFETY: all zeros is a valid sigevent, and both pointers are valid.
    check(unsafe {
        let mut event: libc::sigevent = mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, libc::SIGKILL);
        libc::timer_create(CLOCK, &mut event, &mut timer)
    })?;
    while agent.read_exact(&mut request).is_ok() {
        let [kind, nanos @ ..] = request;
        let timespec =
            |time: Duration| libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos() as _ };
        // Zero would disarm the timer.
        let deadline = Duration::from_nanos(u64::from_le_bytes(nanos).max(1));
        let setting = libc::itimerspec { it_interval: timespec(Duration::ZERO), it_value: timespec(deadline) };
        // SAFETY: the timer is ours, and is never deleted.
        check(unsafe { libc::timer_settime(timer, libc::TIMER_ABSTIME, &setting, ptr::null_mut()) })?;
        if kind == RESUME {
            signal(engine, libc::SIGCONT);
        }
        if kind != POSTPONE {
            agent.write_all(&[kind])?;
        }
    }
    Ok(())
}

fn check(result: libc::c_int) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
