//! Makes an object that aya takes out of one that libbpf would.
//!
//! aya refuses a whole object for one section whose name it does not know, and relocates programs that are never
//! loaded. So it gets a copy in which one section of programs is left, under the name that it expects. What grows is
//! appended, and nothing else moves. The layouts are those of `elf(5)`, and of `btf.rst` in the kernel's documentation.

use std::ffi::CStr;

use object::{Object, ObjectSection, SectionIndex, SectionKind};

// Offsets in the ELF header, and then in a section's header.
const SECTION_TABLE: usize = 0x28;
const NAMES_INDEX: usize = 0x3e;
const HEADER_SIZE: usize = 64;
const FLAGS: usize = 8;
const CONTENT: usize = 24;
const SIZE: usize = 32;

// Offsets in the headers of `.BTF` and `.BTF.ext`. In the latter, each table has an offset and a length.
const HEADER_LENGTH: usize = 4;
const STRINGS: usize = 16;
const STRINGS_LENGTH: usize = 20;
const TABLES: usize = 8;

struct Image {
    bytes: Vec<u8>,
    section_table: usize,
}

/// Whether the section has programs, and not the functions that they call.
pub fn has_programs<'a>(section: &impl ObjectSection<'a>) -> bool {
    section.kind() == SectionKind::Text && !section.name().is_ok_and(is_of_functions)
}

/// `None` if the object is malformed.
pub fn with_only(bytes: &[u8], kept: SectionIndex, new_name: &str) -> Option<Vec<u8>> {
    let file = object::File::parse(bytes).ok()?;
    let section_table = usize::try_from(u64::from_le_bytes(array(bytes, SECTION_TABLE)?)).ok()?;
    let mut image = Image {
        bytes: bytes.to_vec(),
        section_table,
    };
    let name = [new_name.as_bytes(), b"\0"].concat();

    for other in file
        .sections()
        .filter(|section| has_programs(section) && section.index() != kept)
    {
        image.set(other.index(), 0, &[0; 4])?;
        image.set(other.index(), FLAGS, &[0; 8])?;
    }
    let names_index = SectionIndex(u16::from_le_bytes(array(bytes, NAMES_INDEX)?).into());
    let names = file.section_by_index(names_index).ok()?.data().ok()?;
    image.set(kept, 0, &to_word(names.len())?)?;
    image.replace(names_index, &[names, &name].concat())?;

    if let (Some(btf), Some(ext)) = (
        file.section_by_name(".BTF"),
        file.section_by_name(".BTF.ext"),
    ) {
        let old = btf.data().ok()?;
        let start = word(old, HEADER_LENGTH)? + word(old, STRINGS)?;
        let strings = old.get(start..start + word(old, STRINGS_LENGTH)?)?;
        let mut new = [&old[..start], strings, &name].concat();
        overwrite(
            &mut new,
            STRINGS_LENGTH,
            &to_word(strings.len() + name.len())?,
        )?;
        image.replace(btf.index(), &new)?;

        let old_name = file.section_by_index(kept).ok()?.name().ok()?;
        image.replace(
            ext.index(),
            &ext_with_only(ext.data().ok()?, strings, old_name)?,
        )?;
    }
    Some(image.bytes)
}

/// Its tables of functions, lines and CO-RE relocations each have a block for each section. The kept section's new
/// name comes after `strings`.
fn ext_with_only(old: &[u8], strings: &[u8], kept: &str) -> Option<Vec<u8>> {
    let header = word(old, HEADER_LENGTH)?;
    let mut new = old.get(..header)?.to_vec();
    for place in (TABLES..header).step_by(8) {
        let start = header + word(old, place)?;
        let table = table_with_only(
            old.get(start..start + word(old, place + 4)?)?,
            strings,
            kept,
        )?;
        let placed = [to_word(new.len() - header)?, to_word(table.len())?];
        overwrite(&mut new, place, placed.as_flattened())?;
        new.extend(table);
        if new.len() > 2 * old.len() {
            return None;
        }
    }
    Some(new)
}

fn table_with_only(old: &[u8], strings: &[u8], kept: &str) -> Option<Vec<u8>> {
    let Some(record_size) = word(old, 0) else {
        return Some(Vec::new());
    };
    let mut new = old[..4].to_vec();
    let mut rest = &old[4..];
    while !rest.is_empty() {
        let (block, after) = rest.split_at_checked(8 + record_size.checked_mul(word(rest, 4)?)?)?;
        let section = CStr::from_bytes_until_nul(strings.get(word(block, 0)?..)?)
            .ok()?
            .to_str()
            .ok()?;
        if section == kept {
            new.extend(to_word(strings.len())?);
            new.extend(&block[4..]);
        } else if is_of_functions(section) {
            new.extend(block);
        }
        rest = after;
    }
    Some(new)
}

impl Image {
    fn set(
        &mut self,
        SectionIndex(section): SectionIndex,
        field: usize,
        value: &[u8],
    ) -> Option<()> {
        overwrite(
            &mut self.bytes,
            self.section_table + section * HEADER_SIZE + field,
            value,
        )
    }

    fn replace(&mut self, section: SectionIndex, content: &[u8]) -> Option<()> {
        let start = self.bytes.len().next_multiple_of(8);
        self.bytes.resize(start, 0);
        self.bytes.extend(content);
        self.set(section, CONTENT, &(start as u64).to_le_bytes())?;
        self.set(section, SIZE, &(content.len() as u64).to_le_bytes())
    }
}

fn is_of_functions(section: &str) -> bool {
    section.starts_with(".text")
}

fn array<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    u32::from_le_bytes(array(bytes, at)?).try_into().ok()
}

fn to_word(number: usize) -> Option<[u8; 4]> {
    u32::try_from(number).ok().map(u32::to_le_bytes)
}

fn overwrite(bytes: &mut [u8], at: usize, value: &[u8]) -> Option<()> {
    bytes.get_mut(at..at + value.len())?.copy_from_slice(value);
    Some(())
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(prejoin_core::testing::seeded())]

    #[test]
    fn a_damaged_object_is_refused_or_rewritten_within_bounds(damage in proptest::collection::vec((0..9440_usize, 0..=255_u8), 0..8)) {
        let mut bytes = include_bytes!("acting-probe.o").to_vec();
        let kept = object::File::parse(&bytes[..]).unwrap().section_by_name("xdp.frags").unwrap().index();
        let whole = with_only(&bytes, kept, "xdp").unwrap();
        let programs: Vec<_> = aya_obj::Object::parse(&whole).unwrap().programs.into_keys().collect();
        proptest::prop_assert_eq!(programs, ["prejoin_frags"]);
        for (at, byte) in damage {
            let at = at % bytes.len();
            bytes[at] = byte;
        }
        proptest::prop_assert!(with_only(&bytes, kept, "xdp").unwrap_or_default().len() < 6 * bytes.len());
    }
}
