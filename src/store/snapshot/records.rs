//! The `records!` macro, with which `v1` declares the JSON objects of a snapshot.
//!
//! A *snapshot* is the state of a host, saved to a file. The structs of `host` do not derive
//! serde's traits, so that a change to them cannot change the format. Each has a twin that the
//! macro declares, and the trait `StoredForm` converts between the two.

/// Declares, for each listed struct of `host`, a serde struct of the same name that stores it.
///
/// ```text
/// records! {
///     Unit {
///         "id" id: String,
///         "links" dependencies: StoredFact<Dependencies> = absent,
///         "ports" ports: Vec<u16> | empty,
///         ..members
///     }
/// }
/// ```
///
/// expands to
///
/// ```text
/// #[derive(Serialize, Deserialize)]
/// pub struct Unit {
///     #[serde(rename = "id")]
///     id: String,
///     #[serde(rename = "links", default, skip_serializing_if = "StoredFact::is_absent")]
///     dependencies: StoredFact<Dependencies>,
///     #[serde(rename = "ports", default)]
///     ports: Vec<u16>,
/// }
///
/// impl StoredForm<host::Unit> for Unit { /* converts each field; `members` loads as empty */ }
/// ```
///
/// `load` names every field of the host's struct. A new field there therefore does not compile
/// until it has a key, or is listed after `..` as not stored.
macro_rules! records {
    ($(
        $name:ident {
            $($key:literal $field:ident: $type:ty $(= $absent:ident)? $(| $empty:ident)?,)*
            $(..$unstored:ident)*
        }
    )*) => {$(
        #[derive(serde::Serialize, serde::Deserialize)]
        #[allow(clippy::struct_field_names, reason = "the names are those of the host's types")]
        pub struct $name {$(
            #[serde(rename = $key)]
            // `macro_rules!` expands a `$(...)?` group only if the group mentions the variable that
            // it depends on. The `doc` attributes exist only to mention `$absent` and `$empty`.
            $(
                #[doc = stringify!($absent)]
                #[serde(default = "Default::default", skip_serializing_if = "StoredFact::is_absent")]
            )?
            $(
                #[doc = stringify!($empty)]
                #[serde(default = "Default::default")]
            )?
            $field: $type,
        )*}

        impl StoredForm<host::$name> for $name {
            fn store(value: &host::$name) -> Self {
                Self { $($field: StoredForm::store(&value.$field),)* }
            }

            fn load(self) -> Result<host::$name, LoadError> {
                Ok(host::$name {
                    $($field: self.$field.load()?,)*
                    $($unstored: Default::default(),)*
                })
            }
        }
    )*};
}
pub(super) use records;
