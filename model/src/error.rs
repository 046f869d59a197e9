use std::io;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    /// A model's file or folder cannot be used.
    #[error("{path}: {detail}")]
    Invalid { path: PathBuf, detail: String },
    #[error("cannot get {model}: {detail}")]
    Download { model: String, detail: String },
    #[error(
        "ONNX Runtime is not available: {0}\nNextup installs it with Python's pip or with uv. To \
         use a library of your own, version 1.23 or later, set ORT_DYLIB_PATH"
    )]
    NoRuntime(String),
    #[error("CUDA is not available: {0}. Pass --device cpu to run without a GPU")]
    Gpu(GpuFault),
    #[error("the model needs {} of memory, but may use {}", ByteSize(*needed), ByteSize(*allowed))]
    TooLittleMemory { needed: u64, allowed: u64 },
    /// `input` is the position among those that were passed in.
    #[error("the model returned NaN or infinity; if it runs below fp32, try --precision fp32")]
    NotFinite { input: usize },
    #[error("the model fails on this input: {detail}")]
    Rejected { input: usize, detail: String },
    /// The caller asked for something that the model cannot do.
    #[error("{0}")]
    Request(String),
    /// From the caller's [`Rows`](crate::Rows).
    #[error("{0}")]
    Rows(Box<dyn std::error::Error + Send + Sync>),
    #[error("the model ran out of memory: {0}")]
    OutOfMemory(String),
    #[error("ONNX Runtime failed: {0}")]
    Inference(String),
    #[error("encoding was canceled")]
    Canceled,
}

/// Why a GPU is not used.
#[derive(Clone, Debug, thiserror::Error)]
pub enum GpuFault {
    #[error("{0}")]
    Absent(String),
    /// The budget or the free memory is too small.
    #[error("{0}")]
    Full(String),
    /// It is not supported, or its runs end in errors.
    #[error("{0}")]
    Failing(String),
    /// Its results are not the CPU's.
    #[error("{0}")]
    Wrong(String),
}

impl From<GpuFault> for Error {
    fn from(fault: GpuFault) -> Self {
        Self::Gpu(fault)
    }
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }

    pub(crate) fn invalid(path: &Path, detail: impl ToString) -> Self {
        Self::Invalid { path: path.to_owned(), detail: detail.to_string() }
    }

    /// `number` counts from 0.
    pub(crate) fn at_line(path: &Path, number: u64, detail: impl std::fmt::Display) -> Self {
        Self::invalid(path, format!("line {}: {detail}", number + 1))
    }

    /// The position of the input at fault, if one is.
    pub fn input_at_fault(&self) -> Option<usize> {
        match self {
            Self::NotFinite { input } | Self::Rejected { input, .. } => Some(*input),
            _ => None,
        }
    }
}

impl<R> From<ort::Error<R>> for Error {
    fn from(error: ort::Error<R>) -> Self {
        Self::of_runtime(error.to_string())
    }
}

impl Error {
    fn of_runtime(message: String) -> Self {
        // ONNX Runtime has no error code for this.
        const OUT_OF_MEMORY: [&str; 6] = [
            "is smaller than requested bytes",
            "Failed to allocate memory",
            "out of memory",
            "_ALLOC_FAILED",
            "_ALLOCATION_FAILED",
            "bad_alloc",
        ];
        if OUT_OF_MEMORY.iter().any(|sign| message.contains(sign)) {
            Self::OutOfMemory(message)
        } else {
            Self::Inference(message)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_librarys_words_for_running_out_of_memory_are_known() {
        for message in [
            "Available memory of 1024 is smaller than requested bytes of 4096",
            "CUDA failure 2: out of memory",
            "CUBLAS failure 3: CUBLAS_STATUS_ALLOC_FAILED",
            "CUDNN failure 4004: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
            "CUDNN failure 2: CUDNN_STATUS_ALLOC_FAILED",
        ] {
            assert!(
                matches!(Error::of_runtime(message.into()), Error::OutOfMemory(_)),
                "{message}"
            );
        }
        let other = Error::of_runtime("CUDA failure 700: an illegal memory access".into());
        assert!(matches!(other, Error::Inference(_)));
    }
}
