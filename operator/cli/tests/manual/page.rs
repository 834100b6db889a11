//! Reads the Markdown that the manual uses: fenced code blocks, headings and inline links.

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex_lite::Regex;

pub struct Page {
    pub path: PathBuf,
    pub code_blocks: Vec<CodeBlock>,
    /// The text outside code blocks.
    prose: String,
}

pub struct CodeBlock {
    pub language: String,
    /// The line of the opening fence.
    pub line: usize,
    pub text: String,
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// The Markdown files in the repository's root and in docs/.
pub fn all_pages() -> Vec<Page> {
    let entries = [repository(), repository().join("docs")].into_iter().flat_map(|it| fs::read_dir(it).unwrap());
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "md")).map(|path| Page::read(&path)).collect()
}

impl Page {
    pub fn read(path: &Path) -> Self {
        Self::parse(path, &fs::read_to_string(path).unwrap())
    }

    pub fn parse(path: &Path, markdown: &str) -> Self {
        let mut page = Self { path: path.into(), code_blocks: Vec::new(), prose: String::new() };
        let mut open_block: Option<CodeBlock> = None;
        for (text, line) in markdown.lines().zip(1..) {
            match (text.trim_start().strip_prefix("```"), &mut open_block) {
                (Some(_), Some(_)) => page.code_blocks.extend(open_block.take()),
                (Some(language), None) => {
                    open_block = Some(CodeBlock { language: language.into(), line, text: String::new() });
                }
                (None, Some(block)) => block.text.extend([text, "\n"]),
                (None, None) => page.prose.extend([text, "\n"]),
            }
        }
        assert!(open_block.is_none(), "{} has a code block that is never closed", path.display());
        page
    }

    /// The anchor that GitHub gives to each heading.
    pub fn anchors(&self) -> impl Iterator<Item = String> {
        let headings = self.prose.lines().filter(|line| line.starts_with('#'));
        headings.map(|heading| {
            let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            title.replace(|it: char| !it.is_alphanumeric() && it != '-' && it != '_', "")
        })
    }

    /// The targets of all links and images, except those on other sites.
    pub fn relative_links(&self) -> Vec<&str> {
        let link = Regex::new(r"\]\(([^)]+)\)").unwrap();
        let targets = link.captures_iter(&self.prose).map(|found| found.get(1).unwrap().as_str());
        targets.filter(|target| !target.contains("://")).collect()
    }
}
