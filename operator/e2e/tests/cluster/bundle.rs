//! The bundle and the catalog pass the Operator Framework's own validators.

use std::{fs, path::Path, process::Command};

use larder_e2e::{Publisher, TestEnv, text};
use larder_lab::{Olm, Run, Toolset};

fn validate(bundle: &Path) -> anyhow::Result<()> {
    let mut sdk = Toolset::OperatorSdk.command("operator-sdk")?;
    let verdict = sdk.args(["bundle", "validate", "--select-optional=suite=operatorframework"]).arg(bundle).output()?;
    anyhow::ensure!(
        verdict.status.success(),
        "{}",
        String::from_utf8_lossy(&[verdict.stdout, verdict.stderr].concat())
    );
    Ok(())
}

#[test]
#[ignore = "it builds operator-sdk and OLM"]
fn the_bundle_and_the_catalog_are_valid_and_so_is_a_released_bundle() {
    let (env, root) = (TestEnv::shared(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    validate(&root.join("bundle")).unwrap();
    Command::new(Olm::build().unwrap().program("opm")).arg("validate").arg(root.join("catalog")).read().unwrap();

    let publisher = Publisher::new(&env, "scratch");
    publisher.release("1.2.3-rc.1");
    let image = text(&publisher.json("site/releases/1.2.3-rc.1/release.json")["images"]["bundle"]);
    let (archive, released) = (publisher.path("bundle.tar"), publisher.path("bundle"));
    Command::new("crane").args(["export", "--insecure", &image]).arg(&archive).read().unwrap();
    fs::create_dir(&released).unwrap();
    Command::new("tar").arg("-xf").arg(archive).current_dir(&released).read().unwrap();
    validate(&released).unwrap();

    let file = released.join("manifests/larder.clusterserviceversion.yaml");
    let csv = fs::read_to_string(&file).unwrap();
    let related = serde_yaml::from_str::<serde_json::Value>(&csv).unwrap()["spec"]["relatedImages"].take();
    assert!(
        larder_e2e::items(&related).len() == 6 && related.to_string().matches("@sha256:").count() == 6,
        "{related}"
    );
    assert!(!csv.contains("runAsUser"));
    fs::write(file, csv.replace("categories: Database", "categories: Jam")).unwrap();
    assert!(validate(&released).unwrap_err().to_string().contains("Jam"));
}
