//! Writing Graphviz's DOT language.

/// A directed graph being written.
pub(crate) struct Dot(String);

impl Dot {
    pub fn new() -> Self {
        Self(
            "digraph commands {\n  node [shape=box, style=rounded, fontname=\"sans-serif\"];\n"
                .into(),
        )
    }

    pub fn node(&mut self, id: u64, label: &str, failed: bool) {
        self.0 += &format!("  n{id} [label=\"");
        for character in label.chars() {
            match character {
                '"' | '\\' => self.0.extend(['\\', character]),
                '\n' => self.0 += "\\n",
                // Graphviz decodes HTML entities even in plain labels.
                '&' => self.0 += "&amp;",
                _ if character.is_control() => self.0.push(char::REPLACEMENT_CHARACTER),
                _ => self.0.push(character),
            }
        }
        self.0 += if failed { "\", color=red, fontcolor=red];\n" } else { "\"];\n" };
    }

    pub fn edge(&mut self, from: u64, to: u64, explicit: bool) {
        self.0 +=
            &format!("  n{from} -> n{to}{};\n", if explicit { "" } else { " [style=dashed]" });
    }

    pub fn finish(self) -> String {
        self.0 + "}\n"
    }
}
