//! The simulation on built hosts. Each table restarts `agent`, and `blindness` goes through all of their hosts again.

mod blindness;
mod builder;
mod events;
mod plans;
mod reach;
mod risks;
mod starts;
mod stops;
mod transactions;

use builder::World;

/// What it shows, the host, and what is expected of it.
type Row = (&'static str, World, &'static str);

fn compare(rows: Vec<Row>, observe: impl Fn(&World) -> String) {
    let faults: Vec<String> = (rows.into_iter())
        .map(|(name, world, expected)| (name, observe(&world), expected))
        .filter(|(_, got, expected)| got != expected)
        .map(|(name, got, expected)| format!("{name}:\n       got {got}\n  expected {expected}"))
        .collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
