//! JavaScript and TypeScript, by Oxc.

use fission_console_model::Language;
use oxc_allocator::Allocator;
use oxc_ast::AstKind;
use oxc_ast::ast::{Argument, Expression, MemberExpression, ObjectPropertyKind};
use oxc_parser::{ParseOptions, Parser};
use oxc_semantic::SemanticBuilder;
use oxc_span::SourceType;

use crate::syntax::diagnostic::{CheckResult, Diagnostic};

pub fn check(file: &str, source: &[u8], symbol: &str) -> CheckResult {
    let source = &*String::from_utf8_lossy(source);
    let symbol = if symbol.is_empty() { "default" } else { symbol };
    if Language::is_typescript(file) {
        return check_as(super::typescript::source_type(file), source, symbol);
    }
    if file.ends_with(".mjs") {
        return check_as(SourceType::mjs(), source, symbol);
    }
    // As Node does, read a .js file as CommonJS, and as a module if that fails.
    check_as(SourceType::cjs(), source, symbol).or_else(|as_script| {
        if file.ends_with(".cjs") {
            return Err(as_script);
        }
        // The reading that got further is the one that was meant.
        let further = |as_module: Diagnostic| if as_module.line >= as_script.line { as_module } else { as_script };
        check_as(SourceType::mjs(), source, symbol).map_err(further)
    })
}

fn check_as(kind: SourceType, source: &str, symbol: &str) -> CheckResult {
    let allocator = Allocator::default();
    let options = ParseOptions { parse_regular_expression: true, ..Default::default() };
    let parsed = Parser::new(&allocator, source, kind).with_options(options).parse();
    let analysed = SemanticBuilder::new().with_check_syntax_error(true).with_build_nodes(true).build(&parsed.program);
    if let Some(error) = parsed.diagnostics.first().or(analysed.diagnostics.first()) {
        return Err(Diagnostic::at_labels(source, error.labels.iter().map(|label| label.offset()), &error.message));
    }
    let record = &parsed.module_record;
    let nodes: Vec<_> = analysed.semantic.nodes().iter().map(|node| node.kind()).collect();
    let search = Export { nodes: &nodes, name: symbol };
    Ok(record.exported_bindings.keys().any(|name| *name == symbol && symbol != "default")
        || (symbol != "default" && !record.star_export_entries.is_empty())
        || nodes.iter().any(|node| search.is_made_by(*node)))
}

/// The search for one export. A value that only running the file would reveal is taken to provide it.
struct Export<'n, 'a> {
    nodes: &'n [AstKind<'a>],
    name: &'n str,
}

impl Export<'_, '_> {
    /// How many variables are followed to their values.
    const MAX_DEPTH: u8 = 4;

    fn is_made_by(&self, node: AstKind) -> bool {
        match node {
            AstKind::ExportDefaultDeclaration(export) => match export.declaration.as_expression() {
                Some(value) => self.is_provided_by(value, Self::MAX_DEPTH),
                None => self.is_default(),
            },
            AstKind::TSExportAssignment(export) => self.is_provided_by(&export.expression, Self::MAX_DEPTH),
            AstKind::ExportSpecifier(specifier) => specifier.exported.name() == self.name,
            AstKind::AssignmentExpression(assignment) => assignment.left.as_member_expression().is_some_and(|target| {
                if target.is_specific_member_access("module", "exports") {
                    self.is_provided_by(&assignment.right, Self::MAX_DEPTH)
                } else {
                    is_exports(target.object()) && self.may_name(target)
                }
            }),
            // Object.defineProperty(exports, "name", …), Object.assign(exports, …) and their like.
            AstKind::CallExpression(call) => match &call.arguments[..] {
                [target, rest @ ..] if target.as_expression().is_some_and(is_exports) => match rest {
                    [Argument::StringLiteral(name), ..] => name.value == self.name,
                    _ => rest.iter().filter_map(Argument::as_expression).any(|value| self.is_provided_by(value, 1)),
                },
                _ => false,
            },
            _ => false,
        }
    }

    /// Whether exporting this value as the whole module provides the export.
    fn is_provided_by(&self, value: &Expression, depth: u8) -> bool {
        match value.get_inner_expression() {
            Expression::ObjectExpression(object) => object.properties.iter().any(|property| match property {
                ObjectPropertyKind::ObjectProperty(property) => {
                    property.key.static_name().is_none_or(|key| key == self.name)
                }
                ObjectPropertyKind::SpreadProperty(_) => !self.is_default(),
            }),
            Expression::AssignmentExpression(assignment) => self.is_provided_by(&assignment.right, depth),
            Expression::Identifier(variable) if depth > 0 => self.is_held_by(&variable.name, depth - 1),
            value if value.is_function() => self.is_default(),
            value => !value.is_literal(),
        }
    }

    fn is_held_by(&self, variable: &str, depth: u8) -> bool {
        let added_later = self.nodes.iter().any(|node| {
            let AstKind::AssignmentExpression(assignment) = node else { return false };
            let target = assignment.left.as_member_expression();
            target.is_some_and(|target| target.object().is_specific_id(variable) && self.may_name(target))
        });
        let mut declarations = self
            .nodes
            .iter()
            .filter_map(|node| match node {
                AstKind::Function(function) if function.name()? == variable => Some(self.is_default()),
                AstKind::VariableDeclarator(declarator) if declarator.id.get_identifier_name()? == variable => {
                    Some(declarator.init.as_ref().is_none_or(|value| self.is_provided_by(value, depth)))
                }
                _ => None,
            })
            .peekable();
        added_later || declarations.peek().is_none() || declarations.any(|provides| provides)
    }

    fn may_name(&self, member: &MemberExpression) -> bool {
        member.static_property_name().is_none_or(|name| name == self.name)
    }

    fn is_default(&self) -> bool {
        self.name == "default"
    }
}

fn is_exports(expression: &Expression) -> bool {
    expression.is_specific_id("exports") || expression.is_specific_member_access("module", "exports")
}
