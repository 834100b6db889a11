//! OLM in a lab, built from the Go modules that olm/go.mod pins.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use crate::cache::write;
use crate::command::Run;
use crate::image::{Image, ImageConfig, Rootfs};
use crate::lab::{Lab, REGISTRY};
use crate::manifests::{binding, namespace};
use crate::tools::{Toolset, go};

/// In a lab with OLM: a stand-in for opm's public image, which is the base image of catalogs.
pub const OPM_IMAGE: &str = "registry.lab:5000/operator-framework/opm:1";
const NAMESPACE: &str = "olm";
const MODULE: &go::Module = &[
    ("go.mod", include_str!("../../olm/go.mod")),
    ("go.sum", include_str!("../../olm/go.sum")),
    ("main.go", include_str!("../../olm/main.go")),
];

/// The folder of OLM's built programs.
pub struct Olm(PathBuf);

impl Olm {
    /// The first call downloads Go modules, so it must be made outside a lab. So must the first of [`Olm::crds`].
    pub fn build() -> Result<Self> {
        Self::crds()?;
        go::cached_build(MODULE, "olm", |folder| {
            go::command("install")?.arg("tool").env("GOBIN", folder).current_dir(folder).run()
        })
        .map(Self)
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn crds() -> Result<Vec<Value>> {
        let folder = go::cached_build(MODULE, "olm-crds", |folder| {
            go::command("vet")?.current_dir(folder).run()?;
            write(&folder.join("crds.json"), go::command("run")?.arg(".").current_dir(folder).read()?)
        })?;
        let crds: Vec<Value> = serde_json::from_slice(&fs::read(folder.join("crds.json"))?)?;
        let manifest = |crd: &Value| json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": crd["metadata"]["name"]}, "spec": crd["spec"]});
        Ok(crds.iter().map(manifest).collect())
    }

    pub fn install(&self, lab: &Lab) -> Result<()> {
        eprintln!("Installing OLM in the lab {}", lab.name());
        let image = self.push_images(lab)?;
        lab.apply_crds(&Self::crds()?)?;
        lab.apply(&objects(&image))?;
        let wait =
            ["wait", "--namespace", NAMESPACE, "--for=condition=Available", "--timeout=3m", "deployment", "--all"];
        lab.command("kubectl")?.args(wait).read().map(drop)
    }

    /// Pushes the images of opm and OLM, and returns the reference of OLM's.
    fn push_images(&self, lab: &Lab) -> Result<String> {
        let (rootfs, layouts) = (Rootfs::new()?, tempfile::tempdir()?);
        let pack = |name| {
            let settings = ImageConfig { env: &["PATH=/bin"], user: "1001", ..ImageConfig::default() };
            Image::pack(&rootfs, &settings, &layouts.path().join(name))
        };
        let add = |name: &str| rootfs.copy(&self.program(name), &format!("/bin/{name}")).map(drop);
        rootfs.create_dir("/tmp", 0o1777)?;
        rootfs.write("/etc/nsswitch.conf", "hosts: files dns\n")?;
        rootfs.copy(&self.program("grpc-health-probe"), "/bin/grpc_health_probe")?;
        add("opm")?;
        pack("opm")?.push(lab.command("crane")?.arg("--insecure"), OPM_IMAGE)?;
        rootfs.install(Toolset::System, "busybox", "/bin/cp")?;
        ["olm", "catalog", "cpb"].into_iter().try_for_each(add)?;
        let olm = pack("olm")?;
        let reference = format!("{REGISTRY}/operator-framework/olm:{}", olm.content_tag()?);
        olm.push(lab.command("crane")?.arg("--insecure"), &reference)?;
        Ok(reference)
    }
}

fn objects(image: &str) -> Vec<Value> {
    let metadata = json!({"name": "olm", "namespace": NAMESPACE});
    let deployment = |program: &str, more: &[&str]| {
        let command = [&[program, "--namespace", NAMESPACE, "--writeStatusName="], more].concat();
        let container = json!({"name": program, "image": image, "command": command, "readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 2}});
        let template = json!({"metadata": {"labels": {"app": program}}, "spec": {"serviceAccountName": "olm", "containers": [container]}});
        let spec = json!({"selector": {"matchLabels": {"app": program}}, "template": template});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": program, "namespace": NAMESPACE}, "spec": spec})
    };
    vec![
        namespace(NAMESPACE),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        binding("cluster-admin", "system:serviceaccount:olm:olm"),
        json!({"apiVersion": "operators.coreos.com/v1", "kind": "OLMConfig", "metadata": {"name": "cluster"}}),
        deployment("olm", &["--writePackageServerStatusName="]),
        deployment("catalog", &["--opmImage", image, "--util-image", image]),
    ]
}
