use std::process::Command;

#[test]
fn a_bare_machine_is_told_all_that_it_lacks_and_nothing_is_built() {
    let complaint = |arguments: &[&str], server: Option<&str>| {
        let mut preflight = Command::new(env!("CARGO_BIN_EXE_larder-preflight"));
        preflight.args(arguments).env_clear().envs(server.map(|url| (larder_preflight::CHANNEL_SERVER, url)));
        let output = preflight.env("PATH", "/nonexistent").output().unwrap();
        assert!(!output.status.success());
        String::from_utf8(output.stderr).unwrap()
    };
    let for_lab = complaint(&["demo"], None);
    for wanted in ["this machine is not ready", "install micromamba", "install memcached, from the package memcached"] {
        assert!(for_lab.contains(wanted), "{for_lab}");
    }
    let for_kind = complaint(&["demo", "--context", "kind-kind"], Some("https://conda.example"));
    assert!(for_kind.contains("install curl") && !for_kind.contains("micromamba"), "{for_kind}");
    assert!(!for_kind.contains("memcached") && !for_kind.contains("root"), "{for_kind}");
}
