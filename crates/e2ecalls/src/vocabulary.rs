//! The fields that take one of a few words. Each keeps a word that it does not know.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Text;

/// The first variant is the default, and its word is empty. A variant after `;` carries what
/// follows its prefix.
macro_rules! vocabularies {
    ($(
        $(#[$doc:meta])* $name:ident {
            $(#[$empty_doc:meta])* $empty:ident $(| $alias:literal)?,
            $($(#[$about:meta])* $variant:ident = $word:literal,)*
            $(; $(#[$prefixed_doc:meta])* $prefixed:ident = $prefix:literal)?
        }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[$empty_doc])*
            #[default]
            $empty,
            $($(#[$about])* $variant,)*
            $($(#[$prefixed_doc])* $prefixed(String),)?
            /// Any other word. Make it with `from`, which knows the words above.
            Other(String),
        }

        impl $name {
            /// The word on the wire.
            pub fn word(&self) -> Cow<'_, str> {
                match self {
                    Self::$empty => "".into(),
                    $(Self::$variant => $word.into(),)*
                    $(Self::$prefixed(rest) => format!("{}{rest}", $prefix).into(),)?
                    Self::Other(word) => word.into(),
                }
            }
        }

        impl From<&str> for $name {
            fn from(word: &str) -> Self {
                match word {
                    "" $(| $alias)? => Self::$empty,
                    $($word => Self::$variant,)*
                    $(_ if word.starts_with($prefix) => Self::$prefixed(word[$prefix.len()..].to_owned()),)?
                    _ => Self::Other(word.to_owned()),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.word())
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.word())
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Ok(Self::from(&*Text::deserialize(deserializer)?))
            }
        }
    )*};
}

vocabularies! {
    /// Why a test made a call.
    Purpose {
        /// The line does not say.
        Missing,
        /// To check its result.
        Test = "test",
        /// To undo what the test did.
        Cleanup = "cleanup",
        /// The call is one of many, made to see that each answers.
        Sweep = "sweep",
        /// To test the protocol itself.
        Raw = "raw",
        /// Because a language model chose to.
        Model = "model",
    }

    /// What a test expected of a call. A class of failure that the harness names is `Other`.
    Expectation {
        /// The line does not say.
        Missing,
        /// Success.
        Ok = "ok",
        /// Nothing in particular.
        Any = "any",
    }

    /// How a call ended.
    Outcome {
        /// The line does not say.
        Missing,
        /// It succeeded.
        Ok = "ok",
        /// The tool's result is an error.
        ToolError = "tool_error",
        /// The server answered with a JSON-RPC error.
        ProtocolError = "protocol_error",
        /// No answer came.
        TransportError = "transport_error",
        /// The server said what it would do, and did not do it.
        Preview = "preview",
        ;
        /// The server refused, for this reason.
        Refused = "refused:"
    }

    /// How a test ended.
    TestStatus {
        /// The line does not say.
        Missing,
        /// It ran to its end with no failure.
        Passed = "passed",
        /// It failed.
        Failed = "failed",
        /// It skipped itself.
        Skipped = "skipped",
    }

    /// Whether a process ran its tests.
    RunStatus {
        /// The line does not say.
        Missing,
        /// The run started.
        Started = "started",
        /// The run found the runtime unfit, and did not start.
        Refused = "refused",
    }

    /// The kind of token that a session used.
    Credential {
        /// The usual kind, which is never written.
        Classic | "classic",
        /// A token with chosen permissions.
        FineGrained = "fine-grained",
    }
}
