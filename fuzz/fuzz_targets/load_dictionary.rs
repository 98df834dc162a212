//! Fuzzes the dictionary loaders, on each input unchanged and with its checksum corrected.

#![no_main]

#[path = "../../tests/rust/forged.rs"]
mod forged;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    forged::load_and_use(file);
    forged::load_and_use(&forged::resealed(file));
});
