//! Python writes `NaN` and `Infinity` into JSON, which has no such words. They are read as null.

use std::io::{self, BufRead, Read};

const WORDS: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];

/// Gives a byte a read, and takes none before it is needed.
pub struct WithoutNan<R> {
    json: R,
    is_in_string: bool,
    is_escaped: bool,
    /// What is left of the word that is being given out, last byte first.
    pending: Vec<u8>,
}

impl<R: BufRead> WithoutNan<R> {
    pub fn new(json: R) -> Self {
        Self { json, is_in_string: false, is_escaped: false, pending: Vec::new() }
    }

    fn next(&mut self) -> io::Result<Option<u8>> {
        if let Some(byte) = self.pending.pop() {
            return Ok(Some(byte));
        }
        let Some(&byte) = self.json.fill_buf()?.first() else { return Ok(None) };
        self.json.consume(1);
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' => self.is_escaped = true,
            b'"' => self.is_in_string = !self.is_in_string,
            b'N' | b'I' | b'-' if !self.is_in_string => return self.word_from(byte),
            _ => {}
        }
        Ok(Some(byte))
    }

    fn word_from(&mut self, first: u8) -> io::Result<Option<u8>> {
        let mut word = vec![first];
        while let Some(&byte) = self.json.fill_buf()?.first()
            && WORDS
                .iter()
                .any(|known| known.starts_with(&word) && known.get(word.len()) == Some(&byte))
        {
            word.push(byte);
            self.json.consume(1);
        }
        self.pending = if WORDS.contains(&&word[..]) { b"null".into() } else { word };
        self.pending.reverse();
        Ok(self.pending.pop())
    }
}

impl<R: BufRead> Read for WithoutNan<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(slot) = buffer.first_mut() else { return Ok(0) };
        Ok(self.next()?.map(|byte| *slot = byte).map_or(0, |()| 1))
    }
}
