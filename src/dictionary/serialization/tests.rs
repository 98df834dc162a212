//! Exhaustive corruption of saved files. It is a unit test because only those are optimized.

#[path = "../../../tests/rust/forged.rs"]
mod forged;

#[test]
fn corrupt_files_are_rejected_and_forged_files_never_panic() -> std::io::Result<()> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats"))? {
        files.push(std::fs::read(entry?.path())?);
    }
    files.retain(|file| forged::load_and_use(file));
    assert!(files.len() >= 10, "only {} files hold a dictionary", files.len());
    for file in files {
        for index in 0..file.len() {
            for flip in [0x01, 0x40, 0x80, 0xff] {
                let mut altered = file.clone();
                altered[index] ^= flip;
                assert!(!forged::load_and_use(&altered), "byte {index}");
                forged::load_and_use(&forged::resealed(&altered));
            }
        }
    }
    Ok(())
}
