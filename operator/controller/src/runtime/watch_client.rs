//! A client for one watcher, with a rate limit and a deadline. kube's watcher reconnects at once when a watch ends,
//! and waits for a list for ever.

use std::time::Duration;

use axum::http::{Request, Response};
use kube::{Client, client::Body};
use tokio::time::{Instant, sleep_until, timeout};
use tower::BoxError;

const BETWEEN_WATCHES: Duration = Duration::from_secs(1);
/// For a page of a list, or for a watch to begin.
const DEADLINE: Duration = Duration::from_secs(15);

pub(super) fn rate_limited(client: &Client) -> Client {
    let (client, mut next_watch) = (client.clone(), Instant::now());
    let service = tower::service_fn(move |request: Request<Body>| {
        let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
        let start = if is_watch { next_watch.max(Instant::now()) } else { Instant::now() };
        if is_watch {
            next_watch = start + BETWEEN_WATCHES;
        }
        let client = client.clone();
        async move {
            sleep_until(start).await;
            timeout(DEADLINE, exchange(client, request, is_watch)).await?
        }
    });
    Client::new(service, "")
}

async fn exchange(client: Client, request: Request<Body>, is_watch: bool) -> Result<Response<Body>, BoxError> {
    let (head, body) = client.send(request).await?.into_parts();
    Ok(Response::from_parts(head, if is_watch { body } else { body.collect_bytes().await?.into() }))
}
