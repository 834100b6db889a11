//! The main loop's part in backups, restores and moving in.

use larder_protocol::transfer::{Following, Source, SourceLink, Task, Verb};
use larder_telemetry::event;
use tracing::{info, warn};

use super::Shell;
use crate::redis::{engine::Upstream, restore::Stage, source::Follower, tasks::Outcome, traces};

impl Shell {
    /// To be called when the settings or the Lease may have changed.
    pub(super) fn review_transfers(&mut self) {
        let epoch = self.node.record().map(|record| record.epoch);
        if self.restore.review(self.settings.restoring, epoch) {
            self.tasks.drop_restores(None);
            self.report_tasks();
        }
        if self.follower.as_ref().is_some_and(|follower| Some(follower.epoch) != epoch) {
            self.drop_follower();
        }
        self.follower.iter().filter(|_| !self.settings.following).for_each(Follower::cut_over);
        let otherwise = if self.settings.following { Upstream::Awaited } else { Upstream::Nobody };
        self.engine.obey(self.follower.as_ref().map_or(otherwise, Follower::upstream));
    }

    pub(super) fn start_task(&mut self, task: Task) {
        if task.work.verb == Verb::Restore {
            match &self.restore.stage {
                Stage::Over => return,
                // The spec has changed, so this pod must not win the election with the old file.
                Stage::Placed(id) if *id != task.id => return self.engine.kill(),
                Stage::Placed(_) | Stage::Waiting => self.tasks.drop_restores(Some(&task.id)),
            }
        }
        self.tasks.start(task);
        self.report_tasks();
    }

    pub(super) fn end_task(&mut self, id: &str, outcome: Outcome) {
        let succeeded = outcome.is_ok();
        if self.tasks.end(id, outcome) == Some(Verb::Restore)
            && succeeded
            && let Err(error) = self.restore.place(id)
        {
            self.tasks.end(id, Err(format!("cannot put the file in place: {error}")));
        }
        self.report_tasks();
    }

    pub(super) fn refuse_download(&mut self, id: &str, error: &anyhow::Error) {
        self.restore.discard();
        self.tasks.end(id, Err(format!("the engine cannot load the file: {error:#}")));
        self.report_tasks();
    }

    fn report_tasks(&self) {
        let tasks = self.tasks.progress();
        self.report.send_if_modified(|report| std::mem::replace(&mut report.tasks, tasks.clone()) != tasks);
    }

    pub(super) fn follow(&mut self, epoch: u64, source: Source) {
        let is_known = self.follower.as_ref().is_some_and(|it| (it.epoch, &*it.source) == (epoch, &source));
        if is_known || !self.settings.following || self.node.record().is_none_or(|record| record.epoch != epoch) {
            return;
        }
        self.drop_follower();
        let _entered = traces::span(self.traces.context()).entered();
        info!(event = event::TRANSFER, "following the source {}:{}", source.host, source.port);
        let follower = Follower::start(epoch, source, self.events.clone());
        self.follower = follower.inspect_err(|error| warn!(%error, "cannot listen on loopback")).ok();
        self.review_transfers();
    }

    pub(super) fn hear_of_source(&mut self, following: Following) {
        let is_current = self.follower.as_ref().is_some_and(|it| it.source.revision == following.revision);
        if !is_current || self.report.borrow().following.as_ref() == Some(&following) {
            return;
        }
        traces::span(self.traces.context()).in_scope(|| match &following.link {
            SourceLink::Copying => info!(event = event::TRANSFER, "copying the source's data"),
            SourceLink::Up => info!(event = event::TRANSFER, "in sync with the source"),
            SourceLink::Failed(error) => warn!(event = event::TRANSFER, error, "cannot follow the source"),
        });
        self.report.send_modify(|report| report.following = Some(following));
    }

    pub(super) fn cut_over(&mut self) {
        traces::span(self.traces.context())
            .in_scope(|| info!(event = event::TRANSFER, "left the source, to take writes"));
        self.drop_follower();
        self.review_transfers();
    }

    fn drop_follower(&mut self) {
        self.follower = None;
        self.report.send_if_modified(|report| report.following.take().is_some());
    }
}
