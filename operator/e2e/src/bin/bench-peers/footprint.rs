//! An operator's memory and API writes with many caches. Their pods stay pending, since the lab cannot run so many.

use std::{collections::BTreeSet, thread::sleep, time::Duration};

use anyhow::ensure;
use larder_e2e::{
    AuditLog, api,
    table::{mib, without_target},
    text,
};
use larder_lab::wait_for;

use crate::contender::Contender;

const IN_A_NAMESPACE: usize = 100;
const CREATION_LIMIT: Duration = Duration::from_secs(1200);

pub fn measure(contender: Contender, size: usize, quiet: Duration) {
    let envs = Vec::from_iter((0..size.div_ceil(IN_A_NAMESPACE)).map(|_| Contender::namespace()));
    let operator = contender.start(&envs[0]);
    let private = || mib(operator.process.private_bytes().expect("the operator has exited"));
    sleep(Duration::from_secs(10));
    without_target("Private memory, idle", private(), "MiB");
    envs[0].kubectl(&["cordon", "node1", "node2", "node3"]);

    let mut created = 0;
    for count in BTreeSet::from([IN_A_NAMESPACE, envs.len() * IN_A_NAMESPACE]) {
        let new = &envs[created / IN_A_NAMESPACE..count / IN_A_NAMESPACE];
        let names = Vec::from_iter((0..IN_A_NAMESPACE).map(|number| format!("c{number:02}x")));
        for (env, name) in new.iter().flat_map(|env| names.iter().map(move |name| (env, name))) {
            api::apply(&env.namespace, &contender.manifest(name, "64Mi"), false).unwrap();
        }
        for env in new {
            let check = || {
                sleep(Duration::from_secs(1));
                let sets = api::list(&env.namespace, "statefulset", "")?;
                let has_set = |name: &&String| sets.iter().any(|set| text(&set["metadata"]["name"]).contains(*name));
                let served = names.iter().filter(has_set).count();
                ensure!(served == names.len(), "{served} have one");
                Ok(())
            };
            wait_for("each cache to have a StatefulSet", CREATION_LIMIT, check).unwrap();
        }
        created = count;
        sleep(quiet / 2);
        let mut audit = AuditLog::from_now(&envs[0].lab, contender.account());
        // A garbage collector makes the memory rise and fall.
        let mut readings = Vec::from_iter((0..quiet.as_secs()).map(|_| (sleep(Duration::from_secs(1)), private()).1));
        readings.sort_by(f64::total_cmp);
        without_target(&format!("Private memory, {count} caches"), readings[readings.len() / 2], "MiB");
        let each_minute = audit.take().len() as f64 * 60.0 / quiet.as_secs_f64();
        without_target(&format!("API writes in a minute at rest, {count} caches"), each_minute, "");
    }
    // The lab is about to be taken down, which is quicker than deleting its namespaces.
    std::mem::forget(envs);
}
