//! What the engine keeps with a hold in order to apply it later, on any connection. An agent with
//! its database password could forge this, so the statement goes through the rules again.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Hold, Statement};
use crate::problem::{Problem, Result};
use crate::upstream::Param;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Saved {
    /// The statement to run again.
    sql: Option<String>,
    params: Vec<SavedParam>,
    /// The replies to the first try. When the guard writes the rows again there are no others.
    answer: String,
    /// The session's settings that bear on what the statement means. Postgres fills them in.
    pub settings: Map<String, Value>,
}

#[derive(Debug, Serialize, Deserialize)]
struct SavedParam {
    r#type: u32,
    binary: bool,
    value: Option<String>,
}

impl Saved {
    pub fn to_rerun(statement: &Statement) -> Self {
        let save = |param: &Param| SavedParam {
            r#type: param.type_oid,
            binary: param.binary,
            value: param
                .value
                .as_ref()
                .map(|value| BASE64_STANDARD.encode(value)),
        };
        Self {
            sql: Some(statement.sql.to_string()),
            params: statement.params.iter().map(save).collect(),
            ..Self::default()
        }
    }

    pub fn to_replay(answer: &[u8]) -> Self {
        Self {
            answer: BASE64_STANDARD.encode(answer),
            ..Self::default()
        }
    }

    pub fn of(hold: &Hold) -> Result<Self> {
        hold.engine.as_ref().map_or(Ok(Self::default()), |engine| {
            Self::deserialize(engine).map_err(Problem::internal)
        })
    }

    pub fn statement(&self) -> Result<Option<Statement>> {
        let Some(sql) = &self.sql else {
            return Ok(None);
        };
        let restore = |param: &SavedParam| {
            Ok(Param {
                type_oid: param.r#type,
                binary: param.binary,
                value: param.value.as_deref().map(decode).transpose()?,
            })
        };
        Ok(Some(Statement {
            sql: sql.as_str().into(),
            params: self.params.iter().map(restore).collect::<Result<_>>()?,
            answer_form: Vec::new(),
        }))
    }

    pub fn answer(&self) -> Result<Bytes> {
        decode(&self.answer)
    }
}

fn decode(text: &str) -> Result<Bytes> {
    BASE64_STANDARD
        .decode(text)
        .map(Bytes::from)
        .map_err(Problem::internal)
}
