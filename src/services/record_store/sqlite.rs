//! Queries a SQLite database, with the functions that Python's build of SQLite has.

use std::path::Path;

use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, OpenFlags};

use super::options::{SqlResult, StoreParams, get_query_param};
use crate::base::Name;
use crate::engine::{Record, RecordValue};
use crate::services::python_json::convert_float;

/// A function's name, its number of arguments, and its result for them. SQLite converts NaN to NULL.
type MathFunction = (&'static str, i32, fn(&[f64]) -> f64);

/// The bundled SQLite is compiled without its mathematical functions.
const MATH_FUNCTIONS: [MathFunction; 30] = [
    ("ceil", 1, |x| x[0].ceil()),
    ("ceiling", 1, |x| x[0].ceil()),
    ("floor", 1, |x| x[0].floor()),
    ("trunc", 1, |x| x[0].trunc()),
    ("ln", 1, |x| require_positive(x[0]).ln()),
    ("log", 1, |x| require_positive(x[0]).log10()),
    ("log10", 1, |x| require_positive(x[0]).log10()),
    ("log2", 1, |x| require_positive(x[0]).log2()),
    ("log", 2, |x| require_positive(x[1]).ln() / require_positive(x[0].ln())),
    ("exp", 1, |x| x[0].exp()),
    ("pow", 2, |x| x[0].powf(x[1])),
    ("power", 2, |x| x[0].powf(x[1])),
    ("mod", 2, |x| x[0] % x[1]),
    ("sqrt", 1, |x| x[0].sqrt()),
    ("sin", 1, |x| x[0].sin()),
    ("cos", 1, |x| x[0].cos()),
    ("tan", 1, |x| x[0].tan()),
    ("asin", 1, |x| x[0].asin()),
    ("acos", 1, |x| x[0].acos()),
    ("atan", 1, |x| x[0].atan()),
    ("atan2", 2, |x| x[0].atan2(x[1])),
    ("sinh", 1, |x| x[0].sinh()),
    ("cosh", 1, |x| x[0].cosh()),
    ("tanh", 1, |x| x[0].tanh()),
    ("asinh", 1, |x| x[0].asinh()),
    ("acosh", 1, |x| x[0].acosh()),
    ("atanh", 1, |x| x[0].atanh()),
    ("radians", 1, |x| x[0].to_radians()),
    ("degrees", 1, |x| x[0].to_degrees()),
    ("pi", 0, |_| std::f64::consts::PI),
];

/// The functions that return an integer argument unchanged.
const ROUNDING_FUNCTIONS: [&str; 4] = ["ceil", "ceiling", "floor", "trunc"];

fn require_positive(number: f64) -> f64 {
    if number > 0.0 { number } else { f64::NAN }
}

/// Converts text that is a number to that number, and other text or a blob to NULL.
fn to_numeric_value(value: ValueRef) -> ValueRef {
    let ValueRef::Text(bytes) = value else { return value };
    let text = str::from_utf8(bytes).unwrap_or_default().trim();
    let parse_real = || text.parse().ok().filter(|real: &f64| real.is_finite()).map(ValueRef::Real);
    text.parse().ok().map(ValueRef::Integer).or_else(parse_real).unwrap_or(ValueRef::Null)
}

fn call_math_function((name, _, compute): MathFunction, context: &Context) -> Value {
    let mut arguments = Vec::new();
    for index in 0..context.len() {
        match to_numeric_value(context.get_raw(index)) {
            ValueRef::Integer(integer) if ROUNDING_FUNCTIONS.contains(&name) => return Value::Integer(integer),
            ValueRef::Integer(integer) => arguments.push(integer as f64),
            ValueRef::Real(real) => arguments.push(real),
            _ => return Value::Null,
        }
    }
    Value::Real(compute(&arguments))
}

/// Returns the path in `name`, which is a path or a `file:` URI. A URI's options are ignored.
pub(super) fn parse_database_name(name: &str) -> String {
    let Some(uri) = name.strip_prefix("file:") else { return name.to_owned() };
    let path = uri.split(['?', '#']).next().unwrap_or_default();
    let path = path.strip_prefix("//localhost").or(path.strip_prefix("//")).unwrap_or(path);
    percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned()
}

fn convert_value(column: &str, value: ValueRef) -> SqlResult<RecordValue> {
    Ok(match value {
        ValueRef::Null => RecordValue::Null,
        ValueRef::Integer(integer) => RecordValue::Int(integer),
        ValueRef::Real(float) => convert_float(float),
        ValueRef::Text(bytes) => RecordValue::Text(
            str::from_utf8(bytes).map_err(|_| format!("the column {column} has text that is not UTF-8"))?.into(),
        ),
        ValueRef::Blob(bytes) => RecordValue::Text(format!("0x{}", hex::encode(bytes)).into()),
    })
}

/// Runs `query` on a read-only connection. As in Python, it waits 5 seconds for a lock.
pub(super) fn run_query(file: &Path, query: &str, params: &StoreParams) -> SqlResult<Vec<Record>> {
    let connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    for function @ (name, argument_count, _) in MATH_FUNCTIONS {
        let call = move |context: &mut Context| Ok(call_math_function(function, context));
        connection.create_scalar_function(name, argument_count, flags, call)?;
    }
    let mut statement = connection.prepare(query)?;
    for index in 1..=statement.parameter_count() {
        let value = get_query_param(params, statement.parameter_name(index).map_or("?", |name| &name[1..]))?;
        statement.raw_bind_parameter(index, value)?;
    }
    let columns: Vec<Name> = statement.column_names().map(Into::into).collect();
    let mut rows = statement.raw_query();
    let mut records = Vec::new();
    while let Some(row) = rows.next()? {
        let mut record = Record::default();
        for (index, column) in columns.iter().enumerate() {
            record.set_field(column, convert_value(column, row.get_ref(index)?)?);
        }
        records.push(record);
    }
    Ok(records)
}
