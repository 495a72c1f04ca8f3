//! The links of the repository's Markdown pages.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

fn links(page: &str) -> impl Iterator<Item = String> {
    Parser::new_ext(page, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url.into_string()),
        _ => None,
    })
}

/// The anchors that GitHub gives the page's headings, less those of a repeated heading.
fn anchors(page: &str) -> HashSet<String> {
    let (mut anchors, mut text) = (HashSet::new(), String::new());
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text += &part,
            Event::End(TagEnd::Heading(_)) => {
                text.retain(|letter| letter.is_alphanumeric() || " -_".contains(letter));
                anchors.insert(text.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

fn resolves(root: &Path, page: &Path, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { page.to_owned() } else { page.with_file_name(path) };
    let has_anchor = |text: String| anchors(&text).contains(anchor);
    target.canonicalize().is_ok_and(|target| target.starts_with(root))
        && (anchor.is_empty() || fs::read_to_string(target).is_ok_and(has_anchor))
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading_in_the_repository() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).canonicalize().unwrap();
    let files = ignore::WalkBuilder::new(&root).require_git(false).build().map(|entry| entry.unwrap().into_path());
    let pages: Vec<PathBuf> =
        files.filter(|file| file.extension().is_some_and(|extension| extension == "md")).collect();
    assert!(pages.contains(&root.join("docs/limits.md")), "{pages:?}");
    let mut broken = Vec::new();
    for page in pages {
        let text = fs::read_to_string(&page).unwrap();
        let links = links(&text).filter(|link| !link.contains("://") && !resolves(&root, &page, link));
        broken.extend(links.map(|link| format!("{}: {link}", page.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_link_to_a_missing_file_or_heading_or_out_of_the_repository_is_broken() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).canonicalize().unwrap();
    let page = root.join("docs/limits.md");
    assert!(resolves(&root, &page, "#a-tenants-own-limits"));
    for link in ["#no-such-heading", "api.md#no-such-heading", "no-such-page.md", "../.."] {
        assert!(!resolves(&root, &page, link), "{link}");
    }
}
