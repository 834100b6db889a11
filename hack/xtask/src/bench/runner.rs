//! Builds a benchmark's program, and runs it in new labs that have Larder installed.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use larder_lab::{Lab, Run, Variant, lock};
use tempfile::NamedTempFile;

use super::comparison;
use crate::baseline::Baseline;
use crate::cluster::Cluster;
use crate::operator_image::OperatorImage;
use crate::programs::{self, Programs, SourceTree};
use crate::{cargo, install, lab};

pub const LAB: &str = "bench";
/// The baseline is installed in the lab of this name, and the working tree in most others.
pub const BASELINE_LAB: &str = "bench-baseline";
/// Nothing is installed in a lab whose name starts with this.
pub const EMPTY_LAB_PREFIX: &str = "bench-empty";

pub struct Runner {
    program: PathBuf,
    working_tree: Programs,
    baseline: Option<Baseline>,
    /// In a comparison, the program appends its measurements to this file.
    samples: NamedTempFile,
    _lock: File,
}

impl Runner {
    /// `profile` is for the benchmark's own program, and `debug` for Larder's.
    pub fn build(name: &str, profile: &str, debug: bool, baseline: Option<&str>) -> Result<Self> {
        Ok(Self {
            baseline: baseline.map(|revision| Baseline::build(revision, !debug)).transpose()?,
            program: cargo::build(name, &["build", "--workspace", "--bin", name, "--profile", profile])?,
            working_tree: Programs::for_this_machine(SourceTree::WorkingTree, !debug, &programs::ALL)?,
            samples: NamedTempFile::new()?,
            _lock: lock("benchmarks")?,
        })
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    pub fn working_tree(&self) -> &Programs {
        &self.working_tree
    }

    /// Runs the program inside one new lab.
    pub fn run_in(&self, lab: &str, arguments: &[&str]) -> Result<()> {
        match self.baseline {
            Some(_) => self.sample_in(lab, arguments),
            None => self.with_labs(&[lab], |labs| labs[0].command(&self.program)?.args(arguments).run()),
        }
    }

    /// The same, for a comparison. The program's own table is then only progress, on standard error.
    pub fn sample_in(&self, lab: &str, arguments: &[&str]) -> Result<()> {
        self.with_labs(&[lab], |labs| {
            let mut program = labs[0].command(&self.program)?;
            program.args(arguments).env("LARDER_BENCH_SAMPLES", self.samples.path()).stdout(io::stderr()).run()
        })
    }

    /// Starts these labs, installs Larder in each, calls `measure`, and takes the labs down.
    pub fn with_labs(&self, names: &[&str], measure: impl FnOnce(&[Lab]) -> Result<()>) -> Result<()> {
        let labs = names.iter().copied().map(Lab::named).collect::<Result<Vec<_>>>()?;
        let image = OperatorImage::of(&self.working_tree)?;
        lab::take_down_on_signal(labs.clone())?;
        let prepare = |lab: &Lab| {
            lab.down()?;
            lab.up(Variant::Usual)?;
            self.working_tree.add_plugin_to_path(lab)?;
            let cluster = Cluster::Lab(lab.clone());
            match &self.baseline {
                Some(baseline) if lab.name() == BASELINE_LAB => baseline.install(&cluster),
                _ if lab.name().starts_with(EMPTY_LAB_PREFIX) => Ok(()),
                _ => install::install(&cluster, &image, &install::Options::default()).map(drop),
            }
        };
        let outcome = labs.iter().try_for_each(prepare).and_then(|()| measure(&labs));
        labs.iter().map(Lab::down).fold(outcome, Result::and)
    }

    pub fn print_comparison(&self) -> Result<()> {
        let baseline = self.baseline.as_ref().context("there is no baseline to compare with")?;
        self.print_samples(BASELINE_LAB, baseline.short_commit())
    }

    /// `columns` are the name and the lab of each contender, Larder first.
    pub fn print_ranking(&self, columns: &[(&str, String)]) -> Result<()> {
        print!("{}", comparison::ranking(&comparison::parse(&fs::read_to_string(self.samples.path())?)?, columns));
        Ok(())
    }

    /// Compares the working tree with what ran in `lab`, which is called `name`.
    pub fn print_samples(&self, lab: &str, name: &str) -> Result<()> {
        let samples = comparison::parse(&fs::read_to_string(self.samples.path())?)?;
        print!("{}", comparison::table(&samples, [lab, LAB], name)?);
        Ok(())
    }
}
