//! Learns to forecast the chaotic Hénon map while it runs, and resumes from a saved model.

use isospan::dictionary::KernelRls;

fn main() -> isospan::Result<()> {
    let mut model = KernelRls::builder().max_size(200).build()?;
    let mut last = [0.0, 0.0];
    for round in 1..=4 {
        let mut squares = 0.0;
        for _ in 0..500 {
            let next: f64 = 1.0 - 1.4 * last[0] * last[0] + 0.3 * last[1];
            squares += (model.predict_one(&last)? - next).powi(2);
            model.update(&last, next)?;
            last = [next, last[0]];
        }
        let (error, members) = ((squares / 500.0).sqrt(), model.finder().len());
        println!("round {round}: RMS error {error:.1e} with {members} members");
        model = KernelRls::from_bytes(&model.to_bytes()?)?;
    }
    Ok(())
}
