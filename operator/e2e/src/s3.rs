//! An S3 server in the lab: SeaweedFS, with the bucket `caches`. Tests look into it by way of its file interface.

use std::{
    fs::{self, File},
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream},
    process::Child,
    sync::atomic::{AtomicU16, Ordering},
};

use anyhow::{Result, ensure};
use larder_lab::Toolset;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{World, eventually, http, items, text};

const PORTS: [&str; 6] = ["filer.port", "s3.port", "s3.port.https", "master.port", "volume.port", "admin.port"];

pub struct S3 {
    server: Option<Child>,
    address: IpAddr,
    first_port: u16,
    folder: TempDir,
}

impl S3 {
    pub const SECRET_KEY: &str = "a-secret-key-for-the-tests";

    /// Also writes the Secret `store-keys`.
    pub fn start(world: &World) -> Self {
        // It takes each port plus 10,000 too, which must stay below those that the kernel hands out.
        static NEXT_PORT: AtomicU16 = AtomicU16::new(14_000);
        let (address, folder) = (world.lab.family().unwrap().control_plane(), tempfile::tempdir().unwrap());
        let mut ca = CertificateParams::default();
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.distinguished_name.push(DnType::CommonName, "root");
        let (ca, key) =
            (CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap(), KeyPair::generate().unwrap());
        let leaf = CertificateParams::new([address.to_string()]).unwrap().signed_by(&key, &ca).unwrap();
        fs::write(folder.path().join("tls.pem"), leaf.pem() + &key.serialize_pem()).unwrap();
        // With the newline that a Secret made from a file has.
        let keys = json!({"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": format!("{}\n", Self::SECRET_KEY), "ca.crt": ca.pem()});
        world.apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "store-keys"}, "stringData": keys}),
        );
        let mut s3 = Self { server: None, first_port: NEXT_PORT.fetch_add(10, Ordering::Relaxed), address, folder };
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
        weed.args(["-master.volumeSizeLimitMB=1024"]);
        weed.args(PORTS.iter().zip(self.first_port..).map(|(flag, port)| format!("-{flag}={port}")));
        weed.env("AWS_ACCESS_KEY_ID", "tests").env("AWS_SECRET_ACCESS_KEY", Self::SECRET_KEY).current_dir(&self.folder);
        let output = File::create(&log).unwrap();
        self.server = Some(weed.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap());
        eventually("the S3 server to start", || {
            let has_ended = self.server.as_mut().is_some_and(|server| matches!(server.try_wait(), Ok(Some(_))));
            assert!(!has_ended, "{}", fs::read_to_string(&log)?);
            self.call("PUT", "others/file", b"not Larder's")?;
            (1..=2).try_for_each(|offset| Ok(TcpStream::connect((self.address, self.first_port + offset)).map(drop)?))
        });
    }

    pub fn kill(&mut self) {
        let _ = self.server.take().map(|mut server| server.kill().and_then(|()| server.wait()));
    }

    /// For a spec, with this path in the bucket.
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

impl Drop for S3 {
    fn drop(&mut self) {
        self.kill();
    }
}
