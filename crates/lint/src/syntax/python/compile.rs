//! The errors that Python finds after parsing, such as `return` outside a function. Ruff knows the rules, and asks us
//! where in the file it is.

use std::cell::OnceCell;

use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{Comprehension, Expr, PythonVersion, Stmt};
use ruff_python_parser::semantic_errors::{
    LazyImportContext, SemanticSyntaxChecker, SemanticSyntaxContext, SemanticSyntaxError,
};
use ruff_text_size::TextRange;

use super::scope::{Kind, Scope};

pub fn first_error(source: &str, body: &[Stmt], version: PythonVersion) -> Option<SemanticSyntaxError> {
    let scope = Scope::of(Kind::Module, None, body);
    let context = Context { source, version, scope, outer: Vec::new(), error: OnceCell::new() };
    let mut walk = Walk { checker: SemanticSyntaxChecker::new(), context };
    walk.visit_body(body);
    walk.context.error.into_inner()
}

struct Walk<'a> {
    checker: SemanticSyntaxChecker,
    context: Context<'a>,
}

struct Context<'a> {
    source: &'a str,
    version: PythonVersion,
    scope: Scope<'a>,
    outer: Vec<Scope<'a>>,
    error: OnceCell<SemanticSyntaxError>,
}

impl<'a> Walk<'a> {
    fn within(&mut self, scope: Scope<'a>, visit: impl FnOnce(&mut Self)) {
        self.context.outer.push(std::mem::replace(&mut self.context.scope, scope));
        visit(self);
        self.context.scope = self.context.outer.pop().expect("it was pushed above");
    }

    fn visit_loop(&mut self, head: &[&'a Expr], body: &'a [Stmt], otherwise: &'a [Stmt]) {
        head.iter().for_each(|expression| self.visit_expr(expression));
        let was_in_loop = std::mem::replace(&mut self.context.scope.in_loop, true);
        self.visit_body(body);
        self.context.scope.in_loop = was_in_loop;
        self.visit_body(otherwise);
    }

    /// Only the first iterable is evaluated outside.
    fn visit_clauses(&mut self, clauses: &'a [Comprehension], results: [Option<&'a Expr>; 2], is_generator: bool) {
        clauses.iter().take(1).for_each(|first| self.visit_expr(&first.iter));
        let iterables = clauses.iter().skip(1).map(|clause| &clause.iter);
        let rest = clauses.iter().flat_map(|clause| clause.ifs.iter().chain([&clause.target]));
        self.within(Scope::of(Kind::Comprehension { is_generator }, None, &[]), |walk| {
            iterables.chain(rest).chain(results.into_iter().flatten()).for_each(|part| walk.visit_expr(part));
        });
    }
}

impl<'a> Visitor<'a> for Walk<'a> {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        self.checker.visit_stmt(statement, &self.context);
        match statement {
            Stmt::FunctionDef(function) => {
                self.visit_parameters(&function.parameters);
                let kind = Kind::Function { is_async: function.is_async };
                let scope = Scope::of(kind, Some(&function.parameters), &function.body);
                self.within(scope, |walk| walk.visit_body(&function.body));
            }
            Stmt::ClassDef(class) => {
                self.within(Scope::of(Kind::Class, None, &class.body), |walk| walk.visit_body(&class.body))
            }
            Stmt::For(each) => self.visit_loop(&[&each.iter, &each.target], &each.body, &each.orelse),
            Stmt::While(until) => self.visit_loop(&[&until.test], &until.body, &until.orelse),
            _ => visitor::walk_stmt(self, statement),
        }
    }

    fn visit_expr(&mut self, expression: &'a Expr) {
        self.checker.visit_expr(expression, &self.context);
        match expression {
            Expr::Lambda(lambda) => {
                let scope = Scope::of(Kind::Function { is_async: false }, lambda.parameters.as_deref(), &[]);
                self.within(scope, |walk| walk.visit_expr(&lambda.body));
            }
            Expr::ListComp(list) => self.visit_clauses(&list.generators, [Some(&list.elt), None], false),
            Expr::SetComp(set) => self.visit_clauses(&set.generators, [Some(&set.elt), None], false),
            Expr::DictComp(dict) => {
                self.visit_clauses(&dict.generators, [dict.key.as_deref(), Some(&dict.value)], false)
            }
            Expr::Generator(lazy) => self.visit_clauses(&lazy.generators, [Some(&lazy.elt), None], true),
            _ => visitor::walk_expr(self, expression),
        }
    }
}

impl Context<'_> {
    /// Innermost first.
    fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.outer.iter().chain([&self.scope]).rev().map(|scope| scope.kind)
    }

    /// The module, class or function, looking through comprehensions.
    fn owner(&self) -> Kind {
        self.kinds().find(|kind| !matches!(kind, Kind::Comprehension { .. })).unwrap_or(Kind::Module)
    }
}

impl SemanticSyntaxContext for Context<'_> {
    fn report_semantic_error(&self, error: SemanticSyntaxError) {
        self.error.get_or_init(|| error);
    }

    fn source(&self) -> &str {
        self.source
    }

    fn python_version(&self) -> PythonVersion {
        self.version
    }

    fn global(&self, name: &str) -> Option<TextRange> {
        self.scope.globals.get(name).copied()
    }

    fn has_nonlocal_binding(&self, name: &str) -> bool {
        self.outer.iter().any(|scope| match scope.kind {
            Kind::Function { .. } => scope.names.contains(name),
            kind => kind == Kind::Class && name == "__class__",
        })
    }

    fn is_bound_parameter(&self, name: &str) -> bool {
        self.scope.parameters.is_some_and(|parameters| parameters.includes(name))
    }

    fn in_async_context(&self) -> bool {
        self.owner() == Kind::Function { is_async: true }
    }

    fn in_await_allowed_context(&self) -> bool {
        matches!(self.owner(), Kind::Function { .. }) || self.in_generator_context()
    }

    fn in_yield_allowed_context(&self) -> bool {
        self.in_function_scope()
    }

    fn in_generator_context(&self) -> bool {
        let mut comprehensions = self.kinds().take_while(|kind| matches!(kind, Kind::Comprehension { .. }));
        comprehensions.any(|kind| kind == Kind::Comprehension { is_generator: true })
    }

    fn in_class_body_comprehension(&self) -> bool {
        self.owner() == Kind::Class
    }

    fn in_module_scope(&self) -> bool {
        self.scope.kind == Kind::Module
    }

    fn in_function_scope(&self) -> bool {
        matches!(self.scope.kind, Kind::Function { .. })
    }

    fn in_loop_context(&self) -> bool {
        self.scope.in_loop
    }

    // The rest concern notebooks, stubs and other versions of Python.

    fn in_sync_comprehension(&self) -> bool {
        false
    }

    fn in_notebook(&self) -> bool {
        false
    }

    fn future_annotations_or_stub(&self) -> bool {
        false
    }

    fn lazy_import_context(&self) -> Option<LazyImportContext> {
        None
    }
}
