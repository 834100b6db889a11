//! The pods' ServiceAccount, and its permission to read and patch the cluster's own Leases, and the Services that lead to its primary.

use k8s_openapi::{
    Resource,
    api::{
        coordination::v1::Lease,
        core::v1::{Service, ServiceAccount},
        rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject},
    },
};
use larder_api::names::Names;

use crate::kubernetes::{Child, Owner};

pub fn service_account(owner: &Owner, names: &Names) -> Child {
    owner.child(names.base(), ServiceAccount::default())
}

pub fn role(owner: &Owner, names: &Names, leases: Vec<String>, routed_services: Vec<String>) -> Child {
    let rule = |group: &str, resource: &str, objects| PolicyRule {
        api_groups: Some(vec![group.into()]),
        resources: Some(vec![resource.into()]),
        resource_names: Some(objects),
        verbs: vec!["get".into(), "patch".into()],
        non_resource_urls: None,
    };
    let mut rules = vec![rule(Lease::GROUP, Lease::URL_PATH_SEGMENT, leases)];
    rules.extend(
        (!routed_services.is_empty()).then(|| rule(Service::GROUP, Service::URL_PATH_SEGMENT, routed_services)),
    );
    owner.child(names.base(), Role { rules: Some(rules), ..Role::default() })
}

pub fn role_binding(owner: &Owner, names: &Names) -> Child {
    let role_ref = RoleRef { api_group: Role::GROUP.into(), kind: Role::KIND.into(), name: names.base().into() };
    let account = Subject {
        kind: ServiceAccount::KIND.into(),
        name: names.base().into(),
        namespace: Some(owner.key.namespace.clone()),
        api_group: None,
    };
    owner.child(names.base(), RoleBinding { role_ref, subjects: Some(vec![account]), ..RoleBinding::default() })
}
