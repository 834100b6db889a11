//! Caches in use, which a change of the operator must not disturb.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use crate::{Habit, Memcached, RedisCluster, World, Writer};

pub struct Bystanders<'a> {
    pub cache: RedisCluster<'a>,
    pub pages: Memcached<'a>,
    before: [BTreeMap<String, (String, Value)>; 2],
    writer: Writer,
}

impl<'a> Bystanders<'a> {
    pub fn start(world: &'a World) -> Self {
        let cache = RedisCluster::create(world, "shop", json!({"replicas": 2, "storage": {"size": "1Gi"}}));
        let pages = Memcached::ready(world, "pages", json!({"replicas": 1, "config": {"threads": 2}}));
        cache.wait_ready();
        // A slow answer on a busy machine is no error of Larder's.
        let writer = Writer::start(&cache, Habit { timeout: Duration::from_secs(20), ..Habit::default() });
        Self { before: [cache.incarnations(), pages.incarnations()], cache, pages, writer }
    }

    /// Shows that the operator which runs now looks after caches that another has made.
    #[track_caller]
    pub fn assert_served(&self) {
        let service = format!("{}-ro", self.cache.base);
        self.cache.world.kubectl(&["delete", "service", &service]);
        crate::eventually("the read Service to be repaired", || self.cache.world.try_get("service", &service));
        self.cache.wait_ready();
        self.pages.wait_ready();
    }

    #[track_caller]
    pub fn assert_undisturbed(self) {
        let ledger = self.writer.finish();
        assert!(ledger.failures.is_empty(), "{} writes failed: {:?}", ledger.failures.len(), ledger.failures.first());
        ledger.assert_nothing_lost(&self.cache);
        assert_eq!([self.cache.incarnations(), self.pages.incarnations()], self.before, "a cache pod has restarted");
        assert_eq!(self.pages.setting("num_threads"), 2);
        // The operator can still steer the older agents.
        self.cache.switch_to(&self.cache.replicas()[0]);
    }
}
