//! Caches in use, which a change of the operator must not disturb.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use crate::{Memcached, RedisCluster, TestEnv, Writer, WriterOptions};

pub struct LiveCaches<'a> {
    pub cache: RedisCluster<'a>,
    pub pages: Memcached<'a>,
    before: [BTreeMap<String, (String, Value)>; 2],
    writer: Writer,
}

impl<'a> LiveCaches<'a> {
    pub fn start(env: &'a TestEnv) -> Self {
        let cache = RedisCluster::create(env, "shop", json!({"replicas": 2, "storage": {"size": "1Gi"}}));
        let pages = Memcached::ready(env, "pages", json!({"replicas": 1, "config": {"threads": 2}}));
        cache.wait_ready();
        // A slow answer on a busy machine is no error of Larder's.
        let writer =
            Writer::start(&cache, WriterOptions { timeout: Duration::from_secs(20), ..WriterOptions::default() });
        Self { before: [cache.pod_instances(), pages.pod_instances()], cache, pages, writer }
    }

    /// Shows that the operator which runs now looks after caches that another has made.
    #[track_caller]
    pub fn assert_reconciled(&self) {
        let service = format!("{}-ro", self.cache.base);
        self.cache.env.kubectl(&["delete", "service", &service]);
        crate::eventually("the read Service to be repaired", || self.cache.env.try_get("service", &service));
        self.cache.wait_ready();
        self.pages.wait_ready();
    }

    #[track_caller]
    pub fn assert_undisturbed(self) {
        let history = self.writer.finish();
        assert!(
            history.failures.is_empty(),
            "{} writes failed: {:?}",
            history.failures.len(),
            history.failures.first()
        );
        history.assert_nothing_lost(&self.cache);
        assert_eq!([self.cache.pod_instances(), self.pages.pod_instances()], self.before, "a cache pod has restarted");
        assert_eq!(self.pages.setting("num_threads"), 2);
        // The operator can still steer the older agents.
        self.cache.switch_to(&self.cache.replicas()[0]);
    }
}
