//! The pods' ServiceAccount, and its one permission: to read and patch the cluster's own Lease.

use k8s_openapi::{
    Resource,
    api::{
        coordination::v1::Lease,
        core::v1::ServiceAccount,
        rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject},
    },
};
use larder_api::names::Names;

use crate::kubernetes::{Child, Owner};

pub fn service_account(owner: &Owner, names: &Names) -> Child {
    owner.child(names.base(), ServiceAccount::default())
}

pub fn role(owner: &Owner, names: &Names) -> Child {
    let rule = PolicyRule {
        api_groups: Some(vec![Lease::GROUP.into()]),
        resources: Some(vec![Lease::URL_PATH_SEGMENT.into()]),
        resource_names: Some(vec![names.base().into()]),
        verbs: vec!["get".into(), "patch".into()],
        non_resource_urls: None,
    };
    owner.child(names.base(), Role { rules: Some(vec![rule]), ..Role::default() })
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
