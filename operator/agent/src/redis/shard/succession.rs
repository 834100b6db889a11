//! A primary's own search for a successor, so that neither a drain nor a crash waits for the operator.

use std::{net::IpAddr, time::Duration};

use futures::future::join_all;
use larder_protocol::{
    record::pod_order,
    shards::{Data, Node, Order, Succession, View},
    wire::{Command, Frame},
};
use larder_telemetry::event;
use tokio::{
    task::JoinHandle,
    time::{Instant, timeout},
};
use tracing::{Instrument, info, warn};

use super::peers::{Call, Peers};
use crate::redis::agent::Agent;

const PATIENCE: Duration = Duration::from_secs(2);
/// A replica takes at most the engine's five seconds over a handover, and a second one must not run beside it.
const HANDOVER_TIME: Duration = Duration::from_secs(6);
const SEARCH_AGAIN: Duration = Duration::from_millis(500);
/// After a handover, so that clients are redirected and not cut off.
const LINGER: Duration = Duration::from_secs(1);

/// Asks the best replica in this view to take its primary's place. Gives whether there was one.
pub async fn pass_on(peers: Peers, view: View, how: Succession) -> bool {
    let candidate = async |address: IpAddr| {
        let mut call = peers.call(address).await.ok()?;
        loop {
            let report = call.next_report().await.ok()?;
            let node = report.node.filter(|node| node.follows(&view.me.id) && report.status.ready)?;
            match how {
                Succession::Handover => return node.linked.then_some((call, node)),
                // Its offset is known once it has noticed.
                Succession::Takeover if node.linked => {}
                Succession::Takeover => return (node.data == Data::Fresh).then_some((call, node)),
            }
        }
    };
    let calls = view.my_replicas().filter_map(|replica| Some(timeout(PATIENCE, candidate(replica.address?))));
    let able = join_all(calls).await.into_iter().flatten().flatten();
    // As the operator would choose, so that both ask the same one.
    let best = able.min_by(|(a, x), (b, y)| y.rank().cmp(&x.rank()).then(pod_order(&a.pod).cmp(&pod_order(&b.pod))));
    let Some((Call { pod, mut link }, _)) = best else { return false };
    info!(event = event::HANDOVER, "asking {pod} to become the primary");
    let sent = link.send(&Frame::Command(Command::Shard(Order::Succeed { of: view.me.id.clone(), how }))).await;
    // Closed with reports unread, the link would be reset, and the order lost with it.
    let _ = timeout(SEARCH_AGAIN, async { while link.receive().await.is_ok() {} }).await;
    sent.is_ok()
}

/// From SIGTERM until the engine may stop.
pub struct Departure {
    began: Instant,
    limit: Duration,
    search: Option<JoinHandle<()>>,
    was_primary: Option<Instant>,
}

impl Departure {
    pub fn new(limit: Duration) -> Self {
        Self { began: Instant::now(), limit, search: None, was_primary: None }
    }

    /// Gives whether the engine may stop.
    pub fn advance(&mut self, node: Option<&Node>, agent: &Agent, peers: Peers) -> bool {
        let Some(node) = node.filter(|node| node.is_primary() && node.serving) else {
            return self.was_primary.is_none_or(|at| at.elapsed() > LINGER);
        };
        // A replica does not always inherit the marks of a half-moved slot.
        if (node.moving || !node.view.marks.is_empty()) && self.began.elapsed() < self.limit / 2 {
            return false;
        }
        if !node.owns_slots() {
            return true;
        }
        self.was_primary = Some(Instant::now());
        // A pod that returns is brought in by the operator, which has hung up if the cluster is being deleted.
        let shard = |pod: &str| pod.rsplit_once('-').map(|(shard, _)| shard.to_owned());
        let me = &agent.args.pod_name;
        let may_return =
            agent.has_operator() && agent.settings.pods.iter().any(|pod| pod != me && shard(pod) == shard(me));
        if self.began.elapsed() > self.limit || !(may_return || node.view.my_replicas().any(|it| it.answers)) {
            warn!(event = event::FENCE, "stepping down with no successor: the pod must stop");
            return true;
        }
        if self.search.as_ref().is_none_or(JoinHandle::is_finished) {
            let attempt = pass_on(peers, node.view.clone(), Succession::Handover);
            let search = async { tokio::time::sleep(if attempt.await { HANDOVER_TIME } else { SEARCH_AGAIN }).await };
            self.search = Some(tokio::spawn(search.in_current_span()));
        }
        false
    }
}
