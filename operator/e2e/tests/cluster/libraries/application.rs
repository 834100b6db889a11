//! A running application, and what it has printed.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use larder_e2e::{TestEnv, eventually};
use larder_lab::{ClientLibrary, Outside};
use tempfile::TempDir;

pub struct Application {
    pub library: ClientLibrary,
    is_outside: bool,
    process: Mutex<Child>,
    lines: Arc<Mutex<Vec<(Instant, String)>>>,
    _trusted_files: TempDir,
}

impl Application {
    pub fn start(library: ClientLibrary, env: &TestEnv, secret: &str, mode: &str, outside: Option<&Outside>) -> Self {
        let (mut command, files) = (library.application().unwrap(), TempDir::new().unwrap());
        let variable = |key: &str| key.to_uppercase().replace('-', "_");
        let entries = env.get("secret", secret)["data"].take();
        let keys = entries.as_object().unwrap().keys();
        let (external, others): (Vec<_>, Vec<_>) = keys.partition(|key| key.starts_with("external-"));
        command.envs(others.iter().map(|key| (variable(key), env.secret_text(secret, key))));
        if entries["ca.crt"].is_string() {
            command.envs(ClientLibrary::trusting(&env.secret_text(secret, "ca.crt"), files.path()).unwrap());
        }
        command.env("KEY_PREFIX", if outside.is_some() { "outside-" } else { "" });
        if let Some(outside) = outside {
            // `external-host` and its like take the place of `host`.
            let name =
                |key: &str| variable(key.strip_prefix("external-").filter(|it| *it != "sentinels").unwrap_or(key));
            command.envs(external.iter().map(|key| (name(key), env.secret_text(secret, key))));
            command = outside.wrap_command(command).unwrap();
        }
        // In a group of its own, so that its worker ends with it.
        command.env("MODE", mode).stdout(Stdio::piped()).process_group(0);
        // Node.js would make an inherited pipe non-blocking, and the test harness's own output would then be cut short.
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let errors = BufReader::new(process.stderr.take().unwrap());
        thread::spawn(move || errors.lines().map_while(Result::ok).for_each(|line| eprintln!("{library:?}: {line}")));
        let (output, lines) = (BufReader::new(process.stdout.take().unwrap()), Arc::new(Mutex::new(Vec::new())));
        let shared = lines.clone();
        let record = move |line| shared.lock().unwrap().push((Instant::now(), line));
        thread::spawn(move || output.lines().map_while(Result::ok).for_each(record));
        Self { library, is_outside: outside.is_some(), process: process.into(), lines, _trusted_files: files }
    }

    pub fn name(&self) -> String {
        format!("{:?}{}", self.library, if self.is_outside { " outside" } else { "" })
    }

    /// The times of the lines that start with this word, and their rest.
    fn said(&self, word: &str) -> Vec<(Instant, String)> {
        let lines = self.lines.lock().unwrap();
        lines.iter().filter_map(|(time, line)| Some((*time, line.strip_prefix(word)?.trim().into()))).collect()
    }

    pub fn printed(&self, word: &str) -> BTreeSet<String> {
        self.said(word).into_iter().map(|(_, rest)| rest).collect()
    }

    /// The word for a success, and how many in a row show that it works. Keys need enough to reach every shard.
    fn success(&self) -> (&str, usize) {
        let is_queue = matches!(self.library, ClientLibrary::Celery | ClientLibrary::Rq | ClientLibrary::BullMq);
        if is_queue { ("done", 5) } else { ("wrote", 30) }
    }

    /// Whether it has worked since `start` and since its last failure. A subscriber must have heard messages too.
    pub fn check_works(&self, start: Instant) -> Result<()> {
        let (failure, (word, needed)) = (self.said("failed").pop(), self.success());
        let since = failure.as_ref().map_or(start, |(time, _)| start.max(*time));
        for word in [word].into_iter().chain((!self.said("heard").is_empty()).then_some("heard")) {
            let count = self.said(word).iter().filter(|(time, _)| *time > since).count();
            ensure!(count >= needed, "{count} times `{word}` since the start or since {:?}", failure.map(|(_, it)| it));
        }
        Ok(())
    }

    #[track_caller]
    pub fn wait_until_it_works(&self, start: Instant, after: &str) {
        eventually(&format!("{} to work after {after}", self.name()), || {
            let exit = self.process.lock().unwrap().try_wait()?;
            assert_eq!(exit, None, "{} has exited after {after}", self.name());
            self.check_works(start)
        });
    }

    /// The longest time between two successes since `start`.
    pub fn longest_pause(&self, start: Instant) -> Duration {
        let times = Vec::from_iter(self.said(self.success().0).into_iter().map(|(time, _)| time.max(start)));
        times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or_default()
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        let Ok(process) = self.process.get_mut() else { return };
        let _ = Command::new("kill").args(["-KILL", "--", &format!("-{}", process.id())]).status();
        let _ = process.kill().and_then(|()| process.wait());
    }
}
