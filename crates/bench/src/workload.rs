use std::fmt;
use std::str::FromStr;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Put,
    Get,
    Head,
    List,
    Delete,
    /// Of 64 kB, anywhere in an object.
    Range,
    /// Of one key, by every connection.
    Overwrite,
}

/// All but the writes work on the objects of that size which the bucket holds.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Workload {
    pub operation: Operation,
    pub size: u64,
    pub connections: usize,
}

impl Operation {
    const STANDARD: [Self; 5] = [Self::Put, Self::Get, Self::Head, Self::List, Self::Delete];

    pub(crate) fn is_write(self) -> bool {
        matches!(self, Self::Put | Self::Overwrite)
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

impl FromStr for Operation {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut all = Self::STANDARD.into_iter().chain([Self::Range, Self::Overwrite]);
        let known = all.find(|operation| operation.to_string().eq_ignore_ascii_case(text.trim()));
        known.ok_or("the operations are put, get, head, list, delete, range and overwrite")
    }
}

impl Workload {
    pub fn new(operation: Operation, size: u64, connections: usize) -> Self {
        // Each page of a listing needs the one before.
        Self { operation, size, connections: if operation == Operation::List { 1 } else { connections } }
    }

    pub fn standard() -> Vec<Self> {
        let small = Operation::STANDARD.map(|operation| Self::new(operation, 4 << 10, 64));
        let others = [(5_000, 1), (100_000, 32), (1 << 20, 32), (32 << 20, 16), (256 << 20, 1)];
        let pair = |(size, connections)| [Operation::Put, Operation::Get].map(|op| Self::new(op, size, connections));
        small.into_iter().chain(others.into_iter().flat_map(pair)).collect()
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = bytesize::ByteSize(self.size).display();
        let size = if self.size.is_multiple_of(1024) { size.iec() } else { size.si() };
        write!(f, "{} {}", self.operation, size.to_string().replace(".0 ", " "))
    }
}
