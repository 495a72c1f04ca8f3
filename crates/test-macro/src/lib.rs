//! `#[test]` for `tests/`, whose own harness cannot see the tests that the built-in attribute collects.

use proc_macro::TokenStream;

/// Registers a function, `async` or not, with `tests/harness.rs`.
#[proc_macro_attribute]
pub fn test(_arguments: TokenStream, mut function: TokenStream) -> TokenStream {
    let tokens: Vec<String> = function.clone().into_iter().map(|token| token.to_string()).collect();
    let keyword = tokens.iter().position(|token| token == "fn").expect("#[test] goes on a function");
    let name = &tokens[keyword + 1];
    let run = match tokens[..keyword].iter().any(|token| token == "async") {
        true => format!("|| crate::harness::block_on(Box::pin({name}()))"),
        false => name.clone(),
    };
    let test = format!(r#"crate::harness::Test {{ path: concat!(module_path!(), "::{name}"), run: {run} }}"#);
    function.extend(format!("::inventory::submit! {{ {test} }}").parse::<TokenStream>().unwrap());
    function
}
