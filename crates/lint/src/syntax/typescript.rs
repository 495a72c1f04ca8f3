//! TypeScript to JavaScript, by Oxc. Types are dropped and not checked.

use std::path::Path;

use oxc_allocator::Allocator;
use oxc_ast::ast::Decorator;
use oxc_ast_visit::Visit;
use oxc_codegen::{Codegen, CodegenOptions};
use oxc_parser::Parser;
use oxc_semantic::SemanticBuilder;
use oxc_span::SourceType;
use oxc_transformer::{TransformOptions, Transformer};

use super::diagnostic::{Diagnostic, utf8};

/// What CommonJS has and an ES module lacks. Tools such as tsx give both to code that is written with `import`.
const COMMONJS: [(&str, &str); 3] = [
    ("require", "__commonjs.createRequire(import.meta.url)"),
    ("__filename", "__url.fileURLToPath(import.meta.url)"),
    ("__dirname", "__url.fileURLToPath(new URL('.', import.meta.url)).slice(0, -1)"),
];
/// For code that has `import` and yet exports as CommonJS does. The worker knows such a file by the second of these.
const OWN_EXPORTS: [&str; 2] =
    ["const module = { exports: {} }, exports = module.exports; ", "export default module.exports;\n"];

/// Where the first one is. Node has none, and what they compile to depends on the compiler's options.
#[derive(Default)]
struct Decorators(Option<u32>);

impl<'a> Visit<'a> for Decorators {
    fn visit_decorator(&mut self, decorator: &Decorator<'a>) {
        self.0.get_or_insert(decorator.span.start);
    }
}

/// The first line says `// module` or `// commonjs`, for the worker, and the last is the source map.
pub fn compile(file: &str, source: &[u8], jsx_source: Option<String>) -> Result<String, Diagnostic> {
    // The first line is ours, and a shebang may stand nowhere else.
    let source = utf8(source)?;
    let source = &source.strip_prefix("#!").map_or_else(|| source.to_owned(), |rest| format!("//{rest}"));
    let (allocator, path) = (Allocator::default(), Path::new(file.rsplit('/').next().unwrap_or(file)));
    let parsed = Parser::new(&allocator, source, source_type(file)).parse();
    let mut program = parsed.program;
    let analysed = SemanticBuilder::new().with_check_syntax_error(true).with_enum_eval(true).build(&program);
    if let Some(error) = parsed.diagnostics.first().or(analysed.diagnostics.first()) {
        return Err(Diagnostic::at_labels(source, error.labels.iter().map(|label| label.offset()), &error.message));
    }
    let mut decorators = Decorators::default();
    decorators.visit_program(&program);
    if let Some(start) = decorators.0 {
        return Err(Diagnostic::at_labels(
            source,
            [start as _].into_iter(),
            "a decorator needs a build script that compiles it",
        ));
    }
    let scoping = analysed.semantic.into_scoping();
    let is_global = |name: &str| scoping.root_unresolved_references().keys().any(|used| used.as_str() == name);
    let mut lacking: String = COMMONJS
        .iter()
        .filter(|(name, _)| is_global(name))
        .map(|(name, value)| format!("const {name} = {value}; "))
        .collect();
    let has_own_exports = is_global("exports") || (is_global("module") && source.contains("module.exports"));
    if has_own_exports || is_global("module") {
        lacking += OWN_EXPORTS[0];
    }

    let mut options = TransformOptions::default();
    options.jsx.import_source = jsx_source;
    let transformed = Transformer::new(&allocator, path, &options).build_with_scoping(scoping, &mut program);
    if let Some(error) = transformed.diagnostics.errors().next() {
        return Err(Diagnostic::at_labels(source, error.labels.iter().map(|label| label.offset()), &error.message));
    }
    let mut printed = Codegen::new()
        .with_options(CodegenOptions { source_map_path: Some(path.into()), ..Default::default() })
        .build(&program);
    if has_own_exports && program.source_type.is_module() {
        if printed.code.lines().any(|line| line.starts_with("export ") && line != "export {};") {
            return Err(Diagnostic::at_labels(
                source,
                [].into_iter(),
                "it has both `export` and `exports`: use one of them",
            ));
        }
        printed.code += OWN_EXPORTS[1];
    }
    let first_line = match (program.source_type.is_module(), lacking.is_empty()) {
        (false, _) => "// commonjs".into(),
        (true, true) => "// module".into(),
        (true, false) => {
            format!("import * as __commonjs from 'node:module'; import * as __url from 'node:url'; {lacking}// module")
        }
    };
    let map = printed.map.map(|map| map.to_json_string()).unwrap_or_default().replacen(
        r#""mappings":""#,
        r#""mappings":";"#,
        1,
    );
    let map = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, map);
    Ok(format!("{first_line}\n{}//# sourceMappingURL=data:application/json;base64,{map}\n", printed.code))
}

pub fn source_type(file: &str) -> SourceType {
    SourceType::from_path(file).unwrap_or(SourceType::ts())
}
