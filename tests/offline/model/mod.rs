//! Tests the forecast and the plans on hosts that are built in memory.
//!
//! `builder` makes the hosts. Most of the other files hold a table whose rows are a description, a
//! host and the expected result as text, and each of those files says how to read its results.
//! `blindness` takes the hosts of all the tables, and checks that a fact which cannot be read never
//! makes an answer more reassuring.

mod blindness;
mod builder;
mod events;
mod plans;
mod reach;
mod risks;
mod starts;
mod stops;
mod transactions;

use builder::HostBuilder;

/// A row of a table: a description of the case, the host, and the expected result as text.
type Row = (&'static str, HostBuilder, &'static str);

/// Asserts that `describe` returns the expected text for each row. A failure lists every row that
/// differs.
fn assert_rows(rows: Vec<Row>, describe: impl Fn(&HostBuilder) -> String) {
    let mut faults = Vec::new();
    for (name, builder, expected) in rows {
        let actual = describe(&builder);
        if actual != expected {
            faults.push(format!("{name}:\n       got {actual}\n  expected {expected}"));
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
