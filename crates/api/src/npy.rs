//! NumPy's `.npy` files.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use npyz::{Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};
use quernel_kernels::{Dims, Layout};
use quernel_queue::backend;

use crate::host_array::byte_len;
use crate::{Array, DType, Error, Fault, Kind, Queue, Result, UsmType};

fn type_char(dtype: DType) -> TypeChar {
    match dtype.kind() {
        Kind::Bool => TypeChar::Bool,
        Kind::Unsigned => TypeChar::Uint,
        Kind::Signed => TypeChar::Int,
        Kind::Float => TypeChar::Float,
        Kind::Complex => TypeChar::Complex,
    }
}

/// Why the header parser must not see this file. It takes time exponential in the depth of brackets,
/// of which a plain array has two pairs, and it multiplies the lengths unchecked.
fn unparsable(start: &[u8]) -> Option<&'static str> {
    const MOST_BRACKETS: usize = 8;
    let (len, rest) = match *start {
        [0x93, _, _, _, _, _, 1, _, a, b, ref rest @ ..] => {
            (u32::from_le_bytes([a, b, 0, 0]), rest)
        }
        [0x93, _, _, _, _, _, _, _, a, b, c, d, ref rest @ ..] => {
            (u32::from_le_bytes([a, b, c, d]), rest)
        }
        _ => return None,
    };
    let Some(text) = rest.get(..len as usize).map(String::from_utf8_lossy) else {
        return Some("its header is cut short or far too long");
    };
    if text.matches(['(', '[', '{']).count() > MOST_BRACKETS {
        return Some("its elements are nested records, not plain numbers");
    }
    let mut numbers =
        text.split(|letter: char| !letter.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let product = numbers
        .try_fold(1u64, |product, digits| product.checked_mul(digits.parse::<u64>().ok()?.max(1)));
    product.is_none().then_some("its shape has too many elements")
}

fn file_error(path: &Path, doing: &str, error: &io::Error) -> Error {
    Error::System(
        io::Error::new(error.kind(), format!("cannot {doing} {}: {error}", path.display())).into(),
    )
}

impl Array {
    /// Reads a `.npy` file of any element type that arrays have, in either order and byte order.
    pub fn read_npy(queue: &Queue, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let malformed = |cause: String| {
            Fault::Value
                .of("path", format!("{} is not a usable .npy file: {cause}", path.display()))
        };
        let mut file = BufReader::with_capacity(
            1 << 17,
            File::open(path).map_err(|error| file_error(path, "open", &error))?,
        );
        let start = file.fill_buf().map_err(|error| file_error(path, "read", &error))?;
        if let Some(cause) = unparsable(start) {
            return Err(malformed(cause.into()));
        }
        let header =
            NpyHeader::from_reader(&mut file).map_err(|error| malformed(error.to_string()))?;

        let unsupported =
            || malformed(format!("its elements are {}, not plain numbers", header.dtype().descr()));
        let npyz::DType::Plain(stored) = header.dtype() else { return Err(unsupported()) };
        let matches = |dtype: &&DType| {
            type_char(**dtype) == stored.type_char() && stored.size_field() == dtype.size() as u64
        };
        let dtype = *DType::ALL.iter().find(matches).ok_or_else(unsupported)?;
        let shape: Dims =
            header.shape().iter().map(|&len| usize::try_from(len).unwrap_or(usize::MAX)).collect();
        let layout = match header.order() {
            Order::C => Layout::row_major(&shape),
            Order::Fortran => Layout::row_major(&shape.iter().rev().copied().collect::<Dims>())
                .map(|layout| layout.transposed()),
        };
        let layout = layout.map_err(|error| malformed(error.to_string()))?;

        let len = byte_len(dtype, layout.len())?;
        let cut_short = || malformed(format!("it ends before all of its {shape:?} elements"));
        if file.get_ref().metadata().is_ok_and(|file| file.is_file() && file.len() < len as u64) {
            return Err(cut_short());
        }
        let mut bytes = backend::recycled::<u8>(queue.device(), len)?;
        file.read_exact(&mut bytes).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => cut_short(),
            _ => file_error(path, "read", &error),
        })?;
        if ![Endianness::of_machine(), Endianness::Irrelevant].contains(&stored.endianness()) {
            bytes.chunks_exact_mut(dtype.real().size()).for_each(<[u8]>::reverse);
        }
        Self::from_bytes(queue, &backend::from_scratch(bytes, UsmType::Shared), dtype, &layout)
    }

    /// Waits for the elements, and writes them as a `.npy` file.
    pub fn write_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, dtype) = (path.as_ref(), self.dtype());
        let (order, dense) = match self.transpose() {
            flipped if flipped.layout().is_row_major() && !self.layout().is_row_major() => {
                (Order::Fortran, flipped)
            }
            _ => (Order::C, self.contiguous()?),
        };
        let dense = match dense.usm_type() {
            UsmType::Device => Self::copy_of(self.queue(), &dense)?,
            _ => dense,
        };
        // A failed array must not cost the file that is there.
        let view = dense.host_view()?;
        let endianness =
            if dtype.size() == 1 { Endianness::Irrelevant } else { Endianness::of_machine() };
        let descr = format!("{}{}{}", endianness.to_str(), type_char(dtype).to_str(), dtype.size());
        let stored = npyz::DType::Plain(descr.parse().expect("NumPy has each of these types"));
        let shape: Vec<_> = self.shape().iter().map(|&len| len as u64).collect();
        let write = || {
            let options = WriteOptions::new_header_only().dtype(stored).shape(&shape).order(order);
            let mut file =
                options.writer(BufWriter::new(File::create(path)?)).write_header_only()?;
            file.write_all(view.array().bytes())?;
            file.flush()
        };
        write().map_err(|error| file_error(path, "write", &error))
    }
}
