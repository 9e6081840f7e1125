//! rules

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Op {
    Select,
    Insert,
    Update,
    Delete,
    Other,
}

impl Op {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
