//! The messages that a client sends, appended to a buffer.

use bytes::{BufMut, BytesMut};

use super::Param;
use super::frames::{length_word, put, put_cstr};

pub fn parse(out: &mut BytesMut, name: impl AsRef<[u8]>, sql: &str, type_oids: &[u32]) {
    put(out, b'P', |out| {
        put_cstr(out, name);
        put_cstr(out, sql);
        put_count(out, type_oids.len());
        for &oid in type_oids {
            out.put_u32(oid);
        }
    });
}

pub fn bind(
    out: &mut BytesMut,
    portal: impl AsRef<[u8]>,
    statement: impl AsRef<[u8]>,
    params: &[Param],
    result_formats: &[i16],
) {
    put(out, b'B', |out| {
        put_cstr(out, portal);
        put_cstr(out, statement);
        put_count(out, params.len());
        for param in params {
            out.put_i16(param.binary.into());
        }
        put_count(out, params.len());
        for param in params {
            match &param.value {
                Some(value) => {
                    out.put_i32(length_word(value.len()));
                    out.put_slice(value);
                }
                None => out.put_i32(-1),
            }
        }
        put_count(out, result_formats.len());
        for &format in result_formats {
            out.put_i16(format);
        }
    });
}

/// `kind` is `b'S'` for a statement and `b'P'` for a portal.
pub fn describe(out: &mut BytesMut, kind: u8, name: impl AsRef<[u8]>) {
    put_named(out, b'D', kind, name.as_ref());
}

pub fn close(out: &mut BytesMut, kind: u8, name: impl AsRef<[u8]>) {
    put_named(out, b'C', kind, name.as_ref());
}

/// A `max_rows` of zero asks for every row.
pub fn execute(out: &mut BytesMut, portal: impl AsRef<[u8]>, max_rows: i32) {
    put(out, b'E', |out| {
        put_cstr(out, portal);
        out.put_i32(max_rows);
    });
}

pub fn sync(out: &mut BytesMut) {
    put(out, b'S', |_| ());
}

pub fn flush(out: &mut BytesMut) {
    put(out, b'H', |_| ());
}

pub fn query(out: &mut BytesMut, sql: &str) {
    put(out, b'Q', |out| put_cstr(out, sql));
}

/// Parses and binds `sql` with no names, which is all that a transaction pooler can be trusted with.
pub fn unnamed(out: &mut BytesMut, sql: &str, params: &[Param], result_formats: &[i16]) {
    parse(out, "", sql, &declared_types(params));
    bind(out, "", "", params, result_formats);
}

/// Postgres would count an untyped parameter that the statement lacks, and complain of its type.
pub(super) fn declared_types(params: &[Param]) -> Vec<u32> {
    let typed = params
        .iter()
        .rposition(|param| param.type_oid != 0)
        .map_or(0, |last| last + 1);
    params[..typed].iter().map(|param| param.type_oid).collect()
}

/// Runs `sql` with text results and no description of them.
pub fn statement(out: &mut BytesMut, sql: &str, params: &[Param]) {
    unnamed(out, sql, params, &[]);
    execute(out, "", 0);
}

/// Runs `sql` with text results, after a description of them.
pub fn described(out: &mut BytesMut, sql: &str, params: &[Param]) {
    unnamed(out, sql, params, &[]);
    describe(out, b'P', "");
    execute(out, "", 0);
}

fn put_named(out: &mut BytesMut, tag: u8, kind: u8, name: &[u8]) {
    put(out, tag, |out| {
        out.put_u8(kind);
        put_cstr(out, name);
    });
}

/// Postgres refuses a message whose count saturated, as bytes are left over.
fn put_count(out: &mut BytesMut, count: usize) {
    out.put_u16(u16::try_from(count).unwrap_or(u16::MAX));
}
