//! Deletes the hold of a cluster that no longer exists.

use crate::{
    rediscluster::plan::HoldRelease,
    runtime::{Api, Kind, Result},
};

pub async fn release_hold(api: &Api, HoldRelease { hold, children }: HoldRelease) -> Result<()> {
    match api.because("its cluster is gone").delete(Kind::Lease, &hold.key, &hold.uid, children).await {
        Err(error) if error.code() != Some(404) => Err(error),
        _ => Ok(()),
    }
}
