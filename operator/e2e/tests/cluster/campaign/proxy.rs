//! A proxy between an operator and the real API server, which injects faults into the calls that a policy picks.

use std::{
    collections::HashMap,
    future::pending,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    body::{Body, Bytes, to_bytes},
    extract::{Request, State},
    http::{Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use larder_e2e::operator;
use serde_json::{Value, json};
use tokio::{net::TcpListener, runtime::Runtime, sync::Notify, time::sleep};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Get,
    List,
    Watch,
    Write,
    /// Any call about the leader's Lease.
    LeaderElection,
}

#[derive(Clone)]
pub enum Treatment {
    Pass,
    Refuse(u16),
    /// The request is not forwarded, and no response comes.
    DropRequest,
    /// The request is carried out, but no response comes.
    DropResponse,
    /// If the request succeeds, this function is called and no response comes.
    DropResponseThen(Arc<dyn Fn() + Send + Sync>),
    /// A list gets its previous response again, as from an API server that lags.
    Stale,
    /// Each event of a watch is delayed by this long.
    Lag(Duration),
    /// A watch of this resource brings no event. Others pass.
    Mute(&'static str),
    /// A watch is closed after this long.
    End(Duration),
    /// A watch is told that its version is too old.
    Expire,
}

type Policy = Box<dyn FnMut(Call) -> Treatment + Send>;

struct Shared {
    api_server: kube::Client,
    policy: Mutex<Policy>,
    calls: Mutex<Vec<Call>>,
    lists: Mutex<HashMap<String, Bytes>>,
    new_policy: Notify,
}

pub struct Proxy {
    pub address: SocketAddr,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

impl Proxy {
    /// The proxy impersonates the operator's ServiceAccount.
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (address, shared) = runtime.block_on(async {
            let mut config = kube::Config::infer().await.unwrap();
            (config.auth_info.impersonate, config.default_retry) = (Some(operator::ACCOUNT.into()), false);
            let shared = Arc::new(Shared {
                api_server: config.try_into().unwrap(),
                policy: Mutex::new(Box::new(|_| Treatment::Pass)),
                calls: Mutex::default(),
                lists: Mutex::default(),
                new_policy: Notify::new(),
            });
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
            let address = listener.local_addr().unwrap();
            tokio::spawn(
                axum::serve(listener, axum::Router::new().fallback(handle).with_state(shared.clone())).into_future(),
            );
            (address, shared)
        });
        Self { address, shared, _runtime: runtime }
    }

    /// Also closes the open watches, so that the new policy applies when they reconnect.
    pub fn set_policy(&self, policy: impl FnMut(Call) -> Treatment + Send + 'static) {
        *self.shared.policy.lock().unwrap() = Box::new(policy);
        self.shared.new_policy.notify_waiters();
    }

    /// The calls that arrived since the last `take_calls`.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.shared.calls.lock().unwrap())
    }
}

fn classify(request: &Request) -> Call {
    let query = request.uri().query().unwrap_or_default();
    match *request.method() {
        _ if request.uri().path().ends_with("/larder-leader") => Call::LeaderElection,
        // No other Lease is created with a POST.
        Method::POST if request.uri().path().ends_with("/leases") => Call::LeaderElection,
        Method::GET if query.contains("watch=true") => Call::Watch,
        Method::GET if query.contains("limit=") => Call::List,
        Method::GET => Call::Get,
        _ => Call::Write,
    }
}

fn failure(code: u16) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": "Proxy", "message": "the proxy says no"})
}

async fn handle(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (call, uri) = (classify(&request), request.uri().to_string());
    shared.calls.lock().unwrap().push(call);
    let path = request.uri().path().to_owned();
    let treatment = (shared.policy.lock().unwrap())(call);
    let earlier = shared.lists.lock().unwrap().get(&uri).cloned();
    match (&treatment, earlier) {
        (Treatment::Refuse(code), _) => {
            return (StatusCode::from_u16(*code).unwrap(), failure(*code).to_string()).into_response();
        }
        (Treatment::DropRequest, _) => pending().await,
        (Treatment::Expire, _) => {
            return format!("{}\n", json!({"type": "ERROR", "object": failure(410)})).into_response();
        }
        (Treatment::Stale, Some(earlier)) => return earlier.into_response(),
        _ => {}
    }
    let Ok((status, body)) = forward(&shared, request).await else { return StatusCode::BAD_GATEWAY.into_response() };
    let (lag, life) = match treatment {
        Treatment::DropResponse => pending().await,
        Treatment::DropResponseThen(hook) if status.is_success() => {
            hook();
            pending().await
        }
        Treatment::Lag(lag) => (lag, Duration::MAX),
        Treatment::Mute(resource) if path.ends_with(resource) => (Duration::MAX, Duration::MAX),
        Treatment::End(life) => (Duration::ZERO, life),
        _ => (Duration::ZERO, Duration::MAX),
    };
    if call == Call::List && status.is_success() {
        let Ok(list) = to_bytes(body, usize::MAX).await else { return StatusCode::BAD_GATEWAY.into_response() };
        shared.lists.lock().unwrap().insert(uri, list.clone());
        return list.into_response();
    }
    if call != Call::Watch {
        return (status, body).into_response();
    }
    let end = async move { _ = tokio::time::timeout(life, shared.new_policy.notified()).await };
    let events = body.into_data_stream().then(move |event| async move {
        sleep(lag).await;
        event
    });
    (status, Body::from_stream(events.take_until(end))).into_response()
}

async fn forward(shared: &Shared, request: Request) -> anyhow::Result<(StatusCode, Body)> {
    let (mut head, body) = request.into_parts();
    head.headers.remove(header::HOST);
    let request = Request::from_parts(head, to_bytes(body, usize::MAX).await?.into());
    let answer = shared.api_server.send(request).await?;
    Ok((answer.status(), Body::new(answer.into_body())))
}
