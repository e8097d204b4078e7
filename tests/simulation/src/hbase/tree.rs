//! Random filters, each with its text and its meaning as a plain function on a row's list of cells.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

pub const ROWS: [&str; 10] = ["a", "a\0", "a\0b", "aa", "ab", "b", "ba", "bb", "c'", "ca"];
pub const FAMILIES: [&str; 2] = ["f", "g"];
pub const QUALIFIERS: [&str; 4] = ["", "a", "ab", "b"];
pub const VALUES: [&str; 4] = ["", "x", "xy", "y"];
pub const VERSIONS: std::ops::Range<i64> = 1..7;

#[derive(Clone, Debug)]
pub struct Cell {
    pub column: (&'static str, &'static str),
    pub version: i64,
    pub value: &'static str,
    pub is_key_only: bool,
}

type Meaning = Box<dyn FnMut(&str, &[Cell]) -> Vec<Cell>>;

pub struct Tree {
    pub text: String,
    /// Joined by `AND`, as they are written.
    terms: Vec<(Kind, Meaning)>,
}

/// A row is tested by its key, then cell by cell, then whole.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Key,
    Cell,
    Whole,
    Exclusion,
    Page,
}

pub fn pick<T: Copy>(random: &mut StdRng, choices: &[T]) -> T {
    *choices.choose(random).unwrap()
}

impl Tree {
    /// Called for each row in turn.
    pub fn keep(&mut self, row: &str, cells: &[Cell]) -> Vec<Cell> {
        let (mut wholes, last) = (1, self.terms.iter().filter(|(kind, _)| *kind == Kind::Whole).count() + 1);
        let mut turns = Vec::new();
        for (kind, meaning) in &mut self.terms {
            wholes += usize::from(*kind == Kind::Whole);
            let turn = match kind {
                Kind::Key => (0, 0),
                Kind::Cell | Kind::Whole => (wholes, 0),
                Kind::Exclusion => (last, 1),
                Kind::Page => (wholes, 2),
            };
            turns.push((turn, meaning));
        }
        turns.sort_by_key(|(turn, _)| *turn);
        turns.into_iter().fold(cells.to_vec(), |cells, (_, meaning)| meaning(row, &cells))
    }

    pub fn draw(random: &mut StdRng, depth: u32, is_reversed: bool) -> Self {
        if depth == 0 {
            return Self::leaf(random, is_reversed);
        }
        let mut operand = || {
            let depth = random.random_range(0..depth);
            Self::draw(random, depth, is_reversed)
        };
        let (mut a, mut b) = (operand(), operand());
        let (first, both) = (a.kind(), a.kind().max(b.kind()));
        match random.random_range(0..8) {
            0 => Self::new(format!("SKIP {}", a.text), move |row, cells| {
                Some(a.keep(row, cells)).filter(|kept| kept.len() == cells.len()).unwrap_or_default()
            })
            .of(Kind::Whole),
            1 => {
                let mut has_stopped = false;
                Self::new(format!("WHILE {}", a.text), move |row, cells| {
                    let mut kept = a.keep(row, cells);
                    let len = kept.iter().zip(cells).take_while(|(a, b)| !has_stopped && a.is(b)).count();
                    has_stopped |= len < cells.len();
                    kept.truncate(len);
                    kept
                })
                .of(first)
            }
            2..=4 => Self::new(format!("({} OR {})", a.text, b.text), move |row, cells| {
                let kept = [a.keep(row, cells), b.keep(row, cells)].concat();
                let best = |cell: &Cell| kept.iter().filter(|it| it.is(cell)).max_by_key(|it| it.is_key_only).cloned();
                cells.iter().filter_map(best).collect()
            })
            .of(both),
            _ => Self {
                text: format!("({} AND {})", a.text, b.text),
                terms: a.terms.into_iter().chain(b.terms).collect(),
            },
        }
    }

    fn leaf(random: &mut StdRng, is_reversed: bool) -> Self {
        let (key, qualifier, version) = (pick(random, &ROWS), pick(random, &QUALIFIERS), random.random_range(VERSIONS));
        let column = (pick(random, &FAMILIES), pick(random, &["a", qualifier]));
        let (named, quoted) = (format!("'{}', '{}'", column.0, column.1), key.replace('\'', "''"));
        let (flag, other_flag, count) = (random.random::<bool>(), random.random::<bool>(), random.random_range(0..4));
        let (value_test, passes) = comparison(random, &VALUES);
        let choice = random.random_range(0..23);
        let tree = match choice {
            0 => {
                let (text, passes) = comparison(random, &ROWS);
                Self::each(format!("RowFilter({text})"), move |row, _| passes(row))
            }
            1 => Self::each(format!("PrefixFilter('{quoted}')"), move |row, _| row.starts_with(key)),
            2 => Self::each(format!("InclusiveStopFilter('{quoted}')"), move |row, _| {
                if is_reversed { row >= key } else { row <= key }
            }),
            3 => Self::each(
                format!("MultiRowRangeFilter('bb', {flag}, '', true, '', true, '{quoted}', false)"),
                move |row, _| row > "bb" || flag && row == "bb" || row < key,
            ),
            4 => {
                let byte = pick(random, &['a', 'b']);
                Self::each(format!("FuzzyRowFilter('?{byte}', '10')"), move |row, _| row.chars().nth(1) == Some(byte))
            }
            5 => {
                let (text, passes) = comparison(random, &FAMILIES);
                Self::each(format!("FamilyFilter({text})"), move |_, cell| passes(cell.column.0))
            }
            6 => {
                let (text, passes) = comparison(random, &QUALIFIERS);
                Self::each(format!("QualifierFilter({text})"), move |_, cell| passes(cell.column.1))
            }
            7 => Self::each(format!("ColumnPrefixFilter('{qualifier}')"), move |_, it| {
                it.column.1.starts_with(qualifier)
            }),
            8 => Self::each(format!("ValueFilter({value_test})"), move |_, cell| passes(cell.value)),
            9 => Self::each(format!("ColumnValueFilter({named}, {value_test})"), move |_, cell| {
                cell.column == column && passes(cell.value)
            }),
            10 => Self::each(format!("TimeRangeFilter({version}, 6)"), move |_, it| (version..6).contains(&it.version)),
            11 => Self::new("FirstKeyOnlyFilter()".into(), |_, cells| cells.iter().take(1).cloned().collect()),
            12 => Self::new(format!("ColumnPaginationFilter({count}, 1)"), move |_, cells| {
                columns(cells).skip(1).take(count).map(|versions| versions[0].clone()).collect()
            }),
            13 => Self::new(format!("ColumnCountGetFilter({count})"), move |_, cells| {
                columns(cells).take(count).flatten().cloned().collect()
            }),
            14 => Self::new("KeyOnlyFilter()".into(), |_, cells| {
                cells.iter().map(|cell| Cell { is_key_only: true, ..cell.clone() }).collect()
            }),
            15 | 22 => {
                let mut seen = 0;
                Self::new(format!("PageFilter({count})"), move |_, cells| {
                    seen += usize::from(!cells.is_empty());
                    if seen <= count { cells.to_vec() } else { Vec::new() }
                })
            }
            16 => Self::new(format!("DependentColumnFilter({named}, {flag}, {value_test})"), move |_, cells| {
                let passing: Vec<_> = cells.iter().filter(|it| it.column == column && passes(it.value)).collect();
                let kept = columns(cells).filter_map(|versions| match versions[0].column == column {
                    true => passing.first().copied().filter(|_| !flag),
                    false => versions.first().filter(|newest| passing.iter().any(|it| it.version == newest.version)),
                });
                kept.cloned().collect()
            }),
            _ => {
                let name = if choice == 17 { "SingleColumnValueExcludeFilter" } else { "SingleColumnValueFilter" };
                Self::new(format!("{name}({named}, {value_test}, {flag}, {other_flag})"), move |_, cells| {
                    let own: Vec<_> = cells.iter().filter(|cell| cell.column == column).collect();
                    let mut tested = own.iter().take(if other_flag { 1 } else { usize::MAX });
                    let is_kept = if own.is_empty() { !flag } else { tested.any(|cell| passes(cell.value)) };
                    if is_kept { cells.to_vec() } else { Vec::new() }
                })
            }
        };
        let mut tree = tree.of(match choice {
            0..=4 => Kind::Key,
            15 | 22 => Kind::Page,
            17.. => Kind::Whole,
            _ => Kind::Cell,
        });
        if choice == 17 {
            tree.terms.extend(Self::each(String::new(), move |_, it| it.column != column).of(Kind::Exclusion).terms);
        }
        tree
    }

    /// As one term of another.
    fn kind(&self) -> Kind {
        self.terms.iter().map(|(kind, _)| *kind).max().unwrap().min(Kind::Whole)
    }

    fn of(mut self, kind: Kind) -> Self {
        self.terms[0].0 = kind;
        self
    }

    fn each(text: String, test: impl Fn(&str, &Cell) -> bool + 'static) -> Self {
        Self::new(text, move |row, cells| cells.iter().filter(|cell| test(row, cell)).cloned().collect())
    }

    fn new(text: String, keep: impl FnMut(&str, &[Cell]) -> Vec<Cell> + 'static) -> Self {
        Self { text, terms: vec![(Kind::Cell, Box::new(keep))] }
    }
}

impl Cell {
    fn is(&self, other: &Self) -> bool {
        (self.column, self.version) == (other.column, other.version)
    }
}

pub fn columns(cells: &[Cell]) -> impl Iterator<Item = &[Cell]> {
    cells.chunk_by(|a, b| a.column == b.column)
}

fn comparison(random: &mut StdRng, operands: &[&'static str]) -> (String, impl Fn(&str) -> bool + use<>) {
    let (operand, kind) = (pick(random, operands), pick(random, &["binary", "binary", "binaryprefix", "substring"]));
    let operators = ["=", "!=", "=", "<", "<=", ">", ">="];
    let operator = pick(random, &operators[..if kind == "substring" { 2 } else { 7 }]);
    let passes = move |data: &str| {
        let data = match kind {
            "binaryprefix" => &data[..data.len().min(operand.len())],
            "substring" if data.contains(operand) => operand,
            _ => data,
        };
        match operator {
            "=" => data == operand,
            "!=" => data != operand,
            "<" => data < operand,
            "<=" => data <= operand,
            ">" => data > operand,
            _ => data >= operand,
        }
    };
    (format!("{operator}, '{kind}:{}'", operand.replace('\'', "''")), passes)
}
