//! Serialization of a fitted model. `docs/formats.md` specifies the format.
//!
//! Each version has its own structs, which are frozen once released. Older versions are upgraded to
//! the newest, and only that is converted to and from `Fit`.

mod check;
mod choices;
mod convert;
mod metric;
mod options;
mod refinement;
mod v1;
mod v2;
mod v3;

use super::fit::Fit;
use crate::envelope::Format;
use crate::error::Result;

const FORMAT: Format = Format { tag: *b"ISOM", name: "Isomap model", version: 3 };

pub(super) fn encode(fit: &Fit, description: &str) -> Result<Vec<u8>> {
    FORMAT.encode(&convert::to_saved(fit, description)?)
}

/// Returns the fit, and the description that was saved with it.
pub(super) fn decode(bytes: &[u8]) -> Result<(Fit, String)> {
    let body = FORMAT.open(bytes)?;
    let mut saved: v3::Model<'_> = match body.version {
        1 => body.read::<v1::Model>()?.upgrade().into(),
        2 => body.read::<v2::Model<'_>>()?.into(),
        _ => body.read()?,
    };
    let description = std::mem::take(&mut saved.base.description);
    let fit = convert::from_saved(saved).and_then(|fit| check::check(&fit).map(|()| fit));
    Ok((fit.map_err(|error| FORMAT.to_load_error(error))?, description))
}
