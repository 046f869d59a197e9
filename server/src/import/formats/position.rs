//! Stands before a parser, to know which line it has reached and to bound a row.

use std::cell::Cell;
use std::io::{self, BufRead, Read};

use crate::catalog::item::MAX_ITEM_BYTES;

#[derive(Default)]
pub struct Position {
    breaks: Cell<u64>,
    previous: Cell<u8>,
    row_bytes: Cell<usize>,
}

impl Position {
    /// That of the next byte.
    pub fn line(&self) -> u64 {
        self.breaks.get() + 1
    }

    pub fn start_row(&self) {
        self.row_bytes.set(0);
    }

    /// A row may take `room` times the size of an item, for what the format adds to it.
    pub fn track<R>(&self, text: R, room: usize) -> Tracked<'_, R> {
        Tracked { text, position: self, most_bytes: room * MAX_ITEM_BYTES }
    }

    fn pass(&self, bytes: &[u8]) {
        let (mut breaks, mut previous) = (self.breaks.get(), self.previous.get());
        for &byte in bytes {
            breaks += u64::from(byte == b'\r' || byte == b'\n' && previous != b'\r');
            previous = byte;
        }
        self.breaks.set(breaks);
        self.previous.set(previous);
        self.row_bytes.set(self.row_bytes.get() + bytes.len());
    }
}

pub struct Tracked<'a, R> {
    text: R,
    position: &'a Position,
    most_bytes: usize,
}

impl<R: BufRead> BufRead for Tracked<'_, R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position.row_bytes.get() > self.most_bytes {
            return Err(io::Error::other(format!(
                "a row has over {MAX_ITEM_BYTES} bytes, the most that an item may have; is a quote \
                 left open?"
            )));
        }
        self.text.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        // With bytes still in the buffer, this reads nothing.
        if count > 0
            && let Ok(buffered) = self.text.fill_buf()
        {
            self.position.pass(&buffered[..count.min(buffered.len())]);
        }
        self.text.consume(count);
    }
}

impl<R: BufRead> Read for Tracked<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
