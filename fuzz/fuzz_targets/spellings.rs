#![no_main]

libfuzzer_sys::fuzz_target!(|cell: &str| nextup_fuzz::spellings(cell));
