//! Bytes, read as choices. Past their end every choice is the first.

pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, length: usize) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(length.min(self.0.len()));
        taken
    }

    fn number(&mut self, bytes: usize) -> u64 {
        self.take(bytes).iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    pub fn u64(&mut self) -> u64 {
        self.number(8)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.number(if bound <= 256 { 1 } else { 3 }) as usize % bound
    }

    pub fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn bytes(&mut self, most: usize) -> &'a [u8] {
        let length = self.below(most + 1);
        self.take(length)
    }

    pub fn list<T>(&mut self, most: usize, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.below(most + 1)).map(|_| item(self)).collect()
    }

    pub fn text(&mut self, most: usize, words: &[&str]) -> String {
        self.list(most, |input| input.pick(words)).concat()
    }

    /// Overwrites up to 8 bytes in a row, which a 64-bit CRC never misses.
    pub fn damage(&mut self, bytes: &mut [u8]) {
        let at = self.below(bytes.len().max(1));
        bytes[at..].iter_mut().zip(self.bytes(8)).for_each(|(byte, new)| *byte = *new);
    }
}
