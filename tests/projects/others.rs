//! Ruby, PHP and Go, and what holds in every language.

use super::*;

fn gemspec(name: &str, version: &str, folder: &str) -> String {
    format!(
        "Gem::Specification.new('{name}', '{version}') {{ |s| s.summary = 'a'; s.authors = ['a']; s.require_paths = ['{folder}']; s.files = Dir['**/*.rb'] }}"
    )
}

#[test]
async fn gems_load_through_bundler_also_from_a_lock_of_another_platform() {
    needs!(Tool("bundle"));
    let main = "require 'tax'\nrequire 'shout'\nrequire 'time'
        def handler(context) = { all: [TAX, SHOUT, Time::OWN, `ruby -e 'require \"tax\"; print TAX'`, context.request.get?] }";
    let files = [
        ("Gemfile", "gem 'tax', path: 'vendor/tax'\ngem 'shout'\ngem 'time'\n"),
        ("vendor/tax/tax.gemspec", &gemspec("tax", "1.0", "lib")),
        ("vendor/tax/lib/tax.rb", "TAX = 'tax'"),
        ("shout/shout.gemspec", &gemspec("shout", "1.0", "lib/shout-ruby")),
        ("shout/lib/shout-ruby/shout.rb", "SHOUT = 'HEY'"),
        // The worker's own libraries load it too.
        ("time/time.gemspec", &gemspec("time", "9.0", "lib")),
        ("time/lib/time.rb", "class Time; OWN = 'own'; end"),
        ("main.rb", main),
    ];
    let project = Project::new(Ruby, &files);
    let pack = "mkdir vendor/cache && for gem in shout time; do (cd $gem && gem build -q && mv *.gem ../vendor/cache) && rm -r $gem; done";
    project
        .run(&format!(
            "{pack} && bundle config set --local path installed && bundle install --local && rm -r installed .bundle"
        ))
        .await;
    project
        .run("sed -i '/^PLATFORMS/,/^$/s/  .*/  arm64-darwin-23/; /^BUNDLED/{n;s/.*/   9.9.9/}; s/$/\\r/' Gemfile.lock")
        .await;
    let (user, answer) = project.deploy(&[]).await;
    assert_eq!(answer, r#"{"all":["tax","HEY","own","tax",false]}"#);
    project.replace("Gemfile", "gem 'shout'", "gem 'shout', '>= 0.5'");
    project.is_refused(&user, "Gemfile.lock does not agree").await;
    project.write("Gemfile", "ruby '9.0.0'\ngem 'time'");
    project.is_refused(&user, "your Gemfile specified 9.0.0").await;
}

#[test]
async fn composer_installs_a_path_repository_and_its_lock_must_agree() {
    needs!(Tool("composer"));
    let manifest = json!({"require": {"shop/tax": "*"}, "autoload": {"psr-4": {"App\\": "src/"}},
        "repositories": [{"type": "path", "url": "packages/tax"}, {"packagist": false}]});
    let tax = json!({"name": "shop/tax", "version": "1.0.0", "autoload": {"files": ["tax.php"]}});
    let files = [
        ("composer.json", &*manifest.to_string()),
        ("packages/tax/composer.json", &tax.to_string()),
        ("packages/tax/tax.php", "<?php const TAX = 'tax';"),
        ("src/Cart.php", "<?php namespace App; class Cart { const NAME = 'cart'; }"),
        ("main.php", "<?php function handler() { return TAX . App\\Cart::NAME; }"),
    ];
    let project = Project::new(Php, &files);
    project.run("composer update --no-install --no-audit --no-interaction").await;
    let (user, answer) = project.deploy(&[]).await;
    assert_eq!(answer, "taxcart");

    // It is built again, and gives the same layer.
    project.replace("src/Cart.php", "'cart'", "'basket'");
    project.update(&user).await.expect(200);
    assert_eq!(user.output("f").await, "taxbasket");

    project.replace("composer.json", r#""*""#, r#""^1.0""#);
    project.is_refused(&user, "composer.lock does not agree").await;
    fs::remove_file(project.folder.join("composer.lock")).unwrap();
    project.replace("composer.json", "^1.0", "^2.0");
    project.is_refused(&user, "Root composer.json requires shop/tax ^2.0").await;
    project.write("composer.json", r#"{"require": {"shop/tax": 1}}"#);
    project.is_refused(&user, "does not match the expected JSON schema").await;
    project.write("composer.json", "{\n\"require\": {,}}");
    project.is_refused(&user, "composer.json is not valid JSON: key must be a string at line 2").await;
}

#[test]
async fn a_go_module_of_any_package_reads_its_own_files() {
    let main = r#"package shop
        import ("net/http"; "os"; "example.test/shop/worker")
        func Handler(w http.ResponseWriter, r *http.Request) {
            text, _ := os.ReadFile("static/a.txt")
            w.Write(append(text, worker.Name...))
        }"#;
    let files = [
        ("go.mod", "module example.test/shop\ngo 1.21\n"),
        ("shop.go", main),
        ("worker/worker.go", "package worker\nconst Name = \" worker\""),
        ("static/a.txt", "content"),
    ];
    let project = Project::new(Go, &files);
    let (user, answer) = project.deploy(&[]).await;
    assert_eq!(answer, "content worker");
    project.replace("shop.go", "worker.Name", "worker.Nome");
    project.is_refused(&user, "shop.go:5:41: undefined: worker.Nome").await;
    project.replace("go.mod", "1.21", "1.999");
    project.is_refused(&user, "go.mod requires go >= 1.999").await;
}

#[test]
async fn links_that_stay_inside_are_deployed_and_read_back() {
    let main = "import os\ndef main(): return [open('note').read(), open('current/a.txt').read(), os.readlink('note')]";
    let project = Project::new(Python, &[("code.py", main), ("v1/a.txt", "a")]);
    project.run("ln -s v1/a.txt note && ln -s v1 current && ln -s code.py main.py").await;
    let (user, answer) = project.deploy(&[]).await;
    assert_eq!(answer, r#"["a","a","v1/a.txt"]"#);
    for path in ["functions/f/source?format=zip", "functions/f/source?format=zip&version=1"] {
        let source = Bundle::open(user.get(path).await.expect(200).bytes.into()).unwrap();
        assert!(source.has_same_files(&Bundle::open(project.zip().into()).unwrap()).unwrap());
    }
}

#[test]
async fn a_function_has_the_machines_fonts() {
    needs!(LocalEngine, OwnServer, Tool("fc-match"));
    let main = "import subprocess\ndef main(): return subprocess.getoutput('fc-match monospace')";
    assert_eq!(
        Project::new(Python, &[("main.py", main)]).answer().await,
        run(Command::new("fc-match").arg("monospace")).trim()
    );
}
