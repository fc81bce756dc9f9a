//! The spelling that the API server would store for a quantity.

use super::decimal::Decimal;

const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// From 10^-9 up to 10^18, in steps of three.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const FINEST_EXPONENT: i64 = -9;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// The API server would store it as it is.
    Canonical,
    Respelled(String),
    /// The API server would round it or cap it.
    Inexact,
    Invalid,
}

pub fn are_one_quantity(one: &str, other: &str) -> bool {
    match (spelling(one), spelling(other)) {
        (Spelling::Respelled(first), Spelling::Respelled(second)) => first == second,
        (Spelling::Respelled(first), Spelling::Canonical) => first == other,
        (Spelling::Canonical, Spelling::Respelled(second)) => second == one,
        _ => false,
    }
}

pub fn spelling(text: &str) -> Spelling {
    let Some(quantity) = Quantity::parse(text.trim()) else {
        return Spelling::Invalid;
    };
    let Some(mut stored) = quantity.stored() else {
        return Spelling::Inexact;
    };
    // A spelling that loses its suffix is read in another notation the next time, as `2000` from
    // `1.953125Ki` becomes `2k`. The API server reads an object more than once.
    if let Some(settled) = Quantity::parse(&stored).and_then(|again| again.stored()) {
        stored = settled;
    }
    if stored == text {
        Spelling::Canonical
    } else {
        Spelling::Respelled(stored)
    }
}

/// The quantity times `count`, in canonical spelling.
pub fn multiply(text: &str, count: u64) -> Option<String> {
    let quantity = Quantity::parse(text)?;
    Quantity {
        value: quantity.value.times(count),
        ..quantity
    }
    .format()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Notation {
    Binary,
    Decimal,
    Exponent,
}

#[derive(Debug)]
struct Quantity<'a> {
    text: &'a str,
    negative: bool,
    value: Decimal,
    notation: Notation,
    /// The API server keeps the text of a short quantity that looks canonical, though it may not
    /// be: `+1`, `1.500` and `01T` are all stored as they are.
    kept_verbatim: bool,
}

impl<'a> Quantity<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let whole = Some(whole.trim_start_matches('0'))
            .filter(|rest| !rest.is_empty())
            .unwrap_or("0");
        let digits = [whole, fraction].concat();
        let shift = -(fraction.len() as i64);
        let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);

        let negative = text.starts_with('-');
        if let Some(power @ 1..) = position(&BINARY_SUFFIXES) {
            let value = Decimal::new(&digits, shift).times(1 << (10 * power));
            let kept_verbatim = fraction.is_empty()
                && whole.len() + 3 * power <= 14
                && whole.parse::<u64>().is_ok_and(|number| number % 8 != 0);
            return Some(Self {
                text,
                negative,
                value,
                notation: Notation::Binary,
                kept_verbatim,
            });
        }
        let (notation, exponent) = match position(&DECIMAL_SUFFIXES) {
            Some(step) => (Notation::Decimal, FINEST_EXPONENT + 3 * step as i64),
            None => (
                Notation::Exponent,
                suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(),
            ),
        };
        let scale = exponent + shift;
        let value = Decimal::new(&digits, scale);
        let kept_verbatim = digits.len() <= 18
            && scale >= FINEST_EXPONENT
            && scale % 3 == 0
            && whole != "0"
            && !digits.ends_with("000");
        Some(Self {
            text,
            negative,
            value,
            notation,
            kept_verbatim,
        })
    }

    fn stored(&self) -> Option<String> {
        if self.kept_verbatim {
            Some(self.text.to_owned())
        } else {
            self.format()
        }
    }

    /// The canonical spelling, or `None` if that would have another value.
    fn format(&self) -> Option<String> {
        let Decimal { digits, exponent } = &self.value;
        if digits.is_empty() {
            return Some("0".to_owned());
        }
        let is_binary = self.notation == Notation::Binary;
        if *exponent < FINEST_EXPONENT || (is_binary && self.value.exceeds_i64()) {
            return None;
        }
        let sign = if self.negative { "-" } else { "" };
        if is_binary && let Some(bytes @ 1024..) = self.value.to_i64() {
            let power = bytes.trailing_zeros() as usize / 10;
            return Some(format!(
                "{sign}{}{}",
                bytes >> (10 * power),
                BINARY_SUFFIXES.get(power)?
            ));
        }
        let padding = exponent.rem_euclid(3);
        let suffix = match (self.notation, exponent - padding) {
            (_, 0) => String::new(),
            (Notation::Exponent, exponent) => format!("e{}", i32::try_from(exponent).ok()?),
            (_, exponent) => DECIMAL_SUFFIXES
                .get((exponent - FINEST_EXPONENT) as usize / 3)?
                .to_string(),
        };
        Some(format!(
            "{sign}{digits}{}{suffix}",
            "0".repeat(padding as usize)
        ))
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
