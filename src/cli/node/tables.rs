//! The tables that several commands show.

use prejoin_core::finding::count;
use prejoin_core::model::{Change, Driver, DropIn, HookReport, HookResult};
use prejoin_tools::cli::page::{BOLD, Cell, DIM, GREEN, PLAIN, Page, RED, YELLOW, cell};

pub fn link_heading(page: &mut Page, link: &str, driver: &Driver, remarks: &str) {
    let driver = format!("{} {}", driver.name, driver.version);
    page.put(BOLD, link)
        .line(DIM, format_args!(" ({}{remarks})", driver.trim_end()));
}

pub fn change_row(first: Cell, change: &Change) -> Vec<Cell> {
    vec![
        first,
        cell(PLAIN, &change.setting),
        cell(RED, &change.from),
        cell(PLAIN, "->"),
        cell(GREEN, &change.to),
    ]
}

pub fn change_rows(changes: &[Change]) -> impl Iterator<Item = Vec<Cell>> {
    changes
        .iter()
        .map(|change| change_row(cell(BOLD, &change.link), change))
}

pub fn drop_in_row(
    DropIn {
        network_file,
        from,
        to,
        ..
    }: &DropIn,
) -> Vec<Cell> {
    let file = cell(PLAIN, network_file);
    if from == to {
        vec![
            file,
            cell(PLAIN, drop_in_text(*to)),
            cell(YELLOW, "with a reload that was owed"),
        ]
    } else {
        vec![
            file,
            cell(RED, drop_in_text(*from)),
            cell(PLAIN, "->"),
            cell(GREEN, drop_in_text(*to)),
        ]
    }
}

fn drop_in_text(mtu: Option<u32>) -> String {
    mtu.map_or("no drop-in".to_owned(), |mtu| format!("MTUBytes={mtu}"))
}

pub fn hook_row(hook: &HookReport) -> Vec<Cell> {
    let effort = format!(
        "in {:.1} s, {}",
        hook.seconds,
        count(hook.attempts, "attempt")
    );
    let when = hook
        .link
        .as_ref()
        .map_or(hook.when.to_string(), |link| format!("on {link}"));
    let result = match hook.result {
        HookResult::Succeeded => cell(GREEN, format_args!("succeeded {effort}")),
        HookResult::Failed => cell(RED, format_args!("failed {effort}")),
        HookResult::AlreadyDone => cell(DIM, "done in an earlier run"),
        HookResult::Skipped => cell(DIM, "skipped after a failure"),
    };
    vec![cell(PLAIN, &hook.name), cell(DIM, when), result]
}
