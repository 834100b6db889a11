//! Which clusters a Placement selects, and in which order.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Expression, Selector};
use serde_json::{Value, json};

use crate::fleet::config::{FleetConfig, Ring};

pub fn spec(fleet: &FleetConfig, rings: &[&Ring]) -> Value {
    let by_labels = |selector: Selector| json!({"labelSelector": LabelSelector::from(selector)});
    let predicates =
        selectors(&fleet.rings, rings).into_iter().map(|it| json!({"requiredClusterSelector": by_labels(it)}));
    let groups =
        rings.iter().map(|it| json!({"groupName": it.name, "groupClusterSelector": by_labels(it.selector.clone())}));
    // Otherwise a cluster that is away would leave its ring, and the next ring would not wait for it.
    let tolerations = ["unreachable", "unavailable"]
        .map(|taint| json!({"key": format!("cluster.open-cluster-management.io/{taint}"), "operator": "Exists"}));
    json!({
        "clusterSets": [fleet.cluster_set],
        "predicates": Vec::from_iter(predicates),
        "tolerations": tolerations,
        "decisionStrategy": {"groupStrategy": {"decisionGroups": Vec::from_iter(groups)}},
    })
}

/// A cluster matches one of these exactly if the first of `all` rings that selects it is one of `own`.
fn selectors(all: &[Ring], own: &[&Ring]) -> Vec<Selector> {
    // Each of these says, in one way, that no ring of another Placement has selected the cluster so far.
    let mut unclaimed: Vec<Vec<Expression>> = vec![Vec::new()];
    let mut found = Vec::new();
    for ring in all {
        let terms = || ring.selector.clone().into_iter();
        if own.iter().any(|it| it.name == ring.name) {
            found.extend(unclaimed.iter().map(|others| terms().chain(others.clone()).collect::<Selector>()));
        } else {
            let with = |term: Expression| {
                unclaimed.iter().map(move |others| [others.clone(), vec![negated(term.clone())]].concat())
            };
            unclaimed = terms().flat_map(with).collect();
        }
    }
    // A Placement without predicates would select every cluster.
    let nothing = || [Expression::Exists("name".into()), Expression::DoesNotExist("name".into())].into_iter().collect();
    if found.is_empty() { vec![nothing()] } else { found }
}

fn negated(term: Expression) -> Expression {
    match term {
        Expression::In(key, values) => Expression::NotIn(key, values),
        Expression::NotIn(key, values) => Expression::In(key, values),
        Expression::Equal(key, value) => Expression::NotIn(key, [value].into()),
        Expression::NotEqual(key, value) => Expression::In(key, [value].into()),
        Expression::Exists(key) => Expression::DoesNotExist(key),
        Expression::DoesNotExist(key) => Expression::Exists(key),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use kube::core::SelectorExt;

    use super::*;

    #[test]
    fn each_cluster_is_in_the_placement_of_its_first_ring_alone() {
        let selectors_of_rings = [
            json!({"matchLabels": {"a": "1", "b": "1"}}),
            json!({"matchExpressions": [{"key": "a", "operator": "NotIn", "values": ["2"]}]}),
            json!({"matchExpressions": [{"key": "b", "operator": "Exists"}]}),
            json!({}),
            json!({"matchLabels": {"a": "2"}}),
        ];
        let ring = |(name, it): (usize, &Value)| json!({"name": name.to_string(), "selector": it, "soak": "1s"});
        let rings: Vec<Ring> =
            serde_json::from_value(selectors_of_rings.iter().enumerate().map(ring).collect()).unwrap();
        let values = [None, Some("1"), Some("2")];
        for (subset, a, b) in (0..32).flat_map(|it| values.into_iter().flat_map(move |a| values.map(|b| (it, a, b)))) {
            let labels = BTreeMap::from_iter(
                [("a", a), ("b", b)].into_iter().filter_map(|(key, it)| Some((key.into(), it?.into()))),
            );
            let is_own = |index: &usize| subset & (1 << index) != 0;
            let own = Vec::from_iter((0..rings.len()).filter(is_own).map(|index| &rings[index]));
            let first = rings.iter().position(|ring| ring.selector.matches(&labels)).unwrap();
            let mut as_written = selectors(&rings, &own).into_iter().map(LabelSelector::from);
            let is_selected = as_written.any(|it| Selector::try_from(it).unwrap().matches(&labels));
            assert_eq!(is_selected, is_own(&first), "{labels:?} in the rings {subset:05b}");
        }
    }
}
