//! One run of cluster tests, from starting the lab to taking it down.

use anyhow::Result;
use larder_lab::{IpFamily, Lab, NODES, Olm};

use super::stage;
use super::suites::ClusterSuite;
use crate::cluster::Cluster;
use crate::install;
use crate::operator_image::OperatorImage;
use crate::programs::Programs;

pub struct LabRun<'a> {
    pub suite: &'a ClusterSuite,
    pub programs: &'a Programs,
    pub keep: bool,
}

impl LabRun<'_> {
    pub fn on(&self, lab: &Lab, family: IpFamily, tests: &[String]) -> Result<()> {
        // A lab that fails to start has stopped itself, and its logs are worth keeping.
        stage(&format!("start the lab {}", lab.name()), || {
            if !self.keep {
                lab.down()?;
            }
            lab.up(family)
        })?;
        let outcome = self.install_and_test(lab, tests);
        if self.keep {
            eprintln!("The lab is still running: cargo xtask lab --name {} exec -- kubectl get pods -A", lab.name());
            return outcome;
        }
        outcome.and(stage("take the lab down", || lab.down()))
    }

    /// One test in the first of some new labs, in which Larder is not installed.
    pub fn on_empty(&self, labs: &[Lab], olm: Option<&Olm>, test: String) -> Result<()> {
        let start = |lab: &Lab| {
            lab.down().and_then(|()| lab.up(IpFamily::Ipv4))?;
            olm.map_or(Ok(()), |olm| olm.install(lab))
        };
        let outcome = stage("start empty labs", || labs.iter().try_for_each(start))
            .and_then(|()| stage(&test, || self.suite.run(&labs[0], "", self.programs, std::slice::from_ref(&test))))
            .inspect_err(|_| install::print_operator_logs(&Cluster::Lab(labs[0].clone())));
        // They are never used again, so they are kept only to look into a failure.
        if self.keep && outcome.is_err() { outcome } else { outcome.and(labs.iter().try_for_each(Lab::down)) }
    }

    fn install_and_test(&self, lab: &Lab, tests: &[String]) -> Result<()> {
        self.programs.add_plugin_to_path(lab)?;
        let cluster = Cluster::Lab(lab.clone());
        repair(lab)?;
        stage("install", || {
            install::install(&cluster, &OperatorImage::of(self.programs)?, &install::Options::default())
        })
        .and_then(|image| stage("cluster tests", || self.suite.run(lab, &image.to_string(), self.programs, tests)))
        .inspect_err(|_| {
            if repair(lab).is_ok() {
                install::print_operator_logs(&cluster);
            }
        })
    }
}

/// Undoes the faults that a failed or interrupted test may have left.
fn repair(lab: &Lab) -> Result<()> {
    NODES.into_iter().try_for_each(|node| lab.heal(node))?;
    lab.start_api_server()
}
