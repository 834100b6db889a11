//! The clock that all state machines are given.

use larder_protocol::failover::Time;

/// Unlike the monotonic clock, this one keeps running while the machine is suspended.
pub const CLOCK: libc::clockid_t = libc::CLOCK_BOOTTIME;

pub fn now() -> Time {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is valid. The call fails only for an unknown clock, and Linux has had this one since 2.6.39.
    unsafe { libc::clock_gettime(CLOCK, &mut time) };
    Time::new(time.tv_sec as u64, time.tv_nsec as u32)
}
