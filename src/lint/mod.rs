//! Syntax checks by real parsers.
