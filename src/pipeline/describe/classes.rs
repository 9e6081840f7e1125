//! A guess at how sensitive a column is, from its name and type alone.

use serde::Serialize;

use super::words::words;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum PiiClass {
    Public,
    Identifier,
    FreeText,
    Secret,
    Unclassified,
}

/// Each entry is a run of words, joined by `_`, to look for in a column's name.
const SECRETS: &[&str] = &[
    "access_key",
    "accesskey",
    "api_key",
    "apikey",
    "backup_codes",
    "credential",
    "credentials",
    "encryption_key",
    "jwt",
    "mnemonic",
    "otp",
    "passcode",
    "passhash",
    "passphrase",
    "passwd",
    "password",
    "passwordhash",
    "private_key",
    "privatekey",
    "pwd",
    "recovery_code",
    "recovery_codes",
    "salt",
    "secret",
    "secrets",
    "session_key",
    "signing_key",
    "token",
    "totp",
];
/// Secret even when they are stored as numbers.
const NUMERIC_SECRETS: &[&str] = &["card_number", "cvc", "cvv", "otp", "passcode"];
/// A name that ends in one of these is about a secret and does not hold it.
const ABOUT_SECRETS: &[&str] = &[
    "address",
    "algorithm",
    "at",
    "count",
    "enabled",
    "expires",
    "expiry",
    "id",
    "kind",
    "label",
    "last4",
    "length",
    "name",
    "policy",
    "prefix",
    "provider",
    "scope",
    "scopes",
    "status",
    "symbol",
    "type",
];
const IDENTIFIERS: &[&str] = &[
    "account_number",
    "addr",
    "address",
    "birth",
    "birthdate",
    "birthday",
    "contact_name",
    "customer_name",
    "display_name",
    "dob",
    "e_mail",
    "email",
    "family_name",
    "fax",
    "first_name",
    "firstname",
    "full_name",
    "fullname",
    "given_name",
    "iban",
    "ip",
    "last_name",
    "lastname",
    "latitude",
    "license_number",
    "longitude",
    "middle_name",
    "mobile",
    "national_id",
    "nickname",
    "passport",
    "phone",
    "postal_code",
    "postcode",
    "social_security",
    "ssn",
    "street",
    "surname",
    "tax_id",
    "telephone",
    "user_name",
    "username",
    "zip",
    "zipcode",
];
const FREE_TEXT: &[&str] = &[
    "bio",
    "body",
    "comment",
    "comments",
    "content",
    "description",
    "details",
    "feedback",
    "memo",
    "message",
    "note",
    "notes",
    "reason",
    "remarks",
    "subject",
    "summary",
    "text",
    "title",
];
/// Last words of names that hold keys, states and codes.
const PUBLIC: &[&str] = &[
    "category", "country", "currency", "id", "kind", "language", "locale", "sku", "slug", "stage",
    "state", "status", "type", "unit", "version",
];

/// Whether a column seems to hold a password, key or token. `type_name` is from `format_type`.
pub fn looks_secret(column_name: &str, type_name: &str) -> bool {
    classify(column_name, type_name) == PiiClass::Secret
}

pub fn classify(column_name: &str, type_name: &str) -> PiiClass {
    let words = words(column_name);
    let has = |list: &[&str]| {
        list.iter()
            .any(|entry| words.contains(&format!("_{entry}_")))
    };
    let ends_in = |list: &[&str]| {
        list.iter()
            .any(|entry| words.ends_with(&format!("_{entry}_")))
    };
    let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| type_name.starts_with(prefix));

    let is_number = is(&[
        "smallint", "integer", "bigint", "numeric", "real", "double", "money",
    ]);
    let is_time = is(&["date", "time", "interval"]);
    if type_name == "boolean" || (is_time && !has(&["birth", "birthdate", "birthday", "dob"])) {
        PiiClass::Public
    } else if (has(NUMERIC_SECRETS) || (has(SECRETS) && !is_number)) && !ends_in(ABOUT_SECRETS) {
        PiiClass::Secret
    } else if is(&["inet", "cidr", "macaddr"]) || words == "_name_" || ends_in(IDENTIFIERS) {
        PiiClass::Identifier
    } else if ends_in(PUBLIC) || (is_number && ends_in(&["count", "quantity", "position", "rank"]))
    {
        PiiClass::Public
    } else if has(IDENTIFIERS) {
        PiiClass::Identifier
    } else if is(&["json", "xml", "tsvector"]) || (has(FREE_TEXT) && !is_number) {
        PiiClass::FreeText
    } else {
        PiiClass::Unclassified
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_follow_names_and_types() {
        use PiiClass::{FreeText, Identifier, Public, Secret, Unclassified};
        for (name, type_name, class) in [
            ("password_hash", "text", Secret),
            ("apiKey", "character varying(64)", Secret),
            ("reset_token", "uuid", Secret),
            ("CVV", "smallint", Secret),
            ("token_count", "integer", Public),
            ("token_id", "uuid", Public),
            ("token_type", "text", Public),
            ("has_password", "boolean", Public),
            ("password_changed_at", "timestamp with time zone", Public),
            ("secretary", "text", Unclassified),
            ("email", "text", Identifier),
            ("name", "text", Identifier),
            ("tax_id", "text", Identifier),
            ("address_line_1", "text", Identifier),
            ("address_id", "integer", Public),
            ("date_of_birth", "date", Identifier),
            ("last_login", "inet", Identifier),
            ("body", "text", FreeText),
            ("payload", "jsonb", FreeText),
            ("id", "integer", Public),
            ("status", "text", Public),
            ("salary", "numeric(10,2)", Unclassified),
        ] {
            assert_eq!(classify(name, type_name), class, "{name} {type_name}");
        }
    }
}
