//! What the decoders of JPEG and WebP leave unchecked, read from the files' outer structure.

const START_OF_SCAN: u8 = 0xDA;
const END_OF_IMAGE: [u8; 2] = [0xFF, 0xD9];
const CUT_SHORT: &str = "it is cut short";
/// "RIFF", a length and "WEBP".
const WEBP_HEADER_BYTES: usize = 12;
/// A frame of an animation has its place, size and duration before its chunks.
const FRAME_HEADER_BYTES: usize = 16;

/// What the decoder holds for each pixel beside its output: all coefficients, unless one scan has
/// the whole picture. It would fill the rest of a file that is cut short with grey.
pub fn jpeg_working_bytes(file: &[u8]) -> Result<u64, &'static str> {
    let (mut rest, mut components, mut is_progressive) =
        (file.get(2..).ok_or(CUT_SHORT)?, 0, false);
    loop {
        rest = match *rest {
            [0xFF, START_OF_SCAN, _, _, in_scan, ..] => {
                rest.windows(2).find(|pair| *pair == END_OF_IMAGE).ok_or(CUT_SHORT)?;
                let has_one_scan = !is_progressive && in_scan == components;
                return Ok(if has_one_scan { 0 } else { 2 * u64::from(components) });
            }
            [0xFF, marker @ 0x01..=0xFE, high, low, ..] => {
                if matches!(marker, 0xC0..=0xC2) {
                    components = *rest.get(9).ok_or(CUT_SHORT)?;
                    is_progressive |= marker == 0xC2;
                }
                rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).ok_or(CUT_SHORT)?
            }
            // Padding between segments.
            [_, ..] => &rest[1..],
            [] => return Err(CUT_SHORT),
        };
    }
}

/// The same for a WebP. Its decoder allocates what a chunk or a frame claims before it compares
/// that with the file's length, or with the `pixels` of the whole picture.
pub fn webp_working_bytes(file: &[u8], pixels: u64) -> Result<u64, &'static str> {
    let (mut rest, mut working) = (file.get(WEBP_HEADER_BYTES..).ok_or(CUT_SHORT)?, 0);
    while let Some(([name @ .., a, b, c, d], body)) = rest.split_first_chunk::<8>() {
        let length = u32::from_le_bytes([*a, *b, *c, *d]) as usize;
        let chunk = body.get(..length).ok_or(CUT_SHORT)?;
        // A lossy frame is known by its start code, since the decoder may not look at its name.
        if let [_, _, _, 0x9D, 0x01, 0x2A, a, b, c, d, ..] = *chunk {
            let side = |bytes| u64::from(u16::from_le_bytes(bytes) & 0x3FFF);
            if side([a, b]) * side([c, d]) > pixels {
                return Err("a frame is larger than the picture");
            }
        }
        working = working.max(match name {
            b"ANMF" => 16,
            b"ALPH" => 8,
            b"VP8L" => 5,
            _ => 2,
        });
        let skipped = if name == b"ANMF" { FRAME_HEADER_BYTES } else { length + length % 2 };
        rest = body.get(skipped..).unwrap_or_default();
    }
    Ok(working)
}
