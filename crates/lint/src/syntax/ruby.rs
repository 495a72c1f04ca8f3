//! Ruby, by Prism.

use ruby_prism::{AliasMethodNode, CallNode, ClassNode, DefNode, ModuleNode, Node, Visit};

use crate::syntax::diagnostic::{CheckResult, Diagnostic};

pub fn check(source: &[u8], symbol: &str) -> CheckResult {
    let parsed = ruby_prism::parse(source);
    if let Some(error) = parsed.errors().next() {
        return Err(Diagnostic::at(
            source,
            error.location().start() as usize,
            String::from_utf8_lossy(error.message()),
        ));
    }
    let mut search = TopLevelMethod { name: symbol.as_bytes(), found: false };
    search.visit(&parsed.node());
    Ok(search.found)
}

struct TopLevelMethod<'a> {
    name: &'a [u8],
    found: bool,
}

impl TopLevelMethod<'_> {
    fn is_named_by(&self, node: &Node) -> bool {
        node.as_symbol_node().is_some_and(|symbol| symbol.unescaped() == self.name)
    }
}

impl<'pr> Visit<'pr> for TopLevelMethod<'_> {
    fn visit_def_node(&mut self, node: &DefNode<'pr>) {
        self.found |= node.receiver().is_none() && node.name().as_slice() == self.name;
    }

    fn visit_alias_method_node(&mut self, node: &AliasMethodNode<'pr>) {
        self.found |= self.is_named_by(&node.new_name());
    }

    fn visit_call_node(&mut self, node: &CallNode<'pr>) {
        let first = node.arguments().and_then(|list| list.arguments().iter().next());
        self.found |= node.name().as_slice() == b"define_method" && first.is_some_and(|name| self.is_named_by(&name));
        ruby_prism::visit_call_node(self, node);
    }

    fn visit_class_node(&mut self, _: &ClassNode<'pr>) {}

    fn visit_module_node(&mut self, _: &ModuleNode<'pr>) {}
}
