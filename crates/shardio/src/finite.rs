//! Finds the numbers that JSON cannot hold. serde_json writes them as `null`, without an error.

use serde::ser::{self, Error as _, Serialize, Serializer};
use serde_json::{Error, Result};

/// Fails if `record` holds a NaN or an infinity.
pub(crate) fn check(record: &impl Serialize) -> Result<()> {
    record.serialize(Finite)
}

/// A serializer that writes nothing.
struct Finite;

/// Each method passes its value, or else checks the `=> inner` one.
macro_rules! methods {
    ($($name:ident($($type:ty),*) $(=> $inner:ident)?;)*) => {$(
        fn $name$(<$inner: Serialize + ?Sized>)?(self, $(_: $type,)* $(inner: &$inner)?) -> Result<()> {
            $(<$inner>::serialize(inner, self)?;)?
            Ok(())
        }
    )*};
}

macro_rules! openers {
    ($($name:ident($($type:ty),*) -> $compound:ident;)*) => {$(
        type $compound = Self;

        fn $name(self, $(_: $type),*) -> Result<Self> {
            Ok(self)
        }
    )*};
}

macro_rules! compounds {
    ($($compound:ident: $($name:ident($($key:ty)?)),*;)*) => {$(
        impl ser::$compound for Finite {
            type Ok = ();
            type Error = Error;

            $(fn $name<T: Serialize + ?Sized>(&mut self, $(_: $key,)? value: &T) -> Result<()> {
                value.serialize(Self)
            })*

            fn end(self) -> Result<()> {
                Ok(())
            }
        }
    )*};
}

type Name = &'static str;

impl Serializer for Finite {
    type Ok = ();
    type Error = Error;

    fn serialize_f32(self, number: f32) -> Result<()> {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Result<()> {
        let refusal = || Error::custom(format_args!("JSON cannot hold the number {number}"));
        number.is_finite().then_some(()).ok_or_else(refusal)
    }

    methods! {
        serialize_bool(bool); serialize_char(char); serialize_str(&str); serialize_bytes(&[u8]);
        serialize_i8(i8); serialize_i16(i16); serialize_i32(i32); serialize_i64(i64);
        serialize_u8(u8); serialize_u16(u16); serialize_u32(u32); serialize_u64(u64);
        serialize_i128(i128); serialize_u128(u128);
        serialize_none(); serialize_unit(); serialize_unit_struct(Name);
        serialize_unit_variant(Name, u32, Name);
        serialize_some() => T;
        serialize_newtype_struct(Name) => T;
        serialize_newtype_variant(Name, u32, Name) => T;
    }

    openers! {
        serialize_seq(Option<usize>) -> SerializeSeq;
        serialize_tuple(usize) -> SerializeTuple;
        serialize_tuple_struct(Name, usize) -> SerializeTupleStruct;
        serialize_tuple_variant(Name, u32, Name, usize) -> SerializeTupleVariant;
        serialize_map(Option<usize>) -> SerializeMap;
        serialize_struct(Name, usize) -> SerializeStruct;
        serialize_struct_variant(Name, u32, Name, usize) -> SerializeStructVariant;
    }
}

compounds! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(Name);
    SerializeStructVariant: serialize_field(Name);
}
