//! The two JSON-RPC messages that bypass the session, a tool call and its cancellation, and the
//! replies to a call. Arguments stay undecoded text until the tool reads them, so no digit is lost.

use std::borrow::Cow;

use rmcp::model::ProtocolVersion;
use serde::Deserialize;
use serde_json::value::RawValue;

/// The longest line that a host may send.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

const REPLY_PREFIX: &str = r#"{"jsonrpc":"2.0","id":"#;

/// What a tool said: a JSON object, which the host receives as text.
pub struct Answer {
    pub json: String,
    pub is_error: bool,
}

pub enum Message<'line> {
    Call(Call<'line>),
    Cancel(RequestId),
    /// Anything else, a malformed call included. The session knows the right answer to those.
    Other,
}

pub struct Call<'line> {
    pub tool: Cow<'line, str>,
    pub arguments: Option<&'line RawValue>,
    pub progress_token: Option<&'line RawValue>,
    pub reply_to: ReplyTo,
}

/// A request's id in one spelling, so that two ways to escape a string name the same request.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RequestId(String);

#[derive(Clone)]
pub struct ReplyTo {
    pub id: RequestId,
    /// From protocol 2026-07-28 on, every result names its type.
    names_result_type: bool,
}

#[derive(Deserialize)]
struct Envelope<'line> {
    jsonrpc: &'line str,
    #[serde(borrow)]
    id: Option<&'line RawValue>,
    #[serde(borrow)]
    method: Cow<'line, str>,
    #[serde(borrow)]
    params: Params<'line>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params<'line> {
    #[serde(borrow, default)]
    name: Cow<'line, str>,
    #[serde(borrow)]
    arguments: Option<&'line RawValue>,
    #[serde(borrow)]
    request_id: Option<&'line RawValue>,
    #[serde(borrow, default, rename = "_meta")]
    meta: Option<Meta<'line>>,
}

#[derive(Deserialize, Default)]
struct Meta<'line> {
    #[serde(borrow, rename = "progressToken")]
    progress_token: Option<&'line RawValue>,
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    protocol_version: Option<ProtocolVersion>,
}

impl<'line> Message<'line> {
    pub fn parse(line: &'line [u8]) -> Self {
        Self::recognise(line).unwrap_or(Self::Other)
    }

    fn recognise(line: &'line [u8]) -> Option<Self> {
        let Envelope {
            jsonrpc,
            id,
            method,
            params,
        } = serde_json::from_slice(line).ok()?;
        match (jsonrpc, &*method) {
            ("2.0", "notifications/cancelled") => {
                RequestId::read(params.request_id?).map(Self::Cancel)
            }
            ("2.0", "tools/call") => {
                let meta = params.meta.unwrap_or_default();
                let names_result_type = match meta.protocol_version {
                    None => false,
                    Some(version) if !ProtocolVersion::KNOWN_VERSIONS.contains(&version) => {
                        return None;
                    }
                    Some(version) => version.as_str() >= ProtocolVersion::V_2026_07_28.as_str(),
                };
                Some(Self::Call(Call {
                    tool: params.name,
                    arguments: params.arguments,
                    progress_token: meta.progress_token,
                    reply_to: ReplyTo {
                        id: RequestId::read(id?)?,
                        names_result_type,
                    },
                }))
            }
            _ => None,
        }
    }
}

impl RequestId {
    pub fn read(id: &RawValue) -> Option<Self> {
        match id.get().as_bytes().first()? {
            b'"' => {
                let text: String = serde_json::from_str(id.get()).ok()?;
                serde_json::to_string(&text).ok().map(Self)
            }
            b'-' | b'0'..=b'9' => Some(Self(id.get().to_owned())),
            _ => None,
        }
    }

    /// The request that a line made by [`ReplyTo::answer`] answers, found without reading the rest.
    pub fn of_reply(line: &[u8]) -> Option<Self> {
        let rest = line.strip_prefix(REPLY_PREFIX.as_bytes())?;
        Self::read(<&RawValue>::deserialize(&mut serde_json::Deserializer::from_slice(rest)).ok()?)
    }
}

impl ReplyTo {
    pub fn answer(&self, answer: &Answer) -> Vec<u8> {
        // Escaping the quotes of JSON inside JSON adds about a third.
        let mut line = Vec::with_capacity(answer.json.len() * 3 / 2 + 160);
        line.extend_from_slice(REPLY_PREFIX.as_bytes());
        line.extend_from_slice(self.id.0.as_bytes());
        line.extend_from_slice(br#","result":{"content":[{"type":"text","text":"#);
        serde_json::to_writer(&mut line, &answer.json).expect("a string can be written to memory");
        line.extend_from_slice(if answer.is_error {
            br#"}],"isError":true"#
        } else {
            br#"}],"isError":false"#
        });
        if self.names_result_type {
            line.extend_from_slice(br#","resultType":"complete""#);
        }
        line.extend_from_slice(b"}}\n");
        line
    }
}

pub fn progress(token: &RawValue, waited_seconds: u64) -> Vec<u8> {
    format!(
        r#"{{"jsonrpc":"2.0","method":"notifications/progress","params":{{"progressToken":{token},"progress":{waited_seconds},"message":"Still waiting after {waited_seconds} s"}}}}{}"#,
        '\n'
    )
    .into_bytes()
}

/// JSON-RPC's "Invalid Request".
pub fn invalid_request(id: Option<&RequestId>, reason: &str) -> Vec<u8> {
    let id = id.map_or("null", |id| &id.0);
    let error = serde_json::json!({ "code": -32600, "message": reason });
    // The members are not in a reply's order, so that this never counts as the answer to a call.
    format!("{{\"jsonrpc\":\"2.0\",\"error\":{error},\"id\":{id}}}\n").into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(line: &str) -> Option<Call<'_>> {
        match Message::parse(line.as_bytes()) {
            Message::Call(call) => Some(call),
            _ => None,
        }
    }

    #[test]
    fn a_reply_names_the_request_that_it_answers() {
        for id in [
            "7",
            "-1",
            r#""a,\"result\":""#,
            r#""\u0041""#,
            "90071992547409950",
        ] {
            let line = format!(
                r#"{{"method":"tools/call","params":{{"name":"status"}},"jsonrpc":"2.0","id":{id}}}"#
            );
            let reply_to = call(&line).expect("a call").reply_to;
            let reply = reply_to.answer(&Answer {
                json: "{\"a\":\"\\n\"}".into(),
                is_error: false,
            });
            assert!(RequestId::of_reply(&reply) == Some(reply_to.id), "{id}");
            let reply: serde_json::Value = serde_json::from_slice(&reply).expect("JSON");
            assert_eq!(
                reply["id"],
                serde_json::from_str::<serde_json::Value>(id).expect("JSON")
            );
            assert_eq!(reply["result"]["content"][0]["text"], "{\"a\":\"\\n\"}");
        }
    }

    #[test]
    fn malformed_calls_are_left_to_the_session() {
        for line in [
            r#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"status"}}"#,
            r#"{"jsonrpc":"2.0","id":{},"method":"tools/call","params":{"name":"status"}}"#,
            r#"{"jsonrpc":"1.0","id":1,"method":"tools/call","params":{"name":"status"}}"#,
            r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":7}}"#,
            r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"status","_meta":{"io.modelcontextprotocol/protocolVersion":"1999-01-01"}}}"#,
        ] {
            assert!(call(line).is_none(), "{line}");
        }
    }

    #[test]
    fn a_damaged_call_is_left_alone_or_gets_a_sound_reply() {
        let whole = br#"{"jsonrpc":"2.0","id":"a\u0041","method":"tools/call","params":{"name":"q","_meta":{"progressToken":[1]}}}"#;
        let (mut random, mut answered) = (fastrand::Rng::with_seed(5), 0);
        for _ in 0..20_000 {
            let mut line = whole.to_vec();
            for _ in 0..random.usize(1..3) {
                let other = [whole[random.usize(..whole.len())], random.u8(..)];
                line[random.usize(..whole.len())] = other[random.usize(..2)];
            }
            let Message::Call(call) = Message::parse(&line) else {
                continue;
            };
            let reply = call.reply_to.answer(&Answer {
                json: call.tool.into_owned(),
                is_error: false,
            });
            assert!(RequestId::of_reply(&reply) == Some(call.reply_to.id));
            for sent in [Some(reply), call.progress_token.map(|it| progress(it, 1))]
                .iter()
                .flatten()
            {
                serde_json::from_slice::<serde::de::IgnoredAny>(sent).expect("JSON");
            }
            answered += 1;
        }
        assert!(answered > 500);
    }
}
