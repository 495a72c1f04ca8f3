use super::*;

const VERSION: &str = "module.exports = async () => require('ms/package.json').version;";

/// `lock` makes a lock file that has 2.1.1, for a manifest that says `^2.1.1`.
async fn the_lock_is_obeyed_and_must_agree(lock: &str, disagreement: &str) {
    needs!(Tool("npm"));
    let project = Project::new(Node, &[("package.json", r#"{"dependencies": {"ms": "2.1.1"}}"#), ("main.js", VERSION)]);
    project.run(lock).await;
    project.replace("package.json", "2.1.1", "^2.1.1");
    for (name, pinned) in [("package-lock.json", r#""ms": ""#), ("pnpm-lock.yaml", "specifier: "), ("yarn.lock", "ms@")]
    {
        if let Ok(text) = fs::read_to_string(project.folder.join(name)) {
            let text = text.replace(&format!("{pinned}2.1.1"), &format!("{pinned}^2.1.1"));
            project.write(
                name,
                &text.replace(r#""ms@npm:2.1.1":"#, r#""ms@npm:^2.1.1":"#).replace(r#"ms: "npm:2"#, r#"ms: "npm:^2"#),
            );
        }
    }
    let (user, answer) = project.deploy(&[]).await;
    assert_eq!(answer, "2.1.1");
    project.replace("package.json", "^2.1.1", "^2.1.2");
    project.is_refused(&user, disagreement).await;
}

#[test]
async fn npms_lock() {
    the_lock_is_obeyed_and_must_agree("npm install", "lock file's ms@2.1.1 does not satisfy").await;
}

#[test]
async fn pnpms_lock() {
    the_lock_is_obeyed_and_must_agree("pnpm install", "pnpm-lock.yaml is not up to date").await;
}

#[test]
async fn yarn_1s_lock() {
    the_lock_is_obeyed_and_must_agree("yarn install", "lockfile needs to be updated").await;
}

#[test]
async fn yarn_4s_lock() {
    let lock = "touch yarn.lock && YARN_NODE_LINKER=node-modules npx --yes --package @yarnpkg/cli-dist@4 yarn install";
    the_lock_is_obeyed_and_must_agree(lock, "lockfile would have been modified").await;
}

/// As patch-package does.
#[test]
async fn what_a_script_changes_in_a_package_outlasts_the_removal_of_development_dependencies() {
    needs!(Tool("npm"));
    for manager in ["npm@10.0.0", "pnpm@10.34.10", "yarn@1.22.22", "yarn@4.9.2"] {
        let manifest = json!({"packageManager": manager, "dependencies": {"ms": "2.1.1"}, "devDependencies": {"is-number": "7.0.0"},
            "scripts": {"postinstall": "node patch.js"}});
        let patch =
            "require('fs').writeFileSync(require.resolve('ms'), `module.exports = ${require('is-number')(1)}`);";
        let main = "module.exports = async () => 'patched: ' + require('ms');";
        let files = [("package.json", &*manifest.to_string()), ("patch.js", patch), ("main.js", main)];
        assert_eq!(Project::new(Node, &files).answer().await, "patched: true", "{manager}");
    }
}

/// Each package's build needs a development dependency, and each install script writes a file.
async fn a_workspace_is_built(root: Value, workspace_file: &[(&str, &str)], range: &str) {
    needs!(Tool("npm"));
    let mut root = root;
    root["dependencies"] = json!({"tax": range, "semver": "7.6.0", "native": "file:native.tgz"});
    root["devDependencies"] = json!({"is-number": "7.0.0"});
    root["scripts"] = json!({"prepare": "husky && node generate.js"});
    let tax = json!({"name": "tax", "version": "1.0.0", "main": "dist/index.js", "dependencies": {"ms": "2.1.1"},
        "scripts": {"build": "mkdir dist && cp source.js dist/index.js && rm source.js"}});
    // As bcrypt's does, its install script calls a program of its own dependency.
    let native = json!({"name": "native", "version": "1.0.0", "dependencies": {"semver": "7.6.0"},
        "scripts": {"install": "echo exports.v=\\\"$(semver 1.2.3)\\\" >index.js"}});
    let generate = "const fs = require('fs');
        for (const folder of ['generated', 'node_modules/.prisma']) {
            fs.mkdirSync(folder, {recursive: true});
            fs.writeFileSync(folder + '/client.js', `module.exports = ${require('is-number')(5)}`);
        }";
    let main = "const { execFileSync: run } = require('child_process'), { existsSync } = require('fs');
        module.exports = async () => [require('tax'), require('native').v, require('./generated/client'), require('.prisma/client'),
            run('node_modules/.bin/semver', ['2.0.0']) + run('semver', ['3.0.0']),
            existsSync('node_modules/is-number'), existsSync('packages/tax/source.js')];";
    let [root, tax, native] = [root, tax, native].map(|manifest| manifest.to_string());
    let files = [
        ("package.json", &*root),
        ("packages/tax/package.json", &tax),
        ("packages/tax/source.js", "module.exports = require('ms')(60000);"),
        ("package/package.json", &native),
        ("generate.js", generate),
        ("main.js", main),
    ];
    let project = Project::new(Node, &[&files, workspace_file].concat());
    project.run("tar -czf native.tgz package && rm -r package").await;
    let (user, answer) = project.deploy(&[]).await;
    assert_eq!(answer, json!(["1m", "1.2.3", true, true, "2.0.0\n3.0.0\n", false, false]).to_string());
    let source = user.read("/v1/functions/f/source").await.to_string();
    assert!(source.contains("packages/tax/source.js") && !source.contains(r#""generated/client.js""#), "{source}");
}

#[test]
async fn npm_workspaces() {
    a_workspace_is_built(json!({"workspaces": ["packages/*"]}), &[], "*").await;
}

#[test]
async fn pnpm_workspaces() {
    a_workspace_is_built(json!({}), &[("pnpm-workspace.yaml", "packages: ['packages/*']")], "workspace:*").await;
}

#[test]
async fn the_build_script_makes_the_entrypoints_file_or_the_deploy_says_that_it_did_not() {
    needs!(Tool("npm"));
    let manifest = json!({"main": "dist/index.js", "scripts": {"build": "mkdir dist && cp src/a.txt dist/index.js"}});
    let files =
        [("package.json", &*manifest.to_string()), ("src/a.txt", &says_in(Node, "built")), ("src/other.js", "")];
    let project = Project::new(Node, &files);
    let (user, answer) = project.deploy(&[]).await;
    assert_eq!(answer, "built");
    project.replace("package.json", "a.txt dist/index.js", "a.txt dist/wrong.js");
    project.is_refused(&user, r#"it left no "dist/index.js""#).await;
    project.write("package.json", r#"{"scripts": {"build": "node -e \"throw new TypeError('no key')\""}}"#);
    project.is_refused(&user, "TypeError: no key").await;
    project.write("package.json", r#"{"dependencies": {"ms": "9.9.9"}}"#);
    project.is_refused(&user, "No matching version found for ms@9.9.9").await;
    project.write("package.json", r#"{"engines": {"node": ">=99"}}"#);
    project.is_refused(&user, r#"package.json needs nodejs ">=99""#).await;
}
