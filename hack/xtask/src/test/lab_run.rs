//! One run of cluster tests, from starting the lab to taking it down.

use anyhow::Result;
use larder_lab::{Lab, NODES, Olm, Variant};

use super::stage;
use super::suites::ClusterSuite;
use crate::baseline::Baseline;
use crate::cluster::Cluster;
use crate::install;
use crate::operator_image::OperatorImage;
use crate::programs::Programs;

/// What a test's own labs start with.
pub enum Preinstalled {
    Nothing,
    WorkingTree,
    Olm(Olm),
    /// An earlier version of Larder. The working tree's image is in the registry, for the test to upgrade to.
    Release(Baseline),
}

pub struct LabRun<'a> {
    pub suite: &'a ClusterSuite,
    pub programs: &'a Programs,
    pub keep: bool,
}

impl LabRun<'_> {
    /// Runs tests in one lab, with Larder installed from the working tree.
    pub fn on_shared_lab(&self, lab: &Lab, variant: Variant, tests: &[String]) -> Result<()> {
        // A lab that fails to start has stopped itself, and its logs are worth keeping.
        stage(&format!("start the lab {}", lab.name()), || {
            if !self.keep {
                lab.down()?;
            }
            lab.up(variant)
        })?;
        let outcome = self.install_and_test(lab, tests);
        if self.keep {
            eprintln!("The lab is still running: cargo xtask lab --name {} exec -- kubectl get pods -A", lab.name());
            return outcome;
        }
        outcome.and(stage("take the lab down", || lab.down()))
    }

    /// Starts new labs for one test, and runs the test in the first of them.
    pub fn on_own_labs(&self, labs: &[Lab], preinstalled: &Preinstalled, test: String) -> Result<()> {
        let mut image = String::new();
        let start = |lab: &Lab| {
            lab.down().and_then(|()| lab.up(Variant::Usual))?;
            match preinstalled {
                Preinstalled::Nothing => Ok(()),
                Preinstalled::WorkingTree => self.install(lab).map(|installed| image = installed),
                Preinstalled::Olm(olm) => olm.install(lab),
                Preinstalled::Release(release) => {
                    let cluster = Cluster::Lab(lab.clone());
                    self.programs.add_plugin_to_path(lab)?;
                    image = OperatorImage::of(self.programs)?.push(&cluster)?.to_string();
                    release.install(&cluster)
                }
            }
        };
        let outcome = stage("start the test's own labs", || labs.iter().try_for_each(start))
            .and_then(|()| {
                stage(&test, || self.suite.run(&labs[0], &image, self.programs, std::slice::from_ref(&test)))
            })
            .inspect_err(|_| install::print_operator_logs(&Cluster::Lab(labs[0].clone())));
        // They are never used again, so they are kept only to look into a failure.
        if self.keep && outcome.is_err() { outcome } else { outcome.and(labs.iter().try_for_each(Lab::down)) }
    }

    /// Returns the operator's image.
    fn install(&self, lab: &Lab) -> Result<String> {
        self.programs.add_plugin_to_path(lab)?;
        let (cluster, image) = (Cluster::Lab(lab.clone()), OperatorImage::of(self.programs)?);
        Ok(install::install(&cluster, &image, &install::Options::default())?.to_string())
    }

    fn install_and_test(&self, lab: &Lab, tests: &[String]) -> Result<()> {
        let cluster = Cluster::Lab(lab.clone());
        repair(lab)?;
        stage("install", || self.install(lab))
            .and_then(|image| stage("cluster tests", || self.suite.run(lab, &image, self.programs, tests)))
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
