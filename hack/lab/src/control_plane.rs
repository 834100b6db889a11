//! The programs of the control plane, and their certificates.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use crate::cache::write;
use crate::command::Run;
use crate::host::Host;
use crate::init::{Role, Service};
use crate::lab::Lab;
use crate::tools::Toolset;
use crate::wait::wait_for;
use crate::{dns, network};

pub(crate) const API_SERVER: &str = "kube-apiserver";

/// The API server is started only while this file exists.
pub(crate) fn api_server_marker(lab: &Lab) -> PathBuf {
    lab.dir().join("api-server-wanted")
}

/// This file appears once the API server has been ready. Clients that started earlier would fail and back off.
pub(crate) fn api_ready_marker(lab: &Lab) -> PathBuf {
    lab.dir().join("api-server-seen")
}

pub(crate) fn pki(lab: &Lab, file: &str) -> String {
    lab.dir().join("pki").join(file).display().to_string()
}

pub(crate) fn wait_until_ready(lab: &Lab) -> Result<()> {
    wait_for("the API server", Duration::from_secs(180), || {
        lab.command("kubectl")?.args(["get", "--raw=/readyz", "--request-timeout=5s"]).read().map(drop)
    })
}

pub(crate) fn issue_credentials(lab: &Lab) -> Result<()> {
    let family = lab.family()?;
    // Either field chooses keys that are quicker to make than RSA's.
    let (api_version, key_field, key_type) = if lab.kubernetes_minor()? < 31 {
        ("kubeadm.k8s.io/v1beta3", "featureGates", json!({"PublicKeysECDSA": true}))
    } else {
        ("kubeadm.k8s.io/v1beta4", "encryptionAlgorithm", json!("ECDSA-P256"))
    };
    let init = json!({
        "apiVersion": api_version,
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": family.address(Host::ControlPlane)},
        "nodeRegistration": {"name": Host::ControlPlane.to_string(), "criSocket": "unix:///run/containerd/containerd.sock"},
    });
    let cluster = json!({
        "apiVersion": api_version,
        "kind": "ClusterConfiguration",
        "clusterName": lab.name(),
        "kubernetesVersion": lab.kubernetes().version("kubernetes-server")?,
        "certificatesDir": pki(lab, ""),
        key_field: key_type,
        "networking": {"serviceSubnet": family.services()},
    });
    let config = lab.dir().join("kubeadm.yaml");
    write(&config, format!("---\n{init}\n---\n{cluster}\n"))?;

    let phase = |words: [&str; 2]| -> Result<_> {
        let mut kubeadm = lab.wrap_command(lab.kubernetes().command("kubeadm")?)?;
        kubeadm.args(["init", "phase"]).args(words).arg("--config").arg(&config);
        Ok(kubeadm)
    };
    phase(["certs", "all"])?.read()?;
    for user in ["super-admin", "controller-manager", "scheduler"] {
        phase(["kubeconfig", user])?.arg("--kubeconfig-dir").arg(lab.dir()).read()?;
    }
    Ok(())
}

pub(crate) fn services(lab: &Lab) -> Result<Vec<Service>> {
    let dir = lab.host_dir(Host::ControlPlane);
    Ok(vec![
        // A lab does not outlive the machine, and a busy disk should not stall it.
        Service::new("etcd").flag("data-dir", dir.join("etcd").display()).flag("unsafe-no-fsync", true),
        registry(lab)?,
        api_server(lab)?,
        controller(lab, "kube-controller-manager", "controller-manager.conf")
            .flag("use-service-account-credentials", true)
            .flag("root-ca-file", pki(lab, "ca.crt"))
            .flag("service-account-private-key-file", pki(lab, "sa.key"))
            .flag("flex-volume-plugin-dir", dir.join("volume-plugins").display()),
        controller(lab, "kube-scheduler", "scheduler.conf"),
        dns::service(lab, Host::ControlPlane)?,
        // kube-proxy needs a Node object and the control plane has none, so it runs under node1's name.
        network::proxy(lab, Host::Node(1))?,
        Service::helper(Role::Provisioner).only_if_exists(api_ready_marker(lab)),
        Service::helper(Role::Reclaimer).only_if_exists(api_ready_marker(lab)),
    ])
}

fn api_server(lab: &Lab) -> Result<Service> {
    let family = lab.family()?;
    let policy = lab.host_dir(Host::ControlPlane).join("audit-policy.json");
    let writes = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]}],
    });
    write(&policy, writes.to_string())?;
    Ok(Service::new(API_SERVER)
        .flag("etcd-servers", "http://127.0.0.1:2379")
        .flag("advertise-address", family.address(Host::ControlPlane))
        .flag("service-cluster-ip-range", family.services())
        .flag("tls-cert-file", pki(lab, "apiserver.crt"))
        .flag("tls-private-key-file", pki(lab, "apiserver.key"))
        .flag("client-ca-file", pki(lab, "ca.crt"))
        .flag("kubelet-client-certificate", pki(lab, "apiserver-kubelet-client.crt"))
        .flag("kubelet-client-key", pki(lab, "apiserver-kubelet-client.key"))
        .flag("kubelet-preferred-address-types", "InternalIP")
        .flag("service-account-issuer", "https://kubernetes.default.svc")
        .flag("service-account-key-file", pki(lab, "sa.pub"))
        .flag("service-account-signing-key-file", pki(lab, "sa.key"))
        .flag("authorization-mode", "RBAC")
        .flag("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
        .flag("allow-privileged", true)
        .flag("audit-policy-file", policy.display())
        .flag("audit-log-path", lab.audit_log().display())
        // In megabytes. Readers keep an offset into the log, which a rotation would spoil.
        .flag("audit-log-maxsize", 4096)
        .only_if_exists(api_server_marker(lab)))
}

fn controller(lab: &Lab, program: &str, kubeconfig: &str) -> Service {
    Service::new(program)
        .flag("kubeconfig", lab.dir().join(kubeconfig).display())
        .flag("leader-elect", false)
        .flag("secure-port", 0)
        // Tests make and delete namespaces far faster than the default rate allows.
        .flag("kube-api-qps", 200)
        .flag("kube-api-burst", 400)
        .only_if_exists(api_ready_marker(lab))
}

fn registry(lab: &Lab) -> Result<Service> {
    let dir = lab.host_dir(Host::ControlPlane);
    if !Toolset::System.is_pinned()? {
        // It serves the demo, but is less like the registries that a release goes to.
        let crane = Service::new("crane").arg("registry").arg("serve").flag("address", ":5000");
        std::fs::create_dir_all(dir.join("registry"))?;
        return Ok(crane.flag("disk", dir.join("registry").display()));
    }
    let config = json!({
        "version": "0.1",
        "log": {"level": "error"},
        "storage": {"filesystem": {"rootdirectory": dir.join("registry")}},
        "http": {"addr": ":5000"},
    });
    let file = dir.join("registry.json");
    write(&file, config.to_string())?;
    Ok(Service::new("docker-registry").arg("serve").arg(file.display()))
}
