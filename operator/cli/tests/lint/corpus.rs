//! Each line of the corpus that earns a finding says so, in a comment such as `# error spec.replicas`.

use std::{fs, path::Path};

use crate::Workdir;

const CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/corpus");

/// Lints a copy of a folder of the corpus, and compares the findings with the comments.
fn check_folder(folder: &str, code: i32, save: fn(Vec<u8>) -> Vec<u8>) {
    let (workdir, mut expected) = (Workdir::new(), Vec::new());
    let entries = fs::read_dir(Path::new(CORPUS).join(folder)).unwrap().map(Result::unwrap);
    for (name, bytes) in entries.map(|it| (it.file_name().into_string().unwrap(), fs::read(it.path()).unwrap())) {
        for (text, line) in String::from_utf8_lossy(&bytes).lines().zip(1..) {
            let mark = text.find("# error").or(text.find("# warning"));
            expected.extend(mark.map(|at| format!("./{name}:{line} {}", &text[at + 2..])));
        }
        workdir.put(&name, save(bytes));
    }
    let result = workdir.lint(&[".", "--output=json", "--against", &format!("{CORPUS}/existing.yaml")]);
    let report = result.json();
    let findings = report["findings"].as_array().unwrap().iter().map(|finding| {
        let [file, severity, path] = ["file", "severity", "path"].map(|field| finding[field].as_str().unwrap());
        format!("{file}:{} {severity} {path}", finding["line"]).trim_end().to_owned()
    });
    let mut found: Vec<_> = findings.collect();
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
    assert_eq!(result.code, code);
}

#[test]
fn each_finding_is_on_its_line() {
    check_folder("good", 0, |bytes| bytes);
    check_folder("bad", 1, |bytes| bytes);
    check_folder("lossy", 1, |bytes| bytes);
}

#[test]
fn line_ends_and_encodings_move_no_finding() {
    fn as_on_windows(bytes: Vec<u8>) -> String {
        format!("\u{feff}{}", String::from_utf8(bytes).unwrap().trim_end().replace('\n', "\r\n"))
    }
    check_folder("bad", 1, |bytes| as_on_windows(bytes).into());
    check_folder("bad", 1, |bytes| as_on_windows(bytes).encode_utf16().flat_map(u16::to_le_bytes).collect());
    check_folder("bad", 1, |bytes| as_on_windows(bytes).encode_utf16().flat_map(u16::to_be_bytes).collect());
}

#[test]
fn no_good_manifest_passes_by_being_skipped() {
    let workdir = Workdir::new();
    for entry in fs::read_dir(Path::new(CORPUS).join("good")).unwrap() {
        workdir.lint(&[entry.unwrap().path()]).expect(0, " checked: 0 errors");
    }
}

#[test]
fn the_examples_are_clean() {
    Workdir::new().lint(&[concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples")]).expect(0, "0 errors, 0 warnings");
}
