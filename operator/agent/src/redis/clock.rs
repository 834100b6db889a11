//! The protocol's clock, and the kernel timer that fences an agent which cannot fence itself.

use std::{io, mem, ptr, time::Duration};

/// Unlike the monotonic clock, this one also runs while the machine is suspended.
const CLOCK: libc::clockid_t = libc::CLOCK_BOOTTIME;

pub fn now() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: a valid pointer. The call cannot fail for a clock that `Deadline::new` could use.
    unsafe { libc::clock_gettime(CLOCK, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Sends SIGKILL to this process when it runs out, even if the process is stopped. The engine dies with it.
pub struct Deadline(libc::timer_t);

impl Deadline {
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
