//! The kernel timer that fences a primary whose agent is frozen or starved.

use std::{io, mem, ptr, time::Duration};

use crate::redis::clock::CLOCK;

/// Sends SIGKILL to this process when it expires, even if the process is stopped. The engine dies with the agent.
pub struct FenceTimer(libc::timer_t);

impl FenceTimer {
    pub fn new() -> io::Result<Self> {
        let mut timer = ptr::null_mut();
        // SAFETY: all zeros is a valid sigevent, and both pointers are valid.
        let failed = unsafe {
            let mut event: libc::sigevent = mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, libc::SIGKILL);
            libc::timer_create(CLOCK, &mut event, &mut timer) != 0
        };
        if failed { Err(io::Error::last_os_error()) } else { Ok(Self(timer)) }
    }

    pub fn set(&self, at: Option<Duration>) -> io::Result<()> {
        let timespec =
            |time: Duration| libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos() as _ };
        // Zero disarms, so a deadline must never be zero.
        let value = at.map_or(Duration::ZERO, |at| at.max(Duration::from_nanos(1)));
        let setting = libc::itimerspec { it_interval: timespec(Duration::ZERO), it_value: timespec(value) };
        // SAFETY: the timer is ours, and is never deleted.
        let failed = unsafe { libc::timer_settime(self.0, libc::TIMER_ABSTIME, &setting, ptr::null_mut()) != 0 };
        if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}
