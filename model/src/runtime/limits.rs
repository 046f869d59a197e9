//! What a model may take, and what loading one takes beside its arenas.

use crate::Device;

const MIB: u64 = 1 << 20;
/// ONNX Runtime's own heap: operator schemas, kernel registries and thread pools.
const RUNTIME_BYTES: u64 = 24 * MIB;
/// An allowance for the host side of the CUDA libraries. It has not been measured.
const CUDA_HOST_BYTES: u64 = 1024 * MIB;
/// A loaded tokenizer, and the parsing of its file, for each byte of that file.
const TOKENIZER_GROWTH: u64 = 16;

#[derive(Clone, Copy)]
pub struct Limits {
    pub device: Device,
    /// Covers the runtime, the tokenizers, the weights and every batch.
    pub host_bytes: u64,
    /// By default half of what is free on the card.
    pub gpu_bytes: Option<u64>,
    pub threads: usize,
}

/// Loading holds the weights twice, as parsed and as tensors, and an arena counts one copy.
pub fn bytes_outside_arenas(device: Device, tokenizer_bytes: u64, weight_bytes: u64) -> u64 {
    let libraries = RUNTIME_BYTES + if device == Device::Cpu { 0 } else { CUDA_HOST_BYTES };
    libraries + tokenizer_bytes * TOKENIZER_GROWTH + weight_bytes
}
