//! One case, as `benches/harness/worker.py` sends it: a JSON object in the last argument.
//!
//! The reply is one line of JSON: `null` if the library cannot do the job, else the seconds per call
//! and the dtype of the first output, whose elements go to a file in row-major order.

use std::error::Error;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};

use bytemuck::Pod;
use memmap2::MmapMut;
use serde_json::{Map, Value, from_value, json};

/// The result of a step that ends the program if it fails.
pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// A function with its arguments.
pub struct Job {
    /// The function's name in the registry.
    pub function: String,
    /// The positional arguments: each describes a [`Dense`] or a [`Csr`].
    pub inputs: Vec<Value>,
    /// The named arguments, of which an object describes a [`Dense`].
    pub params: Map<String, Value>,
    /// The multiply-adds that no method avoids, or 0.
    pub multiply_adds: u64,
    /// The seconds to measure for.
    pub budget: f64,
    output: String,
}

impl Job {
    /// Reads the job from the command line.
    pub fn from_arguments() -> Outcome<Self> {
        let text = std::env::args().skip(1).last().ok_or("use benches/run to start this")?;
        let mut job: Value = serde_json::from_str(&text)?;
        Ok(Self {
            function: from_value(job["function"].take())?,
            inputs: from_value(job["inputs"].take())?,
            params: from_value(job["params"].take())?,
            multiply_adds: from_value(job["multiply_adds"].take())?,
            budget: from_value(job["budget"].take())?,
            output: from_value(job["output"].take())?,
        })
    }

    /// Reports a time, and the first output under NumPy's name for its dtype.
    pub fn reply(&self, seconds: f64, dtype: &str, output: &[u8]) -> Outcome {
        fs::write(&self.output, output)?;
        println!("{}", json!({ "seconds": seconds, "dtype": dtype }));
        Ok(())
    }

    /// Reports that the library cannot do the job.
    pub fn skip(&self) -> Outcome {
        println!("null");
        Ok(())
    }
}

/// A strided view of the elements of a `.npy` file.
pub struct Dense {
    /// NumPy's name for the element type.
    pub dtype: String,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The step along each axis, in elements.
    pub strides: Vec<isize>,
    /// The position of the first element.
    pub offset: usize,
    memory: MmapMut,
}

impl Dense {
    /// A large NumPy array starts this far into a page, which splits every 64-byte load.
    const LEAD: usize = 16;

    /// Loads the elements into memory like NumPy's, so that no library's input is better placed.
    pub fn load(description: &Value) -> Outcome<Self> {
        let field = |name: &str| description[name].clone();
        let mut file = File::open(from_value::<String>(field("path"))?)?;
        let header = file.seek(SeekFrom::Start(from_value(field("header"))?))?;
        let mut memory =
            MmapMut::map_anon(Self::LEAD + (file.metadata()?.len() - header) as usize)?;
        #[cfg(target_os = "linux")]
        if memory.len() >= 4 << 20 {
            // As for NumPy, it is no fault if the system has no huge pages.
            _ = memory.advise(memmap2::Advice::HugePage);
        }
        file.read_exact(&mut memory[Self::LEAD..])?;
        Ok(Self {
            dtype: from_value(field("dtype"))?,
            shape: from_value(field("shape"))?,
            strides: from_value(field("strides"))?,
            offset: from_value(field("offset"))?,
            memory,
        })
    }

    /// Every element of the file.
    pub fn data<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.memory[Self::LEAD..])
    }
}

/// A matrix in compressed sparse row form.
pub struct Csr {
    /// Rows and columns.
    pub shape: (usize, usize),
    /// The stored values.
    pub data: Dense,
    /// The column of each.
    pub indices: Dense,
    /// Where each row starts.
    pub indptr: Dense,
}

impl Csr {
    /// Loads the matrix, or gives `None` if `description` is that of a [`Dense`].
    pub fn load(description: &Value) -> Outcome<Option<Self>> {
        if description["indptr"].is_null() {
            return Ok(None);
        }
        Ok(Some(Self {
            shape: from_value(description["shape"].clone())?,
            data: Dense::load(&description["data"])?,
            indices: Dense::load(&description["indices"])?,
            indptr: Dense::load(&description["indptr"])?,
        }))
    }
}
