//! Holds the children to those in testdata/children. A change there reaches every running cluster at the next upgrade.

use super::model::Model;
use crate::{
    kubernetes::testing::{Case, assert_children_match},
    runtime::Kind,
};

#[test]
fn each_spec_gets_the_recorded_children() {
    for (name, case) in Case::all(Kind::RedisCluster) {
        let mut model = Model::new(case.spec.clone());
        case.configure(&mut model.snapshot.config, &mut model.snapshot.resource);
        let resources = model.plan().resources.unwrap();
        let shared = resources.shared;
        let mut children = vec![shared.lease, shared.system_secret, shared.service_account, shared.connection_secret];
        children.extend(shared.user_secrets);
        children.extend([shared.role, shared.role_binding].into_iter().chain(shared.network_policy));
        children.extend(shared.shard_leases.into_iter().map(|plan| plan.lease));
        children.extend(
            shared.pod_services.services.into_iter().chain(shared.external_services).chain(shared.standby_service),
        );
        children.extend(shared.services.into_iter().chain(resources.budgets));
        children.extend(resources.statefulsets.iter().map(|it| it.desired.child(&model.snapshot.resource.owner)));
        assert_children_match(&name, children);
    }
}
