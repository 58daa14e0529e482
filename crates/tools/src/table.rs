//! The tables that are kept as text files.

use prejoin_core::text::code_lines;

/// Each line's cells, which `|` parts. A cell that is left out at the end is empty.
pub fn rows<const N: usize>(table: &str) -> impl Iterator<Item = [&str; N]> {
    code_lines(table).map(|line| {
        let mut cells = line.split('|').map(str::trim);
        std::array::from_fn(|_| cells.next().unwrap_or_default())
    })
}
