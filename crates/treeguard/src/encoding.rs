//! The bytes that processes pass to each other. It is borsh without its derive, which would put
//! `syn` into every user's test build.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::sys;

/// Starts every message. The macros and `cargo tidytest` are installed separately.
pub(crate) const VERSION: u32 = 2;

/// A name or a path that can be encoded, whether or not it is UTF-8.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name(Box<OsStr>);

impl Name {
    pub(crate) fn path(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl<T: AsRef<OsStr> + ?Sized> From<&T> for Name {
    fn from(text: &T) -> Self {
        Self(text.as_ref().into())
    }
}

impl BorshSerialize for Name {
    fn serialize<W: Write>(&self, writer: &mut W) -> io::Result<()> {
        sys::to_units(&self.0).serialize(writer)
    }
}

impl BorshDeserialize for Name {
    fn deserialize_reader<R: Read>(reader: &mut R) -> io::Result<Self> {
        Ok(Self(sys::from_units(Vec::deserialize_reader(reader)?).into()))
    }
}

/// Makes a struct encodable, as its fields in order.
macro_rules! encode_fields {
    ($name:ident { $($field:ident),+ }) => {
        impl borsh::BorshSerialize for $name {
            fn serialize<W: std::io::Write>(&self, writer: &mut W) -> std::io::Result<()> {
                $(borsh::BorshSerialize::serialize(&self.$field, writer)?;)+
                Ok(())
            }
        }

        impl borsh::BorshDeserialize for $name {
            fn deserialize_reader<R: std::io::Read>(reader: &mut R) -> std::io::Result<Self> {
                Ok(Self { $($field: borsh::BorshDeserialize::deserialize_reader(reader)?),+ })
            }
        }
    };
}
pub(crate) use encode_fields;

pub(crate) fn encode(value: &impl BorshSerialize) -> Vec<u8> {
    borsh::to_vec(&(VERSION, value)).expect("writing to memory cannot fail")
}

pub(crate) fn decode<T: BorshDeserialize>(mut bytes: &[u8]) -> io::Result<T> {
    match u32::deserialize(&mut bytes)? {
        VERSION => borsh::from_slice(bytes),
        other => Err(io::Error::other(format!(
            "another treeguard wrote format {other}, and this one reads {VERSION}"
        ))),
    }
}
