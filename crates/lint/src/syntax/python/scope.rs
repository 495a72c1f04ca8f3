//! The names that one Python scope binds.

use std::collections::{HashMap, HashSet};

use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{Alias, ExceptHandler, Expr, Identifier, Parameters, Pattern, Stmt};
use ruff_text_size::TextRange;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Module,
    Class,
    Function { is_async: bool },
    Comprehension { is_generator: bool },
}

pub struct Scope<'a> {
    pub kind: Kind,
    pub parameters: Option<&'a Parameters>,
    /// A star import adds `*`.
    pub names: HashSet<&'a str>,
    /// Where each was first declared `global`.
    pub globals: HashMap<&'a str, TextRange>,
    pub in_loop: bool,
}

impl<'a> Scope<'a> {
    pub fn of(kind: Kind, parameters: Option<&'a Parameters>, body: &'a [Stmt]) -> Self {
        let names = parameters.into_iter().flatten().map(|parameter| parameter.name().as_str()).collect();
        let mut scope = Self { kind, parameters, names, globals: HashMap::new(), in_loop: false };
        scope.visit_body(body);
        scope
    }

    fn bind(&mut self, name: Option<&'a Identifier>) {
        self.names.extend(name.map(Identifier::as_str));
    }
}

impl<'a> Visitor<'a> for Scope<'a> {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::FunctionDef(function) => self.bind(Some(&function.name)),
            Stmt::ClassDef(class) => self.bind(Some(&class.name)),
            Stmt::Global(global) => {
                for name in &global.names {
                    self.globals.entry(name).or_insert(global.range);
                }
            }
            _ => visitor::walk_stmt(self, statement),
        }
    }

    fn visit_expr(&mut self, expression: &'a Expr) {
        match expression {
            Expr::Name(name) if !name.ctx.is_load() => self.names.extend([name.id.as_str()]),
            _ => visitor::walk_expr(self, expression),
        }
    }

    fn visit_alias(&mut self, alias: &'a Alias) {
        self.names.extend(alias.asname.as_ref().unwrap_or(&alias.name).as_str().split('.').next());
    }

    fn visit_except_handler(&mut self, handler: &'a ExceptHandler) {
        let ExceptHandler::ExceptHandler(clause) = handler;
        self.bind(clause.name.as_ref());
        visitor::walk_except_handler(self, handler);
    }

    fn visit_pattern(&mut self, pattern: &'a Pattern) {
        match pattern {
            Pattern::MatchAs(capture) => self.bind(capture.name.as_ref()),
            Pattern::MatchStar(star) => self.bind(star.name.as_ref()),
            Pattern::MatchMapping(mapping) => self.bind(mapping.rest.as_ref()),
            _ => {}
        }
        visitor::walk_pattern(self, pattern);
    }
}
