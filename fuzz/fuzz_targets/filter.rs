#![no_main]

libfuzzer_sys::fuzz_target!(|json: &[u8]| nextup_fuzz::filter(json));
