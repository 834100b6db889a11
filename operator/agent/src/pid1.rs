//! A minimal init process. It reaps the forks that a killed engine leaves, which the agent would never wait for.

use std::{io, mem::MaybeUninit, ptr};

/// Returns in a process that is not PID 1. The parent forwards stop signals, reaps orphans, and exits with its child.
///
/// Call this before any thread is started.
pub fn fork_below_pid_1() -> io::Result<()> {
    if std::process::id() != 1 {
        return Ok(());
    }
    let mut signals = MaybeUninit::uninit();
    // SAFETY: the set is initialised before use, and the process has one thread, so the child may do anything.
    unsafe {
        libc::sigemptyset(signals.as_mut_ptr());
        for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGCHLD] {
            libc::sigaddset(signals.as_mut_ptr(), signal);
        }
        libc::sigprocmask(libc::SIG_BLOCK, signals.as_ptr(), ptr::null_mut());
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                libc::sigprocmask(libc::SIG_UNBLOCK, signals.as_ptr(), ptr::null_mut());
                Ok(())
            }
            agent => std::process::exit(wait_for(agent, signals.assume_init_ref())),
        }
    }
}

fn wait_for(agent: libc::pid_t, signals: &libc::sigset_t) -> i32 {
    loop {
        let (mut signal, mut status) = (0, 0);
        // SAFETY: plain system calls on valid pointers.
        unsafe {
            libc::sigwait(signals, &mut signal);
            if signal != libc::SIGCHLD {
                libc::kill(agent, libc::SIGTERM);
            }
            while let reaped @ 1.. = libc::waitpid(-1, &mut status, libc::WNOHANG) {
                if reaped == agent {
                    return if libc::WIFEXITED(status) {
                        libc::WEXITSTATUS(status)
                    } else {
                        128 + libc::WTERMSIG(status)
                    };
                }
            }
        }
    }
}
