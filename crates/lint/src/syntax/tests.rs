use super::*;

fn check_file(file: &str, symbol: &str, source: impl AsRef<[u8]>) -> CheckResult {
    check(&CheckRequest { file: file.into(), symbol: symbol.into(), python: None }, source.as_ref())
}

#[test]
fn an_error_is_reported_at_its_line() {
    for (file, source, line) in [
        ("a.py", "x = 1\ndef main(:\n    pass\n", 2),
        ("a.py", "# привет\r\nx = 1\r\nprint 'x'\r\n", 3),
        ("a.py", "def main():\nreturn 1\n", 2),
        ("a.py", "x = 1\nreturn x\n", 2),
        ("a.py", "for x in y:\n    pass\nelse:\n    break\n", 4),
        ("a.py", "while 1:\n    def f():\n        continue\n", 3),
        ("a.py", "def f():\n    await g()\n", 2),
        ("a.py", "class A:\n    yield 1\n", 2),
        ("a.py", "\ndef f(a, a): pass\n", 2),
        ("a.py", "def f():\n    nonlocal x\n", 2),
        ("a.py", "def f():\n    print(x)\n    global x\n", 2),
        ("a.py", "import os\nfrom __future__ import annotations\n", 2),
        ("a.py", "class A:\n    x = [y := 1 for _ in z]\n", 2),
        ("a.js", "const a = 1;\nconst b = ;\n", 2),
        ("a.js", "let a;\n\nlet a;\n", 3),
        ("a.js", "\nbreak;\n", 2),
        ("a.js", "\nconst a;\n", 2),
        ("a.js", "\nconst a = /(/;\n", 2),
        ("a.js", "function f() {\n  await g();\n}\n", 2),
        ("a.js", "function f() {\n  return 1;\n\n", 2),
        ("a.js", "import x from 'x';\nawait x;\nlet y = ;\n", 3),
        ("a.js", "import x from 'x';\nlet y;\nlet y;\n", 3),
        ("a.js", "with (a) {}\nlet y;\nlet y;\n", 3),
        ("a.js", "\nlet a: number = 1;\n", 2),
        ("a.js", "\nlet a = <p/>;\n", 2),
        ("a.cjs", "\nimport x from 'x';\n", 2),
        ("a.mjs", "\nreturn 1;\n", 2),
        ("a.rb", "x = 1\ny = )\n", 2),
        ("a.rb", "def handler\n", 1),
        ("a.php", "<?php\n$a = 1;\n$b = ;\n", 3),
        ("a.php", "<?php\nfunction handler() {\n", 2),
        ("a.go", "pakage main\n", 1),
        ("a.go", "package main\nfunc 1() {}\n", 2),
        ("a.go", "package main\n\nx := 1\n", 3),
        ("a.go", "package main\n/* я\n*/\nvar s = `\n`\nfunc f() {\n\tx := )\n}\n", 7),
        (
            "a.go",
            "package main\ntype A[\nT any,\n] struct{}\ntype I interface {\nA\nB\nf()\n}\nvar = 1\n\nvar x int\n",
            10,
        ),
        ("a.go", "package main\nfunc f() {\n\n", 2),
        ("a.go", "package main\ntype A struct {\na int\nb int\n}\nvar s = \"x\nvar t int\nvar u int\n", 6),
        ("a.go", "package main\ntype A struct {\na int\nb int\n}\nfunc f() {\ng(1\nh()\n}\n", 7),
    ] {
        let diagnostic = check_file(file, "", source).expect_err(source);
        assert_eq!(diagnostic.line, Some(line), "{source:?}: {diagnostic:?}");
        let output = diagnostic.describe(file);
        assert!(
            output.starts_with("SyntaxError: ") && output.ends_with(&format!(" ({file}, line {line})")),
            "{output}"
        );
    }
}

#[test]
fn unusual_but_valid_code_passes() {
    for (file, source) in [
        ("a.py", ""),
        ("a.py", "type A[T] = list[T]\nmatch x:\n    case [a, *b]: print(f'{a['k']}')\n"),
        ("a.py", "async def f():\n    return [await x async for x in y]\n"),
        ("a.py", "def f():\n    def g():\n        nonlocal x\n    x = 1\n    return (await y for y in z)\n"),
        ("a.py", "def f():\n    return [x for x in (yield)]\n"),
        ("a.js", "if (done) return;\nvar await = 010;\n"),
        ("a.js", "const x = await import('x');\nexport default x?.y ?? import.meta.url;\n"),
        ("a.rb", "case x\nin {a: Integer => b} then b\nend\ndef f(...) = g(...)\n"),
        ("a.php", "<p><?= $a ?></p>\n<?php enum A: int { case B = 1; } $x = match (1) { default => fn() => 1 };"),
        ("a.go", "package main\nfunc F[T any](x T) { for range 10 {} }"),
    ] {
        assert!(check_file(file, "", source).is_ok(), "{source}: {:?}", check_file(file, "", source));
    }
}

#[test]
fn a_file_passes_however_it_was_saved() {
    for (file, source) in [
        ("a.py", "#!/usr/bin/env python3\ndef f():\n    return 'привет'"),
        ("a.js", "#!/usr/bin/env node\nexports.f = () =>\n  'привет'"),
        ("a.rb", "#!/usr/bin/env ruby\ndef f\n  'привет'\nend"),
        ("a.php", "#!/usr/bin/env php\n<?php\nfunction f() { return 'привет'; }"),
        ("a.go", "package main\nfunc f() string {\n\treturn \"привет\"\n}"),
    ] {
        for saved in [source.into(), format!("\u{feff}{source}"), source.replace('\n', "\r\n")] {
            assert!(check_file(file, "f", &saved).unwrap(), "{saved}");
        }
    }
}

#[test]
fn python_needs_utf8_unless_it_names_its_encoding() {
    assert_eq!(check_file("a.py", "", b"\nx = '\xef\xf0'\n").unwrap_err().line, Some(2));
    assert!(check_file("a.py", "x", b"# -*- coding: cp1251 -*-\nx = '\xef\xf0'\n").unwrap());
}

#[test]
fn a_definition_is_found_in_each_usual_form() {
    for (file, symbol, source) in [
        ("a.py", "f", "async def f(): pass"),
        ("a.py", "f", "f = lambda: 1"),
        ("a.py", "f", "from lib import g as f"),
        ("a.py", "f", "from lib import *"),
        ("a.py", "f", "try:\n    from a import f\nexcept ImportError:\n    pass"),
        ("a.js", "f", "exports.f = () => 1"),
        ("a.js", "f", "module.exports['f'] = () => 1"),
        ("a.js", "f", "function f() {}\nmodule.exports = { g: 1, f }"),
        ("a.js", "f", "const api = { async f() {} }; module.exports = api"),
        ("a.js", "f", "const api = {}; api.f = () => 1; module.exports = api"),
        ("a.js", "f", "module.exports = require('./lib')"),
        ("a.js", "f", "Object.defineProperty(exports, 'f', { get: () => g })"),
        ("a.js", "f", "Object.assign(module.exports, { f })"),
        ("a.js", "f", "export const f = () => 1"),
        ("a.js", "f", "export async function f() {}"),
        ("a.js", "f", "export { g as f } from './lib.js'"),
        ("a.js", "f", "export * from './lib.js'"),
        ("a.js", "", "module.exports = async function (context) {}"),
        ("a.js", "", "function f() {}\nmodule.exports = f"),
        ("a.js", "", "exports.default = () => 1"),
        ("a.js", "", "export default function () {}"),
        ("a.js", "", "const f = () => 1; export { f as default }"),
        ("a.go", "F", "package main\nfunc F() {}"),
        ("a.go", "F", "package main\nvar (\n\tE, F = e(), f()\n)"),
        ("a.php", "f", "<?php if (true) { function F() {} }"),
        ("a.php", r"App\f", "<?php namespace App; function f() {}"),
        ("a.php", "", "<?php echo 1;"),
        ("a.rb", "f", "def f(context) = 1"),
        ("a.rb", "f", "private def f; end"),
        ("a.rb", "f", "def g; end\nalias f g"),
        ("a.rb", "f", "define_method(:f) { 1 }"),
    ] {
        assert!(check_file(file, symbol, source).unwrap(), "{source}");
    }
}

#[test]
fn a_mention_is_not_a_definition() {
    for (file, symbol, source) in [
        ("a.py", "f", "# def f(): pass\ns = '''\ndef f(): pass\n'''\nf()"),
        ("a.py", "f", "class A:\n    def f(self): pass\ndef g():\n    f = 1"),
        ("a.js", "f", "// exports.f = 1\nfunction f() {}"),
        ("a.js", "f", "function g() {}\nmodule.exports = g"),
        ("a.js", "f", "Object.defineProperty(exports, '__esModule', { value: true }); exports.g = 1"),
        ("a.js", "f", "export const g = 1; export default () => 1"),
        ("a.js", "", "module.exports = { f() {} }"),
        ("a.js", "", "export default 'text'"),
        ("a.go", "F", "package main\n// func F() {}\nfunc (t T) F() {}"),
        ("a.php", "f", "function f() {} <?php /* function f() {} */ class A { function f() {} }"),
        ("a.php", "f", "<?php namespace App; function f() {}"),
        ("a.rb", "f", "# def f\nclass A\n  def f; end\nend"),
    ] {
        assert!(!check_file(file, symbol, source).unwrap(), "{source}");
    }
}
