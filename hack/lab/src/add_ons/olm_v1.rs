//! OLM v1 in a lab. Its programs and its release's manifest come from a folder on `PATH`.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::folder_on_path;
use crate::command::Run;
use crate::image::{Image, ImageConfig, Rootfs};
use crate::lab::{Lab, REGISTRY};

const PROGRAMS: [&str; 2] = ["operator-controller", "catalogd"];
const MANIFEST: &str = "operator-controller.yaml";
const NAMESPACE: &str = "olmv1-system";
const SECRET: &str = "olm";

pub struct OlmV1(PathBuf);

impl OlmV1 {
    pub fn find() -> Result<Self> {
        folder_on_path(&[PROGRAMS[0], PROGRAMS[1], MANIFEST]).map(Self)
    }

    /// cert-manager must be running.
    pub fn install(&self, lab: &Lab) -> Result<()> {
        let (image, text) = (self.push_image(lab)?, fs::read_to_string(self.0.join(MANIFEST))?);
        let mut objects =
            serde_yaml::Deserializer::from_str(&text).map(Value::deserialize).collect::<Result<Vec<_>, _>>()?;
        // The lab's cert-manager has no ClusterIssuer.
        objects.retain(|object| object["apiVersion"].as_str().is_some_and(|it| it != "cert-manager.io/v1"));
        for pod in
            objects.iter_mut().filter(|it| it["kind"] == "Deployment").map(|it| &mut it["spec"]["template"]["spec"])
        {
            (pod["containers"][0]["image"], pod["nodeSelector"]) = (image.as_str().into(), Value::Null);
            let secrets = pod["volumes"].as_array_mut().into_iter().flatten().filter_map(|it| it.get_mut("secret"));
            secrets.for_each(|secret| secret["secretName"] = SECRET.into());
        }
        let metadata = json!({"name": SECRET, "namespace": NAMESPACE});
        let certificate = json!({"secretName": SECRET, "commonName": SECRET, "isCA": true, "issuerRef": {"name": SECRET},
            "dnsNames": [format!("catalogd-service.{NAMESPACE}.svc")]});
        objects.extend([
            json!({"apiVersion": "cert-manager.io/v1", "kind": "Issuer", "metadata": metadata, "spec": {"selfSigned": {}}}),
            json!({"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": metadata, "spec": certificate}),
        ]);
        lab.apply(&objects)?;

        let kubectl =
            |arguments: &[&str]| lab.command("kubectl")?.args(["--namespace", NAMESPACE]).args(arguments).read();
        kubectl(&["wait", "--for=condition=Available", "--timeout=3m", "deployment", "--all"])?;
        // Its injector leaves mutating webhooks alone.
        let authority = kubectl(&["get", "secret", SECRET, r"--output=jsonpath={.data.ca\.crt}"])?;
        objects.retain(|object| object["kind"] == "MutatingWebhookConfiguration");
        objects.iter_mut().for_each(|it| it["webhooks"][0]["clientConfig"]["caBundle"] = authority.as_str().into());
        lab.apply(&objects)
    }

    fn push_image(&self, lab: &Lab) -> Result<String> {
        let (rootfs, layout) = (Rootfs::new()?, tempfile::tempdir()?);
        for name in PROGRAMS {
            rootfs.copy(&self.0.join(name), &format!("/{name}"))?;
        }
        rootfs.write(
            "/etc/containers/registries.conf",
            &format!("[[registry]]\nlocation = \"{REGISTRY}\"\ninsecure = true\n"),
        )?;
        let image = Image::pack(&rootfs, &ImageConfig { user: "65532", ..ImageConfig::default() }, layout.path())?;
        let reference = format!("{REGISTRY}/operator-framework/olm-v1:{}", image.content_tag()?);
        image.push(lab.command("crane")?.arg("--insecure"), &reference).map(|()| reference)
    }
}
