//! Every relative link must lead to a file that exists, and every anchor to a heading in it.

use crate::page::{Page, all_pages, repository};

fn broken_links(page: &Page) -> Vec<&str> {
    let resolves = |link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { page.path.clone() } else { page.path.parent().unwrap().join(file) };
        target.exists() && (anchor.is_empty() || Page::read(&target).anchors().any(|it| it == anchor))
    };
    page.relative_links().into_iter().filter(|link| !resolves(link)).collect()
}

#[test]
fn every_link_in_the_manual_resolves() {
    let mut broken = Vec::new();
    for page in all_pages() {
        broken.extend(broken_links(&page).iter().map(|link| format!("{}: {link}", page.path.display())));
    }
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}

#[test]
fn a_missing_file_or_heading_is_a_broken_link() {
    let markdown = "[a](absent.md) [b](tls.md#absent) [c](tls.md#larders-ca) [d](#absent) [e](../examples)";
    let page = Page::parse(&repository().join("docs/README.md"), markdown);
    assert_eq!(broken_links(&page), ["absent.md", "tls.md#absent", "#absent"]);
}

#[test]
fn the_index_lists_every_page() {
    let docs = repository().join("docs");
    let index = Page::read(&docs.join("README.md"));
    let listed: Vec<_> = index.relative_links().into_iter().map(|link| docs.join(link)).collect();
    let paths = all_pages().into_iter().map(|page| page.path);
    let missing: Vec<_> =
        paths.filter(|path| path.starts_with(&docs) && *path != index.path && !listed.contains(path)).collect();
    assert!(missing.is_empty(), "docs/README.md does not list {missing:?}");
}
