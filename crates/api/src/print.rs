//! Readable printing: nested brackets, aligned columns, and the middle of a large array left out.

use std::fmt;

use crate::{Array, DType, HostArray, Number};

/// Arrays with more elements show only the ends of each axis.
const MOST_SHOWN: usize = 1000;
const SHOWN_AT_EACH_END: usize = 3;

enum Piece {
    Element(String),
    Text(String),
}

struct Printer<'a> {
    array: &'a HostArray<'a>,
    precision: Option<usize>,
    pieces: Vec<Piece>,
    shown: usize,
}

impl Printer<'_> {
    fn element(&self, position: usize) -> String {
        let number = self.array.number_at(position);
        // Printing in the stored width gives the shortest digits that read back the same.
        let real = |value: f64| match (self.precision, self.array.dtype().real()) {
            (Some(precision), _) => format!("{value:.precision$}"),
            (_, DType::F64) => format!("{value:?}"),
            _ => format!("{:?}", value as f32),
        };
        match number {
            Number::Float(value) => real(value),
            Number::Complex(value) => {
                format!(
                    "{}{}{}i",
                    real(value.re),
                    if value.im.is_sign_negative() { '-' } else { '+' },
                    real(value.im.abs())
                )
            }
            _ => number.to_string(),
        }
    }

    fn axis(&mut self, axis: usize, position: usize) {
        let layout = self.array.layout();
        let Some(&len) = layout.shape().get(axis) else {
            self.shown += 1;
            return self.pieces.push(Piece::Element(self.element(position)));
        };
        let separator = match layout.ndim() - axis - 1 {
            0 => ", ".to_owned(),
            inner => format!(",{}{}", "\n".repeat(inner.min(2)), " ".repeat(axis + 1)),
        };
        let abridged = layout.len() > MOST_SHOWN && len > 2 * SHOWN_AT_EACH_END;
        self.pieces.push(Piece::Text("[".into()));
        let mut index = 0;
        while index < len {
            if index > 0 {
                self.pieces.push(Piece::Text(separator.clone()));
            }
            // Many short axes are never abridged, so the total has a bound of its own.
            let enough = self.shown >= 10 * MOST_SHOWN;
            if enough || abridged && index == SHOWN_AT_EACH_END {
                self.pieces.push(Piece::Text("...".into()));
                index = if enough { len } else { len - SHOWN_AT_EACH_END };
            } else {
                self.axis(
                    axis + 1,
                    position.wrapping_add_signed(index as isize * layout.strides()[axis]),
                );
                index += 1;
            }
        }
        self.pieces.push(Piece::Text("]".into()));
    }
}

fn render(array: &HostArray<'_>, precision: Option<usize>) -> String {
    if array.layout().is_empty() {
        return "[]".into();
    }
    let mut printer = Printer { array, precision, pieces: Vec::new(), shown: 0 };
    printer.axis(0, array.layout().offset());
    let widths = printer
        .pieces
        .iter()
        .map(|piece| if let Piece::Element(text) = piece { text.len() } else { 0 });
    let width = widths.max().unwrap_or(0);
    let padded = printer.pieces.into_iter().map(|piece| match piece {
        Piece::Element(text) => format!("{text:>width$}"),
        Piece::Text(text) => text,
    });
    padded.collect()
}

impl fmt::Display for HostArray<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&render(self, f.precision()))
    }
}

/// Waits for the elements. If they cannot be had, it prints the reason.
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let precision = f.precision();
        match self.inspect(|_, host| Ok(render(host, precision))) {
            Ok(text) => f.write_str(&text),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

impl fmt::Debug for HostArray<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HostArray({}, {:?})", self.dtype(), self.shape())
    }
}

/// Never waits.
impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array({}, {:?}, {:?})", self.dtype(), self.shape(), self.usm_type())
    }
}
