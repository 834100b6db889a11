//! The engine has one pause of writes, which the failover protocol and a move of slots both need.

use larder_protocol::failover::{PAUSE_TIME, Time};
use redis::{RedisResult, aio::MultiplexedConnection};

use crate::redis::{
    clock,
    engine::role::{pause, unpause},
};

/// It is kept behind a lock, which is held until the engine has answered.
#[derive(Default)]
pub struct WritePause {
    pub fenced: bool,
    pub moving: bool,
    /// When the engine was last told to pause, unless it has been told to go on since.
    since: Option<Time>,
}

impl WritePause {
    /// Also renews a pause before it ends by itself.
    pub async fn apply(&mut self, engine: &mut MultiplexedConnection) -> RedisResult<()> {
        let (wanted, now) = (self.fenced || self.moving, clock::now());
        if wanted && self.since.is_none_or(|since| now > since + PAUSE_TIME / 8) {
            // Set first, so that a pause whose reply is lost is still ended.
            let before = self.since.replace(now);
            pause().exec_async(engine).await.inspect_err(|_| self.since = before)?;
        } else if !wanted && self.since.is_some() {
            unpause().exec_async(engine).await?;
            self.since = None;
        }
        Ok(())
    }
}
