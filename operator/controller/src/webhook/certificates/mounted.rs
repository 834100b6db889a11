//! A certificate in files, which someone else renews.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};

use super::serving::ServingCertificate;
use crate::observability::endpoints::NotReady;

/// Polled, since the kubelet swaps a whole folder behind a link, which file events report badly.
const POLL: Duration = Duration::from_secs(1);

pub async fn follow_files(folder: PathBuf, serving: Arc<ServingCertificate>, hold: NotReady) {
    let (mut hold, mut last) = (Some(hold), None);
    loop {
        let files = read_pair(&folder).map_err(|error| format!("{error:#}"));
        if last.as_ref() != Some(&files) {
            let put = |(chain, key): (Vec<u8>, Vec<u8>)| serving.put(&chain, &key).map_err(|it| format!("{it:#}"));
            match files.clone().and_then(put) {
                Ok(()) => drop(hold.take()),
                Err(error) => tracing::warn!(error, folder = %folder.display(), "the mounted certificate is unusable"),
            }
            last = Some(files);
        }
        tokio::time::sleep(POLL).await;
    }
}

fn read_pair(folder: &Path) -> Result<(Vec<u8>, Vec<u8>)> {
    let read = |name| std::fs::read(folder.join(name)).with_context(|| format!("cannot read {name}"));
    Ok((read("tls.crt")?, read("tls.key")?))
}
