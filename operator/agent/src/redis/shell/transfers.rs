//! The main loop's part in restores and moving in.

use larder_protocol::transfer::{Following, Source, SourceLink};
use larder_telemetry::event;
use tracing::{info, warn};

use super::Shell;
use crate::redis::{engine::Upstream, source::Follower, traces};

impl Shell {
    /// To be called when the settings or the Lease may have changed.
    pub(super) fn review_transfers(&mut self) {
        let epoch = self.node.record().map(|record| record.epoch);
        self.agent.review_restore(epoch);
        if self.follower.as_ref().is_some_and(|follower| Some(follower.epoch) != epoch) {
            self.drop_follower();
        }
        self.follower.iter().filter(|_| !self.agent.settings.following).for_each(Follower::cut_over);
        let otherwise = if self.agent.settings.following { Upstream::Awaited } else { Upstream::Nobody };
        self.agent.engine.obey(self.follower.as_ref().map_or(otherwise, Follower::upstream));
    }

    pub(super) fn follow(&mut self, epoch: u64, source: Source) {
        let is_known = self.follower.as_ref().is_some_and(|it| (it.epoch, &*it.source) == (epoch, &source));
        if is_known || !self.agent.settings.following || self.node.record().is_none_or(|record| record.epoch != epoch) {
            return;
        }
        self.drop_follower();
        let _entered = traces::span(self.agent.traces.context()).entered();
        info!(event = event::TRANSFER, "following the source {}:{}", source.host, source.port);
        let follower = Follower::start(epoch, source, self.agent.events.clone());
        self.follower = follower.inspect_err(|error| warn!(%error, "cannot listen on loopback")).ok();
        self.review_transfers();
    }

    pub(super) fn hear_of_source(&mut self, following: Following) {
        let is_current = self.follower.as_ref().is_some_and(|it| it.source.revision == following.revision);
        if !is_current || self.agent.report.borrow().following.as_ref() == Some(&following) {
            return;
        }
        traces::span(self.agent.traces.context()).in_scope(|| match &following.link {
            SourceLink::Copying => info!(event = event::TRANSFER, "copying the source's data"),
            SourceLink::Up => info!(event = event::TRANSFER, "in sync with the source"),
            SourceLink::Failed(error) => warn!(event = event::TRANSFER, error, "cannot follow the source"),
        });
        self.agent.report.send_modify(|report| report.following = Some(following));
    }

    pub(super) fn cut_over(&mut self) {
        traces::span(self.agent.traces.context())
            .in_scope(|| info!(event = event::TRANSFER, "left the source, to take writes"));
        self.drop_follower();
        self.review_transfers();
    }

    fn drop_follower(&mut self) {
        self.follower = None;
        self.agent.report.send_if_modified(|report| report.following.take().is_some());
    }
}
