//! `fleet rollout`: the clusters of a ring together, and the rings one after another.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    catalog::Verified,
    file::{Fleet, Ring},
    judge::{self, Errors, Verdict},
    manifests::Manifests,
    member::{Member, text},
    say,
    snapshot::{RECORD, Record, Snapshot},
};

const POLL: Duration = Duration::from_secs(3);
/// A cluster that fails to answer so many times in a row is unreachable.
const TRIES: u32 = 3;

pub async fn run(fleet: &Fleet, kubeconfig: Option<&Path>, dry_run: bool) -> Result<()> {
    let catalog = Verified::check(&fleet.catalog)?;
    say(format!("verified {}", catalog.image));
    for ring in &fleet.rings {
        catalog.version_for(ring)?;
    }
    for cluster in fleet.clusters.iter().filter(|cluster| fleet.ring_of(cluster).is_none()) {
        say(format!("{}: is in no ring, and is left as it is", cluster.context));
    }
    for ring in &fleet.rings {
        let rolled = roll(fleet, ring, &catalog, kubeconfig, dry_run).await;
        rolled.with_context(|| format!("stopped in ring {}, before any later one", ring.name))?;
    }
    say(if dry_run { "nothing was changed" } else { "every ring is done" });
    Ok(())
}

async fn roll(fleet: &Fleet, ring: &Ring, catalog: &Verified, kubeconfig: Option<&Path>, dry_run: bool) -> Result<()> {
    let version = catalog.version_for(ring)?;
    say(format!("ring {}: {version} from {}", ring.name, ring.channel));
    let (by_olm, by_helm): (Vec<_>, Vec<_>) = fleet.members(ring).into_iter().partition(|it| it.helm.is_none());
    by_helm.iter().for_each(|it| say(format!("{}: is left to Helm; see `fleet render`", it.context)));
    // None is changed unless all of the ring answer.
    let look = async |context: &String| {
        let begin = async {
            let member = Member::connect(kubeconfig, context, &fleet.namespace).await?;
            let seen = Snapshot::take(&member).await?;
            ensure!(seen.has_olm, "it has no OLM; if Helm installs Larder there, give the cluster `helm: {{}}`");
            let record = seen.record_for(&catalog.image, version);
            anyhow::Ok(Upgrade { member, ring, record, seen, said: String::new() })
        };
        begin.await.context(context.clone())
    };
    let upgrades = try_join_all(by_olm.iter().map(|cluster| look(&cluster.context))).await?;
    let finish = async |upgrade: Upgrade| {
        let context = upgrade.member.context.clone();
        upgrade.run(dry_run).await.context(context)
    };
    try_join_all(upgrades.into_iter().map(finish)).await.map(drop)
}

struct Upgrade<'a> {
    member: Member,
    ring: &'a Ring,
    record: Record,
    seen: Snapshot,
    said: String,
}

impl Upgrade<'_> {
    async fn run(mut self, dry_run: bool) -> Result<()> {
        if self.record.soaked && judge::upgrade(&self.seen, &self.record) == Verdict::Good {
            self.tell(format!("has soaked {} already", self.record.version));
            return self.pin(dry_run).await;
        }
        self.record.soaked = false;
        self.pin(dry_run).await?;
        let from = self.seen.subscription["status"]["installedCSV"].as_str().unwrap_or("nothing");
        let verb = if dry_run { "would pin" } else { "pinned" };
        self.tell(format!("{verb} the catalog, to go from {from} to larder.v{}", self.record.version));
        if dry_run {
            return self.subscribe(dry_run).await;
        }
        // A Subscription that came first would install what the old catalog offers, which may be what is being left.
        self.wait_for(judge::catalog).await?;
        self.subscribe(false).await?;
        self.wait_for(judge::health).await?;
        self.soak().await?;
        self.wait_for(judge::health).await?;
        self.record.soaked = true;
        self.pin(false).await?;
        self.tell("is done".into());
        Ok(())
    }

    fn tell(&mut self, line: String) {
        if line != self.said {
            say(format!("{}: {line}", self.member.context));
            self.said = line;
        }
    }

    fn manifests(&self) -> Manifests {
        Manifests::new(&self.member.namespace, self.ring, &self.record.catalog)
    }

    async fn pin(&self, dry_run: bool) -> Result<()> {
        let Manifests { namespace, group, mut source, .. } = self.manifests();
        source["metadata"]["annotations"] = json!({RECORD: json!(self.record).to_string()});
        // OLM stops at a second group in a namespace.
        let missing = [namespace, group].into_iter().filter(|_| !self.seen.has_group);
        for object in missing.chain([source]) {
            self.member.apply(&object, dry_run).await?;
        }
        Ok(())
    }

    async fn subscribe(&self, dry_run: bool) -> Result<()> {
        let mut subscription = self.manifests().subscription;
        // OLM stops at a second Subscription to a package.
        if let Some(name) = self.seen.subscription["metadata"].get("name") {
            subscription["metadata"]["name"] = name.clone();
        }
        self.member.apply(&subscription, dry_run).await
    }

    async fn look_again(&mut self) -> Result<()> {
        self.seen = patiently(async || Snapshot::take(&self.member).await).await?;
        Ok(())
    }

    async fn wait_for(&mut self, judge: fn(&Snapshot, &Record) -> Verdict) -> Result<()> {
        let deadline = Instant::now() + self.ring.timeout;
        loop {
            self.look_again().await?;
            let cause = match judge(&self.seen, &self.record) {
                Verdict::Failed(why) => bail!("{why}"),
                Verdict::Waiting(why) => why,
                Verdict::Good => return Ok(()),
            };
            ensure!(Instant::now() < deadline, "not done after {:?}: {cause}", self.ring.timeout);
            self.tell(format!("waiting: {cause}"));
            sleep(POLL).await;
        }
    }

    async fn soak(&mut self) -> Result<()> {
        let allowed = judge::expected_errors(&self.record, self.ring.soak).saturating_add(self.ring.tolerated_errors);
        let mut errors = Errors::default();
        self.count(&mut errors).await?;
        let (start, end) = (errors.clone(), Instant::now() + self.ring.soak);
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.tell(format!("soaking, {} min left", left.as_secs().div_ceil(60)));
            sleep(left.min(POLL)).await;
            self.look_again().await?;
            if let Verdict::Failed(why) = judge::upgrade(&self.seen, &self.record) {
                bail!("{why}");
            }
            if let Some(cache) = judge::setback(&self.seen, &self.record, true) {
                bail!("{} is no longer Ready: {}", cache.id, cache.message);
            }
            self.count(&mut errors).await?;
            let rise = errors.rise_since(&start);
            ensure!(rise <= allowed, "reconcile errors rose by {rise} in the soak; the operator's log has them");
        }
        Ok(())
    }

    async fn count(&mut self, errors: &mut Errors) -> Result<()> {
        for tries_left in (0..TRIES).rev() {
            match self.try_count(errors).await {
                Err(_) if tries_left > 0 => sleep(POLL).await,
                outcome => return outcome,
            }
            // A pod may have been moved.
            self.look_again().await?;
        }
        Ok(())
    }

    async fn try_count(&self, errors: &mut Errors) -> Result<()> {
        let ready: Vec<_> = self.seen.pods.iter().filter_map(|pod| Some((pod, judge::metrics_port(pod)?))).collect();
        ensure!(!ready.is_empty(), "no operator pod is ready");
        for (pod, port) in ready {
            errors.add(pod, &self.member.metrics(text(&pod["metadata"]["name"]), port).await?);
        }
        Ok(())
    }
}

async fn patiently<T>(call: impl AsyncFn() -> Result<T>) -> Result<T> {
    for _ in 1..TRIES {
        if let Ok(value) = call().await {
            return Ok(value);
        }
        sleep(POLL).await;
    }
    call().await
}
