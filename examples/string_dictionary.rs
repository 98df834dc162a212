//! Selects the most distinct words of a text, with a custom kernel on a custom sample type.

use std::collections::BTreeSet;

use isospan::dictionary::DictionaryFinder;
use isospan::kernel::Kernel;

#[derive(Clone)]
struct Word {
    text: &'static str,
    pairs: BTreeSet<(char, char)>,
}

impl Word {
    fn new(text: &'static str) -> Self {
        Self { text, pairs: text.chars().zip(text.chars().skip(1)).collect() }
    }
}

/// The cosine between two words' sets of adjacent letters.
struct SharedPairs;

impl Kernel for SharedPairs {
    type Sample = Word;

    fn value(&self, a: &Word, b: &Word) -> isospan::Result<f64> {
        let sizes = (a.pairs.len() * b.pairs.len()).max(1) as f64;
        Ok(a.pairs.intersection(&b.pairs).count() as f64 / sizes.sqrt())
    }
}

fn main() -> isospan::Result<()> {
    let mut finder = DictionaryFinder::new(SharedPairs, 4, 0.5)?;
    for text in "stream streams streaming kernel kernels matrix matrices vector".split(' ') {
        let word = Word::new(text);
        let error = finder.projection_error(&word)?;
        println!("{text:10} error {error:.2}, admitted: {}", finder.add(&word)?);
    }
    let members: Vec<_> = finder.members().iter().map(|word| word.text).collect();
    println!("members: {members:?}");
    Ok(())
}
