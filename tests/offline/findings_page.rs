//! `docs/findings.md` is generated from the documentation that stands beside each finding's code.

use std::fmt::Write;
use std::{env, fs};

use unitscope::check::catalog;

const PAGE: &str = "docs/findings.md";

const NOTICE: &str = "<!-- This page is generated from the source. src/check/catalog.rs says how. \
    -->";

/// Returns the page in Markdown, with a heading for each code.
fn generate_page() -> String {
    let mut page = format!("# Findings\n\n{NOTICE}\n\n{}\n", catalog::INTRODUCTION);
    for section in catalog::sections() {
        writeln!(page, "\n## {}\n\n{}", section.title, section.introduction).unwrap();
        for code in section.codes {
            writeln!(page, "\n### `{code}`\n\n**{}** · {}", code.severity(), code.documentation)
                .unwrap();
        }
    }
    page
}

#[test]
fn the_page_is_up_to_date() {
    let generated = generate_page();
    if env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        fs::write(PAGE, &generated).unwrap();
    }
    assert!(
        fs::read_to_string(PAGE).unwrap() == generated,
        "{PAGE} is out of date. Run this test with INSTA_UPDATE=always to rewrite it."
    );
}
