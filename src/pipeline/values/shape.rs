//! What a type looks like in JSON.

use quick_cache::sync::Cache;
use tokio_postgres::types::{Kind, Type};

use crate::guard::Guard;
use crate::problem::Problem;

const REMEMBERED_TYPES: usize = 4096;

/// Follows domains and one array down to a base type: its oid, and the array's delimiter if any.
const BASE_TYPE: &str = "
    with recursive chain(depth, type, delimiter) as (
        select 0, $1::pg_catalog.oid, null::pg_catalog.text
        union all
        select depth + 1, case when typtype = 'd' then typbasetype else typelem end,
               case when typtype = 'd' then delimiter else typdelim::pg_catalog.text end
        from chain join pg_catalog.pg_type on oid = type
        where typtype = 'd' or delimiter is null and typinput = 'pg_catalog.array_in'::pg_catalog.regproc
    )
    select pg_catalog.json_build_array(type::pg_catalog.int8, delimiter) from chain order by depth desc limit 1";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    pub(super) scalar: Scalar,
    /// What separates the elements, if this is an array.
    pub(super) delimiter: Option<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Scalar {
    Boolean,
    Integer,
    Float,
    Json,
    Timestamp,
    #[default]
    Text,
}

impl Shape {
    /// Whether a parameter of this shape is written otherwise than one of an unknown type.
    pub fn depends_on_type(self) -> bool {
        self.delimiter.is_some() || self.scalar == Scalar::Json
    }

    /// `None` for a type that only the database can explain.
    pub fn built_in(type_oid: u32) -> Option<Self> {
        let known = Type::from_oid(type_oid)?;
        let (element, delimiter) = match known.kind() {
            Kind::Array(Type::BOX) => (&Type::BOX, Some(b';')),
            Kind::Array(element) => (element, Some(b',')),
            _ => (&known, None),
        };
        let scalar = match *element {
            Type::BOOL => Scalar::Boolean,
            Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => Scalar::Integer,
            Type::FLOAT4 | Type::FLOAT8 => Scalar::Float,
            Type::JSON | Type::JSONB => Scalar::Json,
            Type::TIMESTAMP | Type::TIMESTAMPTZ => Scalar::Timestamp,
            _ => Scalar::Text,
        };
        Some(Self { scalar, delimiter })
    }
}

/// The shapes of a database's own types: enums, domains, extensions and arrays of them.
pub struct Shapes(Cache<u32, Shape>);

impl Default for Shapes {
    fn default() -> Self {
        Self(Cache::new(REMEMBERED_TYPES))
    }
}

impl Shapes {
    /// Asks the database once for each type that is not built in. The guard need not be installed.
    pub async fn of(&self, database: &Guard, type_oids: &[u32]) -> Result<Vec<Shape>, Problem> {
        let mut shapes = Vec::with_capacity(type_oids.len());
        for type_oid in type_oids {
            shapes.push(
                match Shape::built_in(*type_oid).or_else(|| self.0.get(type_oid)) {
                    Some(shape) => shape,
                    None => Box::pin(self.look_up(database, *type_oid)).await?,
                },
            );
        }
        Ok(shapes)
    }

    async fn look_up(&self, database: &Guard, type_oid: u32) -> Result<Shape, Problem> {
        let (base, delimiter): (u32, Option<String>) =
            database.call(BASE_TYPE, &[&type_oid]).await?;
        let base = Shape::built_in(base).unwrap_or_default();
        let shape = match delimiter.and_then(|delimiter| delimiter.bytes().next()) {
            // The elements of an array of arrays stay text, or they would read as a dimension.
            delimiter @ Some(_) if base.delimiter.is_some() => Shape {
                delimiter,
                ..Shape::default()
            },
            delimiter @ Some(_) => Shape { delimiter, ..base },
            None => base,
        };
        self.0.insert(type_oid, shape);
        Ok(shape)
    }
}
