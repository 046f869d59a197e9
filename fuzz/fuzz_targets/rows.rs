#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| drop(nextup_fuzz::rows(content)));
