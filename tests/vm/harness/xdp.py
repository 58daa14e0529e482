"""An XDP program that passes every packet. It owes nothing to prejoin, so it can judge prejoin's work.

Two instructions do not justify a BPF compiler, so the ELF object is written here.
"""

import struct

GUEST_PATH = "/usr/lib/harness/xdp-pass.o"

XDP_PASS = 2
MOV_R0, EXIT = 0xB7, 0x95
EM_BPF, ET_REL = 247, 1
PROGBITS, SYMTAB, STRTAB = 1, 2, 3
ALLOC_AND_EXECUTE = 0x6
GLOBAL_FUNCTION = 0x12

INSTRUCTION = struct.Struct("<BBhi")
HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")

NAMES = b"\0.strtab\0xdp\0.symtab\0harness_pass\0"
NAMES_SECTION, CODE_SECTION = 1, 2


def pass_program() -> bytes:
    code = INSTRUCTION.pack(MOV_R0, 0, 0, XDP_PASS) + INSTRUCTION.pack(EXIT, 0, 0, 0)
    function = SYMBOL.pack(_name("harness_pass"), GLOBAL_FUNCTION, 0, CODE_SECTION, 0, len(code))
    contents = bytearray()

    def section(name, kind, data, flags=0, link=0, info=0, entry_size=0) -> bytes:
        offset = HEADER.size + len(contents)
        contents.extend(data + bytes(-len(data) % 8))
        return SECTION.pack(_name(name), kind, flags, 0, offset, len(data), link, info, 8, entry_size)

    sections = [
        bytes(SECTION.size),
        section(".strtab", STRTAB, NAMES),
        section("xdp", PROGBITS, code, flags=ALLOC_AND_EXECUTE),
        section(".symtab", SYMTAB, bytes(SYMBOL.size) + function, link=NAMES_SECTION, info=1, entry_size=SYMBOL.size),
    ]
    return _header(HEADER.size + len(contents), len(sections)) + contents + b"".join(sections)


def _header(table_offset: int, section_count: int) -> bytes:
    identity = b"\x7fELF\x02\x01\x01"  # 64 bits, little-endian, version 1
    return HEADER.pack(
        identity, ET_REL, EM_BPF, 1, 0, 0, table_offset, 0,
        HEADER.size, 0, 0, SECTION.size, section_count, NAMES_SECTION,
    )  # fmt: skip


def _name(name: str) -> int:
    return NAMES.index(f"\0{name}\0".encode()) + 1
