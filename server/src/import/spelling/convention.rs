//! The two ways to read a cell, and which of them a column has shown.

/// A decimal point or comma; the day or the month first.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Convention {
    PointOrDay,
    CommaOrMonth,
}

/// What comes first in a date of three short numbers.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
    YearFirst,
}

/// What a cell means under each convention. It has at least one meaning.
#[derive(Clone, Debug, PartialEq)]
pub struct Readings<T>(pub(super) [Option<T>; 2]);

/// What the cells so far say about their convention.
#[derive(Clone, Default)]
pub struct Evidence {
    /// For each convention, whether a cell fitted only that.
    shown: [bool; 2],
    /// The first cell that means two things, and its line.
    ambiguous: Option<(u64, String)>,
}

impl DateOrder {
    pub fn convention(self) -> Option<Convention> {
        match self {
            Self::DayFirst => Some(Convention::PointOrDay),
            Self::MonthFirst => Some(Convention::CommaOrMonth),
            Self::YearFirst => None,
        }
    }
}

impl From<Convention> for DateOrder {
    fn from(convention: Convention) -> Self {
        if convention == Convention::PointOrDay { Self::DayFirst } else { Self::MonthFirst }
    }
}

impl std::str::FromStr for DateOrder {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match &*name.to_ascii_lowercase() {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            "ymd" => Ok(Self::YearFirst),
            _ => Err("expected dmy, mdy or ymd"),
        }
    }
}

impl<T: PartialEq> Readings<T> {
    /// The convention, if the cell fits only one.
    pub fn only(&self) -> Option<Convention> {
        match &self.0 {
            [Some(_), None] => Some(Convention::PointOrDay),
            [None, Some(_)] => Some(Convention::CommaOrMonth),
            _ => None,
        }
    }

    pub(super) fn new(readings: [Option<T>; 2]) -> Option<Self> {
        readings.iter().any(Option::is_some).then_some(Self(readings))
    }

    pub fn is_ambiguous(&self) -> bool {
        matches!(&self.0, [Some(first), Some(second)] if first != second)
    }

    /// A cell that has only one meaning keeps it, whatever the convention.
    pub fn preferring(self, convention: Option<Convention>) -> Option<T> {
        let convention = convention.filter(|_| self.is_ambiguous());
        self.under(convention)
    }

    /// Without a convention, the cell's one meaning.
    pub fn under(self, convention: Option<Convention>) -> Option<T> {
        let is_ambiguous = self.is_ambiguous();
        let [first, second] = self.0;
        match convention {
            Some(Convention::PointOrDay) => first,
            Some(Convention::CommaOrMonth) => second,
            None => first.or(second).filter(|_| !is_ambiguous),
        }
    }
}

impl Evidence {
    pub fn observe<T: PartialEq>(&mut self, readings: &Readings<T>, line: u64, cell: &str) {
        match &readings.0 {
            [Some(_), None] => self.shown[0] = true,
            [None, Some(_)] => self.shown[1] = true,
            _ if readings.is_ambiguous() => {
                _ = self.ambiguous.get_or_insert_with(|| (line, cell.into()))
            }
            _ => {}
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.shown = [0, 1].map(|at| self.shown[at] || other.shown[at]);
    }

    pub fn shows_any(&self) -> bool {
        self.shown != [false; 2]
    }

    /// The convention, if cells have shown one and none the other.
    pub fn convention(&self) -> Option<Convention> {
        match self.shown {
            [true, false] => Some(Convention::PointOrDay),
            [false, true] => Some(Convention::CommaOrMonth),
            _ => None,
        }
    }

    pub fn ambiguous(&self) -> Option<(u64, &str)> {
        self.ambiguous.as_ref().map(|(line, cell)| (*line, cell.as_str()))
    }
}
