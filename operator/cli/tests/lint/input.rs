//! Paths, limits, and input that is not Larder's.

use std::{fs::File, os::unix::fs::symlink};

use crate::{RunResult, Workdir, manifest};

#[test]
fn a_directory_is_searched_once_whatever_links_it_has() {
    let (workdir, bad) = (Workdir::new(), manifest("name: shop", "replicas: 0"));
    workdir.put("repo/a/b/shop.yml", &bad).put("repo/.git/shop.yaml", &bad).put("repo/shop.txt", &bad);
    workdir.put("shared/cart.yaml", manifest("name: cart", ""));
    for (link, target) in [("a/b/up", ".."), ("again", "a"), ("shared", "../shared"), ("gone", "nowhere")] {
        symlink(target, workdir.path().join("repo").join(link)).unwrap();
    }
    let result = workdir.lint(&["repo"]);
    result.expect(1, "repo/a/b/shop.yml:4: error: spec.replicas");
    result.expect(1, "2 resources checked: 1 error, 0 warnings");
    workdir.lint(&["repo/shop.txt", "shared"]).expect(1, "2 resources checked: 1 error");
    symlink("nowhere", workdir.path().join("repo/gone.yaml")).unwrap();
    workdir.lint(&["repo"]).expect(2, "repo/gone.yaml: error: cannot be read");
}

#[test]
fn a_broken_file_of_another_program_fails_only_if_it_is_named() {
    let workdir = Workdir::new();
    workdir.put("shop.yaml", manifest("name: shop", "")).put("template.yaml", "name: {{ .Values.name }}\n");
    workdir.lint(&["."]).expect(0, "./template.yaml:1: warning");
    workdir.lint(&["template.yaml"]).expect(1, "lint what it renders");
}

#[test]
fn json_on_standard_input_has_line_numbers() {
    let workdir = Workdir::new();
    let json = "{\"kind\": \"Secret\"}\n{\n\t\"apiVersion\": \"cache.larder.dev/v1\",\n\t\"kind\": \"Memcached\",\n\t\
        \"metadata\": {\"name\": \"a\"},\n\t\"spec\": {\"replicas\": \"3\"}\n}";
    let stdin = File::open(workdir.put("stream", json).path().join("stream")).unwrap();
    RunResult::from(workdir.command(&["-"]).stdin(stdin).output().unwrap())
        .expect(1, "<stdin>:6: error: spec.replicas");
    workdir.lint(&["-", "--against", "-"]).expect(2, "only once");
}

#[test]
fn a_missing_path_or_nothing_to_check_is_no_success() {
    let workdir = Workdir::new();
    workdir.put("shop.yaml", manifest("name: shop", "")).put("other.yaml", "apiVersion: v1\nkind: Secret\n");
    let result = workdir.lint(&["absent.yaml", "shop.yaml"]);
    result.expect(2, "absent.yaml: error: cannot be read: No such file");
    result.expect(2, "1 resource checked");
    workdir.lint(&["-"]).expect(2, "has no resource of cache.larder.dev");
    workdir.lint(&["other.yaml"]).expect(2, "has no resource of cache.larder.dev");
    workdir.lint(&["other.yaml", "--allow-none"]).expect(0, "0 resources checked");
}

#[test]
fn another_operators_kind_of_the_same_name_is_only_pointed_out() {
    let workdir = Workdir::new();
    workdir.put("theirs.yaml", manifest("name: shop", "clusterSize: 3").replace("larder.dev", "example.com"));
    workdir.lint(&["theirs.yaml"]).expect(0, "theirs.yaml:1: warning: apiVersion: cache.example.com is not Larder's");
}

#[test]
fn bytes_that_are_not_utf_8_get_a_warning() {
    let workdir = Workdir::new();
    workdir.put("shop.yaml", [manifest("name: shop", "").as_bytes(), b"# f\xfcr\n"].concat());
    workdir.lint(&["shop.yaml"]).expect(0, "shop.yaml:5: warning: has bytes that are not UTF-8");
}

#[test]
fn what_comes_along_from_a_web_page_is_named() {
    let good = manifest("name: shop", "");
    for (text, fix) in [
        (format!("```yaml\n{good}```\n"), "remove the Markdown fence"),
        (good.replacen(' ', "\u{a0}", 1), "replace the no-break space"),
        (good.replace(' ', "\u{a0}"), "put a plain space after each key's colon"),
        ("{\n  \"kind\": \"Memcached\" // for pages\n}".into(), "remove the `//` comment"),
    ] {
        Workdir::new().put("shop.yaml", text).lint(&["shop.yaml"]).expect(1, fix);
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let aliases = |levels: usize, first: &str, wrap: fn(String) -> String| {
        let lines = (1..=levels).map(|level| format!("a{level}: &a{level} {}\n", wrap(format!("*a{}", level - 1))));
        format!("a0: &a0 {first}\n{}", lines.collect::<String>())
    };
    let tenfold = |alias: String| format!("[{}]", vec![alias; 10].join(","));
    for (text, cause) in [
        ("#".repeat((16 << 20) + 1), "larger than 16 MiB"),
        ("[".repeat(100_000), "more than 100 levels"),
        ("- ".repeat(100_000), "more than 100 levels"),
        (format!("{}1{}", "{\"a\":".repeat(100_000), "}".repeat(100_000)), "more than 100 levels"),
        (aliases(200, "x", |alias| format!("[{alias}]")), "more than 100 levels"),
        (aliases(30, "x", tenfold), "with its aliases expanded"),
        (aliases(3, &"x".repeat(20_000), tenfold), "with its aliases expanded"),
    ] {
        Workdir::new().put("big.yaml", text).lint(&["big.yaml"]).expect(2, cause);
    }
    let deepest = manifest("name: shop", &format!("podTemplate: {}1{}", "{spec: ".repeat(98), "}".repeat(98)));
    Workdir::new().put("deep.yaml", deepest).lint(&["deep.yaml"]).expect(1, "spec: has more than 32 levels");
}
