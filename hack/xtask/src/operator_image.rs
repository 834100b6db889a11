//! The operator's image: two static programs and nothing else.

use std::fmt;

use anyhow::{Result, ensure};
use larder_lab::{Image, Rootfs, Settings, shared_libraries};
use tempfile::TempDir;

use crate::cargo;
use crate::cluster::Cluster;

/// Each is the name of a package and of its program.
const PROGRAMS: [&str; 2] = ["larder-operator", "larder-agent"];
/// Given to the last crate alone, so that the dependencies are shared with ordinary builds.
const STATIC: [&str; 4] = ["-C", "target-feature=+crt-static", "-C", "strip=symbols"];

pub struct OperatorImage {
    image: Image,
    _layout: TempDir,
}

/// Where an image was pushed.
pub struct Reference {
    pub repository: String,
    pub tag: String,
}

impl OperatorImage {
    pub fn build(release: bool) -> Result<Self> {
        let profile = if release { "release" } else { "dev" };
        let rootfs = Rootfs::new()?;
        for name in PROGRAMS {
            let built =
                cargo::build(name, &["rustc", "--package", name, "--bin", name, "--profile", profile], &STATIC)?;
            // Any other build of the package puts a dynamic program at the same path, so the copy is what is checked.
            let copy = rootfs.copy(&built, &format!("/{name}"))?;
            ensure!(shared_libraries(&copy, None)?.is_empty(), "another build replaced the static {name}: try again");
        }
        let layout = tempfile::tempdir()?;
        let settings = Settings { entrypoint: &["/larder-operator"], user: "65532:65532", ..Settings::default() };
        Ok(Self { image: Image::pack(&rootfs, &settings, layout.path())?, _layout: layout })
    }

    /// The tag follows the content, so that a rebuild is rolled out and an unchanged build is not.
    pub fn push(&self, cluster: &Cluster) -> Result<Reference> {
        let repository = format!("{}/larder", cluster.registry());
        let reference = Reference { repository, tag: self.image.content_tag()? };
        eprintln!("Pushing {reference}");
        self.image.push(&mut cluster.crane()?, &reference.to_string())?;
        Ok(reference)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.repository, self.tag)
    }
}
