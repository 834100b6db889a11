//! The operator as a process of the test's own, which can be killed and started again in a fraction of a second.

use std::{
    env,
    fs::{self, File},
    net::SocketAddr,
    path::Path,
    process::Command,
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

use serde_json::json;
use tempfile::TempDir;

use crate::{api, items, operator, text};

enum Signal {
    Crash,
    Stop,
}

/// The process is restarted whenever it exits, as by a kubelet. The test must stop the installed operator first.
pub struct LocalOperator {
    signals: Sender<Signal>,
    keeper: Option<JoinHandle<()>>,
    folder: TempDir,
}

impl LocalOperator {
    /// Runs the operator for one namespace, with the chart's settings. It calls `api_server` over plain HTTP, with no
    /// credentials.
    pub fn start(namespace: &str, api_server: SocketAddr) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let config = json!({
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{api_server}")}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "namespace": namespace}}],
            "current-context": "proxy",
        });
        fs::write(folder.path().join("kubeconfig"), config.to_string()).unwrap();
        let deployment = api::get(operator::NAMESPACE, "deployment", "larder").unwrap();
        let variables = items(&deployment["spec"]["template"]["spec"]["containers"][0]["env"]).iter();
        let log = File::create(folder.path().join("log")).unwrap();
        let mut command = Command::new(Path::new(&env::var("LARDER_TEST_PROGRAMS").unwrap()).join("larder-operator"));
        command
            .envs(variables.filter_map(|it| Some((text(&it["name"]), it["value"].as_str()?))))
            .env("KUBECONFIG", folder.path().join("kubeconfig"))
            .args(["--namespaces", namespace, "--webhook-certificates=off", "--http-port=0", "--log-format=text"])
            .stdout(log.try_clone().unwrap())
            .stderr(log);

        let ((signals, inbox), namespace) = (mpsc::channel(), namespace.to_owned());
        let keeper = thread::spawn(move || {
            loop {
                let mut process = command.spawn().unwrap();
                let signal = loop {
                    match inbox.recv_timeout(Duration::from_millis(200)) {
                        Err(RecvTimeoutError::Timeout) if process.try_wait().unwrap().is_none() => {}
                        signal => break signal,
                    }
                };
                process.kill().and_then(|()| process.wait()).unwrap();
                if signal.into_iter().chain(inbox.try_iter()).any(|signal| matches!(signal, Signal::Stop)) {
                    return;
                }
                // The Lease's holder is known to be dead, so the next process need not wait for the Lease to expire.
                let _ = api::delete(&namespace, "lease", "larder-leader");
            }
        });
        Self { signals, keeper: Some(keeper), folder }
    }

    /// Returns a function that kills the current process.
    pub fn killer(&self) -> impl Fn() + Send + Sync + use<> {
        let signals = self.signals.clone();
        move || drop(signals.send(Signal::Crash))
    }
}

impl Drop for LocalOperator {
    fn drop(&mut self) {
        let _ = self.signals.send(Signal::Stop);
        let _ = self.keeper.take().map(JoinHandle::join);
        if thread::panicking() {
            let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
            let lines = Vec::from_iter(log.lines());
            println!("{}", lines[lines.len().saturating_sub(80)..].join("\n"));
        }
    }
}
