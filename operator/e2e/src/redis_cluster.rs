use std::{
    net::{IpAddr, SocketAddr},
    ops::Deref,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use larder_lab::Process;
use redis::{Connection, RedisError, cmd};
use serde_json::Value;

use crate::{Resource, TestEnv, eventually, text};

const TIMEOUT: Duration = Duration::from_secs(20);

pub struct RedisCluster<'a>(Resource<'a>);

impl<'a> Deref for RedisCluster<'a> {
    type Target = Resource<'a>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// Connects and authenticates. The password may be any bytes.
pub fn connect(address: SocketAddr, user: &str, password: &[u8], timeout: Duration) -> Result<Connection> {
    let mut connection =
        redis::Client::open((address.ip().to_string(), address.port()))?.get_connection_with_timeout(timeout)?;
    connection.set_read_timeout(Some(timeout))?;
    connection.set_write_timeout(Some(timeout))?;
    cmd("AUTH").arg(user).arg(password).exec(&mut connection)?;
    Ok(connection)
}

pub(crate) fn info(connection: &mut Connection, field: &str) -> Result<String> {
    let info: String = cmd("INFO").query(connection)?;
    info.lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
        .map(String::from)
        .context(format!("no {field}"))
}

impl<'a> RedisCluster<'a> {
    pub fn create(env: &'a TestEnv, name: &str, spec: Value) -> Self {
        Self(Resource::create(env, "RedisCluster", "redis", name, spec))
    }

    /// One that something other than the test has created.
    pub fn existing(env: &'a TestEnv, name: &str) -> Self {
        Self(Resource::existing(env, "RedisCluster", "redis", name))
    }

    #[track_caller]
    pub fn ready(env: &'a TestEnv, name: &str, spec: Value) -> Self {
        let cache = Self::create(env, name, spec);
        cache.wait_ready();
        cache
    }

    pub fn password(&self) -> Vec<u8> {
        self.env.secret(&self.base, "password")
    }

    #[track_caller]
    pub fn primary(&self) -> String {
        eventually("a primary", || {
            Ok(self.try_get()?["status"]["primary"].as_str().context("there is none")?.to_owned())
        })
    }

    pub fn replicas(&self) -> Vec<String> {
        let primary = self.primary();
        self.pod_instances().into_keys().filter(|pod| *pod != primary).collect()
    }

    /// The failover record in the cluster's Lease.
    #[track_caller]
    pub fn lease_record(&self) -> Value {
        serde_json::from_str(&text(
            &self.env.get("lease", &self.base)["metadata"]["annotations"]["cache.larder.dev/record"],
        ))
        .unwrap()
    }

    pub fn is_async(&self) -> bool {
        self.try_get().unwrap()["spec"]["durability"] == "Async"
    }

    pub fn epoch(&self) -> u64 {
        self.lease_record()["epoch"].as_u64().unwrap()
    }

    /// Waits until a primary of a later epoch has every pod in sync.
    #[track_caller]
    pub fn wait_recovered_from(&self, epoch: u64) {
        eventually("a new primary with all its replicas", || {
            ensure!(self.try_get()?["status"]["epoch"].as_u64() > Some(epoch), "the epoch is still {epoch}");
            self.check_ready()
        });
    }

    pub fn try_client(&self, address: IpAddr) -> Result<Connection> {
        connect((address, 6379).into(), "default", &self.password(), TIMEOUT)
    }

    /// Connects as an application does, through the write Service. Waits until the Service routes to a primary.
    #[track_caller]
    pub fn client(&self) -> Connection {
        let address = self.env.service_address(&self.base);
        eventually("the write Service to lead to a primary", || {
            let mut client = connect((address, 6379).into(), "default", &self.password(), Duration::from_secs(2))?;
            client.set_read_timeout(Some(TIMEOUT))?;
            ensure!(info(&mut client, "role")? == "master", "it leads to a replica");
            Ok(client)
        })
    }

    /// Connects to one pod as Larder's own user, which may run every command.
    pub fn try_admin(&self, pod: &str) -> Result<Connection> {
        let password = self.env.secret(&format!("{}-system", self.base), "operator-password");
        let address = (self.env.pod_address(pod)?, 6379).into();
        let dial = || connect(address, "larder-operator", &password, TIMEOUT);
        // Shortly after its start or its demotion, a replica disconnects the clients of `default`. Until AUTH, that
        // includes this one.
        let is_dropped = |error: &anyhow::Error| error.downcast_ref().is_some_and(RedisError::is_connection_dropped);
        dial().or_else(|error| if is_dropped(&error) { dial() } else { Err(error) })
    }

    #[track_caller]
    pub fn admin(&self, pod: &str) -> Connection {
        self.try_admin(pod).unwrap()
    }

    pub fn try_info(&self, pod: &str, field: &str) -> Result<String> {
        info(&mut self.try_admin(pod)?, field)
    }

    #[track_caller]
    pub fn info(&self, pod: &str, field: &str) -> String {
        self.try_info(pod, field).unwrap()
    }

    /// A setting's value, which must be the same on every pod.
    #[track_caller]
    pub fn setting(&self, name: &str) -> String {
        let read = |pod: String| {
            cmd("CONFIG").arg("GET").arg(name).query::<(String, String)>(&mut self.admin(&pod)).unwrap().1
        };
        let mut values: Vec<String> = self.pod_instances().into_keys().map(read).collect();
        values.dedup();
        assert_eq!(values.len(), 1, "{name} differs between pods: {values:?}");
        values.remove(0)
    }

    /// Writes a thousand keys and a counter, and waits until every replica has them.
    pub fn fill(&self) {
        let mut pipe = redis::pipe();
        for number in 0..1000 {
            pipe.set(format!("filled:{number}"), number).incr("filled", 1);
        }
        let mut client = self.client();
        pipe.exec(&mut client).unwrap();
        let replicas = self.status()["readyReplicas"].as_u64().unwrap() - 1;
        assert_eq!(cmd("WAIT").arg(replicas).arg(15_000).query(&mut client), Ok(replicas));
    }

    /// Adds this many megabytes of random data, in values of 100 kB.
    pub fn fill_megabytes(&self, megabytes: usize) {
        let (mut client, mut value) = (self.client(), vec![0; 100_000]);
        fastrand::fill(&mut value);
        (0..megabytes * 10)
            .for_each(|number| cmd("SET").arg(format!("large:{number}")).arg(&value).exec(&mut client).unwrap());
        let replicas = self.replicas().len();
        assert_eq!(cmd("WAIT").arg(replicas).arg(15_000).query(&mut client), Ok(replicas));
    }

    /// Checks that this pod has what [`fill`](Self::fill) wrote, and has applied none of it twice.
    #[track_caller]
    pub fn assert_filled_on(&self, pod: &str) {
        let keys: Vec<String> = (0..1000).map(|number| format!("filled:{number}")).collect();
        let found: (u32, Option<u32>) = redis::pipe().exists(keys).get("filled").query(&mut self.admin(pod)).unwrap();
        assert_eq!(found, (1000, Some(1000)), "the keys and the counter on {pod}");
    }

    #[track_caller]
    pub fn assert_filled(&self) {
        self.pod_instances().keys().for_each(|pod| self.assert_filled_on(pod));
    }

    #[track_caller]
    pub fn engine(&self, pod: &str) -> Process {
        let named = |name| self.env.lab.pod_processes(&self.env.namespace, pod, name).unwrap();
        named("valkey-server").into_iter().chain(named("redis-server")).next().expect("the pod has an engine").process
    }

    /// The agent's main process. The first `larder-agent` process is the container's init.
    #[track_caller]
    pub fn agent(&self, pod: &str) -> Process {
        self.env.lab.pod_processes(&self.env.namespace, pod, "larder-agent").unwrap().remove(1).process
    }

    /// Runs a script that takes memory until the kernel kills the engine.
    #[track_caller]
    pub fn exhaust_memory(&self, pod: &str) {
        let script = "local t, s = {}, string.rep('x', 1e6) for i = 1, 1e9 do t[i] = s .. i end";
        let end = cmd("EVAL").arg(script).arg(0).exec(&mut self.admin(pod)).unwrap_err();
        assert!(end.is_connection_dropped(), "{end}");
    }

    #[track_caller]
    pub fn switch_to(&self, pod: &str) {
        self.wait_ready();
        let served = self.request("switchover", &format!("{pod}@{}", self.epoch()));
        assert_eq!(served["outcome"], "Done", "{served}");
        self.wait_ready();
        assert_eq!(self.primary(), pod);
    }

    /// Sets a request's annotation, waits until the request has finished, and returns its entry in `status.requests`.
    #[track_caller]
    pub fn request(&self, kind: &str, value: &str) -> Value {
        self.annotate(kind, Some(value));
        eventually(&format!("the {kind} to be served"), || {
            let served = self.try_get()?["status"]["requests"][kind].take();
            ensure!(served["token"] == value && served["outcome"] != "Accepted", "{served}");
            Ok(served)
        })
    }
}
