//! Pictures as the API takes them. One that it refused would be sent, and refused, with every later request.

use std::io::Cursor;

use base64::Engine;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult, Limits};
use serde_json::json;

use crate::session::Content;

/// The API refuses a picture whose base64 is over 5 MB.
const MAX_BYTES: usize = 3_750_000;
/// The API takes no longer side once a request holds more than 20 pictures.
const MAX_SIDE: u32 = 2_000;
/// A decoded picture may take this much memory, which is enough for 64 million pixels.
const MAX_DECODED_BYTES: u64 = 256 << 20;

/// The format of a picture that the API can take, going by its first bytes.
pub fn format(bytes: &[u8]) -> Option<ImageFormat> {
    let format = image::guess_format(bytes).ok()?;
    if format.reading_enabled() { Some(format) } else { None }
}

/// The picture's block, after a remark if it had to be scaled down. This decodes the picture, so it must not run on
/// the agents' thread.
pub fn blocks(bytes: &[u8], format: ImageFormat) -> Result<Vec<Content>, String> {
    fit(bytes, format).map_err(|error| match error {
        ImageError::Limits(_) => "The picture is too large to open. Make a smaller copy.".into(),
        error => format!("The picture is damaged, and cannot be shown: {error}."),
    })
}

fn fit(bytes: &[u8], format: ImageFormat) -> ImageResult<Vec<Content>> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    let is_too_large = picture.width().max(picture.height()) > MAX_SIDE;
    if !is_too_large && bytes.len() <= MAX_BYTES {
        return Ok(vec![block(bytes, format)]);
    }
    let mut blocks = Vec::new();
    // The copy has no metadata, so a photograph's rotation is applied to its pixels.
    picture.apply_orientation(orientation);
    if is_too_large {
        let before = format!("{}x{}", picture.width(), picture.height());
        picture = picture.thumbnail(MAX_SIDE, MAX_SIDE);
        blocks.push(Content::text(format!("Scaled from {before} to {}x{}.", picture.width(), picture.height())));
    }
    // PNG keeps the text of a screenshot sharp, and JPEG is the one that keeps a photograph small.
    if format != ImageFormat::Jpeg {
        let png = encode(&picture, ImageFormat::Png)?;
        if png.len() <= MAX_BYTES {
            blocks.push(block(&png, ImageFormat::Png));
            return Ok(blocks);
        }
    }
    blocks.push(block(&encode(&picture.into_rgb8().into(), ImageFormat::Jpeg)?, ImageFormat::Jpeg));
    Ok(blocks)
}

fn encode(picture: &DynamicImage, format: ImageFormat) -> ImageResult<Vec<u8>> {
    let mut bytes = Cursor::new(Vec::new());
    picture.write_to(&mut bytes, format)?;
    Ok(bytes.into_inner())
}

fn block(bytes: &[u8], format: ImageFormat) -> Content {
    let data = base64::engine::general_purpose::STANDARD.encode(bytes);
    let source = json!({"type": "base64", "media_type": format.to_mime_type(), "data": data});
    Content::Other(json!({"type": "image", "source": source}))
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn grey(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
        encode(&DynamicImage::new_rgb8(width, height), format).unwrap()
    }

    #[test]
    fn a_small_picture_goes_as_it_is_and_a_large_one_is_scaled() {
        for kind in [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP] {
            let small = grey(8, 8, kind);
            assert_eq!(blocks(&small, format(&small).unwrap()).unwrap(), [block(&small, kind)]);
            let scaled = blocks(&grey(4_000, 8, kind), kind).unwrap();
            let [remark, Content::Other(picture)] = &scaled[..] else { panic!("{kind:?}") };
            assert_eq!(remark.as_text(), Some("Scaled from 4000x8 to 2000x4."));
            let data = picture["source"]["data"].as_str().unwrap();
            let sent = base64::engine::general_purpose::STANDARD.decode(data).unwrap();
            assert_eq!(picture["source"]["media_type"], format(&sent).unwrap().to_mime_type());
            assert_eq!(image::load_from_memory(&sent).unwrap().width(), MAX_SIDE);
        }
    }

    #[test]
    fn a_damaged_or_enormous_picture_is_refused_and_text_is_no_picture() {
        let png = grey(300, 300, ImageFormat::Png);
        assert!(blocks(&png[..png.len() / 2], ImageFormat::Png).unwrap_err().contains("damaged"));
        let mut gif = grey(8, 8, ImageFormat::Gif);
        gif[6..10].fill(0xff);
        assert!(blocks(&gif, ImageFormat::Gif).unwrap_err().contains("too large"));
        assert_eq!([format(b"BMW and Audi"), format(b"P1 is urgent")], [None, None]);
    }
}
