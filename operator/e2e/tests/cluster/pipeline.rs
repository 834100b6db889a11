//! The release tasks, against a real registry. Installing what they publish is in `helm`, `olm` and `fleet`.

use std::{fs, process::Command};

use larder_api::distribution::ImageReference;
use larder_e2e::{
    Publisher, TestEnv, crane,
    publisher::{programs, xtask},
    text,
};
use larder_lab::{REGISTRY, Run};
use serde_json::{Value, json};

fn yaml(publisher: &Publisher, name: &str) -> Value {
    serde_yaml::from_str(&fs::read_to_string(publisher.path(name)).unwrap()).unwrap()
}

fn offered(publisher: &Publisher) -> [Vec<String>; 2] {
    ["preview", "stable"].map(|channel| {
        let index = yaml(publisher, &format!("site/{channel}/index.yaml"));
        larder_e2e::items(&index["entries"]["larder"]).iter().map(|entry| text(&entry["version"])).collect()
    })
}

#[track_caller]
pub fn assert_refused(outcome: anyhow::Result<String>, words: &str) {
    let refusal = outcome.unwrap_err().to_string();
    assert!(refusal.contains(words), "{refusal}");
}

#[test]
fn a_release_is_repeatable_never_overwritten_and_verifies_until_it_is_changed() {
    let env = TestEnv::shared();
    let publisher = Publisher::new(&env, "scratch");
    assert_refused(publisher.try_release("0.1.1"), "has no notes for 0.1.1");
    assert!(!crane(&["catalog", REGISTRY]).contains(&env.namespace), "something was pushed");
    assert_eq!(fs::read_dir(publisher.path("site")).unwrap().count(), 0);

    // It is interrupted after the images are pushed and signed.
    fs::write(publisher.path("site/releases"), "").unwrap();
    assert_refused(publisher.try_release("0.1.0"), "cannot write");
    let operator = format!("{}/larder:0.1.0", publisher.registry);
    let digest = crane(&["digest", &operator]);
    fs::remove_file(publisher.path("site/releases")).unwrap();
    publisher.release("0.1.0");
    assert_eq!(fs::read_to_string(publisher.path("site/releases/0.1.0/notes.md")).unwrap(), "The notes of 0.1.0.\n");
    assert_refused(publisher.try_release_broken("0.1.0"), "never overwritten");
    assert_eq!(crane(&["digest", &operator]), digest);
    assert!(publisher.verify(&[]).unwrap().contains(&format!("verified {operator}@{digest}")));
    xtask(&["gate", "compatibility", "0.1.0", "--site"]).arg(publisher.path("site")).read().unwrap();

    xtask(&["keys"]).arg(publisher.path("other")).read().unwrap();
    let verify = |key, keyring| publisher.task(&["verify", "--public-key", key, "--keyring", keyring]).read();
    assert_refused(verify("other/cosign.pub", "keys/chart.gpg"), "channels.json does not verify");
    assert_refused(verify("keys/cosign.pub", "other/chart.gpg"), "larder-0.1.0.tgz.prov does not verify");
    for name in
        ["stable/index.yaml", "releases/0.1.0/install.yaml", "releases/0.1.0/notes.md", "releases/0.1.0/release.json"]
    {
        let path = publisher.path(&format!("site/{name}"));
        let original = fs::read_to_string(&path).unwrap();
        fs::write(&path, format!("{original}\n")).unwrap();
        assert_refused(publisher.verify(&[]), &format!("{name} does not verify"));
        fs::write(&path, original).unwrap();
    }
    let stable = ["index.yaml", "index.yaml.sigstore.json"].map(|name| publisher.path("site/stable").join(name));
    let signed = stable.each_ref().map(|file| fs::read(file).unwrap());
    for file in &stable {
        fs::copy(publisher.path("site/preview").join(file.file_name().unwrap()), file).unwrap();
    }
    assert_refused(publisher.verify(&[]), "stable/index.yaml does not list");
    stable.iter().zip(signed).for_each(|(file, bytes)| fs::write(file, bytes).unwrap());
    crane(&["copy", &format!("{REGISTRY}/busybox:1"), &operator]);
    assert_refused(publisher.verify(&[]), "its tag leads to");
    assert_refused(publisher.task(&["promote", "0.1.0", "--key=keys/cosign.key"]).read(), "its tag leads to");
}

#[test]
#[ignore = "three releases and a mirror"]
fn versions_move_between_channels_and_to_a_mirror_with_their_signatures() {
    let env = TestEnv::shared();
    let publisher = Publisher::new(&env, "scratch");
    publisher.release("0.1.0");
    publisher.release("0.2.0");
    assert_eq!(offered(&publisher), [vec!["0.2.0", "0.1.0"], vec![]]);
    let released = publisher.json("site/releases/0.1.0/release.json");
    publisher.change("promote", "0.1.0");
    let catalog = publisher.catalog();
    publisher.release("0.1.0");
    assert_eq!((publisher.catalog(), publisher.json("site/releases/0.1.0/release.json")), (catalog, released));
    assert_eq!(offered(&publisher), [vec!["0.2.0", "0.1.0"], vec!["0.1.0"]]);

    // A site that is new, or was edited, cannot rewrite the channels.
    let elsewhere = publisher.release_task(&["0.3.0", "--site", "new"]).arg("--programs").arg(programs()).read();
    assert_refused(elsewhere, "disagree about 0.1.0");
    let file = publisher.path("site/releases/0.1.0/release.json");
    let original = fs::read_to_string(&file).unwrap();
    fs::write(&file, original.replace("larder-bundle", "other-bundle")).unwrap();
    assert_refused(publisher.task(&["promote", "0.2.0", "--key=keys/cosign.key"]).read(), "disagree about 0.1.0");
    fs::write(&file, original).unwrap();

    let mirror = format!("{}-mirror/deep", publisher.registry);
    publisher
        .task(&["mirror", "0.1.0", "--to", &mirror, "--public-key=keys/cosign.pub", "--output=mirrored"])
        .read()
        .unwrap();
    // A rerun writes no tag again, which a registry with immutable tags would refuse.
    let log = env.lab.dir().join("control-plane/docker-registry.log");
    let tag = format!("PUT /v2/{}-mirror/deep/larder/manifests/0.1.0 ", env.namespace);
    publisher.task(&["mirror", "0.1.0", "--to", &mirror, "--public-key=keys/cosign.pub"]).read().unwrap();
    assert_eq!(fs::read_to_string(log).unwrap().matches(&tag).count(), 1);
    let verified = publisher.verify(&["0.1.0", "--mirror", &mirror]).unwrap();
    assert!(verified.contains(&format!("verified {mirror}/valkey@sha256:")), "{verified}");
    assert_refused(publisher.verify(&["0.2.0", "--mirror", &mirror]), "its tag leads to nothing");
    let mut template = Command::new("helm");
    template.current_dir(publisher.path("")).args(["template", "site/releases/0.1.0/larder-0.1.0.tgz"]);
    let rendered = template.arg("--values=mirrored/values.yaml").read().unwrap();
    let images: Vec<&str> = rendered.split('"').filter(|word| word.contains("@sha256:")).collect();
    assert!(images.len() > 5 && images.iter().all(|image| image.starts_with(&mirror)), "{images:?}");

    let fleet = json!({
        "chartRepository": publisher.url,
        "clusters": [{"context": "a/b", "labels": {"ring": "first"}}, {"context": "edge", "helm": {"values": {"replicas": 1}}}],
        "rings": [
            {"name": "first", "selector": {"matchLabels": {"ring": "first"}}, "soak": "1h", "channel": "preview"},
            {"name": "rest", "selector": {}, "soak": "1h"},
        ],
    });
    publisher.fleet(fleet, &["render", "--into=rendered"]).current_dir(publisher.path("")).read().unwrap();
    let by_olm = fs::read_to_string(publisher.path("rendered/a_b/larder.yaml")).unwrap();
    assert!(by_olm.contains(ImageReference::parse(&publisher.catalog()).digest) && by_olm.contains("channel: preview"));
    let by_helm = yaml(&publisher, "rendered/edge/chart.yaml");
    assert_eq!(
        [text(&by_helm["repository"]), text(&by_helm["version"])],
        [format!("{}/stable", publisher.url), "0.1.0".into()]
    );
    assert_eq!(yaml(&publisher, "rendered/edge/values.yaml"), json!({"replicas": 1}));

    publisher.change("promote", "0.2.0");
    let behind = publisher.task(&["mirror", "0.1.0", "--to", &mirror, "--public-key=keys/cosign.pub"]).read();
    assert_refused(behind, "goes on to 0.2.0");
    publisher.change("yank", "0.2.0");
    assert_eq!(offered(&publisher), [["0.1.0"], ["0.1.0"]]);
    publisher.verify(&[]).unwrap();
}
