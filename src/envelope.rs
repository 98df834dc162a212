//! The envelope (header and checksum) of every saved or pickled model. `docs/formats.md` specifies
//! it.

use std::convert::Infallible;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use postcard::{DeserializerError, SerializerError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result, ensure};
use crate::memory;

const MAGIC: &[u8; 8] = b"ISOSPAN\0";
const HEADER_BYTES: usize = 24;
const CHECKSUM_BYTES: usize = 4;

/// Upper bound on decoded size / encoded size: values take up to 1.5 times their encoding, in
/// vectors that grow by doubling.
const MAX_EXPANSION: f64 = 3.0;

/// The file format of one model type.
pub(crate) struct Format {
    /// The four-byte type tag in the header.
    pub tag: [u8; 4],
    /// The name of the model type in error messages.
    pub name: &'static str,
    /// The version that is written. Every version from 1 to this one is read.
    pub version: u32,
}

/// The body of a file whose header and checksum are valid.
pub(crate) struct Body<'a> {
    format: &'a Format,
    bytes: &'a [u8],
    /// Between 1 and the format's version.
    pub version: u32,
}

impl Body<'_> {
    /// Deserializes the body as `T`, the struct of its version. A checksum is easy to forge, so the
    /// caller must still validate the value.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        let describe = || format!("loading the {}", self.format.name);
        memory::check_memory(
            MAX_EXPANSION * self.bytes.len() as f64,
            describe,
            "free some memory",
        )?;
        postcard::from_bytes_exact(self.bytes).map_err(|error| match error {
            DeserializerError::TrailingBytes => self.format.corrupt("it has trailing bytes"),
            _ => self.format.corrupt("its fields cannot be read"),
        })
    }
}

/// A postcard output buffer that checks the available memory before it grows.
struct Output {
    bytes: Vec<u8>,
    name: &'static str,
}

impl Output {
    #[cold]
    fn grow(&mut self, additional: usize) -> Result<(), Box<Error>> {
        let describe = || format!("saving the {}", self.name);
        Ok(memory::reserve(&mut self.bytes, additional, describe, "free some memory")?)
    }
}

impl postcard::ser_flavors::Flavor for Output {
    type Output = Vec<u8>;
    /// Boxed, so that the result of writing each number stays small.
    type PushError = Box<Error>;
    type FinalizeError = Infallible;

    #[inline]
    fn try_push(&mut self, byte: u8) -> Result<(), Box<Error>> {
        self.try_extend(&[byte])
    }

    #[inline(always)]
    fn try_extend(&mut self, data: &[u8]) -> Result<(), Box<Error>> {
        let additional = data.len() + CHECKSUM_BYTES;
        if self.bytes.capacity() - self.bytes.len() < additional {
            self.grow(additional)?;
        }
        self.bytes.extend_from_slice(data);
        Ok(())
    }

    fn finalize(self) -> Result<Vec<u8>, Infallible> {
        Ok(self.bytes)
    }
}

impl Format {
    pub fn encode(&self, value: &impl Serialize) -> Result<Vec<u8>> {
        let header = [MAGIC.as_slice(), &self.tag, &self.version.to_le_bytes(), &[0; 8]].concat();
        let output = Output { bytes: header, name: self.name };
        let mut bytes =
            postcard::serialize_with_flavor(value, output).map_err(|error| match error {
                SerializerError::PushError(cause) => *cause,
                other => Error::Format(other.to_string()),
            })?;
        let length = (bytes.len() - HEADER_BYTES) as u64;
        bytes[16..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Ok(bytes)
    }

    /// [`open`](Self::open) followed by [`Body::read`], for data with no migrations, such as
    /// cluster messages.
    pub fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T> {
        let body = self.open(bytes)?;
        ensure!(body.version == self.version, Format, "the {} is from an older isospan", self.name);
        body.read()
    }

    /// Validates the header and the checksum. The caller then reads the struct of the body's
    /// version.
    pub fn open<'a>(&'a self, bytes: &'a [u8]) -> Result<Body<'a>> {
        let name = self.name;
        ensure!(
            MAGIC.starts_with(&bytes[..bytes.len().min(8)]),
            Format,
            "this is not an isospan file"
        );
        ensure!(
            bytes.len() >= HEADER_BYTES + CHECKSUM_BYTES,
            Format,
            "the saved {name} is truncated"
        );
        let read_le =
            |field: &[u8]| field.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
        ensure!(bytes[8..12] == self.tag, Format, "this isospan file does not hold a saved {name}");
        let version = read_le(&bytes[12..16]);
        ensure!(
            (1..=u64::from(self.version)).contains(&version),
            Format,
            "the saved {name} has format version {version}, and this isospan reads up to version {}; a newer file needs a newer isospan",
            self.version
        );
        let (checksummed, checksum) = bytes.split_at(bytes.len() - CHECKSUM_BYTES);
        let body = &checksummed[HEADER_BYTES..];
        ensure!(
            read_le(&bytes[16..HEADER_BYTES]) <= body.len() as u64,
            Format,
            "the saved {name} is truncated"
        );
        ensure!(
            read_le(checksum) == u64::from(crc32fast::hash(checksummed)),
            Format,
            "the saved {name} is corrupt: its checksum does not match"
        );
        Ok(Body { format: self, bytes: body, version: version as u32 })
    }

    /// Reports `error`, raised while rebuilding a model, as corruption, unless it is `OutOfMemory`.
    pub fn to_load_error(&self, error: Error) -> Error {
        if matches!(error, Error::OutOfMemory { .. }) { error } else { self.corrupt(error) }
    }

    pub fn corrupt(&self, reason: impl std::fmt::Display) -> Error {
        Error::Format(format!("the saved {} is corrupt: {reason}", self.name))
    }
}

/// Replaces the file at `path` atomically, so that a failure leaves the old file intact. Symbolic
/// links, pipes and devices are written through, as by `std::fs::write`.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let permissions = match path.metadata() {
        Ok(old) if old.is_file() => {
            // Renaming needs only write access to the directory, so test the file's own.
            File::options().write(true).open(path)?;
            Some(old.permissions())
        }
        Ok(_) => return Ok(std::fs::write(path, bytes)?),
        Err(error) if error.kind() == ErrorKind::NotFound && path.file_name().is_some() => None,
        Err(error) => return Err(error.into()),
    };
    // `metadata` has already rejected a symlink loop. The last symlink may point to a file that
    // does not exist yet.
    let mut target = std::path::absolute(path)?;
    while let Ok(link) = target.read_link() {
        target.pop();
        target.push(link);
    }
    // `File::create_new` gives the usual permissions, where a temporary file would be private.
    let directory = target.parent().unwrap_or(&target);
    let mut file = tempfile::Builder::new().make_in(directory, |name| File::create_new(name))?;
    if let Some(permissions) = permissions {
        file.as_file().set_permissions(permissions)?;
    }
    // Writing through `NamedTempFile` would wrap an I/O error and hide its errno.
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(&target).map_err(|failure| failure.error)?;
    Ok(())
}
