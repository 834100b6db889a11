//! The operator's image: two static programs and nothing else.

use std::fmt;

use anyhow::Result;
use larder_lab::{Image, ImageConfig, Rootfs, Run};
use tempfile::TempDir;

use crate::cluster::Cluster;
use crate::programs::{AGENT, OPERATOR, Programs};

pub const PROGRAMS: [&str; 2] = [OPERATOR, AGENT];

pub struct OperatorImage {
    image: Image,
    _layout: TempDir,
}

/// Where an image was pushed.
pub struct Reference {
    pub repository: String,
    pub tag: String,
}

pub fn contents(programs: &Programs) -> Result<(Rootfs, ImageConfig)> {
    let rootfs = Rootfs::new()?;
    for name in PROGRAMS {
        rootfs.copy(&programs.path(name), &format!("/{name}"))?;
    }
    Ok((rootfs, ImageConfig { entrypoint: &["/larder-operator"], user: "65532:65532", ..ImageConfig::default() }))
}

/// The size of the image's only layer, compressed as in a release.
pub fn compressed_bytes(programs: &Programs) -> Result<u64> {
    let archive = tempfile::NamedTempFile::new()?;
    contents(programs)?.0.archive(archive.path(), true)?;
    Ok(archive.as_file().metadata()?.len())
}

impl OperatorImage {
    pub fn of(programs: &Programs) -> Result<Self> {
        let ((rootfs, settings), layout) = (contents(programs)?, tempfile::tempdir()?);
        Ok(Self { image: Image::pack(&rootfs, &settings, layout.path())?, _layout: layout })
    }

    /// The tag follows the content, so that a rebuild is rolled out and an unchanged build is not.
    pub fn push(&self, cluster: &Cluster) -> Result<Reference> {
        let repository = format!("{}/larder", cluster.registry());
        let reference = Reference { repository, tag: self.image.content_tag()? };
        if let Cluster::Existing { images, .. } = cluster
            && let Some(mut loader) = images.loader()
        {
            let archive = tempfile::Builder::new().suffix(".tar").tempfile()?;
            self.image.save(&reference.to_string(), archive.path())?;
            eprintln!("Loading {reference} into the nodes");
            loader.arg(archive.path()).run()?;
        } else {
            eprintln!("Pushing {reference}");
            self.image.push(&mut cluster.crane()?, &reference.to_string())?;
        }
        Ok(reference)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.repository, self.tag)
    }
}
