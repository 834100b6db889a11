//! Requests to one API server, each with a timeout.

use std::{fmt, time::Duration};

use anyhow::{Result, anyhow};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Client,
    api::{ListParams, Patch, PatchParams},
    core::{ObjectList, Request},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::pod::PodExt;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);

/// The label selector of the operator's pods.
pub const OPERATOR_SELECTOR: &str = "app.kubernetes.io/name=larder,app.kubernetes.io/component=operator";

#[derive(Clone)]
pub struct ApiConnection {
    pub client: Client,
    pub namespace: String,
    pub timeout: Duration,
    pub metrics_timeout: Duration,
}

/// The URL path of a collection, in one namespace or in all.
pub fn collection(api_version: &str, namespace: Option<&str>, plural: &str) -> String {
    let root = if api_version == "v1" { "api" } else { "apis" };
    format!("/{root}/{api_version}{}/{plural}", namespace.map(|it| format!("/namespaces/{it}")).unwrap_or_default())
}

/// An error response from the API server. It displays as the server's message alone.
#[derive(Debug)]
struct ApiError {
    code: u16,
    message: String,
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message.trim())
    }
}

impl std::error::Error for ApiError {}

pub fn is_not_found(error: &anyhow::Error) -> bool {
    error.downcast_ref::<ApiError>().is_some_and(|it| it.code == 404)
}

/// Waits for the response to a request, and shortens the client's errors for the user.
pub async fn with_timeout<T>(timeout: Duration, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    match tokio::time::timeout(timeout, request).await {
        Ok(Ok(response)) => Ok(response),
        Ok(Err(kube::Error::Api(status))) => Err(ApiError { code: status.code, message: status.message }.into()),
        Ok(Err(other)) => Err(anyhow!("cannot reach the API server: {}", anyhow!(other).root_cause())),
        Err(_) => Err(anyhow!("the API server did not answer within {timeout:?}")),
    }
}

impl ApiConnection {
    pub async fn get<K: DeserializeOwned>(&self, collection: &str, name: &str) -> Result<K> {
        let request = Request::new(collection).get(name, &Default::default())?;
        with_timeout(self.timeout, self.client.request(request)).await
    }

    /// `None` if the object does not exist.
    pub async fn find<K: DeserializeOwned>(&self, collection: &str, name: &str) -> Result<Option<K>> {
        match self.get(collection, name).await {
            Err(error) if is_not_found(&error) => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn list<K: DeserializeOwned + Clone>(&self, collection: &str, params: &ListParams) -> Result<Vec<K>> {
        let request = Request::new(collection).list(params)?;
        let list: ObjectList<K> = with_timeout(self.timeout, self.client.request(request)).await?;
        Ok(list.items)
    }

    pub async fn create<K: Serialize + DeserializeOwned>(&self, collection: &str, object: &K) -> Result<K> {
        let request = Request::new(collection).create(&Default::default(), serde_json::to_vec(object)?)?;
        with_timeout(self.timeout, self.client.request(request)).await
    }

    pub async fn patch(
        &self,
        collection: &str,
        name: &str,
        params: &PatchParams,
        patch: Patch<impl Serialize>,
    ) -> Result<()> {
        let request = Request::new(collection).patch(name, params, &patch)?;
        with_timeout(self.timeout, self.client.request_text(request)).await.map(drop)
    }

    /// Succeeds if the object does not exist.
    pub async fn delete(&self, collection: &str, name: &str) -> Result<()> {
        let request = Request::new(collection).delete(name, &Default::default())?;
        let deleted = with_timeout(self.timeout, self.client.request_text(request)).await;
        deleted.map(drop).or_else(|error| if is_not_found(&error) { Ok(()) } else { Err(error) })
    }

    /// Scrapes a pod through the API server's proxy, which needs the permission `get pods/proxy`.
    pub async fn metrics(&self, pod: &Pod, port: u16) -> Result<String> {
        let pods = collection("v1", pod.metadata.namespace.as_deref(), "pods");
        let request = Request::new(pods).get_subresource("proxy/metrics", &format!("{}:{port}", pod.name()))?;
        with_timeout(self.metrics_timeout, self.client.request_text(request)).await
    }
}
