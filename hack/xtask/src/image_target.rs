//! How the operator's image reaches a cluster's nodes.

use std::process::Command;

use anyhow::{Result, bail, ensure};
use larder_preflight::find_program;

pub enum ImageTarget {
    Registry {
        repository_prefix: String,
        insecure: bool,
    },
    /// The program that runs a local cluster copies an archive to its nodes.
    Loader {
        program: &'static str,
        verb: [&'static str; 2],
        cluster_flag: String,
    },
}

impl ImageTarget {
    /// kind and k3d give each context their own name as a prefix.
    pub fn for_context(context: &str, registry: Option<&str>, insecure: bool) -> Result<Self> {
        let (program, verb, cluster_flag) = match (registry, context.split_once('-')) {
            (Some(registry), _) => {
                return Ok(Self::Registry { repository_prefix: registry.trim_end_matches('/').into(), insecure });
            }
            (None, Some(("kind", name))) => ("kind", ["load", "image-archive"], format!("--name={name}")),
            (None, Some(("k3d", name))) => ("k3d", ["image", "import"], format!("--cluster={name}")),
            _ => bail!("{context} is no context of kind or k3d, so give --registry, from which its nodes can pull"),
        };
        Ok(Self::Loader { program, verb, cluster_flag })
    }

    pub fn check(&self) -> Result<()> {
        if let Self::Loader { program, .. } = self {
            ensure!(find_program(program).is_some(), "put {program} on PATH, or give --registry");
        }
        Ok(())
    }

    pub fn repository_prefix(&self) -> &str {
        match self {
            Self::Registry { repository_prefix, .. } => repository_prefix,
            Self::Loader { .. } => "localhost",
        }
    }

    /// It takes the archive's path as its last argument.
    pub fn loader(&self) -> Option<Command> {
        let Self::Loader { program, verb, cluster_flag } = self else { return None };
        let mut loader = Command::new(program);
        loader.args(verb).arg(cluster_flag);
        Some(loader)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_cluster_needs_no_registry() {
        let loader = |context, registry| {
            ImageTarget::for_context(context, registry, false).map(|it| format!("{:?}", it.loader()))
        };
        assert_eq!(loader("kind-my-own", None).unwrap(), r#"Some("kind" "load" "image-archive" "--name=my-own")"#);
        assert_eq!(loader("k3d-dev", None).unwrap(), r#"Some("k3d" "image" "import" "--cluster=dev")"#);
        assert_eq!(loader("kind-kind", Some("images.example")).unwrap(), "None");
        assert!(loader("eu-staging", None).unwrap_err().to_string().contains("--registry"));
    }
}
