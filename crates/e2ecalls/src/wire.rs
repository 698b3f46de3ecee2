//! The envelope: `{"schema":2,"type":T,T:{...}}`.
//!
//! A serde-tagged enum would accept a second payload in silence, so this is written out.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{ForCalls, Line, OLDEST_SCHEMA, SCHEMA, Text};

const TYPES: [&str; 5] = ["run", "session", "call", "dispatch", "skip"];

impl<S> Line<S> {
    fn type_name(&self) -> &'static str {
        match self {
            Self::Run(_) => "run",
            Self::Session(_) => "session",
            Self::Call(_) => "call",
            Self::Dispatch(_) => "dispatch",
            Self::Skip(_) => "skip",
        }
    }
}

impl<S: Serialize + Default + PartialEq> Serialize for Line<S> {
    fn serialize<Z: Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
        let name = self.type_name();
        let mut envelope = serializer.serialize_struct("Line", 3)?;
        envelope.serialize_field("schema", &SCHEMA)?;
        envelope.serialize_field("type", name)?;
        match self {
            Self::Run(run) => envelope.serialize_field(name, run),
            Self::Session(session) => envelope.serialize_field(name, session),
            Self::Call(call) => envelope.serialize_field(name, call),
            Self::Dispatch(dispatch) => envelope.serialize_field(name, dispatch),
            Self::Skip(skip) => envelope.serialize_field(name, skip),
        }?;
        envelope.end()
    }
}

impl<'de, S: Deserialize<'de> + Default> Deserialize<'de> for Line<S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Envelope {
            oldest: SCHEMA,
            schema: &mut None,
            strings: PhantomData,
        })
    }
}

impl<'de, S: Deserialize<'de> + Default> Deserialize<'de> for ForCalls<S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut schema = None;
        let line = deserializer.deserialize_map(Envelope {
            oldest: OLDEST_SCHEMA,
            schema: &mut schema,
            strings: PhantomData,
        })?;
        Ok(Self(
            Some(line).filter(|line| schema == Some(SCHEMA) || !matches!(line, Line::Session(_))),
        ))
    }
}

struct Envelope<'s, S> {
    oldest: u32,
    schema: &'s mut Option<u32>,
    strings: PhantomData<S>,
}

impl<'de, S: Deserialize<'de> + Default> Visitor<'de> for Envelope<'_, S> {
    type Value = Line<S>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a schema, a type and a payload")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Line<S>, M::Error> {
        let (mut name, mut line) = (None::<Text<'de>>, None::<Line<S>>);
        while let Some(key) = map.next_key::<Text<'de>>()? {
            match &*key {
                "schema" if self.schema.is_some() => {
                    return Err(M::Error::duplicate_field("schema"));
                }
                "type" if name.is_some() => return Err(M::Error::duplicate_field("type")),
                "schema" => {
                    *self.schema = map
                        .next_value::<Option<u32>>()?
                        .map(|schema| self.check(schema))
                        .transpose()?
                }
                "type" => name = map.next_value()?,
                "run" => payload(&mut map, &mut line, Line::Run)?,
                "session" => payload(&mut map, &mut line, Line::Session)?,
                "call" => payload(&mut map, &mut line, Line::Call)?,
                "dispatch" => payload(&mut map, &mut line, Line::Dispatch)?,
                "skip" => payload(&mut map, &mut line, Line::Skip)?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        self.schema.ok_or_else(|| M::Error::missing_field("schema"))?;
        let name = &*name.ok_or_else(|| M::Error::missing_field("type"))?;
        match line {
            Some(line) if line.type_name() == name => Ok(line),
            _ if !TYPES.contains(&name) => {
                Err(M::Error::custom(format_args!("unknown type {name:?}")))
            }
            _ => Err(M::Error::custom(format_args!(
                "a line of type {name:?} has no {name:?} payload"
            ))),
        }
    }
}

impl<S> Envelope<'_, S> {
    fn check<E: Error>(&self, schema: u32) -> Result<u32, E> {
        match schema {
            _ if (self.oldest..=SCHEMA).contains(&schema) => Ok(schema),
            OLDEST_SCHEMA => Err(E::custom(format_args!(
                "schema {schema} is too old for this reader, which takes {SCHEMA}; it can still be the old side of a diff"
            ))),
            _ => Err(E::custom(format_args!(
                "unknown schema {schema}; the newest known is {SCHEMA}"
            ))),
        }
    }
}

/// A null payload is an absent one.
fn payload<'de, M: MapAccess<'de>, T: Deserialize<'de>, S>(
    map: &mut M,
    line: &mut Option<Line<S>>,
    wrap: impl FnOnce(T) -> Line<S>,
) -> Result<(), M::Error> {
    if let Some(payload) = map.next_value()? {
        if let Some(first) = line {
            return Err(M::Error::custom(format_args!(
                "a second payload follows {:?}",
                first.type_name()
            )));
        }
        *line = Some(wrap(payload));
    }
    Ok(())
}
