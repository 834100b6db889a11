//! One run of cluster tests, from starting the lab to taking it down.

use anyhow::Result;
use larder_lab::{Family, Lab, NODES};

use super::stage;
use super::suites::ClusterSuite;
use crate::cluster::Cluster;
use crate::operator_image::OperatorImage;
use crate::{install, lab};

pub struct Run<'a> {
    pub suite: &'a ClusterSuite,
    pub image: &'a OperatorImage,
    pub keep: bool,
}

impl Run<'_> {
    pub fn on(&self, lab: &Lab, family: Family, tests: &[String]) -> Result<()> {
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

    fn install_and_test(&self, lab: &Lab, tests: &[String]) -> Result<()> {
        stage("build the kubectl plugin", || lab::add_plugin(lab))?;
        let cluster = Cluster::Lab(lab.clone());
        repair(lab)?;
        stage("install", || install::install(&cluster, self.image, &install::Options::default()))
            .and_then(|image| stage("cluster tests", || self.suite.run(lab, &image, tests)))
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
