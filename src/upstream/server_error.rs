//! The fields of an `ErrorResponse` or a `NoticeResponse`.

use std::fmt;

use bytes::{BufMut, BytesMut};

use super::frames::{self, Fields};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServerError {
    fields: Vec<(u8, String)>,
}

impl ServerError {
    pub fn new(severity: &str, code: &str, message: impl Into<String>) -> Self {
        let fields = vec![
            (b'S', severity.to_owned()),
            (b'V', severity.to_owned()),
            (b'C', code.to_owned()),
            (b'M', message.into()),
        ];
        Self { fields }
    }

    /// Takes the fields that are whole. Errors before login come in the server's own encoding.
    pub fn parse(body: &[u8]) -> Self {
        let mut reader = Fields::new(body);
        let mut fields = Vec::new();
        while let (Ok(kind @ 1..), Ok(text)) = (reader.u8(), reader.cstr()) {
            fields.push((kind, String::from_utf8_lossy(text).into_owned()));
        }
        Self { fields }
    }

    pub fn fields(&self) -> impl Iterator<Item = (u8, &str)> {
        self.fields
            .iter()
            .map(|(kind, text)| (*kind, text.as_str()))
    }

    pub fn field(&self, kind: u8) -> Option<&str> {
        self.fields()
            .find(|field| field.0 == kind)
            .map(|field| field.1)
    }

    pub fn code(&self) -> &str {
        self.field(b'C').unwrap_or_default()
    }

    pub fn message(&self) -> &str {
        self.field(b'M').unwrap_or_default()
    }

    pub fn detail(&self) -> Option<&str> {
        self.field(b'D')
    }

    /// The untranslated severity, where the server sends one.
    pub fn severity(&self) -> &str {
        self.field(b'V').or(self.field(b'S')).unwrap_or_default()
    }

    /// Whether the server closes the connection after this error.
    pub fn is_fatal(&self) -> bool {
        matches!(self.severity(), "FATAL" | "PANIC")
    }

    pub fn set(&mut self, kind: u8, text: impl Into<String>) {
        match self.fields.iter_mut().find(|field| field.0 == kind) {
            Some(field) => field.1 = text.into(),
            None => self.fields.push((kind, text.into())),
        }
    }

    pub fn remove(&mut self, kind: u8) {
        self.fields.retain(|field| field.0 != kind);
    }

    /// `tag` is `b'E'` for an error and `b'N'` for a notice.
    pub fn write(&self, tag: u8, out: &mut BytesMut) {
        frames::put(out, tag, |out| {
            for (kind, text) in self.fields() {
                out.put_u8(kind);
                frames::put_cstr(out, text);
            }
            out.put_u8(0);
        });
    }
}

/// Leaves out the detail and the context, which can quote rows.
impl fmt::Display for ServerError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} (SQLSTATE {})", self.message(), self.code())
    }
}

impl std::error::Error for ServerError {}
