use serde_json::{Value, json};

use super::documents;

fn read(text: &str) -> Vec<Result<Value, usize>> {
    documents(text).map(|document| document.map(|node| node.to_json()).map_err(|error| error.line)).collect()
}

#[test]
fn scalars_are_those_of_yaml_1_1() {
    let written = "[yes, Off, n, 'no', 010, 0o17, -0x1F, 0b11, 08, 1_000, 3.0, 1e3, .5, ~, 1:30, 2026-01-01, 1e999, \
        0x, 0x-1, +, !!str 9.1, !!int '3', !!binary aGk=, !own 3]";
    let expected = json!([
        true,
        false,
        false,
        "no",
        8,
        15,
        -31,
        3,
        8,
        1000,
        3,
        1000,
        0.5,
        null,
        "1:30",
        "2026-01-01",
        "1e999",
        "0x",
        "0x-1",
        "+",
        "9.1",
        3,
        "hi",
        "3"
    ]);
    assert_eq!(read(written), [Ok(expected)]);
    assert_eq!(read("on: 1\n0x10: 2\n1.5:"), [Ok(json!({"true": 1, "16": 2, "1.5": null}))]);
}

#[test]
fn a_merge_yields_to_later_keys_and_earlier_maps() {
    let read = read("a: &a {p: 1, q: 1, r: 1}\nb: &b {q: 2, s: 2}\nc: {p: 0, <<: [*a, *b], r: 3}");
    assert_eq!(read[0].as_ref().unwrap()["c"], json!({"p": 1, "q": 1, "r": 3, "s": 2}));
}

#[test]
fn each_copy_of_a_merged_key_counts_towards_the_limit() {
    let keys: String = (0..20_000).map(|number| format!("k{number}: 1, ")).collect();
    let is_over_limit = |merges| {
        let text = format!("a: {}{{{keys}}}{}", "{<<: ".repeat(merges), "}".repeat(merges));
        documents(&text).next().unwrap().is_err_and(|error| error.finding.to_string().contains("values"))
    };
    assert_eq!([2, 60].map(is_over_limit), [false, true]);
}

#[test]
fn a_broken_document_has_its_line_and_hides_no_other() {
    assert_eq!(
        read("a: 1\n---\nb:\n\tc: 1\n--- # x\nd: .inf\n---\ne: 2"),
        [Ok(json!({"a": 1})), Err(4), Err(6), Ok(json!({"e": 2}))]
    );
    assert_eq!(read("{\"a\": 1}{\"b\":\n\t2}\n{\"c\":\n}"), [Ok(json!({"a": 1})), Ok(json!({"b": 2})), Err(4)]);
    assert_eq!(read("a: &a\n  b: *a"), [Err(2)]);
}

#[test]
fn a_path_leads_to_its_line_even_through_keys_with_dots() {
    let node = documents("\na:\n  b: 1\n  b.c:\n    - x\n    - d: 1\n").next().unwrap().ok().unwrap();
    let lines = ["", "a.b", "a[b.c]", "a.b.c[1].d", "a.missing", "a.bb"].map(|path| node.line_of(path));
    assert_eq!(lines, [2, 3, 4, 6, 2, 2]);
}
