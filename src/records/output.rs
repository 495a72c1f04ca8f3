//! A log and an error that grow, within their limits.

const LOG_LIMIT: usize = 64 * 1024;
const CUT_NOTE: &str = "\n[the middle of the log was cut]\n";
/// What stays of each end of a log. It grows by up to three bytes, to hold a whole character.
const END_SIZE: usize = (LOG_LIMIT - CUT_NOTE.len()) / 2 - 3;
const ERROR_LIMIT: usize = 4096;

#[derive(Clone, Default)]
pub struct Output {
    pub logs: String,
    pub error: Option<String>,
}

impl Output {
    /// The first error stays the error, and a later one becomes a line of the log.
    pub fn append(&mut self, later: &Self) {
        self.logs.push_str(&later.logs);
        if let Some(error) = later.error.as_deref().map(|error| &error[..error.floor_char_boundary(ERROR_LIMIT)]) {
            if self.error.is_none() {
                self.error = Some(error.into());
            } else {
                let separator = if self.logs.is_empty() || self.logs.ends_with('\n') { "" } else { "\n" };
                self.logs.extend([separator, "error: ", error, "\n"]);
            }
        }
        // Not at the limit itself, or each further line would copy the log.
        if self.logs.len() > 2 * LOG_LIMIT {
            self.cut();
        }
    }

    /// Drops the middle of a log that is over its limit. An earlier cut's note goes with it.
    pub fn cut(&mut self) {
        let logs = &self.logs;
        if logs.len() > LOG_LIMIT {
            let (start, end) = (logs.ceil_char_boundary(END_SIZE), logs.floor_char_boundary(logs.len() - END_SIZE));
            self.logs = [&logs[..start], CUT_NOTE, &logs[end..]].concat();
        }
    }

    pub fn size(&self) -> usize {
        self.logs.len() + self.error.as_ref().map_or(0, String::len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_is_cut_again_and_again_keeps_its_ends_and_one_note() {
        for filler in ["x", "я", "語", "🙂"] {
            let mut whole = Output { logs: "first\n".into(), error: None };
            for size in [50_000, 1, 9_000, 200_000, 2] {
                let mut later = Output { logs: filler.repeat(size), error: None };
                later.cut();
                whole.append(&later);
                whole.cut();
            }
            whole.append(&Output { logs: "last\n".into(), error: None });
            whole.cut();
            assert!((LOG_LIMIT - 16..=LOG_LIMIT).contains(&whole.logs.len()));
            let rest = whole.logs.replacen(CUT_NOTE, "|", 1).replace(filler, "");
            assert_eq!(rest, "first\n|last\n");
        }
    }
}
