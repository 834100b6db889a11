//! The lines on the page about client libraries are those of the tested applications.

use std::{fs, path::Path};

#[test]
fn each_librarys_lines_are_in_an_application() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let squeezed = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let files = walkdir::WalkDir::new(root.join("hack/lab/clients")).into_iter().flatten();
    let sources = Vec::from_iter(files.filter_map(|file| Some(squeezed(&fs::read_to_string(file.path()).ok()?))));
    let page = fs::read_to_string(root.join("docs/clients.md")).unwrap();
    let blocks = Vec::from_iter(page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')));
    assert!(blocks.len() >= 10);
    for (_, code) in blocks {
        assert!(sources.iter().any(|source| source.contains(&squeezed(code))), "{code}");
    }
}
