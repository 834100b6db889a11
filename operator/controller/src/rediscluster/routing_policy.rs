//! The admission policy under which a primary's agent may route the write Service while no operator runs.
//!
//! RBAC can only allow every change to a Service. With that, a compromised cache pod could expose other pods, or take
//! over addresses. The policy allows one change: a pod may select itself.
//!
//! The operator creates it, and not the chart. OLM cannot install one, and it must outlive an uninstall, as the pods and
//! their Roles do.

use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, MatchResources, NamedRuleWithOperations, ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding, ValidatingAdmissionPolicyBindingSpec, ValidatingAdmissionPolicySpec, Validation,
};
use kube::api::ObjectMeta;
use larder_api::{
    names::{KIND_LABEL, NAME_LABEL},
    rbac::ROUTING_POLICY,
};
use larder_protocol::record::{POD_NAME_LABEL, ROUTED_EPOCH};
use serde_json::json;
use tokio::{
    sync::Notify,
    time::{Duration, sleep},
};

use crate::{
    kubernetes::differences,
    runtime::{Api, Key, Kind, KnownKind, Result, watch},
};

const RETRY: Duration = Duration::from_secs(2);

/// Returns false if the operator is not allowed to, as when it serves only some namespaces and has no cluster-wide rights.
pub async fn install(api: &Api) -> bool {
    loop {
        let result = async { apply(api, policy()).await.and(apply(api, binding()).await) };
        match result.await {
            Ok(()) => return true,
            Err(error) if error.is_rejection() || error.code() == Some(404) => {
                tracing::warn!(%error, "no admission policy for routing, so a failover needs a running operator");
                return false;
            }
            Err(error) => tracing::warn!(%error, "cannot install the admission policy for routing"),
        }
        sleep(RETRY).await;
    }
}

/// Repairs the policy whenever someone edits or deletes it. Never returns.
pub async fn keep(api: Api) {
    let changed = Notify::new();
    let watch = |kind| watch::one(&api, kind, Key::global(ROUTING_POLICY), &changed);
    let repair = async {
        loop {
            changed.notified().await;
            install(&api).await;
            // Two versions of the operator may disagree about it during an upgrade.
            sleep(RETRY).await;
        }
    };
    futures::join!(watch(Kind::ValidatingAdmissionPolicy), watch(Kind::ValidatingAdmissionPolicyBinding), repair);
}

async fn apply<K: KnownKind>(api: &Api, object: K) -> Result<()> {
    let key = Key::global(ROUTING_POLICY);
    if api
        .get_raw(K::KIND, &key)
        .await?
        .is_none_or(|live| !differences(&json!(object), &json!(live.parse())).is_empty())
    {
        api.apply(K::KIND, &key, &object).await?;
    }
    Ok(())
}

fn metadata() -> ObjectMeta {
    let labels = [("app.kubernetes.io/managed-by".into(), "larder".into())];
    ObjectMeta { name: Some(ROUTING_POLICY.into()), labels: Some(labels.into()), ..ObjectMeta::default() }
}

/// CEL for: the maps at this path are the same before and after, except for one key.
fn same_except(path: &str, key: &str) -> String {
    let (new, old) = (format!("dyn(object.{path})"), format!("dyn(oldObject.{path})"));
    format!(
        "{new}.all(key, key == '{key}' || (key in {old} && {new}[key] == {old}[key])) && {old}.all(key, key in {new})"
    )
}

fn policy() -> ValidatingAdmissionPolicy {
    let list = |item: &str| Some(vec![item.to_owned()]);
    let updates_of_services = NamedRuleWithOperations {
        api_groups: list(""),
        api_versions: list("v1"),
        operations: list("UPDATE"),
        resources: list("services"),
        ..NamedRuleWithOperations::default()
    };
    // A cache's ServiceAccount has the name of its write Service.
    let by_a_cache_pod = format!(
        "request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + request.name \
         && oldObject.metadata.?labels[?'{KIND_LABEL}'].orValue('') == 'RedisCluster'"
    );
    let selects_itself = format!(
        "object.spec.selector == {{'{KIND_LABEL}': dyn('RedisCluster'), '{NAME_LABEL}': dyn(oldObject.metadata.labels['{NAME_LABEL}']), \
         '{POD_NAME_LABEL}': dyn(request.userInfo.extra['authentication.kubernetes.io/pod-name'][0])}}"
    );
    let unchanged = |field| format!("object.metadata.?{field} == oldObject.metadata.?{field}");
    let rules = [selects_itself, same_except("spec", "selector"), same_except("metadata.annotations", ROUTED_EPOCH)];
    let validation = |expression| Validation {
        expression,
        message: Some("a cache pod may only point its write Service at itself".into()),
        reason: Some("Forbidden".into()),
        message_expression: None,
    };
    let validations =
        rules.into_iter().chain(["labels", "ownerReferences", "finalizers"].map(unchanged)).map(validation);
    let spec = ValidatingAdmissionPolicySpec {
        failure_policy: Some("Fail".into()),
        match_constraints: Some(MatchResources {
            resource_rules: Some(vec![updates_of_services]),
            ..MatchResources::default()
        }),
        match_conditions: Some(vec![MatchCondition { name: "by-a-cache-pod".into(), expression: by_a_cache_pod }]),
        validations: Some(validations.collect()),
        ..ValidatingAdmissionPolicySpec::default()
    };
    ValidatingAdmissionPolicy { metadata: metadata(), spec: Some(spec), status: None }
}

fn binding() -> ValidatingAdmissionPolicyBinding {
    let spec = ValidatingAdmissionPolicyBindingSpec {
        policy_name: Some(ROUTING_POLICY.into()),
        validation_actions: Some(vec!["Deny".into()]),
        ..ValidatingAdmissionPolicyBindingSpec::default()
    };
    ValidatingAdmissionPolicyBinding { metadata: metadata(), spec: Some(spec) }
}
