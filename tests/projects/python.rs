use super::*;

const VERSION: &str = "import tomli_w\ndef main(): return tomli_w.__version__";

fn pyproject(dependency: &str) -> String {
    format!("[project]\nname = 'shop'\nversion = '2.0'\nrequires-python = '>=3.9'\ndependencies = ['{dependency}']\n")
}

#[test]
async fn a_pyproject_is_installed_for_child_processes_too_and_wins_over_what_is_provided() {
    let main = "import subprocess, sys, werkzeug, importlib.metadata as metadata
def main():
    run = lambda *words: subprocess.run(words, capture_output=True, text=True, check=True).stdout.strip()
    return [metadata.version('werkzeug'), '.venv' in werkzeug.__file__, run('env', '-i', sys.executable, 'tools/x.py'),
        run('python', 'tools/x.py'), run('idna', '--version').startswith('idna')]";
    let manifest = pyproject("tomli-w==1.0.0', 'werkzeug==3.0.6', 'idna");
    let files = [
        ("pyproject.toml", &*manifest),
        ("main.py", main),
        ("tools/x.py", "import tomli_w; print(tomli_w.__version__)"),
    ];
    assert_eq!(Project::new(Python, &files).answer().await, r#"["3.0.6",true,"1.0.0","1.0.0",true]"#);
}

#[test]
async fn uvs_lock_is_obeyed_and_must_agree() {
    let manifest = pyproject("tomli-w>=1.0.0") + "[dependency-groups]\ndev = ['six']\n";
    let main = format!("{VERSION} + str(__import__('glob').glob('.venv/lib/*/*/six*'))");
    let project = Project::new(Python, &[("pyproject.toml", &manifest), ("main.py", &main)]);
    project.run("uv lock --upgrade-package tomli-w==1.0.0").await;
    let (user, answer) = project.deploy(&[]).await;
    assert_eq!(answer, "1.0.0[]");
    project.replace("pyproject.toml", ">=1.0.0", ">=1.1.0");
    project.is_refused(&user, "uv.lock does not agree").await;
}

#[test]
async fn poetrys_lock_is_obeyed_and_must_agree() {
    needs!(LocalEngine);
    let manifest = "[tool.poetry]\nname = 'shop'\nversion = '1'\n[tool.poetry.dependencies]\npython = '^3.9'\n\
        tomli-w = '1.0.0'\n[build-system]\nrequires = ['poetry-core']\nbuild-backend = 'poetry.core.masonry.api'\n";
    let project = Project::new(Python, &[("pyproject.toml", manifest), ("main.py", VERSION)]);
    let lock = "POETRY_VIRTUALENVS_CREATE=false uv tool run poetry lock";
    project.run(&format!("{lock} && sed -i s/\\'1.0.0/\\'^1.0.0/ pyproject.toml && {lock}")).await;
    let (user, answer) = project.deploy(&[]).await;
    assert_eq!(answer, "1.0.0");
    project.replace("pyproject.toml", "^1.0.0", "^1.1.0");
    project.is_refused(&user, "pyproject.toml changed significantly").await;
}

#[test]
async fn pipenvs_lock_is_obeyed_and_must_agree() {
    needs!(LocalEngine);
    let project = Project::new(Python, &[("Pipfile", "[packages]\ntomli-w = '==1.0.0'\n"), ("main.py", VERSION)]);
    project.run("PIPENV_VENV_IN_PROJECT=1 uv tool run pipenv lock").await;
    let (user, answer) = project.deploy(&[]).await;
    assert_eq!(answer, "1.0.0");
    project.replace("Pipfile", "==1.0.0", "==1.1.0");
    project.is_refused(&user, "Pipfile.lock does not agree").await;
}

#[test]
async fn a_script_lists_its_own_dependencies() {
    let script = format!("# /// script\n# dependencies = ['tomli-w==1.0.0']\n# ///\n{VERSION}");
    let user = shared().await.user();
    user.create("inline", Python, &script).await;
    assert_eq!(user.output("inline").await, "1.0.0");

    let project = Project::new(Python, &[("main.py", &script.replace("==", ">="))]);
    project.run("uv lock --script main.py --upgrade-package tomli-w==1.0.0").await;
    project.create(&user, &[]).await.expect(201);
    assert_eq!(user.output("f").await, "1.0.0");

    let too_new = script.replace("# dependencies", "# requires-python = '>=3.99'\n# dependencies");
    user.put_code("inline", &too_new)
        .await
        .expect_error(400, r#"main.py needs python ">=3.99", and this server has 3."#);
}

#[test]
async fn the_projects_own_package_is_installed_as_editable() {
    let manifest = pyproject("tomli-w")
        + "[build-system]\nrequires = ['setuptools']\n[tool.setuptools]\npackage-dir = {shop = 'code'}\npackages = ['shop']\n";
    let main = "import shop, importlib.metadata as metadata\ndef main(): return [shop.NAME, metadata.version('shop')]";
    let project =
        Project::new(Python, &[("pyproject.toml", &manifest), ("code/__init__.py", "NAME = 'one'"), ("main.py", main)]);
    let (user, answer) = project.deploy(&[]).await;
    assert_eq!(answer, r#"["one","2.0"]"#);
    project.write("code/__init__.py", "NAME = 'two'");
    project.update(&user).await.expect(200);
    assert_eq!(user.output("f").await, r#"["two","2.0"]"#);
    assert_has(
        &user.read("functions/f/versions/2").await,
        json!({"build_log": "The dependencies are unchanged, so those of version 1 are used.\n"}),
    );
}

#[test]
async fn a_failure_is_told_by_its_cause() {
    let user = shared().await.user();
    for (requirements, cause) in
        [("tomli-w==9.9.9", "no version of tomli-w==9.9.9"), ("tomli-w=1", "no such comparison operator")]
    {
        Project::new(Python, &[("requirements.txt", requirements), ("main.py", VERSION)])
            .is_refused(&user, cause)
            .await;
    }
}
