//! Compares times of creation. A virtual machine's speed can change by a third within minutes, so what is compared runs
//! in labs of its own, which take short turns at the whole machine.

use std::{
    env,
    process::{Child, Stdio},
    thread::sleep,
    time::{Duration, UNIX_EPOCH},
};

use larder_lab::{Lab, Process};

use crate::{
    creation_worker::{LARGE, PLAIN, SMALL},
    table::{at_most, note},
};

/// A lab is frozen for twice this, which must stay below the second that a probe may take.
const TURN: Duration = Duration::from_millis(300);

/// From and to, in seconds since 1970, on which all processes agree.
type Span = [f64; 2];

pub fn now() -> f64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

pub fn run(size: usize, labs: [&str; 3]) {
    let roles = [(LARGE, size, labs[0]), (PLAIN, size, labs[1]), (SMALL, size / 10, labs[2])];
    let [mut large, mut plain, mut small] = roles.map(|(role, size, lab)| TimeSlicedLab::open(role, size, lab));
    while large.is_running() || plain.is_running() {
        assert!(small.is_running(), "the small runs have stopped");
        [&mut large, &mut plain, &mut small].into_iter().for_each(TimeSlicedLab::take_turn);
    }
    small.worker.kill().unwrap();

    let (large, plain, small) = (large.seconds()[0], plain.seconds()[0], small.seconds());
    let mean = small.iter().sum::<f64>() / small.len() as f64;
    note(&format!("Creating {size} clusters, until all children exist"), &format!("{large:.1} s"));
    note("A plain client writing the same objects", &format!("{plain:.1} s"));
    at_most("Creating, against the plain client", large / plain, 1.5, "times");
    note(&format!("Creating {} clusters", size / 10), &format!("{mean:.1} s, as the mean of {small:.1?}"));
    at_most("Ten times the clusters: the time", large / mean, 12.0, "times");
}

/// A lab with a racer in it, frozen but for its turns.
struct TimeSlicedLab {
    worker: Child,
    processes: Vec<Process>,
    turns: Vec<Span>,
}

impl TimeSlicedLab {
    fn open(role: &str, size: usize, lab: &str) -> Self {
        let lab = Lab::named(lab).unwrap();
        let mut command = lab.command(env::current_exe().unwrap()).unwrap();
        let worker = command.args([role, &size.to_string()]).stdout(Stdio::piped()).spawn().unwrap();
        let processes = lab.processes().unwrap();
        processes.iter().try_for_each(Process::freeze).unwrap();
        Self { worker, processes, turns: Vec::new() }
    }

    fn is_running(&mut self) -> bool {
        let end = self.worker.try_wait().unwrap();
        end.inspect(|status| assert!(status.success(), "a worker failed: {status}")).is_none()
    }

    fn take_turn(&mut self) {
        if self.is_running() {
            let start = now();
            self.processes.iter().try_for_each(Process::thaw).unwrap();
            sleep(TURN);
            self.processes.iter().try_for_each(Process::freeze).unwrap();
            self.turns.push([start, now()]);
        }
    }

    /// Of each creation that the racer has finished.
    fn seconds(self) -> Vec<f64> {
        let output = self.worker.wait_with_output().unwrap().stdout;
        let creations = serde_json::Deserializer::from_slice(&output).into_iter();
        let seconds = Vec::from_iter(creations.map(|creation| within(&self.turns, creation.unwrap())));
        assert!(!seconds.is_empty(), "a worker has finished nothing");
        seconds
    }
}

fn within(turns: &[Span], [from, to]: Span) -> f64 {
    turns.iter().map(|[start, end]| (end.min(to) - start.max(from)).max(0.0)).sum()
}
