//! Checks that the manual is complete, and that its links lead somewhere.

use std::fs;
use std::path::Path;

use regex_lite::Regex;
use strum::IntoEnumIterator;
use unitscope::query::ErrorCode;

/// Returns the anchor of each heading in a Markdown page.
fn anchors(page: &Path) -> Vec<String> {
    let mut anchors = Vec::new();
    for line in fs::read_to_string(page).unwrap().lines().filter(|line| line.starts_with('#')) {
        let mut anchor = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        anchor.retain(|letter| letter.is_alphanumeric() || letter == '-');
        anchors.push(anchor);
    }
    anchors
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap();
    let pages = glob::glob("*.md").unwrap().chain(glob::glob("docs/*.md").unwrap());
    for page in pages.map(Result::unwrap) {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let (whole, [file, anchor]) = found.extract();
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_there = target.exists()
                && (anchor.is_empty() || anchors(&target).iter().any(|known| known == anchor));
            assert!(is_there, "{} has the broken link {whole}", page.display());
        }
    }
}

#[test]
fn every_error_code_is_explained() {
    let page = fs::read_to_string("docs/scripting.md").unwrap();
    let (_, section) = page.split_once("### Error codes").unwrap();
    for code in ErrorCode::iter().map(<&str>::from) {
        assert!(section.contains(&format!("`{code}`")), "docs/scripting.md lacks {code}");
    }
}
