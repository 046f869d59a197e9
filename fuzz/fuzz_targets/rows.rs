#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| _ = nextup_fuzz::rows(content));
