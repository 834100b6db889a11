//! An S3 server in the lab: SeaweedFS, with the bucket `caches`. Tests read and write the bucket through SeaweedFS's
//! filer API, which needs no signing.

use std::{
    fs,
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream},
    sync::atomic::{AtomicU16, Ordering},
};

use anyhow::{Result, ensure};
use larder_lab::{Daemon, Toolset};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{TestEnv, eventually, http, items, text};

const PORTS: [&str; 6] = ["filer.port", "s3.port", "s3.port.https", "master.port", "volume.port", "admin.port"];

pub struct S3 {
    server: Option<Daemon>,
    address: IpAddr,
    first_port: u16,
    config_flag: Option<&'static str>,
    folder: TempDir,
}

impl S3 {
    pub const SECRET_KEY: &str = "a-secret-key-for-the-tests";

    pub const ROLE: &str = "arn:aws:iam::role/caches";
    pub const AUDIENCE: &str = "store";

    /// Starts the server, and writes its access keys and CA to the Secret `store-keys`.
    pub fn start(env: &TestEnv) -> Self {
        Self::with_config(env, |_| None)
    }

    /// Starts a server whose STS grants [`S3::ROLE`] to tokens of these ServiceAccounts. It verifies them with the API
    /// server's public key.
    pub fn trusting(env: &TestEnv, accounts: &[&str]) -> Self {
        let subjects =
            Vec::from_iter(accounts.iter().map(|it| format!("system:serviceaccount:{}:{it}", env.namespace)));
        let document = |statement: Value| json!({"Version": "2012-10-17", "Statement": [statement]});
        let trust = document(json!({"Effect": "Allow", "Principal": {"Federated": "*"},
            "Action": ["sts:AssumeRoleWithWebIdentity"], "Condition": {"StringEquals": {"oidc:sub": subjects}}}));
        let rights = document(json!({"Effect": "Allow", "Action": ["s3:*"], "Resource": ["*"]}));
        let config = |files: u16| {
            let cluster = json!({"issuer": "https://kubernetes.default.svc", "clientId": Self::AUDIENCE,
                "roleMapping": {"defaultRole": Self::ROLE},
                "jwksUri": format!("http://127.0.0.1:{files}/buckets/caches/others/keys")});
            Some(json!({
                "sts": {"issuer": "store", "signingKey": "A".repeat(44), "tokenDuration": "1h", "maxSessionLength": "1h"},
                "providers": [{"name": "cluster", "type": "oidc", "enabled": true, "config": cluster}],
                "policy": {"defaultEffect": "Deny"},
                "policies": [{"name": "all", "document": rights}],
                "roles": [{"roleName": "caches", "roleArn": Self::ROLE, "trustPolicy": trust, "attachedPolicies": ["all"]}],
            }))
        };
        let s3 = Self::with_config(env, config);
        s3.put("others/keys", env.kubectl(&["get", "--raw=/openid/v1/jwks"]).as_bytes());
        s3
    }

    /// `config` receives the filer's port, and may return an IAM configuration.
    fn with_config(env: &TestEnv, config: impl FnOnce(u16) -> Option<Value>) -> Self {
        // SeaweedFS also listens on each port plus 10,000, which must stay below the kernel's ephemeral ports.
        static NEXT_PORT: AtomicU16 = AtomicU16::new(14_000);
        let (address, folder) = (env.lab.family().unwrap().control_plane(), tempfile::tempdir().unwrap());
        let mut ca = CertificateParams::default();
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.distinguished_name.push(DnType::CommonName, "root");
        let (ca, key) =
            (CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap(), KeyPair::generate().unwrap());
        let leaf = CertificateParams::new([address.to_string()]).unwrap().signed_by(&key, &ca).unwrap();
        fs::write(folder.path().join("tls.pem"), leaf.pem() + &key.serialize_pem()).unwrap();
        // The key ends in a newline, as it does in a Secret that was made from a file.
        let keys = json!({"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": format!("{}\n", Self::SECRET_KEY), "ca.crt": ca.pem()});
        env.apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "store-keys"}, "stringData": keys}),
        );
        let first_port = NEXT_PORT.fetch_add(10, Ordering::Relaxed);
        let config_flag = config(first_port).map(|config| {
            fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
            "-s3.iam.config=config.json"
        });
        let mut s3 = Self { server: None, first_port, address, config_flag, folder };
        s3.restart();
        s3
    }

    pub fn restart(&mut self) {
        let (mut weed, log) = (Toolset::S3.command("weed").unwrap(), self.folder.path().join("log"));
        weed.args([
            "mini",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=0.0.0.0",
            "-s3.cert.file=tls.pem",
            "-s3.key.file=tls.pem",
        ]);
        weed.args(["-master.telemetry=false", "-webdav=false", "-admin.ui=false", "-s3.port.iceberg=0"]);
        weed.arg("-master.volumeSizeLimitMB=1024").args(self.config_flag);
        weed.args(PORTS.iter().zip(self.first_port..).map(|(flag, port)| format!("-{flag}={port}")));
        weed.env("AWS_ACCESS_KEY_ID", "tests").env("AWS_SECRET_ACCESS_KEY", Self::SECRET_KEY).current_dir(&self.folder);
        self.server = Some(Daemon::start(&mut weed, &log).unwrap());
        eventually("the S3 server to start", || {
            assert!(!self.server.as_mut().is_some_and(Daemon::has_ended), "{}", fs::read_to_string(&log)?);
            self.call("PUT", "others/file", b"not Larder's")?;
            (1..=2).try_for_each(|offset| Ok(TcpStream::connect((self.address, self.first_port + offset)).map(drop)?))
        });
    }

    pub fn kill(&mut self) {
        self.server = None;
    }

    /// A `store` for a spec, at this path in the bucket.
    pub fn store(&self, path: &str) -> Value {
        let endpoint = format!("http://{}", SocketAddr::new(self.address, self.first_port + 1));
        json!({"url": format!("s3://caches/{path}"), "endpoint": endpoint, "secretName": "store-keys"})
    }

    pub fn store_over_tls(&self, path: &str) -> Value {
        let mut store = self.store(path);
        store["endpoint"] = json!(format!("https://{}", SocketAddr::new(self.address, self.first_port + 2)));
        store
    }

    fn call(&self, method: &str, path: &str, body: &[u8]) -> Result<Vec<u8>> {
        let request = format!("{method} /buckets/caches/{}", path.replace(' ', "%20"));
        let (succeeded, answer) =
            http((Ipv4Addr::LOCALHOST, self.first_port).into(), &request, "application/json", body)?;
        ensure!(succeeded, "{request}: {}", String::from_utf8_lossy(&answer));
        Ok(answer)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Vec<u8> {
        self.call("GET", path, b"").unwrap()
    }

    #[track_caller]
    pub fn put(&self, path: &str, bytes: &[u8]) {
        self.call("PUT", path, bytes).unwrap();
    }

    /// The paths of the files below this folder, in order. The parts of unfinished uploads are in `.uploads`.
    pub fn files(&self, folder: &str) -> Vec<String> {
        const IS_FOLDER: u64 = 1 << 31;
        let listing: Value = serde_json::from_slice(&self.call("GET", &format!("{folder}/"), b"").unwrap_or_default())
            .unwrap_or_default();
        let below = |entry: &Value| {
            let path = text(&entry["FullPath"]).replacen("/buckets/caches/", "", 1);
            if entry["Mode"].as_u64().unwrap() & IS_FOLDER > 0 { self.files(&path) } else { vec![path] }
        };
        items(&listing["Entries"]).iter().flat_map(below).collect()
    }
}
