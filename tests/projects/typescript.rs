use super::*;

#[test]
async fn inline_code_runs_and_its_traces_have_its_own_lines() {
    needs!(Node);
    let code = "interface Event {\n  n: number;\n}\n\nenum Kind { Odd = 'odd' }\n\nexport const handle = (event: Event): object => {\n  \
        if (event.n < 0) throw new RangeError('negative');\n  return { kind: Kind.Odd, twice: event.n * 2 };\n};\n";
    let user = shared().await.user();
    user.create_with("f", Node, code, json!({"entrypoint": "main.ts:handle", "handler_style": "event"})).await;
    assert_eq!(user.invoke("f", json!({"n": 2})).await["response_raw"], r#"{"kind":"odd","twice":4}"#);
    assert_eq!(user.invoke("f", json!({"n": -1})).await["error"], "RangeError: negative (main.ts:8)");
    assert_eq!(user.read("functions/f").await["code"], code);

    user.put_code("f", "const a = 1;\nlet b: = 2;").await.expect_error(400, "(main.ts, line 2)");
    user.put_code("f", "exports.handle = (): string => require('node:path').basename(__filename);").await.expect(200);
    assert_eq!(user.output("f").await, "main.ts");
}

#[test]
async fn files_import_each_other_as_typescripts_tools_allow() {
    let main = "#!/usr/bin/env tsx
        import { readFileSync } from 'node:fs';
        import { Hono } from 'hono';
        import { a, Shape } from './a';
        import { b } from './lib/b.js';
        import { c } from '@lib/c';
        import { d } from './lib';
        import e from './lib/e.cts';
        import data from '../data.json';
        import { Page } from './page';
        const app: Hono = new Hono();
        const shape: Shape = { text: readFileSync(__dirname + '/../note.txt', 'utf8') };
        app.all('/', (context) => context.json([a, b, c, d, e, data.f, shape.text, Page().toString()]));
        app.all('/fails', async () => (await import('./fails')).default);
        export default app;";
    let files = [
        (
            "tsconfig.json",
            "{\n// a comment\n\"compilerOptions\": {\"jsxImportSource\": \"hono/jsx\", \"paths\": {\"@lib/*\": [\"./src/lib/*\"]},}}",
        ),
        ("src/index.ts", main),
        ("src/a.ts", "export type Shape = { text: string };\nexport const a: number = 1;"),
        ("src/lib/b.ts", "class B { constructor(readonly n: number) {} }\nexport const b = new B(2).n;"),
        ("src/lib/c.mts", "export const c = 3 as const;"),
        ("src/lib/index.ts", "export const d = 4;"),
        ("src/lib/e.cts", "export = 5;"),
        ("src/page.tsx", "export const Page = () => <b>hi</b>;"),
        ("src/fails.ts", "type A = 1;\n\n\nthrow new Error('late');\nexport default 1;"),
        ("src/unused.ts", "let broken: = 1;"),
        ("src/types.d.ts", "declare const x: number;"),
        ("data.json", r#"{"f": 6}"#),
        ("note.txt", "text"),
    ];
    let (user, answer) = Project::new(Node, &files).deploy(&[]).await;
    assert_eq!(answer, r#"[1,2,3,4,5,6,"text","<b>hi</b>"]"#);
    let failed = user.call("f/fails").await.expect(500);
    let log = user.log_of("f", &failed).await;
    assert!(log.contains("src/fails.ts:4"), "{log}");
}

#[test]
async fn code_that_tsc_would_compile_to_commonjs_runs() {
    let main = "import { readFileSync } from 'node:fs';
        import { one, two as second } from 'hidden';
        import * as hidden from 'hidden';
        import compiled from 'compiled';
        import { four } from './data.json';
        import { five } from '#lib/five';
        import { six } from './six.js';
        exports.handler = async () => [one, second, hidden.three, compiled, four, five, six, readFileSync('part.ts').length];";
    let files = [
        ("package.json", r##"{"imports": {"#lib/*": "./lib/*"}}"##),
        ("index.ts", main),
        (
            "node_modules/hidden/index.js",
            "Object.assign(module.exports, JSON.parse('{\"one\": 1, \"two\": 2, \"three\": 3}'));",
        ),
        ("node_modules/compiled/index.js", "exports.__esModule = true; exports.default = 'default';"),
        ("data.json", r#"{"four": 4}"#),
        ("lib/five.ts", "import os from 'node:os';\nmodule.exports = { five: os && 5 };"),
        ("six.ts", "export const six = 6;"),
        ("part.ts", "G@\0video"),
        ("scripts/seed.js", "console.log('not the function');"),
    ];
    let project = Project::new(Node, &files);
    assert_eq!(project.deploy(&[("entrypoint", "handler")]).await.1, r#"[1,2,3,"default",4,5,6,8]"#);
    project.write("six.js", "exports.six = 'stale';");
    let (user, answer) = project.deploy(&[("entrypoint", "index.ts:handler")]).await;
    assert!(answer.contains("5,6"), "{answer}");
    project.write("index.ts", "const a = (..._: any[]) => {};\n@a class B {}\nexport const handler = () => B;");
    project.is_refused(&user, "a decorator needs a build script that compiles it (index.ts, line 2)").await;
}

#[test]
async fn lint_reads_typescript() {
    let files = [("main.ts", "export const handler = (a: number): number => a;"), ("bad.ts", "\nlet b: = 2;")];
    let fields = [("language", "nodejs"), ("entrypoint", "main.handler")];
    let user = shared().await.user();
    let report = user.post("ai/lint-archive").form(form(&fields, "archive", zip(&files))).await.expect(200).json();
    let results: Vec<_> = report["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|found| json!([found["file"], found["ok"], found["line"]]))
        .collect();
    assert_eq!(json!(results), json!([["bad.ts", false, 2], ["main.ts", true, null], ["main.handler", true, null]]));
}
