//! The size of a JSON text, found without parsing it.

/// For an event, a result or any other value. Parsers commonly stop at 128 levels, and a list of jobs adds two.
pub const MAX_DEPTH: usize = 125;

#[derive(Default)]
pub struct Shape {
    /// How deeply it nests.
    pub depth: usize,
    /// About how many values it has: one for each comma or opening bracket outside a string.
    pub values: usize,
}

impl Shape {
    pub fn of(text: &[u8]) -> Self {
        let (mut shape, mut level, mut in_string, mut bytes) = (Self::default(), 0_usize, false, text.iter());
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' => in_string = !in_string,
                b'\\' => _ = bytes.next(),
                _ if in_string => {}
                b',' => shape.values += 1,
                b'[' | b'{' => (level, shape.values) = (level + 1, shape.values + 1),
                b']' | b'}' => level = level.saturating_sub(1),
                _ => {}
            }
            shape.depth = shape.depth.max(level);
        }
        shape
    }
}
